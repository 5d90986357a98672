//! Softmax and normalisation along one axis.

use super::dtypes::{common_dtype, is_half_beside};
use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{Graph, Value, node, run_op};
use crate::tensor::layout::{Tuple, resolve_axis};
use crate::{DType, Result, Tensor};

axis_options! {
    /// The options of [`softmax`](fn@super::softmax) and [`log_softmax`](fn@super::log_softmax). Their
    /// methods also take an axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1.0, 7.0], [1.0, 7.0]], "cpu")?;
    /// assert_eq!(x.softmax(0)?.to_vec::<f64>()?, [0.5; 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    SoftmaxOptions, default -1
}

/// The options of [`layer_norm`]. Its method also takes `(weight, bias)` or `(weight, bias, eps)`.
///
/// ```
/// let x = anydevice::Tensor::new([1.0, 3.0], "cpu")?;
/// let (weight, bias) = (x.full_like(2)?, x.ones_like()?);
/// assert_eq!(x.layer_norm((&weight, &bias, 0.0))?.to_vec::<f64>()?, [-1.0, 3.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct LayerNormOptions<'a>(pub(super) Norm<'a>);

/// The options of [`rms_norm`]. Its method also takes a weight, or `(weight, eps)`.
///
/// ```
/// use anydevice::ops::RmsNormOptions;
///
/// let x = anydevice::Tensor::new([2.0, -2.0], "cpu")?;
/// assert_eq!(x.rms_norm(RmsNormOptions::default().eps(12.0))?.to_vec::<f64>()?, [0.5, -0.5]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct RmsNormOptions<'a>(Norm<'a>);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Norm<'a> {
    pub weight: Option<&'a Tensor>,
    pub bias: Option<&'a Tensor>,
    pub eps: Option<f64>,
}

impl<'a> LayerNormOptions<'a> {
    /// Multiplies the result by this vector, which is as long as the last axis. It may be float32
    /// beside half data, or half beside float32.
    #[must_use]
    pub fn weight(self, weight: impl Into<Option<&'a Tensor>>) -> Self {
        Self(Norm { weight: weight.into(), ..self.0 })
    }

    /// Then adds this vector.
    #[must_use]
    pub fn bias(self, bias: impl Into<Option<&'a Tensor>>) -> Self {
        Self(Norm { bias: bias.into(), ..self.0 })
    }

    /// What is added to the variance. The default is 1e-5.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self(Norm { eps: Some(eps), ..self.0 })
    }
}

impl<'a> RmsNormOptions<'a> {
    /// Multiplies the result by this vector, which is as long as the last axis. It may be float32
    /// beside half data, or half beside float32.
    #[must_use]
    pub fn weight(self, weight: impl Into<Option<&'a Tensor>>) -> Self {
        Self(Norm { weight: weight.into(), ..self.0 })
    }

    /// What is added to the mean square. The default is 1e-6.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self(Norm { eps: Some(eps), ..self.0 })
    }
}

bare_options!(LayerNormOptions<'a> {
    () => |options, ()| options;
    (&'a Tensor, &'a Tensor) => |options, (weight, bias)| options.weight(weight).bias(bias);
    (&'a Tensor, &'a Tensor, f64) => |options, (weight, bias, eps)| options.weight(weight).bias(bias).eps(eps);
});

bare_options!(RmsNormOptions<'a> {
    () => |options, ()| options;
    &'a Tensor => |options, weight| options.weight(weight);
    (&'a Tensor, f64) => |options, (weight, eps)| options.weight(weight).eps(eps);
});

ops! {
    /// `(x - mean) / sqrt(variance + eps) * weight + bias`, along the last axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([10.0, 30.0], "cpu")?;
    /// assert_eq!(x.layer_norm(())?.round()?.to_vec::<f64>()?, [-1.0, 1.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn layer_norm(x: Tensor; options: LayerNormOptions<'a>) = |out| run_norm(Op::LayerNorm, x, options.0, out);
    /// `x / sqrt(mean(x * x) + eps) * weight`, along the last axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([2.0, -2.0], "cpu")?;
    /// assert_eq!(x.rms_norm((&x.full_like(3)?, 0.0))?.to_vec::<f64>()?, [3.0, -3.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn rms_norm(x: Tensor; options: RmsNormOptions<'a>) = |out| run_norm(Op::RmsNorm, x, options.0, out);
}

pub(crate) fn run_softmax(
    op: Op,
    x: &Tensor,
    options: SoftmaxOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(op.name(), out, |graph| {
        let dtype = common_dtype(op, x, &[])?;
        let axis = resolve_axis(options.axis, x.shape())?;
        let input = graph.input(x)?;
        let out = graph.output(x.shape(), dtype)?;
        let softmax = node::Rows { x: input, weight: None, bias: None, out, axis, eps: 0.0 };
        // SAFETY: the output is like `x`, which is of floats and has the axis.
        unsafe { graph.push(op, softmax) };
        Ok(out)
    })
}

/// Checks that an optional argument is a vector of `length`, and makes it contiguous `dtype`.
pub(super) fn dense_vector<'a>(
    graph: &mut Graph<'a>,
    name: &str,
    vector: Option<&'a Tensor>,
    length: usize,
    dtype: DType,
) -> Result<Option<Value>> {
    let Some(vector) = vector else { return Ok(None) };
    let input = graph.input(vector)?;
    if vector.shape() != [length] {
        bail!(Shape, "{name} has shape {}, but must have ({length},)", Tuple(vector.shape()));
    }
    graph.dense(input, dtype).map(Some)
}

pub(crate) fn run_norm(op: Op, x: &Tensor, norm: Norm<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    run_op(op.name(), out, |graph| {
        let dtype = common_dtype(op, x, &[])?;
        // If either parameter is float32 beside half data, the kernel gets both as that.
        let mut parameter_dtype = dtype;
        for parameter in [norm.weight, norm.bias].into_iter().flatten() {
            if parameter.dtype() == dtype.computed_in() {
                parameter_dtype = parameter.dtype();
            } else if !is_half_beside(x, parameter) {
                common_dtype(op, x, &[parameter])?;
            }
        }
        let axis = resolve_axis(-1, x.shape())?;
        let eps = norm.eps.unwrap_or(if op == Op::LayerNorm { 1e-5 } else { 1e-6 });
        if !(eps >= 0.0 && eps.is_finite()) {
            bail!(InvalidArgument, "eps must be finite and not negative, but is {eps}");
        }
        let (input, length) = (graph.input(x)?, x.shape()[axis]);
        let weight = dense_vector(graph, "weight", norm.weight, length, parameter_dtype)?;
        let bias = dense_vector(graph, "bias", norm.bias, length, parameter_dtype)?;
        let out = graph.output(x.shape(), dtype)?;
        // SAFETY: the output is like `x`, and the vectors are contiguous rows of one dtype,
        // which is that of `x` or the one that it is computed in.
        unsafe { graph.push(op, node::Rows { x: input, weight, bias, out, axis, eps }) };
        Ok(out)
    })
}

//! Softmax and normalisation along one axis.

use smallvec::SmallVec;

use super::dtypes::{common_dtype, is_half_beside};
use super::launch::Launch;
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Tuple, resolve_axis};
use crate::{DType, Result, Tensor};

axis_options! {
    /// The options of [`softmax`](fn@super::softmax) and [`log_softmax`](fn@super::log_softmax).
    SoftmaxOptions, default -1
}

/// The options of [`layer_norm`].
#[derive(Clone, Copy, Debug, Default)]
pub struct LayerNormOptions<'a>(Norm<'a>);

/// The options of [`rms_norm`].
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

ops! {
    /// `(x - mean) / sqrt(variance + eps) * weight + bias`, along the last axis.
    fn layer_norm(x: &'a Tensor, options: LayerNormOptions<'a>) = |out| run_norm(Op::LayerNorm, x, options.0, out);
    /// `x / sqrt(mean(x * x) + eps) * weight`, along the last axis.
    fn rms_norm(x: &'a Tensor, options: RmsNormOptions<'a>) = |out| run_norm(Op::RmsNorm, x, options.0, out);
}

pub(crate) fn run_softmax(
    op: Op,
    x: &Tensor,
    options: SoftmaxOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(op.name(), || {
        let dtype = common_dtype(op, x, &[])?;
        let options = Options::along(resolve_axis(options.axis, x.shape())?);
        let inputs = [x];
        let launch = Launch::new(&inputs)?;
        let out = launch.output(out, x.shape(), dtype)?;
        // SAFETY: the output is like `x`, which is of floats and has the axis.
        unsafe { launch.builtin(op, options, &inputs, &[&out]) }?;
        Ok(out)
    })
}

/// Checks that an optional argument is a vector of `length`, and makes it contiguous `dtype`.
pub(super) fn dense_vector(
    name: &str,
    vector: Option<&Tensor>,
    length: usize,
    dtype: DType,
) -> Result<Option<Tensor>> {
    match vector {
        Some(vector) if vector.shape() != [length] => {
            bail!(Shape, "{name} has shape {}, but must have ({length},)", Tuple(vector.shape()))
        }
        _ => vector.map(|vector| vector.astype(dtype)?.contiguous()).transpose(),
    }
}

pub(crate) fn run_norm(op: Op, x: &Tensor, norm: Norm<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    named(op.name(), || {
        let given: SmallVec<[_; 3]> =
            [Some(x), norm.weight, norm.bias].into_iter().flatten().collect();
        let dtype = common_dtype(op, x, &[])?;
        // If either parameter is float32 beside half data, the kernel gets both as that.
        let mut parameter_dtype = dtype;
        for parameter in &given[1..] {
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
        let launch = Launch::new(&given)?;
        launch.settle(out)?;
        let weight = dense_vector("weight", norm.weight, x.shape()[axis], parameter_dtype)?;
        let bias = dense_vector("bias", norm.bias, x.shape()[axis], parameter_dtype)?;
        let out = launch.output(out, x.shape(), dtype)?;
        let inputs: SmallVec<[_; 3]> = [x].into_iter().chain(&weight).chain(&bias).collect();
        let options = Options { real: eps, has_weight: weight.is_some(), ..Options::along(axis) };
        // SAFETY: the output is like `x`, and the vectors are contiguous rows of one dtype,
        // which is that of `x` or the one that it is computed in.
        unsafe { launch.builtin(op, options, &inputs, &[&out]) }?;
        Ok(out)
    })
}

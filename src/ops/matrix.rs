//! Matrix products.

use std::str::FromStr;

use super::contract::integer_product;
use super::dtypes::{check_takes, common_dtype, is_half_beside};
use super::promotion::of_tensors;
use super::rows::dense_vector;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Graph, Value, node, run_op};
use crate::tensor::WeightRef;
use crate::tensor::layout::{Tuple, broadcast};
use crate::text::Quoted;
use crate::{Error, Result, Tensor};

/// A function that [`linear`] applies to its result. It parses from its lower-case name.
///
/// ```
/// use anydevice::ops::Activation;
///
/// assert_eq!("silu".parse::<Activation>()?, Activation::Silu);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Activation {
    /// [`relu`](fn@super::relu).
    Relu,
    /// [`gelu`](fn@super::gelu), without approximation.
    Gelu,
    /// [`silu`](fn@super::silu).
    Silu,
}

impl FromStr for Activation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "relu" => Ok(Self::Relu),
            "gelu" => Ok(Self::Gelu),
            "silu" => Ok(Self::Silu),
            _ => bail!(
                InvalidArgument,
                "unknown activation {}; use relu, gelu or silu",
                Quoted(name)
            ),
        }
    }
}

/// The options of [`linear`]. Its method also takes a bias, an [`Activation`], or a pair of those.
///
/// ```
/// use anydevice::{Tensor, ops::Activation};
///
/// let (x, bias) = (Tensor::new([1.0, 2.0], "cpu")?, Tensor::new([0.5, 0.5], "cpu")?);
/// let weight = Tensor::new([[1.0, 1.0], [0.0, -1.0]], "cpu")?;
/// assert_eq!(x.linear(&weight, (&bias, Activation::Relu))?.to_vec::<f64>()?, [3.5, 0.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct LinearOptions<'a> {
    pub(crate) bias: Option<&'a Tensor>,
    pub(crate) activation: Option<Activation>,
}

impl<'a> LinearOptions<'a> {
    /// Adds this vector, which has one value for each row of the weight.
    #[must_use]
    pub fn bias(self, bias: impl Into<Option<&'a Tensor>>) -> Self {
        Self { bias: bias.into(), ..self }
    }

    /// Then applies this function.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation: Some(activation), ..self }
    }

    pub(super) fn activation_for_node(self) -> node::Activation {
        match self.activation {
            None => node::Activation::Identity,
            Some(Activation::Relu) => node::Activation::Relu,
            Some(Activation::Gelu) => node::Activation::Gelu,
            Some(Activation::Silu) => node::Activation::Silu,
        }
    }

    /// Checks the dtypes beside a half or quantized weight, where the bias may be half too.
    pub(super) fn check_beside_narrow_weight(self, x: &Tensor) -> Result<()> {
        let bias = self.bias.filter(|bias| !is_half_beside(x, bias));
        common_dtype(Op::Matmul, x, bias.as_slice()).map(drop)
    }
}

bare_options!(LinearOptions<'a> {
    () => |options, ()| options;
    &'a Tensor => |options, bias| options.bias(bias);
    Option<&'a Tensor> => |options, bias| options.bias(bias);
    Activation => |options, activation| options.activation(activation);
    (&'a Tensor, Activation) => |options, (bias, activation)| options.bias(bias).activation(activation);
});

ops! {
    /// The matrix product, by NumPy's rules: axes before the last two are a batch, which broadcasts,
    /// and a vector is a row on the left or a column on the right.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1.0, 2.0], [3.0, 4.0]], "cpu")?;
    /// assert_eq!(x.matmul(&x.t()?)?.to_vec::<f64>()?, [5.0, 11.0, 11.0, 25.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "broadcast_matmul")]
    fn matmul(a: Tensor, b: Tensor) = |out| run_matmul(a, b, out);
    /// `activation(x @ weight.T + bias)` in one pass, for a weight of shape (out, in). A weight
    /// of shape (in,) gives a result without that axis, and takes a bias of one element.
    ///
    /// Beside a float32 `x` the weight may be half, and then so may the bias. A quantized matrix takes
    /// a float32 or half `x`, whose dtype the result has. For that, most devices first round each
    /// 32 values of `x` to 8 bits and a scale, as ggml does.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let (weight, bias) = (Tensor::new([[1.0, 10.0]], "cpu")?, Tensor::new([0.5], "cpu")?);
    /// let y = Tensor::new([2.0, 3.0], "cpu")?.linear(&weight, &bias)?;
    /// assert_eq!(y.to_vec::<f64>()?, [32.5]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn linear(x: Tensor, weight: Weight; options: LinearOptions<'a>) = |out| match weight.weight_ref() {
        WeightRef::Dense(weight) => run_linear(x, weight, options, out),
        WeightRef::Quantized(weight) => super::quantized::run_linear(x, weight, options, out),
    };
    /// [`linear`](fn@linear) with the experts that each row has chosen, which are read where they lie.
    ///
    /// `weight` is (E, out, in), and a bias (E, out). The integer `experts` are (..., S), `x` is
    /// (..., 1 or S, in), and the result is (..., S, out). Floats are float32 or half.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let weight = Tensor::new([[[1.0_f32]], [[10.0]], [[100.0]]], "cpu")?;
    /// let (x, experts) = (Tensor::new([[2.0_f32]], "cpu")?, Tensor::new([2, 0], "cpu")?);
    /// assert_eq!(x.linear_experts(&weight, &experts, ())?.to_vec::<f32>()?, [200.0, 2.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn linear_experts(x: Tensor, weight: Weight, experts: Tensor; options: LinearOptions<'a>) =
        |out| super::experts::run_experts(x, weight.weight_ref(), experts, options, out);
}

pub(crate) fn run_matmul(a: &Tensor, b: &Tensor, out: Option<&Tensor>) -> Result<Tensor> {
    let dtype = named(Op::Matmul.name(), || of_tensors([a, b]))?.unwrap_or(a.dtype());
    if dtype.is_integer() {
        return named(Op::Matmul.name(), || integer_product(a, b, dtype, out));
    }
    run_op(Op::Matmul.name(), out, |graph| {
        check_takes(Op::Matmul, dtype)?;
        let (a, b) = (graph.input_as(a, dtype)?, graph.input_as(b, dtype)?);
        product(graph, a, b, LinearOptions::default())
    })
}

pub(crate) fn run_linear(
    x: &Tensor,
    weight: &Tensor,
    options: LinearOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    // A weight of one axis takes a bias of none too.
    let lone = options.bias.filter(|bias| weight.ndim() == 1 && bias.ndim() == 0);
    let lone = lone.map(|bias| bias.with_new_axis(0));
    let options = LinearOptions { bias: lone.as_ref().or(options.bias), ..options };
    run_op("linear", out, |graph| {
        match (x.shape(), weight.shape()) {
            ([.., given], [_, wanted] | [wanted]) if given == wanted => {}
            (x, weight) => {
                let (x, weight) = (Tuple(x), Tuple(weight));
                bail!(
                    Shape,
                    "x has shape {x} and weight {weight}, but they must be (..., in), and (out, in) or (in,)"
                )
            }
        }
        if is_half_beside(x, weight) {
            options.check_beside_narrow_weight(x)?;
        } else {
            common_dtype(Op::Matmul, x, &[weight, options.bias.unwrap_or(x)])?;
        }
        let (x, weight) = (graph.input(x)?, graph.input(weight)?);
        let transposed = graph.view(weight, |layout| {
            layout.shape.reverse();
            layout.strides.reverse();
        });
        product(graph, x, transposed, options)
    })
}

/// `value`, with an axis of size one before the last `after` if `needed`.
#[inline]
fn with_unit_axis(graph: &mut Graph<'_>, value: Value, needed: bool, after: usize) -> Value {
    match needed {
        true => graph.view(value, |layout| layout.insert_axis(layout.shape.len() - after)),
        false => value,
    }
}

/// The dtypes of `a`, `b` and the bias have been checked.
fn product<'a>(
    graph: &mut Graph<'a>,
    a: Value,
    b: Value,
    options: LinearOptions<'a>,
) -> Result<Value> {
    let (a_is_row, b_is_column) = (graph.shape(a).len() == 1, graph.shape(b).len() == 1);
    let left = with_unit_axis(graph, a, a_is_row, 1);
    let right = with_unit_axis(graph, b, b_is_column, 0);
    let refuse = |reason: &str| -> Result<Value> {
        let [a, b] = [a, b].map(|value| Tuple(graph.shape(value)));
        bail!(Shape, "cannot multiply {a} by {b}: {reason}")
    };
    let (&[ref a_batch @ .., m, a_inner], &[ref b_batch @ .., b_inner, n]) =
        (graph.shape(left), graph.shape(right))
    else {
        return refuse("each needs at least one axis");
    };
    if a_inner != b_inner {
        return refuse(&format!("inner sizes {a_inner} and {b_inner} differ"));
    }
    let Some(mut shape) = broadcast(a_batch, b_batch) else {
        return refuse("the batch axes don't broadcast");
    };
    if !a_is_row {
        shape.push(m);
    }
    if !b_is_column {
        shape.push(n);
    }

    let (dtype, activation) = (graph.dtype(a), options.activation_for_node());
    let bias = dense_vector(graph, "bias", options.bias, n, dtype)?;
    let result = graph.output(&shape, dtype)?;
    let columns = with_unit_axis(graph, result, b_is_column, 0);
    let out = with_unit_axis(graph, columns, a_is_row, 1);
    // SAFETY: all three are matrices whose dtypes and sizes agree and whose batches broadcast,
    // and the bias is a contiguous row of the result.
    unsafe { graph.push(Op::Matmul, node::Matmul { a: left, b: right, bias, out, activation }) };
    Ok(result)
}

//! Matrix products.

use std::borrow::Cow;
use std::str::FromStr;

use smallvec::SmallVec;

use super::dtypes::{common_dtype, is_half_beside};
use super::launch::Launch;
use super::rows::dense_vector;
use crate::bridge::{self, Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Tuple, broadcast};
use crate::text::Quoted;
use crate::{DType, Error, Result, Tensor};

/// A function that [`linear`] applies to its result. It parses from its lower-case name.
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

/// The options of [`linear`].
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

    pub(super) fn for_kernel(self) -> Options {
        let activation = match self.activation {
            None => bridge::Activation::Identity,
            Some(Activation::Relu) => bridge::Activation::Relu,
            Some(Activation::Gelu) => bridge::Activation::Gelu,
            Some(Activation::Silu) => bridge::Activation::Silu,
        };
        Options { activation, ..Options::NONE }
    }

    /// The dtype of `x`, for a half or quantized weight. The bias may then be half too.
    pub(super) fn dtype_beside_narrow_weight(self, op: Op, x: &Tensor) -> Result<DType> {
        common_dtype(op, x, self.bias.filter(|bias| !is_half_beside(x, bias)).as_slice())
    }
}

ops! {
    /// The matrix product, by NumPy's rules: axes before the last two are a batch, which broadcasts,
    /// and a vector is a row on the left or a column on the right.
    fn matmul(a: &'a Tensor, b: &'a Tensor) = |out| run_matmul(a, b, out);
    /// `activation(x @ weight.T + bias)` in one pass, for a weight of shape (out, in). A weight
    /// of shape (in,) gives a result without that axis, and takes a bias of one element.
    /// Beside a float32 `x` the weight may be half, and then so may the bias.
    fn linear(x: &'a Tensor, weight: &'a Tensor, options: LinearOptions<'a>) = |out| run_linear(x, weight, options, out);
}

pub(crate) fn run_matmul(a: &Tensor, b: &Tensor, out: Option<&Tensor>) -> Result<Tensor> {
    named(Op::Matmul.name(), || {
        common_dtype(Op::Matmul, a, &[b])?;
        product(a, b, LinearOptions::default(), out)
    })
}

pub(crate) fn run_linear(
    x: &Tensor,
    weight: &Tensor,
    options: LinearOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named("linear", || match (x.shape(), weight.shape()) {
        ([.., given], [_, wanted]) if given == wanted => {
            product(x, &weight.permute(&[1, 0])?, options, out)
        }
        ([.., given], [wanted]) if given == wanted => {
            let bias =
                options.bias.filter(|bias| bias.ndim() == 0).map(|bias| bias.with_new_axis(0));
            product(
                x,
                weight,
                LinearOptions { bias: bias.as_ref().or(options.bias), ..options },
                out,
            )
        }
        (x, weight) => {
            let (x, weight) = (Tuple(x), Tuple(weight));
            bail!(
                Shape,
                "x has shape {x} and weight {weight}, but they must be (..., in), and (out, in) or (in,)"
            )
        }
    })
}

/// `tensor`, with an axis of size one before the last `after` if `needed`.
fn with_unit_axis(tensor: &Tensor, needed: bool, after: usize) -> Cow<'_, Tensor> {
    match needed {
        true => Cow::Owned(tensor.with_new_axis(tensor.shape().len() - after)),
        false => Cow::Borrowed(tensor),
    }
}

fn product(
    a: &Tensor,
    b: &Tensor,
    options: LinearOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let given: SmallVec<[_; 3]> = [a, b].into_iter().chain(options.bias).collect();
    let dtype = match is_half_beside(a, b) {
        true => options.dtype_beside_narrow_weight(Op::Matmul, a)?,
        false => common_dtype(Op::Matmul, a, &given)?,
    };
    let refuse = |reason: &str| -> Result<Tensor> {
        bail!(Shape, "cannot multiply {} by {}: {reason}", Tuple(a.shape()), Tuple(b.shape()))
    };
    let (a_is_row, b_is_column) = (a.shape().len() == 1, b.shape().len() == 1);
    let (left, right) = (with_unit_axis(a, a_is_row, 1), with_unit_axis(b, b_is_column, 0));
    let ([a_batch @ .., m, a_inner], [b_batch @ .., b_inner, n]) = (left.shape(), right.shape())
    else {
        return refuse("each needs at least one axis");
    };
    if a_inner != b_inner {
        return refuse(&format!("inner sizes {a_inner} and {b_inner} differ"));
    }
    let Some(mut shape) = broadcast(a_batch, b_batch) else {
        return refuse("the batch axes don't broadcast");
    };
    shape.extend((!a_is_row).then_some(*m).into_iter().chain((!b_is_column).then_some(*n)));

    let launch = Launch::new(&given)?;
    launch.settle(out)?;
    let bias = dense_vector("bias", options.bias, *n, dtype)?;
    let out = launch.output(out, &shape, dtype)?;
    let inputs: SmallVec<[_; 3]> = [&*left, &*right].into_iter().chain(&bias).collect();
    let options = options.for_kernel();
    // SAFETY: all three are matrices whose dtypes and sizes agree and whose batches broadcast,
    // and the bias is a contiguous row of the result.
    unsafe {
        let columns = with_unit_axis(&out, b_is_column, 0);
        launch.builtin(Op::Matmul, options, &inputs, &[&with_unit_axis(&columns, a_is_row, 1)])
    }?;
    Ok(out)
}

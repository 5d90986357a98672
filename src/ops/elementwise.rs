//! Ops on each element, with broadcasting.

use std::str::FromStr;

use super::launch::{Launch, Takes};
use super::operand::{Number, Operand, Value};
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Tuple, broadcast};
use crate::text::Quoted;
use crate::{Error, Result, Tensor};

/// A formula for [`gelu`]. It parses from its lower-case name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Approximation {
    /// The exact one, with the error function.
    #[default]
    None,
    /// GPT-2's, with tanh.
    Tanh,
}

impl FromStr for Approximation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "none" => Ok(Self::None),
            "tanh" => Ok(Self::Tanh),
            _ => {
                bail!(InvalidArgument, "approximate is \"none\" or \"tanh\", not {}", Quoted(name))
            }
        }
    }
}

/// The options of [`gelu`].
#[derive(Clone, Copy, Debug, Default)]
pub struct GeluOptions {
    approximate: Approximation,
}

impl GeluOptions {
    /// Which formula to use.
    #[must_use]
    pub fn approximate(self, approximate: Approximation) -> Self {
        Self { approximate }
    }

    pub(crate) fn op(self) -> Op {
        match self.approximate {
            Approximation::None => Op::Gelu,
            Approximation::Tanh => Op::GeluTanh,
        }
    }
}

ops! {
    /// `a + b`. Integers wrap.
    fn add(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) = |out| binary(Op::Add, a.into(), b.into(), out);
    /// `a - b`. Integers wrap.
    fn subtract(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) = |out| binary(Op::Subtract, a.into(), b.into(), out);
    /// `a * b`. Integers wrap.
    fn multiply(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) = |out| binary(Op::Multiply, a.into(), b.into(), out);
    /// `a / b`, for floats.
    fn divide(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) = |out| binary(Op::Divide, a.into(), b.into(), out);
    /// The larger of two floats, or NaN if either is.
    fn maximum(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) = |out| binary(Op::Maximum, a.into(), b.into(), out);
    /// The smaller of two floats, or NaN if either is.
    fn minimum(a: impl Into<Operand<'a>>, b: impl Into<Operand<'a>>) = |out| binary(Op::Minimum, a.into(), b.into(), out);
    /// `-x`, for floats.
    fn negative(x: impl Into<Operand<'a>>) = |out| unary(Op::Negative, x.into(), out);
    /// `|x|`, for floats.
    fn abs(x: impl Into<Operand<'a>>) = |out| unary(Op::Abs, x.into(), out);
    /// `e` to the power `x`.
    fn exp(x: impl Into<Operand<'a>>) = |out| unary(Op::Exp, x.into(), out);
    /// The natural logarithm.
    fn log(x: impl Into<Operand<'a>>) = |out| unary(Op::Log, x.into(), out);
    /// The square root.
    fn sqrt(x: impl Into<Operand<'a>>) = |out| unary(Op::Sqrt, x.into(), out);
    /// The hyperbolic tangent.
    fn tanh(x: impl Into<Operand<'a>>) = |out| unary(Op::Tanh, x.into(), out);
    /// `1 / (1 + exp(-x))`.
    fn sigmoid(x: impl Into<Operand<'a>>) = |out| unary(Op::Sigmoid, x.into(), out);
    /// `maximum(x, 0)`.
    fn relu(x: impl Into<Operand<'a>>) = |out| unary(Op::Relu, x.into(), out);
    /// `x * sigmoid(x)`.
    fn silu(x: impl Into<Operand<'a>>) = |out| unary(Op::Silu, x.into(), out);
    /// `x` times the standard normal distribution function of `x`.
    fn gelu(x: impl Into<Operand<'a>>, options: GeluOptions) = |out| unary(options.op(), x.into(), out);
}

pub(crate) fn unary(op: Op, x: Operand<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    named(op.name(), || {
        let x = x.resolve(out)?.into_tensor(false)?;
        Takes::Floats.dtype_of(&x, &[])?;
        map(op, Options::NONE, &[&x], x.shape(), out)
    })
}

pub(crate) fn binary(
    op: Op,
    a: Operand<'_>,
    b: Operand<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let integers = matches!(op, Op::Add | Op::Subtract | Op::Multiply);
    let takes = if integers { Takes::Arithmetic } else { Takes::Floats };
    let with_number = |x: &Tensor, number: Number, side| {
        map(op, number.options(side, takes.dtype_of(x, &[])?)?, &[x], x.shape(), out)
    };
    named(op.name(), || match (a.resolve(out)?, b.resolve(out)?) {
        (Value::Tensor(a), Value::Tensor(b)) => {
            takes.dtype_of(a, &[b])?;
            let Some(shape) = broadcast(a.shape(), b.shape()) else {
                bail!(Shape, "cannot broadcast {} with {}", Tuple(a.shape()), Tuple(b.shape()));
            };
            map(op, Options::NONE, &[a, b], &shape, out)
        }
        (Value::Number(a), Value::Tensor(b)) => with_number(b, a, 0),
        (a, Value::Number(b)) => {
            with_number(&*a.into_tensor(integers && matches!(b, Number::Integer(_)))?, b, 1)
        }
    })
}

/// `inputs` have one dtype, which `op` takes, and broadcast to `shape`.
fn map(
    op: Op,
    options: Options,
    inputs: &[&Tensor],
    shape: &[usize],
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let launch = Launch::new(inputs)?.elementwise();
    let out = launch.output(out, shape, inputs[0].dtype())?;
    // SAFETY: both callers have checked the dtypes and shapes.
    unsafe { launch.builtin(op, options, inputs, &[&out]) }?;
    Ok(out)
}

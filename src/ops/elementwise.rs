//! Ops on each element, with broadcasting.

use std::str::FromStr;

use super::dtypes::common_dtype;
use super::launch::Launch;
use super::number::Number;
use super::operand::{Operand, Value};
use crate::bridge::{DTypes, Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Tuple, broadcast};
use crate::text::Quoted;
use crate::{DType, Error, Result, Tensor};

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
    /// `x` times the standard normal distribution function of `x`.
    fn gelu(x: impl Into<Operand<'a>>, options: GeluOptions) = |out| run_unary(options.op(), x.into(), out);
}

/// The dtype in which `op` takes these values, if they are all numbers.
pub(super) fn dtype_of_numbers(op: Op, values: &[Value<'_>]) -> DType {
    let numbers = || values.iter().filter_map(|value| value.number());
    match op.dtypes() {
        DTypes::Bools => DType::Bool,
        group if group.contains(DType::Int64) && numbers().all(|n| n.integer().is_some()) => {
            Number::integer_dtype(numbers())
        }
        _ => DType::Float64,
    }
}

pub(crate) fn run_unary(op: Op, x: Operand<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    named(op.name(), || {
        let x = x.resolve(out)?;
        // The negative of a number past int64 would wrap in uint64.
        let dtype = match dtype_of_numbers(op, &[x]) {
            DType::UInt64 if op == Op::Negative => DType::Int64,
            dtype => dtype,
        };
        let x = x.into_tensor(dtype)?;
        common_dtype(op, &x, &[])?;
        map(op, Options::NONE, &[&x], x.shape(), out)
    })
}

pub(crate) fn run_binary(
    op: Op,
    a: Operand<'_>,
    b: Operand<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(op.name(), || binary(op, a.resolve(out)?, b.resolve(out)?, out))
}

#[inline]
fn binary(op: Op, a: Value<'_>, b: Value<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    let with_number = |x: &Tensor, number: Number, side| {
        map(op, number.options(side, common_dtype(op, x, &[])?)?, &[x], x.shape(), out)
    };
    match (a, b) {
        (Value::Tensor(a), Value::Tensor(b)) => {
            common_dtype(op, a, &[b])?;
            if a.shape().iter().eq(b.shape()) {
                return map(op, Options::NONE, &[a, b], a.shape(), out);
            }
            let Some(shape) = broadcast(a.shape(), b.shape()) else {
                bail!(Shape, "cannot broadcast {} with {}", Tuple(a.shape()), Tuple(b.shape()));
            };
            map(op, Options::NONE, &[a, b], &shape, out)
        }
        (Value::Number(a), Value::Tensor(b)) => with_number(b, a, 0),
        (_, Value::Number(number)) => {
            let a = a.into_tensor(dtype_of_numbers(op, &[a, b]))?;
            match (op, number.integer().filter(|_| a.dtype().is_integer())) {
                (Op::FloorDivide | Op::Remainder, Some(0)) => {
                    bail!(InvalidArgument, "cannot divide integers by zero")
                }
                (Op::Pow, Some(..0)) => {
                    bail!(
                        InvalidArgument,
                        "integers have no power {number}; convert them with astype"
                    )
                }
                _ => with_number(&a, number, 1),
            }
        }
    }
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

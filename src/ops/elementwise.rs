//! Ops on each element, with broadcasting.

use std::str::FromStr;

use super::number::Number;
use super::operand::{Operand, Resolved};
use super::promotion::promote;
use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{node, run_op};
use crate::tensor::layout::broadcast_all;
use crate::text::Quoted;
use crate::{DType, Error, Result, Tensor};

/// A formula for [`gelu`]. It parses from its lower-case name.
///
/// ```
/// use anydevice::ops::Approximation;
///
/// assert_eq!("tanh".parse::<Approximation>()?, Approximation::Tanh);
/// # Ok::<(), anydevice::Error>(())
/// ```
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

/// The options of [`gelu`]. Its method also takes an [`Approximation`].
///
/// ```
/// use anydevice::ops::Approximation;
///
/// let x = anydevice::Tensor::new(1.0, "cpu")?;
/// assert!((x.gelu(Approximation::Tanh)?.item::<f64>()? - 0.841192).abs() < 1e-6);
/// # Ok::<(), anydevice::Error>(())
/// ```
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

bare_options!(GeluOptions {
    () => |options, ()| options;
    Approximation => |options, formula| options.approximate(formula);
});

ops! {
    /// `x` times the standard normal distribution function of `x`.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([0.0, 100.0], "cpu")?;
    /// assert_eq!(x.gelu(())?.to_vec::<f64>()?, [0.0, 100.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn gelu(x: Operand; options: GeluOptions) = |out| run_unary(options.op(), x.as_operand(), out);
}

pub(crate) fn run_unary(op: Op, x: Operand<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    run_op(op.name(), out, |graph| {
        let x = x.resolve(out)?;
        let (op, dtype) = match promote(op, &[x])? {
            // The negative of a number past int64 would wrap in uint64.
            (Op::Negative, DType::UInt64) if x.number().is_some() => (op, DType::Int64),
            promoted => promoted,
        };
        let shape = x.tensor().map_or(&[][..], Tensor::shape);
        let x = x.add_to(graph, dtype)?;
        let out = graph.output_in_place(shape, dtype)?;
        // SAFETY: the output is like x, whose dtype the op takes.
        unsafe { graph.push(op, node::Unary { x, out }) };
        Ok(out)
    })
}

pub(crate) fn run_binary(
    op: Op,
    a: Operand<'_>,
    b: Operand<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(op.name(), out, |graph| {
        let sides = [a.resolve(out)?, b.resolve(out)?];
        let both;
        let (op, dtype) = promote(op, &sides)?;
        let shape = match sides.map(Resolved::tensor) {
            [Some(a), Some(b)] if !a.shape().iter().eq(b.shape()) => {
                both = broadcast_all([a.shape(), b.shape()].into_iter())?;
                &both[..]
            }
            [Some(x), _] | [_, Some(x)] => x.shape(),
            [None, None] => &[],
        };
        if let Some(right) = sides[1].number().filter(|_| dtype.is_integer()) {
            check_right_number(op, right)?;
        }
        let mut add = |side| match side {
            Resolved::Number(number) if dtype != DType::Bool => {
                Ok(graph.scalar(number.operand_for(dtype)?))
            }
            _ => Resolved::add_to(side, graph, dtype),
        };
        let (a, b) = (add(sides[0])?, add(sides[1])?);
        let out = graph.output_in_place(shape, dtype)?;
        // SAFETY: both sides have a dtype that the op takes, and broadcast to the output.
        unsafe { graph.push(op, node::Binary { a, b, out }) };
        Ok(out)
    })
}

/// Refuses a number on the right of integers for which the op has no integer result.
fn check_right_number(op: Op, number: Number) -> Result<()> {
    match (op, number.integer()) {
        (Op::FloorDivide | Op::Remainder, Some(0)) => {
            bail!(InvalidArgument, "cannot divide integers by zero")
        }
        (Op::LeftShift | Op::RightShift, Some(..0)) => {
            bail!(InvalidArgument, "cannot shift by {number}")
        }
        (Op::Pow, Some(..0)) => {
            bail!(InvalidArgument, "integers have no power {number}; convert them with astype")
        }
        _ => Ok(()),
    }
}

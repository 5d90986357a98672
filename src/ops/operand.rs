//! The arguments of elementwise ops.

use super::number::Number;
use crate::error::bail;
use crate::graph::{Graph, Value};
use crate::{DType, Result, Tensor};

/// An argument of an elementwise op: a `&Tensor`, a number, a bool, or [`Operand::OUT`].
///
/// A number takes the dtype of the tensor beside it. With none beside it, it is a float64 or a
/// 64-bit integer on the CPU.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a>(Source<'a>);

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    Value(Resolved<'a>),
    Out,
}

/// An operand, with the output in place of [`Operand::OUT`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Resolved<'a> {
    Tensor(&'a Tensor),
    Number(Number),
}

impl<'a> Operand<'a> {
    /// The output's own values, which makes an op on an [`Out`](super::Out) work in place.
    pub const OUT: Self = Self(Source::Out);

    pub(crate) fn number(number: Number) -> Self {
        Self(Source::Value(Resolved::Number(number)))
    }

    #[inline]
    pub(super) fn resolve(self, out: Option<&'a Tensor>) -> Result<Resolved<'a>> {
        match (self.0, out) {
            (Source::Value(value), _) => Ok(value),
            (Source::Out, Some(out)) => Ok(Resolved::Tensor(out)),
            (Source::Out, None) => bail!(InvalidArgument, "Operand::OUT needs an op on an Out"),
        }
    }
}

impl<'a> Resolved<'a> {
    pub fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub fn number(self) -> Option<Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// The tensor as an input of `graph`, or the number as a scalar of `dtype`.
    #[inline]
    pub fn add_to(self, graph: &mut Graph<'a>, dtype: DType) -> Result<Value> {
        match self {
            Self::Tensor(tensor) => graph.input(tensor),
            Self::Number(number) => Ok(graph.scalar(number.scalar(dtype)?)),
        }
    }
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self(Source::Value(Resolved::Tensor(tensor)))
    }
}

macro_rules! numbers {
    ($($rust:ty => $variant:ident),*) => {$(
        impl From<$rust> for Operand<'_> {
            fn from(number: $rust) -> Self {
                Self::number(Number::$variant(number.into()))
            }
        }
    )*};
}

numbers! {
    bool => Bool, i32 => Integer, i64 => Integer, u32 => Integer, u64 => Integer,
    f32 => Real, f64 => Real
}

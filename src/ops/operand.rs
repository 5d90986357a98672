//! The arguments of elementwise ops.

use std::borrow::Cow;

use super::number::Number;
use crate::error::bail;
use crate::{DType, Result, Tensor};

/// An argument of an elementwise op: a `&Tensor`, a number, a bool, or [`Operand::OUT`].
///
/// A number takes the dtype of the tensor beside it. With none beside it, it is a float64 or a
/// 64-bit integer on the CPU.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a>(Source<'a>);

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    Value(Value<'a>),
    Out,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    Tensor(&'a Tensor),
    Number(Number),
}

impl<'a> Operand<'a> {
    /// The output's own values, which makes an op on an [`Out`](super::Out) work in place.
    pub const OUT: Self = Self(Source::Out);

    pub(crate) fn number(number: Number) -> Self {
        Self(Source::Value(Value::Number(number)))
    }

    pub(super) fn resolve(self, out: Option<&'a Tensor>) -> Result<Value<'a>> {
        match (self.0, out) {
            (Source::Value(value), _) => Ok(value),
            (Source::Out, Some(out)) => Ok(Value::Tensor(out)),
            (Source::Out, None) => bail!(InvalidArgument, "Operand::OUT needs an op on an Out"),
        }
    }
}

impl<'a> Value<'a> {
    pub fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub fn number(self) -> Option<Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// The tensor, or the number as a scalar of `dtype`.
    pub fn into_tensor(self, dtype: DType) -> Result<Cow<'a, Tensor>> {
        match self {
            Self::Tensor(tensor) => Ok(Cow::Borrowed(tensor)),
            Self::Number(number) => number.scalar(dtype).map(Cow::Owned),
        }
    }
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self(Source::Value(Value::Tensor(tensor)))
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

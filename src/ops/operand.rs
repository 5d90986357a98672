//! The arguments of elementwise ops.

use std::borrow::Cow;

use crate::bridge::Options;
use crate::error::bail;
use crate::{DType, Result, Tensor};

/// An argument of an elementwise op: a `&Tensor`, a number, or [`Operand::OUT`].
///
/// A number takes the dtype of the tensor beside it. With none beside it, it is a float64 or an
/// int64 on the CPU.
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

#[derive(Clone, Copy, Debug)]
pub(super) enum Number {
    Integer(i64),
    Real(f64),
}

impl<'a> Operand<'a> {
    /// The output's own values, which makes an op on an [`Out`](super::Out) work in place.
    pub const OUT: Self = Self(Source::Out);

    pub(super) fn resolve(self, out: Option<&'a Tensor>) -> Result<Value<'a>> {
        match (self.0, out) {
            (Source::Value(value), _) => Ok(value),
            (Source::Out, Some(out)) => Ok(Value::Tensor(out)),
            (Source::Out, None) => bail!(InvalidArgument, "Operand::OUT needs an op on an Out"),
        }
    }
}

impl<'a> Value<'a> {
    /// The tensor, or the number as one. An integer stays one only if `keep_integer`.
    pub fn into_tensor(self, keep_integer: bool) -> Result<Cow<'a, Tensor>> {
        Ok(match self {
            Self::Tensor(tensor) => Cow::Borrowed(tensor),
            Self::Number(Number::Integer(value)) if keep_integer => {
                Cow::Owned(Tensor::from_vec(vec![value], &[])?)
            }
            Self::Number(number) => {
                Cow::Owned(Tensor::from_vec(vec![number.real_for(DType::Float64)], &[])?)
            }
        })
    }
}

impl Number {
    /// The number as a float64 that is also right once it is rounded to `dtype`.
    fn real_for(self, dtype: DType) -> f64 {
        match self {
            Self::Integer(value) => dtype.on_the_way_from(value),
            Self::Real(value) => value,
        }
    }

    /// The options that put this number on one side of a binary op on `dtype`.
    pub fn options(self, number_side: i8, dtype: DType) -> Result<Options> {
        let integer = match self {
            _ if dtype.is_float() => 0,
            Self::Integer(value) if dtype == DType::Int64 || i32::try_from(value).is_ok() => value,
            Self::Integer(value) => bail!(Overflow, "{value} is out of range for {dtype}"),
            Self::Real(value) => {
                bail!(
                    DType,
                    "cannot mix {dtype} and the float {value:?}; convert the tensor with astype"
                )
            }
        };
        Ok(Options { real: self.real_for(dtype), integer, number_side, ..Options::NONE })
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
                Self(Source::Value(Value::Number(Number::$variant(number.into()))))
            }
        }
    )*};
}

numbers!(i32 => Integer, i64 => Integer, f32 => Real, f64 => Real);

//! Numbers as the arguments of ops.

use std::fmt;

use crate::bridge::Options;
use crate::error::bail;
use crate::{DType, Result, Tensor};

/// An integer is within the range of int64 or of uint64.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Bool(bool),
    Integer(i128),
    Real(f64),
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Real(value) => write!(f, "{value:?}"),
        }
    }
}

impl Number {
    /// Its value, unless it is a float.
    pub fn integer(self) -> Option<i128> {
        match self {
            Self::Bool(value) => Some(value.into()),
            Self::Integer(value) => Some(value),
            Self::Real(_) => None,
        }
    }

    /// The dtype of a tensor that is made of these numbers, if none is asked for.
    pub fn default_dtype(numbers: &[Self]) -> DType {
        match () {
            () if numbers.iter().any(|number| matches!(number, Self::Real(_))) => DType::Float32,
            () if numbers.iter().all(|number| matches!(number, Self::Bool(_))) => DType::Bool,
            () => Self::integer_dtype(numbers.iter().copied()),
        }
    }

    /// The dtype of whole numbers: int64, or uint64 if one of them is too large for that.
    pub fn integer_dtype(numbers: impl IntoIterator<Item = Self>) -> DType {
        let mut integers = numbers.into_iter().filter_map(Self::integer);
        if integers.any(|value| value > i64::MAX.into()) { DType::UInt64 } else { DType::Int64 }
    }

    /// The number as a float64 that is also right once it is rounded to `dtype`.
    pub fn real_for(self, dtype: DType) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Integer(value) => dtype.on_the_way_from(value),
            Self::Real(value) => value,
        }
    }

    /// Its value, which must be one that an integer dtype or bool holds.
    pub fn integer_for(self, dtype: DType) -> Result<i128> {
        match self.integer() {
            Some(value) if dtype.range().contains(&value) => Ok(value),
            Some(value) => bail!(Overflow, "{value} is out of range for {dtype}"),
            None => {
                bail!(
                    DType,
                    "cannot mix {dtype} and the float {self}; convert the tensor with astype"
                )
            }
        }
    }

    /// The options that put this number on one side of a binary op on `dtype`.
    pub fn options(self, number_side: i8, dtype: DType) -> Result<Options> {
        let integer = if dtype.is_float() { 0 } else { self.integer_for(dtype)? as i64 };
        Ok(Options { real: self.real_for(dtype), integer, number_side, ..Options::NONE })
    }

    /// The number as an element of `dtype`. A float loses its fraction in an integer dtype, which
    /// must hold what is left.
    pub fn cast_to(self, dtype: DType) -> Result<Self> {
        match self {
            _ if dtype == DType::Bool => Ok(Self::Bool(self.real_for(dtype) != 0.0)),
            Self::Real(value) if dtype.is_integer() => match value as i128 {
                whole if !value.is_nan() && dtype.range().contains(&whole) => {
                    Ok(Self::Integer(whole))
                }
                _ => bail!(Overflow, "{self} is out of range for {dtype}"),
            },
            Self::Integer(_) if dtype.is_integer() => self.integer_for(dtype).map(Self::Integer),
            _ => Ok(self),
        }
    }

    /// A CPU tensor of no axes, which a kernel on any device takes as a scalar. It counts against
    /// no budget. A float dtype rounds the number, and any other must hold it.
    pub fn scalar(self, dtype: DType) -> Result<Tensor> {
        let of_bits = |bits: u64| Ok(Tensor::from_vec(vec![bits], &[])?.bitcast(dtype));
        match dtype {
            DType::Float64 => Tensor::from_vec(vec![self.real_for(dtype)], &[]),
            DType::Float32 => Tensor::from_vec(vec![self.real_for(dtype) as f32], &[]),
            _ if dtype.has_fractions() => {
                let real = Tensor::from_vec(vec![self.real_for(dtype)], &[])?;
                real.copy_as(dtype, Some(&of_bits(0)?))
            }
            _ => of_bits(self.integer_for(dtype)? as u64),
        }
    }
}

//! Numbers as the arguments of ops.

use std::fmt;

use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{Graph, Scalar, Value, eager, node};
use crate::runtime::unrecorded;
use crate::{DType, Result, Tensor};

/// An integer is within the range of int64 or of uint64. The tag is a whole word, so that a copy of an
/// operand moves whole words, which is quicker.
#[derive(Clone, Copy, Debug)]
#[repr(u64)]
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

    /// The number as an input of `dtype`. A float dtype rounds it, and any other must hold it.
    #[inline]
    pub fn scalar(self, dtype: DType) -> Result<Scalar> {
        let bits = match dtype {
            DType::Float32 | DType::Float64 => return self.operand_for(dtype),
            _ if dtype.has_fractions() => unrecorded(|| narrow(self.real_for(dtype), dtype))?,
            _ => self.integer_for(dtype)? as u64,
        };
        Ok(Scalar { bits, dtype })
    }

    /// The number as one side of a binary op on `dtype`, in the dtype that the op computes in.
    #[inline]
    pub fn operand_for(self, dtype: DType) -> Result<Scalar> {
        let (bits, dtype) = match dtype {
            DType::Float64 => (self.real_for(dtype).to_bits(), dtype),
            _ if dtype.is_float() => {
                ((self.real_for(dtype) as f32).to_bits().into(), DType::Float32)
            }
            _ => (self.integer_for(dtype)? as u64, dtype),
        };
        Ok(Scalar { bits, dtype })
    }
}

/// The bits of a float dtype that Rust lacks, as the CPU's cast rounds to it.
fn narrow(real: f64, dtype: DType) -> Result<u64> {
    // A tensor from a vector counts against no budget.
    let word = Tensor::from_vec(vec![0_u64], [])?;
    eager(Some(&word.bitcast(dtype)), |graph| {
        let x = graph.scalar(Scalar { bits: real.to_bits(), dtype: DType::Float64 });
        let out = graph.output(&[], dtype)?;
        // SAFETY: the output has no axes, and is on the CPU, whose copy casts a number too.
        unsafe { graph.push(Op::Copy, node::Copy { x, out }) };
        Ok(out)
    })?;
    Ok(word.as_slice()?[0])
}

/// Writes `number` to every element of `out`.
///
/// # Safety
///
/// `out` is one of the graph's outputs or temporaries, or a view of one.
pub(super) unsafe fn fill(graph: &mut Graph<'_>, out: Value, number: Number) -> Result<()> {
    let x = graph.scalar(number.scalar(graph.dtype(out))?);
    // SAFETY: the caller's promise; a scalar of the output's dtype broadcasts to any shape.
    unsafe { graph.push(Op::Copy, node::Copy { x, out }) };
    Ok(())
}

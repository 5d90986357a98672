//! The dtype in which an op takes operands of several dtypes. It is the array API standard's, and
//! where that is silent, torch's.

use super::dtypes::check_takes;
use super::number::Number;
use super::operand::Resolved;
use crate::bridge::{DTypes, Op};
use crate::error::bail;
use crate::types::Kind;
use crate::{DType, Result, Tensor};

/// What integers become where floats are needed.
const DEFAULT_FLOAT: DType = DType::Float32;

impl DType {
    /// The dtype of an op on tensors of these two: the least that holds both, or else the float.
    ///
    /// ```
    /// use anydevice::DType;
    ///
    /// assert_eq!(DType::UInt8.result_type(DType::Int8)?, DType::Int16);
    /// assert_eq!(DType::Int64.result_type(DType::Float16)?, DType::Float16);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// For uint64 with a signed integer, and for an 8-bit float with any other dtype.
    #[doc(alias = "promote")]
    pub fn result_type(self, other: Self) -> Result<Self> {
        use Kind::{Bool, Float, Float8, Signed, Unsigned};
        let (narrow, wide) =
            if self.itemsize() <= other.itemsize() { (self, other) } else { (other, self) };
        let found = match (narrow.kind(), wide.kind()) {
            _ if self == other => Some(self),
            (Float8, _) | (_, Float8) => None,
            (Float, Float) if wide.itemsize() == 2 => Some(Self::Float32),
            (_, Float) | (Bool, _) | (Signed, Signed) | (Unsigned, Unsigned) => Some(wide),
            (Float, _) | (_, Bool) => Some(narrow),
            (Unsigned, Signed) if narrow.itemsize() < wide.itemsize() => Some(wide),
            (Unsigned, Signed) | (Signed, Unsigned) => [Self::Int16, Self::Int32, Self::Int64]
                .into_iter()
                .find(|next| next.itemsize() > wide.itemsize()),
        };
        match found {
            Some(dtype) => Ok(dtype),
            None => bail!(DType, "cannot mix {self} and {other}; convert one with astype"),
        }
    }

    /// Whether this dtype and `to` give `to` together.
    ///
    /// ```
    /// use anydevice::DType;
    ///
    /// assert!(DType::UInt8.can_cast(DType::Int16) && !DType::Float64.can_cast(DType::Float32));
    /// ```
    pub fn can_cast(self, to: Self) -> bool {
        self.result_type(to).is_ok_and(|both| both == to)
    }

    /// The dtype of an op on a tensor of this one and a number, which counts only by its kind.
    #[inline]
    pub(crate) fn beside(self, number: Number) -> Self {
        match number {
            Number::Real(_) if !self.has_fractions() => DEFAULT_FLOAT,
            Number::Integer(_) if self == Self::Bool => Number::integer_dtype([number]),
            _ => self,
        }
    }

    /// This dtype if it has fractions, and otherwise the float that it becomes.
    pub(super) fn as_float(self) -> Self {
        if self.has_fractions() { self } else { DEFAULT_FLOAT }
    }
}

/// The dtype that some tensors give together, if there are any.
#[inline]
pub(super) fn of_tensors<'a>(
    tensors: impl IntoIterator<Item = &'a Tensor>,
) -> Result<Option<DType>> {
    tensors.into_iter().map(Tensor::dtype).try_fold(None, |so_far, next| match so_far {
        Some(dtype) if dtype != next => DType::result_type(dtype, next).map(Some),
        _ => Ok(Some(next)),
    })
}

/// The dtype that the operands of `op` give together.
#[inline]
pub(super) fn of_operands(op: Op, values: &[Resolved<'_>]) -> Result<DType> {
    let numbers = || values.iter().filter_map(|value| value.number());
    Ok(match of_tensors(values.iter().filter_map(|value| value.tensor()))? {
        Some(dtype) => numbers().fold(dtype, DType::beside),
        None if op.dtypes().contains(DType::Int64) && numbers().all(|n| n.integer().is_some()) => {
            Number::integer_dtype(numbers())
        }
        None => DType::Float64,
    })
}

/// The op whose kernel does `op` on these operands, and the dtype that they are cast to for it.
#[inline]
pub(super) fn promote(op: Op, values: &[Resolved<'_>]) -> Result<(Op, DType)> {
    match op.dtypes() {
        DTypes::Bools => Ok((op, DType::Bool)),
        group => match of_operands(op, values)? {
            dtype if group.contains(dtype) => Ok((op, dtype)),
            dtype => adapt(op, dtype),
        },
    }
}

/// As [`promote`], for a dtype that the op's kernels lack.
#[cold]
fn adapt(op: Op, dtype: DType) -> Result<(Op, DType)> {
    let (op, dtype) = match (op, dtype) {
        (Op::Add | Op::Maximum | Op::BitwiseOr, DType::Bool) => (Op::LogicalOr, dtype),
        (Op::Multiply | Op::Minimum | Op::BitwiseAnd, DType::Bool) => (Op::LogicalAnd, dtype),
        (Op::BitwiseXor, DType::Bool) => (Op::LogicalXor, dtype),
        (Op::BitwiseInvert, DType::Bool) => (Op::LogicalNot, dtype),
        _ if matches!(op.dtypes(), DTypes::Floats | DTypes::WideFloats) => (op, dtype.as_float()),
        _ => (op, dtype),
    };
    check_takes(op, dtype).map(|()| (op, dtype))
}

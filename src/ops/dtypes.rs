//! Which dtypes an op takes, and which of those a device supports.

use crate::bridge::{DTypes, Op};
use crate::error::bail;
use crate::types::Kind;
use crate::{DType, Result, Tensor};

impl DTypes {
    #[inline]
    pub(crate) fn contains(self, dtype: DType) -> bool {
        match self {
            Self::Any => true,
            Self::Ordered => dtype.kind() != Kind::Float8,
            Self::Arithmetic => dtype.is_float() || dtype.is_integer(),
            Self::Floats => dtype.is_float(),
            Self::WideFloats => matches!(dtype, DType::Float32 | DType::Float64),
            Self::NarrowFloats => dtype.is_float() && dtype != DType::Float64,
            Self::Integers => dtype.is_integer(),
            Self::Bools => dtype == DType::Bool,
            Self::Float32 => dtype == DType::Float32,
        }
    }
}

/// The dtype that `first` and `others` must share, and that ops.def must allow for `op`.
#[inline]
pub(super) fn common_dtype(op: Op, first: &Tensor, others: &[&Tensor]) -> Result<DType> {
    let dtype = first.dtype();
    if let Some(other) = others.iter().map(|other| other.dtype()).find(|&other| other != dtype) {
        bail!(DType, "cannot mix {dtype} and {other}; convert one with astype");
    }
    check_takes(op, dtype)?;
    Ok(dtype)
}

/// Whether `other` is a half type beside a float32 `tensor`, as a weight or a cache may be.
#[inline]
pub(super) fn is_half_beside(tensor: &Tensor, other: &Tensor) -> bool {
    tensor.dtype() == DType::Float32 && matches!(other.dtype(), DType::Float16 | DType::BFloat16)
}

#[inline]
pub(super) fn check_takes(op: Op, dtype: DType) -> Result<()> {
    let wanted = match op.dtypes() {
        group if group.contains(dtype) => return Ok(()),
        _ if dtype.kind() == Kind::Float8 => {
            bail!(DType, "{dtype} can only be held and cast; convert it with astype")
        }
        DTypes::Floats | DTypes::WideFloats => "a float dtype",
        DTypes::NarrowFloats => "float32, float16 or bfloat16",
        DTypes::Integers => "an integer dtype",
        DTypes::Bools => "bool",
        DTypes::Float32 => "float32",
        DTypes::Arithmetic | DTypes::Ordered | DTypes::Any => "an integer or float dtype",
    };
    bail!(DType, "needs {wanted}, not {dtype}; convert it with astype")
}

/// The dtype in which arithmetic on this float dtype is done.
pub(super) fn computed_in(dtype: DType) -> DType {
    if dtype == DType::Float64 { dtype } else { DType::Float32 }
}

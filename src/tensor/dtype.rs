//! Element types.

use std::fmt;
use std::str::FromStr;

use crate::error::bail;
use crate::text::Quoted;
use crate::{Error, Result};

/// The type of a tensor's elements. It prints and parses as NumPy's name, such as `float32`.
///
/// Every dtype can be held, copied, cast and indexed by `take`. `Int32` and `Int64` also add,
/// subtract, multiply and reduce. The four float types have every op.
// The numbers are those of `anydevice::DType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum DType {
    /// One byte, of which any value but zero is true.
    Bool,
    /// An unsigned byte.
    UInt8,
    /// A signed byte.
    Int8,
    /// A signed 32-bit integer.
    Int32,
    /// A signed 64-bit integer.
    Int64,
    /// IEEE half precision. Arithmetic is done in `Float32`.
    Float16,
    /// The upper half of a `Float32`, in which arithmetic is done.
    BFloat16,
    /// IEEE single precision.
    Float32,
    /// IEEE double precision.
    Float64,
}

impl DType {
    pub(crate) const ALL: [Self; 9] = [
        Self::Bool,
        Self::UInt8,
        Self::Int8,
        Self::Int32,
        Self::Int64,
        Self::Float16,
        Self::BFloat16,
        Self::Float32,
        Self::Float64,
    ];

    /// Bytes per element.
    pub const fn itemsize(self) -> usize {
        match self {
            Self::Bool | Self::UInt8 | Self::Int8 => 1,
            Self::Float16 | Self::BFloat16 => 2,
            Self::Int32 | Self::Float32 => 4,
            Self::Int64 | Self::Float64 => 8,
        }
    }

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::UInt8 => "uint8",
            Self::Int8 => "int8",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float16 => "float16",
            Self::BFloat16 => "bfloat16",
            Self::Float32 => "float32",
            Self::Float64 => "float64",
        }
    }

    pub(crate) const fn is_float(self) -> bool {
        matches!(self, Self::Float16 | Self::BFloat16 | Self::Float32 | Self::Float64)
    }

    /// The dtype that arithmetic on this one is done in.
    pub(crate) const fn computed_in(self) -> Self {
        match self {
            Self::Float16 | Self::BFloat16 => Self::Float32,
            other => other,
        }
    }

    /// `value` as a float64 that then rounds to this dtype as `value` itself would.
    pub(crate) fn on_the_way_from(self, value: i64) -> f64 {
        const DROPPED: i64 = (1 << 11) - 1;
        if self == Self::Float64 || value.unsigned_abs() <= 1 << 53 {
            return value as f64;
        }
        // The nearest float64 could be the midpoint of two narrower floats. Setting the lowest kept
        // bit, if any dropped one was set, stays on the right side of it.
        ((value | ((value & DROPPED) + DROPPED)) & !DROPPED) as f64
    }

    pub(crate) const fn is_index(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64)
    }

    /// Every dtype's name, for messages.
    pub(crate) fn listing() -> String {
        Self::ALL.map(Self::name).join(", ")
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match Self::ALL.into_iter().find(|dtype| dtype.name() == name) {
            Some(dtype) => Ok(dtype),
            None => {
                bail!(DType, "unknown dtype {}; the dtypes are {}", Quoted(name), Self::listing())
            }
        }
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is also a dtype. The two half types have none: reach them with
/// [`Tensor::astype`](crate::Tensor::astype).
pub trait Element: sealed::Sealed + Copy + Send + Sync + 'static {
    /// The dtype of a tensor of these.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(bool => Bool, u8 => UInt8, i8 => Int8, i32 => Int32, i64 => Int64, f32 => Float32, f64 => Float64);

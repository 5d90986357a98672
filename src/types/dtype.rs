//! Element types.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::error::bail;
use crate::text::Quoted;
use crate::types::stored_as_text;
use crate::{Error, Result};

/// The type of a tensor's elements. It prints, parses and is stored as NumPy's name, such as `float32`.
///
/// Every dtype can be held, copied, cast and indexed. The 8-bit floats have no other ops, and the
/// other floats have them all. Integers and bools have those that are defined for them.
///
/// ```
/// use anydevice::DType;
///
/// let dtype: DType = "bfloat16".parse()?;
/// assert_eq!((dtype, dtype.itemsize()), (DType::BFloat16, 2));
/// # Ok::<(), anydevice::Error>(())
/// ```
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
    /// A signed 16-bit integer.
    Int16,
    /// An unsigned 16-bit integer.
    UInt16,
    /// An unsigned 32-bit integer.
    UInt32,
    /// An unsigned 64-bit integer.
    UInt64,
    /// An 8-bit float up to 448. It has no infinity, so a larger value becomes 448.
    Float8E4M3Fn,
    /// An 8-bit float up to 57,344: the upper half of a `Float16`.
    Float8E5M2,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Bool,
    Unsigned,
    Signed,
    Float,
    Float8,
}

/// Each dtype's name, kind and bytes, in the order of the enum.
const TABLE: [(DType, &str, Kind, u8); 15] = [
    (DType::Bool, "bool", Kind::Bool, 1),
    (DType::UInt8, "uint8", Kind::Unsigned, 1),
    (DType::Int8, "int8", Kind::Signed, 1),
    (DType::Int32, "int32", Kind::Signed, 4),
    (DType::Int64, "int64", Kind::Signed, 8),
    (DType::Float16, "float16", Kind::Float, 2),
    (DType::BFloat16, "bfloat16", Kind::Float, 2),
    (DType::Float32, "float32", Kind::Float, 4),
    (DType::Float64, "float64", Kind::Float, 8),
    (DType::Int16, "int16", Kind::Signed, 2),
    (DType::UInt16, "uint16", Kind::Unsigned, 2),
    (DType::UInt32, "uint32", Kind::Unsigned, 4),
    (DType::UInt64, "uint64", Kind::Unsigned, 8),
    (DType::Float8E4M3Fn, "float8_e4m3fn", Kind::Float8, 1),
    (DType::Float8E5M2, "float8_e5m2", Kind::Float8, 1),
];

impl DType {
    pub(crate) const ALL: [Self; TABLE.len()] = {
        let (mut all, mut number) = ([Self::Bool; TABLE.len()], 0);
        while number < all.len() {
            all[number] = TABLE[number].0;
            assert!(all[number] as usize == number);
            number += 1;
        }
        all
    };

    /// Bytes per element.
    #[inline]
    pub const fn itemsize(self) -> usize {
        TABLE[self as usize].3 as usize
    }

    pub(crate) const fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    #[inline]
    pub(crate) const fn kind(self) -> Kind {
        TABLE[self as usize].2
    }

    /// Whether it is one of the four floats that have arithmetic.
    #[inline]
    pub(crate) const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether it is a float of any size.
    pub(crate) const fn has_fractions(self) -> bool {
        matches!(self.kind(), Kind::Float | Kind::Float8)
    }

    #[inline]
    pub(crate) const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// The values of an integer dtype, or of bool.
    pub(crate) const fn range(self) -> RangeInclusive<i128> {
        let bits = 8 * self.itemsize();
        match self.kind() {
            Kind::Bool => 0..=1,
            Kind::Unsigned => 0..=(1 << bits) - 1,
            _ => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
        }
    }

    /// The dtype of a sum of these.
    pub(crate) const fn of_sum(self) -> Self {
        match self.kind() {
            Kind::Bool | Kind::Signed => Self::Int64,
            Kind::Unsigned => Self::UInt64,
            Kind::Float | Kind::Float8 => self,
        }
    }

    /// The dtype that arithmetic on this one is done in.
    pub(crate) const fn computed_in(self) -> Self {
        match self {
            Self::Float16 | Self::BFloat16 => Self::Float32,
            other => other,
        }
    }

    /// `value` as a float64 that then rounds to this dtype as `value` itself would.
    pub(crate) fn on_the_way_from(self, value: i128) -> f64 {
        const DROPPED: i128 = (1 << 11) - 1;
        if self == Self::Float64 || value.unsigned_abs() <= 1 << 53 {
            return value as f64;
        }
        // The nearest float64 could be the midpoint of two narrower floats. Setting the lowest kept
        // bit, if any dropped one was set, stays on the right side of it.
        ((value | ((value & DROPPED) + DROPPED)) & !DROPPED) as f64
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

stored_as_text!(DType);

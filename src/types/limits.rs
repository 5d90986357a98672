//! The ranges of the dtypes.

use std::ops::RangeInclusive;

use super::DType;

/// What [`DType::finfo`] says of a float dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FloatInfo {
    /// The distance from 1 to the next value.
    pub eps: f64,
    /// The largest finite value. The lowest is its negative.
    pub max: f64,
    /// The least positive value that has all its digits.
    pub smallest_normal: f64,
}

impl DType {
    /// The limits of a float dtype, or `None` for any other.
    ///
    /// ```
    /// assert_eq!(anydevice::DType::Float16.finfo().map(|info| info.max), Some(65504.0));
    /// ```
    pub fn finfo(self) -> Option<FloatInfo> {
        let (fraction_bits, least_power, max) = match self {
            Self::Float64 => (52, -1022, f64::MAX),
            Self::Float32 => (23, -126, f32::MAX.into()),
            Self::BFloat16 => (7, -126, f32::from_bits(0x7f7f_0000).into()),
            Self::Float16 => (10, -14, 65504.0),
            Self::Float8E5M2 => (2, -14, 57344.0),
            Self::Float8E4M3Fn => (3, -6, 448.0),
            _ => return None,
        };
        let two_to = |power: i64| f64::from_bits((power + 1023).cast_unsigned() << 52);
        Some(FloatInfo { eps: two_to(-fraction_bits), max, smallest_normal: two_to(least_power) })
    }

    /// The values of an integer dtype, or `None` for any other.
    ///
    /// ```
    /// assert_eq!(anydevice::DType::Int8.iinfo(), Some(-128..=127));
    /// ```
    pub fn iinfo(self) -> Option<RangeInclusive<i128>> {
        self.is_integer().then(|| self.range())
    }
}

//! The formats of quantized weights.

use std::fmt;
use std::str::FromStr;

use crate::error::bail;
use crate::text::Quoted;
use crate::{Error, Result};

/// How a [`QuantizedTensor`](crate::QuantizedTensor) stores its values: one of ggml's block formats.
/// It displays as its name in lower case, and parses from either case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(non_camel_case_types, reason = "the names are ggml's")]
// `QuantizedFormat` of cpp/ops/quantized.h has the same order.
pub enum QuantizedFormat {
    /// 8 bits, and a scale for each 32 values.
    Q8_0,
    /// 4 bits, and a scale for each 32 values.
    Q4_0,
    /// 4 bits, and a scale and an offset for each 32 values.
    Q4_1,
    /// 5 bits, and a scale for each 32 values.
    Q5_0,
    /// 5 bits, and a scale and an offset for each 32 values.
    Q5_1,
    /// 4 bits, in superblocks of 256 values.
    Q4_K,
    /// 5 bits, in superblocks of 256 values.
    Q5_K,
    /// 6 bits, in superblocks of 256 values.
    Q6_K,
}

impl QuantizedFormat {
    pub(crate) const ALL: [Self; 8] = [
        Self::Q8_0,
        Self::Q4_0,
        Self::Q4_1,
        Self::Q5_0,
        Self::Q5_1,
        Self::Q4_K,
        Self::Q5_K,
        Self::Q6_K,
    ];

    /// The name, and the values and bytes of a superblock.
    const fn row(self) -> (&'static str, usize, usize) {
        match self {
            Self::Q8_0 => ("q8_0", 32, 34),
            Self::Q4_0 => ("q4_0", 32, 18),
            Self::Q4_1 => ("q4_1", 32, 20),
            Self::Q5_0 => ("q5_0", 32, 22),
            Self::Q5_1 => ("q5_1", 32, 24),
            Self::Q4_K => ("q4_k", 256, 144),
            Self::Q5_K => ("q5_k", 256, 176),
            Self::Q6_K => ("q6_k", 256, 210),
        }
    }

    /// The values and the bytes of a superblock, which is one block but in the K formats.
    pub(crate) const fn superblock(self) -> (usize, usize) {
        (self.row().1, self.row().2)
    }

    /// The bytes of a row of `columns` values, which fit in an `isize` as float32s.
    pub(crate) fn row_bytes(self, columns: usize) -> Result<usize> {
        let (values, bytes) = self.superblock();
        if !columns.is_multiple_of(values) {
            bail!(Shape, "{self} needs rows that are a multiple of {values} long, not {columns}");
        }
        Ok(columns / values * bytes)
    }
}

impl fmt::Display for QuantizedFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.row().0)
    }
}

impl FromStr for QuantizedFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match Self::ALL.into_iter().find(|format| format.row().0.eq_ignore_ascii_case(name)) {
            Some(format) => Ok(format),
            None => {
                let known = Self::ALL.map(|format| format.row().0).join(", ");
                bail!(InvalidArgument, "unknown format {}; the formats are {known}", Quoted(name))
            }
        }
    }
}

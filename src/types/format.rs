//! The formats of quantized weights.

use std::fmt;
use std::str::FromStr;

use crate::error::bail;
use crate::text::Quoted;
use crate::{Error, Result};

/// `kBlockValues` of cpp/ops/quantized.h.
const BLOCK_VALUES: usize = 32;

/// The `Scales` of cpp/ops/quantized.h, which describes them.
enum Scales {
    Scale,
    ScaleAndOffset,
    Power,
    BlockFactors,
    SignedBlockFactors,
    HalfBlockFactors,
    SmallHalfBlockFactors,
    HalfBlockPairs,
}

/// One row of cpp/ops/formats.def.
struct Row {
    /// In upper case, as ggml has it.
    name: &'static str,
    gguf_number: u32,
    bits: usize,
    scales: Scales,
}

macro_rules! formats {
    ($($(#[$doc:meta])* ANYDEVICE_FORMAT($name:ident, $number:literal, $bits:literal, $codes:ident, $scales:ident, $layout:ident))*) => {
        /// How a [`QuantizedTensor`](crate::QuantizedTensor) stores its values: one of ggml's block
        /// formats. It displays as its name in lower case, and parses from either case.
        ///
        /// ```
        /// use anydevice::QuantizedFormat;
        ///
        /// assert_eq!("Q4_K".parse::<QuantizedFormat>()?.to_string(), "q4_k");
        /// # Ok::<(), anydevice::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, reason = "the names are ggml's")]
        pub enum QuantizedFormat {
            $($(#[$doc])* $name),*
        }

        impl QuantizedFormat {
            pub(crate) const ALL: &[Self] = &[$(Self::$name),*];

            const fn row(self) -> Row {
                match self {$(
                    Self::$name => Row {
                        name: stringify!($name),
                        gguf_number: $number,
                        bits: $bits,
                        scales: Scales::$scales,
                    },
                )*}
            }
        }
    };
}

// build.rs wraps the rows of formats.def in this macro, which calls `formats` with them.
include!(concat!(env!("OUT_DIR"), "/formats.rs"));
with_declared_formats!(formats);

impl QuantizedFormat {
    /// The format that a GGUF file means by a type's number.
    pub(crate) fn from_gguf(number: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.row().gguf_number == number)
    }

    pub(crate) fn gguf_number(self) -> u32 {
        self.row().gguf_number
    }

    /// The name that ggml gives each format.
    pub(crate) fn names() -> Vec<&'static str> {
        Self::ALL.iter().map(|format| format.row().name).collect()
    }

    /// The values and the bytes of a superblock, which is one block or eight.
    pub(crate) const fn superblock(self) -> (usize, usize) {
        let (blocks, scale_bytes) = match self.row().scales {
            Scales::Scale => (1, 2),
            Scales::ScaleAndOffset => (1, 4),
            Scales::BlockFactors => (8, 16),
            Scales::Power => (1, 1),
            Scales::SignedBlockFactors => (8, 8),
            Scales::HalfBlockFactors => (8, 18),
            Scales::SmallHalfBlockFactors => (8, 14),
            Scales::HalfBlockPairs => (8, 20),
        };
        (blocks * BLOCK_VALUES, scale_bytes + blocks * BLOCK_VALUES * self.row().bits / 8)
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
        f.pad(&self.row().name.to_lowercase())
    }
}

impl FromStr for QuantizedFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match Self::ALL.iter().copied().find(|format| format.row().name.eq_ignore_ascii_case(name))
        {
            Some(format) => Ok(format),
            None => {
                let known = Self::names().join(", ").to_lowercase();
                bail!(InvalidArgument, "unknown format {}; the formats are {known}", Quoted(name))
            }
        }
    }
}

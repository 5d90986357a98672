//! Checking, on the host, the indices and lengths that a kernel will read.

use super::trace;
use crate::error::bail;
use crate::{DType, Result, Tensor};

/// The values that are allowed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Bounds {
    /// Positions along an axis. Negative ones count from the end.
    Indices { axis: usize, size: usize },
    /// Counts of attention's keys.
    Lengths { keys: usize },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Check {
    /// The name of the op that reads the values.
    pub op: &'static str,
    pub bounds: Bounds,
    /// Whether a bad value is skipped by all that reads it, so that a replay may report it at its end.
    pub can_be_late: bool,
}

impl Check {
    /// Checks a contiguous host tensor of 64-bit integers, which nothing else can write.
    pub fn run(self, values: &Tensor) -> Result<()> {
        // SAFETY: the tensor is our own allocation, which is aligned.
        let words = unsafe {
            std::slice::from_raw_parts(values.location().address().cast(), values.numel())
        };
        trace::note(self.verdict(words, values.dtype()), |trace| trace.add_check(self, values))
    }

    /// `words` are the bits of values of `dtype`.
    pub fn verdict(self, words: &[i64], dtype: DType) -> Result<()> {
        let is_signed = dtype == DType::Int64;
        let allowed = match self.bounds {
            Bounds::Indices { size, .. } if is_signed => -(size as i64)..=size as i64 - 1,
            Bounds::Indices { size, .. } => 0..=size as i64 - 1,
            Bounds::Lengths { keys } => 0..=keys as i64,
        };
        let Some(&bad) = words.iter().find(|word| !allowed.contains(word)) else { return Ok(()) };
        let bad = if is_signed { i128::from(bad) } else { i128::from(bad.cast_unsigned()) };
        match self.bounds {
            Bounds::Indices { axis, size } => {
                bail!(Index, "index {bad} is out of range for axis {axis}, whose size is {size}")
            }
            Bounds::Lengths { keys } => {
                bail!(Index, "length {bad} is out of range for {keys} keys")
            }
        }
    }
}

//! Memory that counts against a device's budget.

use super::block::Block;
use super::budget::Budget;
use super::cache;
use super::streams::Stream;
use crate::abi::Location;
use crate::{Device, Result};

/// Uninitialised memory on one device, aligned to 64 bytes.
pub(crate) struct Buffer {
    /// Absent if no bytes were asked for.
    block: Option<Block>,
    /// The bytes that were asked for, which the budget counts. A reused block may have more.
    bytes: usize,
}

impl Buffer {
    /// One attempt, on an open device. `memory::allocate` makes room and tries again.
    #[inline(always)]
    pub(super) fn try_new(device: Device, bytes: usize, stream: Stream) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self { block: None, bytes });
        }
        let budget = Budget::of(device);
        if !budget.charge(bytes) {
            return Err(budget.refusal(device, bytes));
        }
        let cached = if device == Device::CPU { cache::reuse(bytes) } else { None };
        let block = match cached {
            Some(block) => block,
            None => Block::allocate(device, bytes, stream).inspect_err(|_| budget.refund(bytes))?,
        };
        budget.note_peak();
        Ok(Self { block: Some(block), bytes })
    }

    /// Frees it after the work on `stream`, rather than on the one that it was allocated for.
    pub(super) fn release_on(mut self, stream: Stream) {
        if let Some(block) = &mut self.block {
            block.stream = stream;
        }
    }

    #[inline]
    pub fn location(&self) -> Location {
        self.block.as_ref().map_or(Location::EMPTY, |block| block.location)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(block) = self.block.take() else { return };
        Budget::of(block.device).refund(self.bytes);
        if block.device == Device::CPU {
            cache::keep(block);
        }
    }
}

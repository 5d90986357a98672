//! How much memory tensors and scratch buffers use on each device, and how much they may.
//!
//! Only the bytes that were asked for count, so what fits is never refused. The cache of freed
//! buffers makes do with the room that is left.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::text::ExactAmount;
use crate::types::per_device::{DEVICES, PerDevice};
use crate::{Device, Error, ErrorKind};

pub(super) struct Budget {
    in_use: AtomicUsize,
    peak: AtomicUsize,
    /// The limit with every bit flipped, so that zero means no limit.
    inverted_limit: AtomicUsize,
}

static BUDGETS: PerDevice<Budget> = PerDevice(
    [const {
        Budget {
            in_use: AtomicUsize::new(0),
            peak: AtomicUsize::new(0),
            inverted_limit: AtomicUsize::new(0),
        }
    }; DEVICES],
);

impl Budget {
    /// The budget of an open device.
    pub fn of(device: Device) -> &'static Self {
        &BUDGETS[device]
    }

    #[cfg(feature = "config")]
    pub fn set_limit(&self, limit: Option<usize>) {
        self.inverted_limit.store(!limit.unwrap_or(usize::MAX), Relaxed);
    }

    fn limit(&self) -> usize {
        !self.inverted_limit.load(Relaxed)
    }

    /// The most that a back end's own memory pool should hold: what is in use and some spare, within
    /// the limit. It moves in large steps, because each change costs a call to the driver.
    pub fn pool_size(&self) -> usize {
        const STEP: usize = 1 << 30;
        (self.in_use.load(Relaxed) / STEP + 2).saturating_mul(STEP).min(self.limit())
    }

    /// How many more bytes would stay within the limit, if there is one.
    pub fn room(&self) -> Option<usize> {
        let limit = self.limit();
        (limit != usize::MAX).then(|| limit.saturating_sub(self.in_use.load(Relaxed)))
    }

    /// Counts `bytes` as in use, if there is room.
    pub fn charge(&self, bytes: usize) -> bool {
        let within =
            |in_use: usize| in_use.checked_add(bytes).filter(|&total| total <= self.limit());
        self.in_use.fetch_update(Relaxed, Relaxed, within).is_ok()
    }

    /// Call this once the bytes that were charged have been allocated.
    #[inline]
    pub fn note_peak(&self) {
        let in_use = self.in_use.load(Relaxed);
        if in_use > self.peak.load(Relaxed) {
            self.peak.fetch_max(in_use, Relaxed);
        }
    }

    /// The bytes in use, the most that have been, and the limit.
    pub fn figures(&self) -> (usize, usize, Option<usize>) {
        let (in_use, limit) = (self.in_use.load(Relaxed), self.limit());
        (in_use, self.peak.load(Relaxed).max(in_use), (limit != usize::MAX).then_some(limit))
    }

    pub fn refund(&self, bytes: usize) {
        self.in_use.fetch_sub(bytes, Relaxed);
    }

    pub fn refusal(&self, device: Device, bytes: usize) -> Error {
        let [limit, in_use, asked] =
            [self.limit(), self.in_use.load(Relaxed), bytes].map(ExactAmount);
        let message = format!(
            "out of memory on {device}: max_memory is {limit}, {in_use} is in use, and {asked} more is needed"
        );
        Error::new(ErrorKind::OutOfMemory, message)
    }
}

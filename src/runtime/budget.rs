//! How much memory tensors and scratch buffers use on each device, and how much they may.
//!
//! Only the bytes that were asked for count, so what fits is never refused. The cache of freed
//! buffers makes do with the room that is left.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Device, Error, ErrorKind};

pub(crate) struct Account {
    in_use: AtomicUsize,
    /// Its complement, so that zero means no limit.
    not_limit: AtomicUsize,
}

/// The CPU's, then one for each CUDA index.
static ACCOUNTS: [Account; 129] =
    [const { Account { in_use: AtomicUsize::new(0), not_limit: AtomicUsize::new(0) } }; 129];

/// Shows bytes exactly, and in a unit that a person can compare.
pub(crate) fn exactly(bytes: usize) -> String {
    match bytes {
        ..1024 => format!("{bytes} bytes"),
        _ => format!("{} ({bytes} bytes)", crate::text::Amount(bytes as u64)),
    }
}

impl Account {
    /// The account of an open device.
    pub fn of(device: Device) -> &'static Self {
        &ACCOUNTS[device.index().map_or(0, |index| index + 1)]
    }

    pub fn limit(&self) -> usize {
        !self.not_limit.load(Relaxed)
    }

    /// The most that a back end's own pool should hold: what is in use and some spare, within the
    /// limit. It moves in steps, so that the pool is seldom told anew.
    pub(super) fn worth_keeping(&self) -> usize {
        const STEP: usize = 1 << 30;
        (self.in_use.load(Relaxed) / STEP + 2).saturating_mul(STEP).min(self.limit())
    }

    /// How many more bytes would stay within the limit, if there is one.
    pub(super) fn room(&self) -> Option<usize> {
        let limit = self.limit();
        (limit != usize::MAX).then(|| limit.saturating_sub(self.in_use.load(Relaxed)))
    }

    /// Counts `bytes` as in use, if there is room.
    pub(super) fn charge(&self, bytes: usize) -> bool {
        let within =
            |in_use: usize| in_use.checked_add(bytes).filter(|&total| total <= self.limit());
        self.in_use.fetch_update(Relaxed, Relaxed, within).is_ok()
    }

    pub(super) fn refund(&self, bytes: usize) {
        self.in_use.fetch_sub(bytes, Relaxed);
    }

    pub fn refusal(&self, device: Device, bytes: usize) -> Error {
        let [limit, in_use, asked] = [self.limit(), self.in_use.load(Relaxed), bytes].map(exactly);
        let message = format!(
            "out of memory on {device}: max_memory is {limit}, {in_use} is in use, and {asked} more is needed"
        );
        Error::new(ErrorKind::OutOfMemory, message)
    }
}

/// Replaces every budget. A device for which `limit_of` gives `None` has none.
#[cfg(feature = "config")]
pub(crate) fn set_all(limit_of: impl Fn(Device) -> Option<usize>) -> crate::Result<()> {
    let gpus = (0..).map_while(|index| Device::new(crate::DeviceType::CUDA, index).ok());
    for device in [Device::CPU].into_iter().chain(gpus) {
        Account::of(device).not_limit.store(!limit_of(device).unwrap_or(usize::MAX), Relaxed);
    }
    super::memory::release_unused(Device::CPU)
}

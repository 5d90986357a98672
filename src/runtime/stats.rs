//! How much memory a device has in use.

use super::budget::Budget;
use super::{cache, open};
use crate::error::named;
use crate::{Device, IntoDevice, Result, backend};

/// anydevice's memory on one device, in bytes. Memory that is borrowed from a vector, a mapped file or
/// another library is not counted.
///
/// ```
/// use anydevice::{DType, Tensor};
///
/// let x = Tensor::zeros(1000, DType::Float32, "cpu")?;
/// let stats = anydevice::memory_stats("cpu")?;
/// assert!(stats.peak >= stats.in_use && stats.in_use >= x.nbytes());
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// What tensors, scratch memory and recorded functions have now. The budget counts this.
    pub in_use: usize,
    /// The most that has been in use since the process started.
    pub peak: usize,
    /// What is kept for reuse beyond that. [`empty_cache`](crate::empty_cache) gives it back.
    pub cached: usize,
    /// The config's `max_memory`, if it has one.
    pub budget: Option<usize>,
}

/// anydevice's memory on `device`. It does not wait for the device.
///
/// # Errors
///
/// If the device is misnamed or is not available.
pub fn memory_stats(device: impl IntoDevice) -> Result<MemoryStats> {
    named("memory_stats", || {
        let device = open(device.into_device()?)?;
        let (in_use, peak, budget) = Budget::of(device).figures();
        let cached = match device {
            Device::CPU => cache::bytes(),
            _ => backend::reserved(device)?.saturating_sub(in_use),
        };
        Ok(MemoryStats { in_use, peak, cached, budget })
    })
}

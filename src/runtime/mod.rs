//! What kernels run with: open devices, threads and memory.

mod block;
mod budget;
mod buffer;
mod cache;
mod fork;
mod joined;
pub(crate) mod memory;
mod observed;
pub(crate) mod pending;
mod pool;
mod services;
mod staging;
mod stats;
mod streams;

pub(crate) use buffer::Buffer;
pub(crate) use observed::{Observer, check_can_read, unrecorded};
pub use pool::{get_num_threads, set_num_threads};
pub(crate) use services::{with_context, with_scratch_from};
pub(crate) use staging::Staging;
pub use stats::{MemoryStats, memory_stats};
pub(crate) use streams::{CaptureId, Stream, StreamUse};

use crate::{Device, DeviceType, Result, backend, bridge};

/// Checks that tensors can live on `device`, and starts it if need be. It returns the name that its
/// tensors report: `cpu` for any `cpu:N`, and index 0 where none is given.
#[inline]
pub(crate) fn open(device: Device) -> Result<Device> {
    if device.device_type() == DeviceType::CPU {
        return Ok(Device::CPU);
    }
    open_other(device)
}

fn open_other(device: Device) -> Result<Device> {
    #[cfg(not(feature = "wgpu"))]
    if matches!(device.device_type(), DeviceType::Vulkan | DeviceType::MPS) {
        crate::error::bail!(
            Unavailable,
            "{device} is not available: this build lacks anydevice's wgpu feature, which has its kernels"
        );
    }
    let device = match device.index() {
        None if bridge::has_backend(device.device_type()) => Device::new(device.device_type(), 0)?,
        _ => device,
    };
    backend::open(device)
        .map_err(|error| error.within(format_args!("{device} is not available")))?;
    Ok(device)
}

/// Gives each device the budget that `limit_of` says, if any, and frees the host's cached memory.
#[cfg(feature = "config")]
pub(crate) fn set_budgets(limit_of: impl Fn(Device) -> Option<usize>) -> Result<()> {
    for device in crate::types::per_device::all_devices() {
        budget::Budget::of(device).set_limit(limit_of(device));
    }
    memory::release_unused(Device::CPU)
}

/// Waits until all work on `device` has finished. Ops on the CPU finish before they return.
///
/// # Errors
///
/// If the device is not available, or earlier work on it failed.
pub fn synchronize(device: Device) -> Result<()> {
    crate::error::named("synchronize", || pending::finish_work(open(device)?))
}

/// Gives the system back the memory of `device` that anydevice keeps for reuse, after waiting for
/// the device's work. Tensors and budgets stay as they are.
///
/// # Errors
///
/// If the device is not available, or earlier work on it failed.
pub fn empty_cache(device: Device) -> Result<()> {
    crate::error::named("empty_cache", || memory::release_unused(open(device)?))
}

/// Whether the memory of an open device has addresses, as DLPack needs.
#[inline]
pub(crate) fn has_addresses(device: Device) -> Result<bool> {
    Ok(device == Device::CPU || bridge::has_addresses(device)?)
}

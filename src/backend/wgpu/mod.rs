//! Vulkan and Metal GPUs, through wgpu. This module has their memory and their queue, and
//! `cpp/backend/wgpu` turns nodes into commands for that. No wgpu type leaves it.

mod adapter;
mod batch;
mod bridge;
mod command;
mod connection;
pub(crate) mod custom;
mod fork;
mod gpu;
mod kept;
mod ledger;
mod pipelines;
mod pool;
mod probe;
mod queue;
#[cfg(all(test, feature = "cli"))]
pub(super) mod shader_tests;
mod timestamps;
mod transfer;

use self::gpu::Gpu;
pub(crate) use self::kept::Commands;
pub(crate) use self::timestamps::Timestamps;
use crate::abi::Location;
use crate::{DType, Device, DeviceType, Error, Result};

#[inline]
pub(crate) fn drives(device: Device) -> bool {
    matches!(device.device_type(), DeviceType::Vulkan | DeviceType::MPS)
}

/// An AMD or Intel card runs as a Vulkan device, which the error for its other name then gives.
pub(super) fn suggest_twin(error: Error, device: Device) -> Error {
    if matches!(device.device_type(), DeviceType::HIP | DeviceType::XPU)
        && let Some(twin) = crate::hardware::discover::vulkan_twin(device)
    {
        return Error::new(error.kind(), format!("{error}; use {twin}, which is the same card"));
    }
    error
}

pub(super) fn open(device: Device) -> Result<()> {
    gpu::with(device, |_| Ok(()))
}

#[cfg(feature = "cli")]
pub(super) fn describe(device: Device) -> Result<String> {
    gpu::with(device, |gpu| Ok(gpu.description.clone()))
}

/// Shaders are made as they are needed, so all of these have been launched.
#[cfg(feature = "cli")]
pub(super) fn list_kernels(device: Device) -> Result<String> {
    let line = |name: &String| format!("{name} launched\n");
    gpu::with(device, |gpu| Ok(gpu.state().pipelines.names().map(line).collect()))
}

pub(super) fn holds(device: Device, dtype: DType) -> Result<bool> {
    Ok(dtype != DType::Float64 || gpu::with(device, |gpu| Ok(gpu.traits.float64))?)
}

pub(super) fn allocate(device: Device, bytes: usize, keep: usize) -> Result<Location> {
    let buffer = gpu::with(device, |gpu| gpu.state().allocate(gpu, bytes as u64, keep as u64))?;
    Ok(Location { buffer, offset: 0 })
}

pub(super) fn release(device: Device, memory: Location, keep: usize) -> Result<()> {
    gpu::with(device, |gpu| {
        let mut state = gpu.state();
        state.pool.put_back(memory.buffer);
        state.shrink_to(keep as u64);
        Ok(())
    })
}

pub(super) fn reserved(device: Device) -> Result<usize> {
    gpu::with(device, |gpu| Ok(gpu.state().pool.bytes as usize))
}

pub(super) fn trim(device: Device) -> Result<()> {
    gpu::with(device, |gpu| {
        gpu.state().shrink_to(0);
        // wgpu frees dropped buffers when it next looks at the device.
        gpu.finish()
    })
}

pub(super) fn synchronize(device: Device) -> Result<()> {
    gpu::with(device, Gpu::finish)
}

/// # Safety
///
/// `from` has the bytes. They go to the start of the buffer of `to`.
pub(super) unsafe fn upload(
    device: Device,
    to: Location,
    from: *const u8,
    bytes: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    gpu::with(device, |gpu| unsafe { transfer::upload(gpu, to.buffer, from, bytes) })
}

/// # Safety
///
/// `to` has room for the bytes.
pub(super) unsafe fn download(
    device: Device,
    to: *mut u8,
    from: Location,
    bytes: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    gpu::with(device, |gpu| unsafe { transfer::download(gpu, to, from.buffer, from.offset, bytes) })
}

/// How many dispatches, submissions and waits an open device has had.
#[cfg(feature = "python-module")]
pub(crate) fn counters(device: Device) -> Result<[u64; 3]> {
    gpu::with(device, |gpu| {
        let counters = &gpu.state().counters;
        Ok([counters.dispatches, counters.submissions, counters.waits])
    })
}

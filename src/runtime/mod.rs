//! What kernels run with: open devices, threads and memory.

#[cfg(feature = "config")]
mod apply;
mod budget;
mod context;
mod fork;
mod memory;
mod pool;
mod view;

pub(crate) use context::{Context, lend_scratch, run_job};
pub(crate) use memory::Buffer;
pub use pool::{get_num_threads, set_num_threads};
pub(crate) use view::TensorView;
#[cfg(feature = "config")]
pub(crate) use {
    budget::{Account, exactly},
    memory::make_room,
};

use crate::{Device, DeviceType, Result, bridge};

/// Checks that tensors can live on `device`, and gives the one name that they have there.
pub(crate) fn open(device: Device) -> Result<Device> {
    if device.device_type() == DeviceType::CPU {
        return Ok(Device::CPU);
    }
    let device = match device.index() {
        None if bridge::has_backend(device.device_type()) => Device::new(device.device_type(), 0)?,
        _ => device,
    };
    bridge::open_device(device).map_err(bridge::caught)?;
    Ok(device)
}

/// Waits until all work on `device` has finished. Ops on the CPU finish before they return.
///
/// # Errors
///
/// If the device is not available, or earlier work on it failed.
pub fn synchronize(device: Device) -> Result<()> {
    open(device)
        .and_then(|device| bridge::synchronize(device).map_err(bridge::caught))
        .map_err(|error| error.within("synchronize"))
}

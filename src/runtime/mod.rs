//! What kernels run with: open devices, threads and memory.

#[cfg(feature = "config")]
mod apply;
mod budget;
mod context;
mod fork;
mod memory;
pub(crate) mod pending;
mod pool;
mod streams;
mod view;

pub use context::Context;
pub(crate) use context::run_job;
pub(crate) use fork::watch_forks;
pub(crate) use memory::Buffer;
pub use pool::{get_num_threads, set_num_threads};
pub(crate) use streams::{Stream, Usage};
pub use view::TensorView;
#[cfg(feature = "config")]
pub(crate) use {
    budget::{Account, exactly},
    memory::has_room,
};

use crate::{Device, DeviceType, Error, Result, bridge};

/// Checks that tensors can live on `device`, and gives the one name that they have there.
#[inline]
pub(crate) fn open(device: Device) -> Result<Device> {
    if device.device_type() == DeviceType::CPU {
        return Ok(Device::CPU);
    }
    open_other(device)
}

fn open_other(device: Device) -> Result<Device> {
    let device = match device.index() {
        None if bridge::has_backend(device.device_type()) => Device::new(device.device_type(), 0)?,
        _ => device,
    };
    bridge::open_device(device).map_err(|exception| {
        Error::from(exception).within(format_args!("{device} is not available"))
    })?;
    Ok(device)
}

/// Waits until all work on `device` has finished. Ops on the CPU finish before they return.
///
/// # Errors
///
/// If the device is not available, or earlier work on it failed.
pub fn synchronize(device: Device) -> Result<()> {
    crate::error::named("synchronize", || finish_work(open(device)?))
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

/// Waits for an open device, and lets go of the borrowed memory that its work was using.
fn finish_work(device: Device) -> Result<()> {
    if device != Device::CPU {
        bridge::synchronize(device)?;
        pending::release_finished(device)?;
    }
    Ok(())
}

/// Runs `work` with an open device current on this thread, and then restores the caller's.
pub(crate) fn within_device(device: Device, work: impl FnOnce() -> Result<()>) -> Result<()> {
    struct Entered(Device);
    impl Drop for Entered {
        fn drop(&mut self) {
            // SAFETY: this follows one `enter` on this thread.
            drop(unsafe { bridge::leave(self.0) }.map_err(Error::from));
        }
    }
    // SAFETY: the guard leaves again.
    unsafe { bridge::enter(device) }?;
    let _entered = Entered(device);
    work()
}

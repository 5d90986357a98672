//! A GPU's work in the form that it replays fastest: a CUDA graph, or wgpu's commands with their bindings.

use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::{PoisonError, RwLock};

#[cfg(feature = "wgpu")]
use super::wgpu;
use crate::error::bail;
use crate::{Device, Result, bridge};

/// CUDA ends any capture in error if any thread waits for the whole device. So those waits share this lock,
/// and the keeping of work has it alone.
static KEEPING: RwLock<()> = RwLock::new(());

thread_local! {
    static IS_KEEPING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is inside [`Kept::new`], and so cannot wait for a device.
pub(crate) fn is_keeping() -> bool {
    IS_KEEPING.get()
}

/// Calls `wait`, which waits for a whole device of a native back end, once no thread is keeping work.
pub(super) fn unless_keeping(device: Device, wait: impl FnOnce() -> Result<()>) -> Result<()> {
    if is_keeping() {
        bail!(InvalidArgument, "a kernel of a recorded function cannot wait for {device}");
    }
    // The CPU stays usable after a fork, which may have left the lock held.
    let _shared =
        (device != Device::CPU).then(|| KEEPING.read().unwrap_or_else(PoisonError::into_inner));
    wait()
}

pub(crate) enum Kept {
    Native {
        device: Device,
        handle: usize,
    },
    #[cfg(feature = "wgpu")]
    Wgpu(wgpu::Commands),
}

impl Kept {
    /// Keeps, and does not run, the nodes that `give` gives to the stream that it gets. `device` is an
    /// open. It gives `None`, and does not call `give`, for a device that keeps no work.
    pub fn new(device: Device, give: impl FnOnce(usize) -> Result<()>) -> Result<Option<Self>> {
        #[cfg(feature = "wgpu")]
        if wgpu::drives(device) {
            return wgpu::Commands::collect(device, || give(0))
                .map(|commands| Some(Self::Wgpu(commands)));
        }
        let _alone = (device != Device::CPU)
            .then(|| KEEPING.write().unwrap_or_else(PoisonError::into_inner));
        let stream = bridge::begin_keeping(device)?;
        if stream == 0 {
            return Ok(None);
        }
        IS_KEEPING.set(true);
        let given = give(stream);
        IS_KEEPING.set(false);
        // SAFETY: this is the stream that has just begun.
        let handle = unsafe { bridge::end_keeping(device, stream) };
        let kept = handle.map(|handle| Some(Self::Native { device, handle }));
        given.and(kept.map_err(Into::into))
    }

    /// Starts the work, and does not wait for it. If it `is_awaited` at once, it may start only with that wait.
    ///
    /// # Safety
    ///
    /// `stream` is one of the device's. The memory that the nodes use is there, and is ready for it.
    #[cfg_attr(not(feature = "wgpu"), allow(unused_variables))]
    pub unsafe fn run(&self, stream: usize, is_awaited: bool) -> Result<()> {
        match self {
            Self::Native { device, handle } => {
                // SAFETY: the caller's promise.
                Ok(unsafe { bridge::run_kept(*device, *handle, stream) }?)
            }
            #[cfg(feature = "wgpu")]
            Self::Wgpu(commands) => commands.run(is_awaited),
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        #[allow(irrefutable_let_patterns, reason = "a build without wgpu has one kind")]
        if let Self::Native { device, handle } = *self {
            // SAFETY: this is the handle's last use. A device that cannot free it has failed, and its
            // next op says so.
            drop(unsafe { bridge::drop_kept(device, handle) });
        }
    }
}

/// While it lasts, this thread's calls of one device's driver need no preparation of their own.
pub(crate) struct Entered(Device, PhantomData<*const ()>);

impl Entered {
    /// # Safety
    ///
    /// The device is open, and no other of these outlasts a later one.
    pub unsafe fn new(device: Device) -> Result<Self> {
        // SAFETY: the caller's promise, and the drop leaves the device on this thread.
        unsafe { bridge::enter_device(device) }?;
        Ok(Self(device, PhantomData))
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        // SAFETY: this ends the thread's latest entry.
        unsafe { bridge::leave_device(self.0) }
    }
}

//! The way to a device's back end. C++ picks the back end that runs a list of nodes. It also opens a
//! device and has its memory, unless the device is one of wgpu's, which is a Rust library.
//!
//! `cpp/runtime/backend.h` describes each of these functions.

mod kept;
mod stopwatch;
#[cfg(feature = "wgpu")]
pub(crate) mod wgpu;

pub(crate) use self::kept::{Entered, Kept, is_keeping};
pub(crate) use self::stopwatch::Stopwatch;
use crate::abi::{Context, Location};
use crate::bridge::{self, RawNode};
use crate::{DType, Device, Error, Result};

/// Returns the value of `$call` if wgpu drives `$device`.
macro_rules! on_wgpu {
    ($device:ident => $call:expr) => {
        #[cfg(feature = "wgpu")]
        if wgpu::drives($device) {
            return $call;
        }
    };
}

pub(crate) fn open(device: Device) -> Result<()> {
    on_wgpu!(device => wgpu::open(device));
    bridge::open_device(device).map_err(|exception| {
        let error = Error::from(exception);
        #[cfg(feature = "wgpu")]
        let error = wgpu::suggest_twin(error, device);
        error
    })
}

// The rest need a device that is open, and streams of that device.

#[cfg(feature = "cli")]
pub(crate) fn describe(device: Device) -> Result<String> {
    on_wgpu!(device => wgpu::describe(device));
    Ok(bridge::describe_device(device)?)
}

#[cfg(feature = "cli")]
pub(crate) fn list_kernels(device: Device) -> Result<String> {
    on_wgpu!(device => wgpu::list_kernels(device));
    Ok(bridge::list_kernels(device)?)
}

pub(crate) fn holds(device: Device, dtype: DType) -> Result<bool> {
    on_wgpu!(device => wgpu::holds(device, dtype));
    Ok(bridge::holds(device, dtype as u8)?)
}

/// # Safety
///
/// `bytes` is 1 to `isize::MAX`.
#[inline]
pub(crate) unsafe fn allocate(
    device: Device,
    bytes: usize,
    stream: usize,
    keep: usize,
) -> Result<Location> {
    on_wgpu!(device => wgpu::allocate(device, bytes, keep));
    // SAFETY: the caller's promise.
    Ok(unsafe { bridge::allocate(device, bytes, stream, keep) }?)
}

/// # Safety
///
/// The memory is that of one [`allocate`], and `stream` waits for all work that uses it.
#[inline]
pub(crate) unsafe fn release(
    device: Device,
    memory: Location,
    bytes: usize,
    stream: usize,
    keep: usize,
) -> Result<()> {
    on_wgpu!(device => wgpu::release(device, memory, keep));
    // SAFETY: the caller's promise.
    Ok(unsafe { bridge::release(device, memory, bytes, stream, keep) }?)
}

pub(crate) fn reserved(device: Device) -> Result<usize> {
    on_wgpu!(device => wgpu::reserved(device));
    Ok(bridge::reserved(device)?)
}

pub(crate) fn trim(device: Device) -> Result<()> {
    on_wgpu!(device => wgpu::trim(device));
    kept::unless_keeping(device, || Ok(bridge::trim(device)?))
}

/// # Safety
///
/// `to` has room for the bytes on the device, and `from` has them on the host until the copy is done,
/// which is at once if `wait`.
pub(crate) unsafe fn upload(
    device: Device,
    to: Location,
    from: *const u8,
    bytes: usize,
    stream: usize,
    wait: bool,
) -> Result<()> {
    // SAFETY: the caller's promise. wgpu takes its own copy of the bytes at once.
    on_wgpu!(device => unsafe { wgpu::upload(device, to, from, bytes) });
    // SAFETY: the caller's promise.
    Ok(unsafe { bridge::upload(device, to, from, bytes, stream, wait) }?)
}

/// # Safety
///
/// `to` has room for the bytes on the host, and `from` has them on the device.
pub(crate) unsafe fn download(
    device: Device,
    to: *mut u8,
    from: Location,
    bytes: usize,
    stream: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    on_wgpu!(device => unsafe { wgpu::download(device, to, from, bytes) });
    // SAFETY: the caller's promise.
    Ok(unsafe { bridge::download(device, to, from, bytes, stream) }?)
}

pub(crate) fn synchronize(device: Device) -> Result<()> {
    on_wgpu!(device => wgpu::synchronize(device));
    kept::unless_keeping(device, || Ok(bridge::synchronize(device)?))
}

/// # Safety
///
/// `stream` is one of the device's.
pub(crate) unsafe fn synchronize_stream(device: Device, stream: usize) -> Result<()> {
    on_wgpu!(device => wgpu::synchronize(device));
    // SAFETY: the caller's promise.
    Ok(unsafe { bridge::synchronize_stream(device, stream) }?)
}

/// # Safety
///
/// The node is as for [`run`], except that its memory need not exist.
pub(crate) unsafe fn fuses(context: &Context, node: &RawNode) -> Result<bool> {
    #[cfg(all(test, feature = "cli"))]
    // SAFETY: the caller's promise. This only plans the node.
    unsafe {
        wgpu::shader_tests::observe(context, std::slice::from_ref(node))
    };
    // SAFETY: the caller's promise.
    Ok(unsafe { bridge::fuses(context, node) }?)
}

/// Runs the nodes on the context's device. If the back end refuses one, this gives its position, and
/// runs none.
///
/// # Safety
///
/// Each node is as `cpp/ops/families.def` or its body requires.
#[inline]
pub(crate) unsafe fn run(context: &Context, nodes: &[RawNode]) -> Result<Option<usize>> {
    #[cfg(all(test, feature = "cli"))]
    // SAFETY: the caller's promise.
    unsafe {
        wgpu::shader_tests::observe(context, nodes)
    };
    // SAFETY: the caller's promise.
    let position = unsafe { bridge::run(context, nodes.as_ptr(), nodes.len()) }?;
    Ok((position < nodes.len()).then_some(position))
}

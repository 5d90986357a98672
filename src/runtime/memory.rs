//! Getting memory, and making room for it when a device or its budget is full.

use super::buffer::Buffer;
use super::streams::Stream;
use super::{cache, pending};
use crate::{Device, Error, ErrorKind, Result, backend};

/// Uninitialised memory on an open device, for use on `stream`.
#[inline(always)]
pub(crate) fn allocate(device: Device, bytes: usize, stream: Stream) -> Result<Buffer> {
    let mut has_made_room = false;
    loop {
        match Buffer::try_new(device, bytes, stream) {
            Ok(buffer) => return Ok(buffer),
            Err(error) if has_made_room => return Err(error),
            Err(error) => make_room(device, error)?,
        }
        has_made_room = true;
    }
}

/// Frees what it can after an allocation has failed with `error`, or else gives that error back.
#[cold]
fn make_room(device: Device, error: Error) -> Result<()> {
    // Making room needs a wait, which would spoil a capture.
    if error.kind() != ErrorKind::OutOfMemory
        || backend::is_keeping()
        || pending::is_any_capturing(device)?
    {
        return Err(error);
    }
    release_unused(device)
}

/// Frees the memory of an open device that no tensor is using. It waits for the device first:
/// another library's array that unfinished work still reads may be keeping one of our tensors alive.
pub(super) fn release_unused(device: Device) -> Result<()> {
    if device == Device::CPU {
        cache::clear();
    }
    pending::finish_work(device)?;
    backend::trim(device)
}

/// Fails unless `bytes` more fit in the budget of an open device, once its work is done.
#[cfg(feature = "config")]
pub(crate) fn check_room(device: Device, bytes: usize) -> Result<()> {
    let budget = super::budget::Budget::of(device);
    let fits = || budget.room().is_none_or(|room| bytes <= room);
    if !fits() {
        pending::finish_work(device)?;
    }
    if fits() { Ok(()) } else { Err(budget.refusal(device, bytes)) }
}

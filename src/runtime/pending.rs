//! Borrowed device memory that no tensor holds, but that unfinished work may still use.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use super::Stream;
use crate::bridge;
use crate::{Device, Error, Result};

pub(crate) type Owner = Box<dyn Send + Sync>;

/// For each CUDA index, marks and the owners that wait for them, oldest first.
static PENDING: [Mutex<VecDeque<(usize, Owner)>>; 128] =
    [const { Mutex::new(VecDeque::new()) }; 128];

fn with_queue<T>(device: Device, action: impl FnOnce(&mut VecDeque<(usize, Owner)>) -> T) -> T {
    action(&mut PENDING[device.index().unwrap_or(0)].lock().unwrap_or_else(PoisonError::into_inner))
}

/// Keeps `owner` until the work that `stream` has now is done. If the device can't say, as in a
/// forked child, it is kept for good.
pub(crate) fn keep(device: Device, stream: Result<Stream>, owner: Owner) {
    // SAFETY: a `Stream` is valid on its device.
    match stream.and_then(|stream| Ok(unsafe { bridge::mark(device, stream.handle()) }?)) {
        Ok(mark) => with_queue(device, |queue| queue.push_back((mark, owner))),
        Err(_) => std::mem::forget(owner),
    }
}

/// Drops the owners whose work is done, up to the first whose work is not. `device` is open.
pub(crate) fn release_finished(device: Device) {
    // SAFETY: each mark came from this device, and leaves the queue when it is retired.
    let retire =
        |mark| unsafe { bridge::retire(device, mark) }.map_err(Error::from).unwrap_or(false);
    // An owner's deleter may take the GIL or call us, so it runs outside the lock.
    while let Some(finished) =
        with_queue(device, |queue| queue.pop_front_if(|(mark, _)| retire(*mark)))
    {
        drop(finished);
    }
}

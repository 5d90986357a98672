//! Releasing device memory that no tensor holds, but that unfinished work may still use.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use super::buffer::Buffer;
use super::per_device::{DEVICES, PerDevice};
use super::streams::{Stream, StreamUse};
use crate::{Device, Error, Result, bridge};

/// What keeps a tensor's memory alive.
pub(crate) enum Owner {
    Allocated(Buffer),
    /// Another library's, which may reuse the memory as soon as this is dropped.
    Borrowed(Box<dyn Send + Sync>),
    /// Another library's, which reuses the memory only for later work on its own stream, as torch
    /// does. That stream already waits for our work, so this can be dropped at once.
    StreamOrdered(#[allow(dead_code, reason = "it is only dropped")] Box<dyn Send + Sync>),
}

#[derive(Default)]
struct Queues {
    /// Borrowed memory, oldest first. Each comes with an event that follows our last use of it.
    waiting: VecDeque<(usize, Box<dyn Send + Sync>)>,
    /// Memory that was dropped while one of its streams was capturing a graph. Freeing it, or
    /// recording an event on that stream, would have become part of the graph.
    postponed: Vec<(Box<StreamUse>, Owner)>,
}

static PENDING: PerDevice<Mutex<Option<Box<Queues>>>> =
    PerDevice([const { Mutex::new(None) }; DEVICES]);

/// An owner's deleter may take the GIL or call us, so none is dropped inside `action`.
fn with_queues<T>(device: Device, action: impl FnOnce(&mut Queues) -> T) -> T {
    action(PENDING[device].lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default())
}

/// Drops `owner` once the work on the memory's streams is done. If the device can't say when that
/// is, as in a forked child, the memory is kept for good.
pub(crate) fn release(device: Device, mut streams: Box<StreamUse>, owner: Owner) {
    let last_stream = match streams.is_being_captured(device) {
        Ok(true) => return with_queues(device, |queues| queues.postponed.push((streams, owner))),
        Ok(false) => streams.join(device),
        Err(error) => Err(error),
    };
    match (owner, last_stream) {
        (Owner::Allocated(buffer), Ok(stream)) => buffer.release_on(stream),
        (Owner::StreamOrdered(_), Ok(_)) => {}
        (Owner::Borrowed(owner), Ok(stream)) => hold(device, stream, owner),
        (owner, Err(_)) => std::mem::forget(owner),
    }
}

/// Drops `owner` once the work that `stream` has been given so far is done.
pub(crate) fn hold(device: Device, stream: Stream, owner: Box<dyn Send + Sync>) {
    // SAFETY: a `Stream` is valid on its device.
    match unsafe { bridge::record_event(device, stream.handle()) }.map_err(Error::from) {
        Ok(event) => with_queues(device, |queues| queues.waiting.push_back((event, owner))),
        Err(_) => std::mem::forget(owner),
    }
}

/// Drops the owners whose work is done, up to the first whose work is not. `device` is open.
pub(crate) fn release_finished(device: Device) -> Result<()> {
    for (streams, owner) in with_queues(device, |queues| std::mem::take(&mut queues.postponed)) {
        release(device, streams, owner);
    }
    let next_finished = |queues: &mut Queues| -> Result<_> {
        let Some(&(event, _)) = queues.waiting.front() else { return Ok(None) };
        // SAFETY: each event came from this device, and leaves the queue once it has finished.
        let finished = unsafe { bridge::finish_event(device, event) }?;
        Ok(queues.waiting.pop_front_if(|_| finished))
    };
    while let Some(finished) = with_queues(device, next_finished)? {
        drop(finished);
    }
    Ok(())
}

/// Waits for an open device, and lets go of the borrowed memory that its work was using.
pub(super) fn finish_work(device: Device) -> Result<()> {
    if device != Device::CPU {
        bridge::synchronize(device)?;
        release_finished(device)?;
    }
    Ok(())
}

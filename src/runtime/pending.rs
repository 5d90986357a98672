//! Releasing device memory that no tensor holds, but that unfinished work may still use.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use super::{Buffer, Usage};
use crate::bridge;
use crate::{Device, Result};

/// What keeps a tensor's memory alive.
pub(crate) enum Owner {
    Allocated(Buffer),
    /// Another library's, which may reuse the memory as soon as this is dropped.
    Borrowed(Box<dyn Send + Sync>),
    /// Another library's, which reuses the memory only for later work on its own stream, as torch
    /// does. That stream already waits for our work, so this can be dropped at once.
    StreamOrdered(#[allow(dead_code, reason = "it is only dropped")] Box<dyn Send + Sync>),
}

struct Queues {
    /// Marks in the device's streams and the owners that wait for them, oldest first.
    marked: VecDeque<(usize, Box<dyn Send + Sync>)>,
    /// Memory that was dropped while one of its streams was capturing a graph. Freeing it or
    /// marking that stream would have become part of the graph.
    postponed: Vec<(Box<Usage>, Owner)>,
}

/// One for each CUDA index.
static PENDING: [Mutex<Queues>; 128] =
    [const { Mutex::new(Queues { marked: VecDeque::new(), postponed: Vec::new() }) }; 128];

/// An owner's deleter may take the GIL or call us, so none is dropped inside `action`.
fn with_queues<T>(device: Device, action: impl FnOnce(&mut Queues) -> T) -> T {
    action(&mut PENDING[device.index().unwrap_or(0)].lock().unwrap_or_else(PoisonError::into_inner))
}

/// Drops `owner` once the work that `usage` records is done. If the device can't say when that is,
/// as in a forked child, the memory is kept for good.
pub(crate) fn release(device: Device, mut usage: Box<Usage>, owner: Owner) {
    let stream = match usage.is_being_captured(device) {
        Ok(true) => return with_queues(device, |queues| queues.postponed.push((usage, owner))),
        Ok(false) => usage.finish(device),
        Err(error) => Err(error),
    };
    match (owner, stream) {
        (Owner::Allocated(buffer), Ok(stream)) => buffer.release_on(stream),
        (Owner::StreamOrdered(_), Ok(_)) => {}
        (Owner::Borrowed(owner), Ok(stream)) => {
            // SAFETY: a `Stream` is valid on its device.
            match unsafe { bridge::mark(device, stream.handle()) }.map_err(crate::Error::from) {
                Ok(mark) => with_queues(device, |queues| queues.marked.push_back((mark, owner))),
                Err(_) => std::mem::forget(owner),
            }
        }
        (owner, Err(_)) => std::mem::forget(owner),
    }
}

/// Drops the owners whose work is done, up to the first whose work is not. `device` is open.
pub(crate) fn release_finished(device: Device) -> Result<()> {
    for (usage, owner) in with_queues(device, |queues| std::mem::take(&mut queues.postponed)) {
        release(device, usage, owner);
    }
    let next_finished = |queues: &mut Queues| -> Result<_> {
        let Some(&(mark, _)) = queues.marked.front() else { return Ok(None) };
        // SAFETY: each mark came from this device, and leaves the queue when it is retired.
        let finished = unsafe { bridge::retire(device, mark) }?;
        Ok(queues.marked.pop_front_if(|_| finished))
    };
    while let Some(finished) = with_queues(device, next_finished)? {
        drop(finished);
    }
    Ok(())
}

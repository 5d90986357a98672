//! Releasing device memory that no tensor holds, but that unfinished work may still use.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use super::buffer::Buffer;
use super::streams::{CaptureId, Stream, StreamUse, wait_refused};
use crate::types::per_device::{DEVICES, PerDevice};
use crate::{Device, Error, Result, backend, bridge};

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
    graphs: Vec<Graph>,
}

/// A graph that our ops were captured in.
struct Graph {
    /// The driver sets this once the graph can no longer run.
    gone: Arc<AtomicU8>,
    /// Its capture, until that is seen to have ended.
    capture: Option<(Stream, CaptureId)>,
    _owner: Box<dyn Send + Sync>,
}

impl Graph {
    fn is_gone(&self) -> bool {
        self.gone.load(Ordering::Acquire) != 0
    }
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
    if matches!(owner, Owner::StreamOrdered(_)) && streams.is_only_on(streams.writer()) {
        return;
    }
    let must_postpone = streams.is_being_captured(device).and_then(|captured| {
        Ok(captured || (streams.has_other_consumers() && is_any_capturing(device)?))
    });
    let last_stream = match must_postpone {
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

/// Drops `owner` once the graph that `stream` is capturing can no longer run.
pub(crate) fn hold_for_graph(
    device: Device,
    stream: Stream,
    id: CaptureId,
    owner: Box<dyn Send + Sync>,
) -> Result<()> {
    let gone = Arc::new(AtomicU8::new(0));
    // SAFETY: a `Stream` is valid on its device, and the flag is kept until it is set.
    if let Err(error) = unsafe { bridge::watch_graph(device, stream.handle(), gone.as_ptr()) } {
        std::mem::forget(gone);
        return Err(error.into());
    }
    let graph = Graph { gone, capture: Some((stream, id)), _owner: owner };
    with_queues(device, |queues| queues.graphs.push(graph));
    Ok(())
}

/// Whether the graph of this capture still exists, and the capture has not been seen to end.
pub(super) fn holds_graph(device: Device, id: CaptureId) -> bool {
    let matches =
        |graph: &Graph| !graph.is_gone() && graph.capture.is_some_and(|capture| capture.1 == id);
    with_queues(device, |queues| queues.graphs.iter().any(matches))
}

/// Whether any thread is capturing a graph with our ops in it. A wait for the device would spoil that.
pub(super) fn is_any_capturing(device: Device) -> Result<bool> {
    // The CPU's memory stays usable after a fork, which may have left the lock held.
    if device == Device::CPU {
        return Ok(false);
    }
    with_queues(device, |queues| {
        for graph in queues.graphs.iter_mut().filter(|graph| !graph.is_gone()) {
            if let Some((stream, id)) = graph.capture
                && stream.capture(device)? == Some(id)
            {
                return Ok(true);
            }
            graph.capture = None;
        }
        Ok(false)
    })
}

/// Drops the owners whose work is done, up to the first whose work is not. `device` is open.
pub(crate) fn release_finished(device: Device) -> Result<()> {
    let (graphs, postponed) = with_queues(device, |queues| {
        let gone = queues.graphs.extract_if(.., |graph| graph.is_gone());
        (gone.collect::<Vec<_>>(), std::mem::take(&mut queues.postponed))
    });
    drop(graphs);
    for (streams, owner) in postponed {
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
        if is_any_capturing(device)? {
            return Err(wait_refused(device));
        }
        backend::synchronize(device)?;
        release_finished(device)?;
    }
    Ok(())
}

//! Keeping the work on one piece of memory in order, when several of a GPU's streams use it.
//!
//! A stream is a queue of work. Work on one stream runs in order, but two streams run independently
//! unless one is told to wait for the other. A read must wait for the last write, and a write or a
//! free must wait for every earlier use.
//!
//! We remember only streams that outlive all tensors: the default one, and those that a framework's
//! DLPack table gives. So one can be waited for when that is needed, and ops record no events.
//!
//! A stream that is capturing a graph records its work instead of running it. It can be ordered only
//! with other streams of the same capture.

use std::num::NonZeroU64;
use std::sync::{Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use crate::{Device, Error, ErrorKind, Result};
use crate::{backend, bridge};

/// A stream, as the device's driver knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub(crate) struct Stream(usize);

/// Tells the capture of one graph from every other.
pub(crate) type CaptureId = NonZeroU64;

pub(super) fn wait_refused(device: Device) -> Error {
    let message = format!("this waits for {device}, so it cannot be captured in a CUDA graph");
    Error::new(ErrorKind::InvalidArgument, message)
}

fn outside_capture() -> Error {
    let message = "a tensor is in use on a stream that is capturing a CUDA graph, which this call is no part of";
    Error::new(ErrorKind::InvalidArgument, message)
}

impl Stream {
    /// CUDA's legacy default stream, and the CPU's only one.
    pub const DEFAULT: Self = Self(0);
    /// CUDA's name for a stream that is a different one on each thread.
    #[cfg(feature = "python")]
    pub const PER_THREAD: Self = Self(2);

    /// # Safety
    ///
    /// `handle` is a stream of the device that it is used with, for as long as it is used.
    pub unsafe fn new(handle: usize) -> Self {
        // CUDA has two names for the default.
        Self(if handle == 1 { 0 } else { handle })
    }

    pub fn handle(self) -> usize {
        self.0
    }

    /// The capture that would record work on this stream, if there is one.
    pub fn capture(self, device: Device) -> Result<Option<CaptureId>> {
        if self == Self::DEFAULT {
            return Ok(None);
        }
        // SAFETY: a `Stream` is valid on its device.
        Ok(CaptureId::new(unsafe { bridge::capture_of(device, self.0) }?))
    }

    /// Call this before giving the stream work that has not asked to be part of a graph.
    pub fn check_not_capturing(self, device: Device) -> Result<()> {
        self.capture(device)?.map_or(Ok(()), |_| Err(outside_capture()))
    }

    /// Waits on the host for the work that this stream has been given.
    pub fn synchronize(self, device: Device) -> Result<()> {
        // SAFETY: a `Stream` is valid on its device.
        unsafe { backend::synchronize_stream(device, self.0) }
    }

    /// Makes the work that this stream gets from now on wait for what `other` has been given so far.
    fn wait_for(self, other: Self, device: Device) -> Result<()> {
        if self == other {
            return Ok(());
        }
        match (self.capture(device)?, other.capture(device)?) {
            (ours, theirs) if ours == theirs => {
                // SAFETY: a `Stream` is valid on its device.
                unsafe { bridge::wait_for_stream(device, self.0, other.0) }.map_err(Error::from)
            }
            // A graph cannot wait for work outside it, so that work is finished now.
            (Some(_), None) => other.synchronize(device),
            _ => Err(outside_capture()),
        }
    }
}

#[derive(Default)]
struct State {
    /// For our own memory, the stream of the last write. For borrowed memory, the stream that its
    /// owner works on. Either way, waiting for this stream is waiting for every write so far.
    writer: Stream,
    /// Other streams that have read our own memory since the last write. Each has already waited
    /// for that write.
    readers: SmallVec<[Stream; 2]>,
    /// The streams of other libraries that took the memory by DLPack, and may still be using it.
    /// These may have been destroyed since, so we only ever compare them.
    consumers: SmallVec<[Stream; 2]>,
}

impl State {
    /// The streams on which we have given the memory work.
    fn own_streams(&self) -> impl Iterator<Item = Stream> {
        self.readers.iter().copied().chain([self.writer])
    }

    fn has_other_consumers(&self) -> bool {
        self.consumers.iter().any(|&consumer| consumer != self.writer)
    }
}

/// The streams that use one piece of memory.
pub(crate) struct StreamUse {
    state: Mutex<State>,
    /// Whether another library owns the memory. It may use the memory on its own stream at any
    /// time, without telling us, so that stream stays the `writer`.
    borrowed: bool,
}

impl StreamUse {
    pub fn new(writer: Stream, borrowed: bool) -> Self {
        Self { state: Mutex::new(State { writer, ..State::default() }), borrowed }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The stream of the last write, or the owner's stream if the memory is borrowed.
    pub fn writer(&self) -> Stream {
        self.state().writer
    }

    /// Call this before giving `stream` work that reads or `writes` the memory. It makes the stream
    /// wait for the earlier work that could conflict.
    pub fn before_use(&self, device: Device, stream: Stream, writes: bool) -> Result<()> {
        let mut state = self.state();
        if self.borrowed {
            stream.wait_for(state.writer, device)?;
        } else if writes {
            state.own_streams().try_for_each(|earlier| stream.wait_for(earlier, device))?;
            state.writer = stream;
            state.readers.clear();
        } else if !state.own_streams().any(|user| user == stream) {
            stream.wait_for(state.writer, device)?;
            state.readers.push(stream);
        }
        Ok(())
    }

    /// Call this once `stream` has been given the work. The owner of borrowed memory knows only its
    /// own stream, so that stream must wait for ours, unless ours has only recorded the work.
    pub fn after_use(&self, device: Device, stream: Stream) -> Result<()> {
        let owner = self.writer();
        if self.borrowed && owner != stream && owner.capture(device)? == stream.capture(device)? {
            owner.wait_for(stream, device)?;
        }
        Ok(())
    }

    /// Whether no other stream has used the memory since this one wrote it.
    pub fn is_only_on(&self, stream: Stream) -> bool {
        let state = self.state();
        state.own_streams().chain(state.consumers.iter().copied()).all(|user| user == stream)
    }

    /// Makes `consumer`, another library's stream, wait for all our work on the memory so far.
    pub fn share_with(&self, device: Device, consumer: Stream) -> Result<()> {
        let mut state = self.state();
        if !state.consumers.contains(&consumer) {
            state.consumers.push(consumer);
        }
        state.own_streams().try_for_each(|user| consumer.wait_for(user, device))
    }

    /// Whether any stream on which we have used the memory is capturing a graph.
    pub(super) fn is_being_captured(&mut self, device: Device) -> Result<bool> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        state
            .own_streams()
            .try_fold(false, |found, user| Ok(found || user.capture(device)?.is_some()))
    }

    /// Whether [`join`](Self::join) would wait for the whole device.
    pub(super) fn has_other_consumers(&self) -> bool {
        self.state().has_other_consumers()
    }

    /// Makes one stream wait for every use of the memory so far, and returns that stream.
    pub(super) fn join(&mut self, device: Device) -> Result<Stream> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        if state.has_other_consumers() {
            // The consumer's stream may be gone, so we wait for the whole device instead.
            backend::synchronize(device)?;
        }
        state.readers.iter().try_for_each(|&reader| state.writer.wait_for(reader, device))?;
        Ok(state.writer)
    }
}

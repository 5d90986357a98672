//! Keeping the work on one piece of memory in order, when several of a GPU's streams use it.
//!
//! A stream is a queue of work. Work on one stream runs in order, but two streams run independently
//! unless one is told to wait for the other. A read must wait for the last write, and a write or a
//! free must wait for every earlier use.
//!
//! We remember only streams that outlive all tensors: the default one, and those that a framework's
//! DLPack table gives. So one can be waited for when that is needed, and ops record no events.

use std::sync::{Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use crate::bridge;
use crate::error::bail;
use crate::{Device, Error, Result};

/// A stream, as the device's driver knows it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub(crate) struct Stream(usize);

impl Stream {
    /// CUDA's legacy default stream, and the CPU's only one.
    pub const DEFAULT: Self = Self(0);
    /// CUDA's name for a stream that is a different one on each thread.
    #[cfg(feature = "python")]
    pub const PER_THREAD: Self = Self(2);

    /// # Safety
    ///
    /// `handle` is a stream of the device that it is used with, for as long as it is used.
    #[cfg(feature = "python")]
    pub unsafe fn new(handle: usize) -> Self {
        // CUDA has two names for the default.
        Self(if handle == 1 { 0 } else { handle })
    }

    pub fn handle(self) -> usize {
        self.0
    }

    /// Whether work on this stream would be recorded in a graph rather than run.
    fn is_capturing(self, device: Device) -> Result<bool> {
        // SAFETY: a `Stream` is valid on its device.
        Ok(self != Self::DEFAULT && unsafe { bridge::is_capturing(device, self.0) }?)
    }

    /// Fails if the stream is capturing a graph, whose replay would use memory that its tensors have
    /// since freed. Any other use of the stream would spoil the capture, so this comes first.
    pub fn refuse_capture(self, device: Device) -> Result<()> {
        if self.is_capturing(device)? {
            bail!(
                InvalidArgument,
                "ops cannot be captured in a CUDA graph, and the stream is capturing one"
            );
        }
        Ok(())
    }

    /// Makes the work that this stream gets from now on wait for what `other` has been given so far.
    fn wait_for(self, other: Self, device: Device) -> Result<()> {
        if self == other {
            return Ok(());
        }
        self.refuse_capture(device)?;
        other.refuse_capture(device)?;
        // SAFETY: a `Stream` is valid on its device.
        unsafe { bridge::wait_for_stream(device, self.0, other.0) }.map_err(Error::from)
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
        } else if !state.own_streams().any(|own| own == stream) {
            stream.wait_for(state.writer, device)?;
            state.readers.push(stream);
        }
        Ok(())
    }

    /// Call this once `stream` has been given the work. The owner of borrowed memory knows only its
    /// own stream, so that stream must wait for ours.
    pub fn after_use(&self, device: Device, stream: Stream) -> Result<()> {
        if self.borrowed { self.writer().wait_for(stream, device) } else { Ok(()) }
    }

    /// Makes `consumer`, another library's stream, wait for all our work on the memory so far.
    pub fn share_with(&self, device: Device, consumer: Stream) -> Result<()> {
        let mut state = self.state();
        if !state.consumers.contains(&consumer) {
            state.consumers.push(consumer);
        }
        state.own_streams().try_for_each(|own| consumer.wait_for(own, device))
    }

    /// Whether any stream on which we have used the memory is capturing a graph.
    pub(super) fn is_being_captured(&mut self, device: Device) -> Result<bool> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        state.own_streams().try_fold(false, |found, own| Ok(found || own.is_capturing(device)?))
    }

    /// Makes one stream wait for every use of the memory so far, and returns that stream.
    pub(super) fn join(&mut self, device: Device) -> Result<Stream> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        if state.consumers.iter().any(|&consumer| consumer != state.writer) {
            // The consumer's stream may be gone, so we wait for the whole device instead.
            bridge::synchronize(device)?;
        }
        state.readers.iter().try_for_each(|&reader| state.writer.wait_for(reader, device))?;
        Ok(state.writer)
    }
}

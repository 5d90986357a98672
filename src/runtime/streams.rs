//! Ordering the work on one piece of storage across an asynchronous device's streams.
//!
//! Only streams that outlive the process's tensors are remembered: the default one, and those that a
//! framework's DLPack table gives. So an event can be recorded when it is needed, not after each op.

use std::sync::{Mutex, MutexGuard, PoisonError};

use smallvec::SmallVec;

use crate::bridge;
use crate::error::bail;
use crate::{Device, Error, Result};

/// A handle of the device's driver.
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

    /// Makes later work on this stream wait for all that `earlier` has been given so far.
    pub fn follow(self, earlier: Self, device: Device) -> Result<()> {
        if self == earlier {
            return Ok(());
        }
        self.refuse_capture(device)?;
        earlier.refuse_capture(device)?;
        // SAFETY: a `Stream` is valid on its device.
        unsafe { bridge::order(device, earlier.0, self.0) }.map_err(Error::from)
    }
}

#[derive(Default)]
struct State {
    /// The stream that all writes so far are ordered before the end of.
    home: Stream,
    /// Others that have read since, and so already follow those writes.
    readers: SmallVec<[Stream; 2]>,
    /// Streams on which other libraries may still be using it. They may have been destroyed.
    consumers: SmallVec<[Stream; 2]>,
}

/// The streams that use one piece of storage.
pub(crate) struct Usage {
    state: Mutex<State>,
    /// Whether another library owns the memory, and works on it on `home`, which then never changes.
    lent: bool,
}

impl Usage {
    pub fn new(home: Stream, lent: bool) -> Self {
        Self { state: Mutex::new(State { home, ..State::default() }), lent }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn home(&self) -> Stream {
        self.state().home
    }

    /// Call before giving `stream` work that uses the storage.
    pub fn before(&self, device: Device, stream: Stream, writes: bool) -> Result<()> {
        let mut state = self.state();
        let known = stream == state.home || state.readers.contains(&stream);
        if self.lent || writes || !known {
            stream.follow(state.home, device)?;
        }
        if !self.lent && writes {
            state.readers.iter().try_for_each(|&reader| stream.follow(reader, device))?;
            state.home = stream;
            state.readers.clear();
        } else if !self.lent && !known {
            state.readers.push(stream);
        }
        Ok(())
    }

    /// Call after that. The owner of lent memory knows only its own stream, so that one waits.
    pub fn after(&self, device: Device, stream: Stream) -> Result<()> {
        if self.lent { self.home().follow(stream, device) } else { Ok(()) }
    }

    /// Orders `consumer`, another library's stream, after all the work so far.
    pub fn hand_to(&self, device: Device, consumer: Stream) -> Result<()> {
        let mut state = self.state();
        if !state.consumers.contains(&consumer) {
            state.consumers.push(consumer);
        }
        state.readers.iter().chain([&state.home]).try_for_each(|&own| consumer.follow(own, device))
    }

    /// Whether any stream on which we have used the storage is capturing a graph.
    pub fn is_being_captured(&mut self, device: Device) -> Result<bool> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut streams = state.readers.iter().chain([&state.home]);
        streams.try_fold(false, |found, stream| Ok(found || stream.is_capturing(device)?))
    }

    /// Gives a stream on which the storage is unused once the work so far is done.
    pub fn finish(&mut self, device: Device) -> Result<Stream> {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        if state.consumers.iter().any(|&consumer| consumer != state.home) {
            // An event cannot be recorded on a stream that may be gone.
            bridge::synchronize(device)?;
        }
        state.readers.iter().try_for_each(|&reader| state.home.follow(reader, device))?;
        Ok(state.home)
    }
}

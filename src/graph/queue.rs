//! Where a call's work goes: its stream, and any CUDA graph that the stream is capturing.

use std::sync::Arc;

use super::capture::Capture;
use super::trace;
use crate::abi::Context;
use crate::error::bail;
use crate::runtime::{self, Observer, Stream, StreamUse, pending};
use crate::{DType, Device, Error, ErrorKind, Result, Tensor, backend};

pub(crate) struct Queue {
    pub device: Device,
    pub stream: Stream,
    /// Present if the stream records the work in a graph.
    capture: Option<Arc<Capture>>,
}

/// Whether an open device can have tensors of `dtype`. The CPU has all, so small calls need not ask.
#[inline]
pub(crate) fn holds(device: Device, dtype: DType) -> Result<bool> {
    Ok(device == Device::CPU || backend::holds(device, dtype)?)
}

fn writer_of(tensor: &Tensor) -> Option<Stream> {
    tensor.storage().streams().map(StreamUse::writer)
}

/// The stream for a call on a GPU, and whether the caller has asked for it.
///
/// The caller asks by an argument that another framework lends for the call, or by a capture that this
/// thread has joined. Otherwise it is the stream that last wrote the first argument.
fn choose_stream<'t>(
    device: Device,
    mut arguments: impl Iterator<Item = &'t Tensor> + Clone,
) -> Result<(Stream, bool)> {
    let lent = arguments.clone().filter(|argument| argument.storage().sets_stream());
    let asked = match lent.filter_map(writer_of).next() {
        None => Stream::joined(device)?,
        foreign => foreign,
    };
    let stream = asked.or_else(|| arguments.next().and_then(writer_of));
    Ok((stream.unwrap_or_default(), asked.is_some()))
}

/// Fails if a call with these arguments on an open GPU would be part of a capture.
pub(crate) fn check_can_wait(device: Device, arguments: &[&Tensor]) -> Result<()> {
    choose_stream(device, arguments.iter().copied())?.0.check_can_wait(device)
}

pub(crate) fn recording_refused() -> Error {
    let message = "a function of anydevice.record cannot be called in the capture of a CUDA graph; \
        capture the plain function";
    Error::new(ErrorKind::InvalidArgument, message)
}

impl Queue {
    /// The CPU's, whose work is done when a call returns.
    pub const HOST: Self = Self { device: Device::CPU, stream: Stream::DEFAULT, capture: None };

    /// The queue for a call on an open GPU. This also lets go of memory that earlier work has finished
    /// with.
    pub fn open<'t>(
        device: Device,
        arguments: impl Iterator<Item = &'t Tensor> + Clone,
    ) -> Result<Self> {
        let (stream, is_asked_for) = choose_stream(device, arguments)?;
        let capture = match is_asked_for {
            true => Capture::join(device, stream)?,
            false => stream.check_not_capturing(device).map(|()| None)?,
        };
        if capture.is_some() && Observer::Recorder.is_active() {
            return Err(recording_refused());
        }
        pending::release_finished(device)?;
        Ok(Self { device, stream, capture })
    }

    /// As [`open`](Self::open), on any open device, for a call that waits and so cannot be captured.
    pub fn waiting(device: Device, arguments: &[&Tensor]) -> Result<Self> {
        if device == Device::CPU {
            return Ok(Self::HOST);
        }
        check_can_wait(device, arguments)?;
        Self::open(device, arguments.iter().copied())
    }

    pub fn is_captured(&self) -> bool {
        self.capture.is_some()
    }

    #[inline]
    fn check_holds(&self, dtype: DType) -> Result<()> {
        if !holds(self.device, dtype)? {
            bail!(DType, "{} does not support {dtype}; use another dtype or device", self.device);
        }
        Ok(())
    }

    /// A contiguous tensor that the queue's work must fill.
    #[inline]
    pub fn allocate(&self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        self.check_holds(dtype)?;
        match &self.capture {
            Some(capture) => capture.allocate(shape, dtype, self.stream),
            None => {
                Tensor::uninitialised(shape, dtype, self.device, self.stream).inspect(trace::born)
            }
        }
    }

    /// A copy on the GPU of a contiguous host tensor that nothing writes. It does not wait for the copy.
    pub fn upload(&self, host: &Tensor) -> Result<Tensor> {
        self.check_holds(host.dtype())?;
        // The values are the same in each replay of a graph, so they are copied once, outside it.
        let stream = if self.capture.is_some() { Stream::DEFAULT } else { self.stream };
        let out = Tensor::uninitialised(host.shape(), host.dtype(), self.device, stream)?;
        let (to, from, bytes) = (out.location(), host.location().address(), host.nbytes());
        if bytes > 0 {
            // SAFETY: both tensors are contiguous and of this size, and the host's is held until the
            // stream is done with it.
            let started =
                unsafe { backend::upload(self.device, to, from, bytes, stream.handle(), false) };
            pending::hold(self.device, stream, Box::new(host.clone()));
            trace::born(&out);
            trace::note(started, |trace| trace.add_transfer(host, &out))?;
        }
        Ok(out)
    }

    /// Calls `work`, which may give the stream work on `tensors`. Each comes with whether it is written.
    #[inline]
    pub fn in_order<'t>(
        &self,
        tensors: impl Iterator<Item = (&'t Tensor, bool)> + Clone,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut lenders = tensors
            .clone()
            .filter_map(|(tensor, writes)| Some((tensor.storage().watcher()?, writes)));
        if lenders.clone().next().is_some() {
            for (lender, _) in lenders.clone().filter(|&(_, writes)| writes) {
                lender.before_write()?;
            }
            lenders.try_for_each(|(lender, _)| lender.check_present())?;
        }
        let Self { device, stream, ref capture } = *self;
        if device == Device::CPU {
            return work();
        }
        if let Some(capture) = capture {
            tensors.clone().for_each(|(tensor, _)| capture.hold(tensor));
        }
        let mut uses =
            tensors.filter_map(|(tensor, writes)| Some((tensor.storage().streams()?, writes)));
        uses.clone()
            .try_for_each(|(streams, writes)| streams.before_use(device, stream, writes))?;
        // Work that failed may still have been started in part.
        work().and(uses.try_for_each(|(streams, _)| streams.after_use(device, stream)))
    }

    /// Calls `kernel` with a context on the stream. `image` is a custom op's GPU program.
    #[inline]
    pub fn with_context<T>(&self, image: &'static [u8], kernel: impl FnOnce(&Context) -> T) -> T {
        match &self.capture {
            Some(capture) => capture.with_context(self.stream, image, kernel),
            None => runtime::with_context(self.device, self.stream, image, kernel),
        }
    }
}

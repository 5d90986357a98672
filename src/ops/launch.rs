//! The steps that every op takes: agree on a device, find an output, and call a kernel.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use smallvec::SmallVec;

use super::capture::Capture;
use super::dtypes;
use super::number::Number;
use crate::bridge::{self, Context, Op, Options, TensorView};
use crate::error::bail;
use crate::runtime::{self, Stream, StreamUse, pending};
use crate::tensor::layout::Tuple;
use crate::{DType, Device, Element, Error, Result, Tensor};

/// One call of a kernel, on inputs that are all on one device.
pub(crate) struct Launch<'a> {
    inputs: &'a [&'a Tensor],
    device: Device,
    /// The stream of the first argument that another framework lent for this call, if any.
    foreign_stream: Cell<Option<Stream>>,
    /// On a GPU, what [`begin`](Self::begin) has settled.
    queue: OnceCell<Queue>,
    /// Whether the output may be one of the inputs.
    in_place: bool,
    /// Whether the kernel takes tensors at any address, as the built-in ones of the CPU do.
    any_alignment: bool,
}

/// Where a launch's work goes.
struct Queue {
    stream: Stream,
    /// Present if the stream records the work in a graph.
    capture: Option<Arc<Capture>>,
}

fn writer_of(tensor: &Tensor) -> Option<Stream> {
    tensor.storage().streams().map(StreamUse::writer)
}

impl<'a> Launch<'a> {
    /// A launch on the device of `inputs`, or on the CPU if there are none.
    #[inline(always)]
    pub fn new(inputs: &'a [&'a Tensor]) -> Result<Self> {
        let device = inputs.first().map_or(Device::CPU, |first| first.device());
        if let Some(other) = inputs.iter().map(|input| input.device()).find(|&d| d != device) {
            bail!(DeviceMismatch, "cannot mix tensors on {device} and {other}; move one with to");
        }
        let launch = Self { inputs, ..Self::on(device)? };
        inputs.iter().for_each(|input| launch.adopt_stream_of(input));
        Ok(launch)
    }

    /// A launch without inputs.
    #[inline]
    pub fn on(device: Device) -> Result<Self> {
        // In a forked child this fails before any lock is taken.
        let device = runtime::open(device)?;
        Ok(Self {
            inputs: &[],
            device,
            foreign_stream: Cell::new(None),
            queue: OnceCell::new(),
            in_place: false,
            any_alignment: device == Device::CPU,
        })
    }

    /// On a GPU, settles the stream, and lets go of memory that earlier work has finished with.
    fn begin(&self) -> Result<&Queue> {
        if let Some(queue) = self.queue.get() {
            return Ok(queue);
        }
        let asked = self.stream_asked_for()?;
        let stream = asked.unwrap_or_else(|| self.stream_of_first_input());
        let capture = match asked {
            Some(_) => Capture::join(self.device, stream)?,
            None => stream.check_not_capturing(self.device).map(|()| None)?,
        };
        pending::release_finished(self.device)?;
        Ok(self.queue.get_or_init(|| Queue { stream, capture }))
    }

    /// Joins the capture, if there is one. An op calls this before it copies any input, so that the
    /// copy is recorded too.
    #[inline]
    pub fn settle(&self, out: Option<&Tensor>) -> Result<()> {
        if self.device == Device::CPU {
            return Ok(());
        }
        if let Some(out) = out.filter(|out| out.device() == self.device) {
            self.adopt_stream_of(out);
        }
        self.begin().map(drop)
    }

    /// Fails during a capture. An op that waits for the device calls this before anything else.
    pub fn check_can_wait(&self, out: Option<&Tensor>) -> Result<()> {
        if self.device == Device::CPU {
            return Ok(());
        }
        if let Some(out) = out.filter(|out| out.device() == self.device) {
            self.adopt_stream_of(out);
        }
        let stream = self.stream_asked_for()?.unwrap_or_else(|| self.stream_of_first_input());
        stream.check_can_wait(self.device)
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    /// Runs the launch on the stream of `argument`, if that is the first foreign one.
    #[inline]
    fn adopt_stream_of(&self, argument: &Tensor) {
        if argument.storage().sets_stream() && self.foreign_stream.get().is_none() {
            self.foreign_stream.set(writer_of(argument));
        }
    }

    /// A foreign argument's stream, or else that of a capture which this thread has joined.
    fn stream_asked_for(&self) -> Result<Option<Stream>> {
        match self.foreign_stream.get() {
            None => Stream::joined(self.device),
            foreign => Ok(foreign),
        }
    }

    fn stream_of_first_input(&self) -> Stream {
        self.inputs.first().and_then(|first| writer_of(first)).unwrap_or_default()
    }

    /// Lets the output be an input, for kernels that read each element only to write that element.
    #[inline]
    pub fn elementwise(self) -> Self {
        Self { in_place: true, ..self }
    }

    /// For a kernel that needs each tensor aligned for its dtype.
    #[inline]
    pub fn aligned(self) -> Self {
        Self { any_alignment: false, ..self }
    }

    /// `out` if it can take the result, or else a new tensor that the kernel must fill.
    pub fn output(&self, out: Option<&Tensor>, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let Some(out) = out else {
            dtypes::check_device_holds(self.device, dtype)?;
            if self.device == Device::CPU {
                return Tensor::uninitialised(shape, dtype, Device::CPU, Stream::DEFAULT);
            }
            return match self.begin()? {
                Queue { stream, capture: Some(capture) } => capture.allocate(shape, dtype, *stream),
                Queue { stream, .. } => Tensor::uninitialised(shape, dtype, self.device, *stream),
            };
        };
        out.view().check_fits("out", self.device, shape, dtype)?;
        self.check_writable(out)?;
        let unsafe_overlap =
            |input: &&&Tensor| !(self.in_place && input.coincides_with(out)) && input.overlaps(out);
        if let Some(input) = self.inputs.iter().find(unsafe_overlap) {
            // Memory that its lender has freed may since have gone to the other tensor.
            input.storage().check_present().and(out.storage().check_present())?;
            let shape = Tuple(input.shape());
            bail!(
                InvalidArgument,
                "out overlaps the input of shape {shape}, which it would overwrite too early"
            );
        }
        self.settle(Some(out))?;
        Ok(out.clone())
    }

    #[inline]
    pub fn check_writable(&self, out: &Tensor) -> Result<()> {
        out.view().check_writable("out", self.any_alignment)
    }

    /// A tensor of `values` on the launch's device. It does not wait for the copy to a GPU.
    pub fn upload<T: Element>(&self, values: Vec<T>, shape: &[usize]) -> Result<Tensor> {
        let host = Tensor::from_vec(values, shape)?;
        if self.device == Device::CPU {
            return Ok(host);
        }
        let (device, queue) = (self.device, self.begin()?);
        dtypes::check_device_holds(device, T::DTYPE)?;
        // The values are the same in each replay of a graph, so they are copied once, outside it.
        let stream = if queue.capture.is_some() { Stream::DEFAULT } else { queue.stream };
        let out = Tensor::uninitialised(shape, T::DTYPE, device, stream)?;
        let (to, from, bytes) = (out.location(), host.location().address(), host.nbytes());
        if bytes > 0 {
            // SAFETY: both tensors are contiguous and of this size. Nothing else has the host's, which
            // is held until the stream is done with it.
            let started =
                unsafe { bridge::upload(device, to, from, bytes, stream.handle(), false) };
            let started = started.map_err(Error::from);
            pending::hold(device, stream, Box::new(host));
            started?;
        }
        Ok(out)
    }

    /// Calls `work` with a stream on which it may read `inputs` and write `outputs`.
    #[inline]
    pub fn in_order(
        &self,
        inputs: &[&Tensor],
        outputs: &[&Tensor],
        work: impl FnOnce(Stream) -> Result<()>,
    ) -> Result<()> {
        inputs.iter().chain(outputs).try_for_each(|tensor| tensor.storage().check_present())?;
        if self.device == Device::CPU {
            return work(Stream::DEFAULT);
        }
        let (device, &Queue { stream, ref capture }) = (self.device, self.begin()?);
        if let Some(capture) = capture {
            inputs.iter().chain(outputs).for_each(|tensor| capture.hold(tensor));
        }
        let uses = || {
            let tensors =
                inputs.iter().map(|t| (t, false)).chain(outputs.iter().map(|t| (t, true)));
            tensors.filter_map(|(tensor, writes)| Some((tensor.storage().streams()?, writes)))
        };
        uses().try_for_each(|(streams, writes)| streams.before_use(device, stream, writes))?;
        // Work that failed may still have been started in part.
        let result = runtime::within_device(device, || work(stream));
        result.and(uses().try_for_each(|(streams, _)| streams.after_use(device, stream)))
    }

    /// Calls `kernel` on views of `inputs`, which are the launch's own, derived from them or scalars,
    /// and of `outputs`. It is not called if the outputs are empty. `image` is a custom op's GPU program.
    pub fn run(
        &self,
        image: &'static [u8],
        inputs: &[&Tensor],
        outputs: &[&Tensor],
        kernel: impl FnOnce(&Context, &[TensorView], &[TensorView]) -> Result<()>,
    ) -> Result<()> {
        if outputs.iter().all(|output| output.numel() == 0) {
            return Ok(());
        }
        let (copies, borrowed): (Vec<Tensor>, Vec<&Tensor>);
        let mut inputs = inputs;
        if !self.any_alignment && !inputs.iter().all(|input| input.is_aligned()) {
            copies = inputs.iter().map(|input| input.aligned()).collect::<Result<_>>()?;
            borrowed = copies.iter().collect();
            inputs = &borrowed;
        }
        let mut views = SmallVec::<[TensorView; 6]>::new();
        for tensor in inputs.iter().chain(outputs) {
            views.push(tensor.view().for_kernel());
        }
        let (input_views, output_views) = views.split_at(inputs.len());
        self.with_context(image, inputs, outputs, |context| {
            kernel(context, input_views, output_views)
        })
    }

    /// Calls `kernel` with a context in which it may read `inputs` and write `outputs`.
    #[inline]
    pub fn with_context(
        &self,
        image: &'static [u8],
        inputs: &[&Tensor],
        outputs: &[&Tensor],
        kernel: impl FnOnce(&Context) -> Result<()>,
    ) -> Result<()> {
        for watcher in outputs.iter().filter_map(|output| output.storage().watcher()) {
            watcher.before_write()?;
        }
        self.in_order(inputs, outputs, |stream| {
            match self.queue.get().and_then(|queue| queue.capture.as_ref()) {
                Some(capture) => capture.with_context(stream, image, kernel),
                None => runtime::with_context(self.device, stream, image, kernel),
            }
        })
    }

    /// Writes `number` to every element of `out`.
    ///
    /// # Safety
    ///
    /// `out` came from [`output`](Self::output), or is a view of such a tensor.
    pub unsafe fn fill(&self, out: &Tensor, number: Number) -> Result<()> {
        let scalar = number.scalar(out.dtype())?;
        // SAFETY: the caller's promise; a scalar of the output's dtype broadcasts to any shape.
        unsafe { self.builtin(Op::Copy, Options::NONE, &[&scalar], &[out]) }
    }

    /// Runs a built-in op.
    ///
    /// # Safety
    ///
    /// The shapes, dtypes and options are those that `cpp/ops/call.h` gives for `op`, and the
    /// outputs came from [`output`](Self::output).
    pub unsafe fn builtin(
        &self,
        op: Op,
        options: Options,
        inputs: &[&Tensor],
        outputs: &[&Tensor],
    ) -> Result<()> {
        let on_device = inputs.iter().chain(outputs).find(|tensor| tensor.device() == self.device);
        if let Some(first) = on_device {
            dtypes::check_device_runs(self.device, op, first.dtype())?;
        }
        self.run(&[], inputs, outputs, |context, inputs, outputs| {
            // SAFETY: the caller's promise; `run` adds that the outputs are not all empty.
            Ok(unsafe { bridge::run(context, op, &options, inputs, outputs) }?)
        })
    }
}

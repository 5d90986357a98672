//! The steps that every op takes: agree on a device, find an output, and call a kernel.

use smallvec::SmallVec;

use crate::bridge::{self, Op, Options};
use crate::error::bail;
use crate::runtime::{Context, TensorView};
use crate::tensor::layout::Tuple;
use crate::{DType, Device, Result, Tensor};

/// The dtypes that an op takes.
#[derive(Clone, Copy)]
pub(crate) enum Takes {
    Floats,
    /// Also int32 and int64.
    Arithmetic,
}

impl Takes {
    /// The one dtype of `first` and `others`.
    pub fn dtype_of(self, first: &Tensor, others: &[&Tensor]) -> Result<DType> {
        let dtype = first.dtype();
        if let Some(other) = others.iter().map(|other| other.dtype()).find(|&other| other != dtype)
        {
            bail!(DType, "cannot mix {dtype} and {other}; convert one with astype");
        }
        match self {
            _ if dtype.is_float() => Ok(dtype),
            Self::Arithmetic if dtype.is_index() => Ok(dtype),
            Self::Arithmetic => bail!(DType, "needs int32, int64 or a float dtype, not {dtype}"),
            Self::Floats => {
                bail!(DType, "needs a float dtype, not {dtype}; convert it with astype")
            }
        }
    }
}

/// One call of a kernel, on inputs that are all on one device.
pub(crate) struct Launch<'a> {
    inputs: &'a [&'a Tensor],
    device: Device,
    in_place: bool,
}

impl<'a> Launch<'a> {
    /// A launch on the device of `inputs`, or on the CPU if there are none.
    pub fn new(inputs: &'a [&'a Tensor]) -> Result<Self> {
        let device = inputs.first().map_or(Device::CPU, |first| first.device());
        if let Some(other) = inputs.iter().map(|input| input.device()).find(|&d| d != device) {
            bail!(DeviceMismatch, "cannot mix tensors on {device} and {other}; move one with to");
        }
        Ok(Self { inputs, device, in_place: false })
    }

    /// A launch without inputs, on an open device.
    pub fn on(device: Device) -> Self {
        Self { inputs: &[], device, in_place: false }
    }

    /// Lets the output be an input, for kernels that read each element only to write that element.
    pub fn elementwise(self) -> Self {
        Self { in_place: true, ..self }
    }

    /// `out` if it can take the result, or else a new tensor that the kernel must fill.
    pub fn output(&self, out: Option<&Tensor>, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let Some(out) = out else {
            return Tensor::uninitialised(shape, dtype, self.device);
        };
        if out.device() != self.device {
            bail!(
                DeviceMismatch,
                "out is on {}, but the inputs are on {}",
                out.device(),
                self.device
            );
        }
        if out.dtype() != dtype {
            bail!(DType, "out is {}, but the result is {dtype}", out.dtype());
        }
        if out.shape() != shape {
            bail!(
                Shape,
                "out has shape {}, but the result has {}",
                Tuple(out.shape()),
                Tuple(shape)
            );
        }
        if out.storage().is_read_only() {
            bail!(InvalidArgument, "out is read-only");
        }
        if !out.is_aligned() {
            bail!(InvalidArgument, "out is at {:p}, which is not aligned for {dtype}", out.data());
        }
        if out.overlaps_itself() {
            let (shape, strides) = (Tuple(shape), Tuple(&out.layout().strides));
            bail!(
                InvalidArgument,
                "out overlaps itself: it has shape {shape} and strides {strides}"
            );
        }
        let unsafe_overlap =
            |input: &&&Tensor| !(self.in_place && input.coincides_with(out)) && input.overlaps(out);
        if let Some(input) = self.inputs.iter().find(unsafe_overlap) {
            let shape = Tuple(input.shape());
            bail!(
                InvalidArgument,
                "out overlaps the input of shape {shape}, which it would overwrite too early"
            );
        }
        Ok(out.clone())
    }

    /// Calls `kernel` on views of `inputs`, which are the launch's own or derived from them, and of
    /// `outputs`. It is not called if the outputs are empty.
    pub fn run(
        &self,
        inputs: &[&Tensor],
        outputs: &[&Tensor],
        kernel: impl FnOnce(&Context, &[TensorView], &[TensorView]) -> Result<(), cxx::Exception>,
    ) -> Result<()> {
        if outputs.iter().all(|output| output.numel() == 0) {
            return Ok(());
        }
        let copies: Vec<Tensor>;
        let mut views: SmallVec<[TensorView; 6]> = SmallVec::new();
        if inputs.iter().all(|input| input.is_aligned()) {
            views.extend(inputs.iter().map(|input| input.view()));
        } else {
            copies = inputs.iter().map(|input| input.aligned()).collect::<Result<_>>()?;
            views.extend(copies.iter().map(Tensor::view));
        }
        views.extend(outputs.iter().map(|output| output.view()));
        let (input_views, output_views) = views.split_at(inputs.len());
        kernel(&Context::new(self.device), input_views, output_views).map_err(bridge::caught)
    }

    /// Runs a built-in op.
    ///
    /// # Safety
    ///
    /// The shapes, dtypes and options are those that `cpp/common/call.h` gives for `op`, and the
    /// outputs came from [`output`](Self::output).
    pub unsafe fn builtin(
        &self,
        op: Op,
        options: Options,
        inputs: &[&Tensor],
        outputs: &[&Tensor],
    ) -> Result<()> {
        self.run(inputs, outputs, |context, inputs, outputs| {
            // SAFETY: the caller's promise; `run` adds that the views are aligned and not all empty.
            unsafe { bridge::run(context, op, &options, inputs, outputs) }
        })
    }
}

impl Op {
    /// The public name of the op.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Subtract => "subtract",
            Self::Multiply => "multiply",
            Self::Divide => "divide",
            Self::Maximum => "maximum",
            Self::Minimum => "minimum",
            Self::Negative => "negative",
            Self::Abs => "abs",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Sqrt => "sqrt",
            Self::Tanh => "tanh",
            Self::Sigmoid => "sigmoid",
            Self::Relu => "relu",
            Self::Silu => "silu",
            Self::Gelu | Self::GeluTanh => "gelu",
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Max => "max",
            Self::Min => "min",
            Self::Argmax => "argmax",
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::LayerNorm => "layer_norm",
            Self::RmsNorm => "rms_norm",
            _ => "op",
        }
    }
}

//! The functions that make a tensor.

use super::assign::assign;
use super::dtypes::check_takes;
use super::number::{Number, fill};
use super::operand::{AsOperand, Operand};
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Graph, Scalar, Value, eager, node, trace};
use crate::runtime::unrecorded;
use crate::tensor::Storage;
use crate::tensor::layout::{Layout, Tuple};
use crate::{DType, Device, Element, IntoDevice, Result, Shape, Tensor};

impl Tensor {
    /// A CPU tensor that takes over `values`, in row-major order, without copying them.
    ///
    /// # Errors
    ///
    /// If `shape` does not have exactly that many elements.
    pub fn from_vec<T: Element>(mut values: Vec<T>, shape: impl Shape) -> Result<Self> {
        let shape = &shape.list()[..];
        let layout = Layout::contiguous(shape, size_of::<T>()).map_err(|e| e.within("from_vec"))?;
        if layout.numel() != values.len() {
            let (needed, given) = (layout.numel(), values.len());
            bail!(Shape, "from_vec: shape {} needs {needed} values, not {given}", Tuple(shape));
        }
        let storage = Storage::on_host(values.as_mut_ptr().cast(), values);
        // SAFETY: the vector holds exactly the layout's elements, and never moves them.
        trace::constant(unsafe { Self::from_parts(storage, layout, T::DTYPE) })
    }

    /// A tensor of zeros. Here and in [`to`](Self::to), bare `cuda` is `cuda:0` and `cpu:N` is `cpu`.
    ///
    /// # Errors
    ///
    /// If the device is not available, or the shape is too large for it.
    pub fn zeros(shape: impl Shape, dtype: DType, device: impl IntoDevice) -> Result<Self> {
        named("zeros", || Self::zeroed(&shape.list(), dtype, device.into_device()?))
    }

    fn zeroed(shape: &[usize], dtype: DType, device: Device) -> Result<Self> {
        new_on(device, shape, dtype, |graph, out| {
            // SAFETY: the output is new and contiguous.
            unsafe { graph.push(Op::Zero, node::Zero { out }) };
            Ok(())
        })
    }

    /// A tensor of ones.
    ///
    /// # Errors
    ///
    /// If the device is not available, or the shape is too large for it.
    pub fn ones(shape: impl Shape, dtype: DType, device: impl IntoDevice) -> Result<Self> {
        named("ones", || Self::filled_with(&shape.list(), 1.into(), dtype, device.into_device()?))
    }

    /// A tensor of `value`, which is taken as by [`Out::assign`](super::Out::assign).
    ///
    /// # Errors
    ///
    /// If the device is not available or is full, or the value is out of an integer dtype's range.
    pub fn full(
        shape: impl Shape,
        value: impl AsOperand,
        dtype: DType,
        device: impl IntoDevice,
    ) -> Result<Self> {
        named("full", || {
            Self::filled_with(&shape.list(), value.as_operand(), dtype, device.into_device()?)
        })
    }

    fn filled_with(
        shape: &[usize],
        value: Operand<'_>,
        dtype: DType,
        device: Device,
    ) -> Result<Self> {
        // `Operand::OUT` would leave the memory unwritten, and is an error here.
        if let Some(number) = value.resolve(None)?.number() {
            // SAFETY: `out` is the graph's output.
            let write =
                |graph: &mut Graph<'_>, out| unsafe { fill(graph, out, number.cast_to(dtype)?) };
            return new_on(device, shape, dtype, write);
        }
        let out = new_on(device, shape, dtype, |_, _| Ok(()))?;
        assign(&out, value)?;
        Ok(out)
    }

    /// A tensor whose elements have not been written.
    ///
    /// # Safety
    ///
    /// No element is read before it has been written.
    ///
    /// # Errors
    ///
    /// If the device is not available, or the shape is too large for it.
    pub unsafe fn empty(shape: impl Shape, dtype: DType, device: impl IntoDevice) -> Result<Self> {
        named("empty", || new_on(device.into_device()?, &shape.list(), dtype, |_, _| Ok(())))
    }

    /// Zeros with this tensor's shape, dtype and device.
    ///
    /// # Errors
    ///
    /// If the device is full.
    pub fn zeros_like(&self) -> Result<Self> {
        Self::zeros(self.shape(), self.dtype(), self.device())
    }

    /// Ones with this tensor's shape, dtype and device.
    ///
    /// # Errors
    ///
    /// If the device is full.
    pub fn ones_like(&self) -> Result<Self> {
        Self::ones(self.shape(), self.dtype(), self.device())
    }

    /// A tensor of `value` with this tensor's shape, dtype and device.
    ///
    /// # Errors
    ///
    /// If the device is full, or the value is out of an integer dtype's range.
    pub fn full_like(&self, value: impl AsOperand) -> Result<Self> {
        Self::full(self.shape(), value, self.dtype(), self.device())
    }

    /// The numbers from `start` to before `stop`, `step` apart. Floats are `start + i * step` in
    /// float64, rounded to `dtype`.
    ///
    /// ```
    /// use anydevice::{DType, Tensor};
    ///
    /// let odd = Tensor::arange(5, 0, -2, DType::UInt32, "cpu")?;
    /// assert_eq!(odd.to_vec::<u32>()?, [5, 3, 1]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the device is not available or is full; if the three are not finite numbers or the step is
    /// zero; or if an integer dtype cannot hold the values.
    pub fn arange(
        start: impl AsOperand,
        stop: impl AsOperand,
        step: impl AsOperand,
        dtype: DType,
        device: impl IntoDevice,
    ) -> Result<Self> {
        named(Op::Arange.name(), || {
            let number = |operand: Operand<'_>| match operand.resolve(None)?.number() {
                Some(number) if number.real_for(DType::Float64).is_finite() => Ok(number),
                Some(number) => bail!(InvalidArgument, "needs finite numbers, not {number}"),
                None => bail!(DType, "needs numbers, not a tensor"),
            };
            let numbers: [Result<_>; 3] =
                [start.as_operand(), stop.as_operand(), step.as_operand()].map(number);
            let [start, stop, step] = numbers;
            sequence([start?, stop?, step?], dtype, device.into_device()?)
        })
    }

    /// A CPU tensor with a copy of `values`, in row-major order.
    ///
    /// # Errors
    ///
    /// If `shape` does not have exactly that many elements, or the host's memory is too small.
    pub fn from_slice<T: Element>(values: &[T], shape: impl Shape) -> Result<Self> {
        let shape = &shape.list()[..];
        // SAFETY: no element type has padding, so all its bytes are initialised.
        let bytes =
            unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
        named("from_slice", || {
            let needed = Layout::contiguous(shape, size_of::<T>())?.numel();
            if needed != values.len() {
                bail!(Shape, "shape {} needs {needed} values, not {}", Tuple(shape), values.len());
            }
            Self::copied_from(bytes, shape, T::DTYPE)
        })
    }

    /// A CPU tensor with a copy of little-endian elements of any dtype, in row-major order.
    ///
    /// # Errors
    ///
    /// If the shape and dtype do not have exactly that many bytes, or the host's memory is too small.
    pub fn from_bytes(bytes: &[u8], shape: impl Shape, dtype: DType) -> Result<Self> {
        let shape = &shape.list()[..];
        named("from_bytes", || {
            let needed = Layout::contiguous(shape, dtype.itemsize())?.numel() * dtype.itemsize();
            if needed != bytes.len() {
                bail!(Shape, "{dtype} {} needs {needed} bytes, not {}", Tuple(shape), bytes.len());
            }
            Self::copied_from(bytes, shape, dtype)
        })
    }

    /// `bytes` are as many as the tensor has.
    fn copied_from(bytes: &[u8], shape: &[usize], dtype: DType) -> Result<Self> {
        Self::filled_by(shape, dtype, |memory| {
            memory.copy_from_slice(bytes);
            Ok(())
        })
    }

    /// A contiguous CPU tensor whose bytes `fill` writes.
    pub(crate) fn filled_by(
        shape: &[usize],
        dtype: DType,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let tensor = unrecorded(|| Self::zeroed(shape, dtype, Device::CPU))?;
        // SAFETY: the tensor is new, contiguous and initialised, and nothing else can reach it yet.
        fill(unsafe {
            std::slice::from_raw_parts_mut(
                tensor.location().address(),
                tensor.numel() * dtype.itemsize(),
            )
        })?;
        trace::constant(tensor)
    }
}

fn sequence(numbers: [Number; 3], dtype: DType, device: Device) -> Result<Tensor> {
    check_takes(Op::Arange, dtype)?;
    let [start, stop, step] = numbers.map(|number| number.real_for(DType::Float64));
    if step == 0.0 {
        bail!(InvalidArgument, "the step cannot be zero");
    }
    let whole = numbers.map(Number::integer);
    let count = match whole {
        [Some(start), Some(stop), Some(step)] => (stop - start + step - step.signum()) / step,
        _ => ((stop - start) / step).ceil() as i128,
    };
    // A count that saturates is refused as too large.
    let count = usize::try_from(count.max(0)).unwrap_or(usize::MAX);
    let (bits, counted_in) = match whole {
        _ if dtype.is_float() => ([start, step].map(f64::to_bits), DType::Float64),
        [Some(first), Some(_), Some(step)] => {
            for end in [first, first + (count as i128 - 1) * step].into_iter().take(count) {
                Number::Integer(end).integer_for(dtype)?;
            }
            ([first, step].map(|value| value as u64), DType::Int64)
        }
        _ => bail!(DType, "needs integers for {dtype}, not {start:?}, {stop:?} and {step:?}"),
    };
    counted(count, bits, counted_in, dtype, device)
}

/// `bits` are those of the start and the step, in float64 for a float dtype and otherwise int64.
pub(super) fn counted(
    count: usize,
    bits: [u64; 2],
    counted_in: DType,
    dtype: DType,
    device: Device,
) -> Result<Tensor> {
    new_on(device, &[count], dtype, |graph, out| {
        let [start, step] = bits.map(|bits| graph.scalar(Scalar { bits, dtype: counted_in }));
        // SAFETY: the output is a new vector, and the scalars are of the type that its dtype counts in.
        unsafe { graph.push(Op::Arange, node::Arange { start, step, out }) };
        Ok(())
    })
}

/// A new tensor on `device`, for which `describe` adds the nodes.
fn new_on(
    device: Device,
    shape: &[usize],
    dtype: DType,
    describe: impl FnOnce(&mut Graph<'_>, Value) -> Result<()>,
) -> Result<Tensor> {
    eager(None, |graph| {
        graph.on(device)?;
        let out = graph.output(shape, dtype)?;
        describe(graph, out).map(|()| out)
    })
}

//! The ops on quantized weights, and the methods of [`QuantizedTensor`] that may copy.

use smallvec::SmallVec;

use super::index::{positions, run_take};
use super::launch::Launch;
use super::rows::dense_vector;
use super::{LinearOptions, TakeOptions};
use crate::bridge::{self, Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Dims, Tuple};
use crate::tensor::{Blocks, PANEL_ROWS};
use crate::{DType, Device, QuantizedTensor, Result, Tensor, runtime};

ops! {
    /// [`linear`](fn@super::linear), for a float32 `x` and a quantized weight of shape (out, in).
    ///
    /// On the CPU each 32 values of `x` are first rounded to 8 bits and a scale, as ggml does.
    fn linear_quantized(x: &'a Tensor, weight: &'a QuantizedTensor, options: LinearOptions<'a>) =
        |out| run_linear(x, weight, options, out);
    /// The rows of a quantized matrix at `indices`, as float32. The indices are as for
    /// [`take`](fn@super::take).
    fn take_quantized(weight: &'a QuantizedTensor, indices: &'a Tensor) = |out| run_take_rows(weight, indices, TakeOptions::default(), out);
}

pub(crate) fn run_linear(
    x: &Tensor,
    weight: &QuantizedTensor,
    options: LinearOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::QuantizedLinear.name(), || {
        if x.dtype() != DType::Float32 {
            bail!(
                DType,
                "a {} weight needs x in float32, not {}; convert it with astype",
                weight.format(),
                x.dtype()
            );
        }
        let dtype = options.dtype_beside_narrow_weight(Op::QuantizedLinear, x)?;
        let shape: Dims<usize> = match (x.shape(), weight.shape()) {
            ([rows @ .., given], [n, wanted]) if given == wanted => {
                rows.iter().chain([n]).copied().collect()
            }
            (x, weight) => {
                let (x, weight) = (Tuple(x), Tuple(weight));
                bail!(
                    Shape,
                    "x has shape {x} and weight {weight}, but they must be (..., in) and (out, in)"
                )
            }
        };
        let given: SmallVec<[_; 3]> = [x, &weight.bytes].into_iter().chain(options.bias).collect();
        let launch = Launch::new(&given)?;
        launch.settle(out)?;
        let bias = dense_vector("bias", options.bias, weight.blocks.rows, dtype)?;
        let options = Options {
            format: weight.format() as u8,
            as_in_file: weight.as_in_file,
            ..options.for_kernel()
        };
        write_contiguous(&launch, out, &shape, |out| {
            let x = x.contiguous()?;
            let inputs: SmallVec<[_; 3]> = [&x, &weight.bytes].into_iter().chain(&bias).collect();
            // SAFETY: the shapes and dtypes agree, and everything is contiguous.
            unsafe { launch.builtin(Op::QuantizedLinear, options, &inputs, &[out]) }
        })
    })
}

pub(crate) fn run_take_rows(
    weight: &QuantizedTensor,
    indices: &Tensor,
    options: TakeOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::Take.name(), || {
        let &[count, columns] = weight.shape() else {
            bail!(
                Shape,
                "a quantized tensor must be a matrix, but has shape {}",
                Tuple(weight.shape())
            );
        };
        if options.axis_of(weight.shape())? != 0 {
            bail!(
                InvalidArgument,
                "only rows can be taken from a quantized tensor; dequantize it first"
            );
        }
        let given = [&weight.bytes, indices];
        let launch = Launch::new(&given[..if indices.device() == Device::CPU { 1 } else { 2 }])?;
        if indices.device() != Device::CPU {
            launch.check_can_wait(out)?;
        }
        let mut rows = positions(indices, 0, count)?;
        let (count, mut source) = (rows.len(), weight.clone());
        if weight.as_in_file {
            let wanted = Tensor::from_vec(rows, &[count])?;
            source.bytes = run_take(&weight.bytes, &wanted, TakeOptions::default(), None)?;
            source.blocks = Blocks::new(&[count, columns], weight.format())?;
            rows = positions(
                &Tensor::arange(0, count as i64, 1, DType::Int64, Device::CPU)?,
                0,
                count,
            )?;
        }
        let shape = [indices.shape(), &[columns]].concat();
        // SAFETY: `positions` has checked the rows, and this is our own copy of them.
        unsafe { dequantize(&launch, &source, || launch.upload(rows, &[count]), &shape, out) }
    })
}

/// # Safety
///
/// `rows` gives a contiguous int64 tensor on the launch's device that nothing else has, with a row
/// of `weight` for each row of `shape`.
unsafe fn dequantize(
    launch: &Launch<'_>,
    weight: &QuantizedTensor,
    rows: impl FnOnce() -> Result<Tensor>,
    shape: &[usize],
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let options = Options { format: weight.format() as u8, ..Options::NONE };
    write_contiguous(launch, out, shape, |out| {
        let (panels, rows) = (weight.packed()?.bytes, rows()?);
        // SAFETY: the caller's promise.
        unsafe { launch.builtin(Op::Dequantize, options, &[&panels, &rows], &[out]) }
    })
}

/// Has `kernel` write a float32 result, by way of a new tensor if `out` is not contiguous. It is not
/// called if the result is empty.
fn write_contiguous(
    launch: &Launch<'_>,
    out: Option<&Tensor>,
    shape: &[usize],
    kernel: impl FnOnce(&Tensor) -> Result<()>,
) -> Result<Tensor> {
    let out = launch.output(out, shape, DType::Float32)?;
    if out.numel() == 0 {
        return Ok(out);
    }
    if out.layout().is_contiguous() {
        return kernel(&out).map(|()| out);
    }
    let dense = launch.output(None, shape, DType::Float32)?;
    kernel(&dense)?;
    // SAFETY: both have this shape and dtype.
    unsafe { launch.builtin(Op::Copy, Options::NONE, &[&dense], &[&out]) }?;
    Ok(out)
}

impl QuantizedTensor {
    /// These weights on `device`, still quantized: a copy, unless they are there already.
    ///
    /// # Errors
    ///
    /// If the device is not available or is full.
    pub fn to(&self, device: Device) -> Result<Self> {
        if named("to", || runtime::open(device))? == self.device() {
            return Ok(self.clone());
        }
        let bytes = named("to", || self.packed())?.bytes.to(device)?;
        Ok(Self { bytes, blocks: self.blocks.clone(), as_in_file: false })
    }

    /// The values, as a float32 tensor on the same device.
    ///
    /// # Errors
    ///
    /// If the device is full.
    pub fn dequantize(&self) -> Result<Tensor> {
        named(Op::Dequantize.name(), || {
            let given = [&self.bytes];
            let rows =
                || Tensor::arange(0, self.blocks.rows as i64, 1, DType::Int64, self.device());
            // SAFETY: these are all the rows, in a new tensor.
            unsafe { dequantize(&Launch::new(&given)?, self, rows, self.shape(), None) }
        })
    }

    /// Weights on the CPU. `read(offset, piece)` fills each piece in turn with the bytes that a GGUF
    /// file has at that offset from the tensor's start.
    pub(crate) fn packed_from(
        blocks: Blocks,
        mut read: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Self> {
        let [_, panel_bytes] = blocks.packed_shape();
        let (format, total) = (blocks.format as u8, blocks.rows * blocks.row_bytes);
        let bytes = Tensor::filled_by(&blocks.packed_shape(), DType::UInt8, |panels| {
            // Each panel is read into its own place, and copied out to be packed.
            let mut copy = Vec::new();
            if copy.try_reserve_exact(panel_bytes.min(total)).is_err() {
                bail!(
                    OutOfMemory,
                    "out of memory on cpu for {PANEL_ROWS} rows of {} values",
                    blocks.columns
                );
            }
            let step = (PIECE_BYTES / panel_bytes.max(1)).max(1) * panel_bytes.max(1);
            for (piece, offset) in panels.chunks_mut(step).zip((0..).step_by(step)) {
                let length = step.min(total - offset);
                read(offset, &mut piece[..length])?;
                for (panel, start) in piece.chunks_mut(panel_bytes).zip((0..).step_by(panel_bytes))
                {
                    copy.clear();
                    copy.extend_from_slice(&panel[..panel_bytes.min(length - start)]);
                    let (to, rows) = (panel.as_mut_ptr(), copy.len() / blocks.row_bytes);
                    // SAFETY: the copy has that many rows, which fill at most this one panel.
                    unsafe { bridge::pack_panel(format, to, copy.as_ptr(), rows, blocks.columns) }?;
                }
            }
            Ok(())
        })?;
        Ok(Self { bytes, blocks, as_in_file: false })
    }

    /// These weights as panels: a copy, if they are still as in a file.
    pub(crate) fn packed(&self) -> Result<Self> {
        if !self.as_in_file {
            return Ok(self.clone());
        }
        let bytes = self.bytes.as_slice::<u8>()?;
        let read = |offset: usize, piece: &mut [u8]| {
            piece.copy_from_slice(&bytes[offset..][..piece.len()]);
            Ok(())
        };
        Self::packed_from(self.blocks.clone(), read)
    }
}

/// About this much is read at a time, so that it is still in the cache when it is packed.
const PIECE_BYTES: usize = 256 << 10;

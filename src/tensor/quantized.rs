//! [`QuantizedTensor`]: weights in a block format.

use std::fmt;

use super::Tensor;
use super::layout::{Dims, Layout, Tuple};
use crate::error::bail;
use crate::{Device, QuantizedFormat, Result};

/// `kPanelRows` of cpp/ops/quantized.h, which describes a panel.
pub(crate) const PANEL_ROWS: usize = 32;

/// Weights in a block format, on one device. They never change, and a clone shares them.
///
/// They come from [`load_gguf`](crate::load_gguf) or [`Tensor::quantize`], and go to
/// [`linear`](Tensor::linear) and [`take`](Self::take).
///
/// ```
/// use anydevice::{DType, QuantizedFormat, Tensor};
///
/// let weight = Tensor::full([4, 64], -0.5, DType::Float32, "cpu")?.quantize(QuantizedFormat::Q4_0)?;
/// assert_eq!(weight.nbytes(), 144);
/// let y = Tensor::full(64, 127, DType::Float32, "cpu")?.linear(&weight, ())?;
/// assert_eq!(y.to_vec::<f32>()?, [-4064.0; 4]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone)]
pub struct QuantizedTensor {
    /// Contiguous uint8, with a row for each panel, or for each row if `as_in_file`. Nothing outside
    /// the crate ever gets it.
    pub(crate) bytes: Tensor,
    pub(crate) blocks: Blocks,
    /// Whether it is still as a GGUF file has it, which only a mapped tensor on the CPU is.
    pub(crate) as_in_file: bool,
}

/// A shape that has been checked to suit a format. Every axis but the last counts rows.
#[derive(Clone)]
pub(crate) struct Blocks {
    pub shape: Dims<usize>,
    pub format: QuantizedFormat,
    pub rows: usize,
    pub columns: usize,
    pub row_bytes: usize,
}

impl Blocks {
    pub fn new(shape: &[usize], format: QuantizedFormat) -> Result<Self> {
        // The values must fit in a float32 tensor, so no product of these sizes overflows.
        Layout::contiguous(shape, size_of::<f32>())?;
        let [outer @ .., columns] = shape else {
            bail!(Shape, "{format} needs a tensor with at least one axis");
        };
        let (rows, row_bytes) = (outer.iter().product(), format.row_bytes(*columns)?);
        if row_bytes > isize::MAX as usize / PANEL_ROWS {
            bail!(Shape, "rows of {columns} values are too long for {format}");
        }
        Ok(Self { shape: shape.into(), format, rows, columns: *columns, row_bytes })
    }

    /// The shape of the bytes, once they are panels.
    pub fn packed_shape(&self) -> [usize; 2] {
        [self.rows.div_ceil(PANEL_ROWS), self.row_bytes * PANEL_ROWS]
    }
}

impl QuantizedTensor {
    /// The size of each axis. A weight is (out, in).
    pub fn shape(&self) -> &[usize] {
        &self.blocks.shape
    }

    /// How the values are stored.
    pub fn format(&self) -> QuantizedFormat {
        self.blocks.format
    }

    /// Where the values are.
    pub fn device(&self) -> Device {
        self.bytes.device()
    }

    /// The bytes that a GGUF file has for it. In memory the rows are padded to a multiple of 32.
    pub fn nbytes(&self) -> usize {
        self.blocks.rows * self.blocks.row_bytes
    }
}

impl fmt::Debug for QuantizedTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, format, device) = (Tuple(self.shape()), self.format(), self.device());
        write!(f, "QuantizedTensor(shape={shape}, format={format}, device={device})")
    }
}

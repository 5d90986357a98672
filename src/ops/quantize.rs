//! Quantizing weights. It is done once for each weight, so it is made of other ops, and runs
//! wherever they do.

use super::KeepDims;
use super::assign::assign;
use super::dtypes::check_takes;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::tensor::{Blocks, PANEL_ROWS};
use crate::{DType, QuantizedFormat, QuantizedTensor, Result, Tensor};

const BLOCK_VALUES: usize = 32;
/// About this many values are taken at a time, which bounds the memory for the steps between.
const PIECE_VALUES: usize = 1 << 18;

/// Float weights in Q8_0 or Q4_0, on the same device, rounded as ggml rounds them. The last axis
/// must be a multiple of 32 long. A block with a value that is not finite gives none that is.
///
/// ```
/// use anydevice::{DType, QuantizedFormat, Tensor};
///
/// let weight = Tensor::full([2, 32], -4, DType::Float32, "cpu")?.quantize(QuantizedFormat::Q4_0)?;
/// assert_eq!(weight.dequantize()?.to_vec::<f32>()?, [-4.0; 64]);
/// # Ok::<(), anydevice::Error>(())
/// ```
pub fn quantize(weight: &Tensor, format: QuantizedFormat) -> Result<QuantizedTensor> {
    named("quantize", || {
        let encode = match format {
            QuantizedFormat::Q8_0 => encode_8_bits,
            QuantizedFormat::Q4_0 => encode_4_bits,
            _ => bail!(
                InvalidArgument,
                "cannot make {format}, which can only be loaded; use q8_0 or q4_0"
            ),
        };
        check_takes(Op::Matmul, weight.dtype())?;
        let blocks = Blocks::new(weight.shape(), format)?;
        let bytes = Tensor::zeros(blocks.packed_shape(), DType::UInt8, weight.device())?;
        if weight.numel() > 0 {
            let across = blocks.columns / BLOCK_VALUES;
            let values = weight.reshape([blocks.rows, across, BLOCK_VALUES])?;
            let whole = blocks.rows - blocks.rows % PANEL_ROWS;
            let step = (PIECE_VALUES / blocks.columns).max(1).next_multiple_of(PANEL_ROWS);
            let pieces = (0..whole).step_by(step).map(|first| first..whole.min(first + step));
            for rows in pieces.chain(Some(whole..blocks.rows)).filter(|rows| !rows.is_empty()) {
                let panels =
                    bytes.slice(0, rows.start / PANEL_ROWS..rows.end.div_ceil(PANEL_ROWS), 1)?;
                let (scales, codes) = encode(&values.slice(0, rows, 1)?.astype(DType::Float32)?)?;
                let superblocks = panels.reshape((panels.shape()[0], across, -1))?;
                interleave(
                    &superblocks.slice(2, ..2 * PANEL_ROWS, 1)?,
                    &scales.astype(DType::Float16)?.as_bytes(),
                    2,
                )?;
                interleave(&superblocks.slice(2, 2 * PANEL_ROWS.., 1)?, &codes, 4)?;
            }
        }
        Ok(QuantizedTensor { bytes, blocks, as_in_file: false })
    })
}

impl Tensor {
    /// These float weights in Q8_0 or Q4_0: [`ops::quantize`](quantize).
    pub fn quantize(&self, format: QuantizedFormat) -> Result<QuantizedTensor> {
        quantize(self, format)
    }
}

/// Writes the bytes of (rows, blocks, ...) to (panels, blocks, ...), with a panel's rows taking turns
/// of `turn` bytes. The rows are whole panels, or less than one.
fn interleave(target: &Tensor, bytes: &Tensor, turn: usize) -> Result<()> {
    let [panels, blocks] = [0, 1].map(|axis| target.shape()[axis]);
    let rows = bytes.shape()[0].min(PANEL_ROWS);
    let target = target.reshape((panels, blocks, -1, PANEL_ROWS, turn))?;
    let source = bytes.reshape((panels, rows, blocks, -1, turn))?;
    assign(&target.slice(3, ..rows, 1)?, (&source.permute([0, 2, 3, 1, 4])?).into())
}

const EACH_BLOCK: KeepDims<isize> = KeepDims(-1);

/// The values in units of their blocks' scales. ggml multiplies by the reciprocal.
fn in_units_of(scales: &Tensor, values: &Tensor) -> Result<Tensor> {
    values * scales.equal(0)?.r#where(0, (1 / scales)?)
}

// Each encoder gives the scales and the bytes of the codes, for values of (rows, blocks, 32).

fn encode_8_bits(values: &Tensor) -> Result<(Tensor, Tensor)> {
    let scales = (values.abs()?.max(EACH_BLOCK)? / 127)?;
    let units = in_units_of(&scales, values)?;
    // Casts drop the fraction, so this rounds halves away from zero.
    let rounded = ((&units + &units)?.astype(DType::Int32)? - units.astype(DType::Int32))?;
    Ok((scales, (rounded + 128)?.astype(DType::UInt8)?))
}

fn encode_4_bits(values: &Tensor) -> Result<(Tensor, Tensor)> {
    // The first value of the largest magnitude gets code 0.
    let places = Tensor::arange(0, BLOCK_VALUES, 1, DType::Int64, values.device())?;
    let is_largest = places.equal(values.abs()?.argmax(EACH_BLOCK)?)?;
    let scales = (is_largest.r#where(values, 0)?.sum(EACH_BLOCK)? / -8)?;
    let codes = (in_units_of(&scales, values)? + 8.5)?.astype(DType::UInt8)?.minimum(15)?;
    Ok((scales, (codes.narrow(2, 0, 16)? + codes.narrow(2, 16, 16)? * 16)?))
}

//! Quantizing weights. It is done once for each weight, so it is made of other ops, and runs
//! wherever they do.

use super::assign::assign;
use super::dtypes::check_takes;
use super::{
    ReduceOptions, abs, add, argmax, divide, equal, max, minimum, multiply, subtract, sum, r#where,
};
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::tensor::{Blocks, PANEL_ROWS};
use crate::{DType, QuantizedFormat, QuantizedTensor, Result, Tensor};

const BLOCK_VALUES: usize = 32;
/// About this many values are taken at a time, which bounds the memory for the steps between.
const PIECE_VALUES: usize = 1 << 18;

/// Float weights in Q8_0 or Q4_0, on the same device, rounded as ggml rounds them. The last axis
/// must be a multiple of 32 long. A block with a value that is not finite gives none that is.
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
        let bytes = Tensor::zeros(&blocks.packed_shape(), DType::UInt8, weight.device())?;
        if weight.numel() > 0 {
            let across = blocks.columns / BLOCK_VALUES;
            let values = weight.reshape_to(&[blocks.rows, across, BLOCK_VALUES])?;
            let whole = blocks.rows - blocks.rows % PANEL_ROWS;
            let step = (PIECE_VALUES / blocks.columns).max(1).next_multiple_of(PANEL_ROWS);
            let pieces = (0..whole).step_by(step).map(|first| first..whole.min(first + step));
            for rows in pieces.chain(Some(whole..blocks.rows)).filter(|rows| !rows.is_empty()) {
                let panels =
                    bytes.slice(0, rows.start / PANEL_ROWS..rows.end.div_ceil(PANEL_ROWS), 1)?;
                let (scales, codes) = encode(&values.slice(0, rows, 1)?.astype(DType::Float32)?)?;
                let superblocks =
                    panels.reshape(&[panels.shape()[0] as isize, across as isize, -1])?;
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

/// Writes the bytes of (rows, blocks, ...) to (panels, blocks, ...), with a panel's rows taking turns
/// of `turn` bytes. The rows are whole panels, or less than one.
fn interleave(target: &Tensor, bytes: &Tensor, turn: isize) -> Result<()> {
    let [panels, blocks] = [0, 1].map(|axis| target.shape()[axis] as isize);
    let rows = bytes.shape()[0].min(PANEL_ROWS);
    let target = target.reshape(&[panels, blocks, -1, PANEL_ROWS as isize, turn])?;
    let source = bytes.reshape(&[panels, rows as isize, blocks, -1, turn])?;
    assign(&target.slice(3, ..rows, 1)?, (&source.permute(&[0, 2, 3, 1, 4])?).into())
}

fn of_each_block() -> ReduceOptions {
    ReduceOptions::default().axis(-1).keepdims(true)
}

/// The values in units of their blocks' scales. ggml multiplies by the reciprocal.
fn in_units_of(scales: &Tensor, values: &Tensor) -> Result<Tensor> {
    multiply(values, &r#where(&equal(scales, 0)?, 0, &divide(1, scales)?)?)
}

// Each encoder gives the scales and the bytes of the codes, for values of (rows, blocks, 32).

fn encode_8_bits(values: &Tensor) -> Result<(Tensor, Tensor)> {
    let scales = divide(&max(&abs(values)?, of_each_block())?, 127)?;
    let units = in_units_of(&scales, values)?;
    // Casts drop the fraction, so this rounds halves away from zero.
    let rounded =
        subtract(&add(&units, &units)?.astype(DType::Int32)?, &units.astype(DType::Int32)?)?;
    Ok((scales, add(&rounded, 128)?.astype(DType::UInt8)?))
}

fn encode_4_bits(values: &Tensor) -> Result<(Tensor, Tensor)> {
    // The first value of the largest magnitude gets code 0.
    let places = Tensor::arange(0, BLOCK_VALUES as i64, 1, DType::Int64, values.device())?;
    let is_largest = equal(&places, &argmax(&abs(values)?, of_each_block())?)?;
    let scales = divide(&sum(&r#where(&is_largest, values, 0)?, of_each_block())?, -8)?;
    let codes = minimum(&add(&in_units_of(&scales, values)?, 8.5)?.astype(DType::UInt8)?, 15)?;
    let [low, high] = [0, 16].map(|first| codes.slice(2, first..first + 16, 1));
    Ok((scales, add(&low?, &multiply(&high?, 16)?)?))
}

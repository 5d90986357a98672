//! A loader's cast, which applies a weight's scales and loses no finite value.

use super::file::Entry;
use crate::bridge::Op;
use crate::error::bail;
use crate::ops::ReduceOptions;
use crate::ops::reduce::run_reduction;
use crate::{DType, Device, Result, Tensor};

/// How many values are scaled and checked at a time. As float64 they stay in the cache.
const PIECE: usize = 1 << 15;

#[derive(Clone)]
pub(super) struct Cast {
    pub dtype: DType,
    pub scale: Option<Box<Scale>>,
}

/// The tensor that a weight's codes are multiplied by.
#[derive(Clone)]
pub(super) struct Scale {
    /// The position of its file among the checkpoint's.
    pub file: usize,
    pub entry: Entry,
    /// For each axis of the weight, how many positions share a scale.
    pub blocks: Vec<usize>,
}

/// The least size that rounds to infinity in a float dtype, or in `float8_e4m3fn` past its largest value.
fn overflow_limit(dtype: DType) -> f64 {
    let midpoint_past = |bits: i32| (2.0 - 2_f64.powi(-bits)) * 2_f64.powi(127);
    match dtype {
        DType::Float8E4M3Fn => 464_f64.next_up(),
        DType::Float8E5M2 => 61_440.0,
        DType::Float16 => 65_520.0,
        DType::BFloat16 => midpoint_past(8),
        DType::Float32 => midpoint_past(24),
        _ => f64::INFINITY,
    }
}

/// The values of a small CPU tensor. They count against no budget.
fn widened(piece: &Tensor) -> Result<Vec<f64>> {
    let wide = Tensor::from_vec(vec![0_f64; piece.numel()], piece.shape())?;
    piece.copy_as(DType::Float64, Some(&wide))?.to_vec()
}

/// Whether every value is known to be finite in `dtype`, without a look at each.
fn surely_fits(source: &Tensor, dtype: DType) -> Result<bool> {
    let limit = overflow_limit(dtype);
    if overflow_limit(source.dtype()) <= limit || source.numel() == 0 {
        return Ok(true);
    }
    let fits = |op| -> Result<bool> {
        let extreme = Tensor::from_vec(vec![0_u64], [])?.bitcast(source.dtype());
        run_reduction(op, source, &ReduceOptions::default(), Some(&extreme))?;
        Ok(widened(&extreme)?[0].abs() < limit)
    };
    Ok(source.dtype().is_float() && fits(Op::Max)? && fits(Op::Min)?)
}

/// The scales of a contiguous weight.
struct Factors<'a> {
    shape: &'a [usize],
    blocks: &'a [usize],
    values: &'a [f64],
}

impl Factors<'_> {
    /// The scale of the element at `position`, and how many elements from there on share it.
    fn at(&self, mut position: usize) -> (f64, usize) {
        let (mut index, mut stride, mut run) = (0, 1, None);
        for (&size, &block) in self.shape.iter().zip(self.blocks).rev() {
            let along = position % size;
            run.get_or_insert((block - along % block).min(size - along));
            index += along / block * stride;
            (position, stride) = (position / size, stride * size.div_ceil(block));
        }
        (self.values[index], run.unwrap_or(1))
    }
}

impl Cast {
    /// Casts a contiguous CPU tensor. `scales` is the tensor of [`Cast::scale`].
    pub fn apply(&self, source: &Tensor, scales: Option<Tensor>) -> Result<Tensor> {
        let (Some(scale), Some(scales)) = (&self.scale, scales) else {
            return match surely_fits(source, self.dtype)? {
                true => source.astype(self.dtype),
                false => self.piece_by_piece(source, |_| (1.0, PIECE)),
            };
        };
        let values = scales.astype(DType::Float64)?;
        let values = values.as_slice()?;
        let factors = Factors { shape: source.shape(), blocks: &scale.blocks, values: &values };
        self.piece_by_piece(source, |position| factors.at(position))
    }

    /// An 8-bit code times a float32 is exact in float64, so each value is rounded once.
    fn piece_by_piece(
        &self,
        source: &Tensor,
        factor_at: impl Fn(usize) -> (f64, usize),
    ) -> Result<Tensor> {
        let (dtype, limit) = (self.dtype, overflow_limit(self.dtype));
        let result = Tensor::zeros(source.shape(), dtype, Device::CPU)?;
        let (from, to) = (source.reshape([-1])?, result.reshape([-1])?);
        for start in (0..source.numel()).step_by(PIECE) {
            let range = start..source.numel().min(start + PIECE);
            let mut values = widened(&from.slice(0, range.clone(), 1)?)?;
            let mut done = 0;
            while done < values.len() {
                let (factor, count) = factor_at(start + done);
                let end = values.len().min(done + count);
                let run = &mut values[done..end];
                let overflows = |value: f64| value.is_finite() & ((value * factor).abs() >= limit);
                // A loop that never stops early can use vectors.
                if run.iter().fold(false, |found, &value| found | overflows(value)) {
                    let value =
                        run.iter().find(|&&value| overflows(value)).unwrap_or(&0.0) * factor;
                    bail!(Overflow, "{value:e} is too large for {dtype}; load with a wider dtype");
                }
                run.iter_mut().for_each(|value| *value *= factor);
                done = end;
            }
            let piece = Tensor::from_vec(values, [range.len()])?;
            piece.copy_as(dtype, Some(&to.slice(0, range, 1)?))?;
        }
        Ok(result)
    }
}

//! Finding elements: those that are not zero, and the places of values among sorted ones.

use std::str::FromStr;

use super::dtypes::check_takes;
use super::elementwise::run_binary;
use super::index::Indexing;
use super::number::Number;
use super::operand::{AsOperand, Resolved};
use super::promotion::of_operands;
use super::ternary::run_where;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::tensor::layout::Tuple;
use crate::text::Quoted;
use crate::{DType, Device, Error, Result, Tensor, runtime};

/// The indexing of a vector.
pub(super) const LINE: Indexing = Indexing { axis: 0, along: false };

/// Where [`Tensor::searchsorted`] places a value among those that equal it. It parses from its lower-case name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

impl FromStr for Side {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "left" => Ok(Self::Left),
            "right" => Ok(Self::Right),
            _ => bail!(InvalidArgument, "side is \"left\" or \"right\", not {}", Quoted(name)),
        }
    }
}

impl Tensor {
    /// For each axis, the int64 positions along it of the elements that are not zero, in row-major order.
    /// It waits for its device, and cannot be recorded.
    ///
    /// ```
    /// let found = anydevice::Tensor::new([[0, 5], [7, 0]], "cpu")?.nonzero()?;
    /// assert_eq!([found[0].to_vec::<i64>()?, found[1].to_vec::<i64>()?], [[0, 1], [1, 0]]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the tensor has no axes, or the device is full.
    pub fn nonzero(&self) -> Result<Vec<Self>> {
        named("nonzero", || {
            let Some((_, inner)) = self.shape().split_first() else {
                bail!(Shape, "needs at least one axis");
            };
            let (mut rest, mut found) = (flat_nonzero(self)?, Vec::new());
            // Dividing by a number is far quicker in 32 bits.
            if !inner.is_empty() && i32::try_from(self.numel()).is_ok() {
                rest = rest.astype(DType::Int32)?;
            }
            for size in inner.iter().rev().map(|&size| if self.numel() == 0 { 1 } else { size }) {
                found.push(rest.remainder(size)?);
                rest = rest.floor_divide(size)?;
            }
            found.into_iter().chain([rest]).rev().map(|axis| axis.astype(DType::Int64)).collect()
        })
    }

    /// The slices at which a mask of the first axes is true, as Python's `x[mask]`. The mask may be on
    /// the CPU. The call waits for the mask's device, and cannot be recorded.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([3, -1, 4], "cpu")?;
    /// assert_eq!(x.masked_select(&x.greater(0)?)?.to_vec::<i32>()?, [3, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the mask is not of bools or has another shape than those axes, or the device is full.
    pub fn masked_select(&self, mask: &Self) -> Result<Self> {
        named("indexing by a mask", || select(self, 0, mask))
    }

    /// For each of `values`, the int64 position at which it would keep this vector in the order of `sort`.
    ///
    /// ```
    /// use anydevice::{Tensor, ops::Side};
    ///
    /// let x = Tensor::new([1, 3, 3, 7], "cpu")?;
    /// assert_eq!(x.searchsorted(&x, Side::Left)?.to_vec::<i64>()?, [0, 1, 1, 3]);
    /// assert_eq!(x.searchsorted(3, Side::Right)?.item::<i64>()?, 3);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If this is not a vector, the two do not mix, or the device is full.
    pub fn searchsorted(&self, values: impl AsOperand, side: Side) -> Result<Self> {
        named("searchsorted", || {
            let [count] = self.dims()?;
            let [sorted, values] =
                alike([Resolved::Tensor(self), values.as_operand().resolve(None)?])?;
            let places = bisect(&sorted, &values, side)?.astype(DType::Int64)?;
            match side {
                _ if !values.dtype().is_float() => Ok(places),
                // No comparison finds that NaN is the largest.
                Side::Left => {
                    values.isnan()?.r#where((count as i64 - sorted.isnan()?.sum(..)?)?, places)
                }
                Side::Right => values.isnan()?.r#where(count, places),
            }
        })
    }

    /// Whether each element equals any of `others`.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([1, 2, 3], "cpu")?;
    /// assert_eq!(x.isin(Tensor::new([3, 1], "cpu")?)?.to_vec::<bool>()?, [true, false, true]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the two do not mix, or the device is full.
    pub fn isin(&self, others: impl AsOperand) -> Result<Self> {
        named("isin", || {
            let Resolved::Tensor(others) = others.as_operand().resolve(None)? else {
                return self.equal(&others);
            };
            let [x, others] = alike([self, others].map(Resolved::Tensor))?;
            let Some(last) = others.numel().checked_sub(1) else {
                return Self::zeros(x.shape(), DType::Bool, x.device());
            };
            let sorted = others.reshape(-1)?.sort(0)?;
            if let Some(found) = by_table(&x, &sorted)? {
                return Ok(found);
            }
            LINE.gather(&sorted, &bisect(&sorted.narrow(0, 0, last)?, &x, Side::Left)?, None)?
                .equal(x)
        })
    }
}

/// A tensor and another operand, in the dtype that they give together.
fn alike(both: [Resolved<'_>; 2]) -> Result<[Tensor; 2]> {
    let dtype = of_operands(Op::Sort, &both)?;
    let device = both[0].tensor().map_or(Device::CPU, Tensor::device);
    check_takes(Op::Sort, dtype)?;
    let [first, second] = [both[0].to_tensor(dtype, device)?, both[1].to_tensor(dtype, device)?];
    if second.device() != device {
        bail!(
            DeviceMismatch,
            "cannot mix tensors on {device} and {}; move one with to",
            second.device()
        );
    }
    Ok([first, second])
}

/// `isin` by a table of all the integers from the least of `sorted` to the greatest, if those can be read
/// without a wait, and are no more than `x` has elements.
fn by_table(x: &Tensor, sorted: &Tensor) -> Result<Option<Tensor>> {
    let can_read = x.device() == Device::CPU && runtime::check_can_read().is_ok();
    if !can_read || !matches!(x.dtype(), DType::Int32 | DType::Int64) {
        return Ok(None);
    }
    let sorted = sorted.astype(DType::Int64)?;
    let (least, greatest) = (sorted.at(0, 0)?.item::<i64>()?, sorted.at(0, -1)?.item::<i64>()?);
    let span = greatest.abs_diff(least);
    if span >= x.numel().min(1 << 30) as u64 {
        return Ok(None);
    }
    let table = Tensor::zeros(span as usize + 1, DType::Bool, Device::CPU)?;
    LINE.scatter(&table, &(sorted - least)?, Resolved::Number(Number::Bool(true)))?;
    let nearest = x.clip(least..=greatest)?;
    (LINE.gather(&table, &(&nearest - least)?, None)? & nearest.equal(x)).map(Some)
}

/// How many of `sorted` lie before each value. Each round halves the range of every one of them.
fn bisect(sorted: &Tensor, values: &Tensor, side: Side) -> Result<Tensor> {
    let dtype = if i32::try_from(sorted.numel()).is_ok() { DType::Int32 } else { DType::Int64 };
    let places = Tensor::zeros(values.shape(), dtype, values.device())?;
    let (further, probes) =
        (places.copy()?, Tensor::zeros(values.shape(), values.dtype(), values.device())?);
    let mut range = sorted.numel() + 1;
    while range > 1 {
        let half = range / 2;
        LINE.gather(&sorted.slice(0, half - 1.., 1)?, &places, Some(&probes))?;
        let is_before =
            if side == Side::Left { probes.less(values)? } else { probes.less_equal(values)? };
        run_binary(Op::Add, (&places).into(), half.into(), Some(&further))?;
        run_where(&is_before, (&further).into(), (&places).into(), Some(&places))?;
        range -= half;
    }
    Ok(places)
}

/// Fails unless `mask` is of bools, and has the shape of the axes of `x` from `axis` on.
pub(super) fn check_mask(x: &Tensor, axis: usize, mask: &Tensor) -> Result<()> {
    let covered = &x.shape()[axis..x.ndim().min(axis + mask.ndim())];
    if mask.dtype() != DType::Bool {
        bail!(DType, "a mask must be bool, not {}", mask.dtype());
    }
    if mask.shape() != covered {
        bail!(
            Index,
            "a mask of shape {} does not fit axes of shape {}",
            Tuple(mask.shape()),
            Tuple(covered)
        );
    }
    Ok(())
}

/// The slices of `x` at which a mask of its axes from `axis` on is true.
pub(super) fn select(x: &Tensor, axis: usize, mask: &Tensor) -> Result<Tensor> {
    check_mask(x, axis, mask)?;
    let shape = [&x.shape()[..axis], &[mask.numel()], &x.shape()[axis + mask.ndim()..]].concat();
    Indexing { axis, along: false }.gather(&x.reshape(shape)?, &flat_nonzero(mask)?, None)
}

/// The int64 positions in the flattened tensor of the elements that are not zero.
pub(super) fn flat_nonzero(x: &Tensor) -> Result<Tensor> {
    if runtime::check_can_read().is_err() {
        bail!(
            InvalidArgument,
            "the result's shape depends on values, so it cannot be recorded; keep one shape with where"
        );
    }
    let mask = x.copy_as(DType::Bool, None)?.reshape(-1)?;
    let count = mask.sum(..)?.item::<i64>()? as usize;
    if mask.device() == Device::CPU {
        return list_ones(&mask.bitcast(DType::UInt8).as_slice()?, count);
    }
    // The scatter skips a place that is out of range.
    let places = mask.r#where((mask.cumulative_sum(())? - 1)?, count)?;
    let found = Tensor::zeros(count, DType::Int64, mask.device())?;
    let positions = Tensor::arange(0, mask.numel(), 1, DType::Int64, mask.device())?;
    LINE.scatter(&found, &places, Resolved::Tensor(&positions)).and(Ok(found))
}

/// The positions of the `count` bytes that are 1 among zeros.
fn list_ones(bytes: &[u8], count: usize) -> Result<Tensor> {
    // Every position is written, and only a one moves on, so there is no branch to foresee.
    let listed = Tensor::filled_by(&[count + 1], DType::Int64, |memory| {
        let (slots, mut next) = (memory.as_chunks_mut::<8>().0, 0);
        let stretches = bytes.chunks(64).zip((0_i64..).step_by(64));
        for (stretch, first) in stretches.filter(|(stretch, _)| **stretch != [0; 64]) {
            for (&byte, position) in stretch.iter().zip(first..) {
                slots[next] = position.to_ne_bytes();
                next += usize::from(byte);
            }
        }
        Ok(())
    });
    listed?.narrow(0, 0, count)
}

//! Writing given values into a tensor, or into some of its slices.

use super::index::{positions, shape_of_slices};
use super::launch::Launch;
use super::operand::{Operand, Value};
use super::out::Out;
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::resolve_axis;
use crate::{Device, Result, Tensor};

axis_options! {
    /// The options of [`Out::put`].
    PutOptions, default 0
}

impl Out<'_> {
    /// Writes `value`, which is a number or a tensor that broadcasts. It is cast as by
    /// [`Tensor::astype`], except that a number must be in the range of an integer dtype.
    ///
    /// # Errors
    ///
    /// As for any op. A tensor must be on the output's device.
    pub fn assign<'a>(self, value: impl Into<Operand<'a>>) -> Result<()> {
        let target = self.claim("assign")?;
        named("assign", || assign(&target, value.into()))
    }

    /// Assigns `values` to the slices that [`take`](fn@super::take) would read for `indices`. Where
    /// an index repeats, the last one counts.
    ///
    /// The indices are checked on the host, so it waits for any that are on a GPU.
    ///
    /// # Errors
    ///
    /// As for [`assign`](Self::assign), and if an index is out of range.
    pub fn put<'a>(
        self,
        indices: &Tensor,
        values: impl Into<Operand<'a>>,
        options: PutOptions,
    ) -> Result<()> {
        let target = self.claim(Op::Put.name())?;
        named(Op::Put.name(), || put(&target, indices, values.into(), options.axis))
    }
}

/// `value` in `shape`. As in NumPy, it may have more axes, if those are of size one.
pub(super) fn fitted(value: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let extra = value.shape().iter().take(value.ndim().saturating_sub(shape.len()));
    let leading: Vec<isize> =
        (0..).zip(extra).filter(|(_, size)| **size == 1).map(|(axis, _)| axis).collect();
    value.squeeze(&leading)?.stretched(shape)
}

/// `value` in the dtype of `target`, on memory that writing `target` will not change.
pub(super) fn detached_from(target: &Tensor, value: &Tensor) -> Result<Tensor> {
    if value.device() != target.device() {
        let (from, to) = (value.device(), target.device());
        bail!(DeviceMismatch, "the value is on {from}, but the tensor on {to}; move it with to");
    }
    match value.dtype() != target.dtype() || value.overlaps(target) {
        true => value.copy_as(target.dtype(), None),
        false => Ok(value.clone()),
    }
}

pub(crate) fn assign(target: &Tensor, value: Operand<'_>) -> Result<()> {
    match value.resolve(Some(target))? {
        Value::Number(number) => {
            let inputs = [target];
            let launch = Launch::new(&inputs)?.elementwise();
            let out = launch.output(Some(target), target.shape(), target.dtype())?;
            // SAFETY: the output is the launch's.
            unsafe { launch.fill(&out, number.cast_to(target.dtype())?) }
        }
        Value::Tensor(value) => {
            let mut source = fitted(value, target.shape())?;
            // Python's `t[key] += x` ends by assigning the view that it has already changed.
            if source.coincides_with(target) {
                return Ok(());
            }
            if value.device() != target.device() || value.overlaps(target) {
                source = fitted(&detached_from(target, value)?, target.shape())?;
            }
            source.copy_as(target.dtype(), Some(target)).map(drop)
        }
    }
}

/// Fails unless the host can wait for `indices`, which are on a GPU, to write `values` to `target`.
pub(super) fn check_can_read(indices: &Tensor, target: &Tensor, values: Operand<'_>) -> Result<()> {
    Launch::new(&[target, indices])?.check_can_wait(values.resolve(Some(target))?.tensor())
}

pub(crate) fn put(
    target: &Tensor,
    indices: &Tensor,
    values: Operand<'_>,
    axis: isize,
) -> Result<()> {
    let axis = resolve_axis(axis, target.shape())?;
    if indices.device() != Device::CPU {
        check_can_read(indices, target, values)?;
    }
    let values = match values.resolve(Some(target))? {
        Value::Tensor(values) => detached_from(target, values)?,
        Value::Number(_) => Tensor::full(&[], values, target.dtype(), target.device())?,
    };
    let values = fitted(&values, &shape_of_slices(target, indices, axis))?;
    let size = target.shape()[axis];
    let mut positions = positions(indices, axis, size)?;
    let inputs = [&values];
    let launch = Launch::new(&inputs)?;
    let out = launch.output(Some(target), target.shape(), target.dtype())?;
    if values.numel() == 0 {
        return Ok(());
    }
    skip_repeats(&mut positions, size)?;
    let positions = match target.device() {
        Device::CPU => Tensor::from_vec(positions, indices.shape())?,
        _ => launch.upload(positions, indices.shape())?,
    };
    let options = Options { indices_checked: true, ..Options::along(axis) };
    // SAFETY: the values have the output's dtype, and one slice for each index. Those are our own
    // copy, in which each is in range and unlike the others, or is marked to be skipped.
    unsafe { launch.builtin(Op::Put, options, &[&values, &positions], &[&out]) }
}

/// Replaces with `size` each position that comes again later, so that no two threads write one slice.
fn skip_repeats(positions: &mut [i64], size: usize) -> Result<()> {
    if positions.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    let mut seen = Vec::<u64>::new();
    if seen.try_reserve_exact(size.div_ceil(64)).is_err() {
        bail!(OutOfMemory, "out of memory on cpu for an axis of size {size}");
    }
    seen.resize(size.div_ceil(64), 0);
    for position in positions.iter_mut().rev() {
        let (word, bit) = (&mut seen[*position as usize / 64], 1 << (*position % 64));
        *position = if *word & bit == 0 { *position } else { size as i64 };
        *word |= bit;
    }
    Ok(())
}

//! Writing given values into a tensor, or into some of its slices.

use super::index::{positions, shape_of_slices};
use super::number::fill;
use super::operand::{AsOperand, Operand, Resolved};
use super::out::Out;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Graph, eager, node};
use crate::tensor::layout::{Layout, resolve_axis};
use crate::{DType, Result, Tensor};

axis_options! {
    /// The options of [`Out::put`].
    ///
    /// ```
    /// use anydevice::Tensor;
    /// use anydevice::ops::{Out, PutOptions};
    ///
    /// let mut x = Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// Out::new(&mut x).put(&Tensor::new([1], "cpu")?, 0, PutOptions::default().axis(1))?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 0, 3, 0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    PutOptions, default 0
}

impl Out<'_> {
    /// Writes `value`, which is a number or a tensor that broadcasts. It is cast as by
    /// [`Tensor::astype`], except that a number must be in the range of an integer dtype.
    ///
    /// ```
    /// let mut x = anydevice::Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// anydevice::ops::Out::new(&mut x).i(0)?.assign(9)?;
    /// assert_eq!(x.to_vec::<i32>()?, [9, 9, 3, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for any op. A tensor must be on the output's device.
    pub fn assign(self, value: impl AsOperand) -> Result<()> {
        let target = self.claim("assign")?;
        named("assign", || assign(&target, value.as_operand()))
    }

    /// Assigns `values` to the slices that [`take`](fn@super::take) would read for `indices`. Where
    /// an index repeats, the last one counts.
    ///
    /// The indices are checked on the host, so it waits for any that are on a GPU.
    ///
    /// ```
    /// use anydevice::{Tensor, ops::Out};
    ///
    /// let (mut x, indices) = (Tensor::new([1, 2, 3], "cpu")?, Tensor::new([2, 0], "cpu")?);
    /// Out::new(&mut x).put(&indices, Tensor::new([7, 8], "cpu")?, Default::default())?;
    /// assert_eq!(x.to_vec::<i32>()?, [8, 2, 7]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`assign`](Self::assign), and if an index is out of range.
    pub fn put(self, indices: &Tensor, values: impl AsOperand, options: PutOptions) -> Result<()> {
        let target = self.claim(Op::Put.name())?;
        named(Op::Put.name(), || put(&target, indices, values.as_operand(), options.axis))
    }
}

/// `value` in `shape`. As in NumPy, it may have more axes, if those are of size one.
pub(super) fn fitted(value: &Tensor, shape: &[usize]) -> Result<Tensor> {
    Ok(value.with_layout(fitted_layout(value.layout().clone(), shape, value.dtype())?))
}

fn fitted_layout(mut layout: Layout, shape: &[usize], dtype: DType) -> Result<Layout> {
    for axis in (0..layout.shape.len().saturating_sub(shape.len())).rev() {
        if layout.shape[axis] == 1 {
            layout.remove_axis(axis);
        }
    }
    layout.broadcast_to(shape, dtype.itemsize())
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
        Resolved::Number(number) => eager(Some(target), |graph| {
            graph.on(target.device())?;
            let out = graph.output(target.shape(), target.dtype())?;
            // SAFETY: this is the graph's output.
            unsafe { fill(graph, out, number.cast_to(target.dtype())?) }?;
            Ok(out)
        })
        .map(drop),
        Resolved::Tensor(value) => {
            let mut source = fitted(value, target.shape())?;
            // Python's `t[key] += x` ends by assigning the view that it has already changed.
            if source.view().coincides_with(target.view()) {
                return Ok(());
            }
            if value.device() != target.device() || value.overlaps(target) {
                source = fitted(&detached_from(target, value)?, target.shape())?;
            }
            source.copy_as(target.dtype(), Some(target)).map(drop)
        }
    }
}

pub(crate) fn put(
    target: &Tensor,
    indices: &Tensor,
    values: Operand<'_>,
    axis: isize,
) -> Result<()> {
    let axis = resolve_axis(axis, target.shape())?;
    let (dtype, size, slices) =
        (target.dtype(), target.shape()[axis], shape_of_slices(target, indices, axis));
    let detached;
    let values = match values.resolve(Some(target))? {
        Resolved::Tensor(values) => {
            if values.device() == target.device() {
                let mut arguments = Graph::new(Some(target));
                arguments.input_as_it_is(values)?;
                arguments.check_can_download(indices)?;
            }
            detached = detached_from(target, values)?;
            Resolved::Tensor(&detached)
        }
        number => number,
    };
    eager(Some(target), |graph| {
        graph.on(target.device())?;
        let given = match values {
            Resolved::Tensor(values) => graph.input(values)?,
            Resolved::Number(number) => {
                let element = graph.temporary(&[], dtype)?;
                // SAFETY: this is a temporary of the graph.
                unsafe { fill(graph, element, number.cast_to(dtype)?) }?;
                element
            }
        };
        let repeated = fitted_layout(graph.layout(given), &slices, dtype)?;
        let values = graph.view(given, |layout| *layout = repeated);
        let mut positions = positions(graph, indices, axis, size)?;
        let out = graph.output(target.shape(), dtype)?;
        if slices.contains(&0) {
            return Ok(out);
        }
        skip_repeats(&mut positions, size)?;
        let indices = graph.constant(Tensor::from_vec(positions, indices.shape())?);
        // SAFETY: the values have the output's dtype, and one slice for each index. Those are our own
        // copy, in which each is in range and unlike the others, or is marked to be skipped.
        unsafe { graph.push(Op::Put, node::Put { values, indices, out, axis }) };
        Ok(out)
    })
    .map(drop)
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

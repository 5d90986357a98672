//! Other views of a tensor's storage.

use std::ops::{Bound, RangeBounds};

use super::Tensor;
use super::layout::{Layout, Tuple, resolve_axis, resolve_index};
use crate::Result;
use crate::error::{bail, named};

impl Tensor {
    /// `layout` must name only elements that `self` has.
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        self.reinterpret(layout, self.0.dtype)
    }

    /// A view with its axes in the given order. Negative axes count from the end.
    ///
    /// # Errors
    ///
    /// Unless `axes` names each axis once.
    pub fn permute(&self, axes: &[isize]) -> Result<Self> {
        named("permute", || Ok(self.with_layout(self.0.layout.permute(axes)?)))
    }

    /// A view of every `step`th position in `range` along `axis`. A negative step starts from the
    /// end of the range.
    ///
    /// ```
    /// let x = anydevice::Tensor::from_vec(vec![0, 1, 2, 3, 4, 5], &[6])?;
    /// assert_eq!(x.slice(0, 1.., 2)?.to_vec::<i32>()?, [1, 3, 5]);
    /// assert_eq!(x.slice(0, ..3, -1)?.to_vec::<i32>()?, [2, 1, 0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis or the range is out of bounds, or the step is zero.
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>, step: isize) -> Result<Self> {
        named("slice", || {
            let axis = resolve_axis(axis, self.shape())?;
            let size = self.shape()[axis];
            let start = match range.start_bound() {
                Bound::Included(&start) => start,
                Bound::Excluded(&start) => start.saturating_add(1),
                Bound::Unbounded => 0,
            };
            let end = match range.end_bound() {
                Bound::Included(&end) => end.saturating_add(1),
                Bound::Excluded(&end) => end,
                Bound::Unbounded => size,
            };
            if start > end || end > size {
                let shape = Tuple(self.shape());
                bail!(Index, "{start}..{end} is out of range for axis {axis} of shape {shape}");
            }
            if step == 0 {
                bail!(InvalidArgument, "the step cannot be zero");
            }
            let first = if step > 0 { start } else { end.saturating_sub(1) };
            let mut layout = self.0.layout.clone();
            layout.slice(axis, first, (end - start).div_ceil(step.unsigned_abs()), step);
            Ok(self.with_layout(layout))
        })
    }

    /// A view of position `index` along `axis`, without that axis. Both may count from the end.
    ///
    /// # Errors
    ///
    /// If either is out of range.
    pub fn at(&self, axis: isize, index: isize) -> Result<Self> {
        let axis = resolve_axis(axis, self.shape())?;
        let Some(position) = resolve_index(index, self.shape()[axis]) else {
            let shape = Tuple(self.shape());
            bail!(Index, "index {index} is out of range for axis {axis} of shape {shape}");
        };
        let mut layout = self.0.layout.clone();
        layout.slice(axis, position, 1, 1);
        layout.remove_axis(axis);
        Ok(self.with_layout(layout))
    }

    /// A view with a new axis of size one. It may be one past the limit on axes.
    pub(crate) fn with_new_axis(&self, axis: usize) -> Self {
        let mut layout = self.0.layout.clone();
        layout.insert_axis(axis);
        self.with_layout(layout)
    }

    /// The same memory as bytes, with one more axis.
    pub(crate) fn as_bytes(&self) -> Self {
        let itemsize = self.0.dtype.itemsize();
        let mut layout = self.0.layout.clone();
        layout.offset *= itemsize as isize;
        layout.strides.iter_mut().for_each(|stride| *stride *= itemsize as isize);
        layout.shape.push(itemsize);
        layout.strides.push(1);
        self.reinterpret(layout, super::DType::UInt8)
    }
}

//! Other views of a tensor's storage.

use std::ops::{Bound, Range, RangeBounds};

use super::layout::{Layout, MAX_DIMS, Tuple, resolve_axes, resolve_axis, resolve_index};
use super::{Axes, Shape, Tensor};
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
    #[doc(alias = "permute_dims")]
    pub fn permute(&self, axes: impl Axes) -> Result<Self> {
        named("permute", || Ok(self.with_layout(self.0.layout.permute(&axes.list())?)))
    }

    /// A view in which two axes have changed places. `transpose(-2, -1)` transposes each matrix.
    ///
    /// # Errors
    ///
    /// If either is out of range.
    pub fn transpose(&self, first: isize, second: isize) -> Result<Self> {
        named("transpose", || {
            let (a, b) = (resolve_axis(first, self.shape())?, resolve_axis(second, self.shape())?);
            let mut layout = self.0.layout.clone();
            layout.shape.swap(a, b);
            layout.strides.swap(a, b);
            Ok(self.with_layout(layout))
        })
    }

    /// A view with each matrix transposed: `transpose(-2, -1)`.
    ///
    /// # Errors
    ///
    /// If the tensor has fewer than two axes.
    #[doc(alias("T", "mT", "matrix_transpose"))]
    pub fn t(&self) -> Result<Self> {
        self.transpose(-2, -1)
    }

    /// A view that repeats the elements to fill `shape`, by NumPy's rules. If it does repeat
    /// them, it is read-only, and so is any view of it.
    ///
    /// # Errors
    ///
    /// Unless the tensor's shape broadcasts to that one.
    #[doc(alias("broadcast_as", "expand"))]
    pub fn broadcast_to(&self, shape: impl Shape) -> Result<Self> {
        let layout = || self.0.layout.broadcast_to(&shape.list(), self.0.dtype.itemsize());
        Ok(self.with_layout(named("broadcast_to", layout)?))
    }

    /// A view with a new axis of size one, which is number `axis` of the result.
    ///
    /// # Errors
    ///
    /// If that is out of range, or the tensor has as many axes as it can.
    #[doc(alias = "unsqueeze")]
    pub fn expand_dims(&self, axis: isize) -> Result<Self> {
        named("expand_dims", || self.expanded(axis))
    }

    pub(crate) fn expanded(&self, axis: isize) -> Result<Self> {
        if self.ndim() == MAX_DIMS {
            bail!(Shape, "a new axis would pass the limit of {MAX_DIMS}");
        }
        match resolve_index(axis, self.ndim() + 1) {
            Some(axis) => Ok(self.with_new_axis(axis)),
            None => bail!(Index, "shape {} cannot get an axis {axis}", Tuple(self.shape())),
        }
    }

    /// A view without these axes, each of which has size one.
    ///
    /// # Errors
    ///
    /// If one is out of range, is named twice or has another size.
    pub fn squeeze(&self, axes: impl Axes) -> Result<Self> {
        named("squeeze", || {
            let (dropped, mut layout) =
                (resolve_axes(&axes.list(), self.shape())?, self.0.layout.clone());
            for axis in (0..self.ndim()).rev().filter(|axis| dropped & 1 << axis != 0) {
                if layout.shape[axis] != 1 {
                    bail!(Shape, "axis {axis} of shape {} is not of size 1", Tuple(self.shape()));
                }
                layout.remove_axis(axis);
            }
            Ok(self.with_layout(layout))
        })
    }

    /// A view of `length` positions along `axis`, from `start` on. [`i`](Self::i) takes ranges.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1, 2, 3], [4, 5, 6]], "cpu")?;
    /// assert_eq!(x.narrow(-1, 1, 2)?.to_vec::<i32>()?, [2, 3, 5, 6]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis or a position is out of range.
    pub fn narrow(&self, axis: isize, start: usize, length: usize) -> Result<Self> {
        named("narrow", || self.sliced(axis, start..start.saturating_add(length), 1))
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
        named("slice", || self.sliced(axis, range, step))
    }

    fn sliced(&self, axis: isize, range: impl RangeBounds<usize>, step: isize) -> Result<Self> {
        let axis = resolve_axis(axis, self.shape())?;
        let Range { start, end } = self.span(axis, range)?;
        if step == 0 {
            bail!(InvalidArgument, "the step cannot be zero");
        }
        let first = if step > 0 { start } else { end.saturating_sub(1) };
        let mut layout = self.0.layout.clone();
        layout.slice(axis, first, (end - start).div_ceil(step.unsigned_abs()), step);
        Ok(self.with_layout(layout))
    }

    /// The positions of `range`, if `axis` has them all.
    pub(super) fn span(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Range<usize>> {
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
        Ok(start..end)
    }

    /// The position along `axis` of an index that may count from the end.
    pub(super) fn position(&self, axis: usize, index: i128) -> Result<usize> {
        let found =
            index.try_into().ok().and_then(|index| resolve_index(index, self.shape()[axis]));
        let Some(position) = found else {
            let shape = Tuple(self.shape());
            bail!(Index, "index {index} is out of range for axis {axis} of shape {shape}");
        };
        Ok(position)
    }

    /// A view of position `index` along `axis`, without that axis. Both may count from the end.
    ///
    /// # Errors
    ///
    /// If either is out of range.
    pub fn at(&self, axis: isize, index: isize) -> Result<Self> {
        let axis = resolve_axis(axis, self.shape())?;
        let position = self.position(axis, index as i128)?;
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

    /// The same memory as another dtype, which is no larger. With a smaller one, the tensor must
    /// have no axes.
    pub(crate) fn bitcast(&self, dtype: super::DType) -> Self {
        let mut layout = self.0.layout.clone();
        layout.offset *= (self.0.dtype.itemsize() / dtype.itemsize()) as isize;
        self.reinterpret(layout, dtype)
    }

    /// The same memory as bytes, with one more axis.
    pub(crate) fn as_bytes(&self) -> Self {
        let mut layout = self.0.layout.clone();
        layout.split_into_bytes(self.0.dtype.itemsize());
        self.reinterpret(layout, super::DType::UInt8)
    }
}

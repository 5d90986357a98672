//! The views that turn a tensor's axes round, move them or take them apart.

use super::layout::{Dims, Layout, Tuple, broadcast_all, resolve_axes, resolve_axis};
use super::{Axes, Shape, Tensor};
use crate::Result;
use crate::error::{bail, named};

impl Tensor {
    /// A view in which these axes run backwards.
    ///
    /// ```
    /// assert_eq!(anydevice::Tensor::new([1, 2, 3], "cpu")?.flip(0)?.to_vec::<i32>()?, [3, 2, 1]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an axis is out of range or is named twice.
    pub fn flip(&self, axes: impl Axes) -> Result<Self> {
        let flipped = named("flip", || resolve_axes(&axes.list(), self.shape()))?;
        let mut layout = self.layout().clone();
        for (axis, &size) in
            self.shape().iter().enumerate().filter(|(axis, _)| flipped & 1 << axis != 0)
        {
            layout.slice(axis, size.saturating_sub(1), size, -1);
        }
        Ok(self.with_layout(layout))
    }

    /// A view with each axis of `source` at its place in `destination`. The others keep their order.
    ///
    /// ```
    /// let x = anydevice::Tensor::zeros((2, 3, 4), anydevice::DType::Bool, "cpu")?;
    /// assert_eq!(x.moveaxis(0, -1)?.shape(), [3, 4, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an axis is out of range or is named twice, or the two lists differ in length.
    pub fn moveaxis(&self, source: impl Axes, destination: impl Axes) -> Result<Self> {
        named("moveaxis", || {
            let (from, to, shape) = (source.list(), destination.list(), self.shape());
            let moved = resolve_axes(&to, shape).and(resolve_axes(&from, shape))?;
            if from.len() != to.len() {
                bail!(InvalidArgument, "axes {} cannot move to {}", Tuple(&from), Tuple(&to));
            }
            let mut order: Dims<_> =
                (0..shape.len() as isize).filter(|axis| moved & 1 << axis == 0).collect();
            let places =
                to.iter().zip(&from).map(|(&to, &from)| Ok((resolve_axis(to, shape)?, from)));
            let mut places = places.collect::<Result<Dims<_>>>()?;
            places.sort_unstable();
            places.iter().for_each(|&(to, from)| order.insert(to, from));
            Ok(self.with_layout(self.layout().permute(&order)?))
        })
    }

    /// A view of each position along an axis, without that axis.
    ///
    /// ```
    /// let columns = anydevice::Tensor::new([[1, 2], [3, 4]], "cpu")?.unstack(1)?;
    /// assert_eq!(columns[1].to_vec::<i32>()?, [2, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis is out of range, or has over 2^24 positions.
    #[doc(alias = "unbind")]
    pub fn unstack(&self, axis: isize) -> Result<Vec<Self>> {
        named("unstack", || match self.shape()[resolve_axis(axis, self.shape())?] {
            0 => Ok(Vec::new()),
            size @ ..=0x100_0000 => {
                let (first, stride) =
                    (self.at(axis, 0)?, self.strides()[resolve_axis(axis, self.shape())?]);
                let step = if self.numel() == 0 { 0 } else { stride };
                let view = |index| Layout {
                    offset: first.layout().offset + index * step,
                    ..first.layout().clone()
                };
                Ok((0..size as isize).map(|index| self.with_layout(view(index))).collect())
            }
            size => bail!(InvalidArgument, "{size} views are over the limit of 2^24"),
        })
    }

    /// The shape that all of these broadcast to.
    ///
    /// ```
    /// assert_eq!(anydevice::Tensor::broadcast_shapes([[3, 1], [1, 4]])?, [3, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is none.
    pub fn broadcast_shapes(shapes: impl IntoIterator<Item = impl Shape>) -> Result<Vec<usize>> {
        let shapes: Vec<_> = shapes.into_iter().map(|shape| shape.list()).collect();
        named("broadcast_shapes", || {
            Ok(broadcast_all(shapes.iter().map(|shape| &shape[..]))?.to_vec())
        })
    }

    /// Each tensor as a view of the shape that all of them broadcast to.
    ///
    /// # Errors
    ///
    /// If there is no such shape.
    pub fn broadcast_arrays(
        tensors: impl IntoIterator<Item = impl AsRef<Self>>,
    ) -> Result<Vec<Self>> {
        let tensors = Vec::from_iter(tensors);
        named("broadcast_arrays", || {
            let shape = broadcast_all(tensors.iter().map(|tensor| tensor.as_ref().shape()))?;
            tensors.iter().map(|tensor| tensor.as_ref().broadcast_to(&shape[..])).collect()
        })
    }
}

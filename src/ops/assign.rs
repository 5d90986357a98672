//! Writing given values into a tensor.

use super::number::fill;
use super::operand::{AsOperand, Operand, Resolved};
use super::out::Out;
use crate::error::{bail, named};
use crate::graph::eager;
use crate::tensor::layout::Layout;
use crate::{DType, Result, Tensor};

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
}

/// `value` in `shape`. As in NumPy, it may have more axes, if those are of size one.
pub(super) fn fitted(value: &Tensor, shape: &[usize]) -> Result<Tensor> {
    Ok(value.with_layout(fitted_layout(value.layout().clone(), shape, value.dtype())?))
}

pub(super) fn fitted_layout(mut layout: Layout, shape: &[usize], dtype: DType) -> Result<Layout> {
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

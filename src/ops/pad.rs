//! Padding, which is made of copies.

use super::assign::assign;
use super::{AsOperand, Operand};
use crate::error::{bail, named};
use crate::tensor::layout::Tuple;
use crate::{Result, Tensor};

impl Tensor {
    /// A copy with `value` around it. `widths` has the amounts before and after each axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([1, 2], "cpu")?;
    /// assert_eq!(x.pad(&[(1, 2)], 0)?.to_vec::<i32>()?, [0, 1, 2, 0, 0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    pub fn pad(&self, widths: &[(usize, usize)], value: impl AsOperand) -> Result<Self> {
        named("pad", || padded(self, widths, value.as_operand()))
    }

    /// A copy that is extended by its mirror image, without repeating the edge. Each width must be
    /// less than its axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([1, 2, 3], "cpu")?;
    /// assert_eq!(x.pad_reflect(&[(1, 2)])?.to_vec::<i32>()?, [2, 1, 2, 3, 2, 1]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    pub fn pad_reflect(&self, widths: &[(usize, usize)]) -> Result<Self> {
        named("pad", || {
            padded_shape(self, widths)?;
            let mut result = None::<Self>;
            for (axis, (&(before, after), &size)) in (0..).zip(widths.iter().zip(self.shape())) {
                match before.max(after) {
                    0 => continue,
                    width if width >= size => {
                        bail!(
                            Shape,
                            "cannot reflect {width} values of axis {axis}, whose size is {size}"
                        )
                    }
                    _ => {}
                }
                let x = result.as_ref().unwrap_or(self);
                let first = x.slice(axis, 1..=before, -1)?;
                let last = x.slice(axis, size - 1 - after..size - 1, -1)?;
                result = Some(Self::concat([&first, x, &last], axis)?);
            }
            result.map_or_else(|| self.copy(), Ok)
        })
    }
}

fn padded_shape(x: &Tensor, widths: &[(usize, usize)]) -> Result<Vec<usize>> {
    if widths.len() != x.ndim() {
        let (shape, count) = (Tuple(x.shape()), widths.len());
        bail!(Shape, "x has shape {shape}, but there are widths for {count} axes");
    }
    let sizes = x.shape().iter().zip(widths);
    Ok(sizes
        .map(|(size, &(before, after))| size.saturating_add(before).saturating_add(after))
        .collect())
}

fn padded(x: &Tensor, widths: &[(usize, usize)], value: Operand<'_>) -> Result<Tensor> {
    let result = Tensor::full(padded_shape(x, widths)?, value, x.dtype(), x.device())?;
    let mut inside = result.clone();
    for (axis, (&(before, _), &size)) in (0..).zip(widths.iter().zip(x.shape())) {
        inside = inside.narrow(axis, before, size)?;
    }
    assign(&inside, x.as_operand())?;
    Ok(result)
}

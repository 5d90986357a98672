//! Indexing by arrays, as NumPy does it, in terms of `take`, `put` and `where`.

use super::assign::{assign, detached_from, fitted, put};
use super::index::{TakeOptions, positions, run_take};
use super::operand::{Operand, Value};
use super::ternary::run_where;
use crate::error::bail;
use crate::tensor::layout::{Tuple, broadcast_all};
use crate::{DType, Device, Result, Tensor};

/// A key that has arrays in it.
pub(crate) struct Key {
    /// What the rest of the key leaves of the tensor.
    pub view: Tensor,
    /// Each array, with the first axis of the view that it is for. There is at least one.
    pub arrays: Vec<(usize, Tensor)>,
    /// Whether other axes lie between the arrays', whose own axes then come first in the result.
    pub apart: bool,
}

/// The same, as one array of indices along one axis.
struct Flat {
    /// The view, with the arrays' axes side by side from `axis` on.
    ordered: Tensor,
    /// That, with those axes as one. It is a copy if strides cannot say so.
    merged: Tensor,
    axis: usize,
    indices: Tensor,
}

impl Key {
    pub fn read(&self) -> Result<Tensor> {
        let Flat { merged, axis, indices, .. } = self.flatten()?;
        run_take(&merged, &indices, TakeOptions::default().axis(axis as isize), None)
    }

    pub fn write(&self, value: Operand<'_>) -> Result<()> {
        if let [(axis, mask)] = &self.arrays[..]
            && mask.dtype() == DType::Bool
        {
            return self.write_masked(*axis, mask, value);
        }
        let Flat { ordered, merged, axis, indices } = self.flatten()?;
        put(&merged, &indices, value, axis as isize)?;
        // This does nothing where `merged` is a view.
        assign(&ordered, (&merged.reshape_to(ordered.shape())?).into())
    }

    fn flatten(&self) -> Result<Flat> {
        if self.arrays.iter().any(|(_, array)| array.dtype() == DType::Bool) {
            bail!(DType, "indexing by a mask gives a shape that depends on its values; use where");
        }
        let indexed: Vec<_> = self.arrays.iter().map(|(axis, _)| *axis as isize).collect();
        let axis = if self.apart { 0 } else { self.arrays[0].0 };
        let mut order: Vec<_> =
            (0..self.view.ndim() as isize).filter(|own| !indexed.contains(own)).collect();
        order.splice(axis..axis, indexed);
        let ordered = self.view.permute(&order)?;
        let mut shape = ordered.shape().to_vec();
        let size = shape.drain(axis..axis + self.arrays.len()).product();
        shape.insert(axis, size);
        let indices = match &self.arrays[..] {
            [(_, only)] => only.clone(),
            _ => self.flat_indices()?,
        };
        Ok(Flat { merged: ordered.reshape_to(&shape)?, ordered, axis, indices })
    }

    /// The row-major position of each combination of indices, on the host.
    fn flat_indices(&self) -> Result<Tensor> {
        broadcast_all(self.arrays.iter().map(|(_, array)| array.shape()))?;
        self.arrays.iter().try_fold(Tensor::from_vec(vec![0_i64], &[])?, |outer, (axis, array)| {
            if ![Device::CPU, self.view.device()].contains(&array.device()) {
                bail!(
                    DeviceMismatch,
                    "the indices are on {}, but the tensor on {}",
                    array.device(),
                    self.view.device()
                );
            }
            let size = self.view.shape()[*axis];
            let own = Tensor::from_vec(positions(array, *axis, size)?, array.shape())?;
            super::add(&super::multiply(&outer, size as i64)?, &own)
        })
    }

    /// `value` is the same for every true element of `mask`, so the shapes are known.
    fn write_masked(&self, axis: usize, mask: &Tensor, value: Operand<'_>) -> Result<()> {
        let view = &self.view;
        let (covered, after) = view.shape()[axis..].split_at(mask.ndim());
        if mask.shape() != covered {
            bail!(
                Index,
                "a mask of shape {} does not fit axes of shape {}",
                Tuple(mask.shape()),
                Tuple(covered)
            );
        }
        let mask = if mask.overlaps(view) { mask.copy()? } else { mask.clone() };
        let mask = after.iter().try_fold(mask, |mask, _| mask.expanded(-1))?;
        let fitting;
        let value = match value.resolve(None)? {
            Value::Number(number) => Operand::number(number.cast_to(view.dtype())),
            Value::Tensor(values) => match fitted(&detached_from(view, values)?, after) {
                Ok(values) => {
                    fitting = values;
                    Operand::from(&fitting)
                }
                Err(_) => bail!(
                    Shape,
                    "with a mask, the value must broadcast to {}, which {} does not; use where",
                    Tuple(after),
                    Tuple(values.shape())
                ),
            },
        };
        run_where(&mask, value, view.into(), Some(view)).map(drop)
    }
}

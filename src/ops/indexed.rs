//! Indexing by arrays, as NumPy does it, in terms of `take`, `put` and `where`.

use super::assign::{detached_from, fitted};
use super::index::{TakeOptions, run_take};
use super::operand::{Operand, Resolved};
use super::put::put;
use super::search::{check_mask, select};
use super::ternary::run_where;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::Check;
use crate::tensor::layout::{Layout, broadcast_all};
use crate::{DType, Device, Result, Tensor};

const BY_MASK: &str = "indexing by a mask";

/// A key that has arrays in it.
pub(crate) struct Key {
    /// What the rest of the key leaves of the tensor.
    pub view: Tensor,
    /// Each array, with the first axis of the view that it is for. A basic key has none.
    pub arrays: Vec<(usize, Tensor)>,
    /// Whether other axes lie between the arrays', whose own axes then come first in the result.
    pub apart: bool,
}

/// A key, as one array of indices along one axis of a view.
struct Flat {
    base: Tensor,
    axis: usize,
    indices: Tensor,
}

impl Key {
    pub fn read(&self) -> Result<Tensor> {
        if let Some((axis, mask)) = self.lone_mask() {
            return named(BY_MASK, || select(&self.view, axis, mask));
        }
        let Flat { base, axis, indices } = self.without_masks()?.flatten(None)?;
        run_take(&base, &indices, TakeOptions::default().axis(axis as isize), None)
    }

    pub fn write(&self, value: Operand<'_>) -> Result<()> {
        if let Some((axis, mask)) = self.lone_mask()
            && self.write_masked(axis, mask, value)?
        {
            return Ok(());
        }
        let given =
            value.resolve(None)?.tensor().filter(|given| given.device() == self.view.device());
        let Flat { base, axis, indices } = self.without_masks()?.flatten(given)?;
        // The base may not show that the view overlaps itself.
        self.view.view().check_writable("out", base.device() == Device::CPU)?;
        put(&base, &indices, value, axis as isize)
    }

    fn lone_mask(&self) -> Option<(usize, &Tensor)> {
        match &self.arrays[..] {
            [(axis, mask)] if mask.dtype() == DType::Bool && (*axis == 0 || !self.apart) => {
                Some((*axis, mask))
            }
            _ => None,
        }
    }

    /// The same key, with an array of positions for each axis of each mask.
    fn without_masks(&self) -> Result<Self> {
        let mut arrays = Vec::new();
        for (axis, array) in &self.arrays {
            if array.dtype() == DType::Bool {
                let positions = check_mask(&self.view, *axis, array).and_then(|()| array.nonzero());
                arrays.extend((*axis..).zip(named(BY_MASK, || positions)?));
            } else {
                arrays.push((*axis, array.clone()));
            }
        }
        Ok(Self { view: self.view.clone(), arrays, apart: self.apart })
    }

    /// `values` are those that are to be written, if any.
    fn flatten(&self, values: Option<&Tensor>) -> Result<Flat> {
        // The arrays' axes move side by side, to where the result has the arrays' own.
        let indexed: Vec<_> = self.arrays.iter().map(|(axis, _)| *axis as isize).collect();
        let axis = if self.apart { 0 } else { self.arrays[0].0 };
        let mut order: Vec<_> =
            (0..self.view.ndim() as isize).filter(|axis| !indexed.contains(axis)).collect();
        order.splice(axis..axis, indexed);
        let ordered = self.view.permute(&order)?;
        if let [(_, only)] = &self.arrays[..] {
            return Ok(Flat { base: ordered, axis, indices: only.clone() });
        }
        let beside = &Vec::from_iter([&self.view].into_iter().chain(values));
        let mut shape = ordered.shape().to_vec();
        let sizes: Vec<_> = shape.drain(axis..axis + self.arrays.len()).collect();
        shape.insert(axis, sizes.iter().product());
        match ordered.layout().reshape(Layout::contiguous(&shape, 1)?) {
            Some(merged) => {
                let indices = self.weighted_sum(beside, &Layout::contiguous(&sizes, 1)?.strides)?;
                Ok(Flat { base: ordered.with_layout(merged), axis, indices })
            }
            None => self.element_by_element(beside, &ordered, axis),
        }
    }

    /// For axes that strides cannot join: one index for each element of the result, into all the
    /// memory that the view spans. `ordered` has elements, and the arrays' axes from `axis` on.
    fn element_by_element(
        &self,
        beside: &[&Tensor],
        ordered: &Tensor,
        axis: usize,
    ) -> Result<Flat> {
        let (shape, strides, end) = (ordered.shape(), ordered.strides(), axis + self.arrays.len());
        let reaches =
            || ordered.layout().steps().map(|(size, stride)| (size as isize - 1) * stride);
        let lowest: isize = reaches().filter(|&reach| reach < 0).sum();
        let span = reaches().map(isize::unsigned_abs).sum::<usize>() + 1;
        let named = self.weighted_sum(beside, &strides[axis..end])?;
        let mut offsets = Tensor::full([], -lowest as i64, DType::Int64, named.device())?;
        for next in (0..=axis).chain(end..shape.len()) {
            let terms = match next == axis {
                true => named.clone(),
                false => {
                    let steps =
                        Tensor::arange(0, shape[next] as i64, 1, DType::Int64, named.device())?;
                    super::multiply(&steps, strides[next] as i64)?
                }
            };
            let outer = terms.shape().iter().try_fold(offsets, |outer, _| outer.expanded(-1))?;
            offsets = super::add(&outer, &terms)?;
        }
        let layout =
            Layout { offset: ordered.layout().offset + lowest, ..Layout::contiguous(&[span], 1)? };
        Ok(Flat { base: ordered.with_layout(layout), axis: 0, indices: offsets })
    }

    /// The sum of each array's positions times its weight, broadcast. It is on the host if all the arrays
    /// are. `beside` are the op's other arguments.
    fn weighted_sum(&self, beside: &[&Tensor], weights: &[isize]) -> Result<Tensor> {
        broadcast_all(self.arrays.iter().map(|(_, array)| array.shape()))?;
        let (mut device, mut terms) = (Device::CPU, Vec::new());
        for ((axis, array), &weight) in self.arrays.iter().zip(weights) {
            if ![Device::CPU, self.view.device()].contains(&array.device()) {
                let (found, wanted) = (array.device(), self.view.device());
                bail!(DeviceMismatch, "the indices are on {found}, but the tensor on {wanted}");
            }
            device = if array.device() == Device::CPU { device } else { array.device() };
            let size = self.view.shape()[*axis];
            // In the sum, a bad index would name another element.
            let check =
                Check { can_be_late: false, ..Check::of_indices(Op::Take.name(), *axis, size) };
            terms.push((check.checked(array, beside)?.remainder(size.max(1))? * weight as i64)?);
        }
        let zero = Tensor::zeros([], DType::Int64, device)?;
        terms.iter().try_fold(zero, |sum, term| sum + term.moved(device)?)
    }

    /// Writes a value that is the same for every true element of `mask`, which needs no wait, and says
    /// whether `value` was one.
    fn write_masked(&self, axis: usize, mask: &Tensor, value: Operand<'_>) -> Result<bool> {
        let view = &self.view;
        check_mask(view, axis, mask)?;
        let after = &view.shape()[axis + mask.ndim()..];
        let mask = if mask.overlaps(view) { mask.copy()? } else { mask.clone() };
        let mask = after.iter().try_fold(mask, |mask, _| mask.expanded(-1))?;
        let fitting;
        let value = match value.resolve(None)? {
            Resolved::Number(number) => Operand::number(number.cast_to(view.dtype())?),
            Resolved::Tensor(values) => match fitted(&detached_from(view, values)?, after) {
                Ok(values) => {
                    fitting = values;
                    Operand::from(&fitting)
                }
                Err(_) => return Ok(false),
            },
        };
        run_where(&mask, value, view.into(), Some(view)).and(Ok(true))
    }
}

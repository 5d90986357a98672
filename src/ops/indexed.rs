//! Indexing by arrays, as NumPy does it, in terms of `take`, `put` and `where`.

use super::assign::{detached_from, fitted, put};
use super::index::{TakeOptions, positions, run_take};
use super::operand::{Operand, Resolved};
use super::ternary::run_where;
use crate::error::bail;
use crate::graph::Graph;
use crate::tensor::layout::{Layout, Tuple, broadcast_all};
use crate::{DType, Device, Result, Tensor};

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
        let Flat { base, axis, indices } = self.flatten(None)?;
        run_take(&base, &indices, TakeOptions::default().axis(axis as isize), None)
    }

    pub fn write(&self, value: Operand<'_>) -> Result<()> {
        if let [(axis, mask)] = &self.arrays[..]
            && mask.dtype() == DType::Bool
        {
            return self.write_masked(*axis, mask, value);
        }
        let given =
            value.resolve(None)?.tensor().filter(|given| given.device() == self.view.device());
        let Flat { base, axis, indices } = self.flatten(given)?;
        // The base may not show that the view overlaps itself.
        self.view.view().check_writable("out", base.device() == Device::CPU)?;
        put(&base, &indices, value, axis as isize)
    }

    /// `values` are those that are to be written, if any.
    fn flatten(&self, values: Option<&Tensor>) -> Result<Flat> {
        if self.arrays.iter().any(|(_, array)| array.dtype() == DType::Bool) {
            bail!(DType, "indexing by a mask gives a shape that depends on its values; use where");
        }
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
        // Nothing runs this graph. It knows the arguments, beside which the arrays are read.
        let graph = &mut Graph::new(None);
        for argument in [&self.view].into_iter().chain(values) {
            graph.input_as_it_is(argument)?;
        }
        let mut shape = ordered.shape().to_vec();
        let sizes: Vec<_> = shape.drain(axis..axis + self.arrays.len()).collect();
        shape.insert(axis, sizes.iter().product());
        match ordered.layout().reshape(Layout::contiguous(&shape, 1)?) {
            Some(merged) => {
                let indices = self.weighted_sum(graph, &Layout::contiguous(&sizes, 1)?.strides)?;
                Ok(Flat { base: ordered.with_layout(merged), axis, indices })
            }
            None => self.element_by_element(graph, &ordered, axis),
        }
    }

    /// For axes that strides cannot join: one index for each element of the result, into all the
    /// memory that the view spans. `ordered` has elements, and the arrays' axes from `axis` on.
    fn element_by_element(
        &self,
        graph: &mut Graph<'_>,
        ordered: &Tensor,
        axis: usize,
    ) -> Result<Flat> {
        let (shape, strides, end) = (ordered.shape(), ordered.strides(), axis + self.arrays.len());
        let reaches =
            || ordered.layout().steps().map(|(size, stride)| (size as isize - 1) * stride);
        let lowest: isize = reaches().filter(|&reach| reach < 0).sum();
        let span = reaches().map(isize::unsigned_abs).sum::<usize>() + 1;
        let mut offsets = Tensor::from_vec(vec![-lowest as i64], [])?;
        for next in (0..=axis).chain(end..shape.len()) {
            let terms = match next == axis {
                true => self.weighted_sum(graph, &strides[axis..end])?,
                false => {
                    let steps =
                        Tensor::arange(0, shape[next] as i64, 1, DType::Int64, Device::CPU)?;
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

    /// The sum of each array's positions times its weight, broadcast, on the host.
    fn weighted_sum(&self, graph: &mut Graph<'_>, weights: &[isize]) -> Result<Tensor> {
        broadcast_all(self.arrays.iter().map(|(_, array)| array.shape()))?;
        let mut sum = Tensor::from_vec(vec![0_i64], [])?;
        for ((axis, array), &weight) in self.arrays.iter().zip(weights) {
            if ![Device::CPU, self.view.device()].contains(&array.device()) {
                let (found, wanted) = (array.device(), self.view.device());
                bail!(DeviceMismatch, "the indices are on {found}, but the tensor on {wanted}");
            }
            let checked = Tensor::from_vec(
                positions(graph, array, *axis, self.view.shape()[*axis])?,
                array.shape(),
            )?;
            sum = super::add(&sum, &super::multiply(&checked, weight as i64)?)?;
        }
        Ok(sum)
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
            Resolved::Number(number) => Operand::number(number.cast_to(view.dtype())?),
            Resolved::Tensor(values) => match fitted(&detached_from(view, values)?, after) {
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

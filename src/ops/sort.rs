//! Ops that put a row's values in order.

use super::dtypes::common_dtype;
use super::launch::Launch;
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Dims, Tuple, resolve_axis};
use crate::{DType, Result, Tensor};

axis_options! {
    /// The options of [`top_k`].
    TopKOptions, default -1
}

/// The options of [`sort`] and [`argsort`].
#[derive(Clone, Copy, Debug)]
pub struct SortOptions {
    axis: isize,
    descending: bool,
}

impl Default for SortOptions {
    fn default() -> Self {
        Self { axis: -1, descending: false }
    }
}

impl SortOptions {
    /// Sorts along this axis, rather than the last. A negative one counts from the end.
    #[must_use]
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Whether the largest value comes first.
    #[must_use]
    pub fn descending(self, descending: bool) -> Self {
        Self { descending, ..self }
    }
}

ops! {
    /// The values in order along an axis, with NaN as the largest. Equal values keep their order.
    fn sort(x: &'a Tensor, options: SortOptions) = |out| run_sort(x, options, false, out);
    /// The int64 positions that [`sort`] takes its values from.
    fn argsort(x: &'a Tensor, options: SortOptions) = |out| run_sort(x, options, true, out);
}

pub(crate) fn run_sort(
    x: &Tensor,
    SortOptions { axis, descending }: SortOptions,
    positions: bool,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(if positions { "argsort" } else { Op::Sort.name() }, || {
        let dtype = common_dtype(Op::Sort, x, &[])?;
        let options =
            Options { descending, positions, ..Options::along(resolve_axis(axis, x.shape())?) };
        let inputs = [x];
        let launch = Launch::new(&inputs)?;
        let out = launch.output(out, x.shape(), if positions { DType::Int64 } else { dtype })?;
        // SAFETY: the output has the shape of `x`, and the dtype that `positions` says.
        unsafe { launch.builtin(Op::Sort, options, &inputs, &[&out]) }?;
        Ok(out)
    })
}

/// The `k` largest floats along the last axis by default, largest first, and their int64 positions.
/// NaN is the largest of all, and equal values come in the order of their positions.
pub fn top_k(x: &Tensor, k: usize, options: TopKOptions) -> Result<(Tensor, Tensor)> {
    named(Op::TopK.name(), || {
        let dtype = common_dtype(Op::TopK, x, &[])?;
        let axis = resolve_axis(options.axis, x.shape())?;
        let mut shape = Dims::from_slice(x.shape());
        if k > shape[axis] {
            bail!(
                InvalidArgument,
                "k is {k}, but axis {axis} of shape {} is shorter",
                Tuple(&shape)
            );
        }
        shape[axis] = k;
        let inputs = [x];
        let launch = Launch::new(&inputs)?;
        let values = launch.output(None, &shape, dtype)?;
        let indices = launch.output(None, &shape, DType::Int64)?;
        let options = Options { descending: true, ..Options::along(axis) };
        // SAFETY: both outputs have the shape of `x`, with no more than it has along the axis.
        unsafe { launch.builtin(Op::TopK, options, &inputs, &[&values, &indices]) }?;
        Ok((values, indices))
    })
}

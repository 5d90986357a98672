//! Ops that put a row's values in order.

use super::dtypes::common_dtype;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Graph, execute, node, run_op};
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
    run_op(if positions { "argsort" } else { Op::Sort.name() }, out, |graph| {
        let dtype = common_dtype(Op::Sort, x, &[])?;
        let axis = resolve_axis(axis, x.shape())?;
        let input = graph.input(x)?;
        let out = graph.output(x.shape(), if positions { DType::Int64 } else { dtype })?;
        let (values, positions) = if positions { (None, Some(out)) } else { (Some(out), None) };
        // SAFETY: the one output has the shape of `x`, and the dtype of its field.
        unsafe {
            graph.push(Op::Sort, node::Sort { x: input, values, positions, axis, descending })
        };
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
        let mut graph = Graph::new(None);
        let x = graph.input(x)?;
        let values = graph.temporary(&shape, dtype)?;
        let positions = graph.temporary(&shape, DType::Int64)?;
        // SAFETY: both outputs have the shape of `x`, with no more than it has along the axis.
        unsafe { graph.push(Op::TopK, node::TopK { x, values, positions, axis }) };
        execute(&mut graph)?;
        Ok((graph.take_tensor(values)?, graph.take_tensor(positions)?))
    })
}

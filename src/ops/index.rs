//! Ops that take or give positions.

use super::dtypes::common_dtype;
use super::launch::Launch;
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Dims, Tuple, resolve_axis};
use crate::{DType, Result, Tensor};

axis_options! {
    /// The options of [`take`].
    TakeOptions, default 0
}

axis_options! {
    /// The options of [`top_k`].
    TopKOptions, default -1
}

ops! {
    /// The slices of `x` at `indices`, along the first axis by default, which gives way to the axes
    /// of `indices`. Those are int32 or int64, and negative ones count from the end.
    fn take(x: &'a Tensor, indices: &'a Tensor, options: TakeOptions) = |out| run_take(x, indices, options, out);
}

pub(crate) fn run_take(
    x: &Tensor,
    indices: &Tensor,
    options: TakeOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::Take.name(), || {
        if !indices.dtype().is_index() {
            bail!(DType, "indices must be int32 or int64, not {}", indices.dtype());
        }
        let axis = resolve_axis(options.axis, x.shape())?;
        let shape = [&x.shape()[..axis], indices.shape(), &x.shape()[axis + 1..]].concat();
        let inputs = [x, indices];
        let launch = Launch::new(&inputs)?;
        let out = launch.output(out, &shape, x.dtype())?;
        // SAFETY: the shapes and dtypes agree, and the kernel checks each index as it reads it.
        unsafe { launch.builtin(Op::Take, Options::along(axis), &inputs, &[&out]) }?;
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
        // SAFETY: both outputs have the shape of `x`, with no more than it has along the axis.
        unsafe { launch.builtin(Op::TopK, Options::along(axis), &inputs, &[&values, &indices]) }?;
        Ok((values, indices))
    })
}

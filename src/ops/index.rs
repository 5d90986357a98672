//! Ops that take or give positions.

use super::dtypes::common_dtype;
use super::launch::Launch;
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Dims, Tuple, resolve_axis};
use crate::{DType, Device, Result, Tensor};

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
    ///
    /// With indices on a GPU it waits, to report a bad one. They may be on the CPU instead, where
    /// they are checked, and then it does not wait.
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
        let from_host = indices.device() == Device::CPU && x.device() != Device::CPU;
        let given = [x, indices];
        let launch = Launch::new(&given[..if from_host { 1 } else { 2 }])?;
        let out = launch.output(out, &shape, x.dtype())?;
        let indices = match from_host {
            true => &launch.upload(checked(indices, axis, x.shape()[axis])?, indices.shape())?,
            false => indices,
        };
        let options = Options { indices_checked: from_host, ..Options::along(axis) };
        // SAFETY: the shapes and dtypes agree. The indices are either our own checked copy, or are
        // checked by the kernel as it reads them.
        unsafe { launch.builtin(Op::Take, options, &[x, indices], &[&out]) }?;
        Ok(out)
    })
}

/// A copy of host indices, all of which are in range for an axis of `size`.
fn checked(indices: &Tensor, axis: usize, size: usize) -> Result<Vec<i64>> {
    let values = indices.astype(DType::Int64)?.to_vec::<i64>()?;
    if let Some(bad) = values.iter().find(|index| !(-(size as i64)..size as i64).contains(index)) {
        bail!(Index, "index {bad} is out of range for axis {axis}, whose size is {size}");
    }
    Ok(values)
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

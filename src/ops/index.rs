//! `take`, and the indices that it shares with `put`.

use std::borrow::Cow;

use super::launch::Launch;
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::resolve_axis;
use crate::{DType, Device, Result, Tensor};

axis_options! {
    /// The options of [`take`].
    TakeOptions, default 0
}

impl TakeOptions {
    pub(super) fn axis_of(self, shape: &[usize]) -> Result<usize> {
        resolve_axis(self.axis, shape)
    }
}

ops! {
    /// The slices of `x` at `indices`, along the first axis by default, which gives way to the axes
    /// of `indices`. Those are integers, and negative ones count from the end.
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
        check_dtype(indices)?;
        let axis = options.axis_of(x.shape())?;
        let from_host = indices.device() == Device::CPU && x.device() != Device::CPU;
        let given = [x, indices];
        let launch = Launch::new(&given[..if from_host { 1 } else { 2 }])?;
        if !from_host {
            launch.check_can_wait(out)?;
        }
        let out = launch.output(out, &shape_of_slices(x, indices, axis), x.dtype())?;
        let size = x.shape()[axis];
        let indices = match from_host {
            true => Cow::Owned(launch.upload(positions(indices, axis, size)?, indices.shape())?),
            false => widened(indices, axis, size)?,
        };
        let options = Options { indices_checked: from_host, ..Options::along(axis) };
        // SAFETY: the shapes and dtypes agree. The indices are either our own checked copy, or are
        // checked by the kernel as it reads them.
        unsafe { launch.builtin(Op::Take, options, &[x, &indices], &[&out]) }?;
        Ok(out)
    })
}

pub(super) fn shape_of_slices(x: &Tensor, indices: &Tensor, axis: usize) -> Vec<usize> {
    [&x.shape()[..axis], indices.shape(), &x.shape()[axis + 1..]].concat()
}

fn check_dtype(indices: &Tensor) -> Result<()> {
    if !indices.dtype().is_integer() {
        bail!(DType, "indices must be int32 or int64, or other integers, not {}", indices.dtype());
    }
    Ok(())
}

/// The indices as int32 or int64, which are what kernels read.
fn widened(indices: &Tensor, axis: usize, size: usize) -> Result<Cow<'_, Tensor>> {
    Ok(match indices.dtype() {
        DType::Int32 | DType::Int64 => Cow::Borrowed(indices),
        DType::UInt32 => Cow::Owned(indices.astype(DType::Int64)?),
        DType::UInt64 => {
            // The largest would wrap to negative ones, which count from the end.
            if indices.numel() > 0 {
                positions(&super::max(indices, Default::default())?, axis, size)?;
            }
            Cow::Owned(indices.bitcast(DType::Int64))
        }
        _ => Cow::Owned(indices.astype(DType::Int32)?),
    })
}

/// The position that each index names along an axis of `size`, on the host. It waits for indices
/// that are on a GPU.
pub(super) fn positions(indices: &Tensor, axis: usize, size: usize) -> Result<Vec<i64>> {
    check_dtype(indices)?;
    let mut values = indices.to(Device::CPU)?.astype(DType::Int64)?.to_vec::<i64>()?;
    let unsigned = indices.dtype() == DType::UInt64;
    let allowed = if unsigned { 0 } else { -(size as i64) }..size as i64;
    for value in &mut values {
        if !allowed.contains(value) {
            let index = if unsigned { i128::from(*value as u64) } else { i128::from(*value) };
            bail!(Index, "index {index} is out of range for axis {axis}, whose size is {size}");
        }
        *value += if *value < 0 { size as i64 } else { 0 };
    }
    Ok(values)
}

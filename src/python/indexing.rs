//! `tensor[...]`, by NumPy's basic indexing.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple};

use super::Object;
use super::arguments::{integer, is_array, wrong_type};
use super::errors::{Expected, explain};
use crate::error::bail;
use crate::tensor::layout::{MAX_DIMS, Tuple};
use crate::{ErrorKind, Tensor};

fn slice(tensor: &Tensor, axis: usize, key: &Bound<'_, PySlice>) -> PyResult<Tensor> {
    let found = key.indices(tensor.shape()[axis] as isize).map_err(|error| {
        explain(key.py(), error, ErrorKind::InvalidArgument, "cannot index by the slice")
    })?;
    let range = match found.slicelength {
        0 => 0..0,
        _ if found.step > 0 => found.start..found.stop,
        _ => found.stop + 1..found.start + 1,
    };
    Ok(tensor.slice(axis as isize, range.start as usize..range.end as usize, found.step)?)
}

pub(super) fn index(tensor: &Tensor, key: &Object<'_>) -> PyResult<Tensor> {
    let items: Vec<_> =
        key.cast::<PyTuple>().map_or_else(|_| vec![key.clone()], |t| t.iter().collect());
    let ellipses = items.iter().filter(|item| item.is_instance_of::<PyEllipsis>()).count();
    let used = items.iter().filter(|item| !item.is_none()).count() - ellipses;
    if ellipses > 1 {
        bail!(Index, "an index can have one ellipsis, not {ellipses}");
    }
    let Some(skipped) = tensor.shape().len().checked_sub(used) else {
        bail!(Index, "{used} indices are too many for shape {}", Tuple(tensor.shape()));
    };
    let (mut view, mut axis) = (tensor.clone(), 0);
    for item in &items {
        if item.is_instance_of::<PyEllipsis>() {
            axis += skipped;
        } else if item.is_none() {
            if view.shape().len() == MAX_DIMS {
                bail!(Shape, "a new axis would pass the limit of {MAX_DIMS}");
            }
            (view, axis) = (view.with_new_axis(axis), axis + 1);
        } else if let Ok(key) = item.cast::<PySlice>() {
            (view, axis) = (slice(&view, axis, key)?, axis + 1);
        } else if !item.is_instance_of::<PyBool>()
            && (item.is_instance_of::<PyInt>()
                || (!is_array(item)?
                    && item.extract::<isize>().unless_refused(key.py())?.is_some()))
        {
            view = view.at(axis as isize, integer("an index", item)?)?;
        } else {
            return Err(wrong_type(
                "an index",
                "an integer, a slice, None or ... (see take)",
                item,
            ));
        }
    }
    Ok(view)
}

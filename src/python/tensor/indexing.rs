//! `tensor[key]` and `tensor[key] = value`, by NumPy's rules.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple};

use super::numbers::{from_numbers, number_for};
use super::operands::{Argument, Work, compute, try_array, work_of};
use crate::error::{bail, named};
use crate::ops::{Operand, assign, indexed};
use crate::python::Object;
use crate::python::arguments::{integer, is_array, is_sequence, wrong_type};
use crate::python::errors::{Expected, explain};
use crate::tensor::layout::Tuple;
use crate::{DType, Device, ErrorKind, Tensor};

const ASSIGNMENT: &str = "item assignment";

/// One part of a key.
enum Item<'py> {
    Ellipsis,
    NewAxis,
    Slice(Bound<'py, PySlice>),
    Integer(isize),
    /// Of integers, or a mask.
    Array(Tensor),
}

impl<'py> Item<'py> {
    /// A mask on the host, like indices there, serves a tensor on any `device`.
    fn read(item: Object<'py>, device: Device) -> PyResult<Self> {
        if item.is_instance_of::<PyEllipsis>() {
            Ok(Self::Ellipsis)
        } else if item.is_none() {
            Ok(Self::NewAxis)
        } else if let Ok(key) = item.cast::<PySlice>() {
            Ok(Self::Slice(key.clone()))
        } else if !item.is_instance_of::<PyBool>()
            && (item.is_instance_of::<PyInt>()
                || (!is_array(&item)?
                    && item.extract::<isize>().unless_refused(item.py())?.is_some()))
        {
            Ok(Self::Integer(integer("an index", &item)?))
        } else {
            match try_indices("an index", &item)? {
                Some(mask) if mask.dtype() == DType::Bool && mask.device() == Device::CPU => {
                    Ok(Self::Array(mask.to(device)?))
                }
                Some(array) => Ok(Self::Array(array.into_owned())),
                None => Err(wrong_type(
                    "an index",
                    "an integer, a slice, None, ... or an array of integers",
                    &item,
                )),
            }
        }
    }

    /// How many of the tensor's axes it is for.
    fn axes(&self) -> usize {
        match self {
            Self::Ellipsis | Self::NewAxis => 0,
            Self::Array(mask) if mask.dtype() == DType::Bool => mask.ndim(),
            _ => 1,
        }
    }
}

/// An array, or nested lists as one.
pub(crate) fn try_indices<'a>(
    op: &str,
    object: &'a Object<'_>,
) -> PyResult<Option<Cow<'a, Tensor>>> {
    if !is_sequence(object) {
        return try_array(op, object);
    }
    let list = from_numbers(op, object, None)?;
    Ok(Some(Cow::Owned(if list.numel() == 0 { list.astype(DType::Int64)? } else { list })))
}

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

/// Applies all of `key` but its arrays.
fn resolve(tensor: &Tensor, key: &Object<'_>) -> PyResult<indexed::Key> {
    let objects: Vec<_> =
        key.cast::<PyTuple>().map_or_else(|_| vec![key.clone()], |t| t.iter().collect());
    let items = objects.into_iter().map(|item| Item::read(item, tensor.device()));
    let items: Vec<_> = items.collect::<PyResult<_>>()?;
    let ellipses = items.iter().filter(|item| matches!(item, Item::Ellipsis)).count();
    if ellipses > 1 {
        bail!(Index, "an index can have one ellipsis, not {ellipses}");
    }
    let used: usize = items.iter().map(Item::axes).sum();
    let Some(skipped) = tensor.ndim().checked_sub(used) else {
        bail!(Index, "{used} indices are too many for shape {}", Tuple(tensor.shape()));
    };
    // Beside an array, NumPy counts an integer as one too.
    let picks = |item: &&Item<'_>| matches!(item, Item::Integer(_) | Item::Array(_));
    let apart =
        items.iter().skip_while(|item| !picks(item)).skip_while(picks).any(|item| picks(&item));

    let (mut view, mut axis, mut arrays) = (tensor.clone(), 0, Vec::new());
    for item in items {
        let axes = item.axes();
        match item {
            Item::Ellipsis => axis += skipped,
            Item::NewAxis => (view, axis) = (view.expanded(axis as isize)?, axis + 1),
            Item::Slice(key) => (view, axis) = (slice(&view, axis, &key)?, axis + 1),
            Item::Integer(index) => view = view.at(axis as isize, index)?,
            // A mask with no axes is for a new one.
            Item::Array(mask) if axes == 0 => {
                arrays.push((axis, mask.reshape(1)?));
                (view, axis) = (view.expanded(axis as isize)?, axis + 1);
            }
            Item::Array(array) => {
                arrays.push((axis, array));
                axis += axes;
            }
        }
    }
    Ok(indexed::Key { view, arrays, apart })
}

fn work_of_key(key: &indexed::Key) -> Work {
    let sizes = key.arrays.iter().map(|(_, array)| array.numel().max(1));
    Work::on(key.view.device(), sizes.fold(work_of(&[key.view.shape()]), usize::saturating_mul))
}

pub(crate) fn get(tensor: &Tensor, key: &Object<'_>) -> PyResult<Tensor> {
    match resolve(tensor, key)? {
        basic if basic.arrays.is_empty() => Ok(basic.view),
        resolved => compute(key.py(), work_of_key(&resolved), || resolved.read()),
    }
}

pub(crate) fn set(tensor: &Tensor, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
    let (py, key, dtype) = (key.py(), resolve(tensor, key)?, tensor.dtype());
    let value = match number_for(ASSIGNMENT, value, Some(dtype))? {
        Some(number) => Argument::Number(number),
        None if is_sequence(value) => {
            let list = from_numbers(ASSIGNMENT, value, Some(dtype))?;
            Argument::Array(Cow::Owned(py.detach(|| list.to(tensor.device()))?))
        }
        None => Argument::new(ASSIGNMENT, value)?,
    };
    let write = |value: Operand<'_>| match key.arrays.is_empty() {
        true => assign::assign(&key.view, value),
        false => key.write(value),
    };
    compute(py, work_of_key(&key), || named(ASSIGNMENT, || write(value.operand())))
}

//! The functions that join tensors, or give them another shape.

use std::borrow::Cow;

use pyo3::prelude::*;

use super::ops::{Axis, Optional};
use crate::Tensor;
use crate::ops::join::{run_concat, run_stack};
use crate::ops::{ConcatOptions, StackOptions};
use crate::python::Object;
use crate::python::arguments::{integer, integers, is_sequence, sizes, wrong_type};
use crate::python::tensor::PyTensor;
use crate::python::tensor::operands::{Work, array, call, lasting_array};

/// Calls `join` on the arrays of a list.
fn joining<'py>(
    op: &str,
    arrays: &Object<'py>,
    out: Optional<'_, 'py>,
    join: impl FnOnce(&[&Tensor], Option<&Tensor>) -> crate::Result<Tensor> + Send,
) -> PyResult<Object<'py>> {
    if !is_sequence(arrays) {
        return Err(wrong_type(&format!("{op}: arrays"), "a list or a tuple", arrays));
    }
    let objects: Vec<_> = arrays.try_iter()?.collect::<PyResult<_>>()?;
    let tensors: Vec<_> =
        objects.iter().map(|object| array(op, "each item", object)).collect::<PyResult<_>>()?;
    let tensors: Vec<&Tensor> = tensors.iter().map(Cow::as_ref).collect();
    let count = tensors.iter().fold(0, |count: usize, tensor| count.saturating_add(tensor.numel()));
    let work = tensors.first().map_or(Work::Short, |first| Work::on(first.device(), count));
    call(arrays.py(), op, work, out, |out| join(&tensors, out))
}

/// The arrays one after another along ``axis``, or flattened if that is None.
#[pyfunction]
#[pyo3(signature = (arrays, /, *, axis=Axis(None), out=None), text_signature = "(arrays, /, *, axis=0, out=None)")]
pub(super) fn concat<'py>(
    arrays: &Object<'py>,
    axis: Axis<'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    if axis.0.as_ref().is_some_and(PyAnyMethods::is_none) {
        return joining("concat", arrays, out, |tensors, out| {
            let flat = tensors.iter().map(|tensor| tensor.reshape(tensor.numel()));
            run_concat(
                &Vec::from_iter(&flat.collect::<crate::Result<Vec<_>>>()?),
                ConcatOptions::default(),
                out,
            )
        });
    }
    let options = axis.options("concat: axis", ConcatOptions::axis)?;
    joining("concat", arrays, out, |tensors, out| run_concat(tensors, options, out))
}

/// Arrays of one shape along a new axis.
#[pyfunction]
#[pyo3(signature = (arrays, /, *, axis=Axis(None), out=None), text_signature = "(arrays, /, *, axis=0, out=None)")]
pub(super) fn stack<'py>(
    arrays: &Object<'py>,
    axis: Axis<'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let options = axis.options("stack: axis", StackOptions::axis)?;
    joining("stack", arrays, out, |tensors, out| run_stack(tensors, options, out))
}

/// The array that a view will be of.
fn base(op: &str, x: &Object<'_>) -> PyResult<Tensor> {
    let wanted = "a Tensor or another DLPack array (see asarray)";
    lasting_array(op, x)?.ok_or_else(|| wrong_type(&format!("{op}: x"), wanted, x))
}

/// A view that repeats the elements to fill ``shape``. If it does repeat them, it is read-only,
/// and so is any view of it.
#[pyfunction]
#[pyo3(signature = (x, /, shape))]
pub(super) fn broadcast_to(x: &Object<'_>, shape: &Object<'_>) -> PyResult<PyTensor> {
    Ok(base("broadcast_to", x)?.broadcast_to(&sizes("broadcast_to", shape)?)?.into())
}

/// A view with a new axis of size one, which is number ``axis`` of the result.
#[pyfunction]
#[pyo3(signature = (x, /, axis=Axis(None)), text_signature = "(x, /, axis=0)")]
pub(super) fn expand_dims(x: &Object<'_>, axis: Axis<'_>) -> PyResult<PyTensor> {
    let axis = axis.0.map_or(Ok(0), |axis| integer("expand_dims: axis", &axis))?;
    Ok(base("expand_dims", x)?.expand_dims(axis)?.into())
}

/// A view without one axis or several, each of which has size one.
#[pyfunction]
#[pyo3(signature = (x, /, axis))]
pub(super) fn squeeze(x: &Object<'_>, axis: &Object<'_>) -> PyResult<PyTensor> {
    Ok(base("squeeze", x)?.squeeze(&integers("squeeze: axis", axis)?)?.into())
}

//! The functions that join tensors, or give them another shape.

use std::borrow::Cow;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::ops::{Axis, Optional};
use crate::Tensor;
use crate::error::{bail, named};
use crate::ops::join::{run_concat, run_stack};
use crate::ops::{ConcatOptions, StackOptions};
use crate::python::Object;
use crate::python::arguments::{integers, is_sequence, sizes, wrong_type};
use crate::python::tensor::PyTensor;
use crate::python::tensor::operands::{Work, array, call, compute, lasting_array};
use crate::text::Quoted;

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
fn concat<'py>(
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
fn stack<'py>(
    arrays: &Object<'py>,
    axis: Axis<'py>,
    out: Optional<'_, 'py>,
) -> PyResult<Object<'py>> {
    let options = axis.options("stack: axis", StackOptions::axis)?;
    joining("stack", arrays, out, |tensors, out| run_stack(tensors, options, out))
}

/// The array that a view will be of.
pub(super) fn base(op: &str, x: &Object<'_>) -> PyResult<Tensor> {
    let wanted = "a Tensor or another DLPack array (see asarray)";
    lasting_array(op, x)?.ok_or_else(|| wrong_type(&format!("{op}: x"), wanted, x))
}

/// A view that repeats the elements to fill ``shape``. If it does repeat them, it is read-only,
/// and so is any view of it.
#[pyfunction]
#[pyo3(signature = (x, /, shape))]
fn broadcast_to(x: &Object<'_>, shape: &Object<'_>) -> PyResult<PyTensor> {
    Ok(base("broadcast_to", x)?.broadcast_to(&sizes("broadcast_to", shape)?)?.into())
}

/// A view with a new axis of size one, or several, which have these numbers in the result.
#[pyfunction]
#[pyo3(signature = (x, /, axis=Axis(None)), text_signature = "(x, /, axis=0)")]
fn expand_dims(x: &Object<'_>, axis: Axis<'_>) -> PyResult<PyTensor> {
    let axes = axis.0.map_or(Ok(vec![0]), |axis| integers("expand_dims: axis", &axis))?;
    let x = base("expand_dims", x)?;
    if let [only] = axes[..] {
        return Ok(x.expand_dims(only)?.into());
    }
    let wide = axes.iter().try_fold(x, |x, _| x.expand_dims(0))?;
    Ok(named("expand_dims", || wide.moveaxis(Vec::from_iter(0..axes.len() as isize), &axes))?
        .into())
}

/// A view without one axis or several, each of which has size one.
#[pyfunction]
#[pyo3(signature = (x, /, axis))]
fn squeeze(x: &Object<'_>, axis: &Object<'_>) -> PyResult<PyTensor> {
    Ok(base("squeeze", x)?.squeeze(&integers("squeeze: axis", axis)?)?.into())
}

/// ``x`` in another shape, in which one size may be -1.
///
/// It is a view where strides allow one, unless ``copy`` is True. If that is False, a copy is an error.
#[pyfunction]
#[pyo3(signature = (x, /, shape, *, copy=None))]
fn reshape(x: &Object<'_>, shape: &Object<'_>, copy: Option<bool>) -> PyResult<PyTensor> {
    let (py, x, sizes) = (x.py(), base("reshape", x)?, integers("reshape: a size", shape)?);
    let reshaped = compute(py, Work::of(&x), || match copy {
        Some(true) => x.copy()?.reshape(&sizes),
        _ => x.reshape(&sizes),
    })?;
    if copy == Some(false) && x.numel() > 0 && !reshaped.overlaps(&x) {
        bail!(InvalidArgument, "reshape: copy is False, but the strides of x allow no such view");
    }
    Ok(reshaped.into())
}

/// A view with its axes in the given order.
#[pyfunction]
#[pyo3(signature = (x, /, axes))]
fn permute_dims(x: &Object<'_>, axes: &Object<'_>) -> PyResult<PyTensor> {
    Ok(base("permute_dims", x)?.permute(&integers("permute_dims: an axis", axes)?)?.into())
}

/// A view in which the last two axes have changed places.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn matrix_transpose(x: &Object<'_>) -> PyResult<PyTensor> {
    Ok(base("matrix_transpose", x)?.t()?.into())
}

/// A view with each axis of ``source`` at its place in ``destination``. The others keep their order.
#[pyfunction]
#[pyo3(signature = (x, source, destination, /))]
fn moveaxis(x: &Object<'_>, source: &Object<'_>, destination: &Object<'_>) -> PyResult<PyTensor> {
    let (from, to) =
        (integers("moveaxis: source", source)?, integers("moveaxis: destination", destination)?);
    Ok(base("moveaxis", x)?.moveaxis(&from, &to)?.into())
}

/// A view in which some axes, or all, run backwards.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=None))]
fn flip(x: &Object<'_>, axis: Optional<'_, '_>) -> PyResult<PyTensor> {
    let x = base("flip", x)?;
    let axes =
        axis.map_or(Ok(Vec::from_iter(0..x.ndim() as isize)), |axis| integers("flip: axis", axis))?;
    Ok(x.flip(&axes)?.into())
}

pub(super) fn tuple_of(py: Python<'_>, tensors: Vec<Tensor>) -> PyResult<Bound<'_, PyTuple>> {
    PyTuple::new(py, tensors.into_iter().map(PyTensor::from))
}

fn bases(op: &str, arrays: &Bound<'_, PyTuple>) -> PyResult<Vec<Tensor>> {
    arrays.iter().map(|x| base(op, &x)).collect()
}

/// A view of each position along ``axis``, without that axis.
#[pyfunction]
#[pyo3(signature = (x, /, *, axis=Axis(None)), text_signature = "(x, /, *, axis=0)")]
fn unstack<'py>(x: &Object<'py>, axis: Axis<'py>) -> PyResult<Bound<'py, PyTuple>> {
    tuple_of(x.py(), base("unstack", x)?.unstack(axis.or("unstack: axis", 0)?)?)
}

/// Each array as a view of the shape that all of them broadcast to.
#[pyfunction]
#[pyo3(signature = (*arrays))]
fn broadcast_arrays<'py>(arrays: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyTuple>> {
    tuple_of(arrays.py(), Tensor::broadcast_arrays(bases("broadcast_arrays", arrays)?)?)
}

/// The shape that all of these broadcast to.
#[pyfunction]
#[pyo3(signature = (*shapes))]
fn broadcast_shapes<'py>(shapes: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyTuple>> {
    let all = shapes
        .iter()
        .map(|shape| sizes("broadcast_shapes", &shape))
        .collect::<PyResult<Vec<_>>>()?;
    PyTuple::new(shapes.py(), Tensor::broadcast_shapes(all)?)
}

/// Each vector as a read-only view of the grid that has one axis for each of them.
///
/// With ``"ij"`` the axes are in the vectors' order, and with ``"xy"`` the first two change places.
#[pyfunction]
#[pyo3(signature = (*arrays, indexing="xy"))]
fn meshgrid<'py>(arrays: &Bound<'py, PyTuple>, indexing: &str) -> PyResult<Bound<'py, PyTuple>> {
    let grids = Tensor::meshgrid(bases("meshgrid", arrays)?)?;
    let grids = match indexing {
        "xy" if grids.len() > 1 => {
            grids.iter().map(|grid| grid.transpose(0, 1)).collect::<crate::Result<_>>()?
        }
        "xy" | "ij" => grids,
        _ => bail!(
            InvalidArgument,
            "meshgrid: indexing is \"xy\" or \"ij\", not {}",
            Quoted(indexing)
        ),
    };
    tuple_of(arrays.py(), grids)
}

add_functions! {
    concat stack broadcast_to expand_dims squeeze reshape permute_dims matrix_transpose moveaxis flip
    unstack broadcast_arrays broadcast_shapes meshgrid
}

//! The functions that repeat, move or clear elements, or take their differences.

use pyo3::prelude::*;

use super::ops::{Axis, Optional};
use crate::ops::DiffOptions;
use crate::python::Object;
use crate::python::arguments::{count, integer, integers, sizes};
use crate::python::tensor::PyTensor;
use crate::python::tensor::operands::{Argument, Work, array, compute};
use crate::{Result, Tensor};

/// Runs a method that goes through the array `x` about once.
fn derive(
    op: &str,
    x: &Object<'_>,
    method: impl FnOnce(&Tensor) -> Result<Tensor> + Send,
) -> PyResult<PyTensor> {
    let (py, x) = (x.py(), array(op, "x", x)?);
    compute(py, Work::of(&x), || method(&x)).map(PyTensor::from)
}

/// Each element less the one before it along ``axis``, ``n`` times over, after the additions at its ends.
#[pyfunction]
#[pyo3(signature = (x, /, n=None, axis=Axis(None), *, prepend=None, append=None))]
#[pyo3(text_signature = "(x, /, n=1, axis=-1, *, prepend=None, append=None)")]
fn diff(
    x: &Object<'_>,
    n: Optional<'_, '_>,
    axis: Axis<'_>,
    prepend: Optional<'_, '_>,
    append: Optional<'_, '_>,
) -> PyResult<PyTensor> {
    let (py, x) = (x.py(), array("diff", "x", x)?);
    let (axis, n) = (axis.or("diff: axis", -1)?, n.map_or(Ok(1), |n| count("diff: n", n))?);
    let [before, after] = [prepend, append]
        .map(|end| end.map(|end| Argument::beside("diff", end, Some(&x))).transpose());
    let ends = [before?, after?];
    let result = compute(py, Work::of(&x), || {
        let [before, after] =
            ends.each_ref().map(|end| end.as_ref().map(|end| end.to_tensor_beside(&x)).transpose());
        x.diff(
            DiffOptions::default()
                .axis(axis)
                .n(n)
                .prepend(before?.as_ref())
                .append(after?.as_ref()),
        )
    });
    result.map(PyTensor::from)
}

/// The elements moved on by ``shift`` along each ``axis``, or in the flattened array, and round its ends.
#[pyfunction]
#[pyo3(signature = (x, /, shift, *, axis=None))]
fn roll(x: &Object<'_>, shift: &Object<'_>, axis: Optional<'_, '_>) -> PyResult<PyTensor> {
    let shifts = integers("roll: shift", shift)?;
    match axis.map(|axis| integers("roll: axis", axis)).transpose()? {
        Some(axes) => derive("roll", x, |x| x.roll(&shifts, &axes)),
        None => derive("roll", x, |x| x.reshape(-1)?.roll(&shifts, 0)?.reshape(x.shape())),
    }
}

/// The whole array repeated along each axis. The counts line up with the last axes.
#[pyfunction]
#[pyo3(signature = (x, repetitions, /))]
fn tile(x: &Object<'_>, repetitions: &Object<'_>) -> PyResult<PyTensor> {
    let (py, x, counts) = (x.py(), array("tile", "x", x)?, sizes("tile", repetitions)?);
    Ok(py.detach(|| x.tile(&counts))?.into())
}

/// Each slice along ``axis`` repeated, or each element of the flattened array.
///
/// ``repeats`` is a count, or one for each slice. Those decide the result's shape, so the call waits
/// for them, and cannot be recorded.
#[pyfunction]
#[pyo3(signature = (x, repeats, /, *, axis=None))]
fn repeat(x: &Object<'_>, repeats: &Object<'_>, axis: Optional<'_, '_>) -> PyResult<PyTensor> {
    let (py, x, repeats) = (x.py(), array("repeat", "x", x)?, Argument::new("repeat", repeats)?);
    let axis = axis.map(|axis| integer("repeat: axis", axis)).transpose()?;
    Ok(py.detach(|| x.repeat(repeats.operand(), axis))?.into())
}

/// Each matrix with zeros above its ``k``th diagonal, where 0 is the main one and 1 is above that.
#[pyfunction]
#[pyo3(signature = (x, /, *, k=Axis(None)), text_signature = "(x, /, *, k=0)")]
fn tril(x: &Object<'_>, k: Axis<'_>) -> PyResult<PyTensor> {
    let k = k.or("tril: k", 0)?;
    derive("tril", x, |x| x.tril(k))
}

/// Each matrix with zeros below its ``k``th diagonal, where 0 is the main one and 1 is above that.
#[pyfunction]
#[pyo3(signature = (x, /, *, k=Axis(None)), text_signature = "(x, /, *, k=0)")]
fn triu(x: &Object<'_>, k: Axis<'_>) -> PyResult<PyTensor> {
    let k = k.or("triu: k", 0)?;
    derive("triu", x, |x| x.triu(k))
}

add_functions! { diff roll tile repeat tril triu }

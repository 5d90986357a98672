//! The functions that find elements, and the different values among them.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::ops::Optional;
use super::shape::tuple_of;
use crate::error::{bail, named};
use crate::python::Object;
use crate::python::tensor::PyTensor;
use crate::python::tensor::operands::{Argument, array, optional_array};
use crate::{Result, Tensor};

/// For each axis, the positions along it of the elements that are not zero. It waits for the device.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub(super) fn nonzero<'py>(x: &Object<'py>) -> PyResult<Bound<'py, PyTuple>> {
    let (py, x) = (x.py(), array("nonzero", "x", x)?);
    tuple_of(py, py.detach(|| x.nonzero())?)
}

/// For each of ``x2``, the position at which it would keep the vector ``x1`` in order.
///
/// ``side`` is ``"left"`` or ``"right"`` of equal values. ``sorter`` has the positions that sort ``x1``.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, side="left", sorter=None))]
fn searchsorted(
    x1: &Object<'_>,
    x2: &Object<'_>,
    side: &str,
    sorter: Optional<'_, '_>,
) -> PyResult<PyTensor> {
    let (py, op) = (x1.py(), "searchsorted");
    let (x1, side, sorter) =
        (array(op, "x1", x1)?, named(op, || side.parse())?, optional_array(op, "sorter", sorter)?);
    let values = Argument::beside(op, x2, Some(&x1))?;
    let found = py.detach(|| match sorter {
        Some(order) => named(op, || x1.take(&order, 0))?.searchsorted(values.operand(), side),
        None => x1.searchsorted(values.operand(), side),
    });
    Ok(found?.into())
}

/// Whether each of ``x1`` equals any of ``x2``, or with ``invert`` none. One of them may be a number.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, *, invert=false))]
fn isin(x1: &Object<'_>, x2: &Object<'_>, invert: bool) -> PyResult<PyTensor> {
    let (py, (x, others)) = (x1.py(), Argument::pair("isin", x1, x2)?);
    let found = py.detach(|| -> Result<Tensor> {
        let found = match (x.tensor(), others.tensor()) {
            (Some(x), _) => x.isin(others.operand())?,
            (None, Some(others)) => named("isin", || others.equal(x.operand())?.any(..))?,
            (None, None) => bail!(DType, "isin: needs an array on one side"),
        };
        if invert { found.logical_not() } else { Ok(found) }
    });
    Ok(found?.into())
}

/// Each different value once, in order, with each NaN as one of its own. It waits for the device.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn unique_values(x: &Object<'_>) -> PyResult<PyTensor> {
    let (py, x) = (x.py(), array("unique_values", "x", x)?);
    Ok(py.detach(|| x.unique_values())?.into())
}

/// What `find` gives, as the package's named tuple `class`.
fn named_tuple<'py>(
    op: &str,
    class: &str,
    x: &Object<'py>,
    find: fn(&Tensor) -> Result<Vec<Tensor>>,
) -> PyResult<Object<'py>> {
    let (py, x) = (x.py(), array(op, "x", x)?);
    let fields = tuple_of(py, py.detach(|| find(&x))?)?;
    py.import("anydevice._namespace")?.call_method1(class, fields)
}

/// The ``values`` of ``unique_values``, and their ``counts``.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn unique_counts<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    named_tuple("unique_counts", "UniqueCounts", x, |x| {
        Ok(<[_; 2]>::from(x.unique_counts()?).into())
    })
}

/// The ``values`` of ``unique_values``, and the ``inverse_indices`` that give ``x`` from them.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn unique_inverse<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    named_tuple("unique_inverse", "UniqueInverse", x, |x| {
        Ok(<[_; 2]>::from(x.unique_inverse()?).into())
    })
}

/// The ``values`` of ``unique_values``, the ``indices`` of their first elements, ``inverse_indices`` and ``counts``.
#[pyfunction]
#[pyo3(signature = (x, /))]
fn unique_all<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    named_tuple("unique_all", "UniqueAll", x, |x| {
        x.unique_all().map(|all| vec![all.values, all.indices, all.inverse_indices, all.counts])
    })
}

add_functions! { nonzero searchsorted isin unique_values unique_counts unique_inverse unique_all }

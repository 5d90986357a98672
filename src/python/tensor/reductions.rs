//! The reductions, as both the module's functions and the class's methods call them.

use pyo3::prelude::*;
use pyo3::types::PyInt;

use super::PyTensor;
use super::operands::{Work, array, call, compute};
use crate::bridge::Op;
use crate::ops::{self, ReduceOptions};
use crate::python::Object;
use crate::python::arguments::integers;
use crate::{Result, Tensor};

pub(crate) fn options_of(
    name: &str,
    axis: Option<&Object<'_>>,
    keepdims: bool,
) -> PyResult<ReduceOptions> {
    let options = ReduceOptions::default().keepdims(keepdims);
    Ok(match axis {
        Some(axis) => {
            options.axes(
                &match axis.cast_exact::<PyInt>().ok().and_then(|one| one.extract().ok()) {
                    Some(one) => vec![one],
                    None => integers(&format!("{name}: axis"), axis)?,
                },
            )
        }
        None => options,
    })
}

pub(crate) fn reduce<'py>(
    op: Op,
    x: &Object<'py>,
    options: &ReduceOptions,
    out: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, x) = (x.py(), array(op.name(), "x", x)?);
    call(py, op.name(), Work::of(&x), out, |out| ops::reduce::run_reduction(op, &x, options, out))
}

/// A reduction that is made of other ops.
pub(crate) fn summarise(
    name: &str,
    method: fn(&Tensor, ReduceOptions) -> Result<Tensor>,
    x: &Object<'_>,
    options: ReduceOptions,
) -> PyResult<PyTensor> {
    let (py, x) = (x.py(), array(name, "x", x)?);
    compute(py, Work::of(&x), || method(&x, options)).map(PyTensor::from)
}

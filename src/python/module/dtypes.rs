//! The functions that say what dtypes give together, and what they hold.

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt, PyTuple, PyType};

use crate::error::{bail, named};
use crate::python::Object;
use crate::python::tensor::numbers::number;
use crate::python::tensor::own_value;
use crate::{DType, Device};

/// A dtype, or that of an array.
fn dtype_of(object: &Object<'_>) -> PyResult<DType> {
    match object.getattr_opt("dtype")? {
        Some(dtype) if !object.is_instance_of::<PyType>() => dtype.extract(),
        _ => object.extract(),
    }
}

/// The dtype of an op on these arrays, dtypes and numbers. A number counts only by its kind.
#[pyfunction]
#[pyo3(signature = (*arrays_and_dtypes))]
fn result_type<'py>(arrays_and_dtypes: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
    let (mut found, mut numbers) = (None, Vec::new());
    for item in arrays_and_dtypes {
        if item.is_instance_of::<PyFloat>() || item.is_instance_of::<PyInt>() {
            numbers.extend(number("result_type", &item)?);
        } else {
            let next = dtype_of(&item)?;
            found = Some(named("result_type", || found.unwrap_or(next).result_type(next))?);
        }
    }
    let Some(dtype) = found else {
        bail!(InvalidArgument, "result_type: needs an array or a dtype")
    };
    own_value(
        arrays_and_dtypes.py(),
        "DType",
        numbers.into_iter().fold(dtype, DType::beside).name(),
    )
}

/// Whether a dtype, or an array's, and ``to`` give ``to`` together.
#[pyfunction]
#[pyo3(signature = (from_, to, /))]
fn can_cast(from_: &Object<'_>, to: DType) -> PyResult<bool> {
    Ok(dtype_of(from_)?.can_cast(to))
}

/// The bits, epsilon, largest value and smallest normal value of a float dtype.
#[pyfunction]
fn _float_limits(dtype: DType) -> PyResult<(usize, f64, f64, f64)> {
    match dtype.finfo() {
        Some(info) => Ok((8 * dtype.itemsize(), info.eps, info.max, info.smallest_normal)),
        None => bail!(DType, "finfo: needs a float dtype, not {dtype}"),
    }
}

/// The bits, the lowest value and the highest of an integer dtype.
#[pyfunction]
fn _integer_limits(dtype: DType) -> PyResult<(usize, i64, u64)> {
    match dtype.iinfo() {
        Some(range) => Ok((8 * dtype.itemsize(), *range.start() as i64, *range.end() as u64)),
        None => bail!(DType, "iinfo: needs an integer dtype, not {dtype}"),
    }
}

#[pyfunction]
fn _holds(py: Python<'_>, device: Device, dtype: DType) -> PyResult<bool> {
    Ok(py.detach(|| crate::graph::holds(crate::runtime::open(device)?, dtype))?)
}

add_functions! { result_type can_cast _float_limits _integer_limits _holds }

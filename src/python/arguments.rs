//! Reading plain arguments, with errors of our own classes that name them.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::PyBool;

use super::errors::Expected;
use crate::{Error, ErrorKind};

/// Says that `what` must be `wanted`, and what it is instead.
pub(super) fn wrong_type(what: &str, wanted: &str, found: &Bound<'_, PyAny>) -> PyErr {
    match found.get_type().name() {
        Ok(class) => {
            let message = format!("{what} must be {wanted}, not {}", class.to_string_lossy());
            Error::new(ErrorKind::DType, message).into()
        }
        Err(error) => error,
    }
}

/// An integer, or anything else with `__index__` but a bool.
pub(super) fn integer(what: &str, value: &Bound<'_, PyAny>) -> PyResult<isize> {
    if value.is_instance_of::<PyBool>() {
        return Err(wrong_type(what, "an integer", value));
    }
    match value.extract::<isize>() {
        Err(error) if error.is_instance_of::<PyOverflowError>(value.py()) => {
            Err(Error::new(ErrorKind::Overflow, format!("{what} does not fit in 64 bits")).into())
        }
        result => {
            result.unless_refused(value.py())?.ok_or_else(|| wrong_type(what, "an integer", value))
        }
    }
}

/// An integer that is not negative.
pub(super) fn count(what: &str, value: &Bound<'_, PyAny>) -> PyResult<usize> {
    let value = integer(what, value)?;
    let negative = |_| Error::new(ErrorKind::InvalidArgument, format!("{what} cannot be {value}"));
    Ok(usize::try_from(value).map_err(negative)?)
}

/// Whether it is a list, a tuple or a range. Sets have no order, and text is not numbers.
#[cfg(feature = "runtime")]
pub(super) fn is_sequence(value: &Bound<'_, PyAny>) -> bool {
    use pyo3::types::{PyList, PyRange, PyTuple};
    value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || value.is_instance_of::<PyRange>()
}

/// Whether it is Python's bool or NumPy's.
#[cfg(feature = "runtime")]
pub(super) fn is_bool(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(matches!(value.get_type().name()?.to_cow()?.as_ref(), "bool" | "bool_"))
}

/// Whether it is a DLPack array. One with a single element may pose as a number.
#[cfg(feature = "runtime")]
pub(super) fn is_array(value: &Bound<'_, PyAny>) -> PyResult<bool> {
    use super::interop::lender::{Lender, Library};

    Ok(value.hasattr(name!(value.py(), "__dlpack__"))?
        && Lender::of(value)?.library != Library::NumPyScalar)
}

/// One integer or a sequence of them, cut off where it is too long for any tensor.
#[cfg(feature = "runtime")]
pub(super) fn integers(what: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<isize>> {
    match is_sequence(value) {
        true => value.try_iter()?.take(65).map(|item| integer(what, &item?)).collect(),
        false => Ok(vec![integer(what, value)?]),
    }
}

/// A shape, which may be one size.
#[cfg(feature = "python-module")]
pub(super) fn sizes(op: &str, shape: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
    let shape = integers(&format!("{op}: a size"), shape)?;
    match shape.iter().map(|&size| usize::try_from(size)).collect() {
        Ok(sizes) => Ok(sizes),
        Err(_) => crate::error::bail!(
            Shape,
            "{op}: shape {} has a negative size",
            crate::tensor::layout::Tuple(&shape)
        ),
    }
}

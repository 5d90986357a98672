//! Reading plain arguments, with errors of our own classes that name them.

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;

use crate::{Error, ErrorKind};

/// Says that `what` must be `wanted`, and what it is instead.
pub(super) fn wrong_type(what: &str, wanted: &str, found: &Bound<'_, PyAny>) -> PyErr {
    let class = found.get_type().name().map_or_else(|_| "?".into(), |name| name.to_string());
    Error::new(ErrorKind::DType, format!("{what} must be {wanted}, not {class}")).into()
}

/// An integer, or anything with `__index__`.
pub(super) fn integer(what: &str, value: &Bound<'_, PyAny>) -> PyResult<isize> {
    value.extract::<isize>().map_err(|error| {
        match error.is_instance_of::<PyOverflowError>(value.py()) {
            true => {
                Error::new(ErrorKind::Overflow, format!("{what} does not fit in 64 bits")).into()
            }
            false => wrong_type(what, "an integer", value),
        }
    })
}

/// An integer that is not negative.
pub(super) fn count(what: &str, value: &Bound<'_, PyAny>) -> PyResult<usize> {
    let value = integer(what, value)?;
    let negative = |_| Error::new(ErrorKind::InvalidArgument, format!("{what} cannot be {value}"));
    Ok(usize::try_from(value).map_err(negative)?)
}

/// One integer or a sequence of them, cut off where it is too long for any tensor.
#[cfg(feature = "runtime")]
pub(super) fn integers(what: &str, value: &Bound<'_, PyAny>) -> PyResult<Vec<isize>> {
    match (!value.is_instance_of::<pyo3::types::PyInt>()).then(|| value.try_iter()) {
        Some(Ok(items)) => items.take(65).map(|item| integer(what, &item?)).collect(),
        _ => Ok(vec![integer(what, value)?]),
    }
}

//! The one mapping from errors to Python exceptions.

use std::error::Error as _;

use pyo3::exceptions::{PyImportError, PyOverflowError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::{DeviceParseError, Error, ErrorKind};

/// The class in `anydevice._errors`, and the built-in one that other extensions raise instead.
fn class_names(error: &Error) -> (&'static str, &'static str) {
    let io = error.source().and_then(|source| source.downcast_ref::<std::io::Error>());
    match (error.kind(), io.map(std::io::Error::kind)) {
        (ErrorKind::InvalidArgument, _) => ("ArgumentError", "ValueError"),
        (ErrorKind::Shape, _) => ("ShapeError", "ValueError"),
        (ErrorKind::DType, _) => ("ArgumentTypeError", "TypeError"),
        (ErrorKind::Index, _) => ("RangeError", "IndexError"),
        (ErrorKind::Overflow, _) => ("TooLargeError", "OverflowError"),
        (ErrorKind::DeviceMismatch, _) => ("DeviceMismatchError", "ValueError"),
        (ErrorKind::Unavailable, _) => ("UnavailableError", "RuntimeError"),
        (ErrorKind::OutOfMemory, _) => ("OutOfMemoryError", "MemoryError"),
        (ErrorKind::Exchange, _) => ("ExchangeError", "BufferError"),
        (ErrorKind::Io, Some(std::io::ErrorKind::NotFound)) => {
            ("MissingFileError", "FileNotFoundError")
        }
        (ErrorKind::Io, Some(std::io::ErrorKind::PermissionDenied)) => {
            ("FileAccessError", "PermissionError")
        }
        (ErrorKind::Io, _) => ("FileError", "OSError"),
        (ErrorKind::Format, _) => ("FormatError", "ValueError"),
        (ErrorKind::Kernel, _) => ("KernelError", "RuntimeError"),
    }
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let (module, class) = match class_names(&error) {
            (own, _) if super::OWN_WHEEL => ("anydevice._errors", own),
            (_, builtin) => ("builtins", builtin),
        };
        Python::attach(|py| {
            if let Some(raised) = error.source().and_then(|source| source.downcast_ref::<Self>()) {
                return raised.clone_ref(py);
            }
            let raised =
                py.import(module).and_then(|m| m.call_method1(class, (error.to_string(),)));
            match raised {
                Ok(raised) => Self::from_value(raised),
                // Nothing can be imported while the interpreter ends.
                Err(failure) if failure.is_instance_of::<PyImportError>(py) => {
                    PyRuntimeError::new_err(error.to_string())
                }
                Err(failure) => failure,
            }
        })
    }
}

/// Carries an exception, such as `KeyboardInterrupt`, through Rust code. It is raised again as it is.
#[cfg(feature = "runtime")]
pub(super) fn carry(raised: PyErr) -> Error {
    Error::new(ErrorKind::Exchange, "Python raised an exception").caused_by(raised)
}

/// Telling an exception that answers a question from one that merely arrived meanwhile.
///
/// Any call into Python can run a signal handler and so raise `KeyboardInterrupt`, or whatever the
/// handler raises. So this layer never discards an exception without looking at its class, and
/// never formats an object with `Display`, which discards any.
pub(super) trait Expected<T> {
    /// `None` if the exception says that the object is of the wrong type or value.
    fn unless_refused(self, py: Python<'_>) -> PyResult<Option<T>>;
}

impl<T> Expected<T> for PyResult<T> {
    fn unless_refused(self, py: Python<'_>) -> PyResult<Option<T>> {
        match self {
            Ok(value) => Ok(Some(value)),
            Err(error)
                if error.is_instance_of::<PyTypeError>(py)
                    || error.is_instance_of::<PyValueError>(py)
                    || error.is_instance_of::<PyOverflowError>(py) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

/// `str(object)`.
pub(super) fn text_of(object: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(object.str()?.to_string_lossy().into_owned())
}

/// One of our errors, which explains the exception `cause`. One that is no `Exception`, such as
/// `KeyboardInterrupt`, stays as it is.
pub(super) fn explain(py: Python<'_>, cause: PyErr, kind: ErrorKind, context: &str) -> PyErr {
    if !cause.is_instance_of::<pyo3::exceptions::PyException>(py) {
        return cause;
    }
    match text_of(cause.value(py)) {
        Ok(reason) => {
            let error = PyErr::from(Error::new(
                kind,
                format!("{context}: {}", crate::text::Brief(&reason)),
            ));
            error.set_cause(py, Some(cause));
            error
        }
        Err(interrupt) => interrupt,
    }
}

impl From<DeviceParseError> for PyErr {
    fn from(error: DeviceParseError) -> Self {
        Error::from(error).into()
    }
}

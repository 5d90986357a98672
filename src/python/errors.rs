//! The one mapping from errors to Python exceptions.

use std::error::Error as _;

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
            let raised =
                py.import(module).and_then(|m| m.call_method1(class, (error.to_string(),)));
            raised.map_or_else(|failure| failure, Self::from_value)
        })
    }
}

impl From<DeviceParseError> for PyErr {
    fn from(error: DeviceParseError) -> Self {
        Error::from(error).into()
    }
}

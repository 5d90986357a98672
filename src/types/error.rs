//! The crate's one error type.

use std::fmt::Display;
use std::path::Path;

use crate::types::stored_by_name;
use crate::{DeviceParseError, NativeRuntimeFlavorParseError};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The class of an [`Error`], for callers that handle some failures and not others. It prints and
/// is stored as Python names it, such as `out_of_memory`.
///
/// ```
/// assert_eq!(anydevice::ErrorKind::OutOfMemory.to_string(), "out_of_memory");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A name, option or `out` that the call cannot accept.
    InvalidArgument,
    /// Shapes that do not fit each other or the op.
    Shape,
    /// A dtype that the op does not take, or mixed dtypes.
    DType,
    /// An axis or index out of range.
    Index,
    /// A size or number too large for its type.
    Overflow,
    /// Arguments on different devices.
    DeviceMismatch,
    /// A device that is absent, hidden or has no back end.
    Unavailable,
    /// An allocation that the device or a budget refused.
    OutOfMemory,
    /// An array that cannot be exchanged through DLPack.
    Exchange,
    /// A file that could not be read or written.
    Io,
    /// A file whose content is wrong.
    Format,
    /// A failure inside a kernel or a driver.
    Kernel,
}

stored_by_name!(ErrorKind {
    InvalidArgument => "invalid_argument",
    Shape => "shape",
    DType => "dtype",
    Index => "index",
    Overflow => "overflow",
    DeviceMismatch => "device_mismatch",
    Unavailable => "unavailable",
    OutOfMemory => "out_of_memory",
    Exchange => "exchange",
    Io => "io",
    Format => "format",
    Kernel => "kernel",
});

/// A failure, with a message that says what was asked and what was found.
///
/// ```
/// use anydevice::{ErrorKind, IntoDevice};
///
/// let error = "cdua:0".into_device().unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::InvalidArgument);
/// assert!(error.to_string().ends_with(r#"did you mean "cuda:0"?"#));
/// ```
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Details {
    kind: ErrorKind,
    message: String,
    source: Option<Box<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), source: None }))
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

#[allow(dead_code, reason = "which helpers are used depends on the features")]
impl Error {
    pub(crate) fn io(path: &Path, source: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, source.to_string()).in_file(path).caused_by(source)
    }

    pub(crate) fn caused_by(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.0.source = Some(Box::new(source));
        self
    }

    /// Puts the op or key that the message is about in front of it.
    #[cold]
    pub(crate) fn within(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        self.within(crate::text::Brief(&path.to_string_lossy()))
    }
}

impl From<DeviceParseError> for Error {
    fn from(error: DeviceParseError) -> Self {
        Self::new(ErrorKind::InvalidArgument, error.to_string())
    }
}

impl From<NativeRuntimeFlavorParseError> for Error {
    fn from(error: NativeRuntimeFlavorParseError) -> Self {
        Self::new(ErrorKind::InvalidArgument, error.to_string())
    }
}

/// Returns an error of the named kind, with a formatted message.
#[allow(unused_macros, reason = "unused when every feature is off")]
macro_rules! bail {
    ($kind:ident, $($message:tt)*) => {
        return Err($crate::Error::new($crate::ErrorKind::$kind, format!($($message)*)).into())
    };
}
#[allow(unused_imports, reason = "unused when every feature is off")]
pub(crate) use bail;

/// Runs `body`, and puts the op's name in front of its error.
#[cfg(feature = "runtime")]
#[inline]
pub(crate) fn named<T>(op: &str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    body().map_err(|error| error.within(op))
}

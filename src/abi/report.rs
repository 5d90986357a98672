//! How an error crosses a C function, in either direction.

use std::any::Any;
use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::{fmt, ptr, slice};

use crate::layout_checks::assert_layout;
use crate::text::Printable;
use crate::{Error, ErrorKind, Result};

/// Each kind, at the position that is its number. `anydevice::ErrorKind` names the first five.
const KINDS: [ErrorKind; 12] = [
    ErrorKind::Kernel,
    ErrorKind::InvalidArgument,
    ErrorKind::Index,
    ErrorKind::Unavailable,
    ErrorKind::OutOfMemory,
    ErrorKind::Shape,
    ErrorKind::DType,
    ErrorKind::Overflow,
    ErrorKind::DeviceMismatch,
    ErrorKind::Exchange,
    ErrorKind::Io,
    ErrorKind::Format,
];

impl Error {
    /// The number of its kind.
    pub(crate) fn code(&self) -> u8 {
        KINDS.iter().position(|&kind| kind == self.kind()).unwrap_or(0) as u8
    }

    #[cold]
    fn from_code(code: u8, message: &str) -> Self {
        let kind = KINDS.get(usize::from(code)).copied().unwrap_or(ErrorKind::Kernel);
        Self::new(kind, Printable(message).to_string())
    }
}

/// With the kind that `anydevice::fail` gave the exception, or else `Kernel`. Convert it on the
/// thread that caught it, before that catches another.
#[cfg(feature = "cxx")]
impl From<cxx::Exception> for Error {
    #[cold]
    fn from(exception: cxx::Exception) -> Self {
        unsafe extern "C" {
            /// It is in cpp/api/error.cpp.
            safe fn anydevice_take_error_kind() -> u8;
        }
        Self::from_code(anydevice_take_error_kind(), exception.what())
    }
}

/// What a function that can fail gets from its caller: `detail::Reporter` of `anydevice/error.h`. The
/// function reports at most one error, on the caller's thread, and then returns.
#[repr(C)]
pub struct Reporter {
    state: *const c_void,
    receive: unsafe extern "C" fn(state: *const c_void, kind: u8, text: *const u8, bytes: usize),
}

assert_layout!(Reporter = "anydevice::detail::Reporter", size 16, {
    state = "state" at 0,
    receive = "receive" at 8,
});

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message")
}

impl Reporter {
    /// Calls `function`, and gives any error that it reports.
    #[inline]
    pub(crate) fn collect<T>(function: impl FnOnce(&Self) -> T) -> Result<T> {
        unsafe extern "C" fn keep(state: *const c_void, kind: u8, text: *const u8, bytes: usize) {
            // SAFETY: `state` is the cell below, and the text has these bytes.
            let (kept, text) = unsafe {
                (&*state.cast::<Cell<Option<Error>>>(), slice::from_raw_parts(text, bytes))
            };
            kept.set(Some(Error::from_code(kind, &String::from_utf8_lossy(text))));
        }
        let kept = Cell::new(None::<Error>);
        let value = function(&Self { state: ptr::from_ref(&kept).cast(), receive: keep });
        kept.into_inner().map_or(Ok(value), Err)
    }

    /// Runs `work`, and reports its error or its panic. `what` names it in the latter.
    #[inline]
    pub fn guard(&self, what: &str, work: impl FnOnce() -> Result<()>) {
        match panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.report(&error),
            Err(panic) => {
                let message = format!("{what} panicked: {}", text_of(&*panic));
                self.report(&Error::new(ErrorKind::Kernel, message));
            }
        }
    }

    #[cold]
    fn report(&self, error: &Error) {
        // C++ would take a zero byte for the end.
        let text = Printable(&error.to_string()).to_string();
        // SAFETY: the state is the function's own, and it copies the text.
        unsafe { (self.receive)(self.state, error.code(), text.as_ptr(), text.len()) }
    }
}

impl fmt::Debug for Reporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Reporter")
    }
}

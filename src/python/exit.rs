//! Calling Python code from a thread that the interpreter may end.
//!
//! At exit, CPython before 3.14 ends a daemon thread by `pthread_exit` when it next wants the GIL.
//! That unwinds the stack, and aborts the process at the first Rust frame. So the thread stops for
//! good instead, as it does in later versions and in PyO3's own waits for the GIL.

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::Object;

struct StopIfUnwound;

impl Drop for StopIfUnwound {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

/// `function(*arguments, **keywords)`, for the calls that a daemon thread's loop is likely to make.
pub(super) fn call<'py>(
    function: &Object<'py>,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Object<'py>> {
    type Declared =
        unsafe extern "C" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;
    type Actual =
        unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject, *mut PyObject) -> *mut PyObject;
    // Hidden from the optimiser, which would trust the declaration that it never unwinds.
    let declared: Declared = std::hint::black_box(ffi::PyObject_Call);
    let keywords = keywords.map_or(std::ptr::null_mut(), Bound::as_ptr);
    let guard = StopIfUnwound;
    // SAFETY: the two types differ only in unwinding. The objects are live and of the types that
    // the function takes, and this thread is attached.
    let result = unsafe {
        std::mem::transmute::<Declared, Actual>(declared)(
            function.as_ptr(),
            arguments.as_ptr(),
            keywords,
        )
    };
    std::mem::forget(guard);
    // SAFETY: it gives a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

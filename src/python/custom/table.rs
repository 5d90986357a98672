//! The table of C functions by which an extension uses the `anydevice` package's runtime. The package
//! keeps it in a capsule.

use std::ffi::CStr;

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;

use crate::abi::VERSION;
use crate::abi::definition::Definition;

const NAME: &CStr = c"anydevice._native._extension_table";

#[repr(C)]
struct Table {
    /// This is first in every version.
    version: u32,
    /// `caller::call`, on an attached thread. `out` may be null. It gives a new reference, or null with an
    /// exception set.
    call: unsafe extern "C" fn(
        &'static Definition,
        words: *const u64,
        out: *mut PyObject,
    ) -> *mut PyObject,
}

#[cfg(feature = "python-module")]
pub(in crate::python) use export::capsule;
#[cfg(feature = "extension")]
pub(super) use extension::{call, import};

#[cfg(feature = "python-module")]
mod export {
    use std::{ptr, slice};

    use super::*;
    use crate::abi::Reporter;

    static TABLE: Table = Table { version: VERSION, call };

    unsafe extern "C" fn call(
        op: &'static Definition,
        words: *const u64,
        out: *mut PyObject,
    ) -> *mut PyObject {
        let run = |py: Python<'_>| {
            let mut result = Ok(ptr::null_mut());
            let guarded = Reporter::collect(|reporter| {
                reporter.guard("anydevice", || {
                    // SAFETY: the extension keeps the promises of `caller::call`.
                    result = unsafe {
                        let words = slice::from_raw_parts(words, op.parameters());
                        let out = Bound::from_borrowed_ptr_or_opt(py, out);
                        crate::python::custom::caller::call(py, op, words, out).map(Bound::into_ptr)
                    };
                    Ok(())
                });
            });
            guarded.map_err(PyErr::from).and(result).unwrap_or_else(|error| {
                error.restore(py);
                ptr::null_mut()
            })
        };
        // SAFETY: the thread is attached, which this library's copy of PyO3 must be told.
        unsafe { Python::attach_unchecked(run) }
    }

    pub(in crate::python) fn capsule(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let table = ptr::from_ref(&TABLE).cast_mut().cast();
        // SAFETY: the table and the name are static, and nothing writes the table.
        unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyCapsule_New(table, NAME.as_ptr(), None)) }
    }
}

#[cfg(feature = "extension")]
mod extension {
    use std::sync::OnceLock;

    use pyo3::exceptions::{PyImportError, PyModuleNotFoundError};

    use super::*;

    const RELEASE: &str = env!("CARGO_PKG_VERSION");
    static TABLE: OnceLock<&Table> = OnceLock::new();

    /// Finds the package's table, for the extension `module`.
    pub(in crate::python) fn import(module: &Bound<'_, PyModule>) -> PyResult<()> {
        let (py, name) = (module.py(), module.name()?);
        let name = name.to_string_lossy();
        let native = py.import("anydevice._native").map_err(|cause| {
            if !cause.is_instance_of::<PyModuleNotFoundError>(py) {
                return cause;
            }
            let problem =
                format!("{name} needs the anydevice package; install anydevice {RELEASE}");
            let error = PyImportError::new_err(problem);
            error.set_cause(py, Some(cause));
            error
        })?;
        let mut table: *const Table = std::ptr::null();
        if let Some(capsule) = native.getattr_opt("_extension_table")? {
            // SAFETY: it is a live object, on an attached thread.
            table = unsafe { ffi::PyCapsule_GetPointer(capsule.as_ptr(), NAME.as_ptr()) }.cast();
            PyErr::take(py).map_or(Ok(()), Err)?;
        }
        // SAFETY: a capsule of this name holds a static table, and every version starts with its number.
        let version = if table.is_null() { 0 } else { unsafe { table.cast::<u32>().read() } };
        if version != VERSION {
            let installed: String = native.getattr("__version__")?.extract()?;
            return Err(PyImportError::new_err(format!(
                "{name} was built for anydevice {RELEASE}, whose extension interface is version {VERSION}, \
                 but the installed anydevice {installed} has version {version}; rebuild {name} for that \
                 release, or install the one that it was built for"
            )));
        }
        // SAFETY: the table is of this version.
        TABLE.get_or_init(|| unsafe { &*table });
        Ok(())
    }

    /// # Safety
    ///
    /// As for `caller::call`.
    #[inline]
    pub(in crate::python) unsafe fn call<'py>(
        py: Python<'py>,
        op: &'static Definition,
        words: &[u64],
        out: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let table = TABLE.get().expect("add_to finds the table before it adds the function");
        let out = out.as_ref().map_or(std::ptr::null_mut(), Bound::as_ptr);
        // SAFETY: the caller's promise, and this thread is attached.
        unsafe { Bound::from_owned_ptr_or_err(py, (table.call)(op, words.as_ptr(), out)) }
    }
}

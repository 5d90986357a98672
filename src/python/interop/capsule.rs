//! DLPack's Python protocol, in both directions.

use std::ffi::CStr;
use std::ptr::NonNull;

use pyo3::exceptions::PyTypeError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::python::errors::Expected;
use crate::python::exit;
use crate::runtime::Stream;
use crate::tensor::Terms;
use crate::tensor::dlpack::{
    DLPACK_CUDA, DLPACK_CUDA_MANAGED, Legacy, Managed, Owned, VERSION, Versioned,
};
use crate::{Error, ErrorKind, Result, Tensor};

/// The names of a capsule that holds this struct, before and after a consumer takes it.
pub(crate) trait Named: Managed {
    const FRESH: &CStr;
    const USED: &CStr;
}

impl Named for Versioned {
    const FRESH: &CStr = c"dltensor_versioned";
    const USED: &CStr = c"used_dltensor_versioned";
}

impl Named for Legacy {
    const FRESH: &CStr = c"dltensor";
    const USED: &CStr = c"used_dltensor";
}

/// Takes the struct out of a capsule that holds an `M` that nobody has taken.
///
/// # Safety
///
/// `capsule` is a live object, and this thread is attached to the interpreter.
unsafe fn claim<M: Named>(capsule: *mut ffi::PyObject) -> Option<Owned<M>> {
    // SAFETY: by the protocol, a capsule of this name owns a valid struct until it is renamed.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::FRESH.as_ptr()) == 0 {
            return None;
        }
        let managed = NonNull::new(ffi::PyCapsule_GetPointer(capsule, M::FRESH.as_ptr()))?;
        ffi::PyCapsule_SetName(capsule, M::USED.as_ptr());
        Some(Owned::new(managed.cast()))
    }
}

unsafe extern "C" fn destroy<M: Named>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python calls a capsule's destructor, attached, before it frees the capsule.
    drop(unsafe { claim::<M>(capsule) });
}

pub(crate) fn export<'py, M: Named>(
    py: Python<'py>,
    tensor: &Tensor,
    flags: u64,
    consumer: Option<Stream>,
) -> PyResult<Bound<'py, PyAny>> {
    let managed =
        Owned::<M>::export(tensor, flags, consumer).map_err(|e| e.within("__dlpack__"))?.into_raw();
    // SAFETY: the name is static. The capsule owns the struct if it is made, and we still do if not.
    unsafe {
        let capsule =
            ffi::PyCapsule_New(managed.as_ptr().cast(), M::FRESH.as_ptr(), Some(destroy::<M>));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| drop(Owned::new(managed)))
    }
}

/// The array in a capsule, which must be ready on the default stream.
pub(crate) fn consume(capsule: &Bound<'_, PyAny>, terms: Terms) -> Result<Tensor> {
    // SAFETY: a `Bound` is a live object on an attached thread.
    if let Some(owned) = unsafe { claim::<Versioned>(capsule.as_ptr()) } {
        return owned.import(terms);
    }
    // SAFETY: likewise.
    match unsafe { claim::<Legacy>(capsule.as_ptr()) } {
        Some(owned) => owned.import(terms),
        None => {
            Err(Error::new(ErrorKind::Exchange, "expected a DLPack capsule that is not yet used"))
        }
    }
}

/// DLPack's type number and index for the device of `object`, if it says.
pub(crate) fn device_of(object: &Bound<'_, PyAny>) -> PyResult<Option<(i32, i32)>> {
    let py = object.py();
    let Some(method) = object.getattr_opt(name!(py, "__dlpack_device__"))? else {
        return Ok(None);
    };
    let pair = exit::call(&method, &PyTuple::empty(py), None)?;
    let part = |position| pair.get_item(position)?.extract::<i32>().unless_refused(py);
    Ok(part(0)?.zip(part(1)?.or(Some(0))))
}

/// Asks `object` for a capsule with a copy of it on the host.
#[cfg(feature = "python-module")]
pub(crate) fn request_on_host<'py>(object: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let (py, host) = (object.py(), crate::tensor::dlpack::export_device(crate::Device::CPU));
    let keywords = PyDict::new(py);
    keywords.set_item(name!(py, "max_version"), (VERSION[0], VERSION[1]))?;
    keywords.set_item(name!(py, "dl_device"), host)?;
    let method = object.getattr(name!(py, "__dlpack__"))?;
    exit::call(&method, &PyTuple::empty(py), Some(&keywords))
}

/// Asks `object` for a capsule through its `__dlpack__`, which is `method`.
pub(crate) fn request<'py>(
    object: &Bound<'py, PyAny>,
    method: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = method.py();
    let legacy = PyDict::new(py);
    let call = |function, keywords| exit::call(function, &PyTuple::empty(py), keywords);
    // By the protocol no stream means the default one, but torch then orders nothing.
    if matches!(device_of(object)?, Some((DLPACK_CUDA | DLPACK_CUDA_MANAGED, _))) {
        legacy.set_item(name!(py, "stream"), 1)?;
    }
    let keywords = legacy.copy()?;
    keywords.set_item(name!(py, "max_version"), (VERSION[0], VERSION[1]))?;
    keywords.set_item(name!(py, "copy"), false)?;
    match call(method, Some(&keywords)) {
        // Producers from before DLPack 1.0 don't know these keywords.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => call(method, Some(&legacy)),
        result => result,
    }
}

//! DLPack's C exchange table, through which a framework lends an array and its current stream
//! without a Python call.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, NonNull};

use pyo3::prelude::*;
use pyo3::{ffi, intern};

use crate::runtime::Stream;
use crate::tensor::dlpack::{Owned, VERSION, Versioned, export_device};
use crate::{Device, Result, Tensor};

const NAME: &CStr = c"dlpack_exchange_api";

/// `DLPackExchangeAPI`.
#[repr(C)]
pub(super) struct Table {
    version: [u32; 2],
    earlier: *const Table,
    allocate: *const c_void,
    export: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int,
    import: *const c_void,
    view: *const c_void,
    current_stream: unsafe extern "C" fn(i32, i32, *mut usize) -> c_int,
}

impl Table {
    /// The table of the object's type, if it has one of our major version.
    pub fn of(object: &Bound<'_, PyAny>) -> Option<&'static Self> {
        let capsule = object
            .get_type()
            .getattr_opt(intern!(object.py(), "__dlpack_c_exchange_api__"))
            .ok()??;
        // SAFETY: a capsule of this name holds a table that lasts as long as the process. Every
        // version starts with its number and a link to an earlier one.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule.as_ptr(), NAME.as_ptr()) == 0 {
                return None;
            }
            let mut table: *const Self =
                ffi::PyCapsule_GetPointer(capsule.as_ptr(), NAME.as_ptr()).cast();
            while !table.is_null() && (*table).version[0] != VERSION[0] {
                table = (*table).earlier;
            }
            table.as_ref()
        }
    }

    /// The framework's current stream, unless it is one that cannot be remembered.
    fn stream(&self, py: Python<'_>, device: Device) -> Option<Stream> {
        if device == Device::CPU {
            return Some(Stream::DEFAULT);
        }
        let ((number, index), mut handle) = (export_device(device), 0);
        // SAFETY: this thread is attached. A framework's own streams last as long as its arrays.
        let stream = unsafe {
            ((self.current_stream)(number, index, &raw mut handle) == 0)
                .then(|| Stream::new(handle))
        };
        drop(PyErr::take(py));
        stream.filter(|&stream| stream != Stream::PER_THREAD)
    }

    /// `None` where `__dlpack__` should be asked instead, which also explains any refusal.
    pub fn import(&self, object: &Bound<'_, PyAny>, sets_stream: bool) -> Option<Result<Tensor>> {
        let py = object.py();
        // The table would lend such a tensor, and its gradient would be lost without a word.
        let tracked = object.getattr_opt(intern!(py, "requires_grad")).ok()?;
        if tracked.is_some_and(|flag| flag.is_truthy().unwrap_or(true)) {
            return None;
        }
        let mut managed = ptr::null_mut();
        // SAFETY: the object is of the table's type, and this thread is attached.
        if unsafe { (self.export)(object.as_ptr(), &raw mut managed) } != 0 {
            drop(PyErr::take(py));
            return None;
        }
        // SAFETY: on success the struct is valid, and ours.
        let owned = unsafe { Owned::new(NonNull::new(managed)?) };
        let stream = self.stream(py, owned.device().ok()?)?;
        Some(owned.import(stream, sets_stream))
    }
}

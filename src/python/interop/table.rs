//! DLPack's C exchange table, through which a framework lends an array and its current stream
//! without a Python call.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use pyo3::exceptions::PyException;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::Device;
use crate::layout_checks::assert_layout;
use crate::python::Object;
use crate::runtime::Stream;
use crate::tensor::dlpack::{DLTensor, Owned, VERSION, Versioned, export_device};

const NAME: &CStr = c"dlpack_exchange_api";

/// `DLPackExchangeAPI`.
#[repr(C)]
pub(crate) struct Table {
    version: [u32; 2],
    earlier: *const Table,
    allocate: *const c_void,
    export: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int,
    import: *const c_void,
    view: Option<unsafe extern "C" fn(*mut ffi::PyObject, *mut DLTensor) -> c_int>,
    current_stream: unsafe extern "C" fn(i32, i32, *mut usize) -> c_int,
}

assert_layout!(Table = "DLPackExchangeAPI", size 56, {
    version = "header.version" at 0,
    earlier = "header.prev_api" at 8,
    allocate = "managed_tensor_allocator" at 16,
    export = "managed_tensor_from_py_object_no_sync" at 24,
    import = "managed_tensor_to_py_object_no_sync" at 32,
    view = "dltensor_from_py_object_no_sync" at 40,
    current_stream = "current_work_stream" at 48,
});

// SAFETY: a table never changes.
unsafe impl Sync for Table {}

/// Whether a call through a table succeeded. After a failure `__dlpack__` is asked instead, which
/// gives the reason again, so only an exception such as `KeyboardInterrupt` is kept.
fn succeeded(py: Python<'_>, status: c_int) -> PyResult<bool> {
    if status == 0 {
        return Ok(true);
    }
    match PyErr::take(py) {
        Some(error) if !error.is_instance_of::<PyException>(py) => Err(error),
        _ => Ok(false),
    }
}

// In these methods, `None` means that `__dlpack__` should be asked instead.
impl Table {
    pub fn of(class: &Bound<'_, PyType>) -> PyResult<Option<&'static Self>> {
        let name = name!(class.py(), "__dlpack_c_exchange_api__");
        let Some(capsule) = class.getattr_opt(name)? else { return Ok(None) };
        // SAFETY: a capsule of this name holds a table that lasts as long as the process. Every
        // version starts with its number and a link to an earlier one.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule.as_ptr(), NAME.as_ptr()) == 0 {
                return Ok(None);
            }
            let mut table: *const Self =
                ffi::PyCapsule_GetPointer(capsule.as_ptr(), NAME.as_ptr()).cast();
            while !table.is_null() && (*table).version[0] != VERSION[0] {
                table = (*table).earlier;
            }
            Ok(table.as_ref())
        }
    }

    /// The framework's current stream, unless it is one that cannot be remembered.
    pub fn stream(&self, py: Python<'_>, device: Device) -> PyResult<Option<Stream>> {
        if device == Device::CPU {
            return Ok(Some(Stream::DEFAULT));
        }
        let ((number, index), mut handle) = (export_device(device), 0);
        // SAFETY: this thread is attached. A framework's own streams last as long as its arrays.
        let stream = unsafe {
            succeeded(py, (self.current_stream)(number, index, &raw mut handle))?
                .then(|| Stream::new(handle))
        };
        Ok(stream.filter(|&stream| stream != Stream::PER_THREAD))
    }

    /// A description of `object`, which keeps nothing alive.
    ///
    /// # Safety
    ///
    /// `object` is of the table's type.
    pub unsafe fn view(&self, object: &Object<'_>) -> PyResult<Option<DLTensor>> {
        let Some(view) = self.view else { return Ok(None) };
        let mut described = MaybeUninit::uninit();
        // SAFETY: the caller's promise, and this thread is attached. On success it is filled in.
        unsafe {
            let status = view(object.as_ptr(), described.as_mut_ptr());
            Ok(succeeded(object.py(), status)?.then(|| described.assume_init()))
        }
    }

    /// # Safety
    ///
    /// `object` is of the table's type.
    pub unsafe fn export(&self, object: &Object<'_>) -> PyResult<Option<Owned<Versioned>>> {
        let mut managed = ptr::null_mut();
        // SAFETY: the caller's promise, and this thread is attached. On success the struct is
        // valid, and ours.
        unsafe {
            let exported =
                succeeded(object.py(), (self.export)(object.as_ptr(), &raw mut managed))?;
            Ok(NonNull::new(managed).filter(|_| exported).map(|managed| Owned::new(managed)))
        }
    }
}

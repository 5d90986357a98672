//! DLPack's C exchange table, through which a framework lends an array and its current stream
//! without a Python call.

use std::ffi::{CStr, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyType;

use super::torch;
use crate::runtime::Stream;
use crate::tensor::Terms;
use crate::tensor::dlpack::{DLTensor, Owned, VERSION, Versioned, export_device};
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
    view: Option<unsafe extern "C" fn(*mut ffi::PyObject, *mut DLTensor) -> c_int>,
    current_stream: unsafe extern "C" fn(i32, i32, *mut usize) -> c_int,
}

// SAFETY: a table never changes.
unsafe impl Sync for Table {}

/// What a type of array offers.
#[derive(Clone, Copy)]
pub(super) struct Lender {
    /// Its table, if it has one of our major version.
    pub table: Option<&'static Table>,
    pub is_torch: bool,
}

impl Lender {
    pub fn of(object: &Bound<'_, PyAny>) -> Self {
        // A program passes few types, and looking up a table costs as much as a small op.
        static KNOWN: [OnceLock<(Py<PyType>, Lender)>; 16] = [const { OnceLock::new() }; 16];
        let mut known = KNOWN.iter().map_while(OnceLock::get);
        if let Some((_, lender)) =
            known.find(|(class, _)| class.as_ptr() == object.get_type_ptr().cast())
        {
            return *lender;
        }
        let is_torch = object.get_type().hasattr("untyped_storage").unwrap_or(false);
        let lender = Self { table: Table::look_up(object), is_torch };
        if let Some(free) = KNOWN.iter().find(|slot| slot.get().is_none()) {
            drop(free.set((object.get_type().unbind(), lender)));
        }
        lender
    }
}

impl Table {
    fn look_up(object: &Bound<'_, PyAny>) -> Option<&'static Self> {
        let capsule = object
            .get_type()
            .getattr_opt(name!(object.py(), "__dlpack_c_exchange_api__"))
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
        let tracked = object.getattr_opt(name!(py, "requires_grad")).ok()?;
        if tracked.as_ref().is_some_and(|flag| flag.is_truthy().unwrap_or(true)) {
            return None;
        }
        // torch's managed export keeps the tensor but not its memory, which `x.data = y` then frees.
        // So we keep its storage, and a bare view will do: torch has no read-only tensors.
        if let Some(view) = self.view.filter(|_| tracked.is_some())
            && let Some(storage) = torch::storage_of(object)
        {
            let mut described = MaybeUninit::uninit();
            // SAFETY: the object is of the table's type, and this thread is attached. On success
            // the view is filled in. Nothing reads it unless it lies in the storage, which it owns.
            unsafe {
                if view(object.as_ptr(), described.as_mut_ptr()) != 0 {
                    drop(PyErr::take(py));
                    return None;
                }
                let described = described.assume_init_ref();
                let device = described.device().ok()?;
                let terms =
                    Terms { read_only: false, stream: self.stream(py, device)?, sets_stream };
                let tensor = described.borrow(device, terms, storage.clone().unbind());
                return Some(tensor.and_then(|tensor| torch::check(tensor, object, &storage)));
            }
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

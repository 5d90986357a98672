//! A tensor's values as nested lists.
//!
//! PyO3's constructors panic when Python runs out of memory, which a large tensor's lists can bring
//! about, so this uses the interpreter's own.

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::python::Object;
use crate::{DType, Device, Element, Tensor};

/// Gives a new reference, or null with an exception set. The thread must be attached.
type Constructor<T> = unsafe fn(T) -> *mut PyObject;

fn nest<'py, T: Copy>(
    py: Python<'py>,
    shape: &[usize],
    values: &[T],
    make: Constructor<T>,
) -> PyResult<Object<'py>> {
    let Some((&size, inner)) = shape.split_first() else {
        // SAFETY: see `Constructor`.
        return unsafe { Bound::from_owned_ptr_or_err(py, make(values[0])) };
    };
    // SAFETY: likewise, and what it makes is a list.
    let list: Bound<'py, PyList> =
        unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyList_New(0))?.cast_into_unchecked() };
    let step = values.len() / size.max(1);
    for position in 0..size {
        py.check_signals()?;
        list.append(nest(py, inner, &values[position * step..][..step], make)?)?;
    }
    Ok(list.into_any())
}

fn list_of<'py, T: Element>(
    py: Python<'py>,
    tensor: &Tensor,
    make: Constructor<T>,
) -> PyResult<Object<'py>> {
    let values = py.detach(|| tensor.to(Device::CPU)?.astype(T::DTYPE)?.to_vec::<T>())?;
    nest(py, tensor.shape(), &values, make)
}

pub(crate) fn tolist<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Object<'py>> {
    // SAFETY: `nest` calls these attached, and they take any value.
    unsafe {
        match tensor.dtype() {
            DType::Bool => list_of(py, tensor, |flag: bool| ffi::PyBool_FromLong(flag.into())),
            DType::UInt64 => list_of(py, tensor, |x| ffi::PyLong_FromUnsignedLongLong(x)),
            dtype if dtype.has_fractions() => list_of(py, tensor, |x| ffi::PyFloat_FromDouble(x)),
            _ => list_of(py, tensor, |x| ffi::PyLong_FromLongLong(x)),
        }
    }
}

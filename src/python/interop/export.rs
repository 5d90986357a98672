//! Handing our tensors to other libraries.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::capsule;
use crate::error::bail;
use crate::python::{Object, exit};
use crate::runtime::Stream;
use crate::tensor::dlpack::{self, IS_COPIED, Legacy, Versioned};
use crate::types::Kind;
use crate::{DType, Device, Tensor};

/// What `__dlpack__` gives for these arguments of the protocol.
pub(crate) fn to_capsule<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    stream: Option<isize>,
    max_version: Option<(u32, u32)>,
    dl_device: Option<(i32, i32)>,
    copy: Option<bool>,
) -> PyResult<Object<'py>> {
    let origin = tensor.device();
    let device = match dl_device.map(|(number, index)| dlpack::import_device(number, index)) {
        None => origin,
        Some(Ok(device)) if device == origin || copy != Some(false) => device,
        Some(Ok(device)) => {
            bail!(Exchange, "__dlpack__: moving from {origin} to {device} needs a copy")
        }
        Some(Err(error)) => bail!(Exchange, "__dlpack__: {error}"),
    };
    let consumer = match stream {
        None => Some(Stream::DEFAULT),
        Some(-1) => None,
        Some(handle @ 1..) if device != Device::CPU => {
            // SAFETY: by the protocol this is the consumer's stream, and it is used only in this call.
            Some(unsafe { Stream::new(handle as usize) })
        }
        Some(other) => bail!(Exchange, "__dlpack__: {other} is not a stream of {device}"),
    };
    let (tensor, flags) = match (device == origin, copy) {
        (false, _) => (py.detach(|| tensor.to(device))?, IS_COPIED),
        (true, Some(true)) => (py.detach(|| tensor.copy())?, IS_COPIED),
        (true, _) => (tensor.clone(), 0),
    };
    match max_version {
        Some((1.., _)) => capsule::export::<Versioned>(py, &tensor, flags, consumer),
        _ => capsule::export::<Legacy>(py, &tensor, flags, consumer),
    }
}

/// A NumPy array on the memory of `tensor`, whose Python object is `this`.
pub(crate) fn to_numpy<'py>(this: &Object<'py>, tensor: &Tensor) -> PyResult<Object<'py>> {
    if tensor.device() != Device::CPU {
        bail!(Exchange, "numpy: the tensor is on {}; call to(\"cpu\") first", tensor.device());
    }
    if tensor.dtype() == DType::BFloat16 || tensor.dtype().kind() == Kind::Float8 {
        let dtype = tensor.dtype();
        bail!(DType, "numpy: NumPy has no {dtype}; call astype(\"float32\") first");
    }
    this.py().import("numpy")?.call_method1("from_dlpack", (this,))
}

/// What `__array__` gives for these arguments of the protocol.
pub(crate) fn to_numpy_as<'py>(
    this: &Object<'py>,
    tensor: &Tensor,
    dtype: Option<&Object<'py>>,
    copy: Option<bool>,
) -> PyResult<Object<'py>> {
    let keywords = PyDict::new(this.py());
    if let Some(copy) = copy {
        keywords.set_item("copy", copy)?;
    }
    let arguments = (to_numpy(this, tensor)?, dtype).into_pyobject(this.py())?;
    exit::call(&this.py().import("numpy")?.getattr("asarray")?, &arguments, Some(&keywords))
}

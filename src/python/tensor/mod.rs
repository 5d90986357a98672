//! The `Tensor` class, and the conversions of tensors and dtypes. Every extension has its own copy
//! of the class. Its methods are in `methods.rs`.

pub(super) mod indexing;
mod lists;
mod methods;
pub(super) mod numbers;
pub(super) mod operands;
mod operators;
pub(super) mod reductions;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple, PyType};

use crate::error::bail;
use crate::python::OWN_WHEEL;
use crate::python::Object;
use crate::python::arguments::wrong_type;
use crate::python::errors::text_of;
use crate::python::exit;
use crate::python::interop::import::{Use, import};
use crate::{DType, Tensor};

/// From a name, or from Python's, NumPy's or torch's object for the dtype.
impl<'py> FromPyObject<'_, 'py> for DType {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let name = match object.cast::<PyString>() {
            Ok(name) => name.to_string_lossy().into_owned(),
            Err(_) => text_of(object.getattr_opt("__name__")?.as_ref().unwrap_or(&object))?,
        };
        match name.trim_start_matches("torch.") {
            // Python's own classes mean what they do to NumPy.
            "int" if object.is_instance_of::<PyType>() => Ok(Self::Int64),
            "float" if object.is_instance_of::<PyType>() => Ok(Self::Float64),
            name @ ("complex" | "complex32" | "complex64" | "complex128") => {
                bail!(DType, "dtype {name} is not supported; anydevice has no complex numbers")
            }
            name => Ok(name.parse()?),
        }
    }
}

/// From any DLPack array, without a copy. An op that takes it runs on its framework's current
/// stream. It alone holds its storage, so it can be an output; as in NumPy, values are unspecified
/// if Python writes the array meanwhile.
impl<'py> FromPyObject<'_, 'py> for Tensor {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let imported = import("a tensor", &object, Use::KeptArgument)?;
        imported.ok_or_else(|| wrong_type("a tensor", "a DLPack array", &object))
    }
}

/// As this extension's own copy of the class `anydevice.Tensor`, which every DLPack consumer takes.
impl<'py> IntoPyObject<'py> for Tensor {
    type Target = PyAny;
    type Output = Object<'py>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.storage().expose()?;
        PyTensor::from(self).into_bound_py_any(py)
    }
}

/// An array on one device. Make one with ``asarray``, ``from_dlpack``, ``zeros`` or an op.
///
/// Views share their memory, and so does any library that takes the tensor by DLPack. Indexing is
/// NumPy's. The operators are the ops, and augmented
/// assignment writes in place.
#[pyclass(name = "Tensor", module = "anydevice", frozen, weakref)]
pub(crate) struct PyTensor(pub Tensor);

impl From<Tensor> for PyTensor {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Self(tensor)
    }
}

/// `text` as a member of one of our package's classes, which other extensions don't have.
pub(crate) fn own_value<'py>(py: Python<'py>, class: &str, text: &str) -> PyResult<Object<'py>> {
    match OWN_WHEEL {
        true => {
            exit::call(&py.import("anydevice")?.getattr(class)?, &PyTuple::new(py, [text])?, None)
        }
        false => text.into_bound_py_any(py),
    }
}

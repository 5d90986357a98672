//! The `Device` class.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyType};

use crate::error::bail;
use crate::python::Object;
use crate::python::devices::from_parts;
use crate::python::errors::Expected;
use crate::python::tensor::own_value;
use crate::{Device, TorchDevice};

/// One device, named as PyTorch names it.
///
/// ``Device("cuda:1")``, ``Device("cuda", 1)`` and ``Device(torch.device("cuda:1"))`` are equal,
/// and also equal ``"cuda:1"`` and that ``torch.device``.
/// As in PyTorch, ``cuda`` and ``cuda:0`` are not.
#[pyclass(name = "Device", module = "anydevice", frozen)]
pub(super) struct PyDevice(pub Device);

fn is_torch_device(object: &Object<'_>) -> PyResult<bool> {
    let class = object.get_type();
    Ok(class.name()? == "device" && class.module()? == "torch")
}

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (device, index=None))]
    fn new(device: Device, index: Option<&Object<'_>>) -> PyResult<Self> {
        match (index, device.index()) {
            (None, _) => Ok(Self(device)),
            (Some(index), None) => from_parts(device.device_type(), index).map(Self),
            (Some(_), Some(_)) => bail!(InvalidArgument, "{device} has an index already"),
        }
    }

    /// The kind of device, which equals its name.
    #[getter]
    fn r#type<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        own_value(py, "DeviceType", &self.0.device_type().to_string())
    }

    /// Which device of its kind, or None if the name does not say.
    #[getter]
    fn index(&self) -> Option<usize> {
        self.0.index()
    }

    /// The ``torch.device`` for this device. On a ROCm build of torch, ``hip`` becomes ``cuda``, and
    /// ``privateuseone`` has the name that a plugin has given it.
    fn to_torch<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        TorchDevice(self.0).into_pyobject(py)
    }

    fn __eq__<'py>(&self, other: &Object<'py>) -> PyResult<Object<'py>> {
        let py = other.py();
        match (other.cast::<Self>(), other.cast::<PyString>()) {
            (Ok(device), _) => (self.0 == device.get().0).into_bound_py_any(py),
            (_, Ok(name)) => (name == self.0.to_string().as_str()).into_bound_py_any(py),
            _ if is_torch_device(other)? => {
                let theirs = other.extract::<Device>().unless_refused(py)?;
                (theirs == Some(self.0)).into_bound_py_any(py)
            }
            _ => Ok(py.NotImplemented().into_bound(py)),
        }
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.0.into_bound_py_any(py)?.hash()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Device('{}')", self.0)
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyType>, (Device,)) {
        (this.get_type(), (this.get().0,))
    }
}

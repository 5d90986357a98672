//! Devices cross to Python as strings, and come back as anything that names one.

use std::convert::Infallible;

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use super::arguments::{count, wrong_type};
use super::torch_device::type_named;
use crate::{Device, DeviceType};

pub(super) fn from_parts(device_type: DeviceType, index: &Bound<'_, PyAny>) -> PyResult<Device> {
    match index.is_none() {
        true => Ok(device_type.into()),
        false => Ok(Device::new(device_type, count("a device index", index)?)?),
    }
}

impl<'py> FromPyObject<'_, 'py> for DeviceType {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match object.cast::<PyString>() {
            Ok(name) => Ok(name.to_string_lossy().parse()?),
            Err(_) => Err(wrong_type("a device type", "a string", &object)),
        }
    }
}

/// From a string, a `(type, index)` pair, or an object with those attributes: an `anydevice.Device`
/// or a `torch.device`.
impl<'py> FromPyObject<'_, 'py> for Device {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if let Ok(name) = object.cast::<PyString>() {
            return Ok(name.to_string_lossy().parse()?);
        }
        if let Some(pair) = object.cast::<PyTuple>().ok().filter(|pair| pair.len() == 2) {
            return from_parts(pair.get_item(0)?.extract()?, &pair.get_item(1)?);
        }
        let (Some(name), Some(index)) =
            (object.getattr_opt(name!(py, "type"))?, object.getattr_opt(name!(py, "index"))?)
        else {
            return Err(wrong_type("a device", "a string, a Device or a torch.device", &object));
        };
        let is_torch = object.get_type().module()? == "torch";
        let device_type = if is_torch { type_named(&name)? } else { name.extract()? };
        from_parts(device_type, &index)
    }
}

macro_rules! into_strings {
    ($($rust:ty),*) => {$(
        impl<'py> IntoPyObject<'py> for $rust {
            type Target = PyString;
            type Output = Bound<'py, PyString>;
            type Error = Infallible;

            fn into_pyobject(self, py: Python<'py>) -> Result<Self::Output, Infallible> {
                Ok(PyString::new(py, &self.to_string()))
            }
        }
    )*};
}

into_strings!(DeviceType, &DeviceType, Device, &Device);

//! [`TorchDevice`], and the names that a build of torch gives to devices.

use pyo3::prelude::*;

use super::errors::explain;
use crate::error::bail;
use crate::{Device, DeviceType, ErrorKind};

/// A [`Device`] that reaches Python as a real `torch.device`, where a `Device` reaches it as a string.
///
/// A ROCm build of torch calls `hip` devices `cuda`, and a plugin renames `privateuseone`. Both are
/// translated, in both directions. It is extracted from whatever a `Device` is.
///
/// ```
/// use anydevice::{Device, TorchDevice};
///
/// #[pyo3::pyfunction]
/// fn neighbour(device: Device) -> anydevice::Result<TorchDevice> {
///     let index = device.index().unwrap_or(0) + 1;
///     Ok(TorchDevice(Device::new(device.device_type(), index)?))
/// }
///
/// assert_eq!(neighbour(Device::cuda(0)?)?.0, Device::cuda(1)?);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TorchDevice(pub Device);

impl From<Device> for TorchDevice {
    fn from(device: Device) -> Self {
        Self(device)
    }
}

impl From<TorchDevice> for Device {
    fn from(TorchDevice(device): TorchDevice) -> Self {
        device
    }
}

fn is_rocm(torch: &Bound<'_, PyModule>) -> PyResult<bool> {
    Ok(!torch.getattr("version")?.getattr("hip")?.is_none())
}

/// What torch calls `privateuseone` now.
fn plugin_name(torch: &Bound<'_, PyModule>) -> PyResult<String> {
    torch.getattr("_C")?.call_method0("_get_privateuse1_backend_name")?.extract()
}

/// The type that a `torch.device` means by the name of its own.
pub(super) fn type_named(name: &Bound<'_, PyAny>) -> PyResult<DeviceType> {
    let (torch, text) = (name.py().import("torch")?, name.extract::<String>()?);
    match text.parse() {
        Ok(DeviceType::CUDA) if is_rocm(&torch)? => Ok(DeviceType::HIP),
        Err(_) if text == plugin_name(&torch)? => Ok(DeviceType::PrivateUse1),
        parsed => Ok(parsed?),
    }
}

impl<'py> FromPyObject<'_, 'py> for TorchDevice {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        object.extract().map(Self)
    }
}

/// It fails if torch is not installed, or has no such device.
impl<'py> IntoPyObject<'py> for TorchDevice {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let (Self(device), torch) = (self, py.import("torch")?);
        let name = match device.device_type() {
            DeviceType::HIP if is_rocm(&torch)? => DeviceType::CUDA.to_string(),
            DeviceType::CUDA if is_rocm(&torch)? => {
                bail!(Unavailable, "this torch is a ROCm build, in which {device} is an AMD card")
            }
            DeviceType::PrivateUse1 => plugin_name(&torch)?,
            device_type => device_type.to_string(),
        };
        torch.call_method1("device", (name, device.index())).map_err(|error| {
            explain(py, error, ErrorKind::Unavailable, &format!("torch refuses {device}"))
        })
    }
}

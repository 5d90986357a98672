//! Devices that cross between Rust, PyTorch's libc10 and Python.

pub use ffi::{is_valid, name_of, next_of, parse};

#[cxx::bridge(namespace = "example")]
mod ffi {
    unsafe extern "C++" {
        include!("c10-devices/src/devices.h");

        #[namespace = "c10"]
        type DeviceType = anydevice::DeviceType;
        #[namespace = "anydevice"]
        type Device = anydevice::Device;

        /// libc10's own function, which takes the enum as it is.
        #[namespace = "c10"]
        #[cxx_name = "isValidDeviceType"]
        fn is_valid(device_type: DeviceType) -> bool;

        /// The name that libc10 prints.
        fn name_of(device: Device) -> Result<String>;
        /// The device that libc10 reads in `name`.
        fn parse(name: &str) -> Result<Device>;
        /// The device of the same type with the next index.
        fn next_of(device: Device) -> Result<Device>;
    }
}

#[cfg(feature = "python")]
#[pyo3::pymodule]
mod c10_devices {
    use anydevice::{Device, TorchDevice};
    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;

    /// The `torch.device` of the same type with the next index.
    #[pyfunction]
    fn next_of(device: Device) -> PyResult<TorchDevice> {
        let next = super::next_of(device).map_err(|error| PyValueError::new_err(error.to_string()));
        next.map(TorchDevice)
    }
}

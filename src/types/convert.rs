//! Every conversion between the value types.

use super::{
    ComputeDevice, CpuDevice, CudaDevice, Device, DeviceId, DeviceParseError, DeviceType,
    NativeRuntimeBackendKind, ProcessorTarget, RuntimeDevice,
};
use crate::error::bail;
use crate::{Error, Result};

impl From<i8> for DeviceType {
    fn from(repr: i8) -> Self {
        Self { repr }
    }
}

impl From<DeviceType> for i8 {
    fn from(device_type: DeviceType) -> Self {
        device_type.repr
    }
}

/// `mps` is driven by Metal and `hip` by ROCm. Any other type's back end has the type's name.
impl From<DeviceType> for NativeRuntimeBackendKind {
    fn from(device_type: DeviceType) -> Self {
        match device_type {
            DeviceType::MPS => Self::Metal,
            _ => device_type.to_string().as_str().into(),
        }
    }
}

/// The type of a back end's devices, where its name says.
impl TryFrom<&NativeRuntimeBackendKind> for DeviceType {
    type Error = DeviceParseError;

    fn try_from(backend: &NativeRuntimeBackendKind) -> Result<Self, DeviceParseError> {
        match backend {
            NativeRuntimeBackendKind::Metal => Ok(Self::MPS),
            NativeRuntimeBackendKind::Rocm => Ok(Self::HIP),
            _ => backend.as_str().parse(),
        }
    }
}

impl From<ComputeDevice> for ProcessorTarget {
    fn from(device: ComputeDevice) -> Self {
        match device {
            ComputeDevice::Cpu => Self::Cpu,
            ComputeDevice::Gpu => Self::Gpu,
        }
    }
}

impl From<CpuDevice> for Device {
    fn from(_: CpuDevice) -> Self {
        Self::CPU
    }
}

impl TryFrom<CudaDevice> for Device {
    type Error = DeviceParseError;

    fn try_from(device: CudaDevice) -> Result<Self, DeviceParseError> {
        Self::new(DeviceType::CUDA, device.index().into())
    }
}

/// A device without an index has index 0, and so has every `cpu:N`.
impl TryFrom<Device> for DeviceId {
    type Error = Error;

    fn try_from(device: Device) -> Result<Self> {
        match (u16::try_from(device.device_type().repr), device.device_type()) {
            (_, DeviceType::CPU) => Ok(CpuDevice.to_id()),
            (Ok(type_id), _) => Ok(Self { type_id, index_id: device.index().unwrap_or(0) as u16 }),
            (Err(_), _) => {
                bail!(InvalidArgument, "{device} has no id: its type's number is negative")
            }
        }
    }
}

impl TryFrom<DeviceId> for Device {
    type Error = Error;

    fn try_from(id: DeviceId) -> Result<Self> {
        match i8::try_from(id.type_id).map(|repr| DeviceType { repr }) {
            Ok(DeviceType::CPU) => Ok(Self::CPU),
            Ok(device_type) => Ok(Self::new(device_type, id.index_id.into())?),
            Err(_) => bail!(InvalidArgument, "type id {} is not a c10 device type", id.type_id),
        }
    }
}

fn typed<D: RuntimeDevice>(device: Device, wanted: DeviceType) -> Result<D> {
    if device.device_type() != wanted {
        bail!(DeviceMismatch, "{device} is not a {wanted} device");
    }
    device.try_into().map(D::from_id)
}

impl TryFrom<Device> for CpuDevice {
    type Error = Error;

    fn try_from(device: Device) -> Result<Self> {
        typed(device, DeviceType::CPU)
    }
}

impl TryFrom<Device> for CudaDevice {
    type Error = Error;

    fn try_from(device: Device) -> Result<Self> {
        typed(device, DeviceType::CUDA)
    }
}

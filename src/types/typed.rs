//! Devices whose kind is part of their Rust type.

use std::fmt::Debug;

use super::DeviceType;

/// A device as two numbers. The type's is its c10 number, so ids of different types never collide.
///
/// ```
/// use anydevice::{Device, DeviceId};
///
/// assert_eq!(DeviceId::try_from(Device::cuda(3)?)?, DeviceId { type_id: 1, index_id: 3 });
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DeviceId {
    /// The `repr` of the device's [`DeviceType`].
    pub type_id: u16,
    /// Which device of that type.
    pub index_id: u16,
}

/// A device of one kind, for code that is generic over kinds. cubecl calls this trait `Device`.
///
/// ```
/// use anydevice::{CudaDevice, Device, DeviceId, RuntimeDevice};
///
/// let id = DeviceId::try_from("cuda:1".parse::<Device>()?)?;
/// assert_eq!(CudaDevice::from_id(id), CudaDevice::new(1));
/// # Ok::<(), anydevice::Error>(())
/// ```
pub trait RuntimeDevice: Clone + Debug + Send + Sync + 'static {
    /// The device with this index. The type id is ignored.
    fn from_id(id: DeviceId) -> Self;

    /// The id that [`from_id`](Self::from_id) turns back into this device.
    fn to_id(&self) -> DeviceId;
}

/// The host's processor.
///
/// ```
/// use anydevice::{CpuDevice, Device};
///
/// assert_eq!(Device::from(CpuDevice), Device::CPU);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuDevice;

impl CpuDevice {
    /// The one CPU device.
    pub const fn new() -> Self {
        Self
    }
}

impl RuntimeDevice for CpuDevice {
    fn from_id(_: DeviceId) -> Self {
        Self
    }

    fn to_id(&self) -> DeviceId {
        DeviceId { type_id: DeviceType::CPU.repr as u16, index_id: 0 }
    }
}

/// An NVIDIA GPU, by CUDA's numbering. The default is the first.
///
/// ```
/// use anydevice::{CudaDevice, Device};
///
/// assert_eq!(CudaDevice::try_from(Device::cuda(1)?)?.index(), 1);
/// assert!(CudaDevice::try_from(Device::CPU).is_err());
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CudaDevice(u16);

impl CudaDevice {
    /// The GPU with this index. Only those up to 127 convert to a [`Device`](super::Device).
    pub const fn new(index: u16) -> Self {
        Self(index)
    }

    /// Which GPU.
    pub const fn index(self) -> u16 {
        self.0
    }
}

impl RuntimeDevice for CudaDevice {
    fn from_id(id: DeviceId) -> Self {
        Self(id.index_id)
    }

    fn to_id(&self) -> DeviceId {
        DeviceId { type_id: DeviceType::CUDA.repr as u16, index_id: self.0 }
    }
}

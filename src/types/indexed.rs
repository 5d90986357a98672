//! [`Device`], a type with an optional index.

use std::fmt;

use super::{DeviceParseError, DeviceType};

/// One device, named as PyTorch names it: `cpu`, `cuda`, `cuda:1`.
///
/// It has the two bytes of `c10::Device`. As there, `cuda` and `cuda:0` are unequal. Devices are
/// ordered by type and then by index, and one without an index comes first.
///
/// ```
/// use anydevice::{Device, DeviceType};
///
/// let device: Device = "cuda:1".parse()?;
/// assert_eq!((device.device_type(), device.index()), (DeviceType::CUDA, Some(1)));
/// assert!(Device::CPU < device && device == Device::cuda(1)?);
/// assert!("cuda:256".parse::<Device>().is_err());
/// # Ok::<(), anydevice::DeviceParseError>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(C)]
pub struct Device {
    device_type: DeviceType,
    index: i8,
}

const _: () = assert!(size_of::<Device>() == 2 && align_of::<Device>() == 1);

impl Device {
    /// The host's processor.
    pub const CPU: Self = Self::bare(DeviceType::CPU);

    /// What c10 stores for a device without an index.
    pub(super) const NO_INDEX: i8 = -1;

    const fn bare(device_type: DeviceType) -> Self {
        Self { device_type, index: Self::NO_INDEX }
    }

    /// The device of this type with this index. For one without an index, use `Device::from`.
    ///
    /// # Errors
    ///
    /// [`DeviceParseError::InvalidDeviceIndex`] for an index over 127.
    pub fn new(device_type: DeviceType, index: usize) -> Result<Self, DeviceParseError> {
        match i8::try_from(index) {
            Ok(index) => Ok(Self { device_type, index }),
            Err(_) => Err(DeviceParseError::InvalidDeviceIndex(format!("{device_type}:{index}"))),
        }
    }

    /// The NVIDIA GPU with this index. Whether the machine has it is found out on its first use.
    ///
    /// # Errors
    ///
    /// [`DeviceParseError::InvalidDeviceIndex`] for an index over 127.
    #[doc(alias = "new_cuda")]
    pub fn cuda(index: usize) -> Result<Self, DeviceParseError> {
        Self::new(DeviceType::CUDA, index)
    }

    /// The kind of device.
    pub const fn device_type(self) -> DeviceType {
        self.device_type
    }

    /// Which device of its kind, if the name says.
    pub fn index(self) -> Option<usize> {
        usize::try_from(self.index).ok()
    }

    /// The one name of what this names: `cpu` for any `cpu:N`, and index 0 where there is none.
    #[cfg(feature = "discover")]
    pub(crate) fn canonical(self) -> Self {
        match self.device_type {
            DeviceType::CPU => Self::CPU,
            _ => Self { index: self.index.max(0), ..self },
        }
    }

    pub(super) fn raw_index(self) -> i8 {
        self.index
    }
}

impl From<DeviceType> for Device {
    fn from(device_type: DeviceType) -> Self {
        Self::bare(device_type)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.index() {
            Some(index) => f.pad(&format!("{}:{index}", self.device_type)),
            None => fmt::Display::fmt(&self.device_type, f),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}

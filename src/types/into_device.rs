//! [`IntoDevice`], the spellings of a device as an argument.

use super::{CpuDevice, CudaDevice, Device, DeviceType};
use crate::Result;

/// What names a device: a [`Device`], a [`DeviceType`], a typed device, text, or a reference to one.
///
/// ```
/// use anydevice::{Device, DeviceType, IntoDevice};
///
/// assert_eq!("cuda:1".into_device()?, Device::cuda(1)?);
/// assert_eq!(DeviceType::CPU.into_device()?, Device::CPU);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not name a device",
    note = "pass a `Device`, or text such as \"cuda:0\""
)]
pub trait IntoDevice {
    /// The device that this names.
    ///
    /// # Errors
    ///
    /// If the text is no device's name, or the index is over 127.
    fn into_device(self) -> Result<Device>;
}

macro_rules! into_device {
    ($($type:ty => |$value:ident| $device:expr;)*) => {$(
        impl IntoDevice for $type {
            #[inline]
            fn into_device(self) -> Result<Device> {
                let $value = self;
                Ok($device)
            }
        }
    )*};
}

into_device! {
    Device => |device| device;
    DeviceType => |device_type| device_type.into();
    CpuDevice => |device| device.into();
    CudaDevice => |device| device.try_into()?;
    &str => |text| text.parse()?;
    String => |text| text.parse()?;
}

impl<T: IntoDevice + Clone> IntoDevice for &T {
    #[inline]
    fn into_device(self) -> Result<Device> {
        self.clone().into_device()
    }
}

//! A table with one entry for each device, for state such as a budget.

use std::ops::Index;

use crate::{Device, DeviceType};

const INDICES: usize = i8::MAX as usize + 1;
pub(crate) const DEVICES: usize = DeviceType::NAMED.len() * INDICES;

/// It needs no lock, so a fork cannot leave one held. Give it entries whose bytes are all zero: a
/// static of them then takes no room in the program, and no memory until it is used.
pub(crate) struct PerDevice<T>(pub [T; DEVICES]);

/// The device must be open, which means that its type is a named one.
impl<T> Index<Device> for PerDevice<T> {
    type Output = T;

    #[inline]
    fn index(&self, device: Device) -> &T {
        &self.0[device.device_type().repr as usize * INDICES + device.index().unwrap_or(0)]
    }
}

/// Every device that has an entry, under the name that it has when it is open.
#[cfg(feature = "config")]
pub(crate) fn all_devices() -> impl Iterator<Item = Device> {
    let accelerators = DeviceType::NAMED.iter().map(|row| row.0).filter(|&t| t != DeviceType::CPU);
    let indexed = |device_type| (0..).map_while(move |index| Device::new(device_type, index).ok());
    [Device::CPU].into_iter().chain(accelerators.flat_map(indexed))
}

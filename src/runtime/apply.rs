//! Putting a config into effect.

use super::budget::Budget;
use super::{memory, per_device, pool};
use crate::{Device, DeviceConfig, DeviceType, Placement, Result};

impl DeviceConfig {
    /// Sets the thread count, if the config has one, and makes `max_memory` the budget for what
    /// anydevice allocates on each device. Cached buffers give way, and going over is an
    /// `OutOfMemory` error. Budgets from an earlier call end.
    ///
    /// # Errors
    ///
    /// If a back end fails to free its cached memory.
    pub fn apply(&self) -> Result<()> {
        self.threads().map_or(Ok(()), pool::set_num_threads)?;
        for device in per_device::all_devices() {
            Budget::of(device).set_limit(self.budget_of(device));
        }
        memory::release_unused(Device::CPU)
    }

    /// The `max_memory` of an open device. An integer key names a CUDA device.
    pub(crate) fn budget_of(&self, device: Device) -> Option<usize> {
        let names_it = |placement| match placement {
            Placement::Index(index) => Device::new(DeviceType::CUDA, index.into()) == Ok(device),
            Placement::Device(own) => own.canonical() == device,
            Placement::Disk => false,
        };
        self.max_memory()
            .find(|&(placement, _)| names_it(placement))
            .map(|(_, size)| size.bytes() as usize)
    }
}

//! Putting a config into effect.

use super::budget::Budget;
use super::{memory, per_device, pool};
use crate::config::Machine;
use crate::{Device, DeviceConfig, DeviceType, Placement, Request, Result};

impl DeviceConfig {
    /// Sets the thread count, if the config has one, and makes `max_memory` the budget for what
    /// anydevice allocates on each device. Cached buffers give way, and going over is an
    /// `OutOfMemory` error. Budgets from an earlier call end.
    ///
    /// # Errors
    ///
    /// As [`max_memory_on`](Self::max_memory_on), or if a back end fails to free its cached memory.
    pub fn apply(&self) -> Result<()> {
        let budget_of = self.budgets()?;
        self.threads().map_or(Ok(()), pool::set_num_threads)?;
        for device in per_device::all_devices() {
            Budget::of(device).set_limit(budget_of(device));
        }
        memory::release_unused(Device::CPU)
    }

    /// A function from an open device to its `max_memory`.
    pub(crate) fn budgets(&self) -> Result<impl Fn(Device) -> Option<usize>> {
        let numbered = self.type_of_numbered_gpus();
        let mut all: Vec<_> = self.max_memory().map(|(own, size)| (own, size.bytes())).collect();
        // Plain sizes need no look at the machine.
        if self.has_relative_budgets() {
            all.extend(Machine::new(self, None)?.budgets()?);
        }
        Ok(move |device| {
            let names_it = |placement| match placement {
                Placement::Index(index) => Device::new(numbered, index.into()) == Ok(device),
                named => named.device().is_some_and(|own| own.canonical() == device),
            };
            all.iter().filter(|own| names_it(own.0)).map(|own| own.1 as usize).min()
        })
    }

    /// What an integer key of `max_memory` counts: CUDA's devices, unless the config selects a GPU
    /// of another type. A config with the default `device` and `backends` never does.
    fn type_of_numbered_gpus(&self) -> DeviceType {
        let has_numbers = self.max_memory().any(|(key, _)| matches!(key, Placement::Index(_)));
        let may_differ = self.backends().is_some() || *self.device() != Request::default();
        let selected = (has_numbers && may_differ).then(|| self.select().ok()).flatten();
        match selected.map(|selection| selection.device().device_type()) {
            Some(portable @ (DeviceType::Vulkan | DeviceType::MPS)) => portable,
            _ => DeviceType::CUDA,
        }
    }
}

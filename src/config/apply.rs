//! Putting a config into effect.

use super::{BudgetKey, Machine};
use crate::{Device, DeviceConfig, Placement, Result, runtime};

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
        self.threads().map_or(Ok(()), runtime::set_num_threads)?;
        runtime::set_budgets(|device| budget_of(device.into()))
    }

    /// A function from an open device, or the disk, to its `max_memory`.
    pub(crate) fn budgets(&self) -> Result<impl Fn(Placement) -> Option<usize>> {
        let (mut all, mut machine) = (Vec::new(), None);
        for (key, quantity) in &self.max_memory {
            // The host's sizes need no look at the machine, and any size holds for a device that
            // discovery does not list.
            let place = match (key, quantity.size()) {
                (BudgetKey::Place(Placement::Disk), _) => Some(Placement::Disk),
                (BudgetKey::Place(Placement::Device(Device::CPU)), Some(_)) => {
                    Some(Device::CPU.into())
                }
                _ => Machine::once(&mut machine, self)?.device_of(key)?.map(Placement::from),
            };
            all.extend(place.zip(quantity.size().map(|size| size.bytes())));
        }
        if let Some(mut machine) = machine {
            all.extend(machine.budgets()?);
        }
        Ok(move |place| {
            let budgets = all.iter().filter(|(named, _)| *named == place);
            budgets.map(|&(_, bytes)| bytes as usize).min()
        })
    }
}

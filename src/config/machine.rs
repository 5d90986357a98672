//! What a config means on one machine and rank.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::budget::{BudgetKey, Quantity};
use super::{DeviceConfig, Placement};
use crate::error::bail;
use crate::hardware::discover::Probe;
use crate::hardware::select::{discover_for, fallback_warning, select_quietly};
use crate::text::Amount;
use crate::{
    Device, DeviceInfo, DeviceType, Inventory, ProcessorTarget, Result, SelectOptions, Selection,
};

pub(crate) struct Machine<'a> {
    pub config: &'a DeviceConfig,
    pub inventory: Cow<'a, Inventory>,
    pub options: SelectOptions,
    /// Made on first use, since a config that names every device needs none.
    selection: Option<Selection>,
    /// What is wrong, but can be lived with.
    pub warnings: Vec<String>,
}

impl<'a> Machine<'a> {
    /// Without an inventory, this looks at as much of this machine as the config can refer to.
    pub fn new(config: &'a DeviceConfig, inventory: Option<&'a Inventory>) -> Result<Self> {
        let mut options = config.select_options().with_environment()?;
        let inventory = match inventory {
            Some(inventory) => Cow::Borrowed(inventory),
            None => {
                Cow::Owned(discover_for(&config.device, &mut options, |probe| config.names(probe))?)
            }
        };
        Ok(Self { config, inventory, options, selection: None, warnings: Vec::new() })
    }

    /// This machine, which is looked at only the first time that `slot` is given.
    #[cfg(feature = "runtime")]
    pub fn once<'s>(slot: &'s mut Option<Self>, config: &'a DeviceConfig) -> Result<&'s mut Self> {
        Ok(match slot {
            Some(machine) => machine,
            None => slot.insert(Self::new(config, None)?),
        })
    }

    pub fn selection(&mut self) -> Result<&Selection> {
        let selection = match self.selection.take() {
            Some(selection) => selection,
            None => {
                let new = select_quietly(&self.config.device, &self.inventory, &self.options)?;
                self.warnings.extend(fallback_warning(&new, &self.options));
                new
            }
        };
        Ok(self.selection.insert(selection))
    }

    pub fn info(&self, device: Device) -> Option<&DeviceInfo> {
        self.inventory.devices().iter().find(|info| info.device == device.canonical())
    }

    /// Each budget in bytes, by a device of the inventory or the disk. Where two keys name one device,
    /// the lesser counts. A key that names none is left out.
    pub fn budgets(&mut self) -> Result<IndexMap<Placement, u64>> {
        let mut budgets = IndexMap::new();
        for (key, quantity) in &self.config.max_memory {
            if let (BudgetKey::Place(Placement::Disk), Some(size)) = (key, quantity.size()) {
                budgets.insert(Placement::Disk, size.bytes());
                continue;
            }
            for info in self.named_by(key)? {
                let (device, total) = (info.device, info.memory_total);
                if let (Quantity::Share(_), None) = (quantity, total) {
                    bail!(
                        Unavailable,
                        "max_memory gives {key} {quantity}, but the memory of {device} is not known; give a size"
                    );
                }
                let bytes = quantity.of(total.unwrap_or(0));
                if let Some(total) = total.filter(|&total| bytes > total).map(Amount) {
                    self.warnings.push(format!(
                        "max_memory gives {key} {quantity}, but {device} has only {total}"
                    ));
                }
                let least = budgets.entry(device.into()).or_insert(bytes);
                *least = bytes.min(*least);
            }
        }
        Ok(budgets)
    }

    /// Under a launcher, a device without an index is the rank's own, however full it is.
    fn on_this_rank(&self, device: Device) -> Result<Device> {
        if self.options.local_rank.is_none() || !Placement::from(device).depends_on_machine() {
            return Ok(device.canonical());
        }
        let mut options = self.options.clone();
        options.min_memory = None;
        Ok(select_quietly(&device.into(), &self.inventory, &options)?.device())
    }

    /// The device that a key of `max_memory` names, which the inventory may lack.
    pub fn device_of(&mut self, key: &BudgetKey) -> Result<Option<Device>> {
        Ok(match *key {
            BudgetKey::Selected => Some(self.selection()?.device()),
            BudgetKey::Place(Placement::Index(index)) => {
                // A software Vulkan device stands in for a GPU.
                let is_numbered = |info: &&DeviceInfo| {
                    is_gpu(info) || info.device.device_type() == DeviceType::Vulkan
                };
                let gpu = self.selection().ok().map(Selection::info).filter(is_numbered);
                let numbered = gpu.map_or(DeviceType::CUDA, |gpu| gpu.device.device_type());
                Some(Device::new(numbered, index.into())?)
            }
            BudgetKey::Place(placement) => {
                placement.device().and_then(|device| self.on_this_rank(device).ok())
            }
            BudgetKey::Uuid(ref prefix) => {
                let mut named =
                    self.inventory.devices().iter().filter(|info| info.has_uuid(prefix));
                match (named.next(), named.next()) {
                    (Some(first), Some(second)) => bail!(
                        InvalidArgument,
                        "max_memory's {key} matches both {} and {}; give more of the UUID",
                        first.device,
                        second.device
                    ),
                    (first, _) => first.map(DeviceInfo::device),
                }
            }
        })
    }

    fn named_by(&mut self, key: &BudgetKey) -> Result<Vec<DeviceInfo>> {
        let Some(info) = self.device_of(key)?.and_then(|device| self.info(device)) else {
            // One config often serves machines with and without GPUs.
            if self.inventory.devices().iter().any(is_gpu) {
                self.warnings.push(format!("max_memory lists {key}, which is no device here"));
            }
            return Ok(Vec::new());
        };
        // A budget is for a card, whichever back end drives it.
        let all = self.inventory.devices().iter();
        Ok(all.filter(|&other| other == info || info.is_same_card(other)).cloned().collect())
    }

    /// What a value of `device_map` names here. `None` is the selected device.
    #[cfg(feature = "runtime")]
    pub fn locate(&mut self, placement: Option<Placement>) -> Result<Placement> {
        Ok(match placement {
            None => self.selection()?.device().into(),
            Some(Placement::Index(index)) => numbered_gpu(self.selection()?, index)?.into(),
            Some(Placement::Device(device)) => self.on_this_rank(device)?.into(),
            Some(other @ (Placement::Disk | Placement::Plugin { .. })) => other,
        })
    }

    /// As [`locate`](Self::locate), but a device must be in the inventory. Discovery does not know a
    /// plugin's by that name.
    #[cfg(feature = "runtime")]
    pub fn resolve(&mut self, placement: Option<Placement>) -> Result<Placement> {
        let located = self.locate(placement)?;
        let Placement::Device(device) = located else { return Ok(located) };
        if device != Device::CPU && self.info(device).is_none() {
            let all = self.inventory.devices().iter().map(|info| info.device.to_string());
            bail!(
                Unavailable,
                "{device} is not available (found {})",
                Vec::from_iter(all).join(", ")
            );
        }
        Ok(device.into())
    }
}

pub(crate) fn is_gpu(info: &DeviceInfo) -> bool {
    info.target == ProcessorTarget::Gpu
}

/// What an index of `device_map` stands for.
#[cfg(feature = "runtime")]
fn numbered_gpu(selection: &Selection, index: u8) -> Result<Device> {
    if !is_gpu(selection.info()) {
        let why = selection.explain();
        bail!(Unavailable, "device_map puts it on GPU {index}, but no GPU was selected: {why}");
    }
    Ok(Device::new(selection.device().device_type(), index.into())?)
}

impl DeviceConfig {
    /// Whether a key of `max_memory` or a value of `device_map` can be a device of this probe.
    fn names(&self, probe: &Probe) -> bool {
        let is_its_type = |placement: Placement| match placement {
            Placement::Index(_) => probe.device_type == DeviceType::CUDA,
            other => other.device().is_some_and(|own| own.device_type() == probe.device_type),
        };
        let is_named = |key: &BudgetKey| match *key {
            BudgetKey::Place(placement) => is_its_type(placement),
            BudgetKey::Uuid(_) => matches!(probe.device_type, DeviceType::CUDA | DeviceType::HIP),
            BudgetKey::Selected => false,
        };
        self.max_memory.iter().any(|(key, _)| is_named(key))
            || self.device_map().any(|(_, placement)| is_its_type(placement))
    }
}

//! Deciding where each tensor of a model goes, before any is loaded.

use indexmap::IndexMap;

use super::file::{Entry, Stored};
use crate::error::bail;
use crate::runtime::{self, memory};
use crate::text::{ExactAmount, Quoted};
use crate::{DType, Device, DeviceConfig, Placement, ProcessorTarget, Result, Selection};

/// Selects a device on first use, since a config that places everything by name needs none.
struct Resolver<'a> {
    config: &'a DeviceConfig,
    selection: Option<Selection>,
}

impl Resolver<'_> {
    fn selection(&mut self) -> Result<&Selection> {
        let selection = self.selection.take().map_or_else(|| self.config.select(), Ok)?;
        Ok(self.selection.insert(selection))
    }

    /// `None` for the disk.
    fn device(&mut self, name: &str) -> Result<Option<Device>> {
        let device = match self.config.device_for(name) {
            None => self.selection()?.device(),
            Some(Placement::Device(device)) => device,
            Some(Placement::Disk) => return Ok(None),
            Some(Placement::Index(index)) => match self.selection()? {
                gpu if gpu.info().target() == ProcessorTarget::Gpu => {
                    Device::new(gpu.device().device_type(), index.into())?
                }
                other => bail!(
                    Unavailable,
                    "device_map puts it on GPU {index}, but no GPU was selected: {}",
                    other.explain()
                ),
            },
        };
        runtime::open(device).map(Some)
    }
}

pub(super) fn place(
    entries: &[&Entry],
    config: &DeviceConfig,
    mmap: bool,
    dtype: Option<DType>,
) -> Result<Vec<Device>> {
    if let Some(strategy) = config.strategy() {
        bail!(
            InvalidArgument,
            "device_map = \"{strategy}\" is a strategy, which only transformers can follow; list the modules instead"
        );
    }
    let mut resolver = Resolver { config, selection: None };
    let mut needs = IndexMap::<Option<Device>, usize>::new();
    // Tensors pass through the host one at a time, on their way to a GPU or to another dtype.
    let mut staging = 0;
    let mut devices = Vec::new();
    for entry in entries {
        let device =
            resolver.device(&entry.name).map_err(|error| error.within(Quoted(&entry.name)))?;
        let (cast, bytes) = (entry.cast(dtype), entry.loaded_bytes(dtype));
        let is_cast = cast.is_some();
        match device {
            None if let Some((own, _)) = cast => bail!(
                InvalidArgument,
                "device_map leaves {} on disk, where it cannot be cast from {own}",
                Quoted(&entry.name)
            ),
            None if !mmap => bail!(
                InvalidArgument,
                "device_map leaves {} on disk, which needs the mmap option",
                Quoted(&entry.name)
            ),
            Some(Device::CPU) if mmap && !is_cast => {}
            _ => *needs.entry(device).or_default() += bytes,
        }
        let moves = device != Some(Device::CPU);
        // A mapped tensor is copied on the host only to be cast, or to be packed for a GPU.
        let is_packed = matches!(entry.stored, Stored::Quantized(_)) && device.is_some();
        let read = if !mmap && !is_packed && (moves || is_cast) { entry.bytes } else { 0 };
        staging = staging.max(read + if moves && (is_cast || is_packed) { bytes } else { 0 });
        devices.push(device.unwrap_or(Device::CPU));
    }
    *needs.entry(Some(Device::CPU)).or_default() += staging;

    let disk_budget = config.max_memory().find(|&(placement, _)| placement == Placement::Disk);
    let budget_of = config.budgets();
    for (device, needed) in needs.into_iter().filter(|&(_, needed)| needed > 0) {
        let budget = device.map_or(disk_budget.map(|(_, size)| size.bytes() as usize), &budget_of);
        if let Some(budget) = budget.filter(|&budget| needed > budget) {
            let place = device.map_or(Placement::Disk, Placement::Device);
            bail!(
                OutOfMemory,
                "the weights need {} on {place}, and max_memory is {}",
                ExactAmount(needed),
                ExactAmount(budget)
            );
        }
        // A budget that is in force also counts what is already in use.
        device.map_or(Ok(()), |device| memory::check_room(device, needed))?;
    }
    Ok(devices)
}

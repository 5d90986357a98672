//! Deciding where each tensor of a model goes, before any is loaded.

use std::path::Path;

use indexmap::IndexMap;

use super::caller::RustCaller;
use super::file::{Entry, Stored};
use super::{Caller, LoadOptions, folder, gguf, shards};
use crate::config::{Machine, numbered_gpu};
use crate::error::bail;
use crate::plan::{self, Item};
use crate::runtime::{self, memory};
use crate::select::select_in;
use crate::text::{ExactAmount, Quoted};
use crate::{Device, DeviceConfig, Inventory, Placement, Plan, Result};

impl DeviceConfig {
    /// Where the loaders would put each module of a safetensors or GGUF checkpoint, on `inventory` or
    /// else this machine. It reads only headers, and starts no device. `options` are those of the
    /// load, whose own config is ignored.
    ///
    /// ```no_run
    /// use anydevice::{DeviceConfig, LoadOptions};
    ///
    /// let mut config = DeviceConfig::default();
    /// config.set_strategy("auto")?;
    /// println!("{}", config.plan("model.safetensors", None, LoadOptions::default())?);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `OutOfMemory`, with the amount, if the model does not fit, and `Unavailable` if `device_map`
    /// names a device that is not there. Otherwise as [`load_safetensors`](crate::load_safetensors).
    pub fn plan(
        &self,
        checkpoint: impl AsRef<Path>,
        inventory: Option<&Inventory>,
        options: LoadOptions<'_>,
    ) -> Result<Plan> {
        plan_checkpoint(self, checkpoint.as_ref(), inventory, &options, &mut RustCaller)
    }
}

pub(crate) fn plan_checkpoint(
    config: &DeviceConfig,
    path: &Path,
    inventory: Option<&Inventory>,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<Plan> {
    let (filter, path) = (options.filter()?, &folder::checkpoint_at(path)?);
    let files = match path.extension().is_some_and(|own| own.eq_ignore_ascii_case("gguf")) {
        true => gguf::open(path, &filter, caller)?.0,
        false => shards::open(path, &filter, caller)?,
    };
    let entries = options.entries_of(path, &files, caller)?;
    let mut machine = Machine::new(config, inventory)?;
    machine.warnings = warn_of_keys(&entries, config, options, caller)?;
    let early = machine.warnings.len();
    let (plan, _) =
        plan::plan(&items_of(&entries, options), machine).map_err(|e| e.in_file(path))?;
    plan.warnings[early..].iter().try_for_each(|warning| caller.warn(warning))?;
    Ok(plan)
}

/// This comes before any error, which a misspelt key may have caused.
fn warn_of_keys(
    entries: &[&Entry],
    config: &DeviceConfig,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<Vec<String>> {
    let (names, filter) = (entries.iter().map(|entry| entry.name.as_str()), options.filter()?);
    let warnings = plan::unmatched(config, names, |key| filter.admits(key));
    warnings.iter().try_for_each(|warning| caller.warn(warning))?;
    Ok(warnings)
}

fn items_of<'a>(entries: &[&'a Entry], options: &LoadOptions<'_>) -> Vec<Item<'a>> {
    let item_of = |entry: &&'a Entry| {
        let (is_cast, bytes) =
            (entry.cast(options.dtype).is_some(), entry.loaded_bytes(options.dtype));
        let is_packed = matches!(entry.stored, Stored::Quantized(_));
        // Tensors pass through the host one at a time, on their way to a GPU or to another dtype. A
        // mapped one is copied there only to be cast, or to be packed for a GPU.
        let staging = |moves: bool| {
            let read =
                if !options.mmap && !is_packed && (moves || is_cast) { entry.bytes } else { 0 };
            read.saturating_add(if moves && (is_cast || is_packed) { bytes } else { 0 }) as u64
        };
        let is_mapped = options.mmap && !is_cast;
        Item {
            name: &entry.name,
            bytes: bytes as u64,
            is_mapped,
            staging: [false, true].map(staging),
        }
    };
    entries.iter().map(item_of).collect()
}

/// Follows a `device_map` that lists modules. It selects a device only if some tensor needs that.
fn follow_map(
    items: &[Item<'_>],
    config: &DeviceConfig,
    caller: &mut dyn Caller,
) -> Result<Vec<Placement>> {
    let mut selection = None;
    let mut placement_of = |name: &str| {
        let index = match config.device_for(name) {
            Some(Placement::Index(index)) => Some(index),
            Some(named) => return Ok(named),
            None => None,
        };
        let chosen = match &selection {
            Some(chosen) => chosen,
            None => {
                let (chosen, warning) = select_in(config.device(), None, config.select_options())?;
                warning.map_or(Ok(()), |warning| caller.warn(&warning))?;
                selection.insert(chosen)
            }
        };
        index.map_or(Ok(chosen.device()), |index| numbered_gpu(chosen, index)).map(Placement::from)
    };
    items
        .iter()
        .map(|item| placement_of(item.name).map_err(|error| error.within(Quoted(item.name))))
        .collect()
}

/// The open device of each entry, once it is known that all of them can go there.
pub(super) fn place(
    entries: &[&Entry],
    config: &DeviceConfig,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<Vec<Device>> {
    warn_of_keys(entries, config, options, caller)?;
    let items = items_of(entries, options);
    let (placements, warnings) = if config.planned_by().is_some() {
        let (plan, placements) = plan::plan(&items, Machine::new(config, None)?)?;
        log::info!("{plan}");
        (placements, plan.warnings)
    } else {
        let placements = follow_map(&items, config, caller)?;
        let on_gpu =
            |own: &Placement| own.device().is_some_and(|own| own.canonical() != Device::CPU);
        let mut warnings = Vec::new();
        if !config.max_memory.is_empty() && placements.iter().any(on_gpu) {
            let mut machine = Machine::new(config, None)?;
            machine.budgets()?;
            warnings = machine.warnings;
        }
        (placements, warnings)
    };
    warnings.iter().try_for_each(|warning| caller.warn(warning))?;

    // `None` is the disk.
    let mut needs = IndexMap::<Option<Device>, usize>::new();
    let mut staging = 0;
    let mut devices = Vec::new();
    for ((entry, item), placement) in entries.iter().zip(&items).zip(placements) {
        let name = Quoted(item.name);
        let device =
            placement.device().map(runtime::open).transpose().map_err(|e| e.within(name))?;
        match device {
            None if let Some((own, _)) = entry.cast(options.dtype) => {
                bail!(
                    InvalidArgument,
                    "device_map leaves {name} on disk, where it cannot be cast from {own}"
                )
            }
            None if !options.mmap => {
                bail!(
                    InvalidArgument,
                    "device_map leaves {name} on disk, which needs the mmap option"
                )
            }
            Some(Device::CPU) if item.is_mapped => {}
            _ => *needs.entry(device).or_default() += item.bytes as usize,
        }
        let device = device.unwrap_or(Device::CPU);
        staging = staging.max(item.staging[usize::from(device != Device::CPU)]);
        devices.push(device);
    }
    *needs.entry(Some(Device::CPU)).or_default() += staging as usize;
    check_budgets(needs, config).map(|()| devices)
}

fn check_budgets(needs: IndexMap<Option<Device>, usize>, config: &DeviceConfig) -> Result<()> {
    let disk_budget = config.max_memory().find(|&(placement, _)| placement == Placement::Disk);
    let budget_of = config.budgets()?;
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
    Ok(())
}

//! Deciding where each tensor of a model goes, before any is loaded.

use std::path::Path;

use indexmap::IndexMap;

use super::caller::RustCaller;
use super::checkpoint::Checkpoint;
use super::file::Entry;
use super::{Caller, LoadOptions, folder, gguf, shards};
use crate::config::Machine;
use crate::error::bail;
use crate::placement::{self, Item};
use crate::runtime::{self, memory};
use crate::text::{ExactAmount, Quoted};
use crate::{DType, Device, DeviceConfig, Inventory, Placement, Plan, Result};

impl DeviceConfig {
    /// Where the loaders would put each module of a safetensors or GGUF checkpoint, on `inventory` or
    /// else this machine. It needs only the files' headers, and starts no device. `options` are those of the
    /// load, whose own config or device is ignored.
    ///
    /// ```
    #[doc = sample_file!(safetensors)]
    /// let mut config = anydevice::DeviceConfig::default();
    /// config.set_strategy("auto")?;
    /// println!("{}", config.plan(path, None, Default::default())?);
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

    /// A plan for each of the hosts that share a checkpoint, in their order. Each takes one unbroken
    /// stretch of the model, and all their GPUs fill before any CPU. The config holds on each host,
    /// and without a `device_map` its strategy is `auto`.
    ///
    /// ```
    #[doc = sample_file!(safetensors)]
    /// use anydevice::{DeviceConfig, LoadOptions, discover, load_safetensors};
    ///
    /// let hosts = [discover(), discover()];
    /// let plans = DeviceConfig::default().plan_cluster(&path, &hosts, Default::default())?;
    /// let share = load_safetensors(&path, LoadOptions::default().only(plans[0].modules()))?;
    /// assert_eq!(share.len() + plans[1].modules().count(), 1);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// `OutOfMemory`, with the amount, if the model does not fit. `InvalidArgument` if there is no
    /// host, or `device_map` lists modules. Any error of reading the checkpoint's headers.
    pub fn plan_cluster(
        &self,
        checkpoint: impl AsRef<Path>,
        hosts: &[Inventory],
        options: LoadOptions<'_>,
    ) -> Result<Vec<Plan>> {
        plan_for_hosts(self, checkpoint.as_ref(), hosts, &options, &mut RustCaller)
    }
}

/// A checkpoint of either format, whose files may end after their headers.
fn read_headers(
    path: &Path,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<Checkpoint> {
    let path = &folder::checkpoint_at(path)?;
    let options = &LoadOptions { headers_suffice: true, ..options.clone() };
    match gguf::is_gguf(path) {
        true => Ok(gguf::open(path, options, caller)?.0),
        false => shards::open(path, options, caller),
    }
}

pub(crate) fn plan_for_hosts(
    config: &DeviceConfig,
    path: &Path,
    hosts: &[Inventory],
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<Vec<Plan>> {
    let checkpoint = read_headers(path, options, caller)?;
    let plans = placement::plan_cluster(&items_of(&checkpoint, options), config, hosts);
    let plans = plans.map_err(|error| error.in_file(&checkpoint.path))?;
    for (number, plan) in plans.iter().enumerate() {
        plan.warnings.iter().try_for_each(|text| caller.warn(&format!("host {number}: {text}")))?;
    }
    Ok(plans)
}

pub(crate) fn plan_checkpoint(
    config: &DeviceConfig,
    path: &Path,
    inventory: Option<&Inventory>,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<Plan> {
    let checkpoint = read_headers(path, options, caller)?;
    let path = &checkpoint.path;
    let mut machine = Machine::new(config, inventory)?;
    machine.warnings = check_keys(&checkpoint, config, caller).map_err(|e| e.in_file(path))?;
    let early = machine.warnings.len();
    let (plan, _) =
        placement::plan(&items_of(&checkpoint, options), machine).map_err(|e| e.in_file(path))?;
    plan.warnings[early..].iter().try_for_each(|warning| caller.warn(warning))?;
    Ok(plan)
}

/// Looks for misspelt keys of `device_map`, and gives the warnings that it has issued. This comes
/// before any other error, which such a key may have caused.
fn check_keys(
    checkpoint: &Checkpoint,
    config: &DeviceConfig,
    caller: &mut dyn Caller,
) -> Result<Vec<String>> {
    let placed = checkpoint.entries().map(|entry| (&*entry.name, config.entry_for(&entry.name)));
    let warnings = placement::check_keys(config, checkpoint.names(), placed)?;
    warnings.iter().try_for_each(|warning| caller.warn(warning))?;
    Ok(warnings)
}

fn items_of<'a>(checkpoint: &'a Checkpoint, options: &LoadOptions<'_>) -> Vec<Item<'a>> {
    let item_of = |entry: &'a Entry| {
        let (cast, is_packed) = (entry.cast.as_ref(), entry.dense().is_none());
        let (is_cast, bytes) = (entry.is_converted(), entry.bytes_as(cast.map(|cast| cast.dtype)));
        let scales = cast.and_then(|cast| cast.scale.as_ref()).map_or(0, |scale| {
            scale.entry.bytes_as(Some(DType::Float64)).saturating_add(scale.entry.bytes)
        });
        // Tensors pass through the host one at a time, on their way to a GPU or to another dtype. A
        // mapped one is copied there only to be cast, or to be packed for a GPU.
        let staging = |moves: bool| {
            let read =
                if !options.mmap && !is_packed && (moves || is_cast) { entry.bytes } else { 0 };
            let made = if moves && (is_cast || is_packed) { bytes } else { 0 };
            read.saturating_add(made).saturating_add(scales) as u64
        };
        let is_mapped = options.mmap && !is_cast;
        Item {
            name: &entry.name,
            bytes: bytes as u64,
            is_mapped,
            staging: [false, true].map(staging),
        }
    };
    checkpoint.entries().map(item_of).collect()
}

/// Follows a `device_map` that lists modules, and gives its warnings. It looks at the machine only if
/// some tensor needs that.
fn follow_map(items: &[Item<'_>], config: &DeviceConfig) -> Result<(Vec<Placement>, Vec<String>)> {
    let mut machine = None;
    let mut placement_of = |name: &str| match config.device_for(name) {
        Some(placement) if !placement.depends_on_machine() => Ok(placement),
        relative => Machine::once(&mut machine, config)?.locate(relative),
    };
    let placements = items
        .iter()
        .map(|item| placement_of(item.name).map_err(|error| error.within(Quoted(item.name))))
        .collect::<Result<Vec<_>>>()?;
    let on_gpu = |placement: &Placement| {
        placement.device().is_some_and(|device| device.canonical() != Device::CPU)
    };
    if !config.max_memory.is_empty() && placements.iter().any(on_gpu) {
        // Called only to warn of a budget that is beyond its card, or is for no card.
        Machine::once(&mut machine, config)?.budgets()?;
    }
    Ok((placements, machine.map(|machine| machine.warnings).unwrap_or_default()))
}

/// The open device of each entry, once it is known that all of them can go where `config` says.
pub(super) fn by_config(
    checkpoint: &Checkpoint,
    config: &DeviceConfig,
    options: &LoadOptions<'_>,
    caller: &mut dyn Caller,
) -> Result<Vec<Device>> {
    check_keys(checkpoint, config, caller)?;
    let items = items_of(checkpoint, options);
    let (placements, warnings) = if config.planned_by().is_some() {
        let (plan, placements) = placement::plan(&items, Machine::new(config, None)?)?;
        log::info!("{plan}");
        (placements, plan.warnings)
    } else {
        follow_map(&items, config)?
    };
    warnings.iter().try_for_each(|warning| caller.warn(warning))?;
    open_all(checkpoint, placements, config, options)
}

/// The open `device` for each entry, once it is known that all of them fit the budget in force there.
/// Under a launcher a device without an index is the rank's own, as it is in a config.
pub(super) fn on_device(
    checkpoint: &Checkpoint,
    device: Device,
    options: &LoadOptions<'_>,
) -> Result<Vec<Device>> {
    let mut config = DeviceConfig::default();
    config.set_device(device);
    let mut placement = Placement::from(device);
    if placement.depends_on_machine() {
        placement = Machine::new(&config, None)?.locate(Some(placement))?;
    }
    placement.device().map(runtime::open).transpose()?;
    open_all(checkpoint, vec![placement; checkpoint.entries().count()], &config, options)
}

/// Opens each entry's placement, and holds what they need to the budgets.
fn open_all(
    checkpoint: &Checkpoint,
    placements: Vec<Placement>,
    config: &DeviceConfig,
    options: &LoadOptions<'_>,
) -> Result<Vec<Device>> {
    let items = items_of(checkpoint, options);
    // `None` is the disk.
    let mut needs = IndexMap::<Option<Device>, usize>::new();
    let mut staging = 0;
    let mut devices = Vec::new();
    for ((entry, item), placement) in checkpoint.entries().zip(&items).zip(placements) {
        let name = Quoted(item.name);
        let device =
            placement.device().map(runtime::open).transpose().map_err(|e| e.within(name))?;
        match device {
            None if entry.is_converted() => {
                bail!(InvalidArgument, "device_map leaves {name} on disk, where it cannot be cast")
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
    let budget_of = config.budgets()?;
    for (device, needed) in needs.into_iter().filter(|&(_, needed)| needed > 0) {
        let place = device.map_or(Placement::Disk, Placement::Device);
        if let Some(budget) = budget_of(place).filter(|&budget| needed > budget) {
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

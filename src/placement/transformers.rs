//! A config as the keywords of transformers' `from_pretrained`, which differs from us in what its
//! `device_map` and `max_memory` mean.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::rooms::Rooms;
use crate::config::Machine;
use crate::error::bail;
use crate::module_names::module_prefixes;
use crate::text::Quoted;
use crate::{Device, DeviceType, Placement, Result};

/// The names that a model has in transformers.
pub(crate) struct Model {
    /// What a checkpoint of the base model lacks, such as `transformer`.
    pub prefix: String,
    /// Each parameter and buffer, with the position of the first name that the same one has.
    pub tensors: Vec<(String, usize)>,
    /// For each of those, the names that checkpoints have for it.
    pub stored: Vec<Vec<String>>,
}

pub(crate) enum Keywords {
    Map(IndexMap<String, Placement>),
    /// With a budget for every device to use, since transformers uses no others.
    Strategy(&'static str, IndexMap<Placement, u64>),
}

pub(crate) fn keywords(machine: &mut Machine<'_>, model: Option<&Model>) -> Result<Keywords> {
    let config = machine.config;
    if let Some(strategy) = config.planned_by() {
        if config.reserve_per_block().is_some_and(|size| size.bytes() > 0) {
            bail!(
                InvalidArgument,
                "transformers' own split would not count reserve_per_block; put the device_map of a plan in the config"
            );
        }
        let rooms = Rooms::new(machine)?.for_strategy(|_| 0)?;
        let budget = |(placement, room): (_, super::Room)| {
            Ok((for_torch(machine, placement)?, room.bytes.unwrap_or(i64::MAX as u64)))
        };
        return Ok(Keywords::Strategy(
            strategy.name(),
            rooms.into_iter().map(budget).collect::<Result<_>>()?,
        ));
    }
    let whole = config.device_map().all(|(module, _)| module.is_empty());
    let entries: Vec<(&str, Option<Placement>)> = match model {
        _ if whole => vec![("", config.device_for(""))],
        Some(model) => complete(machine, model)?,
        None if config.device_for("").is_some() => bail!(
            InvalidArgument,
            "transformers would misread a device_map that has \"\" beside other keys; pass the model, so that it can be completed"
        ),
        None => config.device_map().map(|(module, placement)| (module, Some(placement))).collect(),
    };
    let mut resolve = |placement| {
        let own = machine.resolve(placement)?;
        for_torch(machine, own)
    };
    let entries = entries
        .into_iter()
        .map(|(name, own)| Ok((name, resolve(own).map_err(|e| e.within(Quoted(name)))?)));
    let entries = entries.collect::<Result<Vec<_>>>()?;
    let entries = if model.is_some() && !whole { fewest_modules(&entries) } else { entries };
    Ok(Keywords::Map(entries.into_iter().map(|(name, own)| (name.to_owned(), own)).collect()))
}

/// What the map says of each of the model's tensors, whether its keys have the prefix or not, and
/// whether they are the model's names or a checkpoint's.
fn complete<'m>(
    machine: &mut Machine<'_>,
    model: &'m Model,
) -> Result<Vec<(&'m str, Option<Placement>)>> {
    let (config, prefix) = (machine.config, format!("{}.", model.prefix));
    let twin = |name: &str| {
        name.strip_prefix(&prefix).map_or_else(|| [&prefix, name].concat(), String::from)
    };
    let twins: Vec<_> = model.tensors.iter().map(|(name, _)| twin(name)).collect();
    // The entry that leaves the least of the name unsaid is the most particular.
    let entry_of = |name: &str| {
        let (module, placement) =
            config.entry_for(name).filter(|(module, _)| !module.is_empty())?;
        Some((name.len() - module.len(), placement))
    };
    let named = |position: usize| {
        let name = &model.tensors[position].0;
        // A head is outside the base model, so the prefix must not be put before it.
        let has_twin = name.starts_with(&prefix) || !model.tensors[0].0.starts_with(&prefix);
        let other = has_twin.then(|| entry_of(&twins[position])).flatten();
        let stored =
            model.stored.get(position).into_iter().flatten().filter_map(|own| entry_of(own));
        entry_of(name)
            .into_iter()
            .chain(other)
            .chain(stored)
            .min_by_key(|own| own.0)
            .map(|own| own.1)
    };
    let mut entries = Vec::new();
    for (position, &(ref name, first)) in model.tensors.iter().enumerate() {
        let placement = named(first).or(config.device_for(""));
        if named(position).is_some_and(|own| Some(own) != placement) {
            let (name, first) = (Quoted(name), Quoted(&model.tensors[first].0));
            machine.warnings.push(format!("{name} is tied to {first}, and goes where that does"));
        }
        entries.push((name.as_str(), placement));
    }
    let names = model.tensors.iter().map(|(name, _)| name).chain(&twins);
    let names = names.chain(model.stored.iter().flatten()).map(String::as_str);
    let unnamed = model.tensors.iter().filter(|&&(_, first)| named(first).is_none());
    let unnamed = unnamed.map(|(name, _)| (name.as_str(), config.entry_for("")));
    machine.warnings.extend(super::check_keys(config, names, unnamed)?);
    Ok(entries)
}

/// The largest modules whose tensors all have one placement. None lies inside another, so
/// transformers, which matches a key with no regard for dots, reads them as we do.
fn fewest_modules<'m>(tensors: &[(&'m str, Placement)]) -> Vec<(&'m str, Placement)> {
    let mut common = HashMap::new();
    for &(name, placement) in tensors {
        for module in module_prefixes(name) {
            let shared = common.entry(module).or_insert(Some(placement));
            *shared = shared.filter(|&own| own == placement);
        }
    }
    let largest = |name| module_prefixes(name).filter(|module| common[module].is_some()).last();
    tensors.iter().map(|&(name, placement)| (largest(name).unwrap_or(name), placement)).collect()
}

/// As accelerate names it: a GPU by its index, but for Apple's.
fn for_torch(machine: &Machine<'_>, placement: Placement) -> Result<Placement> {
    let Placement::Device(mut device) = placement else { return Ok(placement) };
    if device.device_type() == DeviceType::Vulkan {
        let is_twin = |own: &&crate::DeviceInfo| {
            own.device.device_type() != DeviceType::Vulkan
                && machine.info(device).is_some_and(|info| info.is_same_card(own))
        };
        let Some(twin) = machine.inventory.devices().iter().find(is_twin) else {
            bail!(
                Unavailable,
                "torch cannot use {device}, and no other back end has that card; leave vulkan out of backends"
            );
        };
        device = twin.device;
    }
    Ok(match (device.device_type(), device.index()) {
        (DeviceType::CUDA | DeviceType::HIP | DeviceType::XPU, Some(index)) => {
            Placement::Index(index as u8)
        }
        (DeviceType::MPS, _) => Device::from(DeviceType::MPS).into(),
        _ => device.into(),
    })
}

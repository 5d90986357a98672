//! Placing a model's tensors on the devices of one host or several, as a pure function of their names and sizes.

mod hosts;
mod keys;
mod report;
mod rooms;
mod split;
mod strategy;
#[cfg(feature = "python-module")]
pub(crate) mod transformers;
mod units;

use indexmap::IndexMap;

pub(crate) use self::keys::check_keys;
pub use self::report::Plan;
use self::rooms::{Room, Rooms};
use self::units::{Kind, units};
use crate::config::{Machine, Strategy};
use crate::error::bail;
use crate::text::{Amount, ExactAmount, Quoted};
use crate::{Device, DeviceConfig, Inventory, Placement, Result};

const CPU: Placement = Placement::Device(Device::CPU);

/// One tensor.
#[derive(Default)]
pub(crate) struct Item<'a> {
    pub name: &'a str,
    /// Its size once it is loaded.
    pub bytes: u64,
    /// Whether on the CPU it would be mapped from its file, and so take no memory.
    pub is_mapped: bool,
    /// The host memory that it needs on its way to the CPU, and to a GPU.
    pub staging: [u64; 2],
}

/// A host's plan, before it is summed up.
#[derive(Default)]
struct Draft<'a> {
    /// The position of each of the host's items, and where it goes.
    placements: Vec<(usize, Placement)>,
    /// Where each of its blocks goes.
    blocks: Vec<Placement>,
    device_map: IndexMap<&'a str, Placement>,
    rooms: IndexMap<Placement, Room>,
}

/// Where the cache of a block that has this placement is.
fn cache_place(block: Placement) -> Placement {
    if block == Placement::Disk { CPU } else { block }
}

impl Draft<'_> {
    /// `is_mapped` says that the CPU has mapped tensors.
    fn new(mut rooms: IndexMap<Placement, Room>, is_mapped: bool) -> Self {
        if is_mapped {
            rooms.insert(CPU, Room { bytes: None, reason: "mapped tensors take none".into() });
        }
        Self { rooms, ..Self::default() }
    }

    fn into_plan(mut self, items: &[Item<'_>], rule: &str, limits: Rooms<'_, '_>) -> Plan {
        let mut bytes: IndexMap<_, _> =
            self.rooms.keys().map(|&placement| (placement, None)).collect();
        for &(item, placement) in &self.placements {
            let sum = bytes.entry(placement).or_default().get_or_insert(0_u64);
            *sum = sum.saturating_add(items[item].bytes);
        }
        for (&placement, room) in &mut self.rooms {
            let blocks =
                self.blocks.iter().filter(|&&block| cache_place(block) == placement).count();
            let caches = limits.cache_of_block().saturating_mul(blocks as u64);
            if let (Some(bytes), 1..) = (&mut room.bytes, caches) {
                *bytes = bytes.saturating_sub(caches);
                room.reason += &format!(", less {} of caches", Amount(caches));
            }
        }
        let size = Amount(total(self.placements.iter().map(|own| items[own.0].bytes)));
        Plan {
            version: Default::default(),
            summary: format!("placed {} tensors of {size} {rule}", self.placements.len()),
            device_map: self
                .device_map
                .into_iter()
                .map(|(name, own)| (name.to_owned(), own))
                .collect(),
            bytes: bytes
                .into_iter()
                .filter_map(|(placement, sum)| Some((placement, sum?)))
                .collect(),
            rooms: self.rooms,
            remarks: limits.remarks,
            warnings: std::mem::take(&mut limits.machine.warnings),
        }
    }
}

fn total(bytes: impl Iterator<Item = u64>) -> u64 {
    bytes.fold(0, u64::saturating_add)
}

/// The plan, and each item's placement in it.
pub(crate) fn plan(items: &[Item<'_>], mut machine: Machine<'_>) -> Result<(Plan, Vec<Placement>)> {
    let config = machine.config;
    let mut rooms = Rooms::new(&mut machine)?;
    let (draft, rule) = match config.planned_by() {
        Some(strategy) => {
            let mut drafts = strategy::follow(items, strategy, std::slice::from_mut(&mut rooms))?;
            (drafts.remove(0), format!("by {}", strategy.name()))
        }
        None => (follow_map(items, &mut rooms)?, "as the config says".into()),
    };
    let mut placements = vec![CPU; items.len()];
    draft.placements.iter().for_each(|&(item, placement)| placements[item] = placement);
    Ok((draft.into_plan(items, &rule, rooms), placements))
}

/// A plan for each host, in order.
pub(crate) fn plan_cluster(
    items: &[Item<'_>],
    config: &DeviceConfig,
    hosts: &[Inventory],
) -> Result<Vec<Plan>> {
    if hosts.is_empty() {
        bail!(InvalidArgument, "a cluster needs the inventory of at least one host");
    }
    if config.device_map().next().is_some() {
        bail!(
            InvalidArgument,
            "a device_map cannot name hosts; for a cluster, make it a strategy such as \"auto\""
        );
    }
    let mut machines =
        hosts.iter().map(|host| Machine::new(config, Some(host))).collect::<Result<Vec<_>>>()?;
    let mut rooms = Vec::new();
    for (number, machine) in machines.iter_mut().enumerate() {
        // The rank of the process that plans says nothing of the hosts.
        machine.options.local_rank = None;
        rooms.push(Rooms::new(machine).map_err(|error| error.within(format!("host {number}")))?);
    }
    let strategy = config.planned_by().unwrap_or(Strategy::Auto);
    let drafts = strategy::follow(items, strategy, &mut rooms)?;
    let plan_of = |(number, (draft, rooms)): (usize, (Draft<'_>, _))| {
        draft.into_plan(items, &format!("by {} on host {number}", strategy.name()), rooms)
    };
    Ok(drafts.into_iter().zip(rooms).enumerate().map(plan_of).collect())
}

fn follow_map<'a>(items: &[Item<'a>], limits: &mut Rooms<'_, '_>) -> Result<Draft<'a>> {
    let config = limits.machine.config;
    let (mut placements, mut device_map) = (Vec::new(), IndexMap::new());
    let mut needs = IndexMap::<Placement, u64>::new();
    for item in items {
        let entry = config.entry_for(item.name);
        let placement = limits.machine.resolve(entry.map(|(_, own)| own));
        let placement = placement.map_err(|error| error.within(Quoted(item.name)))?;
        device_map.insert(entry.map_or("", |(module, _)| module), placement);
        placements.push(placement);
        let need = needs.entry(placement).or_default();
        *need =
            need.saturating_add(if placement == CPU && item.is_mapped { 0 } else { item.bytes });
    }
    // A block that the map divides has its cache where its own entry says, or else with its first tensor.
    let (mut blocks, cache) = (Vec::new(), limits.cache_of_block());
    for block in
        units(if cache > 0 { items } else { &[] }).iter().filter(|own| own.kind == Kind::Block)
    {
        let follows_block = |&&item: &&usize| {
            config
                .entry_for(items[item].name)
                .is_none_or(|(module, _)| module.len() <= block.name.len())
        };
        let placement =
            placements[*block.items.iter().find(follows_block).unwrap_or(&block.items[0])];
        blocks.push(placement);
        let need = needs.entry(cache_place(placement)).or_default();
        *need = need.saturating_add(cache);
    }
    let written: IndexMap<_, _> = config.device_map().collect();
    device_map.sort_by_cached_key(|module, _| written.get_index_of(module).unwrap_or(usize::MAX));
    needs.sort_by_cached_key(|own, _| {
        (
            *own == Placement::Disk,
            *own == CPU,
            own.device().map(|own| (own.device_type().repr, own.index())),
        )
    });

    let mut rooms = IndexMap::new();
    for (placement, needed) in needs {
        let (limit, room) = (limits.limit(placement, 0), limits.room(placement, 0, 0));
        let exceeds = |room: &Room| room.bytes.is_some_and(|bytes| needed > bytes);
        if exceeds(&limit) {
            bail!(
                OutOfMemory,
                "the weights{} need {} on {placement}, which has {}",
                if blocks.is_empty() { "" } else { " and caches" },
                ExactAmount(needed as usize),
                limit.reason
            );
        }
        if exceeds(&room) {
            let (needed, reason) = (Amount(needed), &room.reason);
            limits.remarks.push(format!(
                "{placement} has little left for activations: {needed} is over {reason}"
            ));
        }
        rooms.insert(placement, room);
    }
    let is_mapped = placements.contains(&CPU) && items.iter().any(|item| item.is_mapped);
    let placements = placements.into_iter().enumerate().collect();
    Ok(Draft { placements, blocks, device_map, ..Draft::new(rooms, is_mapped) })
}

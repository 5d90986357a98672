//! Placing a model's tensors on a machine's devices, as a pure function of their names and sizes.

mod keys;
mod report;
mod rooms;
mod split;
#[cfg(feature = "python-module")]
pub(crate) mod transformers;
mod units;

use indexmap::IndexMap;

pub(crate) use self::keys::check_keys;
pub use self::report::Plan;
use self::rooms::{Room, Rooms};
use self::split::Row;
use crate::config::{Machine, Strategy};
use crate::error::bail;
use crate::text::{Amount, ExactAmount, Quoted};
use crate::{Device, Placement, Result};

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

/// A plan, before it is summed up.
struct Draft<'a> {
    /// One for each item.
    placements: Vec<Placement>,
    device_map: IndexMap<&'a str, Placement>,
    rooms: IndexMap<Placement, Room>,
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
            (follow_strategy(items, strategy, &mut rooms)?, format!("by {}", strategy.name()))
        }
        None => (follow_map(items, &mut rooms)?, "as the config says".into()),
    };
    let mut bytes: IndexMap<_, _> =
        draft.rooms.keys().map(|&placement| (placement, None)).collect();
    for (item, &placement) in items.iter().zip(&draft.placements) {
        let sum = bytes.entry(placement).or_default().get_or_insert(0_u64);
        *sum = sum.saturating_add(item.bytes);
    }
    let size = Amount(total(items.iter().map(|item| item.bytes)));
    let plan = Plan {
        version: Default::default(),
        summary: format!("placed {} tensors of {size} {rule}", items.len()),
        device_map: draft
            .device_map
            .into_iter()
            .map(|(name, own)| (name.to_owned(), own))
            .collect(),
        bytes: bytes.into_iter().filter_map(|(placement, sum)| Some((placement, sum?))).collect(),
        rooms: draft.rooms,
        remarks: rooms.remarks,
        warnings: machine.warnings,
    };
    Ok((plan, draft.placements))
}

fn follow_strategy<'a>(
    items: &[Item<'a>],
    strategy: Strategy,
    limits: &mut Rooms<'_, '_>,
) -> Result<Draft<'a>> {
    let staging =
        |moves: bool| items.iter().map(|own| own.staging[usize::from(moves)]).max().unwrap_or(0);
    let mut rooms = limits.for_strategy(staging)?;
    let units = units::units(items);
    let row_of = |is_counted: &dyn Fn(&Item<'_>) -> bool| {
        let counted = |&own: &usize| is_counted(&items[own]).then_some(items[own].bytes);
        Row::new(units.iter().map(|unit| total(unit.items.iter().filter_map(counted))))
    };
    let row = row_of(&|_| true);
    let size_of = |room: &Room| room.bytes.unwrap_or(u64::MAX);

    let gpus = rooms.iter().take_while(|(placement, _)| **placement != CPU);
    let mut ends = row.split(strategy, &gpus.map(|(_, room)| size_of(room)).collect::<Vec<_>>());
    // A mapped tensor takes no memory, but where there is a disk, that is the truer name for it.
    let maps_freely =
        !rooms.contains_key(&Placement::Disk) && items.iter().any(|own| own.is_mapped);
    let on_host = row_of(&|item| !(maps_freely && item.is_mapped));
    for room in rooms.values().skip(ends.len()) {
        ends.push(on_host.reach(ends.last().copied().unwrap_or(0), size_of(room)));
    }
    if let left @ [first, ..] = &units[ends.last().copied().unwrap_or(0)..] {
        let missing = total(left.iter().flat_map(|unit| &unit.items).map(|&own| items[own].bytes));
        let describe = |(placement, room): (_, &Room)| {
            format!("{placement} has room for {} ({})", Amount(size_of(room)), room.reason)
        };
        let advice = if rooms.contains_key(&Placement::Disk) { "" } else { ", or list disk there" };
        bail!(
            OutOfMemory,
            "{} of the model's {} has no room, from {} on; {}; raise max_memory{advice}",
            ExactAmount(missing as usize),
            Amount(total(items.iter().map(|item| item.bytes))),
            Quoted(first.name),
            rooms.iter().map(describe).collect::<Vec<_>>().join("; ")
        );
    }
    if maps_freely {
        rooms.insert(CPU, Room { bytes: None, reason: "mapped tensors take none".into() });
    }

    let (mut placements, mut device_map) = (vec![CPU; items.len()], IndexMap::new());
    let starts = [0].into_iter().chain(ends.iter().copied());
    for ((start, &end), &placement) in starts.zip(&ends).zip(rooms.keys()) {
        for unit in &units[start..end] {
            unit.items.iter().for_each(|&own| placements[own] = placement);
            device_map.insert(unit.name, placement);
        }
    }
    if let [first, ..] = placements[..]
        && placements.iter().all(|&own| own == first)
    {
        device_map = IndexMap::from([("", first)]);
    }
    Ok(Draft { placements, device_map, rooms })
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
                "the weights need {} on {placement}, which has {}",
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
    if placements.contains(&CPU) && items.iter().any(|item| item.is_mapped) {
        rooms.insert(CPU, Room { bytes: None, reason: "mapped tensors take none".into() });
    }
    Ok(Draft { placements, device_map, rooms })
}

//! Following a strategy, on one host or several.

use std::cmp::Reverse;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::hosts::{Division, Host, Rows, Size};
use super::rooms::{Room, Rooms};
use super::units::{Kind, Unit, units};
use super::{CPU, Draft, Item, total};
use crate::config::Strategy;
use crate::error::bail;
use crate::module_names::module_prefixes;
use crate::text::{Amount, ExactAmount, Quoted};
use crate::{Error, ErrorKind, Placement, Result};

/// Only this many of the largest tables are tried off the GPUs.
const MOST_TABLES: usize = 8;
/// The most that the modules times the hosts' devices may come to, which bounds the search.
const MOST_CELLS: usize = 1 << 22;

type HostRooms = IndexMap<Placement, Room>;

fn host_of(rooms: &HostRooms) -> Host {
    let size_of = |room: &Room| room.bytes.unwrap_or(u64::MAX);
    let gpus = rooms.iter().take_while(|(placement, _)| **placement != CPU);
    Host {
        gpus: gpus.map(|(_, room)| size_of(room)).collect(),
        cpu: size_of(&rooms[&CPU]),
        disk: rooms.get(&Placement::Disk).map(size_of),
    }
}

/// A division of all the units but some tables, which stay on the first host's CPU or disk.
struct Attempt {
    tables: IndexMap<usize, Placement>,
    /// Their rooms are less those tables.
    hosts: Vec<Host>,
    rows: Rows,
    division: Division,
}

impl Attempt {
    fn new(sizes: &[Size], hosts: &[Host], aside: &[usize]) -> Option<Self> {
        let (mut sizes, mut hosts, mut tables) = (sizes.to_vec(), hosts.to_vec(), IndexMap::new());
        for &table in aside {
            let (size, first) = (std::mem::take(&mut sizes[table]), &mut hosts[0]);
            if let Some(left) = first.cpu.checked_sub(size.resident) {
                first.cpu = left;
                tables.insert(table, CPU);
            } else {
                first.disk = Some(first.disk?.checked_sub(size.weights)?);
                tables.insert(table, Placement::Disk);
            }
        }
        let rows = Rows::new(&sizes);
        Some(Self { division: rows.divide(&hosts)?, tables, hosts, rows })
    }

    /// The attempt in which each step reads the fewest bytes off the GPUs. A lookup reads next to none.
    fn best(units: &[Unit<'_>], sizes: &[Size], hosts: &[Host]) -> Option<Self> {
        let first_gpu = hosts.iter().find_map(|host| host.gpus.first());
        let may_stay = |&unit: &usize| match (units[unit].kind, first_gpu) {
            (Kind::Table, Some(_)) => true,
            (Kind::TiedTable, Some(&room)) => sizes[unit].weights > room,
            _ => false,
        };
        let mut tables: Vec<_> = (0..units.len()).filter(may_stay).collect();
        tables.sort_by_key(|&table| Reverse(sizes[table].weights));
        let cost = |attempt: &Self| {
            let tied = attempt.tables.keys().filter(|&&own| units[own].kind == Kind::TiedTable);
            let read = u128::from(total(tied.map(|&own| sizes[own].weights)));
            (attempt.division.overflow, attempt.division.left_over + read)
        };
        (0..=tables.len().min(MOST_TABLES))
            .filter_map(|count| Self::new(sizes, hosts, &tables[..count]))
            .min_by_key(cost)
    }
}

fn no_room(units: &[Unit<'_>], sizes: &[Size], rooms: &[HostRooms], hosts: &[Host]) -> Error {
    let reached = Rows::new(sizes).reach(hosts);
    let bytes = |sizes: &[Size]| total(sizes.iter().flat_map(|size| [size.weights, size.cache]));
    let describe = |(number, own): (usize, &HostRooms)| {
        let host = if rooms.len() > 1 { format!(" of host {number}") } else { String::new() };
        let of_room = |(placement, room): (_, &Room)| {
            let size = Amount(room.bytes.unwrap_or(u64::MAX));
            format!("{placement}{host} has room for {size} ({})", room.reason)
        };
        own.iter().map(of_room).collect::<Vec<_>>().join("; ")
    };
    let message = format!(
        "{} of the model's {}{} has no room, from {} on; {}; raise max_memory{}",
        ExactAmount(bytes(&sizes[reached..]) as usize),
        Amount(bytes(sizes)),
        if sizes.iter().any(|size| size.cache > 0) { " of weights and caches" } else { "" },
        Quoted(units.get(reached).map_or("", |unit| unit.name)),
        rooms.iter().enumerate().map(describe).collect::<Vec<_>>().join("; "),
        if hosts[0].disk.is_some() { "" } else { ", or list disk there" }
    );
    Error::new(ErrorKind::OutOfMemory, message)
}

/// A draft for each of the hosts, of which there is at least one.
pub(super) fn follow<'a>(
    items: &[Item<'a>],
    strategy: Strategy,
    limits: &mut [Rooms<'_, '_>],
) -> Result<Vec<Draft<'a>>> {
    let staging =
        |moves: bool| items.iter().map(|own| own.staging[usize::from(moves)]).max().unwrap_or(0);
    let is_cluster = limits.len() > 1;
    let mut rooms = Vec::new();
    for (number, host) in limits.iter_mut().enumerate() {
        let named =
            |error: Error| if is_cluster { error.within(format!("host {number}")) } else { error };
        rooms.push(host.for_strategy(staging).map_err(named)?);
    }
    let (units, devices) = (units(items), rooms.iter().map(IndexMap::len).sum::<usize>());
    if is_cluster && units.len().saturating_mul(devices) > MOST_CELLS {
        let modules = units.len();
        bail!(
            InvalidArgument,
            "{modules} modules times {devices} devices is over the limit of {MOST_CELLS}"
        );
    }
    // A mapped tensor takes no memory, but where there is a disk, that is the truer name for it.
    let maps_freely =
        !rooms[0].contains_key(&Placement::Disk) && items.iter().any(|own| own.is_mapped);
    let cache = limits[0].cache_of_block();
    let size_of = |unit: &Unit<'_>| {
        let own = || unit.items.iter().map(|&position| &items[position]);
        Size {
            weights: total(own().map(|item| item.bytes)),
            resident: total(
                own().filter(|item| !(maps_freely && item.is_mapped)).map(|item| item.bytes),
            ),
            cache: if unit.kind == Kind::Block { cache } else { 0 },
        }
    };
    let sizes: Vec<_> = units.iter().map(size_of).collect();
    let hosts: Vec<_> = rooms.iter().map(host_of).collect();
    let Some(best) = Attempt::best(&units, &sizes, &hosts) else {
        return Err(no_room(&units, &sizes, &rooms, &hosts));
    };

    // Each unit's host and its placement there.
    let mut places = Vec::with_capacity(units.len());
    for (host, ends) in best.rows.ends(strategy, &best.hosts, best.division).iter().enumerate() {
        for (&end, &placement) in ends.iter().zip(rooms[host].keys()) {
            places.resize(end, (host, placement));
        }
    }
    for (&table, &placement) in &best.tables {
        places[table] = (0, placement);
        let name = Quoted(units[table].name);
        limits[0]
            .remarks
            .push(format!("the table {name} is on {placement}, which leaves the GPUs to blocks"));
    }
    let mut drafts: Vec<_> = rooms.into_iter().map(|own| Draft::new(own, maps_freely)).collect();
    fill(&mut drafts, items, &units, &places);
    Ok(drafts)
}

/// Gives each unit to the draft of its host.
fn fill<'a>(
    drafts: &mut [Draft<'a>],
    items: &[Item<'a>],
    units: &[Unit<'a>],
    places: &[(usize, Placement)],
) {
    // A loader's `only` would take a module with all those inside it, which may be other hosts'.
    let listed = if drafts.len() > 1 { units } else { &[] };
    let outer: HashSet<_> =
        listed.iter().flat_map(|unit| module_prefixes(unit.name).skip(1)).collect();
    for (unit, &(host, placement)) in units.iter().zip(places) {
        let draft = &mut drafts[host];
        draft.placements.extend(unit.items.iter().map(|&item| (item, placement)));
        draft.blocks.extend((unit.kind == Kind::Block).then_some(placement));
        if outer.contains(unit.name) {
            draft.device_map.extend(unit.items.iter().map(|&item| (items[item].name, placement)));
        } else {
            draft.device_map.insert(unit.name, placement);
        }
    }
    if let [first @ (host, placement), ..] = places
        && places.iter().all(|own| own == first)
    {
        drafts[*host].device_map = IndexMap::from([("", *placement)]);
    }
}

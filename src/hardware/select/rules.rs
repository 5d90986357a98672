//! The rules of selection, as a pure function.

use std::cmp::Reverse;

use super::crowding::crowded_cards;
use super::launcher::LocalRank;
use super::names::check_names;
use super::options::{BUILTIN, OVERRIDE};
use super::request::Entry;
use super::{Candidate, Prefer, Reason, ReasonKind, Request, SelectOptions, Selection};
use crate::error::bail;
use crate::hardware::discover::{PROBES, Probe};
use crate::text::{Amount, Brief, Printable};
use crate::{
    Device, DeviceInfo, DeviceType, Error, Inventory, NativeRuntimeBackendKind as Backend,
    ProcessorTarget, Result,
};

/// Chooses the device of `inventory` that best meets `request`. It reads neither the machine nor
/// the environment, so a saved inventory gives the same choice anywhere.
///
/// Among the devices that an entry allows, the order is the back end's rank, discrete before
/// integrated, more memory, then the lower index. A card that is nearly full counts with its free
/// memory. With a local rank, an entry that has no index takes each back end's devices in turn
/// instead, and `auto` fails if the rank's own GPU is ruled out.
///
/// ```
/// use anydevice::{SelectOptions, discover, select};
///
/// let selection = select(&"tpu,cpu".parse()?, &discover(), &SelectOptions::default())?;
/// println!("{}", selection.explain());
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// # Errors
///
/// `InvalidArgument` for an unknown name or an ambiguous UUID, and `Unavailable`, with every reason,
/// if no entry can be met.
pub fn select(
    request: &Request,
    inventory: &Inventory,
    options: &SelectOptions,
) -> Result<Selection> {
    let selection = select_quietly(request, inventory, options)?;
    if let Some(warning) = fallback_warning(&selection, options) {
        log::warn!("{warning}");
    }
    Ok(selection)
}

/// Every device of the best back end that `request` allows, in the order of their indices. A card
/// with two Vulkan drivers counts once, and the local rank is ignored.
///
/// ```
/// use anydevice::{Device, SelectOptions, discover, select_all};
///
/// assert_eq!(select_all(&"cpu".parse()?, &discover(), &SelectOptions::default())?, [Device::CPU]);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// # Errors
///
/// As [`select`].
pub fn select_all(
    request: &Request,
    inventory: &Inventory,
    options: &SelectOptions,
) -> Result<Vec<Device>> {
    let options = SelectOptions { local_rank: None, ..options.clone() };
    Ok(select_quietly(request, inventory, &options)?
        .peers()
        .iter()
        .map(|info| info.device)
        .collect())
}

/// What to tell the user if a rank has fallen back to the CPU, as its request allows, though a GPU
/// exists. The other ranks would wait for it.
pub(crate) fn fallback_warning(selection: &Selection, options: &SelectOptions) -> Option<String> {
    let rank = options.local_rank.filter(|_| selection.info().target == ProcessorTarget::Cpu)?;
    let is_its_own = |gpu: &&Candidate| {
        let elsewhere = |kind| matches!(kind, ReasonKind::NotRequested | ReasonKind::Rank);
        gpu.info.target == ProcessorTarget::Gpu
            && !gpu.reasons.iter().any(|own| elsewhere(own.kind))
    };
    let gpu = selection.candidates.iter().find(is_its_own)?;
    let (cpu, why) = (selection.device(), gpu.joined_reasons());
    Some(format!("{rank} runs on {cpu}, and not on {}: {why}", gpu.info.device))
}

/// [`select`] without its warning.
pub(crate) fn select_quietly(
    request: &Request,
    inventory: &Inventory,
    options: &SelectOptions,
) -> Result<Selection> {
    if let Some((kind, problem)) = &options.bad_size {
        return Err(Error::new(*kind, problem).within("min_memory"));
    }
    let Some(overridden) = options.overridden(request)? else {
        return choose(request, request.to_string(), inventory, options);
    };
    let setting = format!("{OVERRIDE}={}", Brief(options.instead_of_auto.as_deref().unwrap_or("")));
    choose(&overridden, format!("{request}, with {setting} in place of auto"), inventory, options)
        .map_err(|error| error.within(format_args!("with {setting} in place of auto")))
}

fn choose(
    request: &Request,
    mut asked: String,
    inventory: &Inventory,
    options: &SelectOptions,
) -> Result<Selection> {
    check_names(request, options, inventory)?;
    let devices = inventory.devices();
    let crowded = Some(crowded_cards(devices, options.crowded.as_deref()));
    let options = &SelectOptions { crowded, ..options.clone() };
    let mut candidates: Vec<_> =
        devices.iter().map(|info| Candidate { info: info.clone(), reasons: Vec::new() }).collect();
    let mut failures = Vec::new();
    for (position, entry) in request.0.iter().enumerate() {
        let round = judge(entry, devices, options)?;
        let eligible =
            round.iter().filter(|(_, reasons)| reasons.is_empty()).map(|&(index, _)| index);
        let best = eligible.min_by_key(|&index| preference(&devices[index], options));
        for (index, reasons) in &round {
            let known = &mut candidates[*index].reasons;
            known.retain(|old| {
                !reasons.is_empty() && reasons.iter().all(|new| new.kind != old.kind)
            });
            known.extend_from_slice(reasons);
        }
        let notes = notes_for(entry, inventory, options);
        let Some(chosen) = best else {
            let rejected = round.iter().map(|&(index, _)| &candidates[index]);
            let rejected =
                rejected.map(|lost| format!("{}: {}", lost.info.device, lost.joined_reasons()));
            let why: Vec<_> = rejected.chain(notes).collect();
            let why = if why.is_empty() { "no device matches".into() } else { why.join("; ") };
            failures.push(format!("{entry} is not available: {why}"));
            continue;
        };
        for (index, candidate) in candidates.iter_mut().enumerate() {
            if index != chosen {
                finish_reasons(candidate, &devices[chosen], &request.0[..=position], options);
            }
        }
        if let Some(rank) = options.local_rank.filter(|_| !entry.is_exact()) {
            asked += &format!(", with {rank}");
        }
        let selection =
            Selection { chosen, candidates, asked, remarks: [failures, notes].concat() };
        log::info!("{}", selection.explain());
        return Ok(selection);
    }
    let found: Vec<_> = devices.iter().map(|info| info.device.to_string()).collect();
    let found = if found.is_empty() { "nothing".into() } else { found.join(", ") };
    bail!(Unavailable, "{} (found {found})", Printable(&failures.join(". ")))
}

/// The devices that `entry` asks for, by position, each with the rules that it breaks.
fn judge(
    entry: &Entry,
    devices: &[DeviceInfo],
    options: &SelectOptions,
) -> Result<Vec<(usize, Vec<Reason>)>> {
    let asked_for = devices.iter().enumerate().filter(|(_, info)| entry.matches(info));
    let mut round: Vec<_> = asked_for
        .map(|(index, info)| (index, Vec::from_iter(undriven(entry, info, options))))
        .collect();
    if let (Entry::Uuid(_), [(first, _), (second, _), ..]) = (entry, &round[..]) {
        let (first, second) = (devices[*first].device, devices[*second].device);
        bail!(InvalidArgument, "{entry} matches both {first} and {second}; give more of the UUID");
    }
    // A card with two Vulkan drivers counts once, or two ranks would share it.
    for (index, reasons) in round.iter_mut().filter(|_| !entry.is_exact()) {
        let info = &devices[*index];
        let is_twin =
            |other: &&DeviceInfo| other.backend == info.backend && other.is_same_card(info);
        if let Some(first) = devices[..*index].iter().find(is_twin).filter(|_| reasons.is_empty()) {
            reasons.push(same_card_as(first));
        }
    }
    // Memory is judged after the rank, or ranks would drift from a full card onto their neighbours'.
    if let Some(rank) = options.local_rank.filter(|_| !entry.is_exact()) {
        let eligible = round.iter().filter(|(_, reasons)| reasons.is_empty());
        let mut eligible: Vec<_> = eligible.map(|&(index, _)| &devices[index]).collect();
        eligible.sort_by_key(|info| info.device.index());
        for (index, reasons) in round.iter_mut().filter(|(_, reasons)| reasons.is_empty()) {
            let info = &devices[*index];
            let peers = eligible.iter().filter(|peer| {
                (&peer.backend, peer.target, peer.integrated)
                    == (&info.backend, info.target, info.integrated)
            });
            let peers: Vec<_> = peers.collect();
            let assigned = peers[rank.number % peers.len()].device;
            if assigned != info.device {
                reasons.push(Reason {
                    kind: ReasonKind::Rank,
                    text: format!("{rank} maps to {assigned}"),
                });
            }
        }
    }
    for (index, reasons) in &mut round {
        // A card is as full under one name as under another, which may be unable to say.
        let info = &devices[*index];
        let twins =
            devices.iter().filter(|twin| twin.is_same_card(info) && twin.memory_free.is_some());
        reasons.extend(
            [info].into_iter().chain(twins).find_map(|view| short_of_memory(view, options)),
        );
    }
    if let Some(rank) = options.local_rank.filter(|_| entry.is_open()) {
        hold_to_own_gpu(rank, devices, &mut round);
    }
    Ok(round)
}

/// Leaves a rank no lesser device if its own GPU is ruled out. It would hold up all the other ranks.
fn hold_to_own_gpu(local: LocalRank, devices: &[DeviceInfo], round: &mut [(usize, Vec<Reason>)]) {
    let is_too_old = |reason: &Reason| reason.kind == ReasonKind::Unsupported;
    let is_its_own = |(index, reasons): &&(usize, Vec<Reason>)| {
        devices[*index].target == ProcessorTarget::Gpu
            && reasons.iter().all(|reason| reason.kind == ReasonKind::Memory || is_too_old(reason))
    };
    let best = round.iter().filter(is_its_own).min_by_key(|(index, reasons)| {
        let info = &devices[*index];
        (reasons.iter().any(is_too_old), Reverse(rank(info)), info.integrated)
    });
    let Some(&(index, _)) = best.filter(|(_, reasons)| !reasons.is_empty()) else { return };
    let gpu = devices[index].device;
    let text = format!("{local} has {gpu}, and falls back only by a list such as auto,cpu");
    for (_, reasons) in round.iter_mut().filter(|(_, reasons)| reasons.is_empty()) {
        reasons.push(Reason { kind: ReasonKind::Rank, text: text.clone() });
    }
}

/// Whether `entry` is met by one of `devices` that no Vulkan device could outrank.
pub(super) fn beats_vulkan(entry: &Entry, devices: &[DeviceInfo], options: &SelectOptions) -> bool {
    let wins = |(index, reasons): &(usize, Vec<Reason>)| {
        reasons.is_empty() && rank(&devices[*index]) > Backend::Vulkan.default_rank()
    };
    judge(entry, devices, options).is_ok_and(|round| round.iter().any(wins))
}

fn undriven(entry: &Entry, info: &DeviceInfo, options: &SelectOptions) -> Option<Reason> {
    if !entry.is_open() {
        return None;
    }
    if !options.allows(&info.backend, info.device.device_type()) {
        let text = match &options.backends {
            Some(_) => format!("{} is not in backends", info.backend),
            None if matches!(info.backend, Backend::Vulkan | Backend::Metal) => {
                format!(
                    "this build has no kernels for {}; the wgpu feature adds them",
                    info.backend
                )
            }
            None => format!(
                "anydevice has no kernels for {}; list it in backends if you have",
                info.backend
            ),
        };
        return Some(Reason { kind: ReasonKind::Backend, text });
    }
    // A caller who lists the back end brings kernels of their own.
    let listed = options.lists(&info.backend, info.device.device_type());
    let text = info.unsupported.clone().filter(|_| !listed)?;
    Some(Reason { kind: ReasonKind::Unsupported, text })
}

fn short_of_memory(info: &DeviceInfo, options: &SelectOptions) -> Option<Reason> {
    let wanted = options.min_memory?;
    let found = match (info.memory_free, info.memory_total) {
        (Some(bytes), _) | (None, Some(bytes)) if bytes >= wanted.bytes() => return None,
        (Some(free), _) => format!("{} is free", Amount(free)),
        (None, Some(total)) => format!("it has {}", Amount(total)),
        (None, None) => "its memory is unknown".into(),
    };
    Some(Reason { kind: ReasonKind::Memory, text: format!("{found}, and min_memory is {wanted}") })
}

/// The back end's rank, but with every accelerator above the CPU and every software device below.
fn rank(info: &DeviceInfo) -> i64 {
    let (own, cpu) = (info.backend.default_rank(), Backend::Cpu.default_rank());
    match info.target {
        _ if info.backend == Backend::Cpu => own,
        ProcessorTarget::Cpu => own.min(cpu - 1),
        _ => own.max(cpu + 1),
    }
}

/// The free bytes of a card that others have nearly filled.
fn crowded(info: &DeviceInfo, options: &SelectOptions) -> Option<u64> {
    let mut cards = options.crowded.iter().flatten();
    cards.find(|(device, _)| *device == info.device).map(|&(_, free)| free)
}

fn ranked_memory(info: &DeviceInfo, options: &SelectOptions) -> Option<u64> {
    match options.prefer {
        Prefer::Total => crowded(info, options).or(info.memory_total),
        Prefer::Free => info.memory_available(),
    }
}

/// Less is better.
fn preference(info: &DeviceInfo, options: &SelectOptions) -> impl Ord {
    (
        Reverse(rank(info)),
        info.integrated,
        Reverse(ranked_memory(info, options)),
        info.device.index(),
    )
}

/// Why `winner` beats another device of its kind.
fn outranked_by_memory(info: &DeviceInfo, winner: &DeviceInfo, options: &SelectOptions) -> String {
    let (best, prefer) = (winner.device, options.prefer);
    if prefer == Prefer::Total && crowded(info, options).is_some() {
        return format!("others have nearly filled it, and {best} has as much room or more");
    }
    let mut text = match ranked_memory(info, options) == ranked_memory(winner, options) {
        true => format!("{best} has as much {prefer} memory, and comes first"),
        false if prefer == Prefer::Total => format!("{best} has more memory"),
        false => format!("{best} has more free memory"),
    };
    if info.memory_free.zip(winner.memory_free).is_some_and(|(own, winners)| own > winners) {
        text += ", though less is free there; prefer=\"free\" ranks by that";
    }
    text
}

/// Adds the reasons that depend on the winner. `tried` are the entries up to the one that it met.
fn finish_reasons(
    loser: &mut Candidate,
    winner: &DeviceInfo,
    tried: &[Entry],
    options: &SelectOptions,
) {
    let (info, best) = (&loser.info, winner.device);
    if !tried.iter().any(|entry| entry.matches(info)) {
        let text = format!("it does not match {}", Request(tried.to_vec()));
        loser.reasons.push(Reason { kind: ReasonKind::NotRequested, text });
        loser.reasons.extend(short_of_memory(info, options));
    }
    if loser.reasons.is_empty() {
        let text = if info.target == ProcessorTarget::Cpu && info.backend != Backend::Cpu {
            "it is a software device".to_owned()
        } else if rank(info) != rank(winner) {
            format!("{} ranks below {}", info.backend, winner.backend)
        } else if info.integrated != winner.integrated {
            format!("it is integrated, and {best} is not")
        } else {
            outranked_by_memory(info, winner, options)
        };
        loser.reasons.push(Reason { kind: ReasonKind::Outranked, text });
    }
    if info.is_same_card(winner) {
        loser.reasons.retain(|reason| reason.kind != ReasonKind::SameCard);
        loser.reasons.push(same_card_as(winner));
    }
}

fn same_card_as(other: &DeviceInfo) -> Reason {
    Reason { kind: ReasonKind::SameCard, text: format!("it is the same card as {}", other.device) }
}

/// Whether `probe` can find a device that `entry` would take.
pub(super) fn can_use(entry: &Entry, probe: &Probe, options: &SelectOptions) -> bool {
    // Only an NPU's back end has a name that is no device type's.
    let names_npu = |backend: &Backend| {
        probe.target == ProcessorTarget::Npu
            && DeviceType::try_from(backend).is_err()
            && backend.as_str() != BUILTIN
    };
    let driven = options.allows(&probe.backend(), probe.device_type)
        || options.backends.iter().flatten().any(names_npu);
    match entry {
        Entry::Target(ProcessorTarget::Auto) => driven,
        Entry::Target(target) => *target == probe.target && (driven || !entry.is_open()),
        Entry::Backend(backend) => *backend == probe.backend() || names_npu(backend),
        Entry::Device(device) => device.device_type() == probe.device_type,
        Entry::Uuid(_) => matches!(probe.device_type, DeviceType::CUDA | DeviceType::HIP),
        Entry::Pci(_) => true,
    }
}

/// What discovery said of the back ends that `entry` could have used.
fn notes_for(entry: &Entry, inventory: &Inventory, options: &SelectOptions) -> Vec<String> {
    let usable: Vec<_> =
        PROBES.iter().filter(|probe| can_use(entry, probe, options)).map(Probe::backend).collect();
    let named = matches!(entry, Entry::Device(_) | Entry::Backend(_));
    let notes = inventory.notes().filter(|(backend, _)| usable.contains(backend));
    notes
        .map(|(backend, note)| if named { note.to_owned() } else { format!("{backend}: {note}") })
        .collect()
}

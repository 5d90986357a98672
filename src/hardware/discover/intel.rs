//! Intel's GPUs, from the PCI bus.

use std::path::Path;

use super::mask::Mask;
use super::{DeviceInfo, Found, sysfs};
use crate::{DeviceType, ProcessorTarget};

const INTEL: u64 = 0x8086;
/// Integrated graphics always have this address.
const INTEGRATED: &str = "0000:00:02.0";

/// False if the card has a render node that this process cannot open.
fn is_reachable(card: &sysfs::PciDevice) -> bool {
    let nodes = sysfs::entries(card.folder.join("drm"));
    let names = nodes.iter().filter_map(|node| node.file_name()?.to_str());
    let mut render_nodes = names.filter(|name| name.starts_with("renderD"));
    render_nodes.all(|name| sysfs::try_node(Path::new("/dev/dri").join(name)).is_ok())
}

/// Whether a value of `ONEAPI_DEVICE_SELECTOR`, such as `level_zero:0,1;!level_zero:1`, lets
/// Level Zero have a GPU.
fn is_selected(selector: &str, index: usize) -> bool {
    let names_it = |term: &str| {
        let (backend, devices) = term.split_once(':').unwrap_or((term, "*"));
        let mut devices = devices.split(',').filter_map(|device| device.trim().split('.').next());
        ["level_zero", "*"].contains(&backend)
            && devices.any(|own| ["*", "gpu"].contains(&own) || own.parse() == Ok(index))
    };
    let selector = selector.to_lowercase();
    let (removed, added): (Vec<_>, Vec<_>) =
        selector.split(';').map(str::trim).partition(|term| term.starts_with('!'));
    (added.is_empty() || added.into_iter().any(names_it))
        && !removed.into_iter().any(|term| names_it(&term[1..]))
}

pub(super) fn all_cards() -> Result<Found, String> {
    sysfs::require()?;
    let driven = |card: &sysfs::PciDevice| {
        matches!(sysfs::link_name(card.folder.join("driver")).as_deref(), Some("i915" | "xe"))
    };
    let describe = |card: sysfs::PciDevice| {
        let name = format!("Intel GPU {:04x}", card.id);
        DeviceInfo {
            integrated: card.address == INTEGRATED,
            pci: Some(card.address),
            ..DeviceInfo::new(DeviceType::XPU.into(), ProcessorTarget::Gpu, name)
        }
    };
    let cards: Vec<_> = sysfs::pci_devices(INTEL).filter(driven).collect();
    let absent = match cards.is_empty() {
        true => "no PCI device is driven by i915 or xe",
        false => "no Intel GPU has a render node in /dev/dri that can be opened",
    };
    let mut cards: Vec<_> = cards.into_iter().filter(is_reachable).map(describe).collect();
    // Intel's runtime numbers discrete cards first.
    cards.sort_by_key(|card| card.integrated);
    Found::some_or(cards, absent)
}

/// The variables that hide Intel's cards.
pub(super) const MASKS: [&str; 2] = ["ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"];

pub(super) fn apply_masks(mut found: Found) -> Found {
    let [affinity, selector] =
        MASKS.map(|variable| Mask::read(variable).filter(|mask| !mask.text().is_empty()));
    if let Some(mask) = affinity {
        found = mask.apply_as_set(found);
    }
    if let Some(mask) = selector {
        found = mask.retain(found, |index| is_selected(mask.text(), index));
    }
    found
}

pub(super) fn probe() -> Result<Found, String> {
    let mut found = apply_masks(all_cards()?);
    if let [first, .., last] = &found.devices[..]
        && last.integrated
        && !first.integrated
    {
        found.devices.pop();
        found.note.get_or_insert("as in torch, a discrete card hides the integrated GPU".into());
    }
    Ok(found)
}

//! Intel's GPUs, from the PCI bus.

use super::{DeviceInfo, Found, sysfs};
use crate::{DeviceType, ProcessorTarget};

const INTEL: u64 = 0x8086;
/// Integrated graphics always have this address.
const INTEGRATED: &str = "0000:00:02.0";

pub(super) fn probe() -> Result<Found, String> {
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
    let mut cards: Vec<_> = sysfs::pci_devices(INTEL).filter(driven).map(describe).collect();
    // Intel's runtime numbers discrete cards first.
    cards.sort_by_key(|card| card.integrated);
    Found::some_or(cards, "no PCI device is driven by i915 or xe")
}

//! Hiding a card under its Vulkan name too. Vulkan's drivers ignore the variables with which a
//! scheduler gives each job its own cards.

use super::Card;
use crate::hardware::discover::mask::Mask;
use crate::hardware::discover::{DeviceInfo, Found, amd, intel, nvidia};
use crate::{DeviceType, ProcessorTarget};

struct Vendor {
    /// Its number on the PCI bus.
    id: u32,
    device_type: DeviceType,
    masks: &'static [&'static str],
    /// The cards that the masks leave. It gets the vendor's cards as Vulkan lists them, for a machine
    /// on which the vendor's own runtime does not say how it would number them.
    visible: fn(Found) -> Found,
}

const VENDORS: [Vendor; 3] = [
    Vendor {
        id: 0x10de,
        device_type: DeviceType::CUDA,
        masks: &[nvidia::MASK],
        visible: |listed| {
            let apply = |found, mask: &Mask| mask.apply_as_cuda(found);
            nvidia::probe().unwrap_or_else(|_| Mask::read(nvidia::MASK).iter().fold(listed, apply))
        },
    },
    Vendor {
        id: 0x1002,
        device_type: DeviceType::HIP,
        masks: &amd::MASKS,
        visible: |listed| amd::apply_masks(amd::all_cards().unwrap_or(listed)),
    },
    Vendor {
        id: 0x8086,
        device_type: DeviceType::XPU,
        masks: &intel::MASKS,
        visible: |listed| intel::apply_masks(intel::all_cards().unwrap_or(listed)),
    },
];

impl Vendor {
    fn makes(&self, card: &Card) -> bool {
        card.vendor == self.id && card.info.target == ProcessorTarget::Gpu
    }

    /// Its cards, each once, as its runtime would most likely number and name them.
    fn listed(&self, cards: &[Card]) -> Found {
        let mut devices = Vec::<DeviceInfo>::new();
        for Card { info, .. } in cards.iter().filter(|card| self.makes(card)) {
            if !devices.iter().any(|earlier| earlier.is_same_card(info)) {
                let uuid = info.uuid().map(|uuid| format!("GPU-{uuid}"));
                devices.push(DeviceInfo { backend: self.device_type.into(), uuid, ..info.clone() });
            }
        }
        devices.sort_by_key(|info| (info.integrated, info.pci.clone()));
        Found { devices, note: None }
    }
}

/// Marks the cards that their vendor's variables hide, and says which variables those are.
pub(super) fn hide(cards: &mut [Card]) -> Option<String> {
    let mut notes = Vec::new();
    for vendor in &VENDORS {
        let is_masked = vendor.masks.iter().any(|variable| Mask::read(variable).is_some());
        if !is_masked || !cards.iter().any(|card| vendor.makes(card)) {
            continue;
        }
        let visible = (vendor.visible)(vendor.listed(cards));
        let mut hides_any = false;
        for card in cards.iter_mut().filter(|card| vendor.makes(card)) {
            card.is_hidden = !visible.devices.iter().any(|twin| twin.is_same_card(&card.info));
            hides_any |= card.is_hidden;
        }
        if hides_any {
            let unnamed = || format!("{} does not list every card", vendor.masks.join(" or "));
            notes.push(visible.note.unwrap_or_else(unnamed));
        }
    }
    notes.into_iter().reduce(|first, next| format!("{first}, and {next}"))
}

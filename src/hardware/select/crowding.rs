//! Telling a card that others have filled from one that this process has.

use std::sync::{Mutex, PoisonError};

use crate::{Device, DeviceInfo, Inventory, ProcessorTarget};

/// A GPU's free bytes, if those are under a fifth of its memory. Inference servers take nine tenths.
fn scant_memory(info: &DeviceInfo) -> Option<u64> {
    let (free, total) = info.memory_free.zip(info.memory_total)?;
    (info.target == ProcessorTarget::Gpu && free < total / 5).then_some(free)
}

/// The GPUs of this machine that were nearly full when this process first saw them, each with the
/// bytes that were free. What it has put on a card since then must not change its choice.
pub(super) fn crowded_at_first(inventory: &Inventory) -> Vec<(Device, u64)> {
    static SEEN: Mutex<Vec<DeviceInfo>> = Mutex::new(Vec::new());
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    let mut crowded = Vec::new();
    for info in inventory.devices().iter().filter(|info| info.target == ProcessorTarget::Gpu) {
        // A mask can give a card another index.
        let is_it = |earlier: &DeviceInfo| {
            (&earlier.backend, earlier.uuid(), earlier.pci())
                == (&info.backend, info.uuid(), info.pci())
                && (info.uuid().or(info.pci()).is_some() || earlier.device == info.device)
        };
        let position = seen.iter().position(is_it).unwrap_or_else(|| {
            seen.push(info.clone());
            seen.len() - 1
        });
        crowded.extend(scant_memory(&seen[position]).map(|free| (info.device, free)));
    }
    crowded
}

/// The nearly full cards under each of their names, with the least that any name finds free.
/// `at_first` is what [`crowded_at_first`] gave, if these devices are this machine's.
pub(super) fn crowded_cards(
    devices: &[DeviceInfo],
    at_first: Option<&[(Device, u64)]>,
) -> Vec<(Device, u64)> {
    let free = |info: &DeviceInfo| match at_first {
        Some(cards) => cards.iter().find(|card| card.0 == info.device).map(|card| card.1),
        None => scant_memory(info),
    };
    let least = |info: &DeviceInfo| {
        let twins = devices.iter().filter(|twin| twin.is_same_card(info));
        twins.chain([info]).filter_map(free).min().map(|free| (info.device, free))
    };
    devices.iter().filter_map(least).collect()
}

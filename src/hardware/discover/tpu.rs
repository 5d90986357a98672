//! Google's TPUs, from the PCI bus.

use super::mask::Mask;
use super::{DeviceInfo, Found, sysfs};
use crate::{DeviceType, ProcessorTarget};

const GOOGLE: u64 = 0x1ae0;
/// Google's network and disk controllers have the same vendor.
const CHIPS: [(u64, &str); 7] = [
    (0x27, "v2/v3"),
    (0x56, "v4 lite"),
    (0x5e, "v4"),
    (0x62, "v5p"),
    (0x63, "v5e"),
    (0x6f, "v6e"),
    (0x76, "7x"),
];

pub(super) fn probe() -> Result<Found, String> {
    sysfs::require()?;
    let chips = sysfs::pci_devices(GOOGLE).filter_map(|chip| {
        let (_, generation) = CHIPS.iter().find(|(id, _)| *id == chip.id)?;
        let name = format!("Google TPU {generation}");
        Some(DeviceInfo {
            pci: Some(chip.address),
            architecture: Some((*generation).to_owned()),
            ..DeviceInfo::new(DeviceType::XLA.into(), ProcessorTarget::Tpu, name)
        })
    });
    let found = Found::some_or(chips.collect(), "no TPU is on the PCI bus")?;
    Ok(Mask::read("TPU_VISIBLE_CHIPS").iter().fold(found, |found, mask| mask.apply_as_set(found)))
}

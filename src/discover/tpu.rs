//! Google's TPUs, from the PCI bus.

use super::{DeviceInfo, Found, sysfs};
use crate::{DeviceType, ProcessorTarget};

const GOOGLE: u64 = 0x1ae0;
/// Google's network and disk controllers have the same vendor.
const CHIPS: [(u64, &str); 6] =
    [(0x27, "v2/v3"), (0x56, "v4 lite"), (0x5e, "v4"), (0x62, "v5p"), (0x63, "v5e"), (0x6f, "v6e")];

pub(super) fn probe() -> Result<Found, String> {
    let chips = sysfs::pci_devices(GOOGLE).filter_map(|chip| {
        let (_, generation) = CHIPS.iter().find(|(id, _)| *id == chip.id)?;
        let name = format!("Google TPU {generation}");
        Some(DeviceInfo {
            pci: Some(chip.address),
            architecture: Some((*generation).to_owned()),
            ..DeviceInfo::new(DeviceType::XLA.into(), ProcessorTarget::Tpu, name)
        })
    });
    Found::some_or(chips.collect(), "no TPU is on the PCI bus")
}

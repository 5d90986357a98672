//! NPUs, from the kernel's accel class.

use super::{DeviceInfo, Found, sysfs};
use crate::{DeviceType, ProcessorTarget};

/// A kernel driver, its back end and its devices' name. Any other driver lends its own name to both.
pub(crate) const NPU_BACKENDS: [(&str, &str, &str); 2] =
    [("intel_vpu", "intel-npu", "Intel NPU"), ("amdxdna", "amd-npu", "AMD NPU")];

/// c10 has a device type for this driver's alone.
const GAUDI: &str = "habanalabs";

fn all() -> impl Iterator<Item = DeviceInfo> {
    sysfs::entries("/sys/class/accel").into_iter().filter_map(|entry| {
        // Some drivers add a control node beside each device.
        entry.file_name()?.to_str()?.strip_prefix("accel")?.parse::<u32>().ok()?;
        let driver = sysfs::link_name(entry.join("device/driver"))?;
        let known = NPU_BACKENDS.iter().find(|row| row.0 == driver);
        let (backend, name) = known.map_or((&*driver, &*driver), |row| (row.1, row.2));
        let on_pci =
            sysfs::link_name(entry.join("device/subsystem")).is_some_and(|bus| bus == "pci");
        Some(DeviceInfo {
            backend: backend.into(),
            pci: sysfs::link_name(entry.join("device")).filter(|_| on_pci),
            integrated: known.is_some(),
            ..DeviceInfo::new(DeviceType::PrivateUse1.into(), ProcessorTarget::Npu, name)
        })
    })
}

pub(super) fn probe() -> Result<Found, String> {
    sysfs::require()?;
    let npus = all().filter(|npu| npu.name != GAUDI);
    Found::some_or(npus.collect(), "the kernel lists no accel device")
}

/// The note of [`probe`] serves for both.
pub(super) fn probe_gaudi() -> Result<Found, String> {
    let named =
        |card| DeviceInfo { backend: DeviceType::HPU.into(), name: "Intel Gaudi".into(), ..card };
    Ok(Found { devices: all().filter(|npu| npu.name == GAUDI).map(named).collect(), note: None })
}

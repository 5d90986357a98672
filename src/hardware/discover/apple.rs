//! Apple silicon, every model of which has one GPU on the host's memory.

use std::env::consts::{ARCH, OS};

use super::{DeviceInfo, Found, cpu};
use crate::{DeviceType, ProcessorTarget};

/// The most memory that Metal advises its GPU to use. Work beyond that can fail. It is from two thirds
/// of the host's upward, by the system's version and `iogpu.wired_limit_mb`.
#[cfg(target_os = "macos")]
fn working_set() -> Option<u64> {
    use objc2_metal::{MTLCopyAllDevices, MTLDevice};

    let gpu = MTLCopyAllDevices().firstObject()?;
    Some(gpu.recommendedMaxWorkingSetSize()).filter(|&bytes| bytes > 0)
}

#[cfg(not(target_os = "macos"))]
fn working_set() -> Option<u64> {
    None
}

fn probe_platform(os: &str, architecture: &str) -> Result<Found, String> {
    if (os, architecture) != ("macos", "aarch64") {
        return Err("not Apple silicon".into());
    }
    let name = cpu::describe().name;
    let gpu = DeviceInfo {
        integrated: true,
        memory_total: working_set(),
        ..DeviceInfo::new(DeviceType::MPS.into(), ProcessorTarget::Gpu, name)
    };
    Ok(Found { devices: vec![gpu], note: None })
}

pub(super) fn probe() -> Result<Found, String> {
    probe_platform(OS, ARCH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_arm_mac_has_a_metal_device() {
        let gpu = probe_platform("macos", "aarch64").unwrap().devices.remove(0);
        assert_eq!((gpu.backend.as_str(), gpu.integrated), ("metal", true));
        assert!(probe_platform("macos", "x86_64").is_err());
        assert!(probe_platform("linux", "aarch64").is_err());
    }
}

//! The host's processor and memory, as far as this process may use them.

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use super::{DeviceInfo, Found, cgroup};
use crate::{Device, ProcessorTarget};

/// The architecture, and the widest vectors that it has of those that our kernels use.
fn architecture() -> String {
    #[cfg(target_arch = "x86_64")]
    let vectors = match () {
        () if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl") => {
            " avx512"
        }
        () if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") => " avx2",
        () => " sse2",
    };
    #[cfg(not(target_arch = "x86_64"))]
    let vectors = if cfg!(target_arch = "aarch64") { " neon" } else { "" };
    format!("{}{vectors}", std::env::consts::ARCH)
}

/// The CPU always exists, however little the system says about it.
pub(super) fn describe() -> DeviceInfo {
    let mut info = DeviceInfo {
        architecture: Some(architecture()),
        cores: std::thread::available_parallelism().ok().map(usize::from),
        ..DeviceInfo::new(Device::CPU, ProcessorTarget::Cpu, "CPU")
    };
    let wanted = RefreshKind::nothing()
        .with_cpu(CpuRefreshKind::nothing())
        .with_memory(MemoryRefreshKind::nothing().with_ram());
    let Ok(system) = System::new_with_specifics(wanted) else {
        return info;
    };
    if let Some(brand) =
        system.cpus().first().map(|cpu| cpu.brand().trim()).filter(|b| !b.is_empty())
    {
        brand.clone_into(&mut info.name);
    }
    let (mut total, mut free) = (system.total_memory(), system.available_memory());
    for limit in cgroup::limits() {
        (total, free) = (total.min(limit.total), free.min(limit.free));
    }
    if total > 0 {
        (info.memory_total, info.memory_free) = (Some(total), Some(free));
    }
    info
}

pub(super) fn probe() -> Result<Found, String> {
    Ok(Found { devices: vec![describe()], note: None })
}

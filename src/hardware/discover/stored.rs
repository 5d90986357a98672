//! Reading the devices of a stored inventory.

use std::collections::HashSet;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::DeviceInfo;
use crate::{Device, DeviceType, NativeRuntimeBackendKind as Backend, ProcessorTarget};

const MAX_DEVICES: usize = 1024;

/// A device in format 1. Binary formats go by position, so a new field needs a new version.
#[derive(Deserialize)]
#[serde(remote = "DeviceInfo", expecting = "a device")]
struct Layout1 {
    device: Device,
    backend: Backend,
    target: ProcessorTarget,
    name: String,
    memory_total: Option<u64>,
    memory_free: Option<u64>,
    uuid: Option<String>,
    pci: Option<String>,
    architecture: Option<String>,
    #[serde(default)]
    integrated: bool,
    cores: Option<usize>,
    unsupported: Option<String>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Stored(#[serde(with = "Layout1")] DeviceInfo);

/// The devices, each under the name that discovery would give it.
pub(crate) fn devices<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<DeviceInfo>, D::Error> {
    let stored = Vec::<Stored>::deserialize(deserializer)?;
    if stored.len() > MAX_DEVICES {
        let count = stored.len();
        return Err(Error::custom(format!("{count} devices are over the limit of {MAX_DEVICES}")));
    }
    let mut seen = HashSet::new();
    let check = |Stored(info)| {
        let device = info.device.canonical();
        let problem = if !seen.insert(device) {
            "is listed twice"
        } else if info.target == ProcessorTarget::Auto {
            "has the target auto; write cpu, gpu, tpu or npu"
        } else if device.device_type().to_string().parse::<DeviceType>().is_err() {
            "is not of a known device type"
        } else {
            return Ok(DeviceInfo { device, ..info });
        };
        Err(Error::custom(format!("{} {problem}", info.device)))
    };
    stored.into_iter().map(check).collect()
}

//! [`Plan`], and how it is shown and stored.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::rooms::Room;
use crate::Placement;
use crate::hardware::discover::version::Version;
use crate::text::{Amount, Printable};

const BAR_WIDTH: u128 = 20;

/// Where each module of a model goes, and why. [`DeviceConfig::plan`](crate::DeviceConfig::plan)
/// makes one. It prints as its [explanation](Self::explain), and is stored whole, with a format version.
///
/// ```
#[doc = sample_file!(safetensors)]
/// let mut config = anydevice::DeviceConfig::default();
/// config.set_device(anydevice::Device::CPU);
/// let plan = config.plan(path, None, Default::default())?;
/// assert_eq!(Vec::from_iter(plan.bytes()), [("cpu".parse()?, 8)]);
/// # Ok::<(), anydevice::Error>(())
/// ```
// Binary formats go by position, so a new field needs a new version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(expecting = "a plan")]
pub struct Plan {
    pub(super) version: Version,
    /// What was placed, and by which rule.
    pub(super) summary: String,
    pub(super) device_map: IndexMap<String, Placement>,
    pub(super) bytes: IndexMap<Placement, u64>,
    /// Of each placement that could have been used.
    pub(super) rooms: IndexMap<Placement, Room>,
    pub(super) remarks: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

/// How much of `room` the bytes take, in units of which the whole has `whole`, rounded up.
fn fullness(bytes: u64, room: Option<u64>, whole: u128) -> u128 {
    room.map_or(0, |room| (u128::from(bytes) * whole).div_ceil(room.max(1).into()))
}

impl Plan {
    /// Each module and its device or the disk, to be read as a config's `device_map` is. A strategy's
    /// modules are in the order of the model's activations, or are the one module `""`.
    pub fn device_map(&self) -> impl Iterator<Item = (&str, Placement)> {
        self.device_map.iter().map(|(name, &placement)| (name.as_str(), placement))
    }

    /// The modules that it places, for [`LoadOptions::only`](crate::LoadOptions::only). In a plan
    /// for one host of a cluster, these are that host's share.
    pub fn modules(&self) -> impl Iterator<Item = &str> {
        self.device_map.keys().map(String::as_str)
    }

    /// The bytes of weights on each placement that has a module.
    pub fn bytes(&self) -> impl Iterator<Item = (Placement, u64)> {
        self.bytes.iter().map(|(&placement, &bytes)| (placement, bytes))
    }

    /// Its stored form, as JSON.
    pub fn to_json(&self) -> String {
        crate::text::to_json(self)
    }

    /// For each device, a bar that shows how full it is, its modules, and what limits it.
    pub fn explain(&self) -> String {
        let width = self.rooms.keys().map(|own| own.to_string().len()).max().unwrap_or(0).min(20);
        let mut lines = vec![self.summary.clone()];
        for (placement, room) in &self.rooms {
            let bytes = self.bytes.get(placement).copied().unwrap_or(0);
            let bar = "#".repeat(fullness(bytes, room.bytes, BAR_WIDTH).min(BAR_WIDTH) as usize);
            let bar = format!("[{bar:.<length$}]", length = BAR_WIDTH as usize);
            let share = match room.bytes {
                Some(whole) => {
                    format!("{:3}% of {}", fullness(bytes, room.bytes, 100), Amount(whole))
                }
                None => String::new(),
            };
            lines.push(format!(
                "  {placement:width$} {bar} {:>10} {share}",
                Amount(bytes).to_string()
            ));
            lines.extend(self.modules_on(*placement).map(|own| format!("  {:width$} {own}", "")));
            lines.push(format!("  {:width$} room: {}", "", room.reason));
        }
        lines.extend(self.remarks.iter().map(|remark| format!("  {remark}")));
        lines
            .iter()
            .map(|line| Printable(line.trim_end()).to_string())
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn modules_on(&self, placement: Placement) -> Option<String> {
        let all = if self.device_map.len() == 1 { "the whole model" } else { "the rest" };
        let own = self.device_map().filter(|own| own.1 == placement);
        let names: Vec<_> = own.map(|(name, _)| if name.is_empty() { all } else { name }).collect();
        match names[..] {
            [] => None,
            [first, _, _, .., last] => {
                Some(format!("{} modules, from {first} to {last}", names.len()))
            }
            _ => Some(names.join(", ")),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explain())
    }
}

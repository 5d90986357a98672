//! [`Placement`]: where a config puts something.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::bail;
use crate::hardware::select::lenient_device;
use crate::text::{Quoted, nearest, numbers_as_text};
use crate::{Device, DeviceType, Error, Result};

/// A value of `device_map`, or a key of `max_memory`. It parses from `0`, `cuda:1`, `cpu` or `disk`,
/// in any case.
///
/// ```
/// use anydevice::{Device, Placement};
///
/// assert_eq!("cuda:1".parse::<Placement>()?, Placement::Device(Device::cuda(1)?));
/// assert_eq!("0".parse::<Placement>()?, Placement::Index(0));
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// The device with this index in the selected GPU back end.
    Index(u8),
    /// This device. One without an index, such as `cuda`, is the rank's own, or else the first.
    Device(Device),
    /// Left in the weights' file, and mapped from there.
    Disk,
    /// A device of one of torch's plugins, such as Ascend's `npu:1`. c10 knows each as `privateuseone`.
    #[non_exhaustive]
    Plugin {
        /// One of `npu`, `mlu`, `musa`, `sdaa` and `neuron`.
        name: &'static str,
        /// The index, if one was written.
        index: Option<u8>,
    },
}

const PLUGINS: [&str; 5] = ["npu", "mlu", "musa", "sdaa", "neuron"];

impl Placement {
    /// The device that it names on any machine.
    pub(crate) fn device(self) -> Option<Device> {
        match self {
            Self::Device(device) => Some(device),
            Self::Plugin { index, .. } => {
                Device::new(DeviceType::PrivateUse1, index.unwrap_or(0).into()).ok()
            }
            Self::Index(_) | Self::Disk => None,
        }
    }

    /// Whether the device that it names depends on the selection or on the rank.
    pub(crate) fn depends_on_machine(self) -> bool {
        match self {
            Self::Index(_) => true,
            Self::Device(device) => device.index().is_none() && device != Device::CPU,
            Self::Disk | Self::Plugin { .. } => false,
        }
    }

    fn parse_plugin(text: &str) -> Result<Option<Self>> {
        let (own, rest) = text.split_at(text.find(':').unwrap_or(text.len()));
        let Some(name) = PLUGINS.into_iter().find(|name| name.eq_ignore_ascii_case(own.trim()))
        else {
            return Ok(None);
        };
        match rest.strip_prefix(':').map(|index| index.trim().parse()).transpose() {
            Ok(index @ (None | Some(..=127))) => Ok(Some(Self::Plugin { name, index })),
            _ => bail!(InvalidArgument, "the device index in {} must be 0 to 127", Quoted(text)),
        }
    }

    /// Equal for any two that can name one device, such as `0`, `cuda` and `cuda:0`.
    pub(super) fn is_alias_of(self, other: Self) -> bool {
        match (self, other) {
            (Self::Index(index), Self::Device(device))
            | (Self::Device(device), Self::Index(index)) => {
                matches!(device.device_type(), DeviceType::CUDA | DeviceType::HIP)
                    && device.canonical().index() == Some(index.into())
            }
            _ => self
                .device()
                .zip(other.device())
                .map_or(self == other, |(a, b)| a.canonical() == b.canonical()),
        }
    }
}

impl From<Device> for Placement {
    fn from(device: Device) -> Self {
        Self::Device(device)
    }
}

impl FromStr for Placement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim();
        if name.strip_prefix('-').unwrap_or(name).parse::<u128>().is_ok() {
            return match name.parse() {
                Ok(index @ ..=127) => Ok(Self::Index(index)),
                _ => bail!(
                    InvalidArgument,
                    "index {name} is out of range; write 0 to 127, \"cpu\" or \"disk\""
                ),
            };
        }
        if let Some(plugin) = Self::parse_plugin(name)? {
            return Ok(plugin);
        }
        match nearest(name, ["disk"]) {
            Some(disk) if name.eq_ignore_ascii_case(disk) => Ok(Self::Disk),
            Some(_) => {
                bail!(InvalidArgument, "unknown device {}; did you mean \"disk\"?", Quoted(text))
            }
            None => Ok(Self::Device(lenient_device(name)?)),
        }
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Index(index) => index.fmt(f),
            Self::Device(device) => device.fmt(f),
            Self::Disk => f.pad("disk"),
            Self::Plugin { name, index: None } => f.pad(name),
            Self::Plugin { name, index: Some(index) } => f.pad(&format!("{name}:{index}")),
        }
    }
}

/// An index is an integer in text formats. Everything else is a string.
impl Serialize for Placement {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Index(index) if serializer.is_human_readable() => serializer.serialize_u8(*index),
            _ => serializer.serialize_str(&self.to_string()),
        }
    }
}

impl<'de> Deserialize<'de> for Placement {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(PlacementVisitor),
            false => deserializer.deserialize_string(PlacementVisitor),
        }
    }
}

struct PlacementVisitor;

impl Visitor<'_> for PlacementVisitor {
    type Value = Placement;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(EXPECTED)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Placement, E> {
        text.parse().map_err(E::custom)
    }

    numbers_as_text!();
}

pub(super) const EXPECTED: &str = "a GPU's index, a device such as \"cpu\", or \"disk\"";

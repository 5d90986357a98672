//! The version of the stored formats.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};

/// The format version of configs and inventories. Reading a newer one fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub(crate) struct Version(u32);

impl Version {
    pub const CURRENT: Self = Self(1);
}

impl Default for Version {
    fn default() -> Self {
        Self::CURRENT
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            1 => Ok(Self::CURRENT),
            0 => Err(D::Error::custom("there is no format version 0; write 1")),
            newer => Err(D::Error::custom(format!(
                "format version {newer} is newer than anydevice {} reads, which is 1; upgrade anydevice",
                env!("CARGO_PKG_VERSION")
            ))),
        }
    }
}

/// A file's version alone. It is read first, since it explains whatever else is unreadable.
#[derive(Default, Deserialize)]
#[serde(expecting = "a table of settings")]
pub(crate) struct Versioned {
    #[serde(default, rename = "version")]
    _version: Option<Version>,
}

//! The version of the stored formats.

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::text::{Quoted, numbers_as_text};

/// The format version of configs, inventories and selections. Reading a newer one fails.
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
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(Self::CURRENT),
            false => deserializer.deserialize_u32(Self::CURRENT),
        }
    }
}

impl Visitor<'_> for Version {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the format version, which is 1")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        match text.trim().parse::<u64>() {
            Ok(1) => Ok(Self::CURRENT),
            Ok(newer @ 2..) => Err(E::custom(format!(
                "format version {newer} is newer than anydevice {} reads, which is 1; upgrade anydevice",
                env!("CARGO_PKG_VERSION")
            ))),
            _ => Err(E::custom(format!("there is no format version {}; write 1", Quoted(text)))),
        }
    }

    numbers_as_text!();
}

/// A file's version alone. It is read first, since it explains whatever else is unreadable.
#[derive(Default, Deserialize)]
#[serde(expecting = "a table of settings")]
pub(crate) struct Versioned {
    #[serde(default, rename = "version")]
    _version: Option<Version>,
}

//! The version of the stored formats.

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::text::{Quoted, numbers_as_text};

/// The format version of something stored, of which `NEWEST` is the last that can be read. Configs
/// have reached 3, and everything else is at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub(crate) struct Version<const NEWEST: u32 = 1>(pub u32);

impl<const NEWEST: u32> Default for Version<NEWEST> {
    fn default() -> Self {
        Self(1)
    }
}

impl<'de, const NEWEST: u32> Deserialize<'de> for Version<NEWEST> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(Self::default()),
            false => deserializer.deserialize_u32(Self::default()),
        }
    }
}

impl<const NEWEST: u32> Visitor<'_> for Version<NEWEST> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the format version, such as 1")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self, E> {
        match text.trim().parse::<u64>() {
            Ok(known @ 1..) if known <= NEWEST.into() => Ok(Self(known as u32)),
            Ok(newer @ 1..) => Err(E::custom(format!(
                "format version {newer} is newer than anydevice {} reads, which is {NEWEST}; upgrade anydevice",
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
pub(crate) struct Versioned<const NEWEST: u32 = 1> {
    #[serde(default, rename = "version")]
    _version: Option<Version<NEWEST>>,
}

//! The keys and values of `max_memory`, and the value of `reserve`.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Placement;
use crate::error::bail;
use crate::text::{Quoted, nearest, numbers_as_text};
use crate::{Error, MemorySize, Result};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BudgetKey {
    Place(Placement),
    /// A UUID or its start, such as `GPU-3f2a`.
    Uuid(String),
    /// The device that the config chooses on this rank.
    Selected,
}

impl BudgetKey {
    pub(super) fn is_alias_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Place(a), Self::Place(b)) => a.is_alias_of(*b),
            _ => self == other,
        }
    }

    /// Indices, then devices, then the disk, then the rest.
    pub(super) fn order(&self) -> impl Ord {
        let (group, device_type, index) = match *self {
            Self::Place(Placement::Index(index)) => (0, 0, Some(index.into())),
            Self::Place(Placement::Device(device)) => {
                (1, device.device_type().repr, device.index())
            }
            Self::Place(Placement::Disk) => (2, 0, None),
            _ => (3, 0, None),
        };
        (group, device_type, index, self.to_string())
    }
}

impl FromStr for BudgetKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let is_id = |digits: &str| {
            (1..=64).contains(&digits.len())
                && digits.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
        };
        match (lower.split_once('-'), nearest(&lower, ["selected"])) {
            (Some((kind @ ("gpu" | "mig"), digits)), _) if is_id(digits) => {
                Ok(Self::Uuid(format!("{}-{digits}", kind.to_uppercase())))
            }
            (_, Some(selected)) if lower == selected => Ok(Self::Selected),
            (_, Some(_)) => {
                bail!(
                    InvalidArgument,
                    "unknown device {}; did you mean \"selected\"?",
                    Quoted(text)
                )
            }
            _ => text.parse().map(Self::Place),
        }
    }
}

impl fmt::Display for BudgetKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Place(placement) => placement.fmt(f),
            Self::Uuid(prefix) => f.pad(prefix),
            Self::Selected => f.pad("selected"),
        }
    }
}

/// A size, or a share of some other size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Quantity {
    Size(MemorySize),
    /// In millionths.
    Share(u32),
}

const WHOLE: u32 = 1_000_000;

impl Quantity {
    #[cfg(feature = "runtime")]
    pub const TENTH: Self = Self::Share(WHOLE / 10);

    pub fn size(self) -> Option<MemorySize> {
        if let Self::Size(size) = self { Some(size) } else { None }
    }

    pub fn of(self, whole: u64) -> u64 {
        match self {
            Self::Size(size) => size.bytes(),
            Self::Share(share) => {
                (u128::from(whole) * u128::from(share) / u128::from(WHOLE)) as u64
            }
        }
    }
}

impl FromStr for Quantity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (trimmed, shown) = (text.trim(), Quoted(text));
        if let Some(percent) = trimmed.strip_suffix('%') {
            return match percent.trim_end().parse::<f64>() {
                Ok(percent @ 0.0..=100.0) => {
                    Ok(Self::Share((percent * f64::from(WHOLE / 100)).round() as u32))
                }
                _ => bail!(
                    InvalidArgument,
                    "{shown} is not a share from 0% to 100%, such as \"12.5%\""
                ),
            };
        }
        match trimmed.parse::<f64>() {
            // transformers' `get_max_memory` gives such numbers. No one would mean gigabytes by one.
            Ok(bytes @ 1e6..) if bytes.is_finite() && bytes.fract() != 0.0 => {
                Ok(Self::Size((bytes as u64).into()))
            }
            Ok(share @ 0.0..1.0) if share > 0.0 => {
                let percent = Self::Share((share * f64::from(WHOLE)).round() as u32);
                bail!(
                    InvalidArgument,
                    "{shown} is a fraction of a byte; write \"{percent}\", or add a unit"
                )
            }
            _ => text.parse().map(Self::Size),
        }
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Size(size) => size.fmt(f),
            Self::Share(share) => write!(f, "{}%", f64::from(share) / f64::from(WHOLE / 100)),
        }
    }
}

/// For text formats.
impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Size(size) => size.serialize(serializer),
            Self::Share(_) => serializer.collect_str(self),
        }
    }
}

/// Reads a string or a number of a text format by way of its text. It holds what it expects.
struct Parsed<T>(&'static str, std::marker::PhantomData<T>);

impl<T: FromStr<Err = Error>> Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i128<E: de::Error>(self, number: i128) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    numbers_as_text!();
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = "a size such as \"8GiB\", a number of bytes, or a share such as \"90%\"";
        deserializer.deserialize_any(Parsed(expected, std::marker::PhantomData))
    }
}

impl<'de> Deserialize<'de> for BudgetKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Parsed(super::placement::EXPECTED, std::marker::PhantomData))
    }
}

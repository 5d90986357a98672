//! [`MemorySize`], as people write one.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::bail;
use crate::text::{Quoted, numbers_as_text};
use crate::{Error, Result};

/// A number of bytes, which parses from text such as `8GiB`, `1.5 GB`, `16Gi` or `1024`.
///
/// `GB` is 10⁹ bytes and `GiB` is 2³⁰. `10G` and `10gb` are refused, because other tools disagree
/// on what they mean. It prints exactly, in a form that Hugging Face accelerate reads too.
///
/// ```
/// use anydevice::MemorySize;
///
/// let size: MemorySize = "1.5 GiB".parse()?;
/// assert_eq!((size.bytes(), size.to_string()), (1_610_612_736, "1536MiB".into()));
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemorySize(u64);

const PREFIXES: &str = "KMGTP";
const WORDS: [&str; 5] = ["kilo", "mega", "giga", "tera", "peta"];

impl MemorySize {
    /// The number of bytes.
    pub const fn bytes(self) -> u64 {
        self.0
    }

    /// The count and name of the largest unit that divides it, among those that accelerate knows.
    fn in_units(self) -> Option<(u64, &'static str)> {
        let units = [
            (1 << 30, "GiB"),
            (1_000_000_000, "GB"),
            (1 << 20, "MiB"),
            (1_000_000, "MB"),
            (1 << 10, "KiB"),
            (1000, "KB"),
        ];
        let (size, name) =
            units.into_iter().find(|&(size, _)| self.0 > 0 && self.0.is_multiple_of(size))?;
        Some((self.0 / size, name))
    }
}

// A second integer type here would break the inference of `min_memory(8 << 30)`.
impl From<u64> for MemorySize {
    fn from(bytes: u64) -> Self {
        Self(bytes)
    }
}

/// What names a size: a [`MemorySize`], a number of bytes, or text.
///
/// ```
/// use anydevice::IntoMemorySize;
///
/// assert_eq!("8GiB".into_memory_size()?.bytes(), 8 << 30);
/// # Ok::<(), anydevice::Error>(())
/// ```
pub trait IntoMemorySize {
    /// The size that this names.
    ///
    /// # Errors
    ///
    /// If the text is no size, or could mean two.
    fn into_memory_size(self) -> Result<MemorySize>;
}

impl IntoMemorySize for MemorySize {
    fn into_memory_size(self) -> Result<MemorySize> {
        Ok(self)
    }
}

impl IntoMemorySize for u64 {
    fn into_memory_size(self) -> Result<MemorySize> {
        Ok(self.into())
    }
}

impl<T: AsRef<str> + ?Sized> IntoMemorySize for &T {
    fn into_memory_size(self) -> Result<MemorySize> {
        self.as_ref().parse()
    }
}

/// The bytes in one `unit`, which follows `number` in `text`.
fn unit_bytes(text: Quoted<'_>, number: &str, unit: &str) -> Result<u64> {
    let upper = unit.to_ascii_uppercase();
    if matches!(unit, "" | "B") || matches!(upper.as_str(), "BYTE" | "BYTES") {
        return Ok(1);
    }
    let power = upper.chars().next().and_then(|first| PREFIXES.find(first));
    let Some((power, (prefix, rest))) = power
        .zip(upper.split_at_checked(1))
        .filter(|(_, (_, rest))| ["", "B", "I", "IB"].contains(rest))
    else {
        bail!(
            InvalidArgument,
            "{text} has an unknown unit; write it like \"8GiB\", \"500MB\" or 1024"
        );
    };
    match rest {
        "" => bail!(
            InvalidArgument,
            "{text} could be decimal or binary; write \"{number}{prefix}B\" or \"{number}{prefix}iB\""
        ),
        "B" if unit.ends_with('b') => {
            let (word, bits) = (WORDS[power], number.parse().unwrap_or(0.0) / 8.0);
            bail!(
                InvalidArgument,
                "{text} could mean {word}bytes or {word}bits; write \"{number}{prefix}B\" or \"{bits}{prefix}B\""
            )
        }
        "B" => Ok(1000_u64.pow(power as u32 + 1)),
        _ => Ok(1024_u64.pow(power as u32 + 1)),
    }
}

impl FromStr for MemorySize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        /// More digits than this overflow, or are less than a byte.
        const DIGITS: usize = 20;
        let shown = Quoted(text);
        let trimmed = text.trim();
        let end = trimmed.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (number, unit) = trimmed.split_at(end.unwrap_or(trimmed.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if trimmed.starts_with('-') {
            bail!(InvalidArgument, "{shown} is negative; write a size of zero or more");
        }
        if unit.starts_with(',') {
            let [point, joined] =
                [".", ""].map(|comma| Quoted(&trimmed.replace(',', comma)).to_string());
            bail!(
                InvalidArgument,
                "{shown} has a comma, which could mean two things; write {point} or {joined}"
            );
        }
        if whole.len() + fraction.len() == 0 || fraction.contains('.') || fraction.len() > DIGITS {
            bail!(
                InvalidArgument,
                "{shown} is not a size; write it like \"8GiB\", \"500MB\" or 1024"
            );
        }
        let too_large = || {
            Error::new(
                crate::ErrorKind::Overflow,
                format!("{shown} is too large; a size is under 2^64 bytes"),
            )
        };
        let digits = |digits: &str| format!("0{digits}").parse::<u128>().map_err(|_| too_large());
        let (whole, parts) = (digits(whole)?, digits(fraction)?);
        let unit = u128::from(unit_bytes(shown, number, unit.trim_start())?);
        if unit == 1 && parts != 0 {
            bail!(
                InvalidArgument,
                "{shown} is a fraction of a byte; add a unit, as in \"{number}GiB\""
            );
        }
        let bytes = whole
            .saturating_mul(unit)
            .saturating_add(parts * unit / 10_u128.pow(fraction.len() as u32));
        bytes.try_into().map(Self).map_err(|_| too_large())
    }
}

impl fmt::Display for MemorySize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (count, unit) = self.in_units().unwrap_or((self.0, ""));
        f.pad(&format!("{count}{unit}"))
    }
}

impl Serialize for MemorySize {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // TOML's integers are signed.
        let as_text = self.in_units().is_some() || i64::try_from(self.0).is_err();
        match serializer.is_human_readable() && as_text {
            true => serializer.collect_str(self),
            false => serializer.serialize_u64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for MemorySize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(SizeVisitor),
            false => u64::deserialize(deserializer).map(Self),
        }
    }
}

struct SizeVisitor;

impl Visitor<'_> for SizeVisitor {
    type Value = MemorySize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a size such as \"8GiB\", or a number of bytes")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<MemorySize, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_i128<E: de::Error>(self, bytes: i128) -> Result<MemorySize, E> {
        self.visit_str(&bytes.to_string())
    }

    numbers_as_text!();
}

//! Putting users' text into messages.

use std::fmt::{self, Display, Write};

/// The most characters of a user's value that a message repeats.
const QUOTED_CHARS: usize = 80;

/// Shows text in quotes, escaped and cut to a readable length.
#[derive(Clone, Copy)]
pub(crate) struct Quoted<'a>(pub &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(QUOTED_CHARS) {
            Some((end, _)) => write!(f, "{:?}...", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// Shows text as it is, except for control characters, which a terminal would act on.
pub(crate) struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}

/// Shows a path or another library's message as [`Printable`] does, but without the middle of a
/// long one, which may repeat any amount of a user's text.
#[allow(dead_code, reason = "unused when every feature is off")]
pub(crate) struct Brief<'a>(pub &'a str);

impl Display for Brief<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const END_BYTES: usize = 300;
        let text = self.0;
        if text.len() <= 2 * END_BYTES {
            return Printable(text).fmt(f);
        }
        let head = &text[..text.floor_char_boundary(END_BYTES)];
        let tail = &text[text.ceil_char_boundary(text.len() - END_BYTES)..];
        write!(f, "{} ... {}", Printable(head), Printable(tail))
    }
}

/// JSON text in which every control character of a string is escaped. JSON itself lets those from
/// U+007F stand, and a terminal acts on them.
#[cfg(feature = "discover")]
pub(crate) fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => escaped += &format!("\\u{:04x}", u32::from(c)),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Indented JSON that is safe to print. Every key of `value` must be a string.
#[cfg(feature = "discover")]
pub(crate) fn to_json(value: &impl serde::Serialize) -> String {
    escape_controls(&serde_json::to_string_pretty(value).unwrap_or_default())
}

/// The name that `typed` is most likely a misspelling of, if any is close.
pub(crate) fn nearest<'a>(
    typed: &str,
    names: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    if typed.len() > QUOTED_CHARS {
        return None;
    }
    let typed = typed.trim().to_lowercase();
    names
        .into_iter()
        .map(|name| (strsim::osa_distance(&typed, name), name))
        .filter(|&(distance, name)| distance <= name.len().div_ceil(3))
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, name)| name)
}

/// Shows a number of bytes to about three digits.
#[cfg(any(feature = "discover", feature = "runtime"))]
pub(crate) struct Amount(pub u64);

#[cfg(any(feature = "discover", feature = "runtime"))]
impl Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.max(1).ilog2() / 10 {
            0 => write!(f, "{} B", self.0),
            power => {
                let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
                write!(f, "{:.1} {unit}", self.0 as f64 / (1_u64 << (10 * power)) as f64)
            }
        }
    }
}

/// Shows a number of bytes as [`Amount`] does, and then exactly.
#[cfg(feature = "runtime")]
pub(crate) struct ExactAmount(pub usize);

#[cfg(feature = "runtime")]
impl Display for ExactAmount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes @ ..1024 => write!(f, "{bytes} bytes"),
            bytes => write!(f, "{} ({bytes} bytes)", Amount(bytes as u64)),
        }
    }
}

/// The usual five groups of hexadecimal digits.
#[cfg(feature = "discover")]
pub(crate) fn uuid(bytes: &[u8; 16]) -> String {
    let digits = format!("{:032x}", u128::from_be_bytes(*bytes));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-")
}

/// Makes a visitor read a number as it reads that number's digits, so `0`, `0.0` and `"0"` agree.
#[cfg(feature = "discover")]
macro_rules! numbers_as_text {
    () => {
        fn visit_u64<E: serde::de::Error>(self, number: u64) -> Result<Self::Value, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_f64<E: serde::de::Error>(self, number: f64) -> Result<Self::Value, E> {
            self.visit_str(&number.to_string())
        }

        fn visit_i64<E: serde::de::Error>(self, number: i64) -> Result<Self::Value, E> {
            self.visit_str(&number.to_string())
        }
    };
}
#[cfg(feature = "discover")]
pub(crate) use numbers_as_text;

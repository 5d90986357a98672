//! Reading device names, by PyTorch's grammar.

use std::str::FromStr;

use super::{Device, DeviceType};
use crate::text::{Quoted, nearest};

/// Why some text is not a [`Device`] or a [`DeviceType`]. Each variant holds that text.
///
/// ```
/// use anydevice::{Device, DeviceParseError};
///
/// let error = "cuda:128".parse::<Device>().unwrap_err();
/// assert_eq!(error, DeviceParseError::InvalidDeviceIndex("cuda:128".into()));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum DeviceParseError {
    /// The name is not one of the device types, as in `asdf:4`.
    #[error("unknown device type in {}; {}", Quoted(.0), type_advice(.0))]
    InvalidDeviceType(String),
    /// The index does not fit, as in `cuda:128`.
    #[error("the device index in {} is out of range; it must be 0 to 127", Quoted(.0))]
    InvalidDeviceIndex(String),
    /// The text does not have the form `name` or `name:index`, as in `cuda:01`.
    #[error("{} is not a device name; {}", Quoted(.0), form_advice(.0))]
    ParserFailure(String),
}

/// Names that people use for hardware, with the device type that it usually has.
const COMMON_NAMES: [(&str, &str); 4] =
    [("gpu", "cuda"), ("rocm", "hip"), ("tpu", "xla"), ("npu", "privateuseone")];

/// The valid device that `text` was probably meant to be.
fn respell(text: &str) -> Option<String> {
    let text = text.trim();
    let name_end = text.find(|c: char| !c.is_alphabetic());
    let (name, rest) = text.split_at(name_end.unwrap_or(text.len()));
    let common = COMMON_NAMES.iter().find(|(c, _)| c.eq_ignore_ascii_case(name));
    let name = match common {
        Some((_, name)) => name,
        None => nearest(name, DeviceType::names())?,
    };
    match rest.trim_start_matches([' ', ':']) {
        "" => Some(name.to_owned()),
        index => {
            let index = index.parse::<i8>().ok().filter(|&index| index >= 0)?;
            Some(format!("{name}:{index}"))
        }
    }
}

fn type_advice(text: &str) -> String {
    match respell(text) {
        _ if text == "auto" => "that is a request, which select turns into a device".to_owned(),
        Some(device) if device == text => "a device type has no index".to_owned(),
        Some(device) => format!("did you mean \"{device}\"?"),
        None => format!("the types are {}", DeviceType::names().collect::<Vec<_>>().join(", ")),
    }
}

fn form_advice(text: &str) -> String {
    match respell(text) {
        Some(device) => format!("did you mean \"{device}\"?"),
        None => "write one type and an optional index, such as \"cpu\" or \"cuda:0\"".to_owned(),
    }
}

impl Device {
    /// Parses `name[:index]`, where `type_of` says which names exist.
    pub(super) fn parse_with(
        text: &str,
        type_of: impl Fn(&str) -> Option<DeviceType>,
    ) -> Result<Self, DeviceParseError> {
        let (name, digits) = match text.split_once(':') {
            Some((name, digits)) => (name, Some(digits)),
            None => (text, None),
        };
        let is_word =
            !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_');
        let is_decimal = |digits: &str| match digits.as_bytes() {
            [] | [b'0', _, ..] => false,
            bytes => bytes.iter().all(u8::is_ascii_digit),
        };
        let device_type = type_of(name);
        if !(is_word || device_type.is_some()) || !digits.is_none_or(is_decimal) {
            return Err(DeviceParseError::ParserFailure(text.to_owned()));
        }
        let device_type =
            device_type.ok_or_else(|| DeviceParseError::InvalidDeviceType(text.to_owned()))?;
        match digits.map(str::parse) {
            None => Ok(device_type.into()),
            Some(Ok(index)) => Self::new(device_type, index),
            Some(Err(_)) => Err(DeviceParseError::InvalidDeviceIndex(text.to_owned())),
        }
    }
}

impl FromStr for Device {
    type Err = DeviceParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse_with(text, DeviceType::from_name)
    }
}

impl FromStr for DeviceType {
    type Err = DeviceParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::from_name(text).ok_or_else(|| DeviceParseError::InvalidDeviceType(text.to_owned()))
    }
}

impl TryFrom<&str> for Device {
    type Error = DeviceParseError;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl TryFrom<&str> for DeviceType {
    type Error = DeviceParseError;

    fn try_from(text: &str) -> Result<Self, Self::Error> {
        text.parse()
    }
}

//! The serde forms of [`DeviceType`] and [`Device`]: names in text, c10's bytes in binary.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Device, DeviceParseError, DeviceType};

/// Reads a name, or the `unknown(N)` that a type without one is stored as.
fn stored_type(name: &str) -> Option<DeviceType> {
    DeviceType::from_name(name).or_else(|| {
        let repr = name.strip_prefix("unknown(")?.strip_suffix(')')?;
        Some(DeviceType { repr: repr.parse().ok()? })
    })
}

fn from_parts<E: Error>(device_type: DeviceType, index: i64) -> Result<Device, E> {
    match usize::try_from(index) {
        Ok(index) => Device::new(device_type, index),
        Err(_) if index == i64::from(Device::NO_INDEX) => Ok(device_type.into()),
        Err(_) => Err(DeviceParseError::InvalidDeviceIndex(format!("{device_type}:{index}"))),
    }
    .map_err(E::custom)
}

impl Serialize for DeviceType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => serializer.serialize_i8(self.repr),
        }
    }
}

impl Serialize for Device {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.collect_str(self),
            false => (self.device_type(), self.raw_index()).serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for DeviceType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(TypeVisitor),
            false => i8::deserialize(deserializer).map(|repr| Self { repr }),
        }
    }
}

impl<'de> Deserialize<'de> for Device {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            return deserializer.deserialize_any(DeviceVisitor);
        }
        let (device_type, index) = <(DeviceType, i8)>::deserialize(deserializer)?;
        from_parts(device_type, index.into())
    }
}

struct TypeVisitor;

impl<'de> Visitor<'de> for TypeVisitor {
    type Value = DeviceType;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a device type such as \"cuda\"")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<DeviceType, E> {
        stored_type(text).map_or_else(|| text.parse().map_err(E::custom), Ok)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<DeviceType, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Monarch {
            repr: i8,
        }
        let Monarch { repr } = Monarch::deserialize(MapAccessDeserializer::new(map))?;
        Ok(DeviceType { repr })
    }
}

struct DeviceVisitor;

impl<'de> Visitor<'de> for DeviceVisitor {
    type Value = Device;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a device such as \"cpu\" or \"cuda:0\"")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Device, E> {
        Device::parse_with(text, stored_type).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Device, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Monarch {
            device_type: DeviceType,
            index: i64,
        }
        let stored = Monarch::deserialize(MapAccessDeserializer::new(map))?;
        from_parts(stored.device_type, stored.index)
    }
}

/// Implements serde for a type through its `Display` and `FromStr`, in every format.
macro_rules! stored_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(&self.to_string())
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use stored_as_text;

/// Gives an enum of plain variants a name for each, by which it prints and is stored.
macro_rules! stored_by_name {
    ($type:ty { $($variant:ident => $name:literal,)* }) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $name,)*
                })
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                match String::deserialize(deserializer)?.as_str() {
                    $($name => Ok(Self::$variant),)*
                    other => Err(serde::de::Error::custom(format_args!(
                        "unknown kind {}; the kinds are {}",
                        $crate::text::Quoted(other),
                        [$($name),*].join(", ")
                    ))),
                }
            }
        }
    };
}
pub(crate) use stored_by_name;

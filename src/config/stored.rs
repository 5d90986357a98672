//! The serde forms of a config: a table in text formats, and a versioned tuple in binary ones.

use std::fmt;

use indexmap::IndexMap;
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::budget::{BudgetKey, Quantity};
use super::device_map::{self, DeviceMap};
use super::{DeviceConfig, Name, Placement};
use crate::hardware::discover::version::Version;
use crate::hardware::select::{NamesVisitor, parse_backends};
use crate::text::{Quoted, nearest, numbers_as_text};
use crate::{MemorySize, NativeRuntimeBackendKind as Backend, Prefer, Request};

/// `version` is not among them, so that a struct that flattens a config can have its own.
const KEYS: [&str; 9] = [
    "device",
    "backends",
    "min_memory",
    "prefer",
    "threads",
    "reserve",
    "reserve_per_block",
    "max_memory",
    "device_map",
];
pub(super) const NEWEST: u32 = 3;

/// A config as the whole of a file, which has a version.
pub(crate) struct Document<C>(pub C);

/// What follows version 1 in the binary form. It can never change.
#[derive(Serialize, Deserialize)]
struct Layout1(
    Request,
    Option<Vec<Backend>>,
    Option<MemorySize>,
    Option<usize>,
    Vec<(Placement, MemorySize)>,
    Option<String>,
    Vec<(String, Placement)>,
);

/// What follows version 2: then `prefer`, `reserve`, and the budgets that the first part cannot hold.
/// It can never change.
#[derive(Serialize, Deserialize)]
struct Layout2(Layout1, Prefer, Option<String>, Vec<(String, String)>);

/// What follows version 3: then `reserve_per_block`. It can never change.
#[derive(Serialize, Deserialize)]
struct Layout3(Layout2, Option<MemorySize>);

impl Layout3 {
    fn new(config: &DeviceConfig) -> Self {
        Self(Layout2::new(config), config.reserve_per_block)
    }

    fn into_config<E: de::Error>(self) -> Result<DeviceConfig, E> {
        Ok(DeviceConfig { reserve_per_block: self.1, ..self.0.into_config()? })
    }
}

impl Layout2 {
    fn new(config: &DeviceConfig) -> Self {
        let (mut sizes, mut others) = (Vec::new(), Vec::new());
        for budget in &config.max_memory {
            match budget {
                (BudgetKey::Place(placement), Quantity::Size(size)) => {
                    sizes.push((*placement, *size))
                }
                (key, quantity) => others.push((key.to_string(), quantity.to_string())),
            }
        }
        let first = Layout1(
            config.device.clone(),
            config.backends.clone(),
            config.min_memory,
            config.threads,
            sizes,
            config.strategy().map(String::from),
            config.device_map().map(|(name, placement)| (name.to_owned(), placement)).collect(),
        );
        Self(first, config.prefer, config.reserve.map(|reserve| reserve.to_string()), others)
    }

    fn into_config<E: de::Error>(self) -> Result<DeviceConfig, E> {
        let Self(first, prefer, reserve, budgets) = self;
        let mut config = DeviceConfig { prefer, ..first.into_config()? };
        reserve.map_or(Ok(()), |reserve| config.set_reserve(&reserve)).map_err(E::custom)?;
        for (key, value) in budgets {
            config.add_budget_str(&key, &value).map_err(E::custom)?;
        }
        Ok(config)
    }
}

impl Layout1 {
    fn into_config<E: de::Error>(self) -> Result<DeviceConfig, E> {
        let Self(device, backends, min_memory, threads, budgets, strategy, entries) = self;
        let mut config = DeviceConfig { device, backends, min_memory, ..DeviceConfig::default() };
        threads.map_or(Ok(()), |threads| config.set_threads(threads)).map_err(E::custom)?;
        for (placement, size) in budgets {
            config.add_budget(placement, size).map_err(E::custom)?;
        }
        let mut modules = IndexMap::new();
        for (name, placement) in entries {
            device_map::insert(&mut modules, &name, placement).map_err(E::custom)?;
        }
        config.device_map = match strategy {
            Some(name) => {
                DeviceMap::from_strategy(&name).ok_or_else(|| E::custom("unknown strategy"))?
            }
            None => DeviceMap::Modules(modules),
        };
        Ok(config)
    }
}

/// `max_memory`, whose keys are strings because TOML and JSON have no others.
struct Budgets<B>(B);

impl Serialize for Budgets<&DeviceConfig> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.0.max_memory.iter().map(|(key, quantity)| (key.to_string(), quantity)),
        )
    }
}

fn write_table<S: Serializer>(
    config: &DeviceConfig,
    version: Option<Version<NEWEST>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let budgets = (!config.max_memory.is_empty()).then_some(Budgets(config));
    let device_map = (config.device_map != DeviceMap::default()).then_some(&config.device_map);
    macro_rules! present_fields {
        ($($key:literal => $value:expr),*) => {{
            let count = 0 $(+ usize::from($value.is_some()))*;
            let mut table = serializer.serialize_struct("DeviceConfig", count)?;
            $(if let Some(value) = &$value {
                table.serialize_field($key, value)?;
            })*
            table.end()
        }};
    }
    let device = Some(&config.device);
    let prefer = Some(config.prefer).filter(|&prefer| prefer != Prefer::default());
    present_fields!(
        "version" => version,
        "device" => device,
        "backends" => config.backends,
        "min_memory" => config.min_memory,
        "prefer" => prefer,
        "threads" => config.threads,
        "reserve" => config.reserve,
        "reserve_per_block" => config.reserve_per_block,
        "max_memory" => budgets,
        "device_map" => device_map
    )
}

impl Serialize for DeviceConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => write_table(self, None, serializer),
            false => (Version::<NEWEST>(NEWEST), Layout3::new(self)).serialize(serializer),
        }
    }
}

impl Serialize for Document<&DeviceConfig> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        write_table(self.0, Some(Version(NEWEST)), serializer)
    }
}

impl<'de> Deserialize<'de> for DeviceConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A struct that flattens a config hands over only the keys that are named here.
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_struct("DeviceConfig", &KEYS, ConfigVisitor),
            false => deserializer.deserialize_tuple(2, ConfigVisitor),
        }
    }
}

impl<'de> Deserialize<'de> for Document<DeviceConfig> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ConfigVisitor).map(Self)
    }
}

struct ConfigVisitor;

/// Reads a top-level key, and refuses it where the parser still knows its line.
struct KeySeed<'a> {
    seen: &'a mut Vec<&'static str>,
}

impl KeySeed<'_> {
    fn check(self, key: &str) -> Result<&'static str, String> {
        let known = || KEYS.into_iter().chain(["version"]);
        match (known().find(|known| *known == key), nearest(key, known())) {
            (Some(key), _) if self.seen.contains(&key) => {
                Err(format!("{key} is set twice; keep one"))
            }
            (Some(key), _) => {
                self.seen.push(key);
                Ok(key)
            }
            (None, Some(meant)) => {
                Err(format!("unknown key {}; did you mean \"{meant}\"?", Quoted(key)))
            }
            (None, None) => {
                Err(format!("unknown key {}; the keys are {}", Quoted(key), KEYS.join(", ")))
            }
        }
    }
}

impl<'de> de::DeserializeSeed<'de> for KeySeed<'_> {
    type Value = &'static str;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        self.check(&Name::deserialize(deserializer)?.0).map_err(de::Error::custom)
    }
}

impl<'de> Visitor<'de> for ConfigVisitor {
    type Value = DeviceConfig;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of settings, such as device and max_memory")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<DeviceConfig, A::Error> {
        let missing = |count| de::Error::invalid_length(count, &self);
        match items.next_element::<Version<NEWEST>>()?.ok_or_else(|| missing(0))? {
            Version(1) => items.next_element::<Layout1>()?.ok_or_else(|| missing(1))?.into_config(),
            Version(2) => items.next_element::<Layout2>()?.ok_or_else(|| missing(1))?.into_config(),
            _ => items.next_element::<Layout3>()?.ok_or_else(|| missing(1))?.into_config(),
        }
    }

    // A null is the same as no key, since YAML gives one to a key with nothing after it.
    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<DeviceConfig, A::Error> {
        let (mut config, mut seen) = (DeviceConfig::default(), Vec::new());
        while let Some(key) = map.next_key_seed(KeySeed { seen: &mut seen })? {
            match key {
                "device" => config.device = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "backends" => {
                    config.backends = map.next_value::<Option<Backends>>()?.map(|list| list.0)
                }
                "min_memory" => config.min_memory = map.next_value()?,
                "prefer" => config.prefer = map.next_value::<Option<_>>()?.unwrap_or_default(),
                "reserve" => config.reserve = map.next_value()?,
                "reserve_per_block" => config.reserve_per_block = map.next_value()?,
                "threads" => {
                    config.threads = map.next_value::<Option<Threads>>()?.map(|count| count.0)
                }
                "max_memory" => {
                    config.max_memory =
                        map.next_value::<Option<Budgets<_>>>()?.map_or(Vec::new(), |b| b.0)
                }
                "device_map" => {
                    config.device_map = map.next_value::<Option<_>>()?.unwrap_or_default()
                }
                // The one key that is left is `version`.
                _ => _ = map.next_value::<Option<Version<NEWEST>>>()?,
            }
        }
        Ok(config)
    }
}

struct Backends(Vec<Backend>);

impl<'de> Deserialize<'de> for Backends {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_any(NamesVisitor(parse_backends, "a list of back ends, or \"all\""))
            .map(Self)
    }
}

struct Threads(usize);

impl<'de> Deserialize<'de> for Threads {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

impl Visitor<'_> for Threads {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a whole number of threads")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let threads = text.trim().parse().map_err(|_| {
            E::invalid_value(de::Unexpected::Other(&Quoted(text).to_string()), &self)
        })?;
        crate::limits::check_threads(threads).map(|()| Self(threads)).map_err(E::custom)
    }

    numbers_as_text!();
}

impl<'de> Deserialize<'de> for Budgets<Vec<(BudgetKey, Quantity)>> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Budgets(DeviceConfig::default()))
    }
}

impl<'de> Visitor<'de> for Budgets<DeviceConfig> {
    type Value = Budgets<Vec<(BudgetKey, Quantity)>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table from devices to sizes, such as cpu = \"64GiB\"")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
        while let Some((key, quantity)) = map.next_entry()? {
            self.0.insert_budget(key, quantity).map_err(de::Error::custom)?;
        }
        Ok(Budgets(self.0.max_memory))
    }
}

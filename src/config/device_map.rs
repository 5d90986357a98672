//! `device_map`: from module names to placements.

use std::fmt;
use std::hash::{Hash, Hasher};

use indexmap::IndexMap;
use indexmap::map::Entry;
use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::placement::EXPECTED;
use super::{Name, Placement};
use crate::module_names::MAX_NAME_BYTES;
use crate::module_names::module_prefixes;
use crate::text::{Quoted, nearest, numbers_as_text};

/// The most tables that one name may be spread over, as TOML's dotted keys are.
const MAX_DEPTH: usize = 32;

/// A way of dividing a model among devices, as transformers names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Strategy {
    Auto,
    Balanced,
    BalancedLow0,
    Sequential,
}

impl Strategy {
    const ALL: [Self; 4] = [Self::Auto, Self::Balanced, Self::BalancedLow0, Self::Sequential];

    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Balanced => "balanced",
            Self::BalancedLow0 => "balanced_low_0",
            Self::Sequential => "sequential",
        }
    }
}

/// Maps are equal whatever their order, as Python's are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum DeviceMap {
    Modules(IndexMap<String, Placement>),
    Strategy(Strategy),
}

impl Default for DeviceMap {
    fn default() -> Self {
        Self::Modules(IndexMap::new())
    }
}

impl Hash for DeviceMap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (
            self.strategy().map(Strategy::name),
            self.iter().map(|(name, _)| name.len()).sum::<usize>(),
        )
            .hash(state);
    }
}

impl DeviceMap {
    fn modules(&self) -> Option<&IndexMap<String, Placement>> {
        if let Self::Modules(modules) = self { Some(modules) } else { None }
    }

    pub fn strategy(&self) -> Option<Strategy> {
        if let Self::Strategy(own) = self { Some(*own) } else { None }
    }

    pub fn from_strategy(name: &str) -> Option<Self> {
        Strategy::ALL
            .into_iter()
            .find(|known| known.name().eq_ignore_ascii_case(name.trim()))
            .map(Self::Strategy)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Placement)> {
        self.modules().into_iter().flatten().map(|(name, &placement)| (name.as_str(), placement))
    }

    /// The longest prefix of `name` that ends at a dot and is listed, where `""` matches all.
    pub fn find<'a>(&self, name: &'a str) -> Option<(&'a str, Placement)> {
        let modules = self.modules()?;
        module_prefixes(name).find_map(|module| Some((module, *modules.get(module)?)))
    }
}

/// Adds one module to a map.
pub(super) fn insert(
    modules: &mut IndexMap<String, Placement>,
    name: &str,
    placement: Placement,
) -> Result<(), String> {
    check_length(name)?;
    let Entry::Vacant(entry) = modules.entry(name.to_owned()) else {
        return Err(format!("device_map lists {} twice; keep one", Quoted(name)));
    };
    entry.insert(placement);
    Ok(())
}

/// The name of the module `key` inside the table for `outer`.
pub(super) fn join(outer: &str, key: &str) -> String {
    [outer, if outer.is_empty() || key.is_empty() { "" } else { "." }, key].concat()
}

fn check_length(name: &str) -> Result<(), String> {
    match name.len() {
        ..=MAX_NAME_BYTES => Ok(()),
        _ => {
            Err(format!("module name {} is over the limit of {MAX_NAME_BYTES} bytes", Quoted(name)))
        }
    }
}

impl Serialize for DeviceMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Modules(modules) => serializer.collect_map(modules),
            Self::Strategy(own) => serializer.serialize_str(own.name()),
        }
    }
}

/// For text formats.
impl<'de> Deserialize<'de> for DeviceMap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut modules = IndexMap::new();
        let strategy =
            Subtree { modules: &mut modules, name: "", depth: 0 }.deserialize(deserializer)?;
        Ok(strategy.unwrap_or(Self::Modules(modules)))
    }
}

/// Reads the value for `name`: a placement, or a table of the modules under it. The outermost value
/// can be a strategy instead.
struct Subtree<'a> {
    modules: &'a mut IndexMap<String, Placement>,
    name: &'a str,
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Subtree<'_> {
    type Value = Option<DeviceMap>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Subtree<'_> {
    type Value = Option<DeviceMap>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.depth {
            0 => f.write_str("a table of modules, one device, or a strategy such as \"auto\""),
            _ => write!(f, "{EXPECTED}, for module {}", Quoted(self.name)),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        let outermost = self.depth == 0;
        if let Some(strategy) = DeviceMap::from_strategy(text).filter(|_| outermost) {
            return Ok(Some(strategy));
        }
        let placement =
            text.parse().map_err(|error| match nearest(text, Strategy::ALL.map(Strategy::name)) {
                Some(meant) if outermost => {
                    format!("unknown strategy {}; did you mean \"{meant}\"?", Quoted(text))
                }
                _ if outermost => format!("device_map: {error}"),
                _ => format!("module {}: {error}", Quoted(self.name)),
            });
        placement
            .and_then(|placement| insert(self.modules, self.name, placement))
            .map_err(E::custom)?;
        Ok(None)
    }

    numbers_as_text!();

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        if self.depth == MAX_DEPTH {
            return Err(de::Error::custom(format!(
                "device_map is nested over {MAX_DEPTH} deep; quote the dotted names"
            )));
        }
        while let Some(Name(key)) = map.next_key()? {
            let name = join(self.name, &key);
            check_length(&name).map_err(de::Error::custom)?;
            map.next_value_seed(Subtree {
                modules: self.modules,
                name: &name,
                depth: self.depth + 1,
            })?;
        }
        Ok(None)
    }
}

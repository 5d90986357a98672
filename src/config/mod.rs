//! [`DeviceConfig`]: a device choice that is kept in a file.

#[cfg(feature = "runtime")]
mod apply;
mod budget;
mod device_map;
mod formats;
mod machine;
mod placement;
mod stored;

use std::fmt;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer};

pub(crate) use self::budget::{BudgetKey, Quantity};
use self::device_map::DeviceMap;
pub(crate) use self::device_map::Strategy;
#[cfg(feature = "cli")]
pub(crate) use self::formats::Format;
pub(crate) use self::machine::Machine;
#[cfg(feature = "runtime")]
pub(crate) use self::machine::is_gpu;
pub use self::placement::Placement;
use crate::error::bail;
use crate::hardware::select::parse_backends;
use crate::text::{Quoted, numbers_as_text};
use crate::{
    Error, ErrorKind, Inventory, MemorySize, NativeRuntimeBackendKind as Backend, Prefer, Request,
    Result, SelectOptions, Selection,
};

/// More than format 1 could name.
const MAX_BUDGETS: usize = 4096;

/// Which device to use and how, with Hugging Face's `device_map` and `max_memory`.
///
/// Keep it in a file of its own, or in your own struct: it nests in any serde format and flattens
/// in text ones. An unknown key of a nested config is an error. Beside a flattened one it is your
/// struct's, which can refuse it with `#[serde(deny_unknown_fields)]`. The default is
/// `device = "auto"` and nothing else.
///
/// ```
/// use anydevice::{DeviceConfig, Placement};
///
/// #[derive(serde::Deserialize)]
/// struct Job {
///     model: String,
///     #[serde(flatten)]
///     devices: DeviceConfig,
/// }
///
/// let text = r#"{"model": "bert", "device": "cuda,cpu", "device_map": {"layers.1": 0}}"#;
/// let job: Job = serde_json::from_str(text)?;
/// assert_eq!(job.devices.device_for("layers.1.weight"), Some(Placement::Index(0)));
/// assert_eq!(job.devices.device_for("layers.18.weight"), None);
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceConfig {
    device: Request,
    backends: Option<Vec<Backend>>,
    min_memory: Option<MemorySize>,
    prefer: Prefer,
    threads: Option<usize>,
    pub(crate) reserve: Option<Quantity>,
    reserve_per_block: Option<MemorySize>,
    /// In the order of the keys.
    pub(crate) max_memory: Vec<(BudgetKey, Quantity)>,
    device_map: DeviceMap,
}

impl DeviceConfig {
    /// Chooses a device of this machine by `device`, `backends`, `min_memory` and `prefer`.
    ///
    /// # Errors
    ///
    /// As [`select_device`](crate::select_device).
    pub fn select(&self) -> Result<Selection> {
        crate::select_device_with(&self.device, &self.select_options())
    }

    /// `backends`, `min_memory` and `prefer`, for [`select`](crate::select) on another inventory.
    pub fn select_options(&self) -> SelectOptions {
        let mut options = SelectOptions::default().prefer(self.prefer);
        (options.backends, options.min_memory) = (self.backends.clone(), self.min_memory);
        options
    }

    /// Where `device_map` puts a module or tensor: the entry for the longest prefix of `name` that
    /// ends at a dot, with `""` matching every name.
    pub fn device_for(&self, name: &str) -> Option<Placement> {
        self.entry_for(name).map(|(_, placement)| placement)
    }

    /// As [`device_for`](Self::device_for), with the module whose entry that is.
    pub(crate) fn entry_for<'a>(&self, name: &'a str) -> Option<(&'a str, Placement)> {
        self.device_map.find(name)
    }

    /// The request that [`select`](Self::select) resolves.
    pub fn device(&self) -> &Request {
        &self.device
    }

    /// The back ends that the program can drive.
    pub fn backends(&self) -> Option<&[Backend]> {
        self.backends.as_deref()
    }

    /// The least free memory that the selected device must have.
    pub fn min_memory(&self) -> Option<MemorySize> {
        self.min_memory
    }

    /// What a plan counts beside the weights of each numbered block, for its cache.
    pub fn reserve_per_block(&self) -> Option<MemorySize> {
        self.reserve_per_block
    }

    /// The most threads per CPU op.
    pub fn threads(&self) -> Option<usize> {
        self.threads
    }

    /// Which memory ranks GPUs of one kind.
    pub fn prefer(&self) -> Prefer {
        self.prefer
    }

    /// The budget of each device of `inventory` that has one on this rank, and of the disk. Where two
    /// keys name one device, the lesser counts.
    ///
    /// # Errors
    ///
    /// For an ambiguous UUID, a share of an unknown amount, or `selected` where nothing can be.
    pub fn max_memory_on(&self, inventory: &Inventory) -> Result<Vec<(Placement, MemorySize)>> {
        let mut machine = Machine::new(self, Some(inventory))?;
        let budgets = machine.budgets()?;
        machine.warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Ok(budgets.into_iter().map(|(placement, bytes)| (placement, bytes.into())).collect())
    }

    /// Each module and its placement, in the order written. One device for all is the module `""`.
    pub fn device_map(&self) -> impl Iterator<Item = (&str, Placement)> {
        self.device_map.iter()
    }

    /// The name of the strategy, such as `auto`, where `device_map` is one.
    pub fn strategy(&self) -> Option<&str> {
        self.planned_by().map(Strategy::name)
    }

    pub(crate) fn planned_by(&self) -> Option<Strategy> {
        self.device_map.strategy()
    }

    /// Sets the request.
    pub fn set_device(&mut self, request: impl Into<Request>) {
        self.device = request.into();
    }

    /// Sets the back ends that the program can drive.
    ///
    /// # Errors
    ///
    /// For a blank name, or more than 256.
    pub fn set_backends<B: Into<Backend>>(
        &mut self,
        backends: impl IntoIterator<Item = B>,
    ) -> Result<()> {
        let names: Vec<_> =
            backends.into_iter().map(|backend| backend.into().to_string()).collect();
        self.backends = Some(parse_backends(&names)?);
        Ok(())
    }

    /// Sets the least free memory.
    pub fn set_min_memory(&mut self, size: impl Into<MemorySize>) {
        self.min_memory = Some(size.into());
    }

    /// Sets which memory ranks GPUs of one kind.
    pub fn set_prefer(&mut self, prefer: Prefer) {
        self.prefer = prefer;
    }

    /// Sets what a plan leaves free on each device: a size, or a share such as `15%`.
    ///
    /// # Errors
    ///
    /// If it is neither.
    pub fn set_reserve(&mut self, reserve: &str) -> Result<()> {
        self.reserve = Some(reserve.parse()?);
        Ok(())
    }

    /// Sets what a plan counts beside the weights of each numbered block.
    pub fn set_reserve_per_block(&mut self, size: impl Into<MemorySize>) {
        self.reserve_per_block = Some(size.into());
    }

    /// Replaces `device_map` with `auto`, `balanced`, `balanced_low_0` or `sequential`.
    ///
    /// # Errors
    ///
    /// For any other name.
    pub fn set_strategy(&mut self, name: &str) -> Result<()> {
        let Some(strategy) = DeviceMap::from_strategy(name) else {
            let known = "auto, balanced, balanced_low_0 or sequential";
            bail!(InvalidArgument, "unknown strategy {}; write {known}", Quoted(name));
        };
        self.device_map = strategy;
        Ok(())
    }

    /// Sets the most threads per CPU op.
    ///
    /// # Errors
    ///
    /// Unless `threads` is 1 to 1024.
    pub fn set_threads(&mut self, threads: usize) -> Result<()> {
        crate::limits::check_threads(threads)?;
        self.threads = Some(threads);
        Ok(())
    }

    /// Adds an entry to `max_memory`.
    ///
    /// # Errors
    ///
    /// If that device has one already, under any name, or the placement has no name.
    pub fn add_budget(
        &mut self,
        placement: impl Into<Placement>,
        size: impl Into<MemorySize>,
    ) -> Result<()> {
        let key = BudgetKey::Place(storable(placement.into())?);
        self.insert_budget(key, Quantity::Size(size.into()))
    }

    /// Adds an entry to `max_memory` as a file has it, such as `selected` or `GPU-3f2a` with `90%`.
    ///
    /// # Errors
    ///
    /// If either does not parse, or the key is there already.
    pub fn add_budget_str(&mut self, key: &str, value: &str) -> Result<()> {
        self.insert_budget(key.parse()?, value.parse()?)
    }

    fn insert_budget(&mut self, key: BudgetKey, quantity: Quantity) -> Result<()> {
        if let Some((earlier, _)) = self.max_memory.iter().find(|(own, _)| own.is_alias_of(&key)) {
            bail!(
                InvalidArgument,
                "max_memory has two keys for one device, {earlier} and {key}; keep one"
            );
        }
        if key == BudgetKey::Place(Placement::Disk) && quantity.size().is_none() {
            bail!(InvalidArgument, "max_memory gives the disk {quantity}; give it a size");
        }
        if self.max_memory.len() == MAX_BUDGETS {
            bail!(InvalidArgument, "max_memory has more than {MAX_BUDGETS} keys");
        }
        let at = self.max_memory.partition_point(|(other, _)| other.order() < key.order());
        self.max_memory.insert(at, (key, quantity));
        Ok(())
    }

    /// Adds an entry to the end of `device_map`.
    ///
    /// # Errors
    ///
    /// If the module has one already or its name is over 1024 bytes, if the map is a strategy, or if
    /// the placement has no name.
    pub fn add_module(&mut self, name: &str, placement: impl Into<Placement>) -> Result<()> {
        let placement = storable(placement.into())?;
        match &mut self.device_map {
            DeviceMap::Modules(modules) => device_map::insert(modules, name, placement),
            DeviceMap::Strategy(own) => {
                Err(format!("device_map is the strategy \"{}\", not a map", own.name()))
            }
        }
        .map_err(|message| Error::new(ErrorKind::InvalidArgument, message))
    }
}

/// The placement as a file would give it back.
fn storable(placement: Placement) -> Result<Placement> {
    placement.to_string().parse()
}

/// A key, as it was typed: YAML would otherwise make a number of the module `0.10`.
struct Name(String);

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_identifier(Self(String::new()))
    }
}

impl Visitor<'_> for Name {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a name in quotes")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(text.to_owned()))
    }

    numbers_as_text!();
}

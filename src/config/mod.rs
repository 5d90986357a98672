//! [`DeviceConfig`]: a device choice that is kept in a file.

mod device_map;
mod formats;
mod placement;
mod stored;

use std::fmt;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer};

use self::device_map::DeviceMap;
#[cfg(feature = "cli")]
pub(crate) use self::formats::Format;
pub use self::placement::Placement;
use crate::error::bail;
use crate::select::parse_backends;
use crate::text::numbers_as_text;
use crate::{
    Error, ErrorKind, MemorySize, NativeRuntimeBackendKind as Backend, Request, Result,
    SelectOptions, Selection,
};

/// Which device to use and how, with Hugging Face's `device_map` and `max_memory`.
///
/// Keep it in a file of its own, or in your own struct: it nests in any serde format and flattens
/// in text ones. The default is `device = "auto"` and nothing else.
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
    threads: Option<usize>,
    /// Indices, then devices, then the disk.
    max_memory: Vec<(Placement, MemorySize)>,
    device_map: DeviceMap,
}

impl DeviceConfig {
    /// Chooses a device of this machine by `device`, `backends` and `min_memory`.
    ///
    /// # Errors
    ///
    /// As [`select_device`](crate::select_device).
    pub fn select(&self) -> Result<Selection> {
        crate::select_device_with(&self.device, &self.select_options())
    }

    /// `backends` and `min_memory`, for [`select`](crate::select) on another inventory.
    pub fn select_options(&self) -> SelectOptions {
        let mut options = SelectOptions::default();
        (options.backends, options.min_memory) = (self.backends.clone(), self.min_memory);
        options
    }

    /// Where `device_map` puts a module or tensor: the entry for the longest prefix of `name` that
    /// ends at a dot, with `""` matching every name.
    pub fn device_for(&self, name: &str) -> Option<Placement> {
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

    /// The most threads per CPU op.
    pub fn threads(&self) -> Option<usize> {
        self.threads
    }

    /// The budget of each device that has one.
    pub fn max_memory(&self) -> impl Iterator<Item = (Placement, MemorySize)> {
        self.max_memory.iter().copied()
    }

    /// Each module and its placement, in the order written. One device for all is the module `""`.
    pub fn device_map(&self) -> impl Iterator<Item = (&str, Placement)> {
        self.device_map.iter()
    }

    /// The name of transformers' strategy, such as `auto`, where `device_map` is one.
    pub fn strategy(&self) -> Option<&str> {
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
        let placement = storable(placement.into())?;
        if let Some((earlier, _)) =
            self.max_memory().find(|(earlier, _)| earlier.is_alias_of(placement))
        {
            bail!(
                InvalidArgument,
                "max_memory has two keys for one device, {earlier} and {placement}; keep one"
            );
        }
        let order = |placement| match placement {
            Placement::Index(index) => (0, 0, Some(index.into())),
            Placement::Device(device) => (1, device.device_type().repr, device.index()),
            Placement::Disk => (2, 0, None),
        };
        let at = self.max_memory.partition_point(|&(other, _)| order(other) < order(placement));
        self.max_memory.insert(at, (placement, size.into()));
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
            DeviceMap::Strategy(name) => {
                Err(format!("device_map is the strategy \"{name}\", not a map"))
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

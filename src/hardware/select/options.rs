//! [`SelectOptions`]: the limits on a choice, and the process's place under a launcher.

use std::fmt;
use std::str::FromStr;

use super::launcher::LocalRank;
use super::{IntoMemorySize, MemorySize, Request};
use crate::error::bail;
use crate::text::Quoted;
use crate::{Device, DeviceType, Error, ErrorKind, NativeRuntimeBackendKind as Backend, Result};

pub(super) const OVERRIDE: &str = "ANYDEVICE_DEVICE";
/// The name in `backends` for every back end that this build has kernels for.
pub(crate) const BUILTIN: &str = "builtin";

/// Which memory ranks GPUs of one kind. It prints, parses and is stored as `total` or `free`.
///
/// ```
/// use anydevice::{Prefer, SelectOptions};
///
/// let selection = SelectOptions::default().prefer(Prefer::Free).select("auto")?;
/// println!("the emptiest device is {}", selection.device());
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Prefer {
    /// The larger device wins, but one that others have nearly filled counts with what is free. Every
    /// call in one process gives the same answer.
    #[default]
    Total,
    /// The device with more free memory wins, or with more in total where that is not known.
    Free,
}

impl fmt::Display for Prefer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Total => "total",
            Self::Free => "free",
        })
    }
}

impl FromStr for Prefer {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "total" => Ok(Self::Total),
            "free" => Ok(Self::Free),
            _ => bail!(InvalidArgument, "prefer is {}; write \"total\" or \"free\"", Quoted(text)),
        }
    }
}

crate::types::stored_as_text!(Prefer);

/// The options of [`select`](crate::select).
///
/// ```
/// use anydevice::{Device, SelectOptions};
///
/// let options = SelectOptions::default().backends(["cpu"]).min_memory("8MiB");
/// assert_eq!(options.select("gpu,cpu")?.device(), Device::CPU);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SelectOptions {
    pub(crate) backends: Option<Vec<Backend>>,
    pub(crate) min_memory: Option<MemorySize>,
    /// Why the text for `min_memory` is no size. Selection fails with this.
    pub(super) bad_size: Option<(ErrorKind, String)>,
    pub(crate) prefer: Prefer,
    pub(crate) local_rank: Option<LocalRank>,
    /// What `auto` stands for, as the environment has it.
    pub(super) instead_of_auto: Option<String>,
    /// On this machine, the GPUs that others have nearly filled, with their free bytes. Otherwise the
    /// inventory's figures say.
    pub(super) crowded: Option<Vec<(Device, u64)>>,
}

/// The names in `texts`, each of which may be a list with commas.
#[cfg(feature = "config")]
pub(crate) fn parse_backends(texts: &[String]) -> Result<Vec<Backend>> {
    use super::request::MAX_ENTRIES;
    let names = texts.iter().flat_map(|text| text.split(',')).take(MAX_ENTRIES + 1);
    match names.map(str::parse).collect::<Result<Vec<_>, _>>()? {
        backends if backends.len() <= MAX_ENTRIES => Ok(backends),
        _ => bail!(InvalidArgument, "backends has more than {MAX_ENTRIES} names"),
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

impl SelectOptions {
    /// The back ends that the caller can drive, which limit `auto` and `gpu`. The default is `builtin`,
    /// which stands for all that this build's kernels run on: `cpu` and `cuda`, and with the `wgpu`
    /// feature `vulkan` and `metal`. The name `all` lifts the limit.
    #[must_use]
    pub fn backends<B: Into<Backend>>(self, backends: impl IntoIterator<Item = B>) -> Self {
        Self { backends: Some(backends.into_iter().map(Into::into).collect()), ..self }
    }

    /// Rejects a device with less free memory, or less in total where the free is not known. The size
    /// is bytes or text such as `8GiB`. With text that is no size, selection fails.
    #[must_use]
    pub fn min_memory(self, size: impl IntoMemorySize) -> Self {
        match size.into_memory_size() {
            Ok(size) => Self { min_memory: Some(size), bad_size: None, ..self },
            Err(error) => Self { bad_size: Some((error.kind(), error.to_string())), ..self },
        }
    }

    /// Which memory ranks GPUs of one kind. The default is their total.
    #[must_use]
    pub fn prefer(self, prefer: Prefer) -> Self {
        Self { prefer, ..self }
    }

    /// This process's number among those on its machine, which spreads them over the devices.
    #[must_use]
    pub fn local_rank(self, rank: usize) -> Self {
        Self {
            local_rank: Some(LocalRank { number: rank, source: "local_rank", count: None }),
            ..self
        }
    }

    /// Adds what the environment says: `ANYDEVICE_DEVICE`, which takes the place of `auto`, and the
    /// launcher's local rank, unless one is set already.
    ///
    /// # Errors
    ///
    /// If the launcher's variable is not a number.
    pub fn with_environment(mut self) -> Result<Self> {
        self.instead_of_auto = variable(OVERRIDE);
        if self.local_rank.is_none() {
            self.local_rank = LocalRank::from_environment()?;
        }
        Ok(self)
    }

    /// `request`, with `ANYDEVICE_DEVICE` in the place of `auto` if both are there.
    pub(super) fn overridden(&self, request: &Request) -> Result<Option<Request>> {
        use super::request::Entry;
        let Some(text) = self.instead_of_auto.as_ref().filter(|_| request.0.contains(&Entry::AUTO))
        else {
            return Ok(None);
        };
        let instead: Request =
            text.parse().map_err(|error: crate::Error| error.within(OVERRIDE))?;
        let expand = |entry: &Entry| {
            if *entry == Entry::AUTO { instead.0.clone() } else { vec![entry.clone()] }
        };
        Ok(Some(Request(request.0.iter().flat_map(expand).collect())))
    }

    /// Whether the caller has named this back end or type, and so has kernels of their own for it.
    pub(super) fn lists(&self, backend: &Backend, device_type: DeviceType) -> bool {
        self.backends.iter().flatten().any(|listed| {
            listed == backend
                || listed.as_str() == "all"
                || DeviceType::try_from(listed) == Ok(device_type)
        })
    }

    /// Whether the caller can drive a device of this back end and type.
    pub(super) fn allows(&self, backend: &Backend, device_type: DeviceType) -> bool {
        let has_builtin = |backends: &Vec<Backend>| backends.iter().any(|b| b.as_str() == BUILTIN);
        self.lists(backend, device_type)
            || (is_builtin(backend) && self.backends.as_ref().is_none_or(has_builtin))
    }
}

/// Whether this build's kernels run on a back end.
fn is_builtin(backend: &Backend) -> bool {
    match backend {
        Backend::Cpu | Backend::Cuda => true,
        Backend::Vulkan | Backend::Metal => cfg!(feature = "wgpu"),
        Backend::Rocm | Backend::Other(_) => false,
    }
}

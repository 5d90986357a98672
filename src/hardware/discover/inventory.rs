//! What discovery found.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::version::{Version, Versioned};
use crate::files::{self, Fault};
use crate::text::{Amount, Printable};
use crate::{Device, NativeRuntimeBackendKind as Backend, ProcessorTarget, Result};

/// One device of an [`Inventory`]. What a probe could not learn is `None`, never zero.
///
/// It serializes for reports, but is read back only as part of an inventory or a selection, which
/// have a version.
///
/// ```
/// let selection = anydevice::select_device("cpu")?;
/// let info = selection.info();
/// println!("{} has {:?} bytes", info.name(), info.memory_total());
/// assert_eq!(info.backend().as_str(), "cpu");
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct DeviceInfo {
    pub(crate) device: Device,
    pub(crate) backend: Backend,
    pub(crate) target: ProcessorTarget,
    pub(crate) name: String,
    pub(crate) memory_total: Option<u64>,
    pub(crate) memory_free: Option<u64>,
    pub(crate) uuid: Option<String>,
    pub(crate) pci: Option<String>,
    pub(crate) architecture: Option<String>,
    pub(crate) integrated: bool,
    pub(crate) cores: Option<usize>,
    pub(crate) unsupported: Option<String>,
}

impl DeviceInfo {
    /// A device that is known only by name, driven by its type's usual back end.
    pub(crate) fn new(device: Device, target: ProcessorTarget, name: impl Into<String>) -> Self {
        Self {
            device,
            backend: device.device_type().into(),
            target,
            name: name.into(),
            memory_total: None,
            memory_free: None,
            uuid: None,
            pci: None,
            architecture: None,
            integrated: false,
            cores: None,
            unsupported: None,
        }
    }

    /// What to call it, with the index that its own runtime gives it.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The runtime that drives it.
    pub fn backend(&self) -> &Backend {
        &self.backend
    }

    /// Its class. That of a software Vulkan device is `Cpu`.
    pub fn target(&self) -> ProcessorTarget {
        self.target
    }

    /// The model's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Bytes of memory. The CPU's are within its cgroup's limit.
    pub fn memory_total(&self) -> Option<u64> {
        self.memory_total
    }

    /// Bytes that were free when it was discovered.
    pub fn memory_free(&self) -> Option<u64> {
        self.memory_free
    }

    /// Its UUID, as its vendor's tools print it.
    pub fn uuid(&self) -> Option<&str> {
        self.uuid.as_deref()
    }

    /// Its PCI address, such as `0000:3b:00.0`.
    pub fn pci(&self) -> Option<&str> {
        self.pci.as_deref()
    }

    /// Such as `sm_90`, `gfx1100` or `x86_64 avx2`.
    pub fn architecture(&self) -> Option<&str> {
        self.architecture.as_deref()
    }

    /// Whether it is an accelerator that shares the host's memory.
    pub fn integrated(&self) -> bool {
        self.integrated
    }

    /// For the CPU, the logical cores that this process may use.
    pub fn cores(&self) -> Option<usize> {
        self.cores
    }

    /// Why anydevice's kernels cannot run on this device, though other libraries' may.
    pub fn unsupported(&self) -> Option<&str> {
        self.unsupported.as_deref()
    }

    /// Whether its UUID starts so, in any case.
    pub(crate) fn has_uuid(&self, prefix: &str) -> bool {
        let start = self.uuid().and_then(|uuid| uuid.get(..prefix.len()));
        start.is_some_and(|start| start.eq_ignore_ascii_case(prefix))
    }

    /// What is free, or else the total.
    pub(crate) fn memory_available(&self) -> Option<u64> {
        self.memory_free.or(self.memory_total)
    }

    /// Whether the two are one card, seen through different back ends or Vulkan drivers.
    pub fn is_same_card(&self, other: &Self) -> bool {
        let equal = |a: Option<&str>, b: Option<&str>| {
            a.zip(b).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        let [ours, theirs] =
            [self, other].map(|info| Some(info.uuid()?.trim_start_matches("GPU-")));
        // The instances of a partitioned CUDA card share its address, but are not one device.
        let two_views = self.backend != other.backend
            || (self.backend == Backend::Vulkan && self.device != other.device);
        two_views && (equal(self.pci(), other.pci()) || equal(ours, theirs))
    }
}

/// The device, its name and its memory.
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}", self.device, Printable(&self.name))?;
        match (self.memory_free.map(Amount), self.memory_total.map(Amount)) {
            (Some(free), Some(total)) => write!(f, ", {free} free of {total})"),
            (_, Some(total)) => write!(f, ", {total})"),
            _ => f.write_str(")"),
        }
    }
}

/// The devices of one machine, and why there are no more. It prints as a table.
///
/// Stored as JSON, it lets a choice be replayed on another machine.
///
/// ```
/// let inventory = anydevice::discover();
/// println!("{inventory}");
/// assert!(inventory.devices().iter().any(|info| info.device() == anydevice::Device::CPU));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inventory {
    #[serde(default)]
    version: Version,
    #[serde(deserialize_with = "super::stored::devices")]
    pub(super) devices: Vec<DeviceInfo>,
    #[serde(default)]
    pub(super) notes: BTreeMap<Backend, String>,
}

impl Inventory {
    pub(super) fn empty() -> Self {
        Self { version: Version::default(), devices: Vec::new(), notes: BTreeMap::new() }
    }

    /// Reads what `anydevice list --json` printed. It may have comments and trailing commas.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is no inventory or has a newer format version.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = files::read_text(path, files::MAX_BYTES)?;
        let inventory = files::plain_json(&text).and_then(|plain| Self::from_json(&plain));
        inventory.map_err(|fault| fault.or_pasted(&text).in_file(path))
    }

    pub(crate) fn from_json(text: &str) -> Result<Self, Fault> {
        serde_json::from_str::<Versioned>(text)?;
        Ok(serde_json::from_str(text)?)
    }

    /// The JSON that [`from_file`](Self::from_file) reads.
    pub fn to_json(&self) -> String {
        crate::text::to_json(self)
    }

    /// Every device. Discovery puts the CPU first.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.devices
    }

    /// For each back end that gave nothing, or less than the machine has, the reason.
    pub fn notes(&self) -> impl Iterator<Item = (&Backend, &str)> {
        self.notes.iter().map(|(backend, note)| (backend, note.as_str()))
    }
}

//! [`Request`]: what the user asks for.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, SeqAccess, Visitor};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::bail;
use crate::text::Quoted;
use crate::{
    ComputeDevice, CpuDevice, CudaDevice, Device, DeviceInfo, DeviceParseError, DeviceType, Error,
    NativeRuntimeBackendKind as Backend, ProcessorTarget, Result,
};

/// The most entries in a request, or names in a list of back ends.
pub(crate) const MAX_ENTRIES: usize = 256;

/// One entry, or several separated by commas, which are tried in order.
///
/// | Entry | Example |
/// |---|---|
/// | The best device | `auto`, the default |
/// | A class of processor | `gpu`, `tpu`, `npu` |
/// | A back end | `cuda`, `rocm`, `metal` |
/// | A device | `cpu`, `cuda:1` |
/// | A UUID, or its unique prefix | `GPU-3f2a` |
/// | A PCI address | `pci:0000:3b:00.0` |
///
/// Case and surrounding spaces don't matter. A name that is not known here may be a back end of
/// some inventory, so it is [`select`](crate::select) that calls it a typo.
///
/// ```
/// let request: anydevice::Request = "CUDA:1, cpu".parse()?;
/// assert_eq!(request.to_string(), "cuda:1,cpu");
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request(pub(super) Vec<Entry>);

/// Each has one text, which parses back to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Entry {
    /// Any but `Cpu`, which is a device.
    Target(ProcessorTarget),
    /// One whose name is not also a device type's.
    Backend(Backend),
    Device(Device),
    Uuid(String),
    Pci(String),
}

impl Entry {
    pub const AUTO: Self = Self::Target(ProcessorTarget::Auto);

    /// Whether `backends` applies, because the entry leaves the choice of hardware to us.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Target(ProcessorTarget::Auto | ProcessorTarget::Gpu))
    }

    /// Whether it names one card, rather than leaving the index to the ranking or the launcher.
    pub fn is_exact(&self) -> bool {
        match self {
            Self::Device(device) => device.index().is_some(),
            Self::Uuid(_) | Self::Pci(_) => true,
            Self::Target(_) | Self::Backend(_) => false,
        }
    }

    pub fn matches(&self, info: &DeviceInfo) -> bool {
        match self {
            Self::Target(target) => *target == ProcessorTarget::Auto || *target == info.target,
            Self::Backend(backend) => *backend == info.backend,
            Self::Device(device) if self.is_exact() => {
                device.canonical() == info.device.canonical()
            }
            Self::Device(device) => device.device_type() == info.device.device_type(),
            Self::Uuid(prefix) => info.has_uuid(prefix),
            Self::Pci(address) => {
                info.pci().and_then(pci_address).is_some_and(|own| own == *address)
            }
        }
    }

    fn from_backend(backend: Backend) -> Self {
        match (backend.as_str().parse(), backend.as_str().parse::<DeviceType>()) {
            (Ok(target), _) => Self::from_target(target),
            (_, Ok(device_type)) if backend != Backend::Metal => Self::Device(device_type.into()),
            _ => Self::Backend(backend),
        }
    }

    fn from_target(target: ProcessorTarget) -> Self {
        if target == ProcessorTarget::Cpu {
            Self::Device(Device::CPU)
        } else {
            Self::Target(target)
        }
    }
}

/// The usual form of `[domain:]bus:device.function`. NVIDIA's tools print a longer domain.
fn pci_address(text: &str) -> Option<String> {
    let (rest, function) = text.split_once('.')?;
    let fields = rest.split(':').chain([function]).map(|field| u32::from_str_radix(field, 16).ok());
    match fields.collect::<Option<Vec<_>>>()?[..] {
        [bus, device, function] => Some(format!("0000:{bus:02x}:{device:02x}.{function:x}")),
        [domain, bus, device, function] => {
            Some(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
        }
        _ => None,
    }
}

/// A device in any case, with stray spaces, and perhaps under its back end's name, as in `rocm:1`.
pub(crate) fn lenient_device(text: &str) -> Result<Device, DeviceParseError> {
    let (name, index) =
        text.split_once(':').map_or((text, None), |(name, index)| (name, Some(index.trim())));
    match (DeviceType::try_from(&Backend::from(name)), index) {
        (Ok(device_type), Some(index)) => format!("{device_type}:{index}").parse(),
        (Ok(device_type), None) => Ok(device_type.into()),
        (Err(_), _) => text.trim().to_lowercase().parse(),
    }
}

impl FromStr for Entry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_lowercase();
        let is_word = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if let Some(address) = lower.strip_prefix("pci:") {
            return match pci_address(address.trim()) {
                Some(address) => Ok(Self::Pci(address)),
                None => bail!(
                    InvalidArgument,
                    "{} is not a PCI address such as pci:0000:3b:00.0",
                    Quoted(text)
                ),
            };
        }
        match lower.split_once('-') {
            _ if lower.is_empty() => {
                bail!(InvalidArgument, "a request has an empty entry; write auto, or name a device")
            }
            _ if lower.bytes().all(|b| b.is_ascii_digit()) => {
                let meant = format!("cuda:{lower}");
                bail!(
                    InvalidArgument,
                    "{} is only an index; name the device, as in {}",
                    Quoted(text),
                    Quoted(&meant)
                )
            }
            _ if !lower.chars().all(is_word) => Ok(Self::Device(lenient_device(text)?)),
            Some((kind @ ("gpu" | "mig"), digits)) => {
                Ok(Self::Uuid(format!("{}-{digits}", kind.to_uppercase())))
            }
            _ if lower == "hip" => Ok(Self::Device(DeviceType::HIP.into())),
            _ => Ok(Self::from_backend(lower.as_str().into())),
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Target(target) => target.fmt(f),
            Self::Backend(backend) => backend.fmt(f),
            Self::Device(device) => device.fmt(f),
            Self::Uuid(prefix) => prefix.fmt(f),
            Self::Pci(address) => write!(f, "pci:{address}"),
        }
    }
}

impl Request {
    /// The entries of all of `texts`, in order.
    pub(crate) fn from_parts<T: AsRef<str>>(texts: &[T]) -> Result<Self> {
        let entries = texts.iter().flat_map(|text| text.as_ref().split(',')).take(MAX_ENTRIES + 1);
        match entries.map(str::parse).collect::<Result<Vec<_>>>()? {
            entries if (1..=MAX_ENTRIES).contains(&entries.len()) => Ok(Self(entries)),
            _ => bail!(InvalidArgument, "a request must have 1 to {MAX_ENTRIES} entries"),
        }
    }
}

impl Default for Request {
    fn default() -> Self {
        Self(vec![Entry::AUTO])
    }
}

impl FromStr for Request {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_parts(&[text])
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(Entry::to_string).collect::<Vec<_>>().join(","))
    }
}

impl From<ProcessorTarget> for Request {
    fn from(target: ProcessorTarget) -> Self {
        Self(vec![Entry::from_target(target)])
    }
}

impl From<Backend> for Request {
    fn from(backend: Backend) -> Self {
        Self(vec![Entry::from_backend(backend.as_str().into())])
    }
}

impl From<Device> for Request {
    fn from(device: Device) -> Self {
        // By way of its text, since `metal:0` means `mps:0` there.
        Self(vec![device.to_string().parse().unwrap_or(Entry::Device(device))])
    }
}

impl From<DeviceType> for Request {
    fn from(device_type: DeviceType) -> Self {
        Device::from(device_type).into()
    }
}

impl From<ComputeDevice> for Request {
    fn from(device: ComputeDevice) -> Self {
        ProcessorTarget::from(device).into()
    }
}

impl From<CpuDevice> for Request {
    fn from(device: CpuDevice) -> Self {
        Device::from(device).into()
    }
}

impl TryFrom<CudaDevice> for Request {
    type Error = DeviceParseError;

    fn try_from(device: CudaDevice) -> Result<Self, DeviceParseError> {
        Device::try_from(device).map(Self::from)
    }
}

impl Serialize for Request {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.to_string();
        // One made from a device type or back end without a usable name could not be read back.
        if text.parse::<Self>().map_err(S::Error::custom)? != *self {
            return Err(S::Error::custom(format!("{} is not a back end's name", Quoted(&text))));
        }
        serializer.serialize_str(&text)
    }
}

/// Text formats take a list of entries too.
impl<'de> Deserialize<'de> for Request {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let visitor =
            NamesVisitor(Self::from_parts, "a request such as \"cuda:0\" or \"cuda,cpu\"");
        match deserializer.is_human_readable() {
            true => deserializer.deserialize_any(visitor),
            false => deserializer.deserialize_string(visitor),
        }
    }
}

/// Reads a string or a list of them, and makes a `T` of that. It also holds what it expects.
pub(crate) struct NamesVisitor<T>(pub fn(&[String]) -> Result<T>, pub &'static str);

impl<'de, T> Visitor<'de> for NamesVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.1)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.0(&[text.to_owned()]).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<T, A::Error> {
        let texts = std::iter::from_fn(|| items.next_element().transpose()).take(MAX_ENTRIES + 1);
        self.0(&texts.collect::<Result<Vec<_>, _>>()?).map_err(de::Error::custom)
    }
}

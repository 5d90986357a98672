//! [`NativeRuntimeBackendKind`], the runtime that drives a device.

use std::fmt;
use std::str::FromStr;

/// Which runtime drives a device. The names and ranks are mesh-llm's.
///
/// Parsing ignores case and surrounding spaces. `Ord` is the order of declaration, not of rank.
///
/// ```
/// use anydevice::NativeRuntimeBackendKind as Backend;
///
/// assert_eq!(Backend::from(" HIP "), Backend::Rocm);
/// assert!(Backend::Cuda.default_rank() > Backend::Vulkan.default_rank());
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NativeRuntimeBackendKind {
    /// The host's processor.
    Cpu,
    /// Apple's GPUs, whose devices are `mps`.
    Metal,
    /// NVIDIA's GPUs. It also parses from `blackwell` and `cuda-blackwell`.
    Cuda,
    /// AMD's GPUs, whose devices are `hip`. It also parses from `hip`.
    Rocm,
    /// Any GPU with a Vulkan driver.
    Vulkan,
    /// Any other name, in lower case. Discovery gives `xpu`, `xla` and the names of NPUs.
    Other(String),
}

/// The error for a blank back-end name.
///
/// ```
/// let error = " ".parse::<anydevice::NativeRuntimeBackendKind>().unwrap_err();
/// assert!(error.to_string().contains("blank"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("a back end's name cannot be blank")]
#[non_exhaustive]
pub struct NativeRuntimeFlavorParseError;

impl NativeRuntimeBackendKind {
    /// The name that it prints and is stored as.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Metal => "metal",
            Self::Cuda => "cuda",
            Self::Rocm => "rocm",
            Self::Vulkan => "vulkan",
            Self::Other(name) => name,
        }
    }

    /// How much selection prefers it: higher is better.
    pub fn default_rank(&self) -> i64 {
        match self {
            Self::Cuda => 650,
            Self::Metal | Self::Rocm => 600,
            Self::Vulkan => 350,
            Self::Cpu => 100,
            Self::Other(_) => 0,
        }
    }
}

impl From<&str> for NativeRuntimeBackendKind {
    fn from(name: &str) -> Self {
        let name = name.trim().to_lowercase();
        match name.as_str() {
            "cpu" => Self::Cpu,
            "metal" => Self::Metal,
            "cuda" | "blackwell" | "cuda-blackwell" => Self::Cuda,
            "rocm" | "hip" => Self::Rocm,
            "vulkan" => Self::Vulkan,
            _ => Self::Other(name),
        }
    }
}

impl FromStr for NativeRuntimeBackendKind {
    type Err = NativeRuntimeFlavorParseError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim() {
            "" => Err(NativeRuntimeFlavorParseError),
            name => Ok(name.into()),
        }
    }
}

impl fmt::Display for NativeRuntimeBackendKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

super::stored_as_text!(NativeRuntimeBackendKind);

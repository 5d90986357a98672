//! Classes of processor.

use std::fmt;
use std::str::FromStr;

use crate::error::bail;
use crate::text::Quoted;
use crate::{Error, Result};

/// What class of processor a device is, or a request is for. It parses from its name in any case.
///
/// ```
/// use anydevice::ProcessorTarget;
///
/// assert_eq!("GPU".parse::<ProcessorTarget>()?, ProcessorTarget::Gpu);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ProcessorTarget {
    /// The host's processor, or a software device that runs on it.
    Cpu,
    /// A graphics processor.
    Gpu,
    /// One of Google's tensor processors.
    Tpu,
    /// Another neural accelerator.
    Npu,
    /// Whichever is best. No device has this class.
    #[default]
    Auto,
}

impl ProcessorTarget {
    const ALL: [Self; 5] = [Self::Cpu, Self::Gpu, Self::Tpu, Self::Npu, Self::Auto];

    fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::Tpu => "tpu",
            Self::Npu => "npu",
            Self::Auto => "auto",
        }
    }
}

impl fmt::Display for ProcessorTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for ProcessorTarget {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Self::ALL.into_iter().find(|target| target.name().eq_ignore_ascii_case(text.trim())) {
            Some(target) => Ok(target),
            None => {
                let targets = Self::ALL.map(Self::name).join(", ");
                bail!(InvalidArgument, "unknown target {}; the targets are {targets}", Quoted(text))
            }
        }
    }
}

super::stored_as_text!(ProcessorTarget);

/// The two-way choice that mlx-core calls `Device`.
///
/// ```
/// use anydevice::{ComputeDevice, ProcessorTarget};
///
/// assert_eq!(ProcessorTarget::from(ComputeDevice::Gpu), ProcessorTarget::Gpu);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ComputeDevice {
    /// The host's processor.
    Cpu,
    /// The best GPU.
    Gpu,
}

//! Choosing a device, and saying why.

mod crowding;
mod launcher;
mod names;
mod options;
mod request;
mod rules;
mod selection;
mod size;
mod stored;

#[cfg(feature = "cli")]
pub(crate) use self::names::check_names;
#[cfg(feature = "python-module")]
pub(crate) use self::options::BUILTIN;
pub use self::options::{Prefer, SelectOptions};
pub use self::request::Request;
pub use self::rules::{select, select_all};
pub use self::selection::{Candidate, Reason, ReasonKind, Selection};
pub use self::size::{IntoMemorySize, MemorySize};
#[cfg(feature = "config")]
pub(crate) use self::{
    options::parse_backends,
    request::{NamesVisitor, lenient_device},
    rules::{fallback_warning, select_quietly},
};
use crate::hardware::discover::{Probe, discover_in_turn};
use crate::{ComputeDevice, DeviceType, Inventory, ProcessorTarget, Result};

/// Chooses a device of this machine for a [`Request`] such as `auto` or `cuda:1,cpu`, following
/// `ANYDEVICE_DEVICE` and the launcher's local rank.
///
/// ```
/// let selection = anydevice::select_device("auto")?;
/// println!("running on {}", selection.device());
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// # Errors
///
/// As [`select`], or if the request does not parse.
pub fn select_device(request: &str) -> Result<Selection> {
    SelectOptions::default().select(request)
}

impl SelectOptions {
    /// [`select_device`] with these options.
    ///
    /// # Errors
    ///
    /// If the request or the launcher's rank does not parse, or no entry of the request can be met.
    pub fn select(&self, request: &str) -> Result<Selection> {
        select_device_with(&request.parse()?, self)
    }
}

/// [`SelectOptions::select`] for a request that is parsed already. It probes only the back ends that the request can use.
///
/// # Errors
///
/// As [`select`] and [`SelectOptions::with_environment`].
pub fn select_device_with(request: &Request, options: &SelectOptions) -> Result<Selection> {
    let mut options = options.clone().with_environment()?;
    let inventory = discover_for(request, &mut options, |_| false)?;
    select(request, &inventory, &options)
}

/// The devices of this machine that `request` can use, and those of the probes that `also` picks.
/// `options` learns which of them others have filled.
pub(crate) fn discover_for(
    request: &Request,
    options: &mut SelectOptions,
    also: impl Fn(&Probe) -> bool,
) -> Result<Inventory> {
    let overridden = options.overridden(request)?;
    let entries = &overridden.as_ref().unwrap_or(request).0;
    let inventory = discover_in_turn(|probe, found| {
        // Vulkan's drivers are slow to load, and are left alone if a better GPU has been found.
        let is_moot = || {
            probe.device_type == DeviceType::Vulkan
                && entries.first().is_some_and(|first| rules::beats_vulkan(first, found, options))
        };
        // NPUs cost one folder to list, and their names decide what is a typo.
        matches!(probe.target, ProcessorTarget::Cpu | ProcessorTarget::Npu)
            || (entries.iter().any(|entry| rules::can_use(entry, probe, options)) && !is_moot())
            || also(probe)
    });
    options.crowded = Some(crowding::crowded_at_first(&inventory));
    Ok(inventory)
}

impl ComputeDevice {
    /// `Gpu` where there is a GPU that anydevice's kernels run on, and otherwise `Cpu`.
    pub fn default_device() -> Self {
        let (request, mut options) = (Self::Gpu.into(), SelectOptions::default());
        let inventory = discover_for(&request, &mut options, |_| false);
        match inventory.and_then(|inventory| select(&request, &inventory, &options)) {
            Ok(_) => Self::Gpu,
            Err(_) => Self::Cpu,
        }
    }
}

/// What Python and the command do: follows the environment, on `inventory` or else this
/// machine. It also gives the warning that [`select`] would log.
#[cfg(feature = "cli")]
pub(crate) fn select_in(
    request: &Request,
    inventory: Option<&Inventory>,
    options: SelectOptions,
) -> Result<(Selection, Option<String>)> {
    let mut options = options.with_environment()?;
    let selection = match inventory {
        Some(inventory) => select_quietly(request, inventory, &options),
        None => select_quietly(request, &discover_for(request, &mut options, |_| false)?, &options),
    }?;
    let warning = fallback_warning(&selection, &options);
    Ok((selection, warning))
}

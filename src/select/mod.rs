//! Choosing a device, and saying why.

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
pub use self::options::{Prefer, SelectOptions};
pub use self::request::Request;
pub use self::rules::{select, select_all};
pub use self::selection::{Candidate, Reason, ReasonKind, Selection};
pub use self::size::MemorySize;
#[cfg(feature = "config")]
pub(crate) use self::{
    options::parse_backends,
    request::{NamesVisitor, lenient_device},
    rules::{fallback_warning, select_quietly},
};
use crate::discover::{Probe, discover_only};
use crate::{Inventory, ProcessorTarget, Result};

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
    select_device_with(&request.parse()?, &SelectOptions::default())
}

/// [`select_device`] with options. It probes only the back ends that the request can use.
///
/// # Errors
///
/// As [`select`] and [`SelectOptions::with_environment`].
pub fn select_device_with(request: &Request, options: &SelectOptions) -> Result<Selection> {
    let options = options.clone().with_environment()?;
    select(request, &discover_for(request, &options, |_| false)?, &options)
}

/// The devices of this machine that `request` can use, and those of the probes that `also` picks.
pub(crate) fn discover_for(
    request: &Request,
    options: &SelectOptions,
    also: impl Fn(&Probe) -> bool,
) -> Result<Inventory> {
    let overridden = options.overridden(request)?;
    let entries = &overridden.as_ref().unwrap_or(request).0;
    // NPUs cost one folder to list, and their names decide what is a typo.
    Ok(discover_only(|probe| {
        matches!(probe.target, ProcessorTarget::Cpu | ProcessorTarget::Npu)
            || entries.iter().any(|entry| rules::can_use(entry, probe, options))
            || also(probe)
    }))
}

/// What Python, the command and the loaders do: follows the environment, on `inventory` or else this
/// machine. It also gives the warning that [`select`] would log.
#[cfg(all(feature = "config", feature = "runtime"))]
pub(crate) fn select_in(
    request: &Request,
    inventory: Option<&Inventory>,
    options: SelectOptions,
) -> Result<(Selection, Option<String>)> {
    let options = options.with_environment()?;
    let selection = match inventory {
        Some(inventory) => select_quietly(request, inventory, &options),
        None => select_quietly(request, &discover_for(request, &options, |_| false)?, &options),
    }?;
    let warning = fallback_warning(&selection, &options);
    Ok((selection, warning))
}

//! Choosing a device, and saying why.

mod names;
mod options;
mod request;
mod rules;
mod selection;
mod size;
mod stored;

#[cfg(feature = "cli")]
pub(crate) use self::names::check_names;
pub use self::options::SelectOptions;
pub use self::request::Request;
pub use self::rules::select;
pub use self::selection::{Candidate, Reason, ReasonKind, Selection};
pub use self::size::MemorySize;
#[cfg(feature = "config")]
pub(crate) use self::{
    options::parse_backends,
    request::{NamesVisitor, lenient_device},
};
use crate::discover::discover_only;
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
    select_in(request, None, options.clone())
}

/// What Python and the command do: follows the environment, on `inventory` or else this machine.
pub(crate) fn select_in(
    request: &Request,
    inventory: Option<&Inventory>,
    options: SelectOptions,
) -> Result<Selection> {
    let options = options.with_environment()?;
    if let Some(inventory) = inventory {
        return select(request, inventory, &options);
    }
    let overridden = options.overridden(request)?;
    let entries = &overridden.as_ref().unwrap_or(request).0;
    // NPUs cost one folder to list, and their names decide what is a typo.
    let inventory = discover_only(|probe| {
        matches!(probe.target, ProcessorTarget::Cpu | ProcessorTarget::Npu)
            || entries.iter().any(|entry| rules::can_use(entry, probe, &options))
    });
    select(request, &inventory, &options)
}

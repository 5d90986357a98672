//! Telling a typo from the name of a back end.

use super::options::BUILTIN;
use super::request::Entry;
use super::{Request, SelectOptions};
use crate::error::bail;
use crate::hardware::discover::NPU_BACKENDS;
use crate::text::{Quoted, nearest};
use crate::{
    Device, DeviceType, Inventory, NativeRuntimeBackendKind as Backend, ProcessorTarget, Result,
};

/// `extra` are the names that are not back ends, but can stand where `backend` does.
fn check(backend: &Backend, extra: &[&str], inventory: &Inventory) -> Result<()> {
    let listed = inventory.devices().iter().map(|info| info.backend.as_str());
    let usual = ["cpu", "cuda", "rocm", "metal", "vulkan"];
    let known =
        extra.iter().copied().chain(usual).chain(listed).chain(NPU_BACKENDS.map(|row| row.1));
    let known: Vec<_> = known.chain(DeviceType::names().map(|name| -> &str { name })).collect();
    let name = backend.as_str();
    if known.contains(&name) {
        return Ok(());
    }
    if name.parse::<ProcessorTarget>().is_ok() {
        bail!(
            InvalidArgument,
            "{} is a request, not a back end; list back ends, or write all",
            Quoted(name)
        );
    }
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let indexed = format!("{}:{}", stem.trim_end_matches(['-', '_']), &name[stem.len()..]);
    match indexed.parse::<Device>().ok().map(|_| indexed.as_str()).or_else(|| nearest(name, known))
    {
        Some(meant) => {
            bail!(InvalidArgument, "unknown name {}; did you mean {}?", Quoted(name), Quoted(meant))
        }
        None => {
            let examples = [extra, &usual].concat().join(", ");
            bail!(InvalidArgument, "unknown name {}; the usual ones are {examples}", Quoted(name))
        }
    }
}

/// Refuses any name that neither we nor the inventory know, even in an entry that would not be
/// reached: `cdua,cpu` must not quietly mean the CPU.
pub(crate) fn check_names(
    request: &Request,
    options: &SelectOptions,
    inventory: &Inventory,
) -> Result<()> {
    for entry in &request.0 {
        if let Entry::Backend(backend) = entry {
            check(backend, &["auto", "gpu", "tpu", "npu"], inventory)?;
        }
    }
    let mut backends = options.backends.iter().flatten();
    backends
        .try_for_each(|backend| check(backend, &["all", BUILTIN], inventory))
        .map_err(|e| e.within("backends"))
}

//! Finding the keys of a `device_map` that match no tensor.

use std::collections::{HashMap, HashSet};

use crate::error::bail;
use crate::module_names::{meant_module, module_prefixes, respell_module};
use crate::text::Quoted;
use crate::{DeviceConfig, Placement, Result};

/// More than this many are only counted.
const MOST_WARNINGS: usize = 8;
/// Respelling a key reads every module's name, so only this many are respelt.
const MOST_RESPELT: usize = 32;

/// Judges each key that matches none of `tensors`. `placed` has each tensor that is being placed,
/// with the entry of the map that it falls under.
///
/// Such a key is an error if it may have been meant for one of those: if that has no entry, or goes
/// elsewhere by an entry around the key or around its right spelling, such as `""`. Any other gets a warning, since transformers'
/// maps list modules that have no tensors.
pub(crate) fn check_keys<'a>(
    config: &DeviceConfig,
    tensors: impl Iterator<Item = &'a str>,
    placed: impl Iterator<Item = (&'a str, Option<(&'a str, Placement)>)>,
) -> Result<Vec<String>> {
    let mut keys: Vec<_> = config.device_map().filter(|(key, _)| !key.is_empty()).collect();
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    let modules: HashSet<_> = tensors.flat_map(module_prefixes).collect();
    keys.retain(|(key, _)| !modules.contains(key));
    let describe = |key: &str| {
        let advice = respell_module(key, &modules);
        format!("device_map lists {}, which matches no tensor{advice}", Quoted(key))
    };
    let mut entries = HashMap::new();
    for (tensor, entry) in placed {
        let (module, placement) = entry.map_or(("", None), |(module, to)| (module, Some(to)));
        entries.entry(module).or_insert((tensor, placement));
    }
    for (position, &(key, placement)) in keys.iter().enumerate() {
        let meant = (position < MOST_RESPELT).then(|| meant_module(key, &modules)).flatten();
        let meant = meant.filter(|meant| config.device_map().all(|(listed, _)| listed != *meant));
        let around = module_prefixes(key).chain(meant.into_iter().flat_map(module_prefixes));
        let mut around = around.filter_map(|module| entries.get(module));
        if let Some((tensor, _)) = around.find(|(_, instead)| *instead != Some(placement)) {
            let tensor = Quoted(tensor);
            bail!(InvalidArgument, "{tensor} has no entry of its own, and {}", describe(key));
        }
    }
    let mut warnings: Vec<_> = keys.iter().take(MOST_WARNINGS).map(|key| describe(key.0)).collect();
    if keys.len() > MOST_WARNINGS {
        warnings.push(format!(
            "{} more keys of device_map match no tensor",
            keys.len() - MOST_WARNINGS
        ));
    }
    Ok(warnings)
}

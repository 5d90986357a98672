//! Finding the keys of a `device_map` that match no tensor.

use std::collections::HashSet;

use crate::DeviceConfig;
use crate::text::{Quoted, module_prefixes, nearest};

/// More than this many are only counted.
const MOST_WARNINGS: usize = 8;

/// What `key` was probably meant to be.
fn respell<'a>(key: &str, modules: &HashSet<&'a str>) -> Option<&'a str> {
    // transformers' names can have a prefix that the file's lack, or the other way round.
    let shorter = key.match_indices('.').find_map(|(at, _)| modules.get(&key[at + 1..]));
    let ending = format!(".{key}");
    let longer =
        || modules.iter().filter(|own| own.ends_with(&ending)).min_by_key(|own| (own.len(), **own));
    shorter.or_else(longer).copied().or_else(|| {
        // Another block's number is no misspelling.
        let digits = |name: &str| name.chars().filter(char::is_ascii_digit).collect::<String>();
        let wanted = digits(key);
        let mut alike: Vec<_> =
            modules.iter().copied().filter(|own| digits(own) == wanted).collect();
        alike.sort_unstable();
        nearest(key, alike)
    })
}

/// A warning for each key that `is_judged`, and matches none of these tensors.
pub(crate) fn unmatched<'a>(
    config: &DeviceConfig,
    tensors: impl Iterator<Item = &'a str>,
    is_judged: impl Fn(&str) -> bool,
) -> Vec<String> {
    let keys = config.device_map().map(|(key, _)| key);
    let mut keys: Vec<_> = keys.filter(|key| !key.is_empty() && is_judged(key)).collect();
    if keys.is_empty() {
        return Vec::new();
    }
    let modules: HashSet<_> = tensors.flat_map(module_prefixes).collect();
    keys.retain(|key| !modules.contains(key));
    let warn = |key: &&str| {
        let advice = match respell(key, &modules) {
            _ if key.ends_with("lm_head") => {
                "; a head that is tied to the embedding goes with that".into()
            }
            Some(meant) => format!("; did you mean {}?", Quoted(meant)),
            None => String::new(),
        };
        format!("device_map lists {}, which matches no tensor{advice}", Quoted(key))
    };
    let mut warnings: Vec<_> = keys.iter().take(MOST_WARNINGS).map(warn).collect();
    if keys.len() > MOST_WARNINGS {
        warnings.push(format!(
            "{} more keys of device_map match no tensor",
            keys.len() - MOST_WARNINGS
        ));
    }
    warnings
}

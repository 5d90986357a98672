//! The dotted names of a model's modules and tensors.

#[cfg(feature = "runtime")]
use {
    crate::text::{Quoted, nearest},
    std::collections::HashSet,
};

/// The longest module name. In a config each repeats those of the tables around it, so a long one
/// could multiply a file's size.
pub(crate) const MAX_NAME_BYTES: usize = 1024;

/// The modules that hold a tensor, innermost first: its own name, each start of that which ends at
/// a dot, and `""`. Those too long to be in a `device_map` are left out.
pub(crate) fn module_prefixes(name: &str) -> impl Iterator<Item = &str> {
    let ends = [name.len()].into_iter().chain(name.rmatch_indices('.').map(|(at, _)| at));
    ends.chain([0]).filter(|&end| end <= MAX_NAME_BYTES).map(|end| &name[..end])
}

/// The module that a name which is none of `modules` was most likely meant for.
#[cfg(feature = "runtime")]
pub(crate) fn meant_module<'a>(name: &str, modules: &HashSet<&'a str>) -> Option<&'a str> {
    if name.ends_with("lm_head") {
        return None;
    }
    // transformers' names can have a prefix that the file's lack, or the other way round.
    let shorter = name.match_indices('.').take(8).find_map(|(at, _)| modules.get(&name[at + 1..]));
    let ending = format!(".{name}");
    let longer = || {
        let fitting = modules.iter().filter(|module| module.ends_with(&ending));
        fitting.min_by_key(|module| (module.len(), **module))
    };
    shorter.or_else(longer).copied().or_else(|| {
        // Another block's number is no misspelling.
        let digits = |name: &str| name.chars().filter(char::is_ascii_digit).collect::<String>();
        let wanted = digits(name);
        let mut alike: Vec<_> =
            modules.iter().copied().filter(|module| digits(module) == wanted).collect();
        alike.sort_unstable();
        nearest(name, alike)
    })
}

/// Advice for a name that is none of these modules: "; did you mean ...?", or nothing.
#[cfg(feature = "runtime")]
pub(crate) fn respell_module(name: &str, modules: &HashSet<&str>) -> String {
    match meant_module(name, modules) {
        Some(meant) => format!("; did you mean {}?", Quoted(meant)),
        None if name.ends_with("lm_head") => {
            "; a head that is tied to the embedding goes with that".into()
        }
        None => String::new(),
    }
}

//! Choosing which of a checkpoint's tensors to load.

use std::collections::HashSet;

use super::scales::{is_scale_of, may_be_scale, split_name};
use crate::module_names::module_prefixes;

/// The modules that `only` names, or all.
#[derive(Default)]
pub(super) struct Filter<'a> {
    only: Option<HashSet<&'a str>>,
    /// The modules around those. A name in `only` may be a weight's, whose scales lie beside it.
    parents: HashSet<&'a str>,
    /// Whether only the tensors' names and sizes are wanted, so that a file may end early.
    pub headers_suffice: bool,
}

impl<'a> Filter<'a> {
    /// `needs_scales` says whether the load casts, and so applies scales.
    pub fn new(only: Option<&'a [String]>, needs_scales: bool, headers_suffice: bool) -> Self {
        let names = || only.into_iter().flatten().map(String::as_str);
        let parents = names().filter(|_| needs_scales).map(|name| split_name(name).0).collect();
        Self { only: only.map(|_| names().collect()), parents, headers_suffice }
    }

    /// Whether the caller has asked for a tensor.
    pub fn lists(&self, name: &str) -> bool {
        let has_it = |only: &HashSet<&str>| module_prefixes(name).any(|name| only.contains(name));
        self.only.as_ref().is_none_or(has_it)
    }

    /// Whether a tensor may be needed: it is asked for, or may be the scale of one that is.
    pub fn admits(&self, name: &str) -> bool {
        let (module, leaf) = split_name(name);
        // A model's own `logit_scale` lies beside every module at the top, and is no weight's.
        let is_of_listed = || self.only.iter().flatten().any(|weight| is_scale_of(weight, leaf));
        let may_scale =
            may_be_scale(leaf) && (!module.is_empty() || leaf.contains("weight") || is_of_listed());
        self.lists(name) || (may_scale && self.parents.contains(module))
    }
}

//! Choosing which of a checkpoint's tensors to load.

use std::collections::HashSet;

use crate::text::module_prefixes;

/// The modules that `only` names, or all.
pub(super) struct Filter<'a>(Option<HashSet<&'a str>>);

impl<'a> Filter<'a> {
    pub fn new(only: Option<&'a [String]>) -> Self {
        Self(only.map(|names| names.iter().map(String::as_str).collect()))
    }

    pub fn admits(&self, name: &str) -> bool {
        let lists_it =
            |modules: &HashSet<&str>| module_prefixes(name).any(|own| modules.contains(own));
        self.0.as_ref().is_none_or(lists_it)
    }

    /// The modules that have none of these tensors, in alphabetical order.
    pub fn unmatched<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<&'a str> {
        let Some(mut left) = self.0.clone() else {
            return Vec::new();
        };
        for module in names.flat_map(module_prefixes) {
            left.remove(module);
        }
        let mut left = Vec::from_iter(left);
        left.sort_unstable();
        left
    }
}

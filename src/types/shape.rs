//! The limit on a shape's axes, and how a shape is shown.

use std::fmt;

/// `kMaxDims` in the C++ headers.
pub(crate) const MAX_DIMS: usize = 16;

/// Shows a shape as Python does.
pub(crate) struct Tuple<'a, T>(pub &'a [T]);

impl<T: fmt::Display> fmt::Display for Tuple<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.0.iter().take(MAX_DIMS).map(T::to_string).collect();
        let end = match self.0.len() {
            1 => ",",
            0..=MAX_DIMS => "",
            _ => ", ...",
        };
        write!(f, "({}{end})", items.join(", "))
    }
}

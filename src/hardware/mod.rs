//! What the machine has, and which of it to use.

pub(crate) mod discover;
pub(crate) mod select;

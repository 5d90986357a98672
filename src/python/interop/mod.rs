//! Exchanging arrays with other libraries.

pub(super) mod capsule;
pub(super) mod export;
pub(super) mod import;
pub(super) mod lender;
pub(super) mod numpy;
mod table;
pub(super) mod torch;

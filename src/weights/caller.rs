//! How a load talks to the program that asked for it.

use crate::Result;

/// An error from either method ends the load.
pub(crate) trait Caller {
    /// Reports something wrong that the load can go on without.
    fn warn(&mut self, message: &str) -> Result<()>;

    /// Called between the steps of a load, none of which is long.
    fn check_interrupt(&mut self) -> Result<()>;
}

/// A Rust program, which gets warnings as `log` records and handles signals by itself.
pub(super) struct RustCaller;

impl Caller for RustCaller {
    fn warn(&mut self, message: &str) -> Result<()> {
        log::warn!("{message}");
        Ok(())
    }

    fn check_interrupt(&mut self) -> Result<()> {
        Ok(())
    }
}

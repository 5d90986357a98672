//! Limits that both configs and the runtime enforce.

use crate::Result;
use crate::error::bail;

pub(crate) const MAX_THREADS: usize = 1024;

pub(crate) fn check_threads(threads: usize) -> Result<()> {
    if !(1..=MAX_THREADS).contains(&threads) {
        bail!(InvalidArgument, "cannot use {threads} threads; the range is 1 to {MAX_THREADS}");
    }
    Ok(())
}

//! Forks, which a GPU driver's threads and connections do not survive.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::error::bail;
use crate::{Result, system};

static FORKED: AtomicBool = AtomicBool::new(false);

/// Call this before starting any device.
pub(super) fn watch_forks() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    if !WATCHING.load(SeqCst) {
        // Having it twice is harmless.
        system::at_fork(None, None, in_child);
        WATCHING.store(true, SeqCst);
    }
}

pub(super) fn refuse_after_fork() -> Result<()> {
    if FORKED.load(Relaxed) {
        bail!(
            Unavailable,
            "a GPU was started before this process was forked; use the spawn start method, or fork first"
        );
    }
    Ok(())
}

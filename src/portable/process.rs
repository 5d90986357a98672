//! Forks and exits. A GPU driver's threads and connections do not survive the first, and must be
//! idle before the second.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::Result;
use crate::error::bail;

static FORKED: AtomicBool = AtomicBool::new(false);

/// Call this before starting any device.
pub(super) fn watch_forks() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKED.store(true, Relaxed);
    }
    if !WATCHING.load(SeqCst) {
        // SAFETY: the handler takes no arguments and does not unwind. Having it twice is harmless.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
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

/// Runs `handler` when the process exits, before every handler that was registered earlier.
pub(super) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: any such function may be registered.
    unsafe { libc::atexit(handler) };
}

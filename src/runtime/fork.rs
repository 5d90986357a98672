//! Keeping the runtime usable in a child of `fork`, which inherits its locks but not its threads.

use std::cell::Cell;
use std::sync::MutexGuard;

use super::{memory, pool};

thread_local! {
    /// The lock that the forking thread holds, so that the child gets what it guards in one piece.
    static HELD: Cell<Option<MutexGuard<'static, memory::Cache>>> = const { Cell::new(None) };
}

/// Runs once, at load time. First use would be too late: a fork that another thread has already
/// begun skips new handlers.
pub(crate) fn watch_forks() {
    // SAFETY: the handlers take no arguments and don't unwind.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

extern "C" fn before() {
    // This fails only on a thread that forks from a thread-local's destructor.
    let _ = HELD.try_with(|held| held.set(Some(memory::lock_cache())));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(Cell::take);
}

extern "C" fn in_child() {
    in_parent();
    pool::forget();
}

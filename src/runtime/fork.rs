//! Keeping the runtime usable in a child of `fork`, which inherits its locks but not its threads.

use std::cell::Cell;
use std::sync::MutexGuard;

use super::{cache, pool};
use crate::system;

thread_local! {
    /// The lock that the forking thread holds, so that the child gets what it guards in one piece.
    static HELD: Cell<Option<MutexGuard<'static, cache::Cache>>> = const { Cell::new(None) };
}

// First use would be too late: a fork that another thread has already begun skips new handlers.
system::at_load!(watch_forks);

extern "C" fn watch_forks() {
    system::at_fork(Some(before), Some(in_parent), in_child);
}

extern "C" fn before() {
    // This fails only on a thread that forks from a thread-local's destructor.
    let _ = HELD.try_with(|held| held.set(Some(cache::lock())));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(Cell::take);
}

extern "C" fn in_child() {
    in_parent();
    pool::forget();
}

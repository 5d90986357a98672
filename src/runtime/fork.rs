//! Keeping the runtime usable in a child of `fork`, which inherits its locks but not its threads.

use std::cell::Cell;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{memory, pool};

thread_local! {
    /// The lock that the forking thread holds, so that the child gets what it guards in one piece.
    static HELD: Cell<Option<MutexGuard<'static, memory::Cache>>> = const { Cell::new(None) };
}

/// Call before taking a lock or starting a thread.
pub(super) fn prepare() {
    // Not a `Once`, which a fork could itself leave locked. The handlers can run twice.
    static REGISTERED: AtomicBool = AtomicBool::new(false);
    if !REGISTERED.load(Ordering::Acquire) {
        // SAFETY: the handlers take no arguments and don't unwind.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        REGISTERED.store(true, Ordering::Release);
    }
}

extern "C" fn before() {
    // This fails only on a thread that forks from a thread-local's destructor.
    let _ = HELD.try_with(|held| held.set(held.take().or_else(|| Some(memory::lock_cache()))));
}

extern "C" fn in_parent() {
    let _ = HELD.try_with(Cell::take);
}

extern "C" fn in_child() {
    in_parent();
    pool::forget();
}

//! Keeping the runtime usable in a child of `fork`, which inherits its locks but not its threads.

use std::cell::Cell;
use std::sync::MutexGuard;

use super::{cache, pool};

thread_local! {
    /// The lock that the forking thread holds, so that the child gets what it guards in one piece.
    static HELD: Cell<Option<MutexGuard<'static, cache::Cache>>> = const { Cell::new(None) };
}

/// The loader calls each function in this section when it loads the program or library. First use
/// would be too late: a fork that another thread has already begun skips new handlers.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static AT_LOAD: extern "C" fn() = watch_forks;

extern "C" fn watch_forks() {
    // SAFETY: the handlers take no arguments and don't unwind.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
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

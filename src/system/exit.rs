//! Holding up the process's exit while another thread is inside a GPU's driver.
//!
//! A driver registers exit handlers as it loads and compiles. They would run before any of ours, and
//! take the driver apart under that thread. Only the exiting thread's own destructors run earlier.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use super::{at_fork, at_load, is_main_thread};

/// A driver that is stuck must not keep the process for ever.
const PATIENCE: Duration = Duration::from_secs(15);

static INSIDE: AtomicUsize = AtomicUsize::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);

/// An exit from the main thread waits while one of these is alive.
pub(crate) struct InDriver(());

impl InDriver {
    pub fn enter() -> Result<Self, &'static str> {
        INSIDE.fetch_add(1, SeqCst);
        let inside = Self(());
        if EXITING.load(SeqCst) { Err("the process is exiting") } else { Ok(inside) }
    }
}

impl Drop for InDriver {
    fn drop(&mut self) {
        INSIDE.fetch_sub(1, SeqCst);
    }
}

struct WaitAtExit;

impl Drop for WaitAtExit {
    fn drop(&mut self) {
        EXITING.store(true, SeqCst);
        let start = Instant::now();
        while INSIDE.load(SeqCst) > 0 && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

at_load!(watch_exit);

extern "C" fn watch_exit() {
    thread_local!(static WATCHER: WaitAtExit = const { WaitAtExit });
    extern "C" fn in_child() {
        INSIDE.store(0, SeqCst);
    }
    // The end of any other thread is not the end of the process.
    if is_main_thread() {
        WATCHER.with(|_| ());
        at_fork(None, None, in_child);
    }
}

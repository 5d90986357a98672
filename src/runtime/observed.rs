//! Whether this thread's ops are being recorded or timed. An op pays one read of a flag for that.

use std::cell::Cell;

use crate::Result;
use crate::error::bail;

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Observer {
    Recorder = 1,
    Profiler = 2,
}

thread_local! {
    static ACTIVE: Cell<u8> = const { Cell::new(0) };
}

impl Observer {
    #[inline]
    pub fn is_any_active() -> bool {
        ACTIVE.get() != 0
    }

    #[inline]
    pub fn is_active(self) -> bool {
        ACTIVE.get() & self as u8 != 0
    }

    pub fn set_active(self, active: bool) {
        ACTIVE.set(ACTIVE.get() & !(self as u8) | if active { self as u8 } else { 0 });
    }
}

/// Runs `action` unseen by the recorder. That is for work whose result is the same in every call.
pub(crate) fn unrecorded<T>(action: impl FnOnce() -> T) -> T {
    struct Resume(bool);

    impl Drop for Resume {
        fn drop(&mut self) {
            Observer::Recorder.set_active(self.0);
        }
    }

    let _resume = Resume(Observer::Recorder.is_active());
    Observer::Recorder.set_active(false);
    action()
}

/// Call this before a tensor's values reach the program.
#[inline]
pub(crate) fn check_can_read() -> Result<()> {
    if Observer::Recorder.is_active() {
        bail!(
            InvalidArgument,
            "a recorded function cannot read or export a tensor, since its replays would use the values of \
            this call; return the tensor and read it outside, or choose between values with where"
        );
    }
    Ok(())
}

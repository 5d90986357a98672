//! What a kernel gets for one call, and the calls that it makes back into Rust.

use std::fmt;
use std::panic::RefUnwindSafe;

use super::{ErrorKind, Job, Location, kind_for_cpp};
use crate::layout_checks::assert_layout;
use crate::{Device, Result};

/// What the Rust runtime does for a kernel. The threads of a kernel may all call it at once.
pub(crate) trait Services: Sync + RefUnwindSafe {
    /// Runs each task of `job` once, on at most `threads` threads.
    fn run_job(&self, job: &Job, tasks: usize, threads: usize);

    /// Memory on the kernel's device that lasts until the kernel's work is done.
    fn scratch(&self, count: i64, itemsize: i64) -> Result<Location>;
}

/// What a custom op's body is lent: `anydevice::Context` of `anydevice/context.h`, as a cxx extern
/// type. It is for C++ to use.
#[repr(C)]
pub struct Context {
    stream: usize,
    image: *const u8,
    image_bytes: usize,
    threads: i32,
    device: Device,
    /// A reference in all but name, since this public type can have no lifetime. C++ doesn't see it.
    services: *const dyn Services,
}

assert_layout!(Context = "anydevice::Context", {
    stream = "stream_" at 0,
    image = "image_" at 8,
    image_bytes = "image_bytes_" at 16,
    threads = "threads_" at 24,
    device = "device_" at 28,
});

impl Context {
    /// Calls `kernel` with a context. `image` is the GPU program of a custom op, in which
    /// `Context::launch` finds its kernels; built-in ops have none.
    #[inline]
    pub(crate) fn with<T>(
        device: Device,
        stream: usize,
        threads: i32,
        image: &'static [u8],
        services: &(dyn Services + 'static),
        kernel: impl FnOnce(&Self) -> T,
    ) -> T {
        let (image, image_bytes) = (image.as_ptr(), image.len());
        kernel(&Self { stream, image, image_bytes, threads, device, services })
    }

    pub(crate) fn device(&self) -> Device {
        self.device
    }

    fn services(&self) -> &dyn Services {
        // SAFETY: a context exists only inside `with`, which borrows the services throughout.
        unsafe { &*self.services }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({})", self.device)
    }
}

pub(super) fn run_job(context: &Context, job: &Job, tasks: usize) {
    context.services().run_job(job, tasks, context.threads as usize);
}

/// An error crosses to C++ as text alone, so its kind goes in `kind`.
pub(super) fn lend_scratch(
    context: &Context,
    count: i64,
    itemsize: i64,
    kind: &mut ErrorKind,
) -> Result<Location> {
    context.services().scratch(count, itemsize).inspect_err(|error| *kind = kind_for_cpp(error))
}

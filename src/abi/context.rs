//! What a kernel gets for one call, and the calls that it makes back into the runtime.

use std::ffi::{c_char, c_void};
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Mutex, PoisonError};
use std::{fmt, ptr};

use super::report::Reporter;
use super::view::Location;
use crate::layout_checks::assert_layout;
use crate::{Device, Result};

/// `anydevice::Grid` of `anydevice/context.h`.
#[repr(C)]
pub(crate) struct Grid {
    pub blocks: i64,
    pub threads: i32,
    pub shared_bytes: i32,
}

assert_layout!(Grid = "anydevice::Grid", size 16, {
    blocks = "blocks" at 0,
    threads = "threads" at 8,
    shared_bytes = "shared_bytes" at 12,
});

pub(crate) type RunTask = unsafe extern "C" fn(job: *const c_void, task: i64, worker: i32);

/// What the runtime does for a kernel. The threads of a kernel may all call these at once.
#[repr(C)]
pub(crate) struct Services {
    /// Runs each task once. Those that run together have different workers.
    pub run_tasks: unsafe extern "C" fn(&Context, count: i64, job: *const c_void, RunTask),
    /// Finds memory on the kernel's device that lasts until the kernel's work is done.
    pub scratch:
        unsafe extern "C" fn(&Context, count: i64, itemsize: i64, &mut Location, &Reporter),
    /// Starts a kernel of a custom op's GPU program.
    pub launch: unsafe extern "C" fn(
        &Context,
        name: *const c_char,
        &Grid,
        arguments: *const u8,
        bytes: usize,
        &Reporter,
    ),
}

assert_layout!(Services = "anydevice::detail::Services", size 24, {
    run_tasks = "run_tasks" at 0,
    scratch = "scratch" at 8,
    launch = "launch" at 16,
});

/// What a custom op's body is lent: threads, scratch memory and a stream. It is `anydevice::Context` of
/// `anydevice/context.h`, and with the `cxx` feature a bridge can name it as an extern type.
///
/// ```
/// # #[cfg(feature = "runtime")] {
/// use anydevice::ops::{Context, Output, TensorView};
/// use anydevice::{DType, Result, Tensor};
///
/// anydevice::custom_op! {
///     fn squares(count: i32) -> (out);
///     check = |count: i32| Ok([Output::new([count.max(0) as usize], DType::Int64).contiguous()]);
///     // SAFETY: the body writes each element of a contiguous int64 vector.
///     unsafe { cpu: rust(write_squares) }
/// }
///
/// unsafe fn write_squares(context: &Context, _count: i32, out: &TensorView) -> Result<()> {
///     context.parallel_for(out.numel(), 1024, |range| {
///         range.for_each(|i| unsafe { out.data::<i64>().add(i).write((i * i) as i64) });
///     });
///     Ok(())
/// }
///
/// assert_eq!(squares(4)?.to_vec::<i64>()?, [0, 1, 4, 9]);
/// # }
/// # Ok::<(), anydevice::Error>(())
/// ```
#[repr(C)]
pub struct Context {
    pub(crate) stream: usize,
    pub(crate) services: &'static Services,
    /// What the services know of this call. Only they read it.
    pub(crate) call: *const c_void,
    pub(crate) threads: i32,
    pub(crate) device: Device,
}

assert_layout!(Context = "anydevice::Context", size 32, {
    stream = "stream_" at 0,
    services = "services_" at 8,
    call = "call_" at 16,
    threads = "threads_" at 24,
    device = "device_" at 28,
});

// SAFETY: it never changes, and any thread may call the services.
unsafe impl Sync for Context {}

unsafe extern "C" {
    /// `Context::parallel_tasks`, which gives each thread the caller's float mode. It is in
    /// cpp/api/context.cpp.
    fn anydevice_parallel_tasks(context: &Context, count: i64, job: *const c_void, run: RunTask);
}

impl Context {
    /// The device of the op's tensors. On CUDA its context is current.
    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    /// The stream that the work must go on, as the device's driver knows it. Null on the CPU.
    #[inline]
    pub fn stream(&self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.stream)
    }

    /// Calls `body` on pieces of `0..count` that are `grain` long, the last one aside, on anydevice's
    /// threads. The pieces don't depend on the number of threads. If one panics, this panics once the
    /// others have ended.
    pub fn parallel_for(&self, count: usize, grain: usize, body: impl Fn(Range<usize>) + Sync) {
        unsafe extern "C" fn run(job: *const c_void, task: i64, _worker: i32) {
            // SAFETY: the job is the reference below, which outlives the tasks.
            unsafe { (*job.cast::<&(dyn Fn(usize) + Sync)>())(task as usize) }
        }
        // The number of tasks must fit an i64.
        let (grain, caught) = (grain.max(1 + (count >> 62)), Mutex::new(None));
        let task: &(dyn Fn(usize) + Sync) = &|task| {
            let piece = task * grain..count.min((task * grain).saturating_add(grain));
            if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| body(piece))) {
                caught.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(panic);
            }
        };
        let job = ptr::from_ref(&task).cast();
        // SAFETY: `run` takes this job, from any thread, and does not unwind.
        unsafe { anydevice_parallel_tasks(self, count.div_ceil(grain) as i64, job, run) };
        if let Some(panic) = caught.into_inner().unwrap_or_else(PoisonError::into_inner) {
            panic::resume_unwind(panic);
        }
    }

    /// Uninitialised memory on the device for `count` of `T`, aligned to 64 bytes. It lasts until this
    /// call's work is done.
    ///
    /// # Errors
    ///
    /// If the device or its budget has no room.
    pub fn scratch<T>(&self, count: usize) -> Result<*mut T> {
        let (count, mut memory) = (count.try_into().unwrap_or(i64::MAX), Location::NULL);
        Reporter::collect(|reporter| {
            // SAFETY: they are this context's services.
            unsafe {
                (self.services.scratch)(self, count, size_of::<T>() as i64, &mut memory, reporter)
            }
        })?;
        Ok(memory.address().cast())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Context({})", self.device)
    }
}

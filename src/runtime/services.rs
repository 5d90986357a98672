//! The threads, scratch memory and launches behind a kernel's [`Context`].

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::streams::Stream;
use super::{memory, pool};
use crate::abi::{Context, Grid, Location, Reporter, RunTask, Services};
use crate::error::bail;
use crate::{Device, Result, bridge};

static SERVICES: Services = Services { run_tasks, scratch, launch };

/// What the services know of one call.
struct Call<'a> {
    /// A custom op's GPU program. Built-in ops have none.
    image: &'static [u8],
    /// Gives so many bytes of scratch memory.
    scratch: &'a (dyn Fn(usize) -> Result<Location> + Sync),
}

fn call_of(context: &Context) -> &Call<'_> {
    // SAFETY: a context with these services exists only inside `with_scratch_from`, as its call does.
    unsafe { &*context.call.cast() }
}

unsafe extern "C" fn run_tasks(context: &Context, count: i64, job: *const c_void, run: RunTask) {
    let job = job.expose_provenance();
    pool::run(count as usize, context.threads as usize, &|task, worker| {
        // SAFETY: the pool runs each task once, and never gives one worker number to two threads.
        unsafe { run(ptr::with_exposed_provenance(job), task as i64, worker as i32) }
    });
}

extern "C" fn scratch(
    context: &Context,
    count: i64,
    itemsize: i64,
    memory: &mut Location,
    reporter: &Reporter,
) {
    reporter.guard("the allocator", || {
        if count < 0 {
            bail!(InvalidArgument, "cannot allocate {count} scratch elements");
        }
        let Some(Ok(bytes)) = count.checked_mul(itemsize).map(usize::try_from) else {
            bail!(OutOfMemory, "cannot allocate {count} scratch elements of {itemsize} bytes");
        };
        *memory = (call_of(context).scratch)(bytes)?;
        Ok(())
    });
}

unsafe extern "C" fn launch(
    context: &Context,
    name: *const c_char,
    grid: &Grid,
    arguments: *const u8,
    bytes: usize,
    reporter: &Reporter,
) {
    let image = call_of(context).image;
    // SAFETY: the author of the op vouches for the name and the arguments.
    let start = || Ok(unsafe { bridge::launch(context, image, name, grid, arguments, bytes) }?);
    reporter.guard("the launch", start);
}

/// Calls `kernel` with a context for an open device. `image` is the GPU program of a custom op, in which
/// `Context::launch` finds its kernels.
#[inline]
pub(crate) fn with_context<T>(
    device: Device,
    stream: Stream,
    image: &'static [u8],
    kernel: impl FnOnce(&Context) -> T,
) -> T {
    // A buffer is freed after the work on its stream.
    let allocate = move |bytes| {
        memory::allocate(device, bytes, stream).map(|buffer| (buffer.location(), buffer))
    };
    with_scratch_from(allocate, device, stream, image, kernel)
}

/// As [`with_context`], with scratch memory from `allocate`. That gives the memory's place, and what
/// keeps it until the kernel returns.
#[inline]
pub(crate) fn with_scratch_from<T, Keeper: Send>(
    allocate: impl Fn(usize) -> Result<(Location, Keeper)> + Sync,
    device: Device,
    stream: Stream,
    image: &'static [u8],
    kernel: impl FnOnce(&Context) -> T,
) -> T {
    let kept = Mutex::new(SmallVec::<[Keeper; 2]>::new());
    let scratch = |bytes| {
        let (location, keeper) = allocate(bytes)?;
        kept.lock().unwrap_or_else(PoisonError::into_inner).push(keeper);
        Ok(location)
    };
    let call = Call { image, scratch: &scratch };
    // The count is at most 1024.
    let threads = pool::get_num_threads() as i32;
    let (stream, call) = (stream.handle(), ptr::from_ref(&call).cast());
    kernel(&Context { stream, services: &SERVICES, call, threads, device })
}

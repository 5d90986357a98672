//! The threads and scratch memory behind a kernel's [`Context`].

use std::panic::RefUnwindSafe;
use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::streams::Stream;
use super::{memory, pool};
use crate::bridge::{Context, Job, Location, Services};
use crate::error::bail;
use crate::{Device, Result};

/// Gives a call so many bytes of scratch memory: their place, and what keeps them.
pub(crate) trait Allocate<Keeper>:
    Fn(usize) -> Result<(Location, Keeper)> + Sync + RefUnwindSafe
{
}
impl<Keeper, F: Fn(usize) -> Result<(Location, Keeper)> + Sync + RefUnwindSafe> Allocate<Keeper>
    for F
{
}

struct CallServices<A, Keeper> {
    allocate: A,
    /// These are dropped when the call returns.
    scratch: Mutex<SmallVec<[Keeper; 2]>>,
}

impl<A: Allocate<Keeper>, Keeper: Send> Services for CallServices<A, Keeper> {
    fn run_job(&self, job: &Job, tasks: usize, threads: usize) {
        // SAFETY: the pool runs each task once, and never gives one worker number to two threads.
        pool::run(tasks, threads, &|task, worker| unsafe { job.run_task(task, worker) });
    }

    fn scratch(&self, count: i64, itemsize: i64) -> Result<Location> {
        if count < 0 {
            bail!(InvalidArgument, "cannot allocate {count} scratch elements");
        }
        let Some(Ok(bytes)) = count.checked_mul(itemsize).map(usize::try_from) else {
            bail!(OutOfMemory, "cannot allocate {count} scratch elements of {itemsize} bytes");
        };
        let (location, keeper) = (self.allocate)(bytes)?;
        self.scratch.lock().unwrap_or_else(PoisonError::into_inner).push(keeper);
        Ok(location)
    }
}

/// Calls `kernel` with a context for an open device. `image` is as for [`Context::with`].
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

/// As [`with_context`], with scratch memory from `allocate`.
#[inline]
pub(crate) fn with_scratch_from<T, Keeper: Send + 'static>(
    allocate: impl Allocate<Keeper> + 'static,
    device: Device,
    stream: Stream,
    image: &'static [u8],
    kernel: impl FnOnce(&Context) -> T,
) -> T {
    let services = CallServices { allocate, scratch: Mutex::default() };
    // The count is at most 1024.
    let threads = pool::get_num_threads() as i32;
    Context::with(device, stream.handle(), threads, image, &services, kernel)
}

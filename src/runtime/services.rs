//! The threads and scratch memory behind a kernel's [`Context`].

use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::buffer::Buffer;
use super::streams::Stream;
use super::{memory, pool};
use crate::bridge::{Context, Job, Location, Services};
use crate::error::bail;
use crate::{Device, Result};

struct CallServices {
    device: Device,
    stream: Stream,
    /// These are freed when the call returns, after the work on its stream.
    scratch: Mutex<SmallVec<[Buffer; 2]>>,
}

impl Services for CallServices {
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
        let buffer = memory::allocate(self.device, bytes, self.stream)?;
        let location = buffer.location();
        self.scratch.lock().unwrap_or_else(PoisonError::into_inner).push(buffer);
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
    let services = CallServices { device, stream, scratch: Mutex::default() };
    // The count is at most 1024.
    let threads = pool::get_num_threads() as i32;
    Context::with(device, stream.handle(), threads, image, &services, kernel)
}

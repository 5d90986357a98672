//! What a kernel is lent for one call.

use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::{Buffer, Stream, get_num_threads, pool};
use crate::bridge::Job;
use crate::error::bail;
use crate::{Device, Result};

/// What a custom op's body is lent: `anydevice::Context` of `anydevice/context.h`, as a cxx extern
/// type. It is for C++ to use.
// The first five fields are the C++ class's.
#[repr(C)]
pub struct Context {
    stream: Stream,
    image: *const u8,
    image_bytes: usize,
    threads: i32,
    device: Device,
    scratch: Mutex<SmallVec<[Buffer; 2]>>,
}

impl Context {
    /// `image` is the PTX or fatbin in which the kernel's launches find their functions.
    #[inline]
    pub(crate) fn new(device: Device, stream: Stream, image: &'static [u8]) -> Self {
        // The count is at most 1024.
        let threads = get_num_threads() as i32;
        Self {
            stream,
            image: image.as_ptr(),
            image_bytes: image.len(),
            threads,
            device,
            scratch: Mutex::default(),
        }
    }

    /// Memory on the device that lasts as long as the context.
    pub(crate) fn lend_scratch(&self, count: i64, itemsize: i64) -> Result<*mut u8> {
        if count < 0 {
            bail!(InvalidArgument, "cannot allocate {count} scratch elements");
        }
        let Some(Ok(bytes)) = count.checked_mul(itemsize).map(usize::try_from) else {
            bail!(OutOfMemory, "cannot allocate {count} scratch elements of {itemsize} bytes");
        };
        let buffer = Buffer::new(self.device, bytes, self.stream)?;
        let data = buffer.data();
        self.scratch.lock().unwrap_or_else(PoisonError::into_inner).push(buffer);
        Ok(data)
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Context({})", self.device)
    }
}

pub(crate) fn run_job(job: &Job, tasks: usize, threads: usize) {
    // SAFETY: the pool runs each task once, and never gives one worker number to two threads.
    pool::run(tasks, threads, &|task, worker| unsafe { job.run_task(task, worker) });
}

//! What a kernel is lent for one call.

use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;

use super::{Buffer, get_num_threads, pool};
use crate::bridge::Job;
use crate::error::bail;
use crate::{Device, Result};

/// The Rust side of `anydevice::Context`, whose fields are the first three here.
#[repr(C)]
pub(crate) struct Context {
    stream: usize,
    threads: i32,
    device: Device,
    scratch: Mutex<SmallVec<[Buffer; 2]>>,
}

impl Context {
    pub(crate) fn new(device: Device) -> Self {
        // The count is at most 1024.
        let threads = get_num_threads() as i32;
        Self { stream: 0, threads, device, scratch: Mutex::default() }
    }
}

pub(crate) fn lend_scratch(context: &Context, count: i64, itemsize: i64) -> Result<*mut u8> {
    let Some(Ok(bytes)) = count.checked_mul(itemsize).map(usize::try_from) else {
        bail!(OutOfMemory, "cannot allocate {count} scratch elements of {itemsize} bytes");
    };
    let buffer = Buffer::new(context.device, bytes)?;
    let data = buffer.data();
    context.scratch.lock().unwrap_or_else(PoisonError::into_inner).push(buffer);
    Ok(data)
}

pub(crate) fn run_job(job: &Job, tasks: usize, threads: usize) {
    // SAFETY: the pool runs each task once, and never gives one worker number to two threads.
    pool::run(tasks, threads, &|task, worker| unsafe { job.run_task(task, worker) });
}

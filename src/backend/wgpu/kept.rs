//! Commands that are made once, with bind groups and parameters of their own, and are queued many times.

use std::cell::RefCell;

use wgpu::{BufferUsages, ComputePipeline};

use super::batch::{Queued, add_params};
use super::command::{Binding, PARAMS_BYTES};
use super::gpu::{self, Gpu};
use super::pool;
use crate::error::bail;
use crate::{Device, Result};

/// A command whose buffers are known only by their handles.
pub(super) enum Wanted<'a> {
    Dispatch {
        pipeline: ComputePipeline,
        bindings: &'a [Binding],
        params: &'a [u8],
        groups: u32,
        work: i64,
    },
    Clear {
        buffer: usize,
    },
}

enum Collected {
    Dispatch {
        pipeline: ComputePipeline,
        bindings: Vec<Binding>,
        params_offset: u32,
        groups: u32,
        work: i64,
    },
    Clear {
        buffer: usize,
    },
}

thread_local! {
    /// The commands so far and their parameters, while this thread collects some.
    static COLLECTED: RefCell<Option<(Vec<Collected>, Vec<u8>)>> = const { RefCell::new(None) };
}

/// Takes the command if this thread is collecting some, and otherwise gives it back.
pub(super) fn unless_collected(wanted: Wanted<'_>) -> Option<Wanted<'_>> {
    COLLECTED.with_borrow_mut(|collected| {
        let Some((commands, all_params)) = collected else { return Some(wanted) };
        commands.push(match wanted {
            Wanted::Dispatch { pipeline, bindings, params, groups, work } => {
                let (bindings, params_offset) = (bindings.to_vec(), add_params(all_params, params));
                Collected::Dispatch { pipeline, bindings, params_offset, groups, work }
            }
            Wanted::Clear { buffer } => Collected::Clear { buffer },
        });
        None
    })
}

pub(crate) struct Commands {
    device: Device,
    /// Each with its work.
    queued: Vec<(Queued, i64)>,
}

impl Commands {
    /// The commands that `give` would have queued on this thread.
    pub fn collect(device: Device, give: impl FnOnce() -> Result<()>) -> Result<Self> {
        COLLECTED.set(Some(Default::default()));
        let given = give();
        let (collected, params) = COLLECTED.take().unwrap_or_default();
        given?;
        Ok(Self { device, queued: gpu::with(device, |gpu| bind(gpu, collected, &params))? })
    }

    /// They go in as few batches as their work allows. A wait that follows submits the last.
    pub fn run(&self, is_awaited: bool) -> Result<()> {
        gpu::with(self.device, |gpu| {
            let mut state = gpu.state();
            self.queued
                .iter()
                .try_for_each(|(command, work)| state.queue(gpu, command.clone(), *work))?;
            if is_awaited { Ok(()) } else { state.submit_if_long(gpu) }
        })
    }
}

fn bind(gpu: &Gpu, collected: Vec<Collected>, params: &[u8]) -> Result<Vec<(Queued, i64)>> {
    let (size, usage) =
        (params.len() as u64 + PARAMS_BYTES, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
    let Some(buffer) = gpu.unless_full(|| pool::create(&gpu.device, size, usage))? else {
        bail!(OutOfMemory, "out of memory for the parameters of a recording");
    };
    let mut state = gpu.state();
    gpu.queue.write_buffer(&buffer, 0, params);
    let bound = collected.into_iter().map(|command| match command {
        Collected::Dispatch { pipeline, bindings, params_offset, groups, work } => {
            let bind_group = state.new_bind_group(gpu, &buffer, &bindings)?;
            Ok((Queued::Dispatch { pipeline, bind_group, params_offset, groups }, work))
        }
        Collected::Clear { buffer } => state.clear_of(buffer),
    });
    bound.collect()
}

impl Drop for Commands {
    fn drop(&mut self) {
        let mut queued = std::mem::take(&mut self.queued);
        drop(gpu::with(self.device, |_| {
            queued.clear();
            Ok(())
        }));
        // After a fork or a fault, the driver must not be called.
        queued.into_iter().for_each(std::mem::forget);
    }
}

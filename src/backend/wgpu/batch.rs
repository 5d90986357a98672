//! Queued work. An op only adds a command to a list, and the list is submitted as one batch when it
//! is long enough or when something waits for it.

use std::collections::VecDeque;
use std::num::NonZero;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use wgpu::{BindGroup, Buffer, BufferUsages, ComputePipeline};

use super::command::{Binding, MOST_BINDINGS, PARAMS_BYTES};
use super::connection::Connection;
use super::kept::{Wanted, unless_collected};
use super::ledger::{Ledger, Receipt};
use super::pipelines::Pipelines;
use super::pool::{self, Pool};
use crate::Result;
use crate::error::bail;
use crate::text::ExactAmount;

/// Longer batches cost the host less for each op, but leave the GPU idle for longer at the start.
const BATCH_COMMANDS: usize = 128;
/// The host waits rather than run further ahead, which bounds the memory of submitted batches.
const BATCHES_IN_FLIGHT: usize = 64;
/// Where one dispatch's parameters may start.
const PARAMS_ALIGNMENT: usize = 256;
/// Every device allows this many workgroups along one axis.
const GRID_WIDTH: u32 = 65_535;
const MOST_BIND_GROUPS: usize = 1 << 14;

#[derive(Clone)]
pub(super) enum Queued {
    Dispatch {
        pipeline: ComputePipeline,
        bind_group: BindGroup,
        params_offset: u32,
        groups: u32,
    },
    Clear(Buffer),
    /// Writes the time to this place of the set.
    Mark(wgpu::QuerySet, u32),
}

#[derive(Default)]
pub(super) struct Counters {
    pub dispatches: u64,
    pub submissions: u64,
    pub waits: u64,
}

/// All of a device that its lock guards.
pub(super) struct State {
    pub pool: Pool,
    pub pipelines: Pipelines,
    pub ledger: Ledger,
    pub counters: Counters,
    /// Roughly how much staging memory uploads have taken since the last submission.
    pub staged_bytes: u64,
    /// The buffer of the last small download. A model reads as much at each step.
    pub readback: Option<Buffer>,
    /// A model binds the same buffers at each step, and making a bind group costs more than the rest
    /// of a dispatch.
    bind_groups: FxHashMap<SmallVec<[Binding; MOST_BINDINGS]>, BindGroup>,
    commands: Vec<Queued>,
    /// How many of those take room among the batch's parameters, as kept dispatches do not.
    params_users: usize,
    /// The parameters of `commands`, and the buffer that they are written to with each batch.
    params: Vec<u8>,
    params_buffer: Buffer,
    /// The multiply-adds of `commands`.
    work: i64,
    in_flight: VecDeque<wgpu::SubmissionIndex>,
}

/// Appends one dispatch's parameters to a batch's, and gives their offset.
pub(super) fn add_params(batch: &mut Vec<u8>, params: &[u8]) -> u32 {
    let offset = batch.len() as u32;
    batch.extend_from_slice(params);
    batch.resize(batch.len().next_multiple_of(PARAMS_ALIGNMENT), 0);
    offset
}

fn begin_pass(encoder: &mut wgpu::CommandEncoder) -> wgpu::ComputePass<'static> {
    encoder.begin_compute_pass(&Default::default()).forget_lifetime()
}

impl State {
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        // A clear or a mark has no parameters, and leaves room for those of the ledger's steps around it.
        // One more step ends the batch.
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let params_buffer = pool::create(device, (BATCH_COMMANDS as u64 + 1) * PARAMS_BYTES, usage);
        Ok(Self {
            pool: Pool::new(device),
            ledger: Ledger::new(device, queue, &params_buffer)?,
            pipelines: Pipelines::default(),
            counters: Counters::default(),
            staged_bytes: 0,
            readback: None,
            bind_groups: FxHashMap::default(),
            commands: Vec::new(),
            params_users: 0,
            params: Vec::new(),
            params_buffer,
            work: 0,
            in_flight: VecDeque::new(),
        })
    }

    /// A buffer's handle, or 0 if the device is full. The pool then holds about `keep` bytes at most.
    pub fn allocate(&mut self, gpu: &Connection, bytes: u64, keep: u64) -> Result<usize> {
        let largest = gpu.largest_buffer;
        let Some(size) = pool::size_class(bytes, largest) else {
            let [bytes, largest] = [bytes, largest].map(|amount| ExactAmount(amount as usize));
            bail!(OutOfMemory, "cannot allocate {bytes}: the device's largest buffer is {largest}");
        };
        if let Some(handle) = self.pool.reuse(size) {
            return Ok(handle);
        }
        self.shrink_to(keep.saturating_sub(size));
        let buffer = gpu.unless_full(|| pool::create_storage(&gpu.device, size))?;
        Ok(buffer.map_or(0, |buffer| self.pool.add(buffer)))
    }

    pub fn shrink_to(&mut self, bytes: u64) {
        if self.pool.shrink_to(bytes) {
            // They would keep the buffers alive, and are filed under handles that will be reused.
            self.bind_groups.clear();
        }
    }

    /// The command that zeroes a buffer, and its work.
    pub fn clear_of(&self, buffer: usize) -> Result<(Queued, i64)> {
        let buffer = self.pool.get(buffer)?;
        // Writing a byte takes about as long as this many multiply-adds.
        Ok((Queued::Clear(buffer.clone()), 8 * buffer.size() as i64))
    }

    pub fn add(&mut self, gpu: &Connection, wanted: Wanted<'_>) -> Result<()> {
        match unless_collected(wanted) {
            None => Ok(()),
            Some(Wanted::Clear { buffer }) => {
                let (clear, work) = self.clear_of(buffer)?;
                self.queue(gpu, clear, work)
            }
            Some(Wanted::Dispatch { pipeline, bindings, params, groups, work }) => {
                let bind_group = self.bind_group(gpu, bindings)?;
                self.make_room(gpu, work, 1)?;
                let params_offset = add_params(&mut self.params, params);
                self.counters.dispatches += 1;
                self.commands.push(Queued::Dispatch {
                    pipeline,
                    bind_group,
                    params_offset,
                    groups,
                });
                // A long dispatch is worth starting at once.
                if self.work >= gpu.traits.work / 16 { self.submit(gpu) } else { Ok(()) }
            }
        }
    }

    /// Queues a command that has no parameters among the batch's.
    pub fn queue(&mut self, gpu: &Connection, command: Queued, work: i64) -> Result<()> {
        let is_dispatch = matches!(command, Queued::Dispatch { .. });
        self.make_room(gpu, work, (!is_dispatch).into())?;
        self.counters.dispatches += u64::from(is_dispatch);
        self.commands.push(command);
        Ok(())
    }

    pub fn submit_if_long(&mut self, gpu: &Connection) -> Result<()> {
        if self.commands.len() >= BATCH_COMMANDS { self.submit(gpu) } else { Ok(()) }
    }

    /// Submits the batch if one more command would make it too long.
    fn make_room(&mut self, gpu: &Connection, work: i64, params_users: usize) -> Result<()> {
        if self.params_users + params_users > BATCH_COMMANDS || self.work + work > gpu.traits.work {
            self.submit(gpu)?;
        }
        self.work += work;
        self.params_users += params_users;
        Ok(())
    }

    fn bind_group(&mut self, gpu: &Connection, bindings: &[Binding]) -> Result<BindGroup> {
        if let Some(known) = self.bind_groups.get(bindings) {
            return Ok(known.clone());
        }
        let new = self.new_bind_group(gpu, &self.params_buffer.clone(), bindings)?;
        if self.bind_groups.len() == MOST_BIND_GROUPS {
            self.bind_groups.clear();
        }
        self.bind_groups.insert(bindings.into(), new.clone());
        Ok(new)
    }

    pub fn new_bind_group(
        &mut self,
        gpu: &Connection,
        params: &Buffer,
        bindings: &[Binding],
    ) -> Result<BindGroup> {
        let layout = &self.pipelines.layout(&gpu.device, bindings);
        let mut ranges = vec![(params, 0, PARAMS_BYTES)];
        for (slot, &Binding { buffer, offset, .. }) in bindings.iter().enumerate() {
            let buffer = self.pool.get(if buffer == 0 { slot } else { buffer })?;
            ranges.push((
                buffer,
                offset,
                (buffer.size() - offset).min(gpu.traits.binding_bytes as u64),
            ));
        }
        let entry = |((buffer, offset, size), binding)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                buffer,
                offset,
                size: NonZero::new(size),
            }),
        };
        let entries: Vec<_> = ranges.into_iter().zip(0..).map(entry).collect();
        Ok(gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout,
            entries: &entries,
        }))
    }

    /// Submits the queued commands, if there are any.
    pub fn submit(&mut self, gpu: &Connection) -> Result<()> {
        if self.commands.is_empty() { Ok(()) } else { self.submit_with(gpu, |_, _| ()) }
    }

    /// Whether all the work that has been asked for is known to have run.
    pub fn is_idle(&self) -> bool {
        self.commands.is_empty() && self.staged_bytes == 0 && self.ledger.is_settled()
    }

    /// Submits the queued commands, and after them the copies that `copy` encodes. The receipt
    /// will tell whether those and all earlier ones ran.
    pub fn submit_for_receipt(
        &mut self,
        gpu: &Connection,
        copy: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<Receipt> {
        let blank = self.ledger.blank_receipt(gpu)?;
        self.submit_with(gpu, |encoder, ledger| {
            copy(encoder);
            ledger.issue(encoder, blank)
        })
    }

    /// Submits the queued commands, and after them those that `more` encodes.
    fn submit_with<T>(
        &mut self,
        gpu: &Connection,
        more: impl FnOnce(&mut wgpu::CommandEncoder, &Ledger) -> T,
    ) -> Result<T> {
        gpu.check()?;
        let mut encoder = gpu.device.create_command_encoder(&Default::default());
        let mut pass = None;
        for command in self.commands.drain(..) {
            match command {
                Queued::Dispatch { pipeline, bind_group, params_offset, groups } => {
                    let pass = pass.get_or_insert_with(|| begin_pass(&mut encoder));
                    let height = groups.div_ceil(GRID_WIDTH).max(1);
                    pass.set_pipeline(&pipeline);
                    pass.set_bind_group(0, &bind_group, &[params_offset]);
                    pass.dispatch_workgroups(groups.div_ceil(height), height, 1);
                }
                Queued::Clear(buffer) => {
                    if let Some(pass) = pass.take() {
                        self.ledger.close(pass, |tick| add_params(&mut self.params, tick));
                    }
                    encoder.clear_buffer(&buffer, 0, None);
                    self.ledger.note_clear(&mut encoder);
                }
                Queued::Mark(query_set, place) => {
                    if let Some(pass) = pass.take() {
                        self.ledger.close(pass, |tick| add_params(&mut self.params, tick));
                    }
                    // Only a pass can have a timestamp on every device, and on Metal only one with work.
                    let timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                        query_set: &query_set,
                        beginning_of_pass_write_index: None,
                        end_of_pass_write_index: Some(place),
                    });
                    let timed = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                        label: None,
                        timestamp_writes,
                    });
                    self.ledger.close(timed, |tick| add_params(&mut self.params, tick));
                }
            }
        }
        let last = pass.unwrap_or_else(|| begin_pass(&mut encoder));
        self.ledger.close(last, |tick| add_params(&mut self.params, tick));
        let value = more(&mut encoder, &self.ledger);
        gpu.queue.write_buffer(&self.params_buffer, 0, &self.params);
        self.params.clear();
        (self.work, self.staged_bytes, self.params_users) = (0, 0, 0);
        self.counters.submissions += 1;
        self.in_flight.extend(gpu.queue.submit([encoder.finish()]));
        gpu.check()?;
        if self.in_flight.len() > BATCHES_IN_FLIGHT {
            gpu.wait_for(self.in_flight.pop_front())?;
        }
        Ok(value)
    }
}

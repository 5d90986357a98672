//! Proof that the GPU has run all that was submitted.
//!
//! On Metal a command buffer can fail, as it does when the GPU is full, and wgpu reports nothing
//! (gfx-rs/wgpu#9545). wgpu makes one for a submission's uploads, one for each compute pass, and one
//! for each run of clears or copies. So the GPU keeps a count, which moves on at the end of each pass,
//! but only if the uploads and the clears before it have arrived. The host reads the count with each
//! result, and believes the result only if no step is missing.

use std::num::NonZero;

use wgpu::{BindGroup, Buffer, BufferUsages, CommandEncoder, ComputePass, ComputePipeline};

use super::command::PARAMS_BYTES;
use super::connection::Connection;
use super::pipelines;
use super::pool;
use crate::Result;
use crate::error::bail;

pub(super) const SHADER: &str = include_str!("ledger.wgsl");
/// A failed upload leaves an earlier batch's parameters, which are unlikely to hold a count near this.
const FIRST_COUNT: u32 = 0x9e37_79b9;
const WORD: u64 = 4;

pub(super) struct Ledger {
    buffer: Buffer,
    pipeline: ComputePipeline,
    bind_group: BindGroup,
    /// What the count is once all that has been encoded has run.
    expected: u32,
    /// The latest count that the host has read.
    confirmed: u32,
    follows_clears: bool,
    /// The buffers of receipts that have been read. One is made at the start, so that a full device
    /// can still be waited for.
    spares: Vec<Buffer>,
}

/// A copy of the count that the GPU makes for the host.
pub(super) struct Receipt {
    pub buffer: Buffer,
    pub expected: u32,
}

fn receipt_buffer(device: &wgpu::Device) -> Buffer {
    pool::create(device, WORD, BufferUsages::MAP_READ | BufferUsages::COPY_DST)
}

impl Ledger {
    /// `params` is the buffer that each batch's parameters are written to.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue, params: &Buffer) -> Result<Self> {
        let buffer = pool::create_storage(device, 2 * WORD);
        let layout = &pipelines::layout_with(device, &[true]);
        queue.write_buffer(&buffer, 0, [FIRST_COUNT, 1].map(u32::to_le_bytes).as_flattened());
        let tick =
            wgpu::BufferBinding { buffer: params, offset: 0, size: NonZero::new(PARAMS_BYTES) };
        let entries = [
            wgpu::BindGroupEntry { binding: 0, resource: wgpu::BindingResource::Buffer(tick) },
            wgpu::BindGroupEntry { binding: 1, resource: buffer.as_entire_binding() },
        ];
        let group = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
        Ok(Self {
            pipeline: pipelines::compile(device, layout, "ledger", SHADER, false)?,
            bind_group: device.create_bind_group(&group),
            expected: FIRST_COUNT,
            confirmed: FIRST_COUNT,
            follows_clears: false,
            spares: vec![receipt_buffer(device)],
            buffer,
        })
    }

    /// Ends a pass with a step of the count. `add_params` gives the offset at which it puts them.
    pub fn close(&mut self, mut pass: ComputePass<'_>, add_params: impl FnOnce(&[u8]) -> u32) {
        let tick = [self.expected, std::mem::take(&mut self.follows_clears).into()];
        pass.set_pipeline(&self.pipeline);
        let offset = add_params(tick.map(u32::to_le_bytes).as_flattened());
        pass.set_bind_group(0, &self.bind_group, &[offset]);
        pass.dispatch_workgroups(1, 1, 1);
        self.expected = self.expected.wrapping_add(1);
    }

    /// Makes the next step depend on the run of clears that is being encoded.
    pub fn note_clear(&mut self, encoder: &mut CommandEncoder) {
        if !std::mem::replace(&mut self.follows_clears, true) {
            encoder.clear_buffer(&self.buffer, WORD, None);
        }
    }

    /// Whether the host has seen that every submission ran.
    pub fn is_settled(&self) -> bool {
        self.confirmed == self.expected
    }

    /// A buffer for [`issue`](Self::issue).
    pub fn blank_receipt(&mut self, gpu: &Connection) -> Result<Buffer> {
        match self.spares.pop() {
            Some(spare) => Ok(spare),
            None => match gpu.unless_full(|| receipt_buffer(&gpu.device))? {
                Some(new) => Ok(new),
                None => bail!(OutOfMemory, "out of memory for a wait for the GPU"),
            },
        }
    }

    /// Copies the count to `buffer`, after all that has been encoded.
    pub fn issue(&self, encoder: &mut CommandEncoder, buffer: Buffer) -> Receipt {
        encoder.copy_buffer_to_buffer(&self.buffer, 0, &buffer, 0, WORD);
        Receipt { buffer, expected: self.expected }
    }

    /// Takes back a receipt that had the expected count.
    pub fn confirm(&mut self, receipt: Receipt) {
        self.confirmed = receipt.expected;
        self.spares.push(receipt.buffer);
    }
}

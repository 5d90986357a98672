//! Marks on a GPU's clock.

use wgpu::{BufferUsages, Features, QuerySet};

use super::batch::Queued;
use super::connection::Readback;
use super::gpu::{self, Gpu};
use super::pool;
use crate::error::bail;
use crate::{Device, Result};

/// The marks of one query set.
const SET: u32 = wgpu::QUERY_SET_MAX_QUERIES;

pub(crate) struct Timestamps {
    device: Device,
    /// The set that is being filled, and its number of marks.
    open: Option<(QuerySet, u32)>,
    /// The timestamps of earlier sets. Metal allows only a few sets at once, so each is read when full.
    ticks: Vec<u64>,
}

impl Timestamps {
    pub fn new(device: Device) -> Self {
        Self { device, open: None, ticks: Vec::new() }
    }

    pub fn mark(&mut self) -> Result<()> {
        let device = self.device;
        gpu::with(device, |gpu| {
            if !gpu.device.features().contains(Features::TIMESTAMP_QUERY) {
                bail!(Unavailable, "{device} has no timestamps to make a profile with");
            }
            let set = wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: SET,
            };
            let (set, count) =
                self.open.get_or_insert_with(|| (gpu.device.create_query_set(&set), 0));
            gpu.state().queue(gpu, Queued::Mark(set.clone(), *count), 0)?;
            *count += 1;
            if *count == SET { self.read_set(gpu) } else { Ok(()) }
        })
    }

    fn read_set(&mut self, gpu: &Gpu) -> Result<()> {
        let Some((set, count)) = self.open.take() else { return Ok(()) };
        let size = u64::from(count * wgpu::QUERY_SIZE);
        let usages = [
            BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
            BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        ];
        let Some([resolved, staging]) =
            gpu.unless_full(|| usages.map(|usage| pool::create(&gpu.device, size, usage)))?
        else {
            bail!(OutOfMemory, "out of memory for the timestamps of a profile");
        };
        let receipt = gpu.state().submit_for_receipt(gpu, |encoder| {
            encoder.resolve_query_set(&set, 0..count, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, &staging, 0, size);
        })?;
        let marks = Readback::start(&staging);
        gpu.wait_for_receipt(receipt)?;
        marks.read(|bytes| {
            self.ticks.extend(bytes.as_chunks().0.iter().map(|&tick| u64::from_le_bytes(tick)))
        })
    }

    /// The seconds from the first mark to each. It waits for them.
    pub fn read(mut self) -> Result<Vec<f64>> {
        gpu::with(self.device, |gpu| {
            self.read_set(gpu)?;
            let period = f64::from(gpu.queue.get_timestamp_period()) * 1e-9;
            Ok(self
                .ticks
                .iter()
                .map(|tick| tick.saturating_sub(self.ticks[0]) as f64 * period)
                .collect())
        })
    }
}

//! Copies between the host and a device. They go through staging memory a piece at a time, so that
//! a large tensor is never held twice.

use std::num::NonZero;

use wgpu::BufferUsages;

use super::connection::Readback;
use super::gpu::Gpu;
use super::pool;
use crate::Result;
use crate::error::bail;

const PIECE_BYTES: usize = 32 << 20;
/// The largest download whose staging memory is kept for the next.
const KEPT_BYTES: u64 = 2 << 20;
/// wgpu copies only whole words.
const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;

/// # Safety
///
/// `from` has `bytes` that can be read.
pub(super) unsafe fn upload(gpu: &Gpu, buffer: usize, from: *const u8, bytes: usize) -> Result<()> {
    for start in (0..bytes).step_by(PIECE_BYTES) {
        let length = PIECE_BYTES.min(bytes - start);
        let mut state = gpu.state();
        // wgpu puts a write before the next batch, whose commands may still use the buffer's old
        // contents. So those go first.
        state.submit(gpu)?;
        let size =
            NonZero::new(length.next_multiple_of(WORD) as u64).unwrap_or(NonZero::<u64>::MIN);
        let target = state.pool.get(buffer)?;
        let Some(mut staging) =
            gpu.unless_full(|| gpu.queue.write_buffer_with(target, start as u64, size))?.flatten()
        else {
            bail!(OutOfMemory, "out of memory for a copy to the GPU");
        };
        // SAFETY: the caller's promise, and the staging memory has room for the piece.
        unsafe {
            staging.slice(..length).as_raw_element_ptr().as_ptr().copy_from(from.add(start), length)
        };
        drop(staging);
        state.staged_bytes += size.get().max(1 << 12);
        if state.staged_bytes >= PIECE_BYTES as u64 {
            drop(state);
            gpu.finish()?;
        }
    }
    Ok(())
}

/// # Safety
///
/// `to` has room for `bytes`.
pub(super) unsafe fn download(
    gpu: &Gpu,
    to: *mut u8,
    buffer: usize,
    offset: usize,
    bytes: usize,
) -> Result<()> {
    for start in (0..bytes).step_by(PIECE_BYTES) {
        let length = PIECE_BYTES.min(bytes - start);
        let skipped = (offset + start) % WORD;
        let size = (skipped + length).next_multiple_of(WORD) as u64;
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let spare = gpu.state().readback.take_if(|spare| spare.size() >= size);
        let create = || gpu.unless_full(|| pool::create(&gpu.device, size, usage));
        let Some(staging) = spare.map_or_else(create, |spare| Ok(Some(spare)))? else {
            bail!(OutOfMemory, "out of memory for a copy from the GPU");
        };
        let mut state = gpu.state();
        let source = state.pool.get(buffer)?.clone();
        let first = (offset + start - skipped) as u64;
        let receipt = state.submit_for_receipt(gpu, |encoder| {
            encoder.copy_buffer_to_buffer(&source, first, &staging, 0, size)
        })?;
        drop(state);

        let piece = Readback::start(&staging);
        gpu.wait_for_receipt(receipt)?;
        piece.read(|bytes| {
            // SAFETY: the caller's promise, and the slice has `length` bytes.
            unsafe { to.add(start).copy_from(bytes[skipped..][..length].as_ptr(), length) }
        })?;
        if staging.size() <= KEPT_BYTES {
            gpu.state().readback = Some(staging);
        }
    }
    Ok(())
}

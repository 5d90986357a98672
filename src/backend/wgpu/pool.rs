//! A device's buffers, under the handles that C++ knows them by. Freed ones are kept for reuse.
//!
//! The queue runs work in order, so a freed buffer can go to a new tensor at once, even while
//! queued work still uses it.

use std::collections::BTreeMap;

use wgpu::{Buffer, BufferUsages};

use super::command::MOST_BINDINGS;
use crate::Result;
use crate::error::bail;

/// Sizes are multiples of this, so a binding always holds whole packs.
const GRAIN: u64 = 256;

pub(super) struct Pool {
    /// Indexed by handle. The first are placeholders for operands that a shader does not touch, one for
    /// each binding, so that none is bound twice.
    buffers: Vec<Option<Buffer>>,
    unused_handles: Vec<usize>,
    /// The handles of freed buffers, by size.
    freed: BTreeMap<u64, Vec<usize>>,
    /// Of all buffers, freed or not.
    pub bytes: u64,
}

/// The size of the buffer for `bytes`. Sizes are rounded up by at most a sixteenth, so that tensors
/// that grow a little at each step can reuse each other's buffers.
pub(super) fn size_class(bytes: u64, largest: u64) -> Option<u64> {
    let step = (1 << bytes.max(1).ilog2().saturating_sub(4)).max(GRAIN);
    [step, GRAIN]
        .into_iter()
        .filter_map(|step| bytes.checked_next_multiple_of(step))
        .find(|&size| size <= largest)
}

pub(super) fn create(device: &wgpu::Device, size: u64, usage: BufferUsages) -> Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}

pub(super) fn create_storage(device: &wgpu::Device, size: u64) -> Buffer {
    create(device, size, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
}

impl Pool {
    pub fn new(device: &wgpu::Device) -> Self {
        let buffers = (0..MOST_BINDINGS).map(|_| Some(create_storage(device, GRAIN))).collect();
        Self { buffers, unused_handles: Vec::new(), freed: BTreeMap::new(), bytes: 0 }
    }

    pub fn get(&self, handle: usize) -> Result<&Buffer> {
        match self.buffers.get(handle) {
            Some(Some(buffer)) => Ok(buffer),
            _ => bail!(Kernel, "there is no buffer number {handle}"),
        }
    }

    pub fn reuse(&mut self, size: u64) -> Option<usize> {
        self.freed.get_mut(&size)?.pop()
    }

    pub fn add(&mut self, buffer: Buffer) -> usize {
        self.bytes += buffer.size();
        let handle = self.unused_handles.pop().unwrap_or_else(|| {
            self.buffers.push(None);
            self.buffers.len() - 1
        });
        self.buffers[handle] = Some(buffer);
        handle
    }

    pub fn put_back(&mut self, handle: usize) {
        if let Ok(size) = self.get(handle).map(Buffer::size) {
            self.freed.entry(size).or_default().push(handle);
        }
    }

    /// Drops freed buffers, largest first, until the pool has at most `bytes`. It says whether it
    /// dropped any, whose handles may then go to other buffers.
    pub fn shrink_to(&mut self, bytes: u64) -> bool {
        let before = self.bytes;
        while self.bytes > bytes
            && let Some(mut largest) = self.freed.last_entry()
        {
            match largest.get_mut().pop() {
                Some(handle) => {
                    self.bytes -= *largest.key();
                    self.buffers[handle] = None;
                    self.unused_handles.push(handle);
                }
                None => drop(largest.remove()),
            }
        }
        self.bytes < before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_rounded_up_a_little_but_never_past_the_largest_buffer() {
        assert_eq!(
            [1, 256, 257].map(|bytes| size_class(bytes, 1 << 31)),
            [256, 256, 512].map(Some)
        );
        assert_eq!(size_class((1 << 20) + 1, 1 << 31), Some((1 << 20) + (1 << 16)));
        assert_eq!(size_class((1 << 31) - 1000, i32::MAX as u64), Some((1 << 31) - 768));
        assert_eq!(size_class(1 << 31, i32::MAX as u64), None);
        assert_eq!(size_class(u64::MAX, u64::MAX), None);
    }
}

//! Freed host memory that is kept for reuse, which spares large tensors their page faults.
//!
//! A GPU back end keeps a pool of its own instead, since reuse there must respect its streams.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::block::Block;
use super::budget::Budget;
use crate::Device;

/// The most that the cache holds.
const CACHE_BYTES: usize = 512 << 20;
const CACHE_BLOCKS: usize = 256;
/// The system's allocator reuses smaller blocks well.
const SMALLEST_CACHED: usize = 32 << 10;

static CACHE: Mutex<Cache> = Mutex::new(Cache { blocks: Vec::new(), bytes: 0 });

/// Freed host blocks, oldest first.
pub(super) struct Cache {
    blocks: Vec<Block>,
    bytes: usize,
}

impl Cache {
    /// The most recently freed block that is large enough, and at most `spare` bytes larger.
    fn take(&mut self, bytes: usize, spare: usize) -> Option<Block> {
        let fits = |block: &Block| (bytes..=bytes + spare).contains(&block.bytes);
        let block = self.blocks.remove(self.blocks.iter().rposition(fits)?);
        self.bytes -= block.bytes;
        Some(block)
    }

    fn put(&mut self, block: Block) {
        self.bytes += block.bytes;
        self.blocks.push(block);
    }

    /// Removes the oldest blocks until the rest fit in `room` and in the cache's own bounds. The
    /// caller frees them once the lock is released.
    fn shrink_to(&mut self, room: Option<usize>) -> Vec<Block> {
        let most = room.map_or(CACHE_BYTES, |room| room.min(CACHE_BYTES));
        let mut evicted = 0;
        while self.bytes > most || self.blocks.len() - evicted > CACHE_BLOCKS {
            self.bytes -= self.blocks[evicted].bytes;
            evicted += 1;
        }
        self.blocks.drain(..evicted).collect()
    }
}

pub(super) fn lock() -> MutexGuard<'static, Cache> {
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Holds the lock for `action` alone, so blocks that it returns are freed without the lock.
fn with_cache<T>(action: impl FnOnce(&mut Cache) -> T) -> T {
    action(&mut lock())
}

fn is_worth_caching(bytes: usize) -> bool {
    // Reuse would hide a buffer's end, and its release, from a sanitizer.
    !cfg!(sanitized) && (SMALLEST_CACHED..=CACHE_BYTES).contains(&bytes)
}

/// A cached block for `bytes`, which the CPU's budget already counts. Other cached blocks are freed
/// if the budget no longer has room for them.
#[inline]
pub(super) fn reuse(bytes: usize) -> Option<Block> {
    let (room, cached) = (Budget::of(Device::CPU).room(), is_worth_caching(bytes));
    if room.is_none() && !cached {
        return None;
    }
    // The spare part of a larger block would be memory that the budget does not count.
    let spare = if room.is_none() { bytes / 4 } else { 0 };
    let (block, _evicted) = with_cache(|cache| {
        (cached.then(|| cache.take(bytes, spare)).flatten(), cache.shrink_to(room))
    });
    block
}

/// Keeps a host block that the budget no longer counts, or else frees it.
#[inline]
pub(super) fn keep(block: Block) {
    if is_worth_caching(block.bytes) {
        drop(with_cache(|cache| {
            cache.put(block);
            cache.shrink_to(Budget::of(Device::CPU).room())
        }));
    }
}

pub(super) fn bytes() -> usize {
    lock().bytes
}

pub(super) fn clear() {
    drop(with_cache(|cache| cache.shrink_to(Some(0))));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Stream;

    fn block(bytes: usize) -> Block {
        Block::allocate(Device::CPU, bytes, Stream::DEFAULT).unwrap()
    }

    #[test]
    fn a_block_is_reused_only_for_a_size_close_to_its_own() {
        let mut cache = Cache { blocks: Vec::new(), bytes: 0 };
        let first = block(1 << 20);
        let address = first.location;
        cache.put(first);
        assert!(cache.take((1 << 20) + 1, 1 << 18).is_none());
        assert!(cache.take(1_000_000, 0).is_none());
        assert_eq!(cache.take(1_000_000, 1 << 18).unwrap().location, address);
        assert_eq!(cache.bytes, 0);
    }

    #[test]
    fn the_oldest_blocks_leave_when_a_bound_is_passed() {
        let mebibytes =
            |blocks: Vec<Block>| blocks.iter().map(|b| b.bytes >> 20).collect::<Vec<_>>();
        let mut cache = Cache { blocks: Vec::new(), bytes: 0 };
        for size in [200, 300, 100, 1] {
            cache.put(block(size << 20));
        }
        assert_eq!(mebibytes(cache.shrink_to(None)), [200]);
        assert_eq!(mebibytes(cache.shrink_to(Some(100 << 20))), [300, 100]);
        for _ in 0..CACHE_BLOCKS {
            cache.put(block(SMALLEST_CACHED));
        }
        assert_eq!(mebibytes(cache.shrink_to(None)), [1]);
    }
}

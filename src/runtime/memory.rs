//! Memory from a back end, and the cache that spares large host buffers their page faults.

use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Stream;
use super::budget::{Account, exactly};
use crate::error::bail;
use crate::{Device, Error, ErrorKind, Result, bridge};

/// The most that the cache holds.
const CACHE_BYTES: usize = 512 << 20;
const CACHE_BLOCKS: usize = 64;
/// The system's allocator reuses smaller blocks well.
const SMALLEST_CACHED: usize = 32 << 10;

static CACHE: Mutex<Cache> = Mutex::new(Cache { blocks: Vec::new(), bytes: 0 });

/// One allocation, which goes back to its back end when dropped.
struct Block {
    data: NonNull<u8>,
    bytes: usize,
    device: Device,
    /// It is freed after the work on this stream.
    stream: Stream,
}

// SAFETY: a block only owns its memory, and back ends free from any thread.
unsafe impl Send for Block {}
// SAFETY: a shared block gives out nothing but its address.
unsafe impl Sync for Block {}

impl Block {
    fn allocate(device: Device, bytes: usize, stream: Stream) -> Result<Self> {
        let account = Account::of(device);
        if !account.charge(bytes) {
            return Err(account.refusal(device, bytes));
        }
        let data = match isize::try_from(bytes) {
            Ok(_) => {
                // SAFETY: the size is in range, and the callers of `Buffer::new` have opened the device.
                unsafe { bridge::allocate(device, bytes, stream.handle(), account.worth_keeping()) }
                    .map_err(Error::from)
            }
            Err(_) => Ok(std::ptr::null_mut()),
        };
        let block = data.and_then(|data| match NonNull::new(data) {
            Some(data) => Ok(Self { data, bytes, device, stream }),
            None => {
                bail!(OutOfMemory, "out of memory on {device}: cannot allocate {}", exactly(bytes))
            }
        });
        block.inspect_err(|_| account.refund(bytes))
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Self { data, bytes, device, stream } = *self;
        let account = Account::of(device);
        account.refund(bytes);
        // SAFETY: this is the last use of one allocation, and its stream follows all the others.
        let released = unsafe {
            bridge::release(device, data.as_ptr(), bytes, stream.handle(), account.worth_keeping())
        };
        // A device that cannot free has failed, and its next op says so.
        drop(released.map_err(Error::from));
    }
}

/// Freed host blocks, oldest first.
pub(super) struct Cache {
    blocks: Vec<Block>,
    bytes: usize,
}

impl Cache {
    /// The most recently freed block that is large enough, and at most a quarter larger.
    fn take(&mut self, bytes: usize) -> Option<Block> {
        let fits = |block: &Block| (bytes..=bytes + bytes / 4).contains(&block.bytes);
        let block = self.blocks.remove(self.blocks.iter().rposition(fits)?);
        self.bytes -= block.bytes;
        Some(block)
    }

    /// Returns the blocks that no longer fit, to be freed once the lock is released.
    fn put(&mut self, block: Block) -> Vec<Block> {
        self.bytes += block.bytes;
        self.blocks.push(block);
        let mut evicted = 0;
        while self.bytes > CACHE_BYTES || self.blocks.len() - evicted > CACHE_BLOCKS {
            self.bytes -= self.blocks[evicted].bytes;
            evicted += 1;
        }
        self.blocks.drain(..evicted).collect()
    }

    fn take_all(&mut self) -> Vec<Block> {
        self.bytes = 0;
        std::mem::take(&mut self.blocks)
    }
}

pub(super) fn lock_cache() -> MutexGuard<'static, Cache> {
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_cache<T>(action: impl FnOnce(&mut Cache) -> T) -> T {
    action(&mut lock_cache())
}

/// Frees the memory of an open device that no tensor is using.
pub(super) fn release_unused(device: Device) -> Result<()> {
    if device == Device::CPU {
        drop(with_cache(Cache::take_all));
    }
    super::finish_work(device)?;
    bridge::trim(device).map_err(Error::from)
}

/// Whether `bytes` more fit in the device's budget, once unused memory has been freed if need be.
#[cfg(feature = "config")]
pub(crate) fn make_room(device: Device, bytes: usize) -> bool {
    let account = Account::of(device);
    account.has_room(bytes) || (release_unused(device).is_ok() && account.has_room(bytes))
}

fn is_cached(device: Device, bytes: usize) -> bool {
    // Reuse would hide a buffer's end, and its release, from a sanitizer.
    !cfg!(sanitized) && device == Device::CPU && (SMALLEST_CACHED..=CACHE_BYTES).contains(&bytes)
}

/// Uninitialised memory on one device, aligned to 64 bytes.
pub(crate) struct Buffer(Option<Block>);

impl Buffer {
    /// An address that suits every dtype, for tensors with no elements.
    pub const NOWHERE: *mut u8 = std::ptr::without_provenance_mut(64);

    /// `device` must have come from [`open`](super::open).
    pub fn new(device: Device, bytes: usize, stream: Stream) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self(None));
        }
        let cached = is_cached(device, bytes).then(|| with_cache(|cache| cache.take(bytes)));
        let allocate = || Block::allocate(device, bytes, stream);
        let block =
            cached.flatten().map_or_else(allocate, Ok).or_else(|error| match error.kind() {
                ErrorKind::OutOfMemory => release_unused(device).and_then(|()| allocate()),
                _ => Err(error),
            })?;
        Ok(Self(Some(block)))
    }

    /// Frees it after the work on `stream`, rather than on the one that it was allocated for.
    pub fn release_on(mut self, stream: Stream) {
        if let Some(block) = &mut self.0 {
            block.stream = stream;
        }
    }

    pub fn data(&self) -> *mut u8 {
        self.0.as_ref().map_or(Self::NOWHERE, |block| block.data.as_ptr())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // The use can be over a budget that was set after the allocation.
        if let Some(block) = self.0.take_if(|block| is_cached(block.device, block.bytes))
            && Account::of(block.device).has_room(0)
        {
            drop(with_cache(|cache| cache.put(block)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(bytes: usize) -> Block {
        Block::allocate(Device::CPU, bytes, Stream::DEFAULT).unwrap()
    }

    #[test]
    fn a_block_is_reused_only_for_a_size_close_to_its_own() {
        let mut cache = Cache { blocks: Vec::new(), bytes: 0 };
        let first = block(1 << 20);
        let address = first.data;
        assert!(cache.put(first).is_empty());
        assert!(cache.take((1 << 20) + 1).is_none());
        assert!(cache.take(1 << 19).is_none());
        assert_eq!(cache.take(1_000_000).unwrap().data, address);
        assert_eq!(cache.bytes, 0);
    }

    #[test]
    fn the_oldest_blocks_leave_when_a_bound_is_passed() {
        let mut cache = Cache { blocks: Vec::new(), bytes: 0 };
        assert!(cache.put(block(200 << 20)).is_empty());
        assert!(cache.put(block(300 << 20)).is_empty());
        let evicted = cache.put(block(100 << 20));
        assert_eq!(evicted.iter().map(|block| block.bytes >> 20).collect::<Vec<_>>(), [200]);
        for _ in 0..100 {
            cache.put(block(SMALLEST_CACHED));
        }
        assert_eq!(cache.bytes, CACHE_BLOCKS * SMALLEST_CACHED);
    }
}

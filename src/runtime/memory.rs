//! Memory from a back end, and the cache that spares large host buffers their page faults.

use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Stream;
use super::budget::{Account, exactly};
use crate::error::bail;
use crate::{Device, Error, ErrorKind, Result, bridge};

/// The most that the cache holds.
const CACHE_BYTES: usize = 512 << 20;
const CACHE_BLOCKS: usize = 256;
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
        let keep = Account::of(device).worth_keeping();
        let data = match isize::try_from(bytes) {
            // SAFETY: the size is in range, and the callers of `Buffer::new` have opened the device.
            Ok(_) => unsafe { bridge::allocate(device, bytes, stream.handle(), keep) }?,
            Err(_) => std::ptr::null_mut(),
        };
        match NonNull::new(data) {
            Some(data) => Ok(Self { data, bytes, device, stream }),
            None => {
                bail!(OutOfMemory, "out of memory on {device}: cannot allocate {}", exactly(bytes))
            }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Self { data, bytes, device, stream } = *self;
        let account = Account::of(device);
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

pub(super) fn lock_cache() -> MutexGuard<'static, Cache> {
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn with_cache<T>(action: impl FnOnce(&mut Cache) -> T) -> T {
    action(&mut lock_cache())
}

/// Frees the memory of an open device that no tensor is using.
pub(super) fn release_unused(device: Device) -> Result<()> {
    if device == Device::CPU {
        drop(with_cache(|cache| cache.shrink_to(Some(0))));
    }
    super::finish_work(device)?;
    bridge::trim(device).map_err(Error::from)
}

/// Whether `fits` holds, now or once the device has finished its work. Until then, another library's
/// array that we are still reading may keep one of our tensors alive.
fn now_or_when_idle(device: Device, fits: impl Fn() -> bool) -> Result<bool> {
    Ok(fits() || super::finish_work(device).map(|()| fits())?)
}

/// Whether `bytes` more fit in the budget of an open device.
#[cfg(feature = "config")]
pub(crate) fn has_room(device: Device, bytes: usize) -> Result<bool> {
    now_or_when_idle(device, || Account::of(device).room().is_none_or(|room| bytes <= room))
}

/// A cached host block for `bytes`, which the budget already counts. Other cached blocks give way.
fn reuse(bytes: usize) -> Option<Block> {
    let (room, cached) = (Account::of(Device::CPU).room(), is_cached(Device::CPU, bytes));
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

fn is_cached(device: Device, bytes: usize) -> bool {
    // Reuse would hide a buffer's end, and its release, from a sanitizer.
    !cfg!(sanitized) && device == Device::CPU && (SMALLEST_CACHED..=CACHE_BYTES).contains(&bytes)
}

/// Uninitialised memory on one device, aligned to 64 bytes.
pub(crate) struct Buffer {
    block: Option<Block>,
    /// The bytes that were asked for, which the device's budget counts.
    bytes: usize,
}

impl Buffer {
    /// An address that suits every dtype, for tensors with no elements.
    pub const NOWHERE: *mut u8 = std::ptr::without_provenance_mut(64);

    /// `device` must have come from [`open`](super::open).
    pub fn new(device: Device, bytes: usize, stream: Stream) -> Result<Self> {
        if bytes == 0 {
            return Ok(Self { block: None, bytes });
        }
        let account = Account::of(device);
        if !now_or_when_idle(device, || account.charge(bytes))? {
            return Err(account.refusal(device, bytes));
        }
        let cached = if device == Device::CPU { reuse(bytes) } else { None };
        let allocate = || Block::allocate(device, bytes, stream);
        let block = cached.map_or_else(allocate, Ok).or_else(|error| match error.kind() {
            ErrorKind::OutOfMemory => release_unused(device).and_then(|()| allocate()),
            _ => Err(error),
        });
        Ok(Self { block: Some(block.inspect_err(|_| account.refund(bytes))?), bytes })
    }

    /// Frees it after the work on `stream`, rather than on the one that it was allocated for.
    pub fn release_on(mut self, stream: Stream) {
        if let Some(block) = &mut self.block {
            block.stream = stream;
        }
    }

    pub fn data(&self) -> *mut u8 {
        self.block.as_ref().map_or(Self::NOWHERE, |block| block.data.as_ptr())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let Some(block) = self.block.take() else { return };
        let account = Account::of(block.device);
        account.refund(self.bytes);
        if is_cached(block.device, block.bytes) {
            drop(with_cache(|cache| {
                cache.put(block);
                cache.shrink_to(account.room())
            }));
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
        cache.put(first);
        assert!(cache.take((1 << 20) + 1, 1 << 18).is_none());
        assert!(cache.take(1_000_000, 0).is_none());
        assert_eq!(cache.take(1_000_000, 1 << 18).unwrap().data, address);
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

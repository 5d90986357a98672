//! One allocation from a back end.

use super::budget::Budget;
use super::streams::Stream;
use crate::abi::Location;
use crate::error::bail;
use crate::text::ExactAmount;
use crate::{Device, Result, backend};

/// It goes back to its back end when dropped.
pub(super) struct Block {
    pub location: Location,
    pub bytes: usize,
    pub device: Device,
    /// It is freed after the work on this stream.
    pub stream: Stream,
}

impl Block {
    /// `device` is open, and `bytes` is not zero.
    #[inline(always)]
    pub fn allocate(device: Device, bytes: usize, stream: Stream) -> Result<Self> {
        let keep = Budget::of(device).pool_size();
        let location = match isize::try_from(bytes) {
            // SAFETY: the size is in range, the device is open, and a `Stream` is valid on it.
            Ok(_) => unsafe { backend::allocate(device, bytes, stream.handle(), keep) }?,
            Err(_) => Location::NULL,
        };
        if location == Location::NULL {
            bail!(OutOfMemory, "out of memory on {device}: cannot allocate {}", ExactAmount(bytes));
        }
        Ok(Self { location, bytes, device, stream })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Self { location, bytes, device, stream } = *self;
        let keep = Budget::of(device).pool_size();
        // SAFETY: this is the last use of one allocation, and its stream waits for all the others.
        let released = unsafe { backend::release(device, location, bytes, stream.handle(), keep) };
        // A device that cannot free has failed, and its next op says so.
        drop(released);
    }
}

//! Pinned host memory, through which bytes go from a file to a GPU.

use super::streams::Stream;
use crate::abi::Location;
use crate::bridge;
use crate::{Device, Error, Result, backend};

const PIECE_BYTES: usize = 8 << 20;

/// Room for two pieces. The GPU copies one while the host fills the other.
pub(crate) struct Staging {
    device: Device,
    memory: *mut u8,
    /// Where the piece starts that no copy is reading.
    idle: usize,
}

impl Staging {
    /// `None` if the device, which is open, has no such memory.
    pub fn new(device: Device) -> Result<Option<Self>> {
        Stream::DEFAULT.check_can_wait(device)?;
        // SAFETY: the device is open.
        let memory = unsafe { bridge::allocate_pinned(device, 2 * PIECE_BYTES) }?;
        if memory.is_null() {
            return Ok(None);
        }
        // SAFETY: the memory has this size. Slices of it need it initialised.
        unsafe { memory.write_bytes(0, 2 * PIECE_BYTES) };
        Ok(Some(Self { device, memory, idle: 0 }))
    }

    pub fn device(&self) -> Device {
        self.device
    }

    /// Uploads on the default stream the `bytes` that `read(offset, piece)` gives, piece by piece.
    ///
    /// # Safety
    ///
    /// `to` has room for them on the device, and is in use on that stream alone.
    pub unsafe fn upload(
        &mut self,
        to: Location,
        bytes: usize,
        mut read: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        for offset in (0..bytes).step_by(PIECE_BYTES) {
            let size = PIECE_BYTES.min(bytes - offset);
            let piece = self.memory.wrapping_add(self.idle);
            // SAFETY: the piece lies in our memory, and its last copy has finished.
            read(offset, unsafe { std::slice::from_raw_parts_mut(piece, size) })?;
            self.wait()?;
            self.idle = PIECE_BYTES - self.idle;
            let (to, stream) = (to.moved_by(offset as isize), Stream::DEFAULT.handle());
            // SAFETY: the caller's promise. The piece stays as it is until after the next wait.
            unsafe { backend::upload(self.device, to, piece, size, stream, false) }?;
        }
        Ok(())
    }

    /// Waits for the copies so far.
    pub fn wait(&self) -> Result<()> {
        Stream::DEFAULT.synchronize(self.device)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if self.wait().is_ok() {
            // SAFETY: this is the last use of the memory.
            drop(unsafe { bridge::release_pinned(self.device, self.memory) }.map_err(Error::from));
        }
    }
}

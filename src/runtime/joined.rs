//! The capture of a CUDA graph that a thread's ops follow, once one of them has been part of it.

use std::cell::Cell;

use super::pending;
use super::streams::{CaptureId, Stream, wait_refused};
use crate::{Device, Result};

thread_local! {
    /// The capture that an op of this thread last joined, and its stream, until that is seen to end.
    static JOINED: Cell<Option<(Device, Stream, CaptureId)>> = const { Cell::new(None) };
}

impl Stream {
    /// Notes that an op of this thread is being captured on this stream.
    pub fn join_capture(self, device: Device, id: CaptureId) {
        JOINED.set(Some((device, self, id)));
    }

    /// The stream of the capture that this thread has joined, while that lasts.
    pub fn joined(device: Device) -> Result<Option<Self>> {
        let Some((_, stream, id)) = JOINED.get().filter(|joined| joined.0 == device) else {
            return Ok(None);
        };
        JOINED.set(None);
        // Once the graph is gone, its stream may be gone too.
        if !pending::holds_graph(device, id) || stream.capture(device)? != Some(id) {
            return Ok(None);
        }
        stream.join_capture(device, id);
        Ok(Some(stream))
    }

    /// Call this before the host waits for the device. It fails if this stream is capturing, or the
    /// thread has joined a capture: a replay could not wait, and the wait would spoil the capture.
    pub fn check_can_wait(self, device: Device) -> Result<()> {
        if self.capture(device)?.is_some() || Self::joined(device)?.is_some() {
            return Err(wait_refused(device));
        }
        Ok(())
    }
}

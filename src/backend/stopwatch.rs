//! Times on a device's own clock.

use std::time::Instant;

#[cfg(feature = "wgpu")]
use super::wgpu;
use crate::{Device, Result, bridge};

pub(crate) enum Stopwatch {
    Host(Vec<Instant>),
    Native(Events),
    #[cfg(feature = "wgpu")]
    Wgpu(wgpu::Timestamps),
}

pub(crate) struct Events {
    device: Device,
    handles: Vec<usize>,
}

impl Stopwatch {
    /// `device` is open.
    pub fn new(device: Device) -> Self {
        match device {
            Device::CPU => Self::Host(Vec::new()),
            #[cfg(feature = "wgpu")]
            _ if wgpu::drives(device) => Self::Wgpu(wgpu::Timestamps::new(device)),
            _ => Self::Native(Events { device, handles: Vec::new() }),
        }
    }

    /// Marks the time at which the work that `stream` has been given so far is done.
    ///
    /// # Safety
    ///
    /// `stream` is one of the device's.
    pub unsafe fn mark(&mut self, stream: usize) -> Result<()> {
        match self {
            Self::Host(times) => times.push(Instant::now()),
            Self::Native(events) => {
                // SAFETY: the caller's promise.
                events.handles.push(unsafe { bridge::mark_time(events.device, stream) }?)
            }
            #[cfg(feature = "wgpu")]
            Self::Wgpu(timestamps) => timestamps.mark()?,
        }
        Ok(())
    }

    /// The seconds from the first mark to each. It waits for them.
    pub fn read(self) -> Result<Vec<f64>> {
        match self {
            Self::Host(times) => {
                Ok(times.iter().map(|&time| (time - times[0]).as_secs_f64()).collect())
            }
            Self::Native(events) => {
                // The driver's figure has few digits, so it is asked only about neighbours.
                let mut times = vec![0.0];
                for pair in events.handles.windows(2) {
                    // SAFETY: both are marks of this device.
                    let gap = unsafe { bridge::seconds_between(events.device, pair[0], pair[1]) }?;
                    times.push(times[times.len() - 1] + gap);
                }
                Ok(times)
            }
            #[cfg(feature = "wgpu")]
            Self::Wgpu(timestamps) => timestamps.read(),
        }
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        for &mark in &self.handles {
            // SAFETY: this is the last use of a mark of this device.
            drop(unsafe { bridge::drop_mark(self.device, mark) });
        }
    }
}

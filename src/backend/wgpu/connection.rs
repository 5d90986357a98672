//! wgpu's device and queue, and whether they can still be trusted.

use std::sync::{Arc, OnceLock, mpsc};

use super::adapter::{self, ready};
use super::command::Traits;
use super::probe;
use crate::error::bail;
use crate::text::Printable;
use crate::{Device, Error, ErrorKind, Result};

pub(super) struct Connection {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub traits: Traits,
    pub largest_buffer: u64,
    #[cfg_attr(not(feature = "cli"), allow(dead_code))]
    pub description: String,
    /// Why the device can no longer be trusted. Every call fails once this is set, because work
    /// that was queued may never have run.
    pub fault: Arc<OnceLock<String>>,
}

pub(super) fn one_line(message: &str) -> String {
    Printable(&message.split_whitespace().collect::<Vec<_>>().join(" ")).to_string()
}

fn describe(info: &wgpu::AdapterInfo, traits: &Traits) -> String {
    let subgroups = match traits.subgroup {
        1 => "no subgroups".to_owned(),
        size => format!("subgroups of {size}"),
    };
    let [float64, float16, dots] =
        [traits.float64, traits.float16, traits.byte_dots].map(|has| if has { "" } else { "no " });
    let wgpu::AdapterInfo { name, driver, driver_info, .. } = info;
    format!(
        "{name}, {driver} {driver_info}; {subgroups}, {float64}float64, {float16}float16, {dots}8-bit dots, bindings of {} KiB",
        traits.binding_bytes >> 10,
    )
}

impl Connection {
    pub fn new(name: Device) -> Result<Self> {
        let adapter = adapter::find(name)?;
        let (required_features, required_limits, traits) = adapter::choose_traits(&adapter)?;
        let largest_buffer = required_limits.max_buffer_size;
        let request = wgpu::DeviceDescriptor {
            required_features,
            required_limits,
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = ready(adapter.request_device(&request))?
            .map_err(|error| Error::new(ErrorKind::Unavailable, one_line(&error.to_string())))?;

        let fault = Arc::<OnceLock<String>>::default();
        let (on_error, on_loss) = (Arc::clone(&fault), Arc::clone(&fault));
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            drop(on_error.set(error.to_string()))
        }));
        device.set_device_lost_callback(move |_, message| {
            drop(on_loss.set(format!("it was lost: {message}")))
        });

        let mut gpu =
            Self { device, queue, traits, largest_buffer, description: String::new(), fault };
        gpu.traits.float16 = traits.float16 && probe::keeps_float16_subnormals(&gpu)?;
        gpu.description = one_line(&describe(&adapter.get_info(), &gpu.traits));
        Ok(gpu)
    }

    /// Fails if the device has.
    pub fn check(&self) -> Result<()> {
        match self.fault.get() {
            None => Ok(()),
            Some(fault) => {
                bail!(Kernel, "the GPU failed, and its tensors are gone: {}", one_line(fault))
            }
        }
    }

    /// Runs `action`, and gives `None` if the device ran out of memory for it.
    pub fn unless_full<T>(&self, action: impl FnOnce() -> T) -> Result<Option<T>> {
        let scope = self.device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
        let value = action();
        Ok(ready(scope.pop())?.is_none().then_some(value))
    }

    /// Waits for one submission, or for all of them.
    pub fn wait_for(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        match self.device.poll(wgpu::PollType::Wait { submission_index, timeout: None }) {
            Ok(_) => Ok(()),
            Err(error) => bail!(Kernel, "cannot wait for the GPU: {error}"),
        }
    }
}

/// A buffer that the host can read once the work that has been submitted is done.
pub(super) struct Readback<'a> {
    buffer: &'a wgpu::Buffer,
    mapped: mpsc::Receiver<Result<(), wgpu::BufferAsyncError>>,
}

impl<'a> Readback<'a> {
    pub fn start(buffer: &'a wgpu::Buffer) -> Self {
        let (sender, mapped) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
        Self { buffer, mapped }
    }

    /// The caller has waited for the GPU since [`start`](Self::start).
    pub fn read<T>(self, action: impl FnOnce(&[u8]) -> T) -> Result<T> {
        // Another thread's wait may be the one that calls back, and may not have done so yet.
        let mapped = self.mapped.recv().ok().and_then(Result::ok);
        let view = mapped.and_then(|()| self.buffer.get_mapped_range(..).ok());
        let Some(value) = view.map(|view| action(&view)) else {
            bail!(Kernel, "cannot read the GPU's memory")
        };
        self.buffer.unmap();
        Ok(value)
    }
}

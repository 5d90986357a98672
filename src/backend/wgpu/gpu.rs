//! An open device, and the table of those.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use super::adapter::{self, ready};
use super::batch::State;
use super::bridge::Traits;
use super::ledger::Receipt;
use super::transfer::Readback;
use super::{fork, pipelines};
use crate::error::bail;
use crate::types::per_device::{DEVICES, PerDevice};
use crate::system::exit::InDriver;
use crate::text::Printable;
use crate::{Device, Error, ErrorKind, Result, system};

/// It is never closed, since tensors may be freed while the process exits.
pub(super) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub traits: Traits,
    pub largest_buffer: u64,
    pub description: String,
    /// Why the device can no longer be trusted. Every call fails once this is set, because work
    /// that was queued may never have run.
    fault: Arc<OnceLock<String>>,
    state: Mutex<State>,
}

static GPUS: PerDevice<OnceLock<Box<Gpu>>> = PerDevice([const { OnceLock::new() }; DEVICES]);

/// Runs `action` on a device, which is started first if need be.
pub(super) fn with<T>(device: Device, action: impl FnOnce(&Gpu) -> Result<T>) -> Result<T> {
    fork::refuse_after_fork()?;
    let _inside = InDriver::enter().map_err(|why| Error::new(ErrorKind::Unavailable, why))?;
    let gpu = match GPUS[device].get() {
        Some(gpu) => gpu,
        None => start(device)?,
    };
    gpu.check()?;
    let result = contain(|| action(gpu)).unwrap_or_else(|message| {
        gpu.fault.get_or_init(|| message);
        Err(Error::new(ErrorKind::Kernel, "wgpu failed"))
    });
    gpu.check().and(result)
}

/// wgpu panics on some faults of a driver, and a panic must not reach C++.
fn contain<T>(action: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(action)).map_err(|panic| match panic.downcast::<String>() {
        Ok(message) => *message,
        Err(other) => other.downcast_ref::<&str>().unwrap_or(&"wgpu panicked").to_string(),
    })
}

#[cold]
fn start(device: Device) -> Result<&'static Gpu> {
    static STARTING: Mutex<()> = Mutex::new(());
    fork::watch_forks();
    let _one_at_a_time = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(gpu) = GPUS[device].get() {
        return Ok(gpu);
    }
    let gpu = contain(|| Gpu::new(device))
        .unwrap_or_else(|message| Err(Error::new(ErrorKind::Unavailable, one_line(&message))))?;
    system::at_exit(stop_all);
    Ok(GPUS[device].get_or_init(|| Box::new(gpu)))
}

/// Lets each device finish, before its driver's own exit handlers take it apart.
extern "C" fn stop_all() {
    if fork::refuse_after_fork().is_err() {
        return;
    }
    for gpu in GPUS.0.iter().filter_map(OnceLock::get) {
        if gpu.fault.set("the process is exiting".into()).is_ok() {
            // The lock waits for any thread that is submitting work. No other will start to.
            drop(gpu.state());
            drop(contain(|| gpu.wait_for(None)));
        }
    }
}

fn one_line(message: &str) -> String {
    Printable(&message.split_whitespace().collect::<Vec<_>>().join(" ")).to_string()
}

impl Gpu {
    fn new(name: Device) -> Result<Self> {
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

        let info = adapter.get_info();
        let description = format!(
            "{}, {} {}; {}, {}float64, bindings of {} KiB",
            info.name,
            info.driver,
            info.driver_info,
            match traits.subgroup {
                1 => "no subgroups".to_owned(),
                size => format!("subgroups of {size}"),
            },
            if traits.float64 { "" } else { "no " },
            traits.binding_bytes >> 10,
        );
        let state = Mutex::new(State::new(&device, &queue)?);
        Ok(Self {
            device,
            queue,
            traits,
            largest_buffer,
            description: one_line(&description),
            fault,
            state,
        })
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

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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

    /// Submits all queued work, and waits for it. Other threads can queue more meanwhile.
    pub fn finish(&self) -> Result<()> {
        let mut state = self.state();
        if state.is_idle() {
            state.counters.waits += 1;
            return Ok(());
        }
        let receipt = state.submit_for_receipt(self, |_| ())?;
        drop(state);
        self.wait_for_receipt(receipt)
    }

    /// Waits for all submitted work, and fails for good unless that before the receipt has run.
    pub fn wait_for_receipt(&self, receipt: Receipt) -> Result<()> {
        let count = Readback::start(&receipt.buffer);
        self.wait_for(None)?;
        self.check()?;
        if count.read(|bytes| bytes != receipt.expected.to_le_bytes())? {
            self.fault.get_or_init(|| "some of its work did not run; is its memory full?".into());
        }
        let mut state = self.state();
        state.counters.waits += 1;
        state.ledger.confirm(receipt);
        self.check()
    }

    /// Compiling takes long, so it is done without the lock.
    pub fn compile(&self, key: u64, name: &str, source: &str, bindings: usize) -> Result<()> {
        let layout = self.state().pipelines.layout(bindings).clone();
        let is_custom = pipelines::Pipelines::is_custom(key);
        let pipeline = pipelines::compile(&self.device, &layout, name, source, is_custom)
            .map_err(|error| Error::new(ErrorKind::Kernel, one_line(&error.to_string())))?;
        self.state().pipelines.insert(key, pipeline);
        // A software driver's compiler registers exit handlers as it is used, and ours must be later.
        system::at_exit(stop_all);
        Ok(())
    }
}

/// How many dispatches, submissions and waits an open device has had.
#[cfg(feature = "python-module")]
pub(crate) fn counters(device: Device) -> Result<[u64; 3]> {
    with(device, |gpu| {
        let counters = &gpu.state().counters;
        Ok([counters.dispatches, counters.submissions, counters.waits])
    })
}

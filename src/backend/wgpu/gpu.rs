//! An open device, and the table of those.

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use super::batch::State;
use super::command::Binding;
use super::connection::{Connection, Readback, one_line};
use super::kept::Wanted;
use super::ledger::Receipt;
use super::pipelines::{self, Key};
use super::{bridge, fork};
use crate::system::exit::InDriver;
use crate::types::per_device::{DEVICES, PerDevice};
use crate::{Device, Error, ErrorKind, Result, system};

/// It is never closed, since tensors may be freed while the process exits.
pub(super) struct Gpu {
    connection: Connection,
    state: Mutex<State>,
}

impl Deref for Gpu {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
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

impl Gpu {
    fn new(device: Device) -> Result<Self> {
        let connection = Connection::new(device)?;
        let state = Mutex::new(State::new(&connection.device, &connection.queue)?);
        // SAFETY: the connection has found the device by its index, and it is not yet in `GPUS`.
        unsafe { bridge::set_traits(device, &connection.traits) };
        Ok(Self { connection, state })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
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

    /// Queues a dispatch of the shader `key`. On its first use, `text` gives its name and its WGSL.
    pub fn dispatch(
        &self,
        key: &Key,
        text: impl FnOnce() -> Result<(String, String)>,
        bindings: &[Binding],
        params: &[u8],
        groups: u32,
        work: i64,
    ) -> Result<()> {
        let mut state = self.state();
        let pipeline = match state.pipelines.get(key).cloned() {
            Some(pipeline) => pipeline,
            None => {
                // Compiling takes long, so it is done without the lock.
                let layout = state.pipelines.layout(&self.device, bindings);
                drop(state);
                let ((name, source), is_custom) = (text()?, matches!(key, Key::Custom { .. }));
                let pipeline = pipelines::compile(&self.device, &layout, &name, &source, is_custom)
                    .map_err(|error| Error::new(ErrorKind::Kernel, one_line(&error.to_string())))?;
                // A software driver's compiler registers exit handlers as it is used, and ours must
                // be later.
                system::at_exit(stop_all);
                state = self.state();
                state.pipelines.insert(key.clone(), name, pipeline.clone());
                pipeline
            }
        };
        state.add(self, Wanted::Dispatch { pipeline, bindings, params, groups, work })
    }
}

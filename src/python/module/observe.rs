//! `memory_stats` and `profile`, for Python.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::thread::{self, ThreadId};

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::error::bail;
use crate::{Device, Profile, Result};

/// anydevice's memory on one device, in bytes. Memory of a mapped file or another library is not counted.
#[pyclass(name = "MemoryStats", module = "anydevice", frozen, eq, get_all)]
#[derive(PartialEq)]
pub(super) struct PyMemoryStats {
    /// What tensors, scratch memory and recorded functions have now. The budget counts this.
    in_use: usize,
    /// The most that has been in use since the process started.
    peak: usize,
    /// What is kept for reuse beyond that. ``empty_cache`` gives it back.
    cached: usize,
    /// The config's ``max_memory``, or None.
    budget: Option<usize>,
}

#[pymethods]
impl PyMemoryStats {
    fn __repr__(&self) -> String {
        let Self { in_use, peak, cached, budget } = self;
        let budget = budget.map_or("None".into(), |bytes| bytes.to_string());
        format!("MemoryStats(in_use={in_use}, peak={peak}, cached={cached}, budget={budget})")
    }
}

/// anydevice's memory on ``device``. It does not wait for the device.
#[pyfunction]
pub(super) fn memory_stats(py: Python<'_>, device: Device) -> PyResult<PyMemoryStats> {
    let crate::MemoryStats { in_use, peak, cached, budget } =
        py.detach(|| crate::memory_stats(device))?;
    Ok(PyMemoryStats { in_use, peak, cached, budget })
}

/// All the calls of one op, with one set of shapes, on one device.
#[pyclass(name = "ProfileRow", module = "anydevice", frozen, get_all)]
pub(super) struct PyProfileRow {
    /// The name of the op, or of the pattern that a replay has fused.
    op: &'static str,
    /// Of the tensors that it reads, but for quantized weights; and after an arrow of those that it writes.
    shapes: String,
    /// Where it ran.
    device: Device,
    /// How often it ran.
    calls: usize,
    /// Of all those calls together.
    seconds: f64,
}

#[pymethods]
impl PyProfileRow {
    fn __repr__(&self) -> String {
        let Self { op, shapes, device, calls, seconds } = self;
        format!(
            "ProfileRow(op='{op}', shapes='{shapes}', device='{device}', calls={calls}, seconds={seconds})"
        )
    }
}

/// The time of each kernel and copy, on its device's own clock. It prints as a table, longest first.
#[pyclass(name = "Profile", module = "anydevice", frozen)]
#[derive(Default)]
pub(super) struct PyProfile {
    /// The thread that entered it.
    thread: OnceLock<ThreadId>,
    /// `None` inside if it ended with an error.
    times: OnceLock<Option<Profile>>,
}

/// A context manager that times the ops which this thread runs or replays. At its end it waits for the GPUs.
#[pyfunction]
pub(super) fn profile() -> PyProfile {
    PyProfile::default()
}

impl Drop for PyProfile {
    fn drop(&mut self) {
        if self.is_running_here() {
            drop(Profile::finish());
        }
    }
}

impl PyProfile {
    fn is_running_here(&self) -> bool {
        self.times.get().is_none() && self.thread.get() == Some(&thread::current().id())
    }

    fn finished(&self) -> Result<&Profile> {
        let Some(Some(profile)) = self.times.get() else {
            bail!(InvalidArgument, "profile: it has its times only after its with block");
        };
        Ok(profile)
    }
}

#[pymethods]
impl PyProfile {
    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        if this.get().thread.get().is_some() {
            bail!(InvalidArgument, "profile: it has been used; make another");
        }
        Profile::start()?;
        this.get().thread.get_or_init(|| thread::current().id());
        Ok(this)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        if !self.is_running_here() {
            bail!(InvalidArgument, "profile: this thread has not entered it");
        }
        let finished = _exception.py().detach(Profile::finish);
        Ok(finished
            .map(|profile| _ = self.times.set(Some(profile)))
            .inspect_err(|_| _ = self.times.set(None))?)
    }

    /// The seconds on the host's clock, from the start until the devices had finished.
    #[getter]
    fn elapsed(&self) -> PyResult<f64> {
        Ok(self.finished()?.elapsed().as_secs_f64())
    }

    /// The times by op, shapes and device, longest first.
    #[getter]
    fn rows(&self) -> PyResult<Vec<PyProfileRow>> {
        let rows = self.finished()?.rows().into_iter().map(
            |crate::ProfileRow { op, shapes, device, calls, time }| PyProfileRow {
                op,
                shapes,
                device,
                calls,
                seconds: time.as_secs_f64(),
            },
        );
        Ok(rows.collect())
    }

    /// Write each call to a JSON file in the Trace Event format, which Perfetto opens.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        Ok(py.detach(|| self.finished()?.save(path))?)
    }

    fn __repr__(&self) -> String {
        self.finished().map_or("<an unfinished profile>".into(), Profile::to_string)
    }
}

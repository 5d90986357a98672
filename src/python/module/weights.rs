//! `load_safetensors`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use super::config::PyDeviceConfig;
use crate::python::errors::carry;
use crate::python::tensor::PyTensor;
use crate::weights::{self, Caller};
use crate::{LoadOptions, Result};

/// How often a load looks for Ctrl-C. Each look can wait 5 ms for another thread to release the GIL.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

struct PythonCaller {
    last_check: Instant,
}

impl Caller for PythonCaller {
    fn warn(&mut self, message: &str) -> Result<()> {
        let warn = |py: Python<'_>| {
            let class = py.import("anydevice._errors")?.getattr("AnydeviceWarning")?;
            py.import("warnings")?.call_method1("warn", (message, class)).map(drop)
        };
        Python::attach(warn).map_err(carry)
    }

    fn check_interrupt(&mut self) -> Result<()> {
        if self.last_check.elapsed() >= SIGNAL_INTERVAL {
            // A daemon thread can get here while the interpreter is ending.
            Python::try_attach(|py| py.check_signals()).unwrap_or(Ok(())).map_err(carry)?;
            self.last_check = Instant::now();
        }
        Ok(())
    }
}

/// Load a safetensors file, or a sharded model from its index file, into a dict of tensors.
///
/// With ``config``, each tensor goes where its ``device_map`` says and the rest to the selected
/// device, and nothing is loaded unless everything fits in its ``max_memory``.
///
/// With ``mmap``, which ``"disk"`` needs, CPU tensors are mapped copy-on-write rather than read.
/// The process dies if a file is then truncated while they are in use.
///
/// A tensor that the index lists but no shard holds is left out, with an ``AnydeviceWarning``.
#[pyfunction]
#[pyo3(signature = (path, config=None, *, mmap=false))]
pub(super) fn load_safetensors(
    py: Python<'_>,
    path: PathBuf,
    config: Option<&PyDeviceConfig>,
    mmap: bool,
) -> PyResult<BTreeMap<String, PyTensor>> {
    let mut options = LoadOptions::default();
    if let Some(config) = config {
        options = options.config(&config.0);
    }
    if mmap {
        // SAFETY: the caller opted in, and the docstring says what that asks of them.
        options = unsafe { options.mmap() };
    }
    let mut caller = PythonCaller { last_check: Instant::now() };
    let tensors = py.detach(|| weights::load(&path, options, &mut caller))?;
    Ok(tensors.into_iter().map(|(name, tensor)| (name, PyTensor(tensor))).collect())
}

//! `load_safetensors`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use pyo3::types::PyString;

use super::config::PyDeviceConfig;
use crate::python::Object;
use crate::python::arguments::wrong_type;
use crate::python::errors::{Expected, carry};
use crate::python::tensor::PyTensor;
use crate::weights::{self, Caller};
use crate::{DType, LoadOptions, Result};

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

/// One name, or any collection of them.
fn module_names(only: &Object<'_>) -> PyResult<Vec<String>> {
    let name = |item: &Object<'_>| match item.cast::<PyString>() {
        Ok(name) => Ok(name.to_string_lossy().into_owned()),
        Err(_) => Err(wrong_type("load_safetensors: each name in only", "a string", item)),
    };
    match only.try_iter().unless_refused(only.py())? {
        Some(items) if !only.is_instance_of::<PyString>() => {
            items.map(|item| name(&item?)).collect()
        }
        _ => Ok(vec![name(only)?]),
    }
}

/// Load a safetensors file, a sharded model's index file or a model's folder into a dict of tensors.
///
/// ``dtype`` casts the float tensors. ``only`` lists the modules or tensors to load, which are matched
/// as the keys of a ``device_map`` are.
///
/// With ``config``, each tensor goes where its ``device_map`` says and the rest to the selected
/// device, and nothing is loaded unless everything fits in its ``max_memory``.
///
/// With ``mmap``, which ``"disk"`` needs, CPU tensors are mapped copy-on-write rather than read.
/// The process dies if a file is then truncated while they are in use.
///
/// A tensor that the index lists but no shard holds is left out, with an ``AnydeviceWarning``.
#[pyfunction]
#[pyo3(signature = (path, config=None, *, mmap=false, dtype=None, only=None))]
pub(super) fn load_safetensors(
    py: Python<'_>,
    path: PathBuf,
    config: Option<&PyDeviceConfig>,
    mmap: bool,
    dtype: Option<DType>,
    only: Option<&Object<'_>>,
) -> PyResult<BTreeMap<String, PyTensor>> {
    let mut options = LoadOptions::default();
    if let Some(config) = config {
        options = options.config(&config.0);
    }
    if let Some(dtype) = dtype {
        options = options.dtype(dtype);
    }
    if let Some(only) = only {
        options = options.only(module_names(only)?);
    }
    if mmap {
        // SAFETY: the caller opted in, and the docstring says what that asks of them.
        options = unsafe { options.mmap() };
    }
    let mut caller = PythonCaller { last_check: Instant::now() };
    let tensors = py.detach(|| weights::load(&path, options, &mut caller))?;
    Ok(tensors.into_iter().map(|(name, tensor)| (name, tensor.into())).collect())
}

//! `load_safetensors` and `load_gguf`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString};

use super::config::PyDeviceConfig;
use super::quantized::PyQuantizedTensor;
use crate::python::Object;
use crate::python::arguments::wrong_type;
use crate::python::errors::{Expected, carry};
use crate::python::tensor::PyTensor;
use crate::weights::{self, Caller};
use crate::{DType, Device, LoadOptions, MetadataValue, Result, Weight};

/// How often a load looks for Ctrl-C. Each look can wait 5 ms for another thread to release the GIL.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct PythonCaller {
    last_check: Instant,
}

impl PythonCaller {
    pub fn new() -> Self {
        Self { last_check: Instant::now() }
    }
}

impl Caller for PythonCaller {
    fn warn(&mut self, message: &str) -> Result<()> {
        Python::attach(|py| super::warn(py, message)).map_err(carry)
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
fn module_names(function: &str, only: &Object<'_>) -> PyResult<Vec<String>> {
    let name = |item: &Object<'_>| match item.cast::<PyString>() {
        Ok(name) => Ok(name.to_string_lossy().into_owned()),
        Err(_) => Err(wrong_type(&format!("{function}: each name in only"), "a string", item)),
    };
    match only.try_iter().unless_refused(only.py())? {
        Some(items) if !only.is_instance_of::<PyString>() => {
            items.map(|item| name(&item?)).collect()
        }
        _ => Ok(vec![name(only)?]),
    }
}

pub(super) fn options<'a>(
    function: &str,
    config: Option<&'a PyDeviceConfig>,
    device: Option<Device>,
    mmap: bool,
    dtype: Option<DType>,
    only: Option<&Object<'_>>,
) -> PyResult<LoadOptions<'a>> {
    let mut options = LoadOptions::default();
    if let Some(config) = config {
        options = options.config(&config.0);
    }
    if let Some(device) = device {
        options = options.device(device);
    }
    if let Some(dtype) = dtype {
        options = options.dtype(dtype);
    }
    if let Some(only) = only {
        options = options.only(module_names(function, only)?);
    }
    if mmap {
        // SAFETY: the caller opted in, and the docstring says what that asks of them.
        options = unsafe { options.mmap() };
    }
    Ok(options)
}

/// Load a safetensors file, a sharded model's index file or a model's folder into a dict of tensors.
///
/// ``dtype`` casts the float tensors, and applies an FP8 weight's scales. ``only`` lists the modules or
/// tensors to load, which are matched as the keys of a ``device_map`` are. ``device`` takes all of them,
/// in place of a config.
///
/// With ``config``, each tensor goes where its ``device_map`` says and the rest to the selected
/// device. A strategy such as ``"auto"`` follows ``config.plan``. Nothing is loaded unless everything fits in its ``max_memory``.
///
/// With ``mmap``, which ``"disk"`` needs, CPU tensors are mapped copy-on-write rather than read.
/// The process dies if a file is then truncated while they are in use.
///
/// A tensor that the index lists but no shard holds is left out, with an ``AnydeviceWarning``.
#[pyfunction]
#[pyo3(signature = (path, config=None, *, device=None, mmap=false, dtype=None, only=None))]
pub(super) fn load_safetensors(
    py: Python<'_>,
    path: PathBuf,
    config: Option<&PyDeviceConfig>,
    device: Option<Device>,
    mmap: bool,
    dtype: Option<DType>,
    only: Option<&Object<'_>>,
) -> PyResult<BTreeMap<String, PyTensor>> {
    let options = options("load_safetensors", config, device, mmap, dtype, only)?;
    let mut caller = PythonCaller::new();
    let tensors = py.detach(|| weights::load(&path, options, &mut caller))?;
    Ok(tensors.into_iter().map(|(name, tensor)| (name, tensor.into())).collect())
}

/// What ``load_gguf`` gives.
#[pyclass(name = "Gguf", module = "anydevice", frozen, get_all)]
pub(super) struct PyGguf {
    /// A ``Tensor`` or a ``QuantizedTensor`` for each name. A weight's shape is (out, in).
    tensors: Py<PyDict>,
    /// The model's settings and tokenizer. A string that is not UTF-8 is given as bytes.
    metadata: Py<PyDict>,
}

#[pymethods]
impl PyGguf {
    fn __repr__(&self, py: Python<'_>) -> String {
        let (tensors, keys) = (self.tensors.bind(py).len(), self.metadata.bind(py).len());
        format!("<Gguf with {tensors} tensors and {keys} metadata keys>")
    }
}

fn to_python(py: Python<'_>, value: MetadataValue) -> PyResult<Object<'_>> {
    match value {
        MetadataValue::Bool(value) => value.into_bound_py_any(py),
        MetadataValue::Integer(value) => match i64::try_from(value) {
            Ok(value) => value.into_bound_py_any(py),
            Err(_) => (value as u64).into_bound_py_any(py),
        },
        MetadataValue::Float(value) => value.into_bound_py_any(py),
        MetadataValue::String(text) => Ok(PyString::from_bytes(py, text.as_bytes())?.into_any()),
        MetadataValue::Bytes(bytes) => Ok(PyBytes::new(py, &bytes).into_any()),
        MetadataValue::Array(values) => {
            let list = PyList::empty(py);
            values.into_iter().try_for_each(|value| list.append(to_python(py, value)?))?;
            Ok(list.into_any())
        }
    }
}

/// Load a GGUF file, or a split model from the first of its files.
///
/// Quantized tensors stay quantized, on every device. The options are those of ``load_safetensors``.
/// Products with a mapped quantized weight are slower, since it must be repacked for each.
#[pyfunction]
#[pyo3(signature = (path, config=None, *, device=None, mmap=false, dtype=None, only=None))]
pub(super) fn load_gguf(
    py: Python<'_>,
    path: PathBuf,
    config: Option<&PyDeviceConfig>,
    device: Option<Device>,
    mmap: bool,
    dtype: Option<DType>,
    only: Option<&Object<'_>>,
) -> PyResult<PyGguf> {
    let options = options("load_gguf", config, device, mmap, dtype, only)?;
    let mut caller = PythonCaller::new();
    let model = py.detach(|| weights::gguf::load(&path, options, &mut caller))?;
    let (tensors, metadata) = (PyDict::new(py), PyDict::new(py));
    for (name, weight) in model.tensors {
        match weight {
            Weight::Dense(own) => tensors.set_item(name, PyTensor::from(own)),
            Weight::Quantized(own) => tensors.set_item(name, PyQuantizedTensor(own)),
        }?;
    }
    for (key, value) in model.metadata {
        metadata.set_item(key, to_python(py, value)?)?;
    }
    Ok(PyGguf { tensors: tensors.unbind(), metadata: metadata.unbind() })
}

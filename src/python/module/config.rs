//! The `DeviceConfig` class.

use std::path::{Path, PathBuf};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyMapping, PyString, PyTuple};

use super::inventory::PyInventory;
use super::plan::{self, PyPlan};
use super::select::{PySelection, select_and_warn};
use super::weights::{self, PythonCaller};
use crate::config::{BudgetKey, Format, Quantity};
use crate::error::bail;
use crate::python::Object;
use crate::python::arguments::wrong_type;
use crate::python::errors::{Expected, text_of};
use crate::text::Brief;
use crate::weights::placing::{plan_checkpoint, plan_for_hosts};
use crate::{DType, Device, DeviceConfig, DeviceType, Error, ErrorKind, Placement};

/// Deeper than any config, and shallow enough for a mapping that holds itself.
const MAX_DEPTH: usize = 40;

/// Writes `value` as JSON, in which 0 and "0" stay two keys, for the config's reader to judge.
fn write_json(json: &mut String, value: &Object<'_>, is_key: bool, depth: usize) -> PyResult<()> {
    if depth > MAX_DEPTH || json.len() as u64 > crate::files::MAX_BYTES {
        bail!(InvalidArgument, "the config is over the limit of 16 MiB, or of {MAX_DEPTH} levels");
    }
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    if let Ok(text) = value.cast::<PyString>() {
        *json += &quoted(text.to_str()?);
    } else if value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>() {
        let text = text_of(value)?.to_lowercase();
        *json += &if is_key || text.contains('n') { quoted(&text) } else { text };
    } else if value.is_none() && !is_key {
        *json += "null";
    } else if let (Ok(mapping), false) = (value.cast::<PyMapping>(), is_key) {
        json.push('{');
        for (position, pair) in mapping.items()?.iter().enumerate() {
            *json += if position > 0 { "," } else { "" };
            write_json(json, &pair.get_item(0)?, true, depth + 1)?;
            json.push(':');
            write_json(json, &pair.get_item(1)?, false, depth + 1)?;
        }
        json.push('}');
    } else if !is_key && (value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>()) {
        json.push('[');
        for (position, item) in value.try_iter()?.enumerate() {
            *json += if position > 0 { "," } else { "" };
            write_json(json, &item?, false, depth + 1)?;
        }
        json.push(']');
    } else if let Some(number) = value.extract::<i128>().unless_refused(value.py())? {
        write_json(json, &number.into_bound_py_any(value.py())?, is_key, depth)?;
    } else if let Some(device) = value.extract::<Device>().unless_refused(value.py())? {
        *json += &quoted(&device.to_string());
    } else {
        return Err(wrong_type(
            "a config's value",
            "a string, number, device, list or mapping",
            value,
        ));
    }
    Ok(())
}

pub(super) fn placement_object(py: Python<'_>, placement: Placement) -> PyResult<Object<'_>> {
    match placement {
        Placement::Index(index) => index.into_bound_py_any(py),
        other => other.to_string().into_bound_py_any(py),
    }
}

fn quantity_object(py: Python<'_>, quantity: Quantity) -> PyResult<Object<'_>> {
    match quantity.size() {
        Some(size) => size.bytes().into_bound_py_any(py),
        None => quantity.to_string().into_bound_py_any(py),
    }
}

/// A GPU is its index here, unless that depends on the rank. The CPU and Apple's GPU have none.
fn budget_key_object<'py>(py: Python<'py>, key: &BudgetKey) -> PyResult<Object<'py>> {
    let &BudgetKey::Place(placement) = key else { return key.to_string().into_bound_py_any(py) };
    let spelt = placement.device().map_or(placement, |device| match device.device_type() {
        DeviceType::CPU | DeviceType::MPS => Placement::Device(device.device_type().into()),
        _ if placement.depends_on_machine() => placement,
        _ => Placement::Index(device.index().unwrap_or(0) as u8),
    });
    placement_object(py, spelt)
}

/// Which device to use and how, with Hugging Face's ``device_map`` and ``max_memory``.
///
/// The keywords are the keys of a config file: ``device``, ``backends``, ``min_memory``, ``prefer``,
/// ``threads``, ``reserve``, ``reserve_per_block``, ``max_memory`` and ``device_map``. A config cannot be changed.
#[pyclass(name = "DeviceConfig", module = "anydevice", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(super) struct PyDeviceConfig(pub DeviceConfig);

#[pymethods]
impl PyDeviceConfig {
    #[new]
    #[pyo3(signature = (**settings))]
    fn new(settings: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        settings.map_or_else(|| Ok(Self(DeviceConfig::default())), |dict| Self::from_dict(dict))
    }

    /// Read a ``.json``, ``.toml`` or ``.yaml`` file.
    #[staticmethod]
    fn from_file(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Self(py.detach(|| DeviceConfig::from_file(path))?))
    }

    /// Read a mapping with the keys of a config file. An unknown key is an error.
    #[staticmethod]
    fn from_dict(mapping: &Object<'_>) -> PyResult<Self> {
        mapping.cast::<PyMapping>().map_err(|_| wrong_type("a config", "a mapping", mapping))?;
        let mut json = String::new();
        write_json(&mut json, mapping, false, 0)?;
        let refuse = |message| Error::new(ErrorKind::InvalidArgument, Brief(message).to_string());
        match Format::Json.read(&json) {
            Ok(config) => Ok(Self(config)),
            Err(fault) => Err(refuse(&fault.message).into()),
        }
    }

    /// What ``save`` would write, as a dict.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let text = PyTuple::new(py, [Format::Json.write(&self.0)?])?;
        crate::python::exit::call(&py.import("json")?.getattr("loads")?, &text, None)
    }

    /// Write the config atomically, in the format that the name ends with.
    ///
    /// A file that has comments is left as it is, with an error.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        Ok(py.detach(|| self.0.save(path))?)
    }

    /// Choose a device by ``device``, ``backends``, ``min_memory`` and ``prefer``, as ``select`` does.
    #[pyo3(signature = (inventory=None))]
    fn select(&self, py: Python<'_>, inventory: Option<&PyInventory>) -> PyResult<PySelection> {
        let inventory = inventory.map(|inventory| &inventory.0);
        select_and_warn(py, self.0.device(), inventory, self.0.select_options())
    }

    /// Where the loaders would put each module of a checkpoint, on ``inventory`` or this machine.
    ///
    /// It needs only the files' headers, and starts no device. The keywords are those of ``load_safetensors``.
    #[pyo3(signature = (checkpoint, inventory=None, *, mmap=false, dtype=None, only=None))]
    fn plan(
        &self,
        py: Python<'_>,
        checkpoint: PathBuf,
        inventory: Option<&PyInventory>,
        mmap: bool,
        dtype: Option<DType>,
        only: Option<&Object<'_>>,
    ) -> PyResult<PyPlan> {
        let options = weights::options("plan", None, None, mmap, dtype, only)?;
        let (inventory, mut caller) = (inventory.map(|own| &own.0), PythonCaller::new());
        Ok(PyPlan(
            py.detach(|| plan_checkpoint(&self.0, &checkpoint, inventory, &options, &mut caller))?,
        ))
    }

    /// A plan for each of the hosts that share a checkpoint, in the order of their inventories.
    ///
    /// Each takes one unbroken stretch of the model, and all their GPUs fill before any CPU.
    #[pyo3(signature = (checkpoint, inventories, *, mmap=false, dtype=None, only=None))]
    fn plan_cluster(
        &self,
        py: Python<'_>,
        checkpoint: PathBuf,
        inventories: Vec<PyRef<'_, PyInventory>>,
        mmap: bool,
        dtype: Option<DType>,
        only: Option<&Object<'_>>,
    ) -> PyResult<Vec<PyPlan>> {
        let options = weights::options("plan_cluster", None, None, mmap, dtype, only)?;
        let hosts: Vec<_> = inventories.iter().map(|own| own.0.clone()).collect();
        let mut caller = PythonCaller::new();
        let plans =
            py.detach(|| plan_for_hosts(&self.0, &checkpoint, &hosts, &options, &mut caller))?;
        Ok(plans.into_iter().map(PyPlan).collect())
    }

    /// Keywords for ``from_pretrained`` that mean what this config does, on this machine and rank.
    ///
    /// A ``device_map`` that leaves modules out needs ``model``, which may be on torch's meta device.
    #[pyo3(signature = (model=None, inventory=None))]
    fn for_transformers<'py>(
        &self,
        py: Python<'py>,
        model: Option<&Object<'_>>,
        inventory: Option<&PyInventory>,
    ) -> PyResult<Bound<'py, PyDict>> {
        plan::for_transformers(py, &self.0, model, inventory.map(|own| &own.0))
    }

    /// Where ``device_map`` puts a module or tensor: an index, a device's name, ``"disk"`` or None.
    ///
    /// The longest prefix of ``name`` that ends at a dot wins, and ``""`` matches every name.
    fn device_for<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Option<Object<'py>>> {
        self.0.device_for(name).map(|placement| placement_object(py, placement)).transpose()
    }

    /// Set the thread count, and make ``max_memory`` the budget for what anydevice allocates.
    ///
    /// Going over is a ``MemoryError``. Budgets from an earlier call end.
    fn apply(&self, py: Python<'_>) -> PyResult<()> {
        Ok(py.detach(|| self.0.apply())?)
    }

    /// The request that ``select`` resolves.
    #[getter]
    fn device(&self) -> String {
        self.0.device().to_string()
    }

    /// The back ends that the program can drive, or None.
    #[getter]
    fn backends(&self) -> Option<Vec<&str>> {
        Some(self.0.backends()?.iter().map(|backend| backend.as_str()).collect())
    }

    /// The least free bytes that the selected device must have, or None.
    #[getter]
    fn min_memory(&self) -> Option<u64> {
        self.0.min_memory().map(|size| size.bytes())
    }

    /// Which memory ranks GPUs of one kind: ``"total"`` or ``"free"``.
    #[getter]
    fn prefer(&self) -> String {
        self.0.prefer().to_string()
    }

    /// What a plan leaves free on each device: bytes, a share such as ``"15%"``, or None for 10%.
    #[getter]
    fn reserve<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.0.reserve.map(|reserve| quantity_object(py, reserve)).transpose()
    }

    /// The bytes that a plan counts beside the weights of each numbered block, for its cache, or None.
    #[getter]
    fn reserve_per_block(&self) -> Option<u64> {
        self.0.reserve_per_block().map(|size| size.bytes())
    }

    /// The most threads per CPU op, or None.
    #[getter]
    fn threads(&self) -> Option<usize> {
        self.0.threads()
    }

    /// A dict or a strategy's name, or None. For transformers, use ``for_transformers``.
    #[getter]
    fn device_map<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        if let Some(strategy) = self.0.strategy() {
            return strategy.into_bound_py_any(py).map(Some);
        }
        let dict = PyDict::new(py);
        for (name, placement) in self.0.device_map() {
            dict.set_item(name, placement_object(py, placement)?)?;
        }
        Ok((!dict.is_empty()).then(|| dict.into_any()))
    }

    /// Bytes or a share for each key, with each numbered GPU as its index. None if it is not set.
    #[getter]
    fn max_memory<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let dict = PyDict::new(py);
        for (key, quantity) in &self.0.max_memory {
            let key = budget_key_object(py, key)?;
            if dict.contains(&key)? {
                bail!(
                    InvalidArgument,
                    "max_memory has two devices that transformers would call {key}"
                );
            }
            dict.set_item(key, quantity_object(py, *quantity)?)?;
        }
        Ok((!dict.is_empty()).then_some(dict))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("DeviceConfig.from_dict({})", text_of(&self.to_dict(py)?)?))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (String,))> {
        Ok((
            py.import("anydevice._native")?.getattr("_config_from_json")?,
            (Format::Json.write(&self.0)?,),
        ))
    }
}

/// Pickles name this function, so its name and argument never change.
#[pyfunction]
pub(super) fn _config_from_json(text: &str) -> PyResult<PyDeviceConfig> {
    Ok(PyDeviceConfig(
        Format::Json.read(text).map_err(|fault| fault.in_file(Path::new("<pickle>")))?,
    ))
}

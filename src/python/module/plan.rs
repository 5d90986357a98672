//! The `Plan` class, and the keywords for transformers.

use std::collections::HashMap;
use std::path::Path;

use pyo3::exceptions::PyModuleNotFoundError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::config::placement_object;
use super::warn;
use crate::config::Machine;
use crate::files::Fault;
use crate::hardware::select::BUILTIN;
use crate::placement::transformers::{self, Keywords, Model};
use crate::python::Object;
use crate::python::arguments::wrong_type;
use crate::{DeviceConfig, DeviceType, Inventory, Placement, Plan};

/// Where each module of a model goes, and why. ``DeviceConfig.plan`` makes one.
#[pyclass(name = "Plan", module = "anydevice", frozen, eq)]
#[derive(PartialEq)]
pub(super) struct PyPlan(pub Plan);

fn map_dict<'py, 'a>(
    py: Python<'py>,
    entries: impl Iterator<Item = (&'a str, Placement)>,
) -> PyResult<Bound<'py, PyDict>> {
    let pairs = entries.map(|(name, placement)| Ok((name, placement_object(py, placement)?)));
    pairs.collect::<PyResult<Vec<_>>>()?.into_py_dict(py)
}

fn bytes_dict(
    py: Python<'_>,
    entries: impl Iterator<Item = (Placement, u64)>,
) -> PyResult<Bound<'_, PyDict>> {
    let pairs = entries.map(|(placement, bytes)| Ok((placement_object(py, placement)?, bytes)));
    pairs.collect::<PyResult<Vec<_>>>()?.into_py_dict(py)
}

#[pymethods]
impl PyPlan {
    /// Each module's device or ``"disk"``, as a config's ``device_map`` takes them.
    #[getter]
    fn device_map<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        map_dict(py, self.0.device_map())
    }

    /// The modules that it places, for a loader's ``only``. In a cluster, these are its host's share.
    #[getter]
    fn modules(&self) -> Vec<&str> {
        self.0.modules().collect()
    }

    /// The bytes of weights on each placement that has a module.
    #[getter]
    fn bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        bytes_dict(py, self.0.bytes())
    }

    /// For each device, a bar that shows how full it is, its modules, and what limits it.
    fn explain(&self) -> String {
        self.0.explain()
    }

    /// What ``anydevice plan --json`` prints.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn __repr__(&self) -> String {
        self.0.explain()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (String,))> {
        Ok((py.import("anydevice._native")?.getattr("_plan_from_json")?, (self.to_json(),)))
    }
}

/// Pickles name this function, so its name and argument never change.
#[pyfunction]
pub(super) fn _plan_from_json(text: &str) -> PyResult<PyPlan> {
    let plan = serde_json::from_str(text);
    Ok(PyPlan(plan.map_err(|error| Fault::from(error).in_file(Path::new("<pickle>")))?))
}

fn names_of(model: &Object<'_>) -> PyResult<Model> {
    if !model.hasattr("named_parameters")? {
        return Err(wrong_type("for_transformers: model", "a torch module", model));
    }
    let with_ties = [("remove_duplicate", false)].into_py_dict(model.py())?;
    let (mut tensors, mut first_names) = (Vec::new(), HashMap::new());
    for method in ["named_parameters", "named_buffers"] {
        for pair in model.call_method(method, (), Some(&with_ties))?.try_iter()? {
            let (name, tensor): (String, Object<'_>) = pair?.extract()?;
            // The tensor is kept, so that its address is not used again.
            let first = first_names.entry(tensor.as_ptr()).or_insert((tensors.len(), tensor)).0;
            tensors.push((name, first));
        }
    }
    let prefix = model.getattr_opt("base_model_prefix")?.map(|own| own.extract()).transpose()?;
    let names: Vec<_> = tensors.iter().map(|(name, _)| name).collect();
    let renaming = model.py().import("anydevice._transformers")?;
    let stored = renaming.call_method1("stored_names", (model, names))?.extract()?;
    Ok(Model { prefix: prefix.unwrap_or_default(), tensors, stored })
}

/// The back ends that torch drives: on this machine those of the installed build, if there is one,
/// and otherwise those of any build.
fn backends_of_torch(py: Python<'_>, is_this_machine: bool) -> PyResult<Vec<&'static str>> {
    let all = vec!["cpu", "cuda", "rocm", "xpu", "metal"];
    let torch = match is_this_machine.then(|| py.import("torch")) {
        Some(Err(error)) if error.is_instance_of::<PyModuleNotFoundError>(py) => return Ok(all),
        Some(torch) => torch?,
        None => return Ok(all),
    };
    let mut built = vec!["cpu", "metal"];
    for (backend, name) in [("cuda", "cuda"), ("rocm", "hip"), ("xpu", "xpu")] {
        let version = torch.getattr("version")?.getattr_opt(name)?;
        built.extend(version.filter(|version| !version.is_none()).map(|_| backend));
    }
    Ok(built)
}

/// The config with torch's back ends in the place of `builtin`, which is also the default.
fn with_torchs_backends(
    py: Python<'_>,
    config: &DeviceConfig,
    is_this_machine: bool,
) -> PyResult<DeviceConfig> {
    let listed = config.backends().map(|all| all.iter().map(|backend| backend.as_str()).collect());
    let mut backends: Vec<_> = listed.unwrap_or(vec![BUILTIN]);
    if backends.extract_if(.., |name| *name == BUILTIN).count() > 0 {
        backends.extend(backends_of_torch(py, is_this_machine)?);
    }
    let mut config = config.clone();
    config.set_backends(backends)?;
    Ok(config)
}

pub(super) fn for_transformers<'py>(
    py: Python<'py>,
    config: &DeviceConfig,
    model: Option<&Object<'_>>,
    inventory: Option<&Inventory>,
) -> PyResult<Bound<'py, PyDict>> {
    let model = model.map(names_of).transpose()?;
    let config = &with_torchs_backends(py, config, inventory.is_none())?;
    let (keywords, warnings) = py.detach(|| -> crate::Result<_> {
        let mut machine = Machine::new(config, inventory)?;
        // torch may know a Vulkan GPU by another name, which the config did not ask about.
        let is_vulkan = |own: &crate::DeviceInfo| {
            own.device.device_type() == DeviceType::Vulkan && crate::config::is_gpu(own)
        };
        if inventory.is_none() && machine.inventory.devices().iter().any(is_vulkan) {
            machine.inventory = std::borrow::Cow::Owned(crate::discover());
        }
        Ok((transformers::keywords(&mut machine, model.as_ref()), machine.warnings))
    })?;
    warnings.iter().try_for_each(|warning| warn(py, warning))?;
    let dict = PyDict::new(py);
    match keywords? {
        Keywords::Map(map) => {
            dict.set_item(
                "device_map",
                map_dict(py, map.iter().map(|(name, own)| (name.as_str(), *own)))?,
            )?;
        }
        Keywords::Strategy(name, budgets) => {
            dict.set_item("device_map", name)?;
            dict.set_item("max_memory", bytes_dict(py, budgets.into_iter())?)?;
        }
    }
    Ok(dict)
}

//! `select`, and the classes that it gives.

use std::path::Path;

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PySet, PyString, PyTuple};

use super::device::PyDevice;
use super::inventory::{PyDeviceInfo, PyInventory};
use crate::files::Fault;
use crate::hardware::select::{discover_for, parse_backends, select_in};
use crate::python::Object;
use crate::python::arguments::{count, wrong_type};
use crate::python::errors::{Expected, text_of};
use crate::{Candidate, Device, Inventory, MemorySize, Request, SelectOptions, Selection};

/// A device that was considered.
#[pyclass(name = "Candidate", module = "anydevice", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(super) struct PyCandidate(Candidate);

#[pymethods]
impl PyCandidate {
    /// The device.
    #[getter]
    fn info(&self) -> PyDeviceInfo {
        PyDeviceInfo(self.0.info().clone())
    }

    /// Every reason why it lost, as text by kind. The chosen device has none.
    ///
    /// The kinds are not_requested, backend, unsupported, memory, rank, same_card and outranked.
    #[getter]
    fn reasons<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.0
            .reasons()
            .iter()
            .map(|reason| (reason.kind().to_string(), reason.to_string()))
            .into_py_dict(py)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let reasons = text_of(self.reasons(py)?.as_any())?;
        Ok(format!("<Candidate {}: {reasons}>", self.0.info().device()))
    }
}

/// The device that ``select`` chose, and why.
#[pyclass(name = "Selection", module = "anydevice", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(super) struct PySelection(pub Selection);

#[pymethods]
impl PySelection {
    /// The chosen device.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device())
    }

    /// All that is known about it.
    #[getter]
    fn info(&self) -> PyDeviceInfo {
        PyDeviceInfo(self.0.info().clone())
    }

    /// Every device that was looked at, the chosen one too.
    #[getter]
    fn candidates(&self) -> Vec<PyCandidate> {
        self.0.candidates().iter().cloned().map(PyCandidate).collect()
    }

    /// The choice, then a line for each device that lost and each back end that was missed.
    fn explain(&self) -> String {
        self.0.explain()
    }

    fn __repr__(&self) -> String {
        format!("<Selection {}>", self.0.info())
    }

    /// The choice, every device and every reason, as JSON.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (String,))> {
        Ok((py.import("anydevice._native")?.getattr("_selection_from_json")?, (self.to_json(),)))
    }
}

/// Pickles name this function, so its name and argument never change.
#[pyfunction]
pub(super) fn _selection_from_json(text: &str) -> PyResult<PySelection> {
    let selection = serde_json::from_str(text);
    Ok(PySelection(selection.map_err(|error| Fault::from(error).in_file(Path::new("<pickle>")))?))
}

pub(super) fn select_and_warn(
    py: Python<'_>,
    request: &Request,
    inventory: Option<&Inventory>,
    options: SelectOptions,
) -> PyResult<PySelection> {
    let (selection, warning) = py.detach(|| select_in(request, inventory, options))?;
    warning.map_or(Ok(()), |warning| super::warn(py, &warning))?;
    Ok(PySelection(selection))
}

/// A string or a device, or a collection of them, which can be a set unless it is `ordered`.
fn names(what: &str, value: &Object<'_>, ordered: bool) -> PyResult<Vec<String>> {
    let name = |item: &Object<'_>| match item.cast::<PyString>() {
        Ok(text) => Ok(text.to_string_lossy().into_owned()),
        Err(_) => match item.extract::<Device>().unless_refused(item.py())? {
            Some(device) => Ok(device.to_string()),
            None => Err(wrong_type(what, "a string, a device or a list of them", item)),
        },
    };
    if value.is_instance_of::<PyList>()
        || value.is_instance_of::<PyTuple>()
        || (value.is_instance_of::<PySet>() && !ordered)
    {
        return value.try_iter()?.map(|item| name(&item?)).collect();
    }
    Ok(vec![name(value)?])
}

/// Choose a device, and say why.
///
/// ``request`` is ``"auto"``, a target (``"gpu"``), a back end (``"rocm"``), a device, a UUID prefix
/// or ``"pci:ADDRESS"``; or several, in a list or with commas, to be tried in order. Only ``"auto"``
/// or a list falls back. ``ANYDEVICE_DEVICE`` takes the place of ``"auto"``.
///
/// ``backends`` lists what the caller can drive, and limits ``"auto"`` and ``"gpu"``. The default,
/// ``"builtin"``, is all that anydevice's kernels run on, and ``"all"`` is no limit.
/// ``min_memory`` is bytes or text such as ``"8GiB"``. ``local_rank`` defaults to the launcher's, and
/// ``inventory`` to this machine. ``prefer`` ranks GPUs by their ``"total"`` or ``"free"`` memory.
#[pyfunction]
#[pyo3(signature = (request=None, inventory=None, *, min_memory=None, backends=None, local_rank=None, prefer=None))]
#[pyo3(
    text_signature = "(request='auto', inventory=None, *, min_memory=None, backends=None, local_rank=None, prefer='total')"
)]
pub(super) fn select(
    py: Python<'_>,
    request: Option<&Object<'_>>,
    inventory: Option<&PyInventory>,
    min_memory: Option<&Object<'_>>,
    backends: Option<&Object<'_>>,
    local_rank: Option<&Object<'_>>,
    prefer: Option<&str>,
) -> PyResult<PySelection> {
    let (request, mut options) = read_request(request, min_memory, backends)?;
    if let Some(rank) = local_rank {
        options = options.local_rank(count("local_rank", rank)?);
    }
    if let Some(prefer) = prefer {
        options = options.prefer(prefer.parse()?);
    }
    select_and_warn(py, &request, inventory.map(|inventory| &inventory.0), options)
}

/// Every device of the best back end that ``request`` allows, in the order of their indices.
///
/// The arguments are those of ``select``. A launcher's rank is ignored.
#[pyfunction]
#[pyo3(signature = (request=None, inventory=None, *, min_memory=None, backends=None))]
#[pyo3(text_signature = "(request='auto', inventory=None, *, min_memory=None, backends=None)")]
pub(super) fn select_all(
    py: Python<'_>,
    request: Option<&Object<'_>>,
    inventory: Option<&PyInventory>,
    min_memory: Option<&Object<'_>>,
    backends: Option<&Object<'_>>,
) -> PyResult<Vec<PyDevice>> {
    let (request, options) = read_request(request, min_memory, backends)?;
    let mut options = options.with_environment()?;
    let devices = py.detach(|| match inventory {
        Some(inventory) => crate::select_all(&request, &inventory.0, &options),
        None => {
            crate::select_all(&request, &discover_for(&request, &mut options, |_| false)?, &options)
        }
    })?;
    Ok(devices.into_iter().map(PyDevice).collect())
}

fn read_request(
    request: Option<&Object<'_>>,
    min_memory: Option<&Object<'_>>,
    backends: Option<&Object<'_>>,
) -> PyResult<(Request, SelectOptions)> {
    let request = match request {
        Some(request) => Request::from_parts(&names("a request", request, true)?)?,
        None => Request::default(),
    };
    let mut options = SelectOptions::default();
    if let Some(size) = min_memory {
        options = options
            .min_memory(text_of(size)?.parse::<MemorySize>().map_err(|e| e.within("min_memory"))?);
    }
    if let Some(backends) = backends {
        options = options.backends(parse_backends(&names("backends", backends, false)?)?);
    }
    Ok((request, options))
}

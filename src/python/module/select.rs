//! `select`, and the classes that it gives.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyList, PySet, PyString, PyTuple};

use super::device::PyDevice;
use super::inventory::{PyDeviceInfo, PyInventory};
use crate::python::Object;
use crate::python::arguments::{count, wrong_type};
use crate::python::errors::{Expected, text_of};
use crate::select::{parse_backends, select_in};
use crate::{Candidate, Device, MemorySize, Request, SelectOptions, Selection};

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
/// ``backends`` lists what the caller can drive, and limits ``"auto"`` and ``"gpu"``. It defaults to
/// CUDA and the CPU. ``"builtin"`` is all that anydevice's kernels run on, and ``"all"`` is no limit.
/// ``min_memory`` is bytes or text such as ``"8GiB"``. ``local_rank`` defaults to the launcher's, and
/// ``inventory`` to this machine.
#[pyfunction]
#[pyo3(signature = (request=None, inventory=None, *, min_memory=None, backends=None, local_rank=None))]
#[pyo3(
    text_signature = "(request='auto', inventory=None, *, min_memory=None, backends=None, local_rank=None)"
)]
pub(super) fn select(
    py: Python<'_>,
    request: Option<&Object<'_>>,
    inventory: Option<&PyInventory>,
    min_memory: Option<&Object<'_>>,
    backends: Option<&Object<'_>>,
    local_rank: Option<&Object<'_>>,
) -> PyResult<PySelection> {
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
    if let Some(rank) = local_rank {
        options = options.local_rank(count("local_rank", rank)?);
    }
    let inventory = inventory.map(|inventory| &inventory.0);
    Ok(PySelection(py.detach(|| select_in(&request, inventory, options))?))
}

//! `discover`, and the classes that it gives.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pyo3::prelude::*;

use super::device::PyDevice;
use crate::python::Object;
use crate::{DeviceInfo, Inventory};

/// One device of an ``Inventory``. What a probe could not learn is None, never zero.
#[pyclass(name = "DeviceInfo", module = "anydevice", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(super) struct PyDeviceInfo(pub DeviceInfo);

#[pymethods]
impl PyDeviceInfo {
    /// What to call it, with the index that its own runtime gives it.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device())
    }

    /// The runtime that drives it, such as ``"cuda"`` or ``"rocm"``.
    #[getter]
    fn backend(&self) -> &str {
        self.0.backend().as_str()
    }

    /// ``"cpu"``, ``"gpu"``, ``"tpu"`` or ``"npu"``. A software Vulkan device is ``"cpu"``.
    #[getter]
    fn target(&self) -> String {
        self.0.target().to_string()
    }

    /// The model's name.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// Bytes of memory. The CPU's are within its cgroup's limit.
    #[getter]
    fn memory_total(&self) -> Option<u64> {
        self.0.memory_total()
    }

    /// Bytes that were free when it was discovered.
    #[getter]
    fn memory_free(&self) -> Option<u64> {
        self.0.memory_free()
    }

    /// Its UUID, as its vendor's tools print it.
    #[getter]
    fn uuid(&self) -> Option<&str> {
        self.0.uuid()
    }

    /// Its PCI address, such as ``"0000:3b:00.0"``.
    #[getter]
    fn pci(&self) -> Option<&str> {
        self.0.pci()
    }

    /// Such as ``"sm_90"``, ``"gfx1100"`` or ``"x86_64 avx2"``.
    #[getter]
    fn architecture(&self) -> Option<&str> {
        self.0.architecture()
    }

    /// Whether it is an accelerator that shares the host's memory.
    #[getter]
    fn integrated(&self) -> bool {
        self.0.integrated()
    }

    /// For the CPU, the logical cores that this process may use.
    #[getter]
    fn cores(&self) -> Option<usize> {
        self.0.cores()
    }

    /// Why anydevice's kernels cannot run on this CUDA device, though other libraries' may.
    #[getter]
    fn unsupported(&self) -> Option<&str> {
        self.0.unsupported()
    }

    /// Whether the two are one card, seen through different back ends.
    fn is_same_card(&self, other: &Self) -> bool {
        self.0.is_same_card(&other.0)
    }

    fn __repr__(&self) -> String {
        format!("<DeviceInfo {}>", self.0)
    }
}

/// The devices of one machine, and why there are no more. It prints as a table.
#[pyclass(name = "Inventory", module = "anydevice", frozen, eq, hash)]
#[derive(PartialEq, Hash)]
pub(super) struct PyInventory(pub Inventory);

#[pymethods]
impl PyInventory {
    /// Read what ``to_json`` or ``anydevice list --json`` wrote.
    #[staticmethod]
    fn from_file(path: PathBuf) -> PyResult<Self> {
        Ok(Self(Inventory::from_file(path)?))
    }

    /// The JSON that ``from_file`` reads.
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    /// Every device. Discovery puts the CPU first.
    #[getter]
    fn devices(&self) -> Vec<PyDeviceInfo> {
        self.0.devices().iter().cloned().map(PyDeviceInfo).collect()
    }

    /// For each back end that gave nothing, or less than the machine has, the reason.
    #[getter]
    fn notes(&self) -> BTreeMap<&str, &str> {
        self.0.notes().map(|(backend, note)| (backend.as_str(), note)).collect()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, (String,))> {
        Ok((py.import("anydevice._native")?.getattr("_inventory_from_json")?, (self.to_json(),)))
    }
}

/// Pickles name this function, so its name and argument never change.
#[pyfunction]
pub(super) fn _inventory_from_json(text: &str) -> PyResult<PyInventory> {
    Ok(PyInventory(
        Inventory::from_json(text).map_err(|fault| fault.in_file(Path::new("<pickle>")))?,
    ))
}

/// Find the machine's devices, afresh on each call. It never starts CUDA in this process.
#[pyfunction]
pub(super) fn discover(py: Python<'_>) -> PyInventory {
    PyInventory(py.detach(crate::discover))
}

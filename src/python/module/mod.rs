//! `anydevice._native`, the extension module of our wheel.

/// Defines `add_to`, which adds these functions of a file to the module.
macro_rules! add_functions {
    ($($name:ident)*) => {
        pub(super) fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!(self::$name, module)?)?;)*
            Ok(())
        }
    };
}

mod config;
mod contract;
mod convert;
mod create;
mod derived;
mod device;
mod dtypes;
mod generated;
mod images;
mod inventory;
mod observe;
mod ops;
pub(super) mod pickles;
mod plan;
mod quantized;
mod random;
mod rearrange;
mod record;
mod save;
mod search;
mod select;
mod shape;
mod weights;

use std::ffi::OsString;

use pyo3::prelude::*;

use super::Object;
use super::arguments::count;
use super::errors::text_of;
use crate::backend::wgpu;
use crate::error::bail;
use crate::{Device, bridge};

/// Set the most threads that one CPU op uses, from 1 to 1024. Results don't depend on it.
#[pyfunction]
fn set_num_threads(threads: &Object<'_>) -> PyResult<()> {
    Ok(crate::set_num_threads(count("the number of threads", threads)?)?)
}

/// The most threads that one CPU op uses.
///
/// Until it is set, this is the number of fast physical cores that the process may use, or ``OMP_NUM_THREADS`` if
/// that is lower.
#[pyfunction]
fn get_num_threads() -> usize {
    crate::get_num_threads()
}

/// Wait until all work on ``device`` has finished.
#[pyfunction]
fn synchronize(py: Python<'_>, device: Device) -> PyResult<()> {
    Ok(py.detach(|| crate::synchronize(device))?)
}

/// Give the system back the memory of ``device`` that anydevice keeps for reuse.
///
/// It waits for the device's work first. Tensors and budgets stay as they are.
#[pyfunction]
fn empty_cache(py: Python<'_>, device: Device) -> PyResult<()> {
    Ok(py.detach(|| crate::empty_cache(device))?)
}

#[pyfunction]
fn _run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| crate::cli::run(arguments))
}

/// How many dispatches, submissions and waits a Vulkan or Metal device has had. It is for tests
/// and benchmarks.
#[pyfunction]
fn _gpu_counters(device: Device) -> PyResult<(u64, u64, u64)> {
    if !wgpu::drives(device) {
        bail!(InvalidArgument, "{device} has no such counters");
    }
    Ok(wgpu::counters(crate::runtime::open(device)?)?.into())
}

/// Issues an `AnydeviceWarning`, which the caller's filters may turn into an error.
fn warn(py: Python<'_>, message: &str) -> PyResult<()> {
    let class = py.import("anydevice._errors")?.getattr("AnydeviceWarning")?;
    py.import("warnings")?.call_method1("warn", (message, class)).map(drop)
}

/// Says where pip's copy of cuBLAS would be. Other entries of the path, such as the working
/// directory, are no place to load libraries from.
fn find_packages(py: Python<'_>) -> PyResult<()> {
    for entry in py.import("sys")?.getattr("path")?.try_iter()? {
        let folder = text_of(&entry?)?;
        if std::path::Path::new(&folder).is_absolute() && folder.ends_with("-packages") {
            bridge::add_package_folder(&folder).map_err(crate::Error::from)?;
        }
    }
    Ok(())
}

#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::config::{_config_from_json, PyDeviceConfig};
    #[pymodule_export]
    use super::convert::{asarray, astype, from_dlpack};
    #[pymodule_export]
    use super::create::{
        arange, empty, empty_like, eye, full, full_like, linspace, ones, ones_like, zeros,
        zeros_like,
    };
    #[pymodule_export]
    use super::device::PyDevice;
    #[pymodule_export]
    use super::images::{avg_pool, conv, group_norm, max_pool, pad, resize};
    #[pymodule_export]
    use super::inventory::{_inventory_from_json, PyDeviceInfo, PyInventory, discover};
    #[pymodule_export]
    use super::observe::{PyMemoryStats, PyProfile, PyProfileRow, memory_stats, profile};
    #[pymodule_export]
    use super::pickles::{_quantized_v1, _tensor_v1, _tensor_v2};
    #[pymodule_export]
    use super::plan::{_plan_from_json, PyPlan};
    #[pymodule_export]
    use super::quantized::{PyQuantizedTensor, quantize};
    #[pymodule_export]
    use super::random::PyGenerator;
    #[pymodule_export]
    use super::record::{PyRecorded, record};
    #[pymodule_export]
    use super::save::{save_gguf, save_safetensors};
    #[pymodule_export]
    use super::select::{_selection_from_json, PyCandidate, PySelection, select, select_all};
    #[pymodule_export]
    use super::weights::{PyGguf, load_gguf, load_safetensors};
    #[pymodule_export]
    use super::{
        _gpu_counters, _run_command, empty_cache, get_num_threads, set_num_threads, synchronize,
    };
    #[pymodule_export]
    use crate::python::tensor::PyTensor;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        use super::{contract, derived, dtypes, generated, ops, rearrange, search, shape};

        for add_to in [
            generated::add_to,
            ops::add_to,
            derived::add_to,
            shape::add_to,
            rearrange::add_to,
            contract::add_to,
            search::add_to,
            dtypes::add_to,
        ] {
            add_to(module)?;
        }
        module.add("_extension_table", crate::python::custom::table::capsule(module.py())?)?;
        // The package imports these names, and PyO3 lists the private ones too.
        let mut names: Vec<String> = module.index()?.extract()?;
        names.retain(|name| !name.starts_with('_'));
        module.setattr("__all__", names)?;
        super::find_packages(module.py())
    }

    #[pymodule_export]
    #[allow(non_upper_case_globals, reason = "the name is Python's")]
    const __version__: &str = env!("CARGO_PKG_VERSION");
}

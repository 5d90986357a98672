//! The device layer of an ML program, without libtorch.
//!
//! - **Name** a device as PyTorch does: `Device` and `DeviceType`.
//! - **Discover** what the machine has and **select** one, with the reasons: `discover` and
//!   `select_device`, under the `discover` feature.
//! - **Save** that choice: `DeviceConfig`, under `config`.
//! - **Run** CPU and CUDA kernels there: `Tensor` and `ops`, under `runtime`.
//!
//! ```
//! # #[cfg(all(feature = "runtime", feature = "discover"))] {
//! use anydevice::{Tensor, ops, select_device};
//!
//! let choice = select_device("cuda,cpu")?;
//! println!("{}", choice.explain());
//! let x = Tensor::from_vec(vec![1.0_f32, 4.0], &[2])?.to(choice.device())?;
//! assert_eq!(ops::sqrt(&x)?.to_vec::<f32>()?, [1.0, 2.0]);
//! # }
//! # Ok::<(), anydevice::Error>(())
//! ```
//!
//! Those three features are on by default, and only `runtime` needs a C++ compiler. `wgpu` adds
//! kernels for Vulkan and Metal GPUs, and `python` adds
//! PyO3 conversions for devices, tensors and errors. The manual is in the crate's `docs` folder.

#[cfg(all(doctest, feature = "runtime", feature = "discover"))]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(feature = "runtime")]
mod backend;
#[cfg(feature = "runtime")]
mod bridge;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "config")]
mod config;
#[cfg(any(feature = "discover", feature = "runtime"))]
mod files;
#[cfg(feature = "runtime")]
mod graph;
#[cfg(feature = "discover")]
mod hardware;
#[cfg(feature = "runtime")]
mod layout_checks;
#[cfg(any(feature = "config", feature = "runtime"))]
mod limits;
#[cfg(any(feature = "config", feature = "runtime"))]
mod module_names;
#[cfg(feature = "runtime")]
pub mod ops;
#[cfg(all(feature = "config", feature = "runtime"))]
mod placement;
#[cfg(feature = "python")]
mod python;
#[cfg(feature = "runtime")]
mod runtime;
#[cfg(any(feature = "discover", feature = "runtime"))]
mod system;
#[cfg(feature = "runtime")]
mod tensor;
mod text;
mod types;
#[cfg(feature = "runtime")]
mod weights;

use types::error;

#[cfg(feature = "config")]
pub use config::{DeviceConfig, Placement};
pub use error::{Error, ErrorKind, Result};
#[cfg(fuzzing)]
pub use hardware::discover::mask::Mask;
#[cfg(all(feature = "config", feature = "runtime"))]
pub use placement::Plan;
pub use types::{
    ComputeDevice, CpuDevice, CudaDevice, Device, DeviceId, DeviceParseError, DeviceType,
    NativeRuntimeBackendKind, NativeRuntimeFlavorParseError, ProcessorTarget, RuntimeDevice,
};
#[cfg(all(fuzzing, feature = "runtime"))]
pub use weights::gguf::gguf_ranges;
#[cfg(feature = "discover")]
pub use {
    hardware::discover::{DeviceInfo, Inventory, discover},
    hardware::select::{
        Candidate, MemorySize, Prefer, Reason, ReasonKind, Request, SelectOptions, Selection,
        select, select_all, select_device, select_device_with,
    },
};
#[cfg(feature = "runtime")]
pub use {
    runtime::{empty_cache, get_num_threads, set_num_threads, synchronize},
    tensor::{QuantizedTensor, Tensor},
    types::{DType, Element, QuantizedFormat},
    weights::{Gguf, LoadOptions, MetadataValue, Weight, load_gguf, load_safetensors},
};

/// What the code that [`custom_op!`] writes needs. It may change in any release.
#[cfg(feature = "runtime")]
#[doc(hidden)]
pub mod __private {
    pub use crate::ops::custom::call::Call;
    pub use crate::ops::custom::definition::{CppBody, Definition};
    pub use crate::ops::custom::parameters::{Argument, Parameter, Show, hold_result};
    #[cfg(feature = "python")]
    pub use {
        crate::python::custom::{Caller, PythonParameter},
        pyo3,
    };
}

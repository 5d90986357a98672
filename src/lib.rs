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
//! use anydevice::{Tensor, select_device};
//!
//! let choice = select_device("cuda,cpu")?;
//! println!("{}", choice.explain());
//! let x = Tensor::new([1.0_f32, 4.0], choice.device())?;
//! assert_eq!((x.sqrt()? + &x)?.to_vec::<f32>()?, [2.0, 6.0]);
//! # }
//! # Ok::<(), anydevice::Error>(())
//! ```
//!
//! `runtime`, `discover` and `config` are on by default, and of them only `runtime` needs a C++ compiler.
//!
//! | Feature | Adds |
//! |---|---|
//! | `wgpu` | Kernels for Vulkan and Metal GPUs |
//! | `cxx` | `DeviceType` and `Device` as cxx extern types, and their C++ headers, without `runtime` |
//! | `python` | PyO3 conversions for devices, tensors and errors, and `TorchDevice` |
//! | `extension` | `custom_op!` for a Python extension that uses the `anydevice` package's runtime |
//! | `ndarray` | `TryFrom` between tensors and that crate's arrays |
//!
//! The manual is in the crate's `docs` folder.

#[cfg(all(doctest, feature = "runtime", feature = "discover"))]
#[doc = include_str!("../README.md")]
struct Readme;
#[cfg(all(doctest, feature = "runtime"))]
#[doc = include_str!("../docs/rust.md")]
struct RustPage;

#[cfg(feature = "runtime")]
#[macro_use]
mod samples;

#[cfg(custom_ops)]
mod abi;
#[cfg(feature = "runtime")]
mod backend;
#[cfg(feature = "runtime")]
mod bridge;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "config")]
mod config;
#[cfg(custom_ops)]
mod custom;
#[cfg(any(feature = "discover", feature = "runtime"))]
mod files;
#[cfg(feature = "runtime")]
mod graph;
#[cfg(feature = "discover")]
mod hardware;
#[cfg(custom_ops)]
mod layout_checks;
#[cfg(any(feature = "config", feature = "runtime"))]
mod limits;
#[cfg(any(feature = "config", feature = "runtime"))]
mod module_names;
#[cfg(feature = "runtime")]
pub mod ops;
/// The types of a [`custom_op!`]. The built-in ops need the `runtime` feature.
#[cfg(all(custom_ops, not(feature = "runtime")))]
pub mod ops {
    pub use crate::abi::{Context, Output, TensorView};
    pub use crate::custom::View;
    pub use crate::custom::parameters::RustArgument;
}
#[cfg(all(feature = "config", feature = "runtime"))]
mod placement;
#[cfg(feature = "runtime")]
mod profile;
#[cfg(feature = "python")]
mod python;
#[cfg(feature = "runtime")]
mod record;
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
#[cfg(all(custom_ops, not(feature = "runtime")))]
pub use custom::Tensor;
pub use error::{Error, ErrorKind, Result};
#[cfg(fuzzing)]
pub use hardware::discover::mask::Mask;
#[cfg(all(feature = "config", feature = "runtime"))]
pub use placement::Plan;
#[cfg(feature = "python")]
pub use python::TorchDevice;
pub use types::{
    ComputeDevice, CpuDevice, CudaDevice, Device, DeviceId, DeviceParseError, DeviceType,
    IntoDevice, NativeRuntimeBackendKind, NativeRuntimeFlavorParseError, ProcessorTarget,
    RuntimeDevice,
};
#[cfg(custom_ops)]
pub use types::{DType, FloatInfo};
#[cfg(all(fuzzing, feature = "runtime"))]
pub use weights::gguf::gguf_ranges;
#[cfg(feature = "runtime")]
pub use {
    half::{bf16, f16},
    ops::random::Generator,
    profile::{Profile, ProfileRow, profile},
    record::{Recorded, Results, record},
    runtime::{
        MemoryStats, empty_cache, get_num_threads, memory_stats, set_num_threads, synchronize,
    },
    tensor::{AsWeight, Axes, Key, NewShape, QuantizedTensor, Shape, Tensor, Weight},
    types::{Element, QuantizedFormat},
    weights::{
        Gguf, LoadOptions, MetadataValue, load_gguf, load_safetensors, save_gguf, save_safetensors,
    },
};
#[cfg(feature = "discover")]
pub use {
    hardware::discover::{DeviceInfo, Inventory, discover},
    hardware::select::{
        Candidate, IntoMemorySize, MemorySize, Prefer, Reason, ReasonKind, Request, SelectOptions,
        Selection, select, select_all, select_device, select_device_with,
    },
};

/// What the code that [`custom_op!`] writes needs. It may change in any release.
#[cfg(custom_ops)]
#[doc(hidden)]
pub mod __private {
    pub use crate::abi::Reporter;
    pub use crate::abi::definition::{Body, Definition, List, Operand, Text};
    #[cfg(feature = "runtime")]
    pub use crate::custom::from_rust::{Hold, run, run_to};
    pub use crate::custom::parameters::{Parameter, Words};
    #[cfg(feature = "python")]
    pub use {
        crate::python::custom::{PythonParameter, call_from_python, connect},
        pyo3,
    };
}

//! The values that every other part passes around: devices, dtypes, quantized formats and errors.
//! Nothing here does I/O.

mod backend;
mod convert;
mod device_type;
#[cfg(custom_ops)]
#[cfg_attr(not(feature = "runtime"), allow(dead_code))]
mod dtype;
#[cfg(feature = "runtime")]
mod element;
pub(crate) mod error;
#[cfg(feature = "cxx")]
mod extern_types;
#[cfg(feature = "runtime")]
mod format;
mod indexed;
mod into_device;
#[cfg(custom_ops)]
mod limits;
mod parse;
#[cfg(feature = "runtime")]
pub(crate) mod per_device;
#[cfg(custom_ops)]
pub(crate) mod shape;
mod stored;
mod target;
mod typed;

pub use backend::{NativeRuntimeBackendKind, NativeRuntimeFlavorParseError};
pub use device_type::DeviceType;
#[cfg(custom_ops)]
pub use dtype::DType;
#[cfg(feature = "runtime")]
pub(crate) use dtype::Kind;
pub use indexed::Device;
pub use into_device::IntoDevice;
#[cfg(custom_ops)]
pub use limits::FloatInfo;
pub use parse::DeviceParseError;
pub(crate) use stored::{stored_as_text, stored_by_name};
pub use target::{ComputeDevice, ProcessorTarget};
pub use typed::{CpuDevice, CudaDevice, DeviceId, RuntimeDevice};
#[cfg(feature = "runtime")]
pub use {element::Element, format::QuantizedFormat};

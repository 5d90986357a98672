//! The values that every other part passes around: devices, dtypes, quantized formats and errors.
//! Nothing here does I/O.

mod backend;
mod convert;
mod device_type;
#[cfg(feature = "runtime")]
mod dtype;
pub(crate) mod error;
#[cfg(feature = "runtime")]
mod format;
mod indexed;
mod parse;
#[cfg(feature = "runtime")]
pub(crate) mod per_device;
mod stored;
mod target;
mod typed;

pub use backend::{NativeRuntimeBackendKind, NativeRuntimeFlavorParseError};
pub use device_type::DeviceType;
#[cfg(feature = "runtime")]
pub(crate) use dtype::Kind;
pub use indexed::Device;
pub use parse::DeviceParseError;
pub(crate) use stored::{stored_as_text, stored_by_name};
pub use target::{ComputeDevice, ProcessorTarget};
pub use typed::{CpuDevice, CudaDevice, DeviceId, RuntimeDevice};
#[cfg(feature = "runtime")]
pub use {
    dtype::{DType, Element},
    format::QuantizedFormat,
};

//! The value types that name devices. Nothing here does I/O.

mod backend;
mod convert;
mod device_type;
mod indexed;
mod parse;
mod stored;
mod target;
mod typed;

pub use backend::{NativeRuntimeBackendKind, NativeRuntimeFlavorParseError};
pub use device_type::DeviceType;
pub use indexed::Device;
pub use parse::DeviceParseError;
pub(crate) use stored::{stored_as_text, stored_by_name};
pub use target::{ComputeDevice, ProcessorTarget};
pub use typed::{CpuDevice, CudaDevice, DeviceId, RuntimeDevice};

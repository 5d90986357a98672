//! The device layer of an ML program, without libtorch.

#[cfg(feature = "runtime")]
mod bridge;
#[cfg(feature = "cli")]
mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod device;
mod error;
#[cfg(feature = "runtime")]
pub mod ops;
#[cfg(feature = "python")]
mod python;
#[cfg(feature = "runtime")]
mod runtime;
#[cfg(feature = "runtime")]
mod tensor;
mod text;
#[cfg(feature = "runtime")]
mod weights;

pub use device::{Device, DeviceParseError, DeviceType};
pub use error::{Error, ErrorKind, Result};
#[cfg(feature = "runtime")]
pub use {
    runtime::{get_num_threads, set_num_threads, synchronize},
    tensor::{DType, Element, Tensor},
    weights::{LoadOptions, load_safetensors},
};

//! The device layer of an ML program, without libtorch.

mod device;
mod error;
mod text;

pub use device::{Device, DeviceParseError, DeviceType};
pub use error::{Error, ErrorKind, Result};

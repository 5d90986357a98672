//! The value types that name devices. Nothing here does I/O.

mod device_type;
mod indexed;
mod parse;
mod stored;

pub use device_type::DeviceType;
pub use indexed::Device;
pub use parse::DeviceParseError;

//! The value types as cxx extern types, whose C++ twins are in `anydevice/device.h`.

use cxx::{ExternType, kind, type_id};

use super::{Device, DeviceType};

// SAFETY: both are one signed byte, of which every value is valid.
unsafe impl ExternType for DeviceType {
    type Id = type_id!("c10::DeviceType");
    type Kind = kind::Trivial;
}

// SAFETY: both are a type and then a signed byte, of which every value is valid.
unsafe impl ExternType for Device {
    type Id = type_id!("anydevice::Device");
    type Kind = kind::Trivial;
}

//! The form in which a tensor crosses to C++.

use crate::Device;

/// The Rust side of `anydevice::TensorView`. It borrows from a tensor, without saying so in its type.
#[repr(C)]
pub(crate) struct TensorView {
    pub(crate) data: *mut u8,
    pub(crate) shape: *const usize,
    pub(crate) strides: *const isize,
    pub(crate) ndim: i32,
    pub(crate) device: Device,
    pub(crate) dtype: u8,
    pub(crate) itemsize: u8,
}

const _: () = assert!(size_of::<TensorView>() == 32);

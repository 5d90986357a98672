//! The form in which a tensor crosses to C++.

use crate::Device;

/// A tensor as a custom op's body gets it: `anydevice::TensorView` of `anydevice/tensor_view.h`, as
/// a cxx extern type. It is for C++ to use.
// It borrows from a tensor without saying so, which is why only references to it are handed out.
#[derive(Debug)]
#[repr(C)]
pub struct TensorView {
    pub(crate) data: *mut u8,
    pub(crate) shape: *const usize,
    pub(crate) strides: *const isize,
    pub(crate) ndim: i32,
    pub(crate) device: Device,
    pub(crate) dtype: u8,
    pub(crate) itemsize: u8,
}

const _: () = assert!(size_of::<TensorView>() == 32);

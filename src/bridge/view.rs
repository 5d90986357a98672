//! The forms in which memory and tensors cross to C++.

use std::ptr;

use crate::Device;
use crate::layout_checks::assert_layout;

/// A place in a device's memory: a buffer, and an offset in it in bytes.
///
/// A back end whose memory has addresses, as the CPU's and CUDA's do, has just one buffer. Its
/// handle is 0, and an offset in it is an address.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub(crate) struct Location {
    pub buffer: usize,
    pub offset: usize,
}

assert_layout!(Location = "anydevice::Location", size 16, {
    buffer = "buffer" at 0,
    offset = "offset" at 8,
});

impl Location {
    /// What a back end gives when it cannot allocate.
    pub const NULL: Self = Self { buffer: 0, offset: 0 };
    /// Where a tensor with no elements is. It is aligned for every dtype, and is never read.
    pub const EMPTY: Self = Self { buffer: 0, offset: 64 };

    #[inline]
    pub fn at(address: *mut u8) -> Self {
        Self { buffer: 0, offset: address.expose_provenance() }
    }

    /// This means something only if the back end's memory has addresses.
    #[inline]
    pub fn address(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.offset)
    }

    #[inline]
    pub fn moved_by(self, bytes: isize) -> Self {
        Self { offset: self.offset.wrapping_add_signed(bytes), ..self }
    }
}

/// A tensor as a custom op's body gets it: `anydevice::TensorView` of `anydevice/tensor_view.h`, as
/// a cxx extern type. It is for C++ to use.
// It borrows from a tensor without saying so, which is why only references to it are handed out.
#[derive(Debug)]
#[repr(C)]
pub struct TensorView {
    /// That of the element at index zero.
    pub(crate) location: Location,
    pub(crate) shape: *const usize,
    pub(crate) strides: *const isize,
    pub(crate) ndim: i32,
    pub(crate) device: Device,
    pub(crate) dtype: u8,
    pub(crate) itemsize: u8,
}

assert_layout!(TensorView = "anydevice::TensorView", size 40, {
    location = "buffer_" at 0,
    shape = "shape_" at 16,
    strides = "strides_" at 24,
    ndim = "ndim_" at 32,
    device = "device_" at 36,
    dtype = "dtype_" at 38,
    itemsize = "itemsize_" at 39,
});

//! The forms in which memory and tensors cross to C++.

use std::ptr;

use crate::layout_checks::assert_layout;
use crate::{DType, Device};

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
    /// Where the element at index zero is.
    pub(crate) location: Location,
    pub(crate) shape: *const usize,
    pub(crate) strides: *const isize,
    pub(crate) ndim: i32,
    pub(crate) device: Device,
    pub(crate) dtype: u8,
    pub(crate) itemsize: u8,
}

/// There is one for each axis of any view, even a view of a tensor's bytes.
static ZERO_STRIDES: [isize; 17] = [0; _];

impl TensorView {
    /// It is valid for as long as the memory, `shape` and `strides` are.
    #[inline]
    pub(crate) fn new(
        location: Location,
        shape: &[usize],
        strides: &[isize],
        dtype: DType,
        device: Device,
    ) -> Self {
        // A kernel may step along an empty input's other axes, though no memory is there.
        let strides =
            if shape.iter().all(|&size| size > 0) { strides } else { &ZERO_STRIDES[..shape.len()] };
        Self {
            location,
            shape: shape.as_ptr(),
            strides: strides.as_ptr(),
            ndim: shape.len() as i32,
            device,
            dtype: dtype as u8,
            itemsize: dtype.itemsize() as u8,
        }
    }

    /// A number in the low bits of `bits`: the `Scalar` of `cpp/ops/call.h`, which has no shape.
    #[inline]
    pub(crate) fn scalar(bits: &u64, dtype: DType) -> Self {
        let location = Location::at(ptr::from_ref(bits).cast_mut().cast());
        Self { shape: ptr::null(), ..Self::new(location, &[], &[], dtype, Device::CPU) }
    }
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

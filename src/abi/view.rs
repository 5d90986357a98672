//! The forms in which memory and tensors reach a kernel.

use std::{fmt, ptr, slice};

use crate::layout_checks::assert_layout;
use crate::types::shape::Tuple;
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

#[cfg_attr(not(feature = "runtime"), allow(dead_code))]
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

/// A tensor as a custom op's `check` and body get it, borrowed for the call. It is `anydevice::TensorView`
/// of `anydevice/tensor_view.h`, and with the `cxx` feature a bridge can name it as an extern type.
///
/// ```
/// # #[cfg(feature = "runtime")] {
/// use anydevice::ops::{Context, Output, TensorView};
/// use anydevice::{DType, Error, ErrorKind, Result, Tensor};
///
/// anydevice::custom_op! {
///     fn last(x: &Tensor) -> (out);
///     check = |x: &TensorView| match (x.shape(), x.dtype()) {
///         ([(1..)], DType::Int32) => Ok([Output::new([], DType::Int32)]),
///         _ => Err(Error::new(ErrorKind::Shape, format!("cannot take {x:?}"))),
///     };
///     // SAFETY: the body reads one element of an int32 vector that has some, and writes the result's.
///     unsafe { cpu: rust(copy_last) }
/// }
///
/// unsafe fn copy_last(_: &Context, x: &TensorView, out: &TensorView) -> Result<()> {
///     let offset = (x.numel() as isize - 1) * x.strides()[0];
///     unsafe { out.data::<i32>().write(x.data::<i32>().offset(offset).read()) };
///     Ok(())
/// }
///
/// assert_eq!(last(&Tensor::new([[1, 2], [3, 4]], "cpu")?.i((.., 0))?)?.item::<i32>()?, 3);
/// # }
/// # Ok::<(), anydevice::Error>(())
/// ```
// It borrows from a tensor without saying so, which is why only references to it are handed out.
#[repr(C)]
pub struct TensorView {
    /// Where the element at index zero is.
    pub(crate) location: Location,
    pub(crate) shape: *const usize,
    pub(crate) strides: *const isize,
    pub(crate) ndim: i32,
    pub(crate) device: Device,
    pub(crate) dtype: DType,
    pub(crate) itemsize: u8,
}

// SAFETY: it never changes, and gives the elements only as a raw pointer.
unsafe impl Sync for TensorView {}

impl TensorView {
    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        // SAFETY: whoever lends a view keeps its shape, and lends no scalar.
        unsafe { slice::from_raw_parts(self.shape, self.ndim()) }
    }

    /// For each axis, how many elements apart its neighbouring positions lie. A stride may be zero
    /// or negative, and that of an axis of size one means nothing. For a tensor without elements, a body
    /// gets zeros.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        // SAFETY: whoever lends a view keeps its strides.
        unsafe { slice::from_raw_parts(self.strides, self.ndim()) }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements are.
    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.ndim as usize
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.shape().iter().product()
    }

    /// Whether the elements lie in row-major order, with no gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let steps = self.shape().iter().zip(self.strides()).filter(|&(&size, _)| size > 1);
        let next =
            |expected, (&size, &stride)| (stride == expected).then(|| stride * size as isize);
        self.numel() == 0 || steps.rev().try_fold(1, next).is_some()
    }

    /// The address on the device of the element at index zero, for a body on the CPU or CUDA. Strides
    /// may be negative, so others may lie before it. Other libraries may write the memory at any time.
    #[inline]
    pub fn data<T>(&self) -> *mut T {
        self.location.address().cast()
    }
}

impl fmt::Debug for TensorView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, strides) = (Tuple(self.shape()), Tuple(self.strides()));
        write!(f, "{} {shape} with strides {strides} on {}", self.dtype, self.device)
    }
}

/// There is one for each axis of any view, even a view of a tensor's bytes.
#[cfg(feature = "runtime")]
static ZERO_STRIDES: [isize; 17] = [0; _];

#[cfg(feature = "runtime")]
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
            dtype,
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

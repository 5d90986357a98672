//! [`TensorRef`]: a tensor or another library's array, borrowed for one call.

use super::layout::{Layout, Tuple};
use super::{Access, DType, Tensor};
use crate::abi::{Location, TensorView};
use crate::error::bail;
use crate::{Device, Result};

/// An array whose memory something else keeps for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct TensorRef<'a> {
    pub(crate) layout: &'a Layout,
    /// Where the element at index zero is.
    pub(crate) location: Location,
    pub(super) dtype: DType,
    device: Device,
    /// Absent for memory that is lent without one.
    tensor: Option<&'a Tensor>,
}

impl Tensor {
    #[inline]
    pub(crate) fn view(&self) -> TensorRef<'_> {
        let (layout, location) = (self.layout(), self.location());
        TensorRef {
            layout,
            location,
            dtype: self.dtype(),
            device: self.device(),
            tensor: Some(self),
        }
    }
}

impl<'a> TensorRef<'a> {
    /// The size of each axis.
    #[inline]
    pub fn shape(self) -> &'a [usize] {
        &self.layout.shape
    }

    /// For each axis, how many elements apart its neighbouring positions lie. A stride may be zero
    /// or negative, and that of an axis of size one means nothing.
    #[inline]
    pub fn strides(self) -> &'a [isize] {
        &self.layout.strides
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(self) -> DType {
        self.dtype
    }

    /// Where the elements are.
    #[inline]
    pub fn device(self) -> Device {
        self.device
    }

    /// The number of elements.
    #[inline]
    pub fn numel(self) -> usize {
        self.layout.numel()
    }

    /// Whether the elements lie in row-major order, with no gaps.
    #[inline]
    pub fn is_contiguous(self) -> bool {
        self.layout.is_contiguous()
    }

    /// # Safety
    ///
    /// Every element lies in memory of `device` that may be written, and that stays valid for `'a`.
    #[inline]
    pub(crate) unsafe fn new(
        layout: &'a Layout,
        location: Location,
        dtype: DType,
        device: Device,
    ) -> Self {
        Self { layout, location, dtype, device, tensor: None }
    }

    #[inline]
    pub(crate) fn tensor(self) -> Option<&'a Tensor> {
        self.tensor
    }

    #[inline]
    pub(crate) fn is_aligned(self) -> bool {
        self.location.offset & (self.dtype.itemsize() - 1) == 0
    }

    /// Its form for C++, which is valid for `'a`.
    #[inline]
    pub(crate) fn for_kernel(self) -> TensorView {
        TensorView::new(self.location, self.shape(), self.strides(), self.dtype, self.device)
    }

    /// Fails unless it has the device, shape and dtype of a result. Errors call it `name`.
    #[inline]
    pub(crate) fn check_fits(
        self,
        name: &str,
        device: Device,
        shape: &[usize],
        dtype: DType,
    ) -> Result<()> {
        if self.device != device {
            bail!(DeviceMismatch, "{name} is on {}, but the inputs are on {device}", self.device);
        }
        if self.dtype != dtype {
            bail!(DType, "{name} is {}, but the result is {dtype}", self.dtype);
        }
        if !self.shape().iter().eq(shape) {
            let (found, shape) = (Tuple(self.shape()), Tuple(shape));
            bail!(Shape, "{name} has shape {found}, but the result has {shape}");
        }
        Ok(())
    }

    /// Fails unless a kernel may write each element. Errors call it `name`.
    #[inline]
    pub(crate) fn check_writable(self, name: &str, any_alignment: bool) -> Result<()> {
        if self.tensor.is_some_and(|tensor| tensor.storage().access() != Access::Writable) {
            bail!(InvalidArgument, "{name} is read-only");
        }
        if !any_alignment && !self.is_aligned() {
            let (offset, dtype) = (self.location.offset, self.dtype);
            bail!(InvalidArgument, "{name} is at {offset:#x}, which is not aligned for {dtype}");
        }
        if self.overlaps_itself() {
            let (shape, strides) = (Tuple(self.shape()), Tuple(self.strides()));
            bail!(
                InvalidArgument,
                "{name} overlaps itself: it has shape {shape} and strides {strides}"
            );
        }
        if self.tensor.is_some_and(|tensor| tensor.0.in_broadcast) {
            bail!(
                InvalidArgument,
                "{name} is part of a broadcast tensor, whose elements repeat; copy that first"
            );
        }
        Ok(())
    }
}

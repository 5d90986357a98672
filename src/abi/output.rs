//! [`Output`], what a custom op's `check` says of a result.

use std::fmt;

use crate::DType;
use crate::types::shape::{MAX_DIMS, Tuple};

/// The shape and dtype of a custom op's result.
///
/// ```
/// use anydevice::ops::{Output, View};
/// use anydevice::{DType, Result};
///
/// fn one_for_each_row(x: View) -> Result<[Output; 1]> {
///     let rows = &x.shape()[..x.ndim().saturating_sub(1)];
///     Ok([Output::new(rows, DType::Float32).contiguous()])
/// }
///
/// assert_ne!(Output::new([2], DType::Int8), Output::new([2], DType::Int8).contiguous());
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Output {
    sizes: [usize; MAX_DIMS],
    /// It may be over the limit, which the runtime then refuses.
    pub(crate) ndim: usize,
    pub(crate) dtype: DType,
    pub(crate) contiguous: bool,
}

impl Output {
    /// A result of this shape and dtype. A tensor that the caller gives for it may have any strides.
    #[inline]
    pub fn new(shape: impl AsRef<[usize]>, dtype: DType) -> Self {
        let shape = shape.as_ref();
        let sizes = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(0));
        Self { sizes, ndim: shape.len(), dtype, contiguous: false }
    }

    /// Refuses a tensor for this result unless it is contiguous, so the bodies can assume that.
    #[inline]
    #[must_use]
    pub fn contiguous(self) -> Self {
        Self { contiguous: true, ..self }
    }

    #[inline]
    pub(crate) fn shape(&self) -> &[usize] {
        &self.sizes[..self.ndim.min(MAX_DIMS)]
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = if self.contiguous { ", contiguous" } else { "" };
        write!(f, "Output({} {}{layout})", self.dtype, Tuple(self.shape()))
    }
}

//! Other crates' kernels, on the path that the built-in ones take.

mod by_trait;
pub(crate) mod call;
mod declare;
pub(crate) mod definition;
pub(crate) mod parameters;
#[cfg(feature = "wgpu")]
mod shader;

pub use self::by_trait::{Body, CustomOp, custom};
use crate::error::bail;
use crate::tensor::View;
use crate::tensor::layout::{Dims, Tuple, dims};
use crate::{DType, DeviceType, Error, ErrorKind, Result};

/// The shape and dtype of a custom op's result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Output {
    pub(crate) shape: Dims<usize>,
    pub(crate) dtype: DType,
    contiguous: bool,
}

impl Output {
    /// A result of this shape and dtype. A tensor that the caller gives for it may have any strides.
    #[inline]
    pub fn new(shape: &[usize], dtype: DType) -> Self {
        Self { shape: dims(shape.len(), |axis| shape[axis]), dtype, contiguous: false }
    }

    /// Refuses a tensor for this result unless it is contiguous, so the bodies can assume that.
    #[inline]
    #[must_use]
    pub fn contiguous(self) -> Self {
        Self { contiguous: true, ..self }
    }

    #[inline]
    fn check_strides(&self, name: &str, given: View<'_>) -> Result<()> {
        if self.contiguous && !given.is_contiguous() {
            let (shape, strides) = (Tuple(given.shape()), Tuple(given.strides()));
            bail!(
                InvalidArgument,
                "{name} must be contiguous, but it has shape {shape} and strides {strides}"
            );
        }
        Ok(())
    }
}

/// The error for an op that has bodies only for `others`.
#[cold]
fn no_body(wanted: DeviceType, others: impl Iterator<Item = DeviceType>) -> Error {
    let names: Vec<_> = others.map(|other| other.to_string()).collect();
    let rest = match &names[..] {
        [] => "nor for any other device".to_owned(),
        _ => format!("only for {}; move the tensors with to", names.join(", ")),
    };
    Error::new(ErrorKind::Unavailable, format!("it has no body for {wanted}, {rest}"))
}

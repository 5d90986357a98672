//! Giving an op its output.

use crate::error::bail;
use crate::{Result, Tensor};

/// The ops, writing to an existing tensor.
///
/// The tensor must have the result's shape, dtype and device, and be the one holder of its storage.
/// It may have any strides. On an error it is left as it was.
///
/// ```
/// use anydevice::ops::{Operand, Out};
/// use anydevice::{DType, Device, Tensor};
///
/// let x = Tensor::from_vec(vec![1.0_f32, 4.0], &[2])?;
/// let mut y = Tensor::zeros(&[2], DType::Float32, Device::CPU)?;
/// Out::new(&mut y).sqrt(&x)?;
/// Out::new(&mut y).add(Operand::OUT, &x)?;
/// assert_eq!(y.to_vec::<f32>()?, [2.0, 6.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// A tensor cannot be read through another reference while it is written:
///
/// ```compile_fail,E0502
/// # let mut y = anydevice::Tensor::from_vec(vec![1.0_f32], &[1, 1]).unwrap();
/// anydevice::ops::Out::new(&mut y).matmul(&y, &y);
/// ```
#[derive(Debug)]
#[must_use = "this does nothing until an op is called on it"]
pub struct Out<'t>(&'t mut Tensor);

impl<'t> Out<'t> {
    /// Directs the next op to `tensor`.
    pub fn new(tensor: &'t mut Tensor) -> Self {
        Self(tensor)
    }

    /// The tensor, once it is known that no other thread can see it.
    pub(super) fn claim(self, op: &str) -> Result<&'t Tensor> {
        if !self.0.holds_storage_alone() {
            bail!(
                InvalidArgument,
                "{op}: out shares its storage with a clone or view; drop those first"
            );
        }
        Ok(self.0)
    }
}

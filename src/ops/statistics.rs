//! The reductions that are made of other ops.

use super::dtypes::check_takes;
use super::elementwise::run_binary;
use super::{ReduceOptions, mean, sum};
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::{DType, Result, Tensor};

impl Tensor {
    /// The variance over some axes, or all. It is NaN unless there are more elements than the
    /// [correction](ReduceOptions::correction). That of integers is a float32.
    ///
    /// ```
    /// use anydevice::{Tensor, ops::ReduceOptions};
    ///
    /// let x = Tensor::new([1.0, 3.0], "cpu")?;
    /// assert_eq!(x.var(..)?.item::<f64>()?, 1.0);
    /// assert_eq!(x.var(ReduceOptions::default().correction(1.0))?.item::<f64>()?, 2.0);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an axis is out of range or is named twice, or the device is full.
    pub fn var(&self, options: impl Into<ReduceOptions>) -> Result<Self> {
        named("var", || wide_variance(self, options.into())?.astype(self.dtype().as_float()))
    }

    /// The standard deviation, which is the square root of [`var`](Self::var).
    ///
    /// # Errors
    ///
    /// If an axis is out of range or is named twice, or the device is full.
    pub fn std(&self, options: impl Into<ReduceOptions>) -> Result<Self> {
        named("std", || {
            wide_variance(self, options.into())?.sqrt()?.astype(self.dtype().as_float())
        })
    }

    /// How many elements over some axes, or all, are not zero, as int64.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[0, 5], [7, 7]], "cpu")?;
    /// assert_eq!(x.count_nonzero(1)?.to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an axis is out of range or is named twice, or the device is full.
    pub fn count_nonzero(&self, options: impl Into<ReduceOptions>) -> Result<Self> {
        named("count_nonzero", || sum(&self.astype(DType::Bool)?, options.into()))
    }
}

/// The variance, in the dtype that it is computed in. The mean is taken out first, so that a large
/// one costs no digits.
fn wide_variance(x: &Tensor, options: ReduceOptions) -> Result<Tensor> {
    let (axes, correction) = (options.mask(x.shape())?, options.correction);
    check_takes(Op::Mean, x.dtype().as_float())?;
    if options.dtype.is_some() {
        bail!(InvalidArgument, "takes no dtype; convert x with astype");
    }
    let (x, options) = (x.astype(x.dtype().as_float().computed_in())?, options.correction(0.0));
    let reduced = x.shape().iter().enumerate().filter(|(axis, _)| axes & 1 << axis != 0);
    let freedom = reduced.map(|(_, &size)| size as f64).product::<f64>() - correction;
    let squares = (&x - mean(&x, options.clone().keepdims(true)))?;
    run_binary(Op::Multiply, (&squares).into(), (&squares).into(), Some(&squares))?;
    sum(&squares, options)? / if freedom > 0.0 { freedom } else { f64::NAN }
}

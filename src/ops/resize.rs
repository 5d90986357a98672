//! Resizing, which gathers along one axis at a time.

use std::str::FromStr;

use super::dtypes::{check_takes, computed_in};
use super::window::{LONGEST, PerAxis};
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::tensor::layout::Tuple;
use crate::text::Quoted;
use crate::{DType, Error, Result, Tensor};

/// How [`Tensor::resize`] finds each value. It parses from its lower-case name.
///
/// ```
/// use anydevice::ops::Interpolation;
///
/// assert_eq!("linear".parse::<Interpolation>()?, Interpolation::Linear);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// The value in whose cell the result's cell begins, as torch's `nearest`.
    Nearest,
    /// A blend of the values around the centre of the result's cell, as torch's `linear` and `bilinear`.
    Linear,
}

impl FromStr for Interpolation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "nearest" => Ok(Self::Nearest),
            "linear" => Ok(Self::Linear),
            _ => bail!(InvalidArgument, "unknown mode {}; use nearest or linear", Quoted(name)),
        }
    }
}

impl Tensor {
    /// A tensor of (batch, channels, ...) with new sizes for the other axes, as torch's `interpolate`.
    ///
    /// ```
    /// use anydevice::{Tensor, ops::Interpolation};
    ///
    /// let x = Tensor::new([[[0.0, 4.0]]], "cpu")?;
    /// assert_eq!(x.resize(4, Interpolation::Linear)?.to_vec::<f64>()?, [0.0, 1.0, 3.0, 4.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias("interpolate", "upsample"))]
    pub fn resize(&self, size: impl Into<PerAxis>, mode: Interpolation) -> Result<Self> {
        let size = size.into();
        named("resize", || {
            let [_, _, sizes @ ..] = self.shape() else { return refuse(self) };
            if sizes.is_empty() || sizes.contains(&0) {
                return refuse(self);
            }
            let mut x = self.clone();
            if mode == Interpolation::Linear {
                check_takes(Op::AvgPool, self.dtype())?;
                x = x.astype(computed_in(self.dtype()))?;
            }
            let mut shape = self.shape().to_vec();
            for (axis, &old) in sizes.iter().enumerate() {
                let new = size.of("size", axis, sizes.len())?;
                if new == 0 || new.max(old) > LONGEST {
                    bail!(Shape, "cannot go from {old} to {new}: sizes are from 1 to {LONGEST}");
                }
                shape[axis + 2] = new;
            }
            if self.numel() == 0 {
                return Self::zeros(shape, self.dtype(), self.device());
            }
            for axis in (2..shape.len()).rev() {
                let (old, new) = (self.shape()[axis], shape[axis]);
                x = match mode {
                    Interpolation::Nearest => nearest(&x, axis as isize, old, new)?,
                    Interpolation::Linear => blended(&x, axis, old, new)?,
                };
            }
            x.astype(self.dtype())
        })
    }
}

fn refuse(x: &Tensor) -> Result<Tensor> {
    let shape = Tuple(x.shape());
    bail!(Shape, "x has shape {shape}, but must be (batch, channels, and axes that are not empty)")
}

// Positions are found on the host, where a replay finds them too without a wait.

fn nearest(x: &Tensor, axis: isize, old: usize, new: usize) -> Result<Tensor> {
    x.take(&(Tensor::arange(0, new, 1, DType::Int64, "cpu")? * old)?.floor_divide(new)?, axis)
}

fn blended(x: &Tensor, axis: usize, old: usize, new: usize) -> Result<Tensor> {
    let centres = (Tensor::arange(0, new, 1, DType::Float64, "cpu")? + 0.5)?;
    let exact =
        ((centres * (old as f64 / new as f64))? - 0.5)?.maximum(0.0)?.minimum(old as f64 - 1.0)?;
    let low = exact.floor()?;
    let mut shape = vec![1; x.ndim() - axis];
    shape[0] = new;
    let share = (&exact - &low)?.astype(x.dtype())?.reshape(&*shape)?.to(x.device())?;
    let at = |position: &Tensor| x.take(&position.astype(DType::Int64)?, axis as isize);
    let (first, second) = (at(&low)?, at(&exact.ceil()?)?);
    let blend = ((&first * (1.0 - &share)?)? + (second * &share)?)?;
    // An infinity times a share of zero would be NaN.
    super::r#where(&share.equal(0.0)?, &first, &blend)
}

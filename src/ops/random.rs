//! Random numbers.

use std::f64::consts::TAU;

use super::AsOperand;
use super::dtypes::{check_takes, computed_in};
use super::elementwise::run_binary;
use crate::bridge::Op;
use crate::error::named;
use crate::graph::{eager, node};
use crate::{DType, Device, IntoDevice, Result, Shape, Tensor};

/// A seeded source of random tensors on one device. It is not for cryptography.
///
/// A seed gives the same uniform values on every device and with any number of threads. The state
/// is on the device, so each replay of a [recorded](crate::record()) function draws new ones.
///
/// ```
/// use anydevice::{DType, Generator};
///
/// let draw = || Generator::new(7, "cpu")?.uniform(4, DType::Float32)?.to_vec::<f32>();
/// assert_eq!(draw()?, draw()?);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Debug)]
pub struct Generator {
    seed: u64,
    /// How many draws of bits there have been.
    draws: Tensor,
}

impl Generator {
    /// A generator at the start of this seed's sequence.
    pub fn new(seed: u64, device: impl IntoDevice) -> Result<Self> {
        Ok(Self { seed, draws: named("Generator", || Tensor::zeros(1, DType::Int64, device))? })
    }

    /// Where its tensors are made.
    pub fn device(&self) -> Device {
        self.draws.device()
    }

    /// Floats from 0 to below 1, each a multiple of the gap between 1 and the float below it.
    pub fn uniform(&mut self, shape: impl Shape, dtype: DType) -> Result<Tensor> {
        named("uniform", || {
            check_takes(Op::Random, dtype)?;
            self.fractions(&shape.list(), dtype)
        })
    }

    /// Floats of mean 0 and variance 1. Devices may round them differently.
    pub fn normal(&mut self, shape: impl Shape, dtype: DType) -> Result<Tensor> {
        named("normal", || {
            check_takes(Op::Random, dtype)?;
            // This is the transform of Box and Muller.
            let (shape, computed) = (shape.list(), computed_in(dtype));
            let radius = ((1.0 - self.fractions(&shape, computed)?)?.log()? * -2.0)?.sqrt()?;
            (radius * (self.fractions(&shape, computed)? * TAU)?.cos()?)?.astype(dtype)
        })
    }

    fn fractions(&mut self, shape: &[usize], dtype: DType) -> Result<Tensor> {
        let mut scaled = |bits, place: i32| {
            self.bits(shape, bits)?.astype(computed_in(dtype))? * 0.5_f64.powi(place)
        };
        match dtype {
            DType::Float64 => scaled(26, 26)? + scaled(27, 53)?,
            DType::Float16 => scaled(11, 11)?.astype(dtype),
            DType::BFloat16 => scaled(8, 8)?.astype(dtype),
            _ => scaled(24, 24),
        }
    }

    /// Integers of so many random bits, from 1 to 31.
    fn bits(&mut self, shape: &[usize], bits: usize) -> Result<Tensor> {
        let drawn = eager(None, |graph| {
            let (draw, out) = (graph.input(&self.draws)?, graph.output(shape, DType::Int32)?);
            // SAFETY: the output is new, and `draws` is one int64.
            unsafe { graph.push(Op::Random, node::Random { draw, out, seed: self.seed, bits }) };
            Ok(out)
        })?;
        run_binary(Op::Add, self.draws.as_operand(), 1.as_operand(), Some(&self.draws))?;
        Ok(drawn)
    }
}

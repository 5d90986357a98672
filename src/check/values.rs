//! The values that the op table feeds to ops.

use fastrand::Rng;

use super::placed::download;
use super::reference::Array;
use crate::{DType, Result, Tensor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Values {
    /// Evenly spread over -4 to 4, or over -100 to 100 for integers.
    Plain,
    /// Likewise, but one float in this many is NaN, infinite, zero, tiny or large.
    Edges(u32),
    /// Positions along an axis of this size, from either end.
    Positions(usize),
    /// Each row is one value, so rounding errors add up rather than cancel.
    Constant,
    /// Near 1000, so the spread is small beside the mean.
    Offset,
    /// Only four different values, both zeros among them.
    Ties,
    /// On or just beside the midpoint of two neighbouring values of a float dtype.
    Midpoints,
    /// Likewise, but of every size up to the limits of the dtypes. For casts.
    Boundaries,
}

impl Values {
    /// The kinds that every op gets beside its own.
    pub const AWKWARD: [Self; 4] = [Self::Constant, Self::Offset, Self::Ties, Self::Midpoints];

    /// One value for row number `row`.
    fn draw(self, dtype: DType, row: usize, random: &mut Rng) -> f64 {
        const INFINITY: f64 = f64::INFINITY;
        const EDGES: [f64; 10] =
            [f64::NAN, INFINITY, -INFINITY, -INFINITY, 0.0, -0.0, 1e-5, -1e-20, 80.0, -300.0];
        match self {
            Self::Positions(size) => random.isize(-(size as isize)..size as isize) as f64,
            _ if dtype == DType::Bool => random.bool().into(),
            Self::Constant => [0.7, 0.1, 2.3, 1.9, 0.3][row % 5],
            Self::Offset => 1000.0 + Self::Plain.draw(dtype, row, random),
            Self::Ties => pick(random, [-1.0, -0.0, 0.0, 2.0]),
            Self::Boundaries => {
                // Around the subnormals and the largest values of the halves, and the integers' ends.
                let powers = [-134, -127, -25, -24, -15, 0, 7, 15, 16, 24, 30, 31, 52, 63, 127];
                let power = if dtype.is_float() { pick(random, powers) } else { random.i32(7..53) };
                let nudge = if dtype.is_float() { 0 } else { random.i8(-1..=1) };
                near_midpoint(random) * 2_f64.powi(power) + f64::from(nudge)
            }
            _ if !dtype.is_float() => random.i8(-100..=100).into(),
            Self::Midpoints => near_midpoint(random),
            Self::Edges(odds) if random.u32(..odds) == 0 => pick(random, EDGES),
            Self::Plain | Self::Edges(_) => random.f64() * 8.0 - 4.0,
        }
    }
}

fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

/// A value between 1 and 2, of either sign, at most a last bit of a float32 or float64 from a
/// midpoint of bfloat16, float16 or float32.
fn near_midpoint(random: &mut Rng) -> f64 {
    let steps = 1_u32 << pick(random, [7, 10, 23]);
    let step = if random.u8(..4) == 0 { steps - 1 } else { random.u32(..steps) };
    let nudge = pick(random, [0.0, f32::EPSILON.into(), f64::EPSILON]) * pick(random, [-1.0, 1.0]);
    (1.0 + (f64::from(step) + 0.5) / f64::from(steps) + nudge) * pick(random, [-1.0, 1.0])
}

pub(super) struct Input {
    pub shape: Vec<usize>,
    /// Its dtype, given the one under test.
    pub dtype: fn(DType) -> DType,
    pub values: Values,
    /// Whether it keeps its own values when the others get awkward ones. An index must, and so
    /// must an input whose rounding errors the op would magnify.
    pub tame: bool,
}

impl Input {
    pub fn new(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), dtype: |dtype| dtype, values: Values::Plain, tame: false }
    }

    /// Values that the dtype holds exactly. With `repeat`, they don't vary along the first axis.
    pub fn draw(
        &self,
        dtype: DType,
        awkward: Option<Values>,
        repeat: bool,
        random: &mut Rng,
    ) -> Result<Array> {
        let (dtype, kind) = ((self.dtype)(dtype), awkward.filter(|_| !self.tame));
        let mut shape = self.shape.clone();
        if let (true, Some(first)) = (repeat, shape.first_mut()) {
            *first = (*first).min(1);
        }
        let length = shape.last().copied().unwrap_or(1);
        let draw = |at| kind.unwrap_or(self.values).draw(dtype, at / length, random);
        let values: Vec<f64> = (0..shape.iter().product::<usize>()).map(draw).collect();
        let values = download(&Tensor::from_vec(values, &shape)?.astype(dtype)?)?;
        Ok(Array { shape, values }.broadcast_to(&self.shape))
    }
}

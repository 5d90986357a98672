//! The values that the op table feeds to ops.

use fastrand::Rng;

use super::placed::download;
use super::reference::Array;
use crate::types::Kind;
use crate::{DType, Result, Tensor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Values {
    /// Evenly spread over -4 to 4, or over -100 to 100 for integers; 0 to 200 if those are unsigned.
    Plain,
    /// `Plain`, but one float in this many is NaN, infinite, zero, tiny or large.
    Edges(u32),
    /// Positions along an axis of this size, from either end.
    Positions(usize),
    /// From none to this many, with both ends often.
    Lengths(usize),
    /// Evenly spread over this range, as whole numbers if the dtype has no others.
    Between(i8, i8),
    /// Each row is one value, so rounding errors add up rather than cancel.
    Constant,
    /// Near 1000, so the spread is small beside the mean.
    Offset,
    /// Rows whose squares, or whose very sums, overflow the dtype, among ordinary rows.
    Huge,
    /// Only four different values, both zeros among them.
    Ties,
    /// On or just beside the midpoint of two neighbouring values of a float dtype.
    Midpoints,
    /// `Midpoints`, but of every size up to the limits of the dtypes. For casts.
    Boundaries,
    /// On or just beside a whole number or the midpoint of two, of every size that has fractions.
    Halves,
    /// An int8 times a power of two that each row has. Half of them are of the largest size, so
    /// rounding 32 of them to 8 bits and a scale changes nothing.
    Bytes,
    /// 1 or -1, but for one in this many, which is another small factor.
    Factors(u32),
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
            Self::Lengths(most) => {
                let [first, second] = [0; 2].map(|_| random.usize(..=most));
                pick(random, [0, most, first, second, first / 8]) as f64
            }
            Self::Factors(odds) if random.u32(..odds) == 0 => match dtype.kind() {
                Kind::Float => pick(random, [3.0, -0.5, 2.0]),
                Kind::Bool => pick(random, [0.0, 1.0, 1.0, 1.0]),
                _ => pick(random, [2.0, 3.0]),
            },
            Self::Factors(_) if matches!(dtype.kind(), Kind::Bool | Kind::Unsigned) => 1.0,
            Self::Factors(_) => pick(random, [1.0, -1.0]),
            // Long runs of one bool leave `any` and `all` something to find.
            Self::Edges(odds) if dtype == DType::Bool && odds > 8 => {
                (row.is_multiple_of(2) != (random.u32(..odds) == 0)).into()
            }
            _ if dtype == DType::Bool => random.bool().into(),
            Self::Between(low, high) if dtype.is_integer() => random.i8(low..=high).into(),
            Self::Between(low, high) => f64::from(low) + random.f64() * f64::from(high - low),
            Self::Constant => [0.7, 0.1, 2.3, 1.9, 0.3][row % 5],
            Self::Bytes => {
                let any = random.i8(-127..=127);
                f64::from(pick(random, [127, -127, any, any])) / f64::from(32 << (row % 3))
            }
            Self::Offset => 1000.0 + Self::Plain.draw(dtype, row, random),
            Self::Huge => {
                let top = if dtype == DType::Float64 { 1021 } else { 125 };
                let power = [top, top / 2 + 8, 0, top / 2 - 2][row % 4];
                Self::Plain.draw(dtype, row, random) * 2_f64.powi(power) * 1.99
            }
            Self::Ties => pick(random, [-1.0, -0.0, 0.0, 2.0]),
            Self::Boundaries => {
                // Around the subnormals and the largest values of the narrow floats, and the integers' ends.
                let powers = [
                    -134, -127, -25, -24, -17, -15, -10, -7, 0, 7, 8, 15, 16, 24, 30, 31, 32, 52,
                    63, 64, 127,
                ];
                let power =
                    if dtype.has_fractions() { pick(random, powers) } else { random.i32(7..53) };
                let nudge = if dtype.has_fractions() { 0 } else { random.i8(-1..=1) };
                near_midpoint(random) * 2_f64.powi(power) + f64::from(nudge)
            }
            _ if dtype.kind() == Kind::Unsigned => random.u8(..=200).into(),
            _ if dtype.is_integer() => random.i8(-100..=100).into(),
            Self::Halves => {
                let halves = random.u64(..1 << 54) >> random.u32(..54);
                let (eps32, eps64) = (f32::EPSILON.into(), f64::EPSILON);
                let nudge = pick(random, [0.0, 0.0, eps32, eps64]) * pick(random, [-1.0, 1.0]);
                halves as f64 * (1.0 + nudge) * pick(random, [-0.5, 0.5])
            }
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
/// midpoint of a narrower float.
fn near_midpoint(random: &mut Rng) -> f64 {
    let steps = 1_u32 << pick(random, [2, 3, 7, 10, 23]);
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

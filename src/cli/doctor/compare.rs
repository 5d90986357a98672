//! Judging a kernel's result by the reference's.

use super::reference::{self, Array};
use crate::bridge::Op;
use crate::error::bail;
use crate::tensor::layout::Tuple;
use crate::{DType, Result};

#[derive(Clone, Copy)]
pub(super) enum Tolerance {
    /// The reference, correctly rounded to the result's dtype.
    Exact,
    /// `Exact`, but zero may take the place of a result that is subnormal in the arithmetic.
    ExactOrFlushed,
    /// The rounding of the result, and `(8 + relative) |expected| + absolute` times the epsilon of
    /// the arithmetic.
    Roundings { relative: f64, absolute: f64 },
}

impl Tolerance {
    pub fn absolute(absolute: f64) -> Self {
        Self::Roundings { relative: 0.0, absolute }
    }

    /// For a result that rests on a sum of this many terms. The errors of equal terms add up, but
    /// only within the blocks that a kernel sums, so the bound stops growing.
    pub fn of_sum(terms: usize, absolute: f64) -> Self {
        Self::Roundings { relative: terms.min(400) as f64 / 4.0, absolute }
    }

    /// What this becomes for `op` on a Vulkan or Metal device. Those may flush subnormal results,
    /// and their division is only close.
    pub fn for_wgpu(self, op: Op) -> Self {
        match op {
            Op::Divide | Op::FloorDivide => Self::absolute(0.0),
            // The error grows with the exponent, which is up to 300 here.
            Op::Pow => Self::Roundings { relative: 100.0, absolute: 0.0 },
            Op::Add | Op::Subtract | Op::Multiply | Op::Remainder => Self::ExactOrFlushed,
            _ => self,
        }
    }

    fn allows(self, found: f64, expected: f64, dtype: DType) -> bool {
        let single = f64::from(f32::EPSILON);
        // The significant bits, the highest power of two, and the epsilon of the arithmetic.
        let (digits, highest, epsilon) = match dtype {
            DType::Float16 => (11, 15, single),
            DType::BFloat16 => (8, 127, single),
            DType::Float32 => (24, 127, single),
            DType::Float64 => (53, 1023, f64::EPSILON),
            DType::Float8E5M2 => (3, 15, single),
            DType::Float8E4M3Fn => {
                let rounded = reference::round_to_e4m3(expected);
                return found == rounded || (found.is_nan() && rounded.is_nan());
            }
            DType::Bool => return found == expected,
            _ => return found == reference::wrap(expected, dtype.range()),
        };
        let rounded = reference::round(expected, digits, highest);
        let Self::Roundings { relative, absolute } = self else {
            let subnormal = dtype != DType::Float64 && expected.abs() < f32::MIN_POSITIVE.into();
            let flushed = matches!(self, Self::ExactOrFlushed) && subnormal && found == 0.0;
            return found == rounded || flushed || (found.is_nan() && expected.is_nan());
        };
        if !rounded.is_finite() {
            return Self::Exact.allows(found, expected, dtype);
        }
        let stored = if dtype.itemsize() >= 4 { 0.0 } else { 0.5_f64.powi(digits) };
        // Functions may give zero where their result would be subnormal in the arithmetic.
        let smallest = match dtype {
            DType::Float16 => 0.5_f64.powi(24),
            DType::Float64 => 1e-307,
            _ => 1e-37,
        };
        let relative = stored + (8.0 + relative) * epsilon;
        (found - expected).abs() <= relative * expected.abs() + absolute * epsilon + smallest
    }

    /// What this becomes where terms were rounded to a half type, and their sizes sum to `terms`.
    fn with_rounded(self, terms: f64, dtype: DType) -> Self {
        let Self::Roundings { relative, absolute } = self else { return self };
        let rounding = 0.5_f64.powi(if dtype == DType::Float16 { 11 } else { 8 });
        Self::Roundings {
            relative,
            absolute: absolute + terms * rounding / f64::from(f32::EPSILON),
        }
    }

    /// `terms` is as for `Case::rounded_terms`.
    pub fn compare(
        self,
        found: &Array,
        expected: &Array,
        terms: Option<&Array>,
        dtype: DType,
    ) -> Result<()> {
        if found.shape != expected.shape {
            bail!(Kernel, "the shape is {}, not {}", Tuple(&found.shape), Tuple(&expected.shape));
        }
        for (index, (&found, &expected)) in found.values.iter().zip(&expected.values).enumerate() {
            let tolerance =
                terms.map_or(self, |terms| self.with_rounded(terms.values[index], dtype));
            if !tolerance.allows(found, expected, dtype) {
                bail!(Kernel, "element {index} is {found:?}, not {expected:?}");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_comparison_refuses_a_wrong_value() {
        let agree =
            |found, expected, dtype| Tolerance::absolute(0.0).allows(found, expected, dtype);
        assert!(agree(1.000_000_1, 1.0, DType::Float32));
        assert!(!agree(1.000_01, 1.0, DType::Float32));
        assert!(!agree(1.01, 1.0, DType::BFloat16));
        assert!(!agree(f64::NAN, 1.0, DType::Float32));
        assert!(!agree(1.0, f64::NAN, DType::Float32));
        assert!(!agree(f64::INFINITY, f64::NEG_INFINITY, DType::Float64));
        assert!(!agree(1e15 + 1.0, 1e15, DType::Int64));
    }

    #[test]
    fn an_exact_comparison_refuses_a_value_that_was_rounded_twice() {
        let agree = |found, expected| Tolerance::Exact.allows(found, expected, DType::Float16);
        assert!(agree(65504.0, 65519.9999) && agree(f64::INFINITY, 65520.0));
        assert!(agree(2048.0, 2049.0) && agree(2052.0, 2051.0) && agree(0.0, 0.5_f64.powi(25)));
        assert!(!agree(f64::INFINITY, 65519.9999) && !agree(2048.0, 2_049.000_000_1));
    }
}

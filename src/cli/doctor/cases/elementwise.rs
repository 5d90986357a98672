//! The cases of unary and binary ops.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::{self, Array};
use crate::cli::doctor::values::Values;
use crate::ops::{self, Approximation, GeluOptions};
use crate::{DType, Result, Tensor};

/// The shapes of two operands.
pub(super) const PAIRS: [[Shape; 2]; 11] = [
    [&[], &[]],
    [&[2, 1, 1, 0], &[1]],
    [&[11, 67], &[11, 67]],
    [&[50, 3], &[3]],
    [&[9, 1], &[9, 40]],
    [&[9, 40], &[9, 1]],
    [&[], &[33, 2]],
    [&[3, 1, 5, 1], &[4, 1, 35]],
    [&[150, 301], &[150, 301]],
    [&[140_001], &[140_001]],
    [&[9, 3, 3], &[9, 1, 3]],
];

/// Those that reach each of a kernel's own loops.
pub(super) const FEW_PAIRS: [[Shape; 2]; 5] = [PAIRS[2], PAIRS[4], PAIRS[5], PAIRS[8], PAIRS[9]];

/// Whether the op is seldom used, and shares its loops with another. Small cases do for those.
fn is_rare(op: Op) -> bool {
    let number = op as u8;
    (Op::LogicalXor as u8..=Op::NextAfter as u8).contains(&number)
        || (Op::Expm1 as u8..=Op::Atanh as u8).contains(&number)
}

fn integer_divmod(a: f64, b: f64) -> (f64, f64) {
    if b == 0.0 { (0.0, 0.0) } else { reference::divmod(a, b) }
}

fn integer_power(a: f64, b: f64) -> f64 {
    if a == 0.0 && b < 0.0 { 0.0 } else { a.powf(b).trunc() }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    reference::max(&[a, b]) + libm::log1p(if a == b { 1.0 } else { (-(a - b).abs()).exp() })
}

/// `nextafter` depends on the dtype, so each of the two has its own reference.
pub(super) fn neighbours(cases: &mut Vec<Case>) {
    type Row = (fn(DType) -> bool, fn(f64, f64) -> f64);
    let rows: [Row; 2] = [
        (|dtype| dtype == DType::Float32, |a, b| libm::nextafterf(a as f32, b as f32).into()),
        (|dtype| dtype == DType::Float64, libm::nextafter),
    ];
    for (only, f) in rows {
        let run = |x: &[Tensor], out: Option<&Tensor>| {
            ops::derived::run_nextafter((&x[0]).into(), (&x[1]).into(), out)
        };
        let case = Case::new(Op::NextAfter, &FEW_PAIRS[0], run, move |x| x[0].zip(&x[1], f));
        cases.push(Case { only, tolerance: Tolerance::Exact, brief: true, ..case }.with_edges(4));
    }
}

pub(super) fn binary(cases: &mut Vec<Case>) {
    type Function = fn(f64, f64) -> f64;
    type Dtypes = fn(DType) -> bool;
    let (all, floats, integers): (Dtypes, Dtypes, Dtypes) =
        (|_| true, DType::is_float, DType::is_integer);
    let functions: [(Op, Dtypes, Function); _] = [
        (Op::Add, all, |a, b| a + b),
        (Op::Subtract, all, |a, b| a - b),
        (Op::Multiply, all, |a, b| a * b),
        (Op::Divide, all, |a, b| a / b),
        (Op::FloorDivide, floats, |a, b| reference::divmod(a, b).0),
        (Op::FloorDivide, integers, |a, b| integer_divmod(a, b).0),
        (Op::Remainder, floats, |a, b| reference::divmod(a, b).1),
        (Op::Remainder, integers, |a, b| integer_divmod(a, b).1),
        (Op::Pow, floats, libm::pow),
        (Op::Pow, integers, integer_power),
        (Op::Maximum, all, |a, b| reference::max(&[a, b])),
        (Op::Minimum, all, |a, b| reference::min(&[a, b])),
        (Op::LogicalAnd, all, |a, b| a * b),
        (Op::LogicalOr, all, f64::max),
        (Op::LogicalXor, all, |a, b| (a != b).into()),
        (Op::BitwiseAnd, all, |a, b| (a as i128 & b as i128) as f64),
        (Op::BitwiseOr, all, |a, b| (a as i128 | b as i128) as f64),
        (Op::BitwiseXor, all, |a, b| (a as i128 ^ b as i128) as f64),
        (Op::LeftShift, all, |a, b| if (0.0..64.0).contains(&b) { a * b.exp2() } else { 0.0 }),
        (Op::RightShift, all, |a, b| {
            (a as i128 >> if (0.0..64.0).contains(&b) { b as u32 } else { 64 }) as f64
        }),
        (Op::CopySign, all, f64::copysign),
        (Op::Atan2, all, libm::atan2),
        (Op::Hypot, all, libm::hypot),
        (Op::LogAddExp, all, log_add_exp),
    ];
    for (op, only, f) in functions {
        // The others share their loops with one of these.
        let is_thorough = matches!(op, Op::Add | Op::Subtract | Op::Remainder);
        let finish = |case: Case| {
            // A quotient past 2^24 is no longer exact.
            let tolerance = match op {
                Op::FloorDivide | Op::Pow | Op::Atan2 | Op::Hypot => Tolerance::absolute(0.0),
                Op::LogAddExp => Tolerance::absolute(2.0),
                _ => Tolerance::Exact,
            };
            let mut case = Case { only, tolerance, brief: !is_thorough, ..case }.with_edges(8);
            if op == Op::LeftShift {
                // No result is then 2^63, which the reference takes for int64's highest value.
                case = case.with_values(Values::Between(-3, 70));
                case.inputs[0].values = Values::Between(33, 63);
            }
            if op == Op::Pow && only(DType::Int32) {
                // The reference holds these powers exactly.
                case = case.with_values(Values::Between(-9, 12));
                case.inputs.iter_mut().for_each(|input| input.tame = true);
            }
            case
        };
        for shapes in if is_thorough {
            &PAIRS[..]
        } else if is_rare(op) {
            &FEW_PAIRS[..3]
        } else {
            &FEW_PAIRS
        } {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::elementwise::run_binary(op, (&x[0]).into(), (&x[1]).into(), out)
            };
            cases.push(finish(Case::new(op, shapes, run, move |x| x[0].zip(&x[1], f))));
        }
        let number = if op.dtypes().contains(DType::Bool) { 1 } else { 3 };
        for first in [true, false] {
            let run = move |x: &[Tensor], out: Option<&Tensor>| match first {
                true => ops::elementwise::run_binary(op, number.into(), (&x[0]).into(), out),
                false => ops::elementwise::run_binary(op, (&x[0]).into(), number.into(), out),
            };
            let expect = move |x: &[Array]| {
                x[0].map(|x| if first { f(number.into(), x) } else { f(x, number.into()) })
            };
            let case = Case::new(op, &[&[7, 41]], run, expect);
            cases.push(finish(Case { detail: "with a number".into(), ..case }));
        }
        // The CPU has a loop for each of these exponents but the last.
        for exponent in [2.0, -1.0, -2.0, 0.5, -0.5, 1.75] {
            if op == Op::Pow && only(DType::Float32) {
                let run = move |x: &[Tensor], out: Option<&Tensor>| {
                    ops::elementwise::run_binary(op, (&x[0]).into(), exponent.into(), out)
                };
                let case = Case::new(op, &[&[7, 41]], run, move |x| x[0].map(|x| x.powf(exponent)));
                cases
                    .push(finish(Case { detail: format!("with the exponent {exponent}"), ..case }));
            }
        }
    }
}

fn gelu(x: &Tensor, approximation: Approximation) -> Result<Tensor> {
    ops::gelu(x, GeluOptions::default().approximate(approximation))
}

pub(super) fn unary(cases: &mut Vec<Case>) {
    type Public = fn(&Tensor) -> Result<Tensor>;
    type Function = fn(f64) -> f64;
    // The op, its public function, the reference, and the absolute error allowed, in epsilons.
    let functions: [(Op, Public, Function, f64); _] = [
        (Op::Negative, |x| ops::negative(x), |x| -x, 0.0),
        (Op::Abs, |x| ops::abs(x), f64::abs, 0.0),
        (Op::Floor, |x| ops::floor(x), f64::floor, 0.0),
        (Op::Ceil, |x| ops::ceil(x), f64::ceil, 0.0),
        (Op::Round, |x| ops::round(x), f64::round_ties_even, 0.0),
        (Op::LogicalNot, |x| ops::logical_not(x), |x| 1.0 - x, 0.0),
        (Op::Exp, |x| ops::exp(x), f64::exp, 0.0),
        (Op::Log, |x| ops::log(x), f64::ln, 0.0),
        (Op::Sqrt, |x| ops::sqrt(x), f64::sqrt, 0.0),
        // The standard library's lose digits on Windows.
        (Op::Sin, |x| ops::sin(x), libm::sin, 0.0),
        (Op::Cos, |x| ops::cos(x), libm::cos, 0.0),
        (Op::Tanh, |x| ops::tanh(x), f64::tanh, 0.0),
        (Op::Trunc, |x| ops::trunc(x), f64::trunc, 0.0),
        (Op::Sign, |x| ops::sign(x), |x| if x == 0.0 { x } else { x.signum() }, 0.0),
        (Op::Expm1, |x| ops::expm1(x), libm::expm1, 0.0),
        (Op::Log1p, |x| ops::log1p(x), libm::log1p, 0.0),
        (Op::Log2, |x| ops::log2(x), libm::log2, 0.0),
        (Op::Log10, |x| ops::log10(x), libm::log10, 0.0),
        (Op::Tan, |x| ops::tan(x), libm::tan, 0.0),
        (Op::Asin, |x| ops::asin(x), libm::asin, 0.0),
        (Op::Acos, |x| ops::acos(x), libm::acos, 0.0),
        (Op::Atan, |x| ops::atan(x), libm::atan, 0.0),
        (Op::Sinh, |x| ops::sinh(x), libm::sinh, 0.0),
        (Op::Cosh, |x| ops::cosh(x), libm::cosh, 0.0),
        (Op::Asinh, |x| ops::asinh(x), libm::asinh, 0.0),
        (Op::Acosh, |x| ops::acosh(x), |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 0.0),
        (Op::Atanh, |x| ops::atanh(x), libm::atanh, 0.0),
        (Op::Sigmoid, |x| ops::sigmoid(x), reference::sigmoid, 0.0),
        (Op::Relu, |x| ops::relu(x), reference::relu, 0.0),
        (Op::Silu, |x| ops::silu(x), reference::silu, 0.0),
        (Op::Gelu, |x| gelu(x, Approximation::None), reference::gelu, 2.0),
        (Op::GeluTanh, |x| gelu(x, Approximation::Tanh), reference::gelu_tanh, 2.0),
    ];
    for (op, public, f, slack) in functions {
        for shape in [&[][..], &[0, 3], &[3, 5, 67], &[90, 201], &[140_001]] {
            if is_rare(op) && shape.len() != 3 {
                continue;
            }
            let run = move |x: &[Tensor], out: Option<&Tensor>| match out {
                None => public(&x[0]),
                Some(_) => ops::elementwise::run_unary(op, (&x[0]).into(), out),
            };
            let rounds = matches!(op, Op::Floor | Op::Ceil | Op::Round | Op::Trunc);
            let case = || Case {
                detail: format!("({op:?})"),
                tolerance: if rounds { Tolerance::Exact } else { Tolerance::absolute(slack) },
                // The others share their loops with these.
                brief: !matches!(op, Op::Negative | Op::Exp | Op::LogicalNot),
                ..Case::new(op, &[shape], run, move |x| x[0].map(f))
            };
            cases.push(case().with_edges(8));
            if is_rare(op) {
                cases.push(case().with_values(Values::Between(-1, 1)));
                cases.push(case().with_values(Values::Boundaries));
            }
            if rounds && shape.len() == 3 {
                cases.push(case().with_values(Values::Halves));
            }
        }
    }
}

/// A float64 cannot hold an inverted uint64, so the reference is of `~x ^ ~0`, which is x.
pub(super) fn inversions(cases: &mut Vec<Case>) {
    let run = |x: &[Tensor], out: Option<&Tensor>| {
        let inverted = ops::elementwise::run_unary(Op::BitwiseInvert, (&x[0]).into(), None)?;
        let ones = ops::negative(x[0].ones_like()?)?;
        ops::elementwise::run_binary(Op::BitwiseXor, (&inverted).into(), (&ones).into(), out)
    };
    let case = Case::new(Op::BitwiseInvert, &[&[3, 5, 67]], run, |x| x[0].map(|x| x));
    cases.push(Case { brief: true, ..case });
}

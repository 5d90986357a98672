//! The cases of casts and elementwise ops.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::check::compare::Tolerance;
use crate::check::reference::{self, Array};
use crate::check::values::Values;
use crate::ops::{self, Approximation, GeluOptions};
use crate::{DType, Result, Tensor};

pub(super) fn casts(cases: &mut Vec<Case>) {
    for to in DType::ALL {
        for shape in [&[][..], &[2, 1, 1, 0], &[19, 37], &[2, 70, 131], &[140_001]] {
            let cast = move |x: f64, from_float: bool| match (to, from_float) {
                (DType::Bool, _) => f64::from(x != 0.0),
                (DType::UInt8, true) => (x as u8).into(),
                (DType::UInt8, false) => (x as i64 as u8).into(),
                (DType::Int8, true) => (x as i8).into(),
                (DType::Int8, false) => (x as i64 as i8).into(),
                (DType::Int32, true) => (x as i32).into(),
                (DType::Int32, false) => (x as i64 as i32).into(),
                (DType::Int64, _) => x as i64 as f64,
                _ => x,
            };
            for from_float in [false, true] {
                let run = move |x: &[Tensor], out: Option<&Tensor>| x[0].copy(to, out);
                let case = || Case {
                    detail: format!("to {to}"),
                    only: if from_float { DType::is_float } else { |dtype| !dtype.is_float() },
                    result_dtype: Box::new(move |_| to),
                    tolerance: Tolerance::Exact,
                    ..Case::new(Op::Copy, &[shape], run, move |x| x[0].map(|x| cast(x, from_float)))
                };
                cases.push(case().with_edges(8));
                if shape.len() == 2 {
                    cases.push(case().with_values(Values::Boundaries));
                }
            }
        }
    }
}

pub(super) fn zeros(cases: &mut Vec<Case>) {
    for shape in [&[][..], &[0, 3], &[19, 37]] {
        // The input gives only its shape, dtype and device. Its copy leaves other values behind in
        // the memory that the zeros are likely to get.
        let run = |x: &[Tensor], _: Option<&Tensor>| {
            drop(x[0].copy(x[0].dtype(), None)?);
            Tensor::zeros(x[0].shape(), x[0].dtype(), x[0].device())
        };
        let case = Case::new(Op::Zero, &[shape], run, |x| x[0].map(|_| 0.0));
        cases.push(Case { takes_out: false, tolerance: Tolerance::Exact, ..case });
    }
}

pub(super) fn binary(cases: &mut Vec<Case>) {
    type Function = fn(f64, f64) -> f64;
    let functions: [(Op, Function); _] = [
        (Op::Add, |a, b| a + b),
        (Op::Subtract, |a, b| a - b),
        (Op::Multiply, |a, b| a * b),
        (Op::Divide, |a, b| a / b),
        (Op::Maximum, |a, b| reference::max(&[a, b])),
        (Op::Minimum, |a, b| reference::min(&[a, b])),
    ];
    let shapes: [[Shape; 2]; 10] = [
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
    ];
    for (op, f) in functions {
        for shapes in shapes {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::elementwise::run_binary(op, (&x[0]).into(), (&x[1]).into(), out)
            };
            let case = Case::new(op, &shapes, run, move |x| x[0].zip(&x[1], f));
            cases.push(Case { tolerance: Tolerance::Exact, ..case }.with_edges(8));
        }
        for first in [true, false] {
            let run = move |x: &[Tensor], out: Option<&Tensor>| match first {
                true => ops::elementwise::run_binary(op, 3.into(), (&x[0]).into(), out),
                false => ops::elementwise::run_binary(op, (&x[0]).into(), 3.into(), out),
            };
            let expect = move |x: &[Array]| x[0].map(|x| if first { f(3.0, x) } else { f(x, 3.0) });
            let case = Case::new(op, &[&[7, 41]], run, expect);
            let (detail, tolerance) = ("with a number".into(), Tolerance::Exact);
            cases.push(Case { detail, tolerance, ..case }.with_edges(8));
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
        (Op::Exp, |x| ops::exp(x), f64::exp, 0.0),
        (Op::Log, |x| ops::log(x), f64::ln, 0.0),
        (Op::Sqrt, |x| ops::sqrt(x), f64::sqrt, 0.0),
        (Op::Sin, |x| ops::sin(x), f64::sin, 0.0),
        (Op::Cos, |x| ops::cos(x), f64::cos, 0.0),
        (Op::Tanh, |x| ops::tanh(x), f64::tanh, 0.0),
        (Op::Sigmoid, |x| ops::sigmoid(x), reference::sigmoid, 0.0),
        (Op::Relu, |x| ops::relu(x), reference::relu, 0.0),
        (Op::Silu, |x| ops::silu(x), reference::silu, 0.0),
        (Op::Gelu, |x| gelu(x, Approximation::None), reference::gelu, 2.0),
        (Op::GeluTanh, |x| gelu(x, Approximation::Tanh), reference::gelu_tanh, 2.0),
    ];
    for (op, public, f, slack) in functions {
        for shape in [&[][..], &[0, 3], &[3, 5, 67], &[90, 201], &[140_001]] {
            let run = move |x: &[Tensor], out: Option<&Tensor>| match out {
                None => public(&x[0]),
                Some(_) => ops::elementwise::run_unary(op, (&x[0]).into(), out),
            };
            let case = Case::new(op, &[shape], run, move |x| x[0].map(f));
            let tolerance = Tolerance::absolute(slack);
            cases.push(Case { detail: format!("({op:?})"), tolerance, ..case }.with_edges(8));
        }
    }
}

//! The cases of softmax and the norms.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::{self, Array};
use crate::cli::doctor::values::Values;
use crate::ops::rows::Norm;
use crate::ops::{self, SoftmaxOptions};
use crate::{DType, Tensor};

const ROW_SHAPES: [Shape; 8] =
    [&[3, 0], &[4, 1], &[37, 5], &[2, 3, 64], &[5, 1027], &[70, 301], &[2, 20_011], &[300_001]];

pub(super) fn softmaxes(cases: &mut Vec<Case>) {
    type Function = fn(&[f64]) -> Vec<f64>;
    let functions: [(Op, Function, f64); 2] =
        [(Op::Softmax, reference::softmax, 0.0), (Op::LogSoftmax, reference::log_softmax, 8.0)];
    for (op, f, slack) in functions {
        let last_axes = ROW_SHAPES.map(|shape| (shape, shape.len() - 1));
        for (shape, axis) in last_axes.into_iter().chain([(&[19, 37][..], 0), (&[3, 9, 20], 1)]) {
            let options = SoftmaxOptions::default().axis(axis as isize);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::rows::run_softmax(op, &x[0], options, out)
            };
            let case = || Case {
                detail: format!("along {axis}"),
                tolerance: Tolerance::of_sum(shape[axis], slack),
                ..Case::new(op, &[shape], run, move |x| x[0].rows(axis, shape[axis], f))
            };
            cases.push(case());
            // Rounding a difference near 80 moves its exponential by dozens of roundings.
            let tolerance = Tolerance::of_sum(shape[axis], slack + 1e-3);
            cases.push(Case { tolerance, ..case() }.with_edges(shape[axis] as u32 + 1));
        }
    }
}

pub(super) fn norms(cases: &mut Vec<Case>) {
    type Parameter = Option<fn(DType) -> DType>;
    let (same, float): (Parameter, Parameter) = (Some(|dtype| dtype), Some(DType::computed_in));
    // The weight's dtype, the bias's, and epsilon. BERT's tiny one magnifies any error in the mean.
    let variants = [
        (Op::LayerNorm, same, same, 0.25),
        (Op::LayerNorm, None, float, 0.25),
        (Op::LayerNorm, float, same, 1e-12),
        (Op::LayerNorm, None, None, 1e-12),
        (Op::RmsNorm, same, None, 0.25),
        (Op::RmsNorm, float, None, 1e-12),
        (Op::RmsNorm, None, None, 0.25),
    ];
    for (op, weight_dtype, bias_dtype, eps) in variants {
        let (weighted, biased) = (weight_dtype.is_some(), bias_dtype.is_some());
        for shape in ROW_SHAPES {
            let (axis, row) = (shape.len() - 1, &shape[shape.len() - 1..]);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                let (weight, bias) = (weighted.then_some(&x[1]), biased.then_some(&x[2]));
                ops::rows::run_norm(op, &x[0], Norm { weight, bias, eps: Some(eps) }, out)
            };
            let expect = move |x: &[Array]| {
                x[0].rows(axis, row[0], |row| reference::norm(row, op == Op::LayerNorm, eps))
                    .zip(&x[1], |x, weight| if weighted { x * weight } else { x })
                    .zip(&x[2], |x, bias| if biased { x + bias } else { x })
            };
            let mut case = Case {
                detail: format!("with weight {weighted}, bias {biased} and eps {eps:?}"),
                tolerance: Tolerance::of_sum(row[0], 32.0),
                ..Case::new(op, &[shape, row, row], run, expect)
            };
            for (input, dtype) in case.inputs[1..].iter_mut().zip([weight_dtype, bias_dtype]) {
                (input.dtype, input.tame) = (dtype.unwrap_or(input.dtype), true);
            }
            cases.push(case);
        }
    }
    for op in [Op::LayerNorm, Op::RmsNorm] {
        for shape in [&[37, 5][..], &[9, 64], &[5, 1027], &[4, 20_011]] {
            let (axis, length) = (shape.len() - 1, shape[shape.len() - 1]);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::rows::run_norm(op, &x[0], Norm { eps: Some(0.25), ..Norm::default() }, out)
            };
            let expect = move |x: &[Array]| {
                x[0].rows(axis, length, |row| reference::norm(row, op == Op::LayerNorm, 0.25))
            };
            let mut case = Case {
                detail: "of huge values".into(),
                tolerance: Tolerance::of_sum(length, 32.0),
                only: |dtype| dtype != DType::Float16,
                every_dtype: true,
                brief: true,
                ..Case::new(op, &[shape], run, expect).with_values(Values::Huge)
            };
            case.inputs[0].tame = true;
            cases.push(case);
        }
    }
}

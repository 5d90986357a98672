//! The cases of matrix products.

use super::{Case, HALVES, Shape};
use crate::Tensor;
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::{self, Array};
use crate::ops::{self, Activation, LinearOptions};

/// cuBLAS may add up to 4,096 terms one after another. Repeated rows make equal terms, whose partial
/// sums and rounding errors both grow with that length.
pub(super) fn tolerance(inner: usize) -> Tolerance {
    let chain = inner.min(4096) as f64;
    Tolerance::Roundings {
        relative: chain / 4.0,
        absolute: 32.0 + chain * (chain.min(512.0) + 8.0),
    }
}

pub(super) fn products(cases: &mut Vec<Case>) {
    let shapes: [[Shape; 2]; 28] = [
        [&[37], &[37]],
        [&[0, 4], &[4, 3]],
        [&[5, 0], &[0, 7]],
        [&[45], &[45, 70]],
        [&[70, 45], &[45]],
        [&[2, 45], &[45, 21]],
        [&[3, 19], &[2, 19, 21]],
        [&[29, 45], &[45, 3]],
        [&[17, 1], &[1, 18]],
        [&[13, 40], &[40, 71]],
        [&[7, 400], &[400, 17]],
        [&[3, 5, 9], &[9, 20]],
        [&[2, 1, 8, 9], &[3, 9, 10]],
        [&[5, 150], &[150, 6]],
        [&[6, 9], &[9, 150]],
        [&[23, 130], &[130, 9]],
        [&[1, 300], &[300, 1030]],
        [&[70, 401], &[401, 290]],
        [&[400, 33], &[33, 40]],
        // Rows that wide loads can take: in one tile, split by steps, in a batch of two levels,
        // and in several bands of tiles.
        [&[24, 72], &[72, 136]],
        [&[8, 600], &[600, 16]],
        [&[2, 1, 8, 16], &[3, 16, 8]],
        [&[1160, 16], &[16, 136]],
        [&[2, 4200], &[4200]],
        [&[2, 9001], &[9001, 3]],
        [&[400_001], &[400_001]],
        [&[3, 70_001], &[70_001, 3]],
        [&[5, 70_001], &[70_001, 5]],
    ];
    for shapes in shapes {
        let run = |x: &[Tensor], out: Option<&Tensor>| ops::matrix::run_matmul(&x[0], &x[1], out);
        let tolerance = tolerance(shapes[0][shapes[0].len() - 1]);
        cases.push(Case {
            tolerance,
            ..Case::new(Op::Matmul, &shapes, run, |x| x[0].matmul(&x[1]))
        });
    }
}

type Function = fn(f64) -> f64;
pub(super) const ACTIVATIONS: [(Option<Activation>, Function); 4] = [
    (None, |x| x),
    (Some(Activation::Relu), reference::relu),
    (Some(Activation::Gelu), reference::gelu),
    (Some(Activation::Silu), reference::silu),
];

pub(super) fn linears(cases: &mut Vec<Case>) {
    let shapes: [[Shape; 2]; 8] = [
        [&[33], &[21, 33]],
        [&[4, 0], &[5, 0]],
        [&[9, 20], &[1, 20]],
        [&[2, 5, 40], &[35, 40]],
        [&[31, 12], &[19, 12]],
        [&[16, 400], &[130, 400]],
        [&[8, 520], &[16, 520]],
        [&[3, 1096], &[5, 1096]],
    ];
    for (activation, f) in ACTIVATIONS {
        let long: [Shape; 2] = [&[2, 70_001], &[2, 70_001]];
        for [x, weight] in shapes.into_iter().chain(activation.is_none().then_some(long)) {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::matrix::run_linear(
                    &x[0],
                    &x[1],
                    LinearOptions { bias: Some(&x[2]), activation },
                    out,
                )
            };
            let expect = move |x: &[Array]| {
                x[0].matmul(&x[1].permute(&[1, 0])).zip(&x[2], |x, bias| f(x + bias))
            };
            let case = || Case {
                name: "linear",
                detail: format!("with {activation:?}"),
                tolerance: tolerance(weight[1]),
                ..Case::new(Op::Matmul, &[x, weight, &weight[..1]], run, expect)
            };
            cases.push(case());
            if activation.is_none() {
                cases.push(case().with_halves(&[1], HALVES[0]));
                cases.push(case().with_halves(&[1, 2], HALVES[1]));
            }
        }
    }
}

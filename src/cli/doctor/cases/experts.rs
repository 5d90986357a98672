//! Products with chosen experts.

use super::matrix::{ACTIVATIONS, tolerance};
use super::quantized::Weights;
use super::{Case, HALVES};
use crate::bridge::Op;
use crate::cli::doctor::reference::Array;
use crate::cli::doctor::values::{Input, Values};
use crate::ops::LinearOptions;
use crate::ops::experts::run_experts;
use crate::tensor::{Blocks, WeightRef};
use crate::{DType, QuantizedFormat, Tensor};

/// The tokens, the rows of x and the experts for each token, and the weight's three sizes.
type Sizes = [usize; 6];

/// `given` is x, the chosen experts and the bias.
fn products(given: &[Array], weights: &Array, sizes: Sizes, f: fn(f64) -> f64) -> Array {
    let [tokens, rows, slots, experts, n, k] = sizes;
    let value = |index: usize| {
        let expert = given[1].values[index / n].rem_euclid(experts as f64) as usize;
        let (x, row) =
            (&given[0].values[index / n / (slots / rows) * k..][..k], expert * n + index % n);
        let sum: f64 = x.iter().zip(&weights.values[row * k..]).map(|(x, weight)| x * weight).sum();
        f(sum + given[2].values[row])
    };
    Array { shape: vec![tokens, slots, n], values: (0..tokens * slots * n).map(value).collect() }
}

fn case(number: usize, sizes: Sizes, format: Option<QuantizedFormat>) -> Case {
    let ([tokens, rows, slots, experts, n, k], (activation, f)) = (sizes, ACTIVATIONS[number % 4]);
    let blocks = format.map(|format| Weights { format, rows: experts * n, columns: k });
    let run = move |x: &[Tensor], out: Option<&Tensor>| {
        let options = LinearOptions { bias: Some(&x[2]), activation };
        let Some(blocks) = blocks else {
            return run_experts(&x[0], WeightRef::Dense(&x[3]), &x[1], options, out);
        };
        let mut weight = blocks.beside(&x[0], number.is_multiple_of(3))?;
        weight.blocks = Blocks::new(&[experts, n, k], blocks.format)?;
        run_experts(&x[0], WeightRef::Quantized(&weight), &x[1], options, out)
    };
    let expect = move |x: &[Array]| {
        products(x, &blocks.map_or_else(|| x[3].clone(), Weights::values), sizes, f)
    };
    let shapes: [&[usize]; 4] =
        [&[tokens, rows, k], &[tokens, slots], &[experts, n], &[experts, n, k]];
    let mut case =
        Case::new(Op::Experts, &shapes[..if format.is_some() { 3 } else { 4 }], run, expect);
    let values = Values::Positions(experts);
    case.inputs[1] = Input { dtype: |_| DType::Int32, values, tame: true, ..Input::new(shapes[1]) };
    if format.is_some() {
        (case.inputs[0].values, case.inputs[0].tame) = (Values::Bytes, true);
    }
    let detail = format!("with {format:?} and {activation:?}");
    Case { detail, tolerance: tolerance(k), brief: true, ..case }
}

pub(super) fn all(cases: &mut Vec<Case>) {
    let dense =
        [[0, 1, 2, 3, 4, 5], [1, 1, 3, 4, 37, 19], [7, 3, 3, 5, 64, 70], [60, 1, 2, 2, 5, 1100]];
    for (number, sizes) in dense.into_iter().enumerate() {
        cases.push(case(number, sizes, None));
        cases.push(case(number, sizes, None).with_halves(&[3], HALVES[number % 2]));
    }
    for (number, &format) in QuantizedFormat::ALL.iter().enumerate() {
        cases.push(case(number, [1, 1, 3, 4, 64, 512], Some(format)));
        cases.push(case(
            number + 1,
            [if number == 0 { 60 } else { 9 }, 2, 2, 2, 37, 256],
            Some(format),
        ));
    }
}

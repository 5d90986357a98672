//! The cases of reductions, and of cumulative sums and products.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference;
use crate::cli::doctor::values::Values;
use crate::ops::{self, CumulativeSumOptions, ReduceOptions};
use crate::{DType, Tensor};

fn product(values: &[f64]) -> f64 {
    values.iter().product()
}

/// Gives a case values whose products are exact in any order, and stay in range.
fn of_factors(case: Case, length: usize) -> Case {
    let mut case = case.with_values(Values::Factors(length as u32 / 6 + 2));
    case.inputs[0].tame = true;
    Case { tolerance: Tolerance::Exact, once: true, ..case }
}

pub(super) fn cumulative_products(cases: &mut Vec<Case>) {
    let shapes: [(Shape, usize); _] =
        [(&[3, 0], 1), (&[70, 3], 1), (&[131, 37], 0), (&[2500], 0), (&[3, 9001], 1)];
    for (row, (shape, axis)) in shapes.into_iter().enumerate() {
        let (length, initial) = (shape[axis], row % 2 == 0);
        let options = CumulativeSumOptions::default().axis(axis as isize).include_initial(initial);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            ops::scan::run_scan(Op::CumulativeProd, &x[0], options, out)
        };
        let products = move |row: &[f64]| {
            let running =
                row.iter().scan(1.0, |so_far, x| Some(*so_far * x).inspect(|next| *so_far = *next));
            initial.then_some(1.0).into_iter().chain(running).collect()
        };
        let expect =
            move |x: &[reference::Array]| x[0].rows(axis, length + usize::from(initial), products);
        let case = Case::new(Op::CumulativeProd, &[shape], run, expect);
        cases.push(of_factors(Case { result_dtype: Box::new(DType::of_sum), ..case }, length));
    }
}

pub(super) fn reductions(cases: &mut Vec<Case>) {
    type Function = fn(&[f64]) -> f64;
    let functions: [(Op, Function); _] = [
        (Op::Sum, reference::sum),
        (Op::Prod, product),
        (Op::Mean, reference::mean),
        (Op::Max, reference::max),
        (Op::Min, reference::min),
        (Op::Argmax, |values| reference::argmax(values) as f64),
        (Op::Argmin, |values| reference::argmin(values) as f64),
        (Op::Any, |values| values.iter().any(|&x| x != 0.0).into()),
        (Op::All, |values| values.iter().all(|&x| x != 0.0).into()),
    ];
    let shapes: [(Shape, Option<Shape>); _] = [
        (&[], None),
        (&[0, 5], Some(&[1])),
        (&[20, 0], Some(&[1])),
        (&[5, 7, 9], None),
        (&[6, 131], Some(&[1])),
        (&[131, 37], Some(&[0])),
        (&[70, 3], Some(&[1])),
        (&[70, 3], Some(&[0])),
        (&[3, 10, 21], Some(&[1])),
        (&[5, 18, 9], Some(&[0, 2])),
        (&[9001], None),
        (&[263, 301], None),
        (&[2, 39_001], Some(&[1])),
        (&[600_001], None),
        (&[2, 70_001], Some(&[1])),
        (&[40_001, 17], Some(&[0])),
        (&[1100, 41], Some(&[0])),
        (&[33, 1100], Some(&[0])),
        (&[2, 171, 3], Some(&[1])),
    ];
    for (op, f) in functions {
        for (row, (shape, axes)) in shapes.into_iter().enumerate() {
            let reduced: Vec<usize> = axes.map_or_else(|| (0..shape.len()).collect(), Vec::from);
            let length: usize = reduced.iter().map(|&axis| shape[axis]).product();
            let is_position = matches!(op, Op::Argmax | Op::Argmin);
            if (length == 0 && (is_position || matches!(op, Op::Max | Op::Min)))
                || (is_position && axes.is_some_and(|axes| axes.len() > 1))
            {
                continue;
            }
            for keepdims in [false, true] {
                let mut options = ReduceOptions::default().keepdims(keepdims);
                if let Some(axes) = axes {
                    options =
                        options.axes(axes.iter().map(|&axis| axis as isize).collect::<Vec<_>>());
                }
                let reduced = reduced.clone();
                let run = move |x: &[Tensor], out: Option<&Tensor>| {
                    ops::reduce::run_reduction(op, &x[0], &options, out)
                };
                let case = Case {
                    detail: format!("over {axes:?}"),
                    result_dtype: Box::new(move |dtype| match op {
                        Op::Sum | Op::Prod => dtype.of_sum(),
                        _ if is_position => DType::Int64,
                        _ => dtype,
                    }),
                    // These share their kernels with the others.
                    brief: matches!(
                        op,
                        Op::Prod | Op::Mean | Op::Min | Op::Argmin | Op::Any | Op::All
                    ),
                    tolerance: match op {
                        Op::Sum => Tolerance::of_sum(length, 64.0 * (length as f64).sqrt()),
                        Op::Mean => Tolerance::of_sum(length, 16.0),
                        _ => Tolerance::Exact,
                    },
                    // A GPU reduces this shape in parts, which has a kernel for each dtype.
                    every_dtype: shape == [263, 301],
                    ..Case::new(op, &[shape], run, move |x| x[0].reduce(&reduced, keepdims, f))
                };
                if op == Op::Prod {
                    cases.push(of_factors(case, length));
                    continue;
                }
                // About half of the results then meet an edge value.
                let edges = keepdims == (row % 2 == 0);
                cases.push(if edges { case.with_edges(length as u32 + 1) } else { case });
            }
        }
    }
}

pub(super) fn cumulative_sums(cases: &mut Vec<Case>) {
    let shapes: [(Shape, usize); _] = [
        (&[3, 0], 1),
        (&[1], 0),
        (&[70, 3], 1),
        (&[3, 131], 1),
        (&[131, 37], 0),
        (&[3, 10, 21], 1),
        (&[2500], 0),
        (&[33, 1100], 0),
        (&[3, 9001], 1),
        (&[300_001], 0),
        (&[40_001, 33], 0),
    ];
    for (row, (shape, axis)) in shapes.into_iter().enumerate() {
        let (length, initial) = (shape[axis], row % 3 == 0);
        let options = CumulativeSumOptions::default().axis(axis as isize).include_initial(initial);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            ops::scan::run_scan(Op::CumulativeSum, &x[0], options, out)
        };
        let sums = move |row: &[f64]| {
            initial.then_some(0.0).into_iter().chain(reference::cumulative_sum(row)).collect()
        };
        let case = Case {
            detail: format!("along {axis}, with the initial zero {initial}"),
            result_dtype: Box::new(DType::of_sum),
            tolerance: Tolerance::of_sum(length, 64.0 * (length as f64).sqrt()),
            ..Case::new(Op::CumulativeSum, &[shape], run, move |x| {
                x[0].rows(axis, length + usize::from(initial), sums)
            })
        };
        cases.push(if row % 2 == 0 { case.with_edges(length as u32 + 1) } else { case });
    }
}

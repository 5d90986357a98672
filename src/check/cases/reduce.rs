//! The cases of reductions.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::check::compare::Tolerance;
use crate::check::reference;
use crate::ops::{self, ReduceOptions};
use crate::{DType, Tensor};

pub(super) fn reductions(cases: &mut Vec<Case>) {
    type Function = fn(&[f64]) -> f64;
    let functions: [(Op, Function); 5] = [
        (Op::Sum, reference::sum),
        (Op::Mean, reference::mean),
        (Op::Max, reference::max),
        (Op::Min, reference::min),
        (Op::Argmax, |values| reference::argmax(values) as f64),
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
    ];
    for (op, f) in functions {
        for (row, (shape, axes)) in shapes.into_iter().enumerate() {
            let reduced: Vec<usize> = axes.map_or_else(|| (0..shape.len()).collect(), Vec::from);
            let length: usize = reduced.iter().map(|&axis| shape[axis]).product();
            let sums = matches!(op, Op::Sum | Op::Mean);
            if (length == 0 && !sums)
                || (op == Op::Argmax && axes.is_some_and(|axes| axes.len() > 1))
            {
                continue;
            }
            for keepdims in [false, true] {
                let mut options = ReduceOptions::default().keepdims(keepdims);
                if let Some(axes) = axes {
                    options =
                        options.axes(&axes.iter().map(|&axis| axis as isize).collect::<Vec<_>>());
                }
                let reduced = reduced.clone();
                let run = move |x: &[Tensor], out: Option<&Tensor>| {
                    ops::reduce::run_reduction(op, &x[0], &options, out)
                };
                let widens =
                    move |dtype: DType| op == Op::Argmax || (op == Op::Sum && dtype.is_index());
                let case = Case {
                    detail: format!("over {axes:?}"),
                    result_dtype: Box::new(
                        move |dtype| if widens(dtype) { DType::Int64 } else { dtype },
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
                // About half of the results then meet an edge value.
                let edges = keepdims == (row % 2 == 0);
                cases.push(if edges { case.with_edges(length as u32 + 1) } else { case });
            }
        }
    }
}

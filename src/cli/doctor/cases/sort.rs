//! The cases of `top_k` and the sorts.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference;
use crate::ops::{self, SortOptions, TopKOptions};
use crate::{DType, Tensor};

pub(super) fn top_ks(cases: &mut Vec<Case>) {
    let shapes: [(Shape, usize, usize); 10] = [
        (&[3, 4], 1, 0),
        (&[1], 0, 1),
        (&[4, 21], 1, 21),
        (&[3, 700], 1, 5),
        (&[2, 700], 1, 90),
        (&[2, 40, 3], 1, 4),
        (&[3, 30_011], 1, 10),
        (&[4100], 0, 7),
        (&[10_500], 0, 3000),
        (&[70_001], 0, 50),
    ];
    for (shape, axis, k) in shapes {
        for positions in [false, true] {
            let run = move |x: &[Tensor], _: Option<&Tensor>| {
                let found = ops::top_k(&x[0], k, TopKOptions::default().axis(axis as isize))?;
                Ok(if positions { found.1 } else { found.0 })
            };
            let best = move |row: &[f64]| {
                let order = reference::ranking(row).into_iter().take(k);
                order.map(|i| if positions { i as f64 } else { row[i] }).collect()
            };
            let case = Case {
                detail: format!("with k = {k} along {axis}"),
                result_dtype: Box::new(move |dtype| if positions { DType::Int64 } else { dtype }),
                takes_out: false,
                ..Case::new(Op::TopK, &[shape], run, move |x| x[0].rows(axis, k, best))
            };
            cases.push(case.with_edges(shape[axis] as u32 / 6 + 2));
        }
    }
}

pub(super) fn sorts(cases: &mut Vec<Case>) {
    let shapes: [(Shape, usize); _] = [
        (&[3, 0], 1),
        (&[1], 0),
        (&[5, 7], 1),
        (&[2, 70], 1),
        (&[2, 21, 3], 1),
        (&[530], 0),
        (&[2, 5003], 1),
        (&[19, 70], 1),
        (&[4100], 0),
        (&[16_500], 0),
    ];
    for (name, positions) in [("sort", false), ("argsort", true)] {
        for (row, (shape, axis)) in shapes.into_iter().enumerate() {
            let descending = (row % 2 == 0) == positions;
            let options = SortOptions::default().axis(axis as isize).descending(descending);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::sort::run_sort(&x[0], options, positions, out)
            };
            let sorted = move |row: &[f64]| {
                let order =
                    if descending { reference::ranking(row) } else { reference::rising(row) };
                order.into_iter().map(|i| if positions { i as f64 } else { row[i] }).collect()
            };
            let case = Case {
                name,
                detail: format!("along {axis}, descending {descending}"),
                result_dtype: Box::new(move |dtype| if positions { DType::Int64 } else { dtype }),
                tolerance: Tolerance::Exact,
                brief: shape.len() != 3,
                ..Case::new(Op::Sort, &[shape], run, move |x| x[0].rows(axis, shape[axis], sorted))
            };
            cases.push(case.with_edges(4));
        }
    }
}

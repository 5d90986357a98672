//! The cases of `take` and `top_k`.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::check::reference;
use crate::check::values::{Input, Values};
use crate::ops::{self, TakeOptions, TopKOptions};
use crate::{DType, Tensor};

pub(super) fn takes(cases: &mut Vec<Case>) {
    let shapes: [(Shape, Shape, usize, DType); 9] = [
        (&[9], &[], 0, DType::Int64),
        (&[9, 4], &[0], 0, DType::Int64),
        (&[20, 48], &[3, 5], 0, DType::Int32),
        (&[6, 30], &[45], 1, DType::Int64),
        (&[3, 7, 4, 5], &[2, 3], 1, DType::Int64),
        (&[5, 3, 2, 9], &[4], 0, DType::Int32),
        (&[90, 301], &[250], 0, DType::Int64),
        (&[3, 40], &[3, 400], 1, DType::Int32),
        (&[70_001], &[40_001], 0, DType::Int64),
    ];
    for (shape, indices, axis, dtype) in shapes {
        let options = TakeOptions::default().axis(axis as isize);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            ops::index::run_take(&x[0], &x[1], options, out)
        };
        let mut case =
            Case::new(Op::Take, &[shape], run, move |x| x[0].take(&x[1], axis)).with_edges(8);
        case.inputs.push(Input {
            dtype: if dtype == DType::Int32 { |_| DType::Int32 } else { |_| DType::Int64 },
            values: Values::Positions(shape[axis]),
            tame: true,
            ..Input::new(indices)
        });
        cases.push(Case { detail: format!("along {axis}"), ..case });
    }
}

pub(super) fn top_ks(cases: &mut Vec<Case>) {
    let shapes: [(Shape, usize, usize); 9] = [
        (&[3, 4], 1, 0),
        (&[1], 0, 1),
        (&[4, 21], 1, 21),
        (&[3, 700], 1, 5),
        (&[2, 700], 1, 90),
        (&[2, 40, 3], 1, 4),
        (&[3, 30_011], 1, 10),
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

//! The cases of `take` and `put`, and of their forms along an axis.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::cli::doctor::reference::Array;
use crate::cli::doctor::values::{Input, Values};
use crate::ops::{self, PutAlongAxisOptions, TakeAlongAxisOptions, TakeOptions};
use crate::{DType, Tensor};

/// The shape that is indexed, that of the indices, the axis, and the indices' dtype.
type Row = (Shape, Shape, usize, fn(DType) -> DType);

const ROWS: [Row; 11] = [
    (&[9], &[], 0, |_| DType::Int64),
    (&[9, 4], &[0], 0, |_| DType::Int64),
    (&[20, 48], &[3, 5], 0, |_| DType::Int32),
    (&[6, 30], &[45], 1, |_| DType::Int64),
    (&[3, 7, 4, 5], &[2, 3], 1, |_| DType::Int64),
    (&[5, 3, 2, 9], &[4], 0, |_| DType::Int32),
    (&[90, 301], &[250], 0, |_| DType::Int64),
    (&[3, 40], &[3, 400], 1, |_| DType::Int32),
    (&[20, 3], &[7], 0, |_| DType::Int8),
    (&[20, 3], &[7], 0, |_| DType::UInt64),
    // The longest row is last, so that its refusal by a small GPU hides no other failure.
    (&[70_001], &[40_001], 0, |_| DType::Int64),
];

fn indices_of((shape, indices, axis, dtype): Row) -> Input {
    Input { dtype, values: Values::Positions(shape[axis]), tame: true, ..Input::new(indices) }
}

pub(super) fn takes(cases: &mut Vec<Case>) {
    for row @ (shape, _, axis, dtype) in ROWS {
        let options = TakeOptions::default().axis(axis as isize);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            let is_on_host = x[1].dtype() == DType::Int8;
            let indices = if is_on_host { x[1].to("cpu")? } else { x[1].clone() };
            ops::index::run_take(&x[0], &indices, options, out)
        };
        let mut case =
            Case::new(Op::Take, &[shape], run, move |x| x[0].take(&x[1], axis)).with_edges(8);
        case.inputs.push(indices_of(row));
        let brief = !matches!(dtype(DType::Bool), DType::Int32 | DType::Int64);
        cases.push(Case { detail: format!("along {axis}"), brief, ..case });
    }
}

pub(super) fn puts(cases: &mut Vec<Case>) {
    for row @ (shape, indices, axis, _) in ROWS {
        // The first input is copied to the output, and then some of that is replaced.
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            let target = x[0].copy_as(x[0].dtype(), out)?;
            ops::put::put(&target, &x[2], (&x[1]).into(), axis as isize).map(|()| target)
        };
        let slices = [&shape[..axis], indices, &shape[axis + 1..]].concat();
        let mut case = Case::new(Op::Put, &[shape, &slices], run, move |x| {
            x[0].put(&x[1], |places| places.take(&x[2], axis))
        })
        .with_edges(8);
        case.inputs.push(indices_of(row));
        cases.push(Case { detail: format!("along {axis}"), brief: shape.len() != 4, ..case });
    }
}

/// As [`ROWS`], with indices that have every axis.
const ROWS_ALONG: [Row; 8] = [
    (&[9], &[4], 0, |_| DType::Int64),
    (&[9, 4], &[0, 4], 0, |_| DType::Int64),
    (&[6, 30], &[6, 45], 1, |_| DType::Int32),
    (&[7, 33], &[5, 33], 0, |_| DType::Int64),
    // The write of one position, and of several, to a cache.
    (&[2, 3, 11, 16], &[2, 1, 1, 1], 2, |_| DType::Int64),
    (&[1, 3, 11, 20], &[1, 1, 5, 1], 2, |_| DType::Int64),
    (&[4, 5, 6], &[1, 7, 6], 1, |_| DType::Int16),
    (&[150, 301], &[150, 250], 1, |_| DType::Int64),
];

pub(super) fn along_axes(cases: &mut Vec<Case>) {
    // Only a read can broadcast x.
    let repeated: Row = (&[1, 8], &[3, 2], 1, |_| DType::Int64);
    for row @ (shape, _, axis, _) in ROWS_ALONG.into_iter().chain([repeated]) {
        let options = TakeAlongAxisOptions::default().axis(axis as isize);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            ops::index::run_take_along_axis(&x[0], &x[1], options, out)
        };
        let mut case =
            Case::new(Op::Take, &[shape], run, move |x| x[0].take_along(&x[1], axis)).with_edges(8);
        case.inputs.push(indices_of(row));
        cases.push(Case {
            name: "take_along_axis",
            detail: format!("along {axis}"),
            brief: shape.len() != 3,
            ..case
        });
    }
    for row @ (shape, indices, axis, _) in ROWS_ALONG {
        let options = PutAlongAxisOptions::default().axis(axis as isize);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            let target = x[0].copy_as(x[0].dtype(), out)?;
            ops::put::put_along_axis(&target, &x[2], (&x[1]).into(), options).map(|()| target)
        };
        let mut slices = shape.to_vec();
        slices[axis] = indices[axis];
        let expect = move |x: &[Array]| x[0].put(&x[1], |places| places.take_along(&x[2], axis));
        let mut case = Case::new(Op::Put, &[shape, &slices], run, expect).with_edges(8);
        case.inputs.push(indices_of(row));
        cases.push(Case {
            name: "put_along_axis",
            detail: format!("along {axis}"),
            brief: true,
            ..case
        });
    }
}

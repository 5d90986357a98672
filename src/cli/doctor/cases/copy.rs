//! The cases of casts, of joining, and of making tensors.

use super::{Case, Shape};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::Array;
use crate::cli::doctor::values::Values;
use crate::ops::number::Number;
use crate::ops::{self, ConcatOptions, Operand, StackOptions};
use crate::{DType, Tensor};

pub(super) fn casts(cases: &mut Vec<Case>) {
    for to in DType::ALL {
        for shape in [&[][..], &[2, 1, 1, 0], &[19, 37], &[2, 70, 131], &[140_001]] {
            // The comparison wraps integers.
            let cast = move |x: f64, from_float: bool| match to {
                DType::Bool => f64::from(x != 0.0),
                _ if to.is_integer() && from_float => {
                    (x as i128).clamp(*to.range().start(), *to.range().end()) as f64
                }
                _ => x,
            };
            let is_common =
                matches!(to, DType::Bool | DType::Int64 | DType::BFloat16 | DType::Float32);
            if !is_common && shape.len() != 2 && shape.len() != 3 {
                continue;
            }
            for from_float in [false, true] {
                let run = move |x: &[Tensor], out: Option<&Tensor>| x[0].copy_as(to, out);
                let case = || Case {
                    detail: format!("to {to}"),
                    only: if from_float {
                        DType::has_fractions
                    } else {
                        |dtype| !dtype.has_fractions()
                    },
                    result_dtype: Box::new(move |_| to),
                    tolerance: Tolerance::Exact,
                    brief: !is_common,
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
            drop(x[0].copy()?);
            Tensor::zeros(x[0].shape(), x[0].dtype(), x[0].device())
        };
        let case = Case::new(Op::Zero, &[shape], run, |x| x[0].map(|_| 0.0));
        cases.push(Case { takes_out: false, tolerance: Tolerance::Exact, ..case });
    }
}

pub(super) fn fills(cases: &mut Vec<Case>) {
    for shape in [&[][..], &[19, 37], &[150, 301]] {
        let run = |x: &[Tensor], out: Option<&Tensor>| match out {
            None => x[0].full_like(1),
            Some(out) => ops::assign::assign(out, 1.into()).map(|()| out.clone()),
        };
        let case = Case::new(Op::Copy, &[shape], run, |x| x[0].map(|_| 1.0));
        cases.push(Case { name: "full", tolerance: Tolerance::Exact, ..case });
    }
}

pub(super) fn aranges(cases: &mut Vec<Case>) {
    use Number::{Integer, Real};
    // The start, the step and the count. The input gives only its dtype, device and size class.
    let sequences = [
        (Integer(0), Integer(1), 0),
        (Integer(3), Integer(2), 61),
        (Integer(127), Integer(-9), 15),
        (Integer(-70_000), Integer(3), 30_001),
        (Real(-1.0), Real(0.1), 31),
        (Real(1e-3), Real(-1e-8), 140_001),
    ];
    for (first, stride, count) in sequences {
        let [start, step] = [first, stride].map(|number| number.real_for(DType::Float64));
        let whole = first.integer().zip(stride.integer());
        let stop = whole.map_or(Real(start + step * (count as f64 - 0.5)), |(start, step)| {
            Integer(start + step * count as i128)
        });
        let run = move |x: &[Tensor], _: Option<&Tensor>| {
            let [start, stop, step] = [first, stop, stride].map(Operand::number);
            Tensor::arange(start, stop, step, x[0].dtype(), x[0].device())
        };
        let expect = move |_: &[Array]| Array {
            shape: vec![count],
            values: (0..count).map(|i| start + i as f64 * step).collect(),
        };
        cases.push(Case {
            detail: format!("from {first} by {stride}"),
            only: if whole.is_some() { |_| true } else { DType::is_float },
            takes_out: false,
            brief: true,
            tolerance: if whole.is_some() {
                Tolerance::Exact
            } else {
                Tolerance::absolute(start.abs())
            },
            ..Case::new(Op::Arange, &[&[count]], run, expect)
        });
    }
}

pub(super) fn joins(cases: &mut Vec<Case>) {
    let shapes: [(Shape, Shape, usize); 4] = [
        (&[3, 37], &[2, 37], 0),
        (&[5, 3], &[5, 34], 1),
        (&[2, 0, 3], &[2, 4, 3], 1),
        (&[90, 201], &[90, 55], 1),
    ];
    let shared = |name, axis, case| Case {
        name,
        detail: format!("along {axis}"),
        tolerance: Tolerance::Exact,
        brief: true,
        ..case
    };
    for (a, b, axis) in shapes {
        let options = ConcatOptions::default().axis(axis as isize);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            ops::join::run_concat(&[&x[0], &x[1]], options, out)
        };
        cases.push(shared(
            "concat",
            axis,
            Case::new(Op::Copy, &[a, b], run, move |x| x[0].concat(&x[1], axis)),
        ));
    }
    for axis in 0..3 {
        let options = StackOptions::default().axis(axis as isize);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            ops::join::run_stack(&[&x[0], &x[1]], options, out)
        };
        let expect = move |x: &[Array]| {
            let [mut a, mut b] = [x[0].clone(), x[1].clone()];
            a.shape.insert(axis, 1);
            b.shape.insert(axis, 1);
            a.concat(&b, axis)
        };
        cases.push(shared("stack", axis, Case::new(Op::Copy, &[&[5, 37], &[5, 37]], run, expect)));
    }
}

//! The cases of comparisons, and of the ops that choose among their operands.

use super::elementwise::{FEW_PAIRS, PAIRS};
use super::{Case, Shape};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::{self, Array};
use crate::cli::doctor::values::Values;
use crate::ops::compare::{run_classification, run_comparison};
use crate::ops::{self, ClipOptions, Operand};
use crate::{DType, Tensor};

fn giving_bools(case: Case) -> Case {
    Case { result_dtype: Box::new(|_| DType::Bool), brief: case.op != Op::Less, ..case }
        .with_edges(4)
}

pub(super) fn comparisons(cases: &mut Vec<Case>) {
    type Function = fn(&f64, &f64) -> bool;
    let functions: [(Op, Function); _] = [
        (Op::Equal, f64::eq),
        (Op::NotEqual, f64::ne),
        (Op::Less, f64::lt),
        (Op::LessEqual, f64::le),
        (Op::Greater, f64::gt),
        (Op::GreaterEqual, f64::ge),
    ];
    for (op, holds) in functions {
        let f = move |a: f64, b: f64| f64::from(holds(&a, &b));
        for shapes in if op == Op::Less { &PAIRS[..] } else { &FEW_PAIRS } {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                run_comparison(op, (&x[0]).into(), (&x[1]).into(), out)
            };
            cases.push(giving_bools(Case::new(op, shapes, run, move |x| x[0].zip(&x[1], f))));
        }
        // Not every dtype holds the second number.
        for (number, first) in [(0, false), (-1, false), (2, true)] {
            let run = move |x: &[Tensor], out: Option<&Tensor>| match first {
                true => run_comparison(op, number.into(), (&x[0]).into(), out),
                false => run_comparison(op, (&x[0]).into(), number.into(), out),
            };
            let expect = move |x: &[Array]| {
                x[0].map(|x| if first { f(number.into(), x) } else { f(x, number.into()) })
            };
            let case = giving_bools(Case::new(op, &[&[7, 41]], run, expect));
            cases.push(Case { detail: format!("with {number}"), ..case }.with_values(Values::Ties));
        }
    }
}

pub(super) fn classifications(cases: &mut Vec<Case>) {
    for (op, holds) in [
        (Op::IsNan, f64::is_nan as fn(f64) -> bool),
        (Op::IsFinite, f64::is_finite),
        (Op::IsInf, f64::is_infinite),
    ] {
        for shape in [&[][..], &[3, 5, 67], &[90, 201]] {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                run_classification(op, (&x[0]).into(), out)
            };
            cases.push(giving_bools(Case::new(op, &[shape], run, move |x| {
                x[0].map(|x| holds(x).into())
            })));
        }
    }
}

const TRIPLES: [[Shape; 3]; 7] = [
    [&[], &[], &[]],
    [&[2, 0], &[1], &[]],
    [&[11, 67], &[11, 67], &[11, 67]],
    [&[9, 1], &[9, 70], &[70]],
    [&[3, 1, 35], &[4, 1], &[]],
    [&[50, 3], &[3], &[50, 1]],
    [&[150, 301], &[150, 301], &[301]],
];

/// Calls `add(shapes, numbers)` for each case of an op of three operands. `numbers` says which of
/// the last two are a number instead.
fn for_each_triple(mut add: impl FnMut([Shape; 3], [bool; 2])) {
    TRIPLES.into_iter().for_each(|shapes| add(shapes, [false; 2]));
    for numbers in [[true, false], [false, true]] {
        add([&[7, 41]; 3], numbers);
    }
}

/// The last two operands, of which the first may be the number 0 and the second the number 1.
fn operands(x: &[Tensor], numbers: [bool; 2]) -> [Operand<'_>; 2] {
    let number = |i: usize| if x[1].dtype() == DType::Bool { (i == 1).into() } else { i.into() };
    [0, 1].map(|i| if numbers[i] { number(i) } else { (&x[i + 1]).into() })
}

/// The two operands, as the reference takes them.
fn arrays(x: &[Array], numbers: [bool; 2]) -> [Array; 2] {
    [0, 1].map(|i| x[i + 1].map(|value| if numbers[i] { i as f64 } else { value }))
}

pub(super) fn wheres(cases: &mut Vec<Case>) {
    for_each_triple(|shapes, numbers| {
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            let [a, b] = operands(x, numbers);
            ops::ternary::run_where(&x[0], a, b, out)
        };
        let expect = move |x: &[Array]| {
            // Each side is zero where the other is chosen.
            let [a, b] = arrays(x, numbers);
            let a = x[0].zip(&a, |chosen, a| if chosen != 0.0 { a } else { 0.0 });
            a.zip(&x[0].zip(&b, |chosen, b| if chosen != 0.0 { 0.0 } else { b }), |a, b| a + b)
        };
        let mut case = Case::new(Op::Where, &shapes, run, expect).with_edges(8);
        case.inputs[0].dtype = |_| DType::Bool;
        cases.push(Case {
            detail: format!("with numbers {numbers:?}"),
            tolerance: Tolerance::Exact,
            ..case
        });
    });
}

pub(super) fn clips(cases: &mut Vec<Case>) {
    for_each_triple(|shapes, numbers| {
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            let [min, max] = operands(x, numbers);
            ops::ternary::run_clip((&x[0]).into(), ClipOptions::default().min(min).max(max), out)
        };
        let expect = move |x: &[Array]| {
            let [min, max] = arrays(x, numbers);
            x[0].zip(&min, |x, min| reference::max(&[x, min]))
                .zip(&max, |x, max| reference::min(&[x, max]))
        };
        let case = Case::new(Op::Clip, &shapes, run, expect).with_edges(8);
        cases.push(Case {
            detail: format!("with numbers {numbers:?}"),
            tolerance: Tolerance::Exact,
            brief: true,
            ..case
        });
    });
}

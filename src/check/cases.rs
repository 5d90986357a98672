//! The rows of the op table.

use super::placed::download;
use super::reference::{self, Array};
use crate::bridge::Op;
use crate::ops::rows::Norm;
use crate::ops::{
    self, Activation, AttentionOptions, LinearOptions, ReduceOptions, SoftmaxOptions, TakeOptions,
    TopKOptions,
};
use crate::{DType, Result, Tensor};

type Shape = &'static [usize];
type Run = dyn Fn(&[Tensor], Option<&Tensor>) -> Result<Tensor>;
type Reference = dyn Fn(&[Array]) -> Array;

const ANY: &[DType] = &DType::ALL;
const ARITHMETIC: &[DType] = ANY.split_at(3).1;
const FLOATS: &[DType] = ANY.split_at(5).1;

#[derive(Clone, Copy)]
enum Values {
    /// Evenly spread over -4 to 4, or over -100 to 100 for integers.
    Plain,
    /// Likewise, but one float in this many is NaN, infinite, zero, tiny or large.
    Edges(u32),
    /// Positions along an axis of this size, from either end.
    Positions(usize),
}

pub(super) struct Input {
    pub shape: Vec<usize>,
    /// Where it is not the dtype under test.
    pub dtype: Option<DType>,
    values: Values,
}

impl Input {
    /// Values that the dtype holds exactly. With `repeat`, they don't vary along the first axis.
    pub fn draw(&self, dtype: DType, repeat: bool, random: &mut fastrand::Rng) -> Result<Array> {
        const EDGES: [f64; 10] = [
            f64::NAN,
            f64::INFINITY,
            f64::NEG_INFINITY,
            f64::NEG_INFINITY,
            0.0,
            -0.0,
            1e-5,
            -1e-20,
            80.0,
            -300.0,
        ];
        let dtype = self.dtype.unwrap_or(dtype);
        let mut shape = self.shape.clone();
        if let (true, Some(first)) = (repeat, shape.first_mut()) {
            *first = (*first).min(1);
        }
        let draw = |_| match self.values {
            Values::Positions(size) => random.isize(-(size as isize)..size as isize) as f64,
            _ if dtype == DType::Bool => random.bool().into(),
            _ if !dtype.is_float() => random.i8(-100..=100).into(),
            Values::Edges(odds) if random.u32(..odds) == 0 => EDGES[random.usize(..EDGES.len())],
            _ => random.f64() * 8.0 - 4.0,
        };
        let values: Vec<f64> = (0..shape.iter().product::<usize>()).map(draw).collect();
        let values = download(&Tensor::from_vec(values, &shape)?.astype(dtype)?)?;
        Ok(Array { shape, values }.broadcast_to(&self.shape))
    }
}

pub(super) struct Case {
    pub op: &'static str,
    pub detail: String,
    pub inputs: Vec<Input>,
    pub run: Box<Run>,
    pub reference: Box<Reference>,
    pub result_dtype: Box<dyn Fn(DType) -> DType>,
    pub takes_out: bool,
    /// The absolute error allowed, in units of the arithmetic's epsilon.
    pub slack: f64,
    dtypes: &'static [DType],
}

impl Case {
    /// A case on plain floats, whose result has their dtype and a small relative error.
    fn new(
        op: &'static str,
        shapes: &[&[usize]],
        run: impl Fn(&[Tensor], Option<&Tensor>) -> Result<Tensor> + 'static,
        reference: impl Fn(&[Array]) -> Array + 'static,
    ) -> Self {
        let input =
            |shape: &&[usize]| Input { shape: shape.to_vec(), dtype: None, values: Values::Plain };
        Self {
            op,
            detail: String::new(),
            inputs: shapes.iter().map(input).collect(),
            run: Box::new(run),
            reference: Box::new(reference),
            result_dtype: Box::new(|dtype| dtype),
            takes_out: true,
            slack: 0.0,
            dtypes: FLOATS,
        }
    }

    fn with_edges(mut self, odds: u32) -> Self {
        self.inputs.iter_mut().for_each(|input| input.values = Values::Edges(odds));
        self
    }

    pub fn is_large(&self) -> bool {
        self.inputs.iter().any(|input| input.shape.iter().product::<usize>() > 10_000)
    }

    pub fn dtypes(&self) -> impl Iterator<Item = DType> {
        let usual =
            |dtype: &DType| matches!(dtype, DType::Float32 | DType::BFloat16 | DType::Int32);
        self.dtypes.iter().copied().filter(move |dtype| !self.is_large() || usual(dtype))
    }
}

pub(super) fn table() -> Vec<Case> {
    let mut cases = Vec::new();
    for family in [
        casts, binary, unary, reductions, softmaxes, norms, takes, top_ks, products, linears,
        attentions,
    ] {
        family(&mut cases);
    }
    cases
}

fn casts(cases: &mut Vec<Case>) {
    for to in DType::ALL {
        for shape in [&[][..], &[2, 1, 1, 0], &[19, 37], &[2, 70, 131]] {
            let cast = move |x: f64, from_float: bool| match (to, from_float) {
                (DType::Bool, _) => f64::from(x != 0.0),
                (DType::UInt8, true) => (x as u8).into(),
                (DType::UInt8, false) => (x as i64 as u8).into(),
                (DType::Int8, true) => (x as i8).into(),
                (DType::Int8, false) => (x as i64 as i8).into(),
                (DType::Int32, _) => (x as i32).into(),
                (DType::Int64, _) => x as i64 as f64,
                _ => x,
            };
            for (dtypes, from_float) in [(&ANY[..5], false), (FLOATS, true)] {
                let run = move |x: &[Tensor], out: Option<&Tensor>| x[0].copy(to, out);
                let case =
                    Case::new("astype", &[shape], run, move |x| x[0].map(|x| cast(x, from_float)));
                let (detail, result_dtype) = (format!("to {to}"), Box::new(move |_| to));
                cases.push(Case { detail, dtypes, result_dtype, ..case }.with_edges(8));
            }
        }
    }
}

fn binary(cases: &mut Vec<Case>) {
    type Function = fn(f64, f64) -> f64;
    let functions: [(Op, Function, &[DType]); 6] = [
        (Op::Add, |a, b| a + b, ARITHMETIC),
        (Op::Subtract, |a, b| a - b, ARITHMETIC),
        (Op::Multiply, |a, b| a * b, ARITHMETIC),
        (Op::Divide, |a, b| a / b, FLOATS),
        (Op::Maximum, |a, b| reference::max(&[a, b]), FLOATS),
        (Op::Minimum, |a, b| reference::min(&[a, b]), FLOATS),
    ];
    let shapes: [[Shape; 2]; 9] = [
        [&[], &[]],
        [&[2, 1, 1, 0], &[1]],
        [&[11, 67], &[11, 67]],
        [&[50, 3], &[3]],
        [&[9, 1], &[9, 40]],
        [&[9, 40], &[9, 1]],
        [&[], &[33, 2]],
        [&[3, 1, 5, 1], &[4, 1, 35]],
        [&[150, 301], &[150, 301]],
    ];
    for (op, f, dtypes) in functions {
        for shapes in shapes {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::elementwise::binary(op, (&x[0]).into(), (&x[1]).into(), out)
            };
            let case = Case::new(op.name(), &shapes, run, move |x| x[0].zip(&x[1], f));
            cases.push(Case { dtypes, ..case }.with_edges(8));
        }
        for first in [true, false] {
            let run = move |x: &[Tensor], out: Option<&Tensor>| match first {
                true => ops::elementwise::binary(op, 3.into(), (&x[0]).into(), out),
                false => ops::elementwise::binary(op, (&x[0]).into(), 3.into(), out),
            };
            let expect = move |x: &[Array]| x[0].map(|x| if first { f(3.0, x) } else { f(x, 3.0) });
            let case = Case::new(op.name(), &[&[7, 41]], run, expect);
            cases.push(Case { detail: "with a number".into(), dtypes, ..case }.with_edges(8));
        }
    }
}

fn unary(cases: &mut Vec<Case>) {
    type Function = fn(f64) -> f64;
    let functions: [(Op, Function, f64); 11] = [
        (Op::Negative, |x| -x, 0.0),
        (Op::Abs, f64::abs, 0.0),
        (Op::Exp, f64::exp, 0.0),
        (Op::Log, f64::ln, 0.0),
        (Op::Sqrt, f64::sqrt, 0.0),
        (Op::Tanh, f64::tanh, 0.0),
        (Op::Sigmoid, reference::sigmoid, 0.0),
        (Op::Relu, reference::relu, 0.0),
        (Op::Silu, reference::silu, 0.0),
        (Op::Gelu, reference::gelu, 2.0),
        (Op::GeluTanh, reference::gelu_tanh, 2.0),
    ];
    for (op, f, slack) in functions {
        for shape in [&[][..], &[0, 3], &[3, 5, 67], &[90, 201]] {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::elementwise::unary(op, (&x[0]).into(), out)
            };
            let case = Case::new(op.name(), &[shape], run, move |x| x[0].map(f));
            cases.push(Case { detail: format!("({op:?})"), slack, ..case }.with_edges(8));
        }
    }
}

fn reductions(cases: &mut Vec<Case>) {
    type Function = fn(&[f64]) -> f64;
    let functions: [(Op, Function); 5] = [
        (Op::Sum, reference::sum),
        (Op::Mean, reference::mean),
        (Op::Max, reference::max),
        (Op::Min, reference::min),
        (Op::Argmax, |values| reference::argmax(values) as f64),
    ];
    let shapes: [(Shape, Option<Shape>); 14] = [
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
        (&[263, 301], None),
        (&[2, 70_001], Some(&[1])),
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
                    ops::reduce::reduce(op, &x[0], &options, out)
                };
                let widens =
                    move |dtype: DType| op == Op::Argmax || (op == Op::Sum && dtype.is_index());
                let case = Case {
                    detail: format!("over {axes:?}"),
                    dtypes: if op == Op::Mean { FLOATS } else { ARITHMETIC },
                    result_dtype: Box::new(
                        move |dtype| if widens(dtype) { DType::Int64 } else { dtype },
                    ),
                    slack: match op {
                        Op::Sum => 64.0 * (length as f64).sqrt(),
                        Op::Mean => 16.0,
                        _ => 0.0,
                    },
                    ..Case::new(op.name(), &[shape], run, move |x| {
                        x[0].reduce(&reduced, keepdims, f)
                    })
                };
                // About half of the results then meet an edge value.
                let edges = keepdims == (row % 2 == 0);
                cases.push(if edges { case.with_edges(length as u32 + 1) } else { case });
            }
        }
    }
}

const ROW_SHAPES: [Shape; 7] =
    [&[3, 0], &[4, 1], &[37, 5], &[2, 3, 64], &[5, 1027], &[70, 301], &[2, 20_011]];

fn softmaxes(cases: &mut Vec<Case>) {
    type Function = fn(&[f64]) -> Vec<f64>;
    let functions: [(Op, Function, f64); 2] =
        [(Op::Softmax, reference::softmax, 0.0), (Op::LogSoftmax, reference::log_softmax, 8.0)];
    for (op, f, slack) in functions {
        let last_axes = ROW_SHAPES.map(|shape| (shape, shape.len() - 1));
        for (shape, axis) in last_axes.into_iter().chain([(&[19, 37][..], 0), (&[3, 9, 20], 1)]) {
            let options = SoftmaxOptions::default().axis(axis as isize);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::rows::soften(op, &x[0], options, out)
            };
            let case = || Case {
                detail: format!("along {axis}"),
                slack,
                ..Case::new(op.name(), &[shape], run, move |x| x[0].rows(axis, shape[axis], f))
            };
            cases.push(case());
            // Rounding a difference near 80 moves its exponential by dozens of roundings.
            cases.push(Case { slack: slack + 1e-3, ..case() }.with_edges(shape[axis] as u32 + 1));
        }
    }
}

fn norms(cases: &mut Vec<Case>) {
    let variants = [
        (Op::LayerNorm, true, true),
        (Op::LayerNorm, false, true),
        (Op::LayerNorm, false, false),
        (Op::RmsNorm, true, false),
        (Op::RmsNorm, false, false),
    ];
    for (op, weighted, biased) in variants {
        for shape in ROW_SHAPES {
            let (axis, row) = (shape.len() - 1, &shape[shape.len() - 1..]);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                let (weight, bias) = (weighted.then_some(&x[1]), biased.then_some(&x[2]));
                ops::rows::normalise(op, &x[0], Norm { weight, bias, eps: Some(0.25) }, out)
            };
            let expect = move |x: &[Array]| {
                x[0].rows(axis, row[0], |row| reference::normalise(row, op == Op::LayerNorm, 0.25))
                    .zip(&x[1], |x, weight| if weighted { x * weight } else { x })
                    .zip(&x[2], |x, bias| if biased { x + bias } else { x })
            };
            let detail = format!("with weight {weighted} and bias {biased}");
            cases.push(Case {
                detail,
                slack: 32.0,
                ..Case::new(op.name(), &[shape, row, row], run, expect)
            });
        }
    }
}

fn takes(cases: &mut Vec<Case>) {
    let shapes: [(Shape, Shape, usize, DType); 7] = [
        (&[9], &[], 0, DType::Int64),
        (&[9, 4], &[0], 0, DType::Int64),
        (&[20, 48], &[3, 5], 0, DType::Int32),
        (&[6, 30], &[45], 1, DType::Int64),
        (&[3, 7, 4, 5], &[2, 3], 1, DType::Int64),
        (&[5, 3, 2, 9], &[4], 0, DType::Int32),
        (&[90, 301], &[250], 0, DType::Int64),
    ];
    for (shape, indices, axis, dtype) in shapes {
        let options = TakeOptions::default().axis(axis as isize);
        let run = move |x: &[Tensor], out: Option<&Tensor>| {
            ops::index::gather(&x[0], &x[1], options, out)
        };
        let mut case =
            Case::new("take", &[shape], run, move |x| x[0].take(&x[1], axis)).with_edges(8);
        case.inputs.push(Input {
            shape: indices.to_vec(),
            dtype: Some(dtype),
            values: Values::Positions(shape[axis]),
        });
        cases.push(Case { detail: format!("along {axis}"), dtypes: ANY, ..case });
    }
}

fn top_ks(cases: &mut Vec<Case>) {
    let shapes: [(Shape, usize, usize); 8] = [
        (&[3, 4], 1, 0),
        (&[1], 0, 1),
        (&[4, 21], 1, 21),
        (&[3, 700], 1, 5),
        (&[2, 700], 1, 90),
        (&[2, 40, 3], 1, 4),
        (&[3, 30_011], 1, 10),
        (&[10_500], 0, 3000),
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
                ..Case::new("top_k", &[shape], run, move |x| x[0].rows(axis, k, best))
            };
            cases.push(case.with_edges(shape[axis] as u32 / 6 + 2));
        }
    }
}

/// Repeated rows make equal terms, whose partial sums and rounding errors both grow with the length.
fn product_slack(inner: usize) -> f64 {
    32.0 + (inner * (inner + 8)) as f64
}

fn products(cases: &mut Vec<Case>) {
    let shapes: [[Shape; 2]; 16] = [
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
        [&[1, 300], &[300, 1030]],
        [&[70, 401], &[401, 290]],
        [&[400, 33], &[33, 40]],
    ];
    for shapes in shapes {
        let run = |x: &[Tensor], out: Option<&Tensor>| ops::matrix::multiply(&x[0], &x[1], out);
        let slack = product_slack(shapes[0][shapes[0].len() - 1]);
        cases.push(Case { slack, ..Case::new("matmul", &shapes, run, |x| x[0].matmul(&x[1])) });
    }
}

fn linears(cases: &mut Vec<Case>) {
    type Function = fn(f64) -> f64;
    let activations: [(Option<Activation>, Function); 4] = [
        (None, |x| x),
        (Some(Activation::Relu), reference::relu),
        (Some(Activation::Gelu), reference::gelu),
        (Some(Activation::Silu), reference::silu),
    ];
    let shapes: [[Shape; 2]; 6] = [
        [&[33], &[21, 33]],
        [&[4, 0], &[5, 0]],
        [&[9, 20], &[1, 20]],
        [&[2, 5, 40], &[35, 40]],
        [&[31, 12], &[19, 12]],
        [&[16, 400], &[130, 400]],
    ];
    for (activation, f) in activations {
        for [x, weight] in shapes {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::matrix::project(
                    &x[0],
                    &x[1],
                    LinearOptions { bias: Some(&x[2]), activation },
                    out,
                )
            };
            let expect = move |x: &[Array]| {
                x[0].matmul(&x[1].permute(&[1, 0])).zip(&x[2], |x, bias| f(x + bias))
            };
            let case = Case::new("linear", &[x, weight, &weight[..1]], run, expect);
            cases.push(Case {
                detail: format!("with {activation:?}"),
                slack: product_slack(weight[1]),
                ..case
            });
        }
    }
}

fn attentions(cases: &mut Vec<Case>) {
    // Batch, heads, queries, keys, key size and value size; the mask's shape; and whether causal.
    let shapes: [([usize; 6], Option<Shape>, bool); 9] = [
        ([1, 2, 3, 0, 4, 5], None, false),
        ([1, 1, 1, 1, 1, 1], Some(&[]), true),
        ([2, 3, 5, 9, 8, 7], Some(&[2, 1, 1, 9]), false),
        ([2, 1, 9, 2, 3, 4], Some(&[9, 2]), false),
        ([1, 2, 1, 70, 40, 70], None, false),
        ([1, 1, 7, 21, 5, 3], Some(&[7, 1]), false),
        ([1, 2, 37, 37, 16, 16], Some(&[2, 37, 37]), true),
        ([1, 1, 300, 300, 35, 20], None, true),
        ([2, 2, 20, 600, 32, 32], Some(&[600]), false),
    ];
    for ([batch, heads, queries, keys, size, value_size], mask, causal) in shapes {
        for boolean in [false, true].into_iter().take(if mask.is_some() { 2 } else { 1 }) {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                let options = AttentionOptions { mask: x.get(3), causal, scale: Some(0.0625) };
                ops::attention::attend([&x[0], &x[1], &x[2]], options, out)
            };
            let expect = move |x: &[Array]| {
                let mut scores =
                    x[0].matmul(&x[1].permute(&[0, 1, 3, 2])).map(|score| score * 0.0625);
                if let Some(mask) = x.get(3) {
                    scores = scores
                        .zip(mask, |score, mask| score + if boolean { mask.ln() } else { mask });
                }
                for (at, score) in scores.values.iter_mut().enumerate() {
                    if causal && at % keys > at / keys % queries {
                        *score = f64::NEG_INFINITY;
                    }
                }
                let weights = |row: &[f64]| match reference::max(row) == f64::NEG_INFINITY {
                    true => vec![0.0; keys],
                    false => reference::softmax(row),
                };
                scores.rows(3, keys, weights).matmul(&x[2])
            };
            let [q, k, v] = [[queries, size], [keys, size], [keys, value_size]]
                .map(|[n, d]| [batch, heads, n, d]);
            let mut case = Case::new("attention", &[&q, &k, &v], run, expect);
            let dtype = boolean.then_some(DType::Bool);
            case.inputs.extend(mask.map(|shape| Input {
                shape: shape.to_vec(),
                dtype,
                values: Values::Plain,
            }));
            let detail = format!("with causal {causal} and a bool mask {boolean}");
            cases.push(Case { detail, slack: 128.0 + keys as f64, ..case });
        }
    }
}

//! The cases of `attention`, and of `rope`, which turns its queries and keys.

use super::{Case, HALVES, Shape};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::{self, Array, Extras};
use crate::cli::doctor::values::{Input, Values};
use crate::ops::{self, AttentionOptions, RopeOptions};
use crate::{DType, Tensor};

const SCALE: f64 = 0.0625;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mask {
    Bool,
    /// Added to the scores, and of their dtype.
    Additive,
    /// Added to the scores, and float32 beside half data.
    Float,
}

pub(super) fn all(cases: &mut Vec<Case>) {
    attentions(cases);
    with_options(cases);
    ropes(cases);
}

fn attentions(cases: &mut Vec<Case>) {
    // Batch, heads, key heads, queries, keys, key size and value size; the mask's shape; and
    // whether causal.
    let shapes: [([usize; 7], Option<Shape>, bool); 23] = [
        ([1, 2, 2, 3, 0, 4, 5], None, false),
        ([1, 1, 1, 1, 1, 1, 1], Some(&[]), true),
        ([2, 3, 3, 5, 9, 8, 7], Some(&[2, 1, 1, 9]), false),
        ([2, 1, 1, 9, 2, 3, 4], Some(&[9, 2]), false),
        ([1, 2, 2, 1, 70, 40, 70], None, false),
        ([1, 1, 1, 7, 21, 5, 3], Some(&[7, 1]), false),
        ([1, 2, 2, 37, 37, 16, 16], Some(&[2, 37, 37]), true),
        ([2, 6, 2, 3, 11, 4, 5], Some(&[6, 1, 11]), true),
        ([1, 2, 1, 1, 300, 8, 8], None, true),
        ([1, 1, 1, 45, 6, 4, 4], None, true),
        ([1, 1, 1, 300, 300, 35, 20], None, true),
        ([1, 1, 1, 200, 330, 35, 20], None, true),
        ([2, 2, 1, 20, 600, 32, 32], Some(&[600]), false),
        ([1, 6, 2, 2, 270, 18, 9], Some(&[6, 2, 270]), true),
        ([1, 2, 1, 1, 140, 3, 3], Some(&[140]), false),
        // A block of rows on the CPU ends among the heads of one query.
        ([1, 5, 1, 41, 41, 4, 4], None, true),
        // Each size of tile on tensor cores, with rows that wide loads can take.
        ([1, 4, 2, 40, 70, 24, 24], None, true),
        ([1, 2, 1, 5, 66, 72, 72], Some(&[66]), false),
        ([1, 1, 1, 6, 34, 136, 136], None, true),
        // The keys are split, and some queries see none of the last part.
        ([1, 1, 1, 9, 260, 8, 8], None, true),
        ([1, 3, 1, 1, 290, 32, 32], Some(&[290]), false),
        // Only the plain kernel takes keys this long.
        ([1, 1, 1, 2, 5, 260, 3], None, false),
        // Keys of no size give equal weights, which a long sum finds hardest.
        ([1, 1, 1, 2, 40_001, 0, 2], None, true),
    ];
    for ([batch, heads, key_heads, queries, keys, size, value_size], mask, causal) in shapes {
        let kinds = if mask.is_some() {
            &[Mask::Bool, Mask::Additive, Mask::Float][..]
        } else {
            &[Mask::Bool]
        };
        for &kind in kinds {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                let options =
                    AttentionOptions::default().mask(x.get(3)).causal(causal).scale(SCALE);
                ops::attention::run_attention([&x[0], &x[1], &x[2]], options, out)
            };
            let expect = move |x: &[reference::Array]| {
                let bias =
                    x.get(3).map(|mask| mask.map(|x| if kind == Mask::Bool { x.ln() } else { x }));
                let extras = Extras {
                    bias: bias.as_ref(),
                    window: [None, causal.then_some(0)],
                    ..Extras::default()
                };
                reference::attention([&x[0], &x[1], &x[2]], SCALE, extras)
            };
            let q = [batch, heads, queries, size];
            let [k, v] = [size, value_size].map(|size| [batch, key_heads, keys, size]);
            let case = || {
                let mut case = Case {
                    detail: format!("with causal {causal} and the mask {:?}", mask.map(|_| kind)),
                    tolerance: Tolerance::of_sum(keys, 128.0 + keys.min(600) as f64),
                    rounded_terms: Some(Box::new(move |x| {
                        let mut with_sizes = x.to_vec();
                        with_sizes[2] = x[2].map(f64::abs);
                        expect(&with_sizes)
                    })),
                    ..Case::new(Op::Attention, &[&q, &k, &v], run, expect)
                };
                // A rounding of a large score would be a large change in its weight.
                case.inputs[0].tame = true;
                case.inputs[1].tame = true;
                let dtype = match kind {
                    Mask::Bool => |_| DType::Bool,
                    Mask::Additive => |dtype| dtype,
                    Mask::Float => DType::computed_in,
                };
                case.inputs.extend(mask.map(|shape| Input {
                    dtype,
                    tame: true,
                    ..Input::new(shape)
                }));
                case
            };
            cases.push(case());
            if kind != Mask::Additive && size > 0 {
                cases.extend(HALVES.map(|half| case().with_halves(&[1, 2], half)));
            }
            // A masked value has no effect, even if it is NaN or infinite.
            if kind == Mask::Bool && (causal || mask.is_some()) && (keys < 50 || keys == 140) {
                let mut case = case();
                case.inputs[2].values = Values::Edges(keys as u32 / 2 + 2);
                cases.push(Case { tolerance: Tolerance::of_sum(keys, 10_000.0), ..case });
            }
        }
    }
}

/// The window; whether there are lengths; the softcap; and whether there are sinks.
type Options = ([Option<usize>; 2], bool, Option<f64>, bool);

const OPTIONS: [Options; 5] = [
    ([None, None], true, None, false),
    ([None, Some(0)], true, Some(0.5), true),
    ([Some(3), Some(0)], false, None, true),
    ([Some(290), Some(0)], true, Some(30.0), false),
    ([Some(0), Some(2)], true, None, false),
];

fn with_options(cases: &mut Vec<Case>) {
    // Batch, heads, key heads, queries, keys and size, for each kernel; and the shape of the lengths.
    let shapes: [([usize; 6], Shape); 6] = [
        ([5, 2, 1, 1, 9, 8], &[5]),
        ([2, 1, 1, 3, 6, 4], &[]),
        ([4, 3, 1, 1, 600, 8], &[4]),
        ([3, 2, 2, 20, 70, 16], &[3]),
        ([3, 1, 1, 9, 530, 8], &[3]),
        ([2, 1, 1, 2, 5, 260], &[1]),
    ];
    for ([batch, heads, key_heads, queries, keys, size], lengths) in shapes {
        for (window @ [left, right], has_lengths, softcap, has_sinks) in OPTIONS {
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                let options =
                    AttentionOptions::default().scale(SCALE).window(left, right).softcap(softcap);
                let options =
                    options.lengths(has_lengths.then_some(&x[3])).sinks(has_sinks.then_some(&x[4]));
                ops::attention::run_attention([&x[0], &x[1], &x[2]], options, out)
            };
            let expect = move |x: &[Array]| {
                let (lengths, sinks) = (has_lengths.then_some(&x[3]), has_sinks.then_some(&x[4]));
                reference::attention(
                    [&x[0], &x[1], &x[2]],
                    SCALE,
                    Extras { bias: None, lengths, sinks, window, softcap },
                )
            };
            let (q, k) = ([batch, heads, queries, size], [batch, key_heads, keys, size]);
            let mut case = Case {
                detail: format!(
                    "with the window {window:?}, lengths {has_lengths}, softcap {softcap:?} and sinks {has_sinks}"
                ),
                tolerance: Tolerance::of_sum(keys, 128.0 + keys as f64),
                rounded_terms: Some(Box::new(move |x| {
                    let mut with_sizes = x.to_vec();
                    with_sizes[2] = x[2].map(f64::abs);
                    expect(&with_sizes)
                })),
                once: true,
                ..Case::new(Op::Attention, &[&q, &k, &k], run, expect)
            };
            case.inputs[..2].iter_mut().for_each(|input| input.tame = true);
            let values = Values::Lengths(keys);
            case.inputs.push(Input {
                dtype: |_| DType::Int32,
                values,
                tame: true,
                ..Input::new(lengths)
            });
            case.inputs.push(Input {
                dtype: |_| DType::Float32,
                tame: true,
                ..Input::new(&[heads])
            });
            cases.push(case);
        }
    }
}

pub(super) fn rotate(
    x: &Array,
    positions: &Array,
    frequencies: &[f64],
    interleaved: bool,
) -> Array {
    let [batch, heads, length, dim] = [0, 1, 2, 3].map(|axis| x.shape[axis]);
    let positions = positions.broadcast_to(&[batch, length]).values;
    let mut values = x.values.clone();
    for (row, features) in values.chunks_mut(dim).enumerate() {
        let position = positions[row / length / heads * length + row % length];
        for (pair, frequency) in frequencies.iter().enumerate() {
            let (i, j) = if interleaved {
                (2 * pair, 2 * pair + 1)
            } else {
                (pair, pair + frequencies.len())
            };
            let (sine, cosine) = libm::sincos(position * frequency);
            let (first, second) = (features[i], features[j]);
            (features[i], features[j]) =
                (first * cosine - second * sine, second * cosine + first * sine);
        }
    }
    Array { shape: x.shape.clone(), values }
}

fn ropes(cases: &mut Vec<Case>) {
    // The shapes of x and of the positions, and the number of pairs.
    let rows: [(Shape, Shape, usize); 7] = [
        (&[1, 1, 1, 2], &[1], 1),
        (&[2, 3, 0, 8], &[0], 4),
        (&[1, 2, 3, 5], &[3], 0),
        (&[2, 5, 7, 64], &[7], 32),
        (&[3, 2, 4, 27], &[3, 4], 11),
        (&[2, 1, 2, 300], &[1, 2], 150),
        (&[1, 9, 130, 32], &[130], 16),
    ];
    for (shape, positions, pairs) in rows {
        for interleaved in [false, true] {
            let options = RopeOptions::default().interleaved(interleaved);
            let run = move |x: &[Tensor], out: Option<&Tensor>| {
                ops::rope::run_rope([&x[0], &x[1], &x[2]], options, out)
            };
            let expect = move |x: &[Array]| rotate(&x[0], &x[1], &x[2].values, interleaved);
            let mut case = Case::new(Op::Rope, &[shape], run, expect);
            // A turn can cancel two large features.
            case.inputs[0].tame = true;
            let (values, dtype): (_, fn(DType) -> DType) =
                (Values::Positions(200_000), |_| DType::Int32);
            case.inputs.push(Input { dtype, values, tame: true, ..Input::new(positions) });
            case.inputs.push(Input { dtype: |_| DType::Float32, ..Input::new(&[pairs]) });
            let detail = format!("with interleaved {interleaved}");
            cases.push(Case { detail, tolerance: Tolerance::absolute(32.0), ..case });
        }
    }
}

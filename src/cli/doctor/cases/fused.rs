//! The cases of the patterns that a replay fuses. A device that declines one replays its plain ops.

use super::attention::rotate;
use super::matrix::tolerance;
use super::quantized::Weights;
use super::{Case, HALVES};
use crate::bridge::Op;
use crate::cli::doctor::compare::Tolerance;
use crate::cli::doctor::reference::{self, Array};
use crate::cli::doctor::values::{Input, Values};
use crate::ops::{Activation, PutAlongAxisOptions, put};
use crate::{DType, QuantizedFormat, Result, Tensor, Weight, record};

const EPS: f64 = 1e-5;

/// The result of the first replay of `function`, whose tensors keep their layouts since it holds them.
fn replayed(function: impl Fn() -> Result<Tensor> + Sync) -> Result<Tensor> {
    let recorded = record(|[]| function());
    recorded.call([]).and(recorded.call([])).and(recorded.call([]))
}

/// A case whose inputs keep their plain values.
fn case(
    op: Op,
    detail: String,
    shapes: &[&[usize]],
    run: impl Fn(&[Tensor]) -> Result<Tensor> + 'static,
    reference: impl Fn(&[Array]) -> Array + 'static,
) -> Case {
    let mut case = Case::new(op, shapes, move |x, _| run(x), reference);
    case.inputs.iter_mut().for_each(|input| input.tame = true);
    Case { detail, takes_out: false, once: true, ..case }
}

/// A norm and three products, side by side, of which the second has an activation.
fn after_norm(x: &Tensor, factors: &Tensor, weights: &[Weight]) -> Result<Tensor> {
    replayed(|| {
        let h = x.rms_norm((factors, EPS))?;
        let (first, second) =
            (h.linear(&weights[0], ())?, h.linear(&weights[1], Activation::Silu)?);
        Tensor::concat([first, second, h.linear(&weights[2], ())?], -1)
    })
}

fn expected_after_norm(x: &Array, factors: &Array, weights: &[Array]) -> Array {
    let h = x
        .rows(1, x.shape[1], |row| reference::norm(row, false, EPS))
        .zip(factors, |x, factor| x * factor);
    let [first, second, third] = [0, 1, 2].map(|at| h.matmul(&weights[at].permute(&[1, 0])));
    first.concat(&second.map(reference::silu), 1).concat(&third, 1)
}

/// A gate, a product and a residual add, of the first three of `x`.
fn after_gate(x: &[Tensor], weight: &Weight) -> Result<Tensor> {
    replayed(|| &x[2] + (&x[0] * &x[1])?.linear(weight, ()))
}

fn expected_after_gate(x: &[Array], weight: &Array) -> Array {
    x[0].zip(&x[1], |a, b| a * b).matmul(&weight.permute(&[1, 0])).zip(&x[2], |a, b| a + b)
}

pub(super) fn linears(cases: &mut Vec<Case>) {
    let dense = |x: &[Tensor]| Vec::from_iter(x.iter().cloned().map(Weight::from));
    for (m, k, values) in [(1, 1048, Values::Plain), (4, 37, Values::Huge), (3, 64, Values::Plain)]
    {
        let normed = || {
            let shapes: [&[usize]; 5] = [&[m, k], &[k], &[9, k], &[1, k], &[5, k]];
            let run = move |x: &[Tensor]| after_norm(&x[0], &x[1], &dense(&x[2..]));
            let mut case = case(Op::Linears, "after a norm".into(), &shapes, run, |x| {
                expected_after_norm(&x[0], &x[1], &x[2..])
            });
            case.inputs[0].values = values;
            Case { tolerance: tolerance(k), ..case }
        };
        let gated = || {
            let shapes: [&[usize]; 4] = [&[m, k], &[m, k], &[m, 9], &[9, k]];
            let run = |x: &[Tensor]| after_gate(x, &x[3].clone().into());
            Case {
                tolerance: tolerance(4 * k),
                ..case(Op::Linears, "after a gate".into(), &shapes, run, |x| {
                    expected_after_gate(x, &x[3])
                })
            }
        };
        cases.extend([normed(), gated()]);
        cases.extend(HALVES.into_iter().flat_map(|half| {
            [normed().with_halves(&[2, 3, 4], half), gated().with_halves(&[3], half)]
        }));
    }
    for (turn, &format) in QuantizedFormat::ALL.iter().enumerate() {
        let (m, columns) = (turn % 4 + 1, [256, 768, 2304][turn % 3]);
        let weights = [33, 5, 40].map(|rows| Weights { format, rows, columns });
        let on = |x: &Tensor, weights: Weights| weights.beside(x, false).map(Weight::from);
        let run = move |x: &[Tensor]| {
            let weights: Vec<_> =
                weights.into_iter().map(|own| on(&x[0], own)).collect::<Result<_>>()?;
            after_norm(&x[0], &x[1], &weights)
        };
        let expect =
            move |x: &[Array]| expected_after_norm(&x[0], &x[1], &weights.map(Weights::values));
        let normed = case(
            Op::Linears,
            format!("with {format} after a norm"),
            &[&[m, columns], &[columns]],
            run,
            expect,
        );
        let run = move |x: &[Tensor]| after_gate(x, &on(&x[0], weights[0])?);
        let expect = move |x: &[Array]| expected_after_gate(x, &weights[0].values());
        let gated = case(
            Op::Linears,
            format!("with {format} after a gate"),
            &[&[m, columns], &[m, columns], &[m, 33]],
            run,
            expect,
        );
        for mut case in [normed, gated] {
            // Kernels round the input to 8 bits, which these values survive.
            (case.inputs[0].values, case.inputs[1].values) = (Values::Bytes, Values::Constant);
            cases.push(Case { tolerance: tolerance(columns), ..case });
        }
    }
}

pub(super) fn cache_writes(cases: &mut Vec<Case>) {
    // Batch, heads, length and features; and whether the pairs are interleaved, if they are turned.
    let rows = [([1, 3, 1, 64], Some(false)), ([2, 2, 3, 6], Some(true)), ([2, 1, 2, 10], None)];
    for (shape @ [batch, heads, length, features], interleaved) in rows {
        for dtype in [DType::Float32, DType::Float16, DType::BFloat16] {
            let run = move |x: &[Tensor]| {
                replayed(|| {
                    let cache = x[0].copy_as(dtype, None)?;
                    let new = interleaved
                        .map_or(Ok(x[1].clone()), |pairs| x[1].rope(&x[2], &x[3], pairs))?;
                    put::put_along_axis(
                        &cache,
                        &x[4],
                        (&new).into(),
                        PutAlongAxisOptions::default().axis(2),
                    )?;
                    Ok(cache)
                })
            };
            let expect = move |x: &[Array]| {
                let new = interleaved
                    .map_or(x[1].clone(), |pairs| rotate(&x[1], &x[2], &x[3].values, pairs));
                x[0].put(&new, |places| places.take_along(&x[4], 2))
            };
            let shapes: [&[usize]; 5] = [
                &[batch, heads, 7, features],
                &shape,
                &[batch, length],
                &[features / 2],
                &[batch, 1, length, 1],
            ];
            let mut case = case(
                Op::CacheWrite,
                format!("to {dtype} with interleaved {interleaved:?}"),
                &shapes,
                run,
                expect,
            );
            for (at, size) in [(2, 200_000), (4, 7)] {
                let (shape, values) = (shapes[at], Values::Positions(size));
                case.inputs[at] =
                    Input { dtype: |_| DType::Int64, values, tame: true, ..Input::new(shape) };
            }
            cases.push(Case {
                result_dtype: Box::new(move |_| dtype),
                tolerance: Tolerance::absolute(32.0),
                ..case
            });
        }
    }
}

pub(super) fn chains(cases: &mut Vec<Case>) {
    use reference::{gelu, gelu_tanh, max, min, relu, sigmoid, silu};
    type Chain = (fn(&[Tensor]) -> Result<Tensor>, fn(f64, f64) -> f64);
    // Between them they have each op that a chain can, and each kind of other side.
    let chains: [Chain; 5] = [
        (|x| (2 - (&x[0] * &x[1])?)?.relu()? + &x[0], |a, b| relu(2.0 - a * b) + a),
        (|x| &x[1] / (x[0].abs()? + 1)?.sqrt(), |a, b| b / (a.abs() + 1.0).sqrt()),
        (|x| (-&x[0])?.exp()?.log()?.maximum(&x[1]), |a, b| max(&[-a, b])),
        (
            |x| x[0].tanh()?.minimum(&x[1])?.sigmoid()?.silu(),
            |a, b| silu(sigmoid(min(&[libm::tanh(a), b]))),
        ),
        (
            |x| x[0].gelu(()).and_then(|h| &h * &h)?.gelu(crate::ops::Approximation::Tanh)? - &x[1],
            |a, b| gelu_tanh(gelu(a) * gelu(a)) - b,
        ),
    ];
    for (number, (function, f)) in (1..).zip(chains) {
        for shapes in [[&[3, 701][..], &[3, 701]], [&[5, 2, 7], &[5, 1, 1]]] {
            let run = move |x: &[Tensor]| replayed(|| function(x));
            let case = case(Op::Chain, format!("number {number}"), &shapes, run, move |x| {
                x[0].zip(&x[1], f)
            });
            cases.push(Case { tolerance: Tolerance::absolute(128.0), ..case });
        }
    }
}

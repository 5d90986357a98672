//! Comparisons, and the tests for NaN and infinity.

use smallvec::SmallVec;

use super::dtypes::{check_takes, common_dtype};
use super::number::{Number, fill};
use super::operand::{Operand, Resolved};
use super::promotion::{of_operands, of_tensors};
use crate::bridge::Op;
use crate::graph::{Graph, Value, node, run_op};
use crate::tensor::layout::broadcast_all;
use crate::{DType, Result, Tensor};

pub(crate) fn run_comparison(
    op: Op,
    a: Operand<'_>,
    b: Operand<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(op.name(), out, |graph| compare(graph, op, [a.resolve(out)?, b.resolve(out)?]))
}

pub(crate) fn run_classification(op: Op, x: Operand<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    run_op(op.name(), out, |graph| {
        let x = x.resolve(out)?;
        let dtype = x.tensor().map_or(Ok(DType::Float64), |x| common_dtype(op, x, &[]))?;
        let shape = x.tensor().map_or(&[][..], Tensor::shape);
        if !dtype.is_float() {
            return constant(graph, op == Op::IsFinite, x.tensor().as_slice(), shape);
        }
        let x = x.add_to(graph, dtype)?;
        let infinity = graph.scalar(Number::Real(f64::INFINITY).scalar(dtype)?);
        let out = graph.output_in_place(shape, DType::Bool)?;
        // SAFETY: both inputs have one float dtype, and the output has the shape of x.
        unsafe { graph.push(op, node::Classify { x, infinity, out }) };
        Ok(out)
    })
}

/// An integer that `op` finds on the same side of every other integer as it does `real`.
fn whole_bound(op: Op, real: f64, is_on_right: bool) -> i128 {
    const BEYOND_ALL: i128 = 1 << 100;
    let rounds_up = matches!(op, Op::Less | Op::GreaterEqual) == is_on_right;
    match op {
        Op::Equal | Op::NotEqual if real.fract() != 0.0 => BEYOND_ALL,
        _ if real.is_nan() && matches!(op, Op::Less | Op::LessEqual) == is_on_right => -BEYOND_ALL,
        _ if real.is_nan() => BEYOND_ALL,
        _ => (if rounds_up { real.ceil() } else { real.floor() }) as i128,
    }
}

fn compare<'a>(graph: &mut Graph<'a>, op: Op, mut values: [Resolved<'a>; 2]) -> Result<Value> {
    let tensors: SmallVec<[_; 2]> = values.iter().filter_map(|value| value.tensor()).collect();
    let dtype = match of_tensors(tensors.iter().copied())? {
        Some(dtype) => check_takes(op, dtype).and(Ok(dtype))?,
        None => of_operands(op, &values)?,
    };
    // Beside integers a number compares by its value, which a promotion to float32 would round.
    for (side, value) in values.iter_mut().enumerate().filter(|_| !dtype.is_float()) {
        if let Resolved::Number(Number::Real(real)) = *value {
            *value = Resolved::Number(Number::Integer(whole_bound(op, real, side == 1)));
        }
    }
    let shape = broadcast_all(tensors.iter().map(|tensor| tensor.shape()))?;
    // Every element is on the same side of an integer that the dtype cannot hold, as is zero.
    let [a, b] = values.map(|value| value.number().and_then(Number::integer).unwrap_or(0));
    if !(dtype.is_float() || (dtype.range().contains(&a) && dtype.range().contains(&b))) {
        let holds = match op {
            Op::Less | Op::LessEqual => a < b,
            Op::Greater | Op::GreaterEqual => a > b,
            _ => false,
        };
        let when_equal = matches!(op, Op::Equal | Op::LessEqual | Op::GreaterEqual);
        let result = if a == b { when_equal } else { holds || op == Op::NotEqual };
        return constant(graph, result, &tensors, &shape);
    }
    let (a, b) = (values[0].add_to(graph, dtype)?, values[1].add_to(graph, dtype)?);
    let out = graph.output_in_place(&shape, DType::Bool)?;
    // SAFETY: both inputs have one dtype that the op takes, and broadcast to the output.
    unsafe { graph.push(op, node::Compare { a, b, out }) };
    Ok(out)
}

/// The result of an op on `inputs` that is the same for every element.
pub(super) fn constant<'a>(
    graph: &mut Graph<'a>,
    value: bool,
    inputs: &[&'a Tensor],
    shape: &[usize],
) -> Result<Value> {
    for input in inputs {
        graph.input_as_it_is(input)?;
    }
    let out = graph.output_in_place(shape, DType::Bool)?;
    // SAFETY: this is the graph's output.
    unsafe { fill(graph, out, Number::Bool(value)) }?;
    Ok(out)
}

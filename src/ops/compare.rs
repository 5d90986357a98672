//! Comparisons, and the tests for NaN and infinity.

use smallvec::SmallVec;

use super::dtypes::common_dtype;
use super::elementwise::dtype_of_numbers;
use super::launch::Launch;
use super::number::Number;
use super::operand::{Operand, Value};
use crate::bridge::{Op, Options};
use crate::error::named;
use crate::tensor::layout::broadcast_all;
use crate::{DType, Result, Tensor};

pub(crate) fn run_comparison(
    op: Op,
    a: Operand<'_>,
    b: Operand<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(op.name(), || compare(op, [a.resolve(out)?, b.resolve(out)?], out))
}

pub(crate) fn run_classification(op: Op, x: Operand<'_>, out: Option<&Tensor>) -> Result<Tensor> {
    named(op.name(), || {
        let x = x.resolve(out)?.into_tensor(DType::Float64)?;
        if !common_dtype(op, &x, &[])?.is_float() {
            return constant(op == Op::IsFinite, &[&x], x.shape(), out);
        }
        compare(op, [Value::Tensor(&x), Value::Number(Number::Real(f64::INFINITY))], out)
    })
}

fn compare(op: Op, values: [Value<'_>; 2], out: Option<&Tensor>) -> Result<Tensor> {
    let tensors: SmallVec<[_; 2]> = values.iter().filter_map(|value| value.tensor()).collect();
    let dtype = match tensors.first() {
        Some(first) => common_dtype(op, first, &tensors)?,
        None => dtype_of_numbers(op, &values),
    };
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
        return constant(result, &tensors, &shape, out);
    }
    let (a, b) = (values[0].into_tensor(dtype)?, values[1].into_tensor(dtype)?);
    let launch = Launch::new(&tensors)?.elementwise();
    let out = launch.output(out, &shape, DType::Bool)?;
    // SAFETY: both inputs have one dtype that the op takes, and broadcast to the output.
    unsafe { launch.builtin(op, Options::NONE, &[&a, &b], &[&out]) }?;
    Ok(out)
}

/// The result of an op on `inputs` that is the same for every element.
pub(super) fn constant(
    value: bool,
    inputs: &[&Tensor],
    shape: &[usize],
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let launch = Launch::new(inputs)?.elementwise();
    let out = launch.output(out, shape, DType::Bool)?;
    // SAFETY: the output is the launch's.
    unsafe { launch.fill(&out, Number::Bool(value)) }?;
    Ok(out)
}

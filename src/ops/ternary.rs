//! Ops on each element of three operands.

use smallvec::SmallVec;

use super::dtypes::common_dtype;
use super::elementwise::dtype_of_numbers;
use super::launch::Launch;
use super::number::Number;
use super::operand::{Operand, Value};
use super::out::Out;
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::broadcast_all;
use crate::{DType, Result, Tensor};

/// The options of [`clip`]. By default there is no bound on either side.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClipOptions<'a> {
    pub(crate) min: Option<Operand<'a>>,
    pub(crate) max: Option<Operand<'a>>,
}

impl<'a> ClipOptions<'a> {
    /// The lower bound: a number, or a tensor that broadcasts.
    #[must_use]
    pub fn min(self, min: impl Into<Operand<'a>>) -> Self {
        Self { min: Some(min.into()), ..self }
    }

    /// The upper bound, which wins where it is below the lower one.
    #[must_use]
    pub fn max(self, max: impl Into<Operand<'a>>) -> Self {
        Self { max: Some(max.into()), ..self }
    }
}

ops! {
    /// `x` within the bounds, or NaN if it or a bound is.
    fn clip(x: impl Into<Operand<'a>>, options: ClipOptions<'a>) = |out| run_clip(x.into(), options, out);
}

/// `a` where `condition` is true and `b` elsewhere, all broadcast. Either may be a number; if both
/// are, the result is bool, int64 or float32.
///
/// ```
/// use anydevice::{Tensor, ops};
///
/// let x = Tensor::from_slice(&[-1, 2], &[2])?;
/// assert_eq!(ops::r#where(&ops::greater(&x, 0)?, &x, 9)?.to_vec::<i32>()?, [9, 2]);
/// # Ok::<(), anydevice::Error>(())
/// ```
pub fn r#where<'a>(
    condition: &'a Tensor,
    a: impl Into<Operand<'a>>,
    b: impl Into<Operand<'a>>,
) -> Result<Tensor> {
    run_where(condition, a.into(), b.into(), None)
}

impl Out<'_> {
    /// [`where`](fn@super::where), to this output.
    pub fn r#where<'a>(
        self,
        condition: &'a Tensor,
        a: impl Into<Operand<'a>>,
        b: impl Into<Operand<'a>>,
    ) -> Result<()> {
        run_where(condition, a.into(), b.into(), Some(&*self.claim("where")?)).map(drop)
    }
}

pub(crate) fn run_where(
    condition: &Tensor,
    a: Operand<'_>,
    b: Operand<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::Where.name(), || {
        if condition.dtype() != DType::Bool {
            bail!(
                DType,
                "the condition must be bool, not {}; compare it with 0",
                condition.dtype()
            );
        }
        let (a, b) = (a.resolve(out)?, b.resolve(out)?);
        let dtype = match (a, b) {
            (Value::Tensor(a), Value::Tensor(b)) => common_dtype(Op::Where, a, &[b])?,
            (Value::Tensor(tensor), _) | (_, Value::Tensor(tensor)) => tensor.dtype(),
            (Value::Number(a), Value::Number(b)) => Number::default_dtype(&[a, b]),
        };
        map(Op::Where, [Value::Tensor(condition), a, b], dtype, out)
    })
}

pub(crate) fn run_clip(
    x: Operand<'_>,
    options: ClipOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::Clip.name(), || {
        let x = x.resolve(out)?;
        let min = options.min.map(|bound| bound.resolve(out)).transpose()?;
        let max = options.max.map(|bound| bound.resolve(out)).transpose()?;
        let given: SmallVec<[_; 3]> = [Some(x), min, max].into_iter().flatten().collect();
        let tensors: SmallVec<[_; 3]> = given.iter().filter_map(|value| value.tensor()).collect();
        let dtype = match tensors.first() {
            Some(first) => common_dtype(Op::Clip, first, &tensors)?,
            None => dtype_of_numbers(Op::Clip, &given),
        };
        let [lowest, highest] = match dtype.is_float() {
            true => [f64::NEG_INFINITY, f64::INFINITY].map(Number::Real),
            false => [*dtype.range().start(), *dtype.range().end()].map(Number::Integer),
        }
        .map(Value::Number);
        // An integer beyond the dtype's range on its own side bounds nothing.
        let integer = |bound: &Value<'_>| bound.number()?.integer().filter(|_| !dtype.is_float());
        let min = min.filter(|min| integer(min).is_none_or(|min| min >= *dtype.range().start()));
        let max = max.filter(|max| integer(max).is_none_or(|max| max <= *dtype.range().end()));
        map(Op::Clip, [x, min.unwrap_or(lowest), max.unwrap_or(highest)], dtype, out)
    })
}

/// The tensors among `values` have the dtypes that `op` takes for a result of `dtype`.
fn map(op: Op, values: [Value<'_>; 3], dtype: DType, out: Option<&Tensor>) -> Result<Tensor> {
    let tensors: SmallVec<[_; 3]> = values.iter().filter_map(|value| value.tensor()).collect();
    let shape = broadcast_all(tensors.iter().map(|tensor| tensor.shape()))?;
    let [a, b, c] = values.map(|value| value.into_tensor(dtype));
    let inputs = [&*a?, &*b?, &*c?];
    let launch = Launch::new(&tensors)?.elementwise();
    let out = launch.output(out, &shape, dtype)?;
    // SAFETY: the callers have checked the dtypes, and the inputs broadcast to the output.
    unsafe { launch.builtin(op, Options::NONE, &inputs, &[&out]) }?;
    Ok(out)
}

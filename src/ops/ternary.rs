//! Ops on each element of three operands.

use std::ops::{RangeFrom, RangeInclusive, RangeToInclusive};

use smallvec::SmallVec;

use super::number::Number;
use super::operand::{AsOperand, Operand, Resolved};
use super::out::Out;
use super::promotion::{of_operands, promote};
use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{Graph, Value, node, run_op};
use crate::tensor::layout::broadcast_all;
use crate::{DType, Result, Tensor};

/// The options of [`clip`]. By default there is no bound on either side. Its method also takes
/// `min..=max`, `min..` or `..=max`, of numbers or of borrowed tensors.
///
/// ```
/// let x = anydevice::Tensor::new([1, 5, 9], "cpu")?;
/// assert_eq!(x.clip(..=4)?.to_vec::<i32>()?, [1, 4, 4]);
/// # Ok::<(), anydevice::Error>(())
/// ```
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

impl<'a, B: Into<Operand<'a>>> From<RangeInclusive<B>> for ClipOptions<'a> {
    fn from(range: RangeInclusive<B>) -> Self {
        let (min, max) = range.into_inner();
        Self::default().min(min).max(max)
    }
}

impl<'a, B: Into<Operand<'a>>> From<RangeFrom<B>> for ClipOptions<'a> {
    fn from(range: RangeFrom<B>) -> Self {
        Self::default().min(range.start)
    }
}

impl<'a, B: Into<Operand<'a>>> From<RangeToInclusive<B>> for ClipOptions<'a> {
    fn from(range: RangeToInclusive<B>) -> Self {
        Self::default().max(range.end)
    }
}

ops! {
    /// `x` within the bounds, or NaN if it or a bound is.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([1, 5, 9], "cpu")?;
    /// assert_eq!(x.clip(2..=6)?.to_vec::<i32>()?, [2, 5, 6]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "clamp")]
    fn clip(x: Operand; options: ClipOptions<'a>) = |out| run_clip(x.as_operand(), options, out);
}

/// `a` where `condition` is true and `b` elsewhere, all broadcast. Either may be a number; if both
/// are, the result is bool, int64 or float32.
///
/// ```
/// let x = anydevice::Tensor::new([-1, 2], "cpu")?;
/// assert_eq!(x.greater(0)?.r#where(&x, 9)?.to_vec::<i32>()?, [9, 2]);
/// # Ok::<(), anydevice::Error>(())
/// ```
pub fn r#where(condition: &Tensor, a: impl AsOperand, b: impl AsOperand) -> Result<Tensor> {
    run_where(condition, a.as_operand(), b.as_operand(), None)
}

impl Tensor {
    /// `a` where this tensor is true and `b` elsewhere: [`ops::where`](fn@super::where).
    #[doc(alias = "where_cond")]
    pub fn r#where(&self, a: impl AsOperand, b: impl AsOperand) -> Result<Self> {
        r#where(self, a, b)
    }
}

impl Out<'_> {
    /// [`where`](fn@super::where), to this output.
    pub fn r#where(self, condition: &Tensor, a: impl AsOperand, b: impl AsOperand) -> Result<()> {
        run_where(condition, a.as_operand(), b.as_operand(), Some(&*self.claim("where")?)).map(drop)
    }
}

pub(crate) fn run_where(
    condition: &Tensor,
    a: Operand<'_>,
    b: Operand<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(Op::Where.name(), out, |graph| {
        if condition.dtype() != DType::Bool {
            bail!(
                DType,
                "the condition must be bool, not {}; compare it with 0",
                condition.dtype()
            );
        }
        let (a, b) = (a.resolve(out)?, b.resolve(out)?);
        let dtype = match (a, b) {
            (Resolved::Number(a), Resolved::Number(b)) => Number::default_dtype(&[a, b]),
            _ => of_operands(Op::Where, &[a, b])?,
        };
        let operands = [Resolved::Tensor(condition), a, b];
        let ([condition, a, b], out) = add_operands(graph, operands, [DType::Bool, dtype, dtype])?;
        // SAFETY: the condition is bool, the others have the output's dtype, and all broadcast to it.
        unsafe { graph.push(Op::Where, node::Where { condition, a, b, out }) };
        Ok(out)
    })
}

pub(crate) fn run_clip(
    x: Operand<'_>,
    options: ClipOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(Op::Clip.name(), out, |graph| {
        let x = x.resolve(out)?;
        let min = options.min.map(|bound| bound.resolve(out)).transpose()?;
        let max = options.max.map(|bound| bound.resolve(out)).transpose()?;
        let given: SmallVec<[_; 3]> = [Some(x), min, max].into_iter().flatten().collect();
        let (_, dtype) = promote(Op::Clip, &given)?;
        let [lowest, highest] = match dtype.is_float() {
            true => [f64::NEG_INFINITY, f64::INFINITY].map(Number::Real),
            false => [*dtype.range().start(), *dtype.range().end()].map(Number::Integer),
        }
        .map(Resolved::Number);
        // An integer beyond the dtype's range on its own side bounds nothing.
        let integer =
            |bound: &Resolved<'_>| bound.number()?.integer().filter(|_| !dtype.is_float());
        let min = min.filter(|min| integer(min).is_none_or(|min| min >= *dtype.range().start()));
        let max = max.filter(|max| integer(max).is_none_or(|max| max <= *dtype.range().end()));
        let operands = [x, min.unwrap_or(lowest), max.unwrap_or(highest)];
        let ([x, min, max], out) = add_operands(graph, operands, [dtype; 3])?;
        // SAFETY: all have one dtype that the op takes, and broadcast to the output.
        unsafe { graph.push(Op::Clip, node::Clip { x, min, max, out }) };
        Ok(out)
    })
}

/// The inputs in these dtypes, and an output of the last one that they broadcast to.
fn add_operands<'a>(
    graph: &mut Graph<'a>,
    operands: [Resolved<'a>; 3],
    dtypes: [DType; 3],
) -> Result<([Value; 3], Value)> {
    let shape =
        broadcast_all(operands.iter().filter_map(|operand| operand.tensor()).map(Tensor::shape))?;
    let [a, b, c] = [0, 1, 2].map(|at| operands[at].add_to(graph, dtypes[at]));
    Ok(([a?, b?, c?], graph.output_in_place(&shape, dtypes[2])?))
}

//! Reductions over some axes or all.

use std::ops::RangeFull;

use super::compare::constant;
use super::dtypes::check_takes;
use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{node, run_op};
use crate::tensor::layout::{Dims, Tuple, resolve_axes};
use crate::{Axes, DType, Result, Tensor};

/// The options of a reduction. By default it covers every axis and keeps none. A method also takes an
/// axis, a list of axes, `..` for all of them, or one of those in [`KeepDims`].
///
/// ```
/// let x = anydevice::Tensor::new([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], "cpu")?;
/// assert_eq!(x.max([0, -1])?.to_vec::<i32>()?, [6, 8]);
/// assert_eq!(x.sum(..)?.item::<i64>()?, 36);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ReduceOptions {
    axes: Option<Dims<isize>>,
    keepdims: bool,
    pub(super) dtype: Option<DType>,
    pub(super) correction: f64,
}

impl ReduceOptions {
    /// Reduces this axis alone. A negative one counts from the end.
    #[must_use]
    pub fn axis(self, axis: isize) -> Self {
        self.axes(axis)
    }

    /// Reduces these axes. If there are none, nothing is reduced.
    #[must_use]
    pub fn axes(self, axes: impl Axes) -> Self {
        Self { axes: Some(axes.list()), ..self }
    }

    /// Whether the reduced axes stay in the result, with size one.
    #[must_use]
    pub fn keepdims(self, keepdims: bool) -> Self {
        Self { keepdims, ..self }
    }

    /// For `sum`, `prod` and `mean`: casts the elements to this dtype first, and gives a result of it.
    #[must_use]
    pub fn dtype(self, dtype: impl Into<Option<DType>>) -> Self {
        Self { dtype: dtype.into(), ..self }
    }

    /// For `var` and `std`: divides by the count less this. It is 1 for a sample's variance.
    #[must_use]
    #[doc(alias = "ddof")]
    pub fn correction(self, correction: f64) -> Self {
        Self { correction, ..self }
    }

    /// One bit for each reduced axis of `shape`.
    pub(super) fn mask(&self, shape: &[usize]) -> Result<u32> {
        self.axes.as_ref().map_or(Ok((1 << shape.len()) - 1), |axes| resolve_axes(axes, shape))
    }
}

// There is none for `()`, which in Python is no axis and elsewhere here is the default.
bare_options!(ReduceOptions {
    RangeFull => |options, _| options;
    isize => |options, axis| options.axis(axis);
    (isize, isize) => |options, axes| options.axes(axes);
    (isize, isize, isize) => |options, axes| options.axes(axes);
    Vec<isize> => |options, axes| options.axes(axes);
});

impl<const N: usize> From<[isize; N]> for ReduceOptions {
    fn from(axes: [isize; N]) -> Self {
        Self::default().axes(axes)
    }
}

impl<A: AsRef<[isize]> + ?Sized> From<&A> for ReduceOptions {
    fn from(axes: &A) -> Self {
        Self::default().axes(axes)
    }
}

/// The axes of a reduction that stay in its result, with size one.
///
/// ```
/// use anydevice::{Tensor, ops::KeepDims};
///
/// let x = Tensor::new([[1.0, 3.0], [5.0, 9.0]], "cpu")?;
/// assert_eq!((&x - x.mean(KeepDims(-1)))?.to_vec::<f64>()?, [-1.0, 1.0, -2.0, 2.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct KeepDims<A>(pub A);

impl<A: Into<Self>> From<KeepDims<A>> for ReduceOptions {
    fn from(KeepDims(axes): KeepDims<A>) -> Self {
        axes.into().keepdims(true)
    }
}

pub(crate) fn run_reduction(
    op: Op,
    x: &Tensor,
    options: &ReduceOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(op.name(), out, |graph| {
        let (is_position, is_truth) =
            (matches!(op, Op::Argmax | Op::Argmin), matches!(op, Op::Any | Op::All));
        if options.dtype.is_some() && !matches!(op, Op::Sum | Op::Prod | Op::Mean) {
            bail!(InvalidArgument, "takes no dtype; convert x with astype");
        }
        if options.correction != 0.0 {
            bail!(InvalidArgument, "takes no correction");
        }
        let terms = match (op, options.dtype) {
            (_, Some(dtype)) => dtype,
            (Op::Mean, None) => x.dtype().as_float(),
            _ if is_truth => DType::Bool,
            _ => x.dtype(),
        };
        check_takes(op, terms)?;
        let computed = match op {
            Op::Sum | Op::Prod => terms.of_sum(),
            _ if is_position => DType::Int64,
            _ => terms,
        };
        if let Some(axes) = options.axes.as_ref().filter(|axes| is_position && axes.len() != 1) {
            bail!(InvalidArgument, "takes one axis or none, not {}", Tuple(axes));
        }
        let axes = options.mask(x.shape())?;
        let mut shape = Dims::new();
        for (axis, &size) in x.shape().iter().enumerate() {
            if axes & 1 << axis == 0 {
                shape.push(size);
            } else if size == 0 && !is_truth && !matches!(op, Op::Sum | Op::Prod | Op::Mean) {
                bail!(Shape, "axis {axis} of shape {} is empty", Tuple(x.shape()));
            } else if options.keepdims {
                shape.push(1);
            }
        }
        if is_truth && x.numel() == 0 {
            return constant(graph, op == Op::All, &[x], &shape);
        }
        let x = graph.input_as(x, terms)?;
        let out = graph.output(&shape, options.dtype.unwrap_or(computed))?;
        // Integers are summed in 64 bits, which a narrower result then gets a copy of.
        let is_direct = graph.dtype(out) == computed;
        let wide = if is_direct { out } else { graph.temporary(&shape, computed)? };
        // SAFETY: both have the shape that is left of `x`, and `wide` the dtype of the op's result.
        unsafe {
            graph.push(op, node::Reduce { x, out: wide, axes });
            if !is_direct {
                graph.push(Op::Copy, node::Copy { x: wide, out });
            }
        }
        Ok(out)
    })
}

//! The sums of products that are made of other ops.

use super::matrix::run_matmul;
use crate::error::{bail, named};
use crate::tensor::layout::{Dims, Tuple, broadcast_all, resolve_axes, resolve_axis};
use crate::{Axes, DType, Result, Tensor};

/// The most products of integers that are held at once, unless the result has more.
const MOST_PRODUCTS: usize = 1 << 20;

impl Tensor {
    /// The sums of products over each of `own` axes paired with one of `others`. The result has this
    /// tensor's remaining axes, and then those of `other`.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// assert_eq!(x.tensordot(&x, [0, 1], [1, 0])?.item::<i32>()?, 29);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an axis is out of range or is named twice, the paired sizes differ, or the device is full.
    pub fn tensordot(&self, other: &Self, own: impl Axes, others: impl Axes) -> Result<Self> {
        named("tensordot", || {
            let (left, right) = (Split::of(self, &own.list())?, Split::of(other, &others.list())?);
            if left.summed != right.summed {
                bail!(
                    Shape,
                    "sizes {} cannot pair with {}",
                    Tuple(&left.summed),
                    Tuple(&right.summed)
                );
            }
            let product = run_matmul(&left.matrix, &right.matrix.t()?, None)?;
            product.reshape([&left.kept[..], &right.kept[..]].concat())
        })
    }

    /// The dot products of the vectors along an axis. The other axes broadcast.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// assert_eq!(x.vecdot(&x, -1)?.to_vec::<i32>()?, [5, 25]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis is out of range, the shapes do not fit, or the device is full.
    #[doc(alias = "dot")]
    pub fn vecdot(&self, other: &Self, axis: isize) -> Result<Self> {
        named("vecdot", || {
            let (a, b) = (self.moveaxis(axis, -1)?, other.moveaxis(axis, -1)?);
            let is_wide = |x: &Self| matches!(x.dtype(), DType::Float32 | DType::Float64);
            // Across memory, a product of whole slices is quicker than one of each vector.
            let is_across = a.strides().last() != Some(&1);
            if is_across && self.shape() == other.shape() && is_wide(self) && is_wide(other) {
                return (self * other)?.sum(axis);
            }
            run_matmul(&a.expanded(-2)?, &b.expanded(-1)?, None)?.squeeze([-2, -1])
        })
    }
}

/// A tensor as a matrix whose columns are some of its axes.
struct Split {
    matrix: Tensor,
    kept: Dims<usize>,
    summed: Dims<usize>,
}

impl Split {
    fn of(x: &Tensor, axes: &[isize]) -> Result<Self> {
        let mask = resolve_axes(axes, x.shape())?;
        let others = (0..x.ndim() as isize).filter(|axis| mask & 1 << axis == 0);
        let ordered = x.permute(Vec::from_iter(others.chain(axes.iter().copied())))?;
        let (kept, summed) = ordered.shape().split_at(x.ndim() - axes.len());
        let matrix =
            ordered.reshape([kept, summed].map(|sizes| sizes.iter().product::<usize>()))?;
        Ok(Self { matrix, kept: kept.into(), summed: summed.into() })
    }
}

/// `matmul` in an integer dtype, which wraps.
pub(super) fn integer_product(
    a: &Tensor,
    b: &Tensor,
    dtype: DType,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let inner_of = |x: &Tensor, axis| {
        Ok(x.shape()[resolve_axis(if x.ndim() == 1 { 0 } else { axis }, x.shape())?])
    };
    let inner: Result<[usize; 2]> = inner_of(a, -1).and_then(|first| Ok([first, inner_of(b, -2)?]));
    let inner = match inner {
        Ok([first, second]) if first == second => first,
        _ => bail!(
            Shape,
            "cannot multiply {} by {}: the inner sizes differ",
            Tuple(a.shape()),
            Tuple(b.shape())
        ),
    };
    // Both become (..., rows, inner, columns), but for the axis that a vector lacks.
    let (left, right, axis) = match (a.ndim(), b.ndim()) {
        (_, 1) => (a.clone(), b.clone(), -1),
        (1, _) => (a.expanded(-1)?, b.clone(), -2),
        _ => (a.expanded(-1)?, b.expanded(-3)?, -2),
    };
    let sizes = broadcast_all([left.shape(), right.shape()].into_iter())?;
    let products = sizes.iter().fold(1_usize, |count, &size| count.saturating_mul(size));
    let step = (MOST_PRODUCTS / (products / inner.max(1)).max(1)).max(1);
    let step = if products == 0 { inner.max(1) } else { step };
    let part = |first: usize| {
        let length = step.min(inner - first);
        (left.narrow(axis, first, length)? * right.narrow(axis, first, length)?)?.sum(axis)
    };
    let total =
        (step..inner).step_by(step).try_fold(part(0)?, |total, first| total + part(first))?;
    total.copy_as(dtype, out)
}

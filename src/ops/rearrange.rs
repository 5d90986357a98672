//! Copies of a tensor in which its elements repeat, move or give way to zeros, and their differences.

use super::index::Indexing;
use super::operand::{AsOperand, Resolved};
use super::search::flat_nonzero;
use crate::error::{bail, named};
use crate::tensor::layout::{Dims, Layout, Tuple, check_addressable, resolve_axis};
use crate::{Axes, DType, Device, Result, Shape, Tensor};

/// The options of [`Tensor::diff`], which also takes an axis.
///
/// ```
/// let x = anydevice::Tensor::new([1, 4, 9, 16], "cpu")?;
/// assert_eq!(x.diff(anydevice::ops::DiffOptions::default().n(2))?.to_vec::<i32>()?, [2, 2]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct DiffOptions<'a> {
    axis: isize,
    n: usize,
    prepend: Option<&'a Tensor>,
    append: Option<&'a Tensor>,
}

impl Default for DiffOptions<'_> {
    fn default() -> Self {
        Self { axis: -1, n: 1, prepend: None, append: None }
    }
}

impl<'a> DiffOptions<'a> {
    /// Works along this axis, rather than the last.
    #[must_use]
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Takes differences this many times, rather than once.
    #[must_use]
    pub fn n(self, n: usize) -> Self {
        Self { n, ..self }
    }

    /// First puts these values before the tensor's own. One with no axes stands for a whole slice.
    #[must_use]
    pub fn prepend(self, prepend: impl Into<Option<&'a Tensor>>) -> Self {
        Self { prepend: prepend.into(), ..self }
    }

    /// First puts these values after the tensor's own. One with no axes stands for a whole slice.
    #[must_use]
    pub fn append(self, append: impl Into<Option<&'a Tensor>>) -> Self {
        Self { append: append.into(), ..self }
    }
}

bare_options!(DiffOptions<'a> {
    () => |options, ()| options;
    isize => |options, axis| options.axis(axis);
});

impl Tensor {
    /// Each element less the one before it along an axis. For bools it is whether they differ.
    ///
    /// # Errors
    ///
    /// If the axis is out of range, the added values do not fit, or the device is full.
    pub fn diff<'a>(&self, options: impl Into<DiffOptions<'a>>) -> Result<Self> {
        let DiffOptions { axis, n, prepend, append } = options.into();
        named("diff", || {
            let (along, mut slice) = (resolve_axis(axis, self.shape())?, self.shape().to_vec());
            slice[along] = 1;
            let whole = |part: &Self| {
                if part.ndim() == 0 { part.broadcast_to(&slice) } else { Ok(part.clone()) }
            };
            let parts = [prepend, Some(self), append].into_iter().flatten().map(whole);
            let parts = parts.collect::<Result<Vec<_>>>()?;
            let is_ready = parts.len() == 1 && n > 0;
            let x = if is_ready { self.clone() } else { Self::concat(parts, axis)? };
            (0..n.min(x.shape()[along])).try_fold(x, |x, _| {
                let (earlier, later) = ends_cut(&x, axis)?;
                if x.dtype() == DType::Bool { later.not_equal(earlier) } else { later - earlier }
            })
        })
    }

    /// The elements moved on by a shift along each of `axes`, with those that leave one end coming in at
    /// the other. One shift serves all the axes.
    ///
    /// ```
    /// assert_eq!(anydevice::Tensor::new([1, 2, 3], "cpu")?.roll(1, 0)?.to_vec::<i32>()?, [3, 1, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an axis is out of range, the two lists do not match, or the device is full.
    pub fn roll(&self, shifts: impl Axes, axes: impl Axes) -> Result<Self> {
        let (shifts, axes) = (shifts.list(), axes.list());
        named("roll", || {
            if shifts.len() != 1 && shifts.len() != axes.len() {
                bail!(
                    InvalidArgument,
                    "shifts {} do not fit axes {}",
                    Tuple(&shifts),
                    Tuple(&axes)
                );
            }
            let start = if axes.is_empty() { self.copy()? } else { self.clone() };
            axes.iter().zip(shifts.iter().cycle()).try_fold(start, |x, (&axis, shift)| {
                let size = x.shape()[resolve_axis(axis, x.shape())?];
                let cut = size - shift.rem_euclid(size.max(1) as isize) as usize;
                Self::concat([x.slice(axis, cut.., 1)?, x.slice(axis, ..cut, 1)?], axis)
            })
        })
    }

    /// The whole tensor repeated along each axis. The counts line up with the last axes.
    ///
    /// ```
    /// assert_eq!(anydevice::Tensor::new([1, 2], "cpu")?.tile(2)?.to_vec::<i32>()?, [1, 2, 1, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the result is too large for the device, or over 16 of the counts and sizes are above 1.
    pub fn tile(&self, repetitions: impl Shape) -> Result<Self> {
        let counts = repetitions.list();
        named("tile", || {
            let x = (self.ndim()..counts.len()).try_fold(self.clone(), |x, _| x.expanded(0))?;
            let counts = std::iter::repeat_n(&1, x.ndim() - counts.len()).chain(counts.iter());
            let mut shape = Dims::new();
            // The source has two axes for each of the result's, of which the outer has no stride.
            let mut source = Layout { shape: Dims::new(), strides: Dims::new(), ..*x.layout() };
            for ((&count, &size), &stride) in counts.zip(x.shape()).zip(x.strides()) {
                shape.push(size.saturating_mul(count));
                for (size, stride) in [(count, 0), (size, stride)] {
                    if size != 1 {
                        source.shape.push(size);
                        source.strides.push(stride);
                    }
                }
            }
            check_addressable(&shape, x.dtype().itemsize())?;
            if shape.contains(&0) {
                return Self::zeros(&shape[..], x.dtype(), x.device());
            }
            check_addressable(&source.shape, x.dtype().itemsize())?;
            x.with_layout(source).copy()?.reshape(&shape[..])
        })
    }

    /// Each slice along an axis repeated, or with `None` each element of the flattened tensor.
    ///
    /// `repeats` is a count, or a vector of one for each slice, which may be on the CPU. A vector
    /// decides the result's shape, so the call waits for it, and cannot be recorded.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([1, 2], "cpu")?;
    /// assert_eq!(x.repeat(2, 0)?.to_vec::<i32>()?, [1, 1, 2, 2]);
    /// assert_eq!(x.repeat(Tensor::new([0, 3], "cpu")?, None)?.to_vec::<i32>()?, [2, 2, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis is out of range, a count is negative or no integer, or the result is too large.
    #[doc(alias = "repeat_interleave")]
    pub fn repeat(&self, repeats: impl AsOperand, axis: impl Into<Option<isize>>) -> Result<Self> {
        let axis = axis.into();
        named("repeat", || {
            let x = if axis.is_some() { self.clone() } else { self.reshape(-1)? };
            let axis = resolve_axis(axis.unwrap_or(0), x.shape())?;
            match repeats.as_operand().resolve(None)? {
                Resolved::Number(count) => match count.integer().map(usize::try_from) {
                    Some(Ok(count)) => repeated(&x, axis, count),
                    _ => bail!(InvalidArgument, "cannot repeat {count} times"),
                },
                Resolved::Tensor(counts) => Indexing { axis, along: false }.gather(
                    &x,
                    &sources(counts, x.shape()[axis])?,
                    None,
                ),
            }
        })
    }

    /// Each matrix with zeros above its `k`th diagonal, where 0 is the main one and 1 is above that.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// assert_eq!(x.tril(0)?.to_vec::<i32>()?, [1, 0, 3, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the tensor has fewer than two axes, or the device is full.
    pub fn tril(&self, k: isize) -> Result<Self> {
        named("tril", || triangle(self, k, true))
    }

    /// Each matrix with zeros below its `k`th diagonal, where 0 is the main one and 1 is above that.
    ///
    /// # Errors
    ///
    /// If the tensor has fewer than two axes, or the device is full.
    pub fn triu(&self, k: isize) -> Result<Self> {
        named("triu", || triangle(self, k, false))
    }
}

/// Views of `x` without its last position along an axis, and without its first.
pub(super) fn ends_cut(x: &Tensor, axis: isize) -> Result<(Tensor, Tensor)> {
    let size = x.shape()[resolve_axis(axis, x.shape())?];
    Ok((x.slice(axis, ..size.saturating_sub(1), 1)?, x.slice(axis, size.min(1).., 1)?))
}

/// A copy in which each slice along `axis` is there `count` times.
fn repeated(x: &Tensor, axis: usize, count: usize) -> Result<Tensor> {
    let mut shape = Dims::from_slice(x.shape());
    let [outer, inner] =
        [&shape[..=axis], &shape[axis + 1..]].map(|sizes| sizes.iter().product::<usize>());
    // A size that saturates is refused as too large.
    shape[axis] = shape[axis].saturating_mul(count);
    let source = x.reshape([outer, 1, inner])?;
    if inner == 1 && (1..=4).contains(&count) {
        // A few long copies are quicker than one of very short rows.
        return Tensor::concat(vec![source; count], 1)?.reshape(&shape[..]);
    }
    source.broadcast_to([outer, count, inner])?.copy()?.reshape(&shape[..])
}

/// For each position of a result with these counts, the one of `size` that it repeats.
fn sources(counts: &Tensor, size: usize) -> Result<Tensor> {
    if !counts.dtype().is_integer() || counts.ndim() > 1 {
        bail!(DType, "repeats must be an integer or a vector of them, not {counts:?}");
    }
    let counts = counts.broadcast_to(size)?.copy_as(DType::Int64, None)?;
    let (kept, most) = (flat_nonzero(&counts)?, i64::MAX / size.max(1) as i64);
    if (counts.less(0)? | counts.greater(most)?)?.any(..)?.item::<bool>()? {
        bail!(InvalidArgument, "each count must be from 0 to {most}");
    }
    // The result is the running sum of its steps, which are where each source starts.
    let ends = counts.cumulative_sum(())?;
    let total = if size == 0 { 0 } else { ends.at(0, -1)?.item::<i64>()? as usize };
    let (line, steps) =
        (Indexing { axis: 0, along: false }, Tensor::zeros(total, DType::Int64, counts.device())?);
    let starts = line.gather(&(ends - counts)?, &kept, None)?;
    let zero = Tensor::zeros([], DType::Int64, kept.device())?;
    line.scatter(
        &steps,
        &starts,
        Resolved::Tensor(&kept.diff(DiffOptions::default().prepend(&zero))?),
    )?;
    steps.cumulative_sum(())
}

fn triangle(x: &Tensor, k: isize, is_lower: bool) -> Result<Tensor> {
    let &[.., rows, columns] = x.shape() else {
        bail!(Shape, "needs at least two axes, but the shape is {}", Tuple(x.shape()));
    };
    if x.numel() == 0 {
        return x.copy();
    }
    // One vector holds every row's mask, each a step further back than the one above.
    let (count, device): (_, Device) = (rows + columns - 1, x.device());
    let diagonals = Tensor::arange(1 - rows as i64, columns, 1, DType::Int64, device)?;
    let kept = if is_lower { diagonals.less_equal(k)? } else { diagonals.greater_equal(k)? };
    let mut layout = kept.narrow(0, rows - 1, count + 1 - rows)?.layout().clone();
    layout.insert_axis(0);
    (layout.shape[0], layout.strides[0]) = (rows, -1);
    kept.with_layout(layout).r#where(x, false)
}

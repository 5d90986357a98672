//! Ops that put a row's values in order.

use super::dtypes::common_dtype;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Graph, execute, node, run_op};
use crate::tensor::layout::{Dims, Tuple, resolve_axis};
use crate::{DType, Result, Tensor};

axis_options! {
    /// The options of [`top_k`]. Its method also takes an axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1.0, 4.0], [3.0, 2.0]], "cpu")?;
    /// assert_eq!(x.top_k(1, 0)?.0.to_vec::<f64>()?, [3.0, 4.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    TopKOptions, default -1
}

/// The options of [`sort`] and [`argsort`]. Their methods also take an axis.
///
/// ```
/// let descending = anydevice::ops::SortOptions::default().descending(true);
/// let x = anydevice::Tensor::new([2, 3, 1], "cpu")?;
/// assert_eq!(x.sort(descending)?.to_vec::<i32>()?, [3, 2, 1]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct SortOptions {
    axis: isize,
    descending: bool,
}

impl Default for SortOptions {
    fn default() -> Self {
        Self { axis: -1, descending: false }
    }
}

impl SortOptions {
    /// Sorts along this axis, rather than the last. A negative one counts from the end.
    #[must_use]
    pub fn axis(self, axis: isize) -> Self {
        Self { axis, ..self }
    }

    /// Whether the largest value comes first.
    #[must_use]
    pub fn descending(self, descending: bool) -> Self {
        Self { descending, ..self }
    }
}

bare_options!(SortOptions {
    () => |options, ()| options;
    isize => |options, axis| options.axis(axis);
});

ops! {
    /// The values in order along an axis, with NaN as the largest. Equal values keep their order.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([2, 3, 1], "cpu")?;
    /// assert_eq!(x.sort(-1)?.to_vec::<i32>()?, [1, 2, 3]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn sort(x: Tensor; options: SortOptions) = |out| run_sort(x, options, false, out);
    /// The int64 positions that [`sort`] takes its values from.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([20, 30, 10], "cpu")?;
    /// assert_eq!(x.argsort(-1)?.to_vec::<i64>()?, [2, 0, 1]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn argsort(x: Tensor; options: SortOptions) = |out| run_sort(x, options, true, out);
}

pub(crate) fn run_sort(
    x: &Tensor,
    SortOptions { axis, descending }: SortOptions,
    positions: bool,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(if positions { "argsort" } else { Op::Sort.name() }, out, |graph| {
        let dtype = common_dtype(Op::Sort, x, &[])?;
        let axis = resolve_axis(axis, x.shape())?;
        let input = graph.input(x)?;
        let out = graph.output(x.shape(), if positions { DType::Int64 } else { dtype })?;
        let (values, positions) = if positions { (None, Some(out)) } else { (Some(out), None) };
        // SAFETY: the one output has the shape of `x`, and the dtype of its field.
        unsafe {
            graph.push(Op::Sort, node::Sort { x: input, values, positions, axis, descending })
        };
        Ok(out)
    })
}

/// The `k` largest values along the last axis by default, largest first, and their int64 positions.
/// NaN is the largest of all, and equal values come in the order of their positions.
///
/// ```
/// let (values, positions) = anydevice::Tensor::new([0.1, 0.7, 0.2], "cpu")?.top_k(2, -1)?;
/// assert_eq!((values.to_vec::<f64>()?, positions.to_vec::<i64>()?), (vec![0.7, 0.2], vec![1, 2]));
/// # Ok::<(), anydevice::Error>(())
/// ```
pub fn top_k(x: &Tensor, k: usize, options: TopKOptions) -> Result<(Tensor, Tensor)> {
    named(Op::TopK.name(), || match common_dtype(Op::TopK, x, &[])? {
        dtype if dtype.is_float() => best(x, k, options),
        dtype => {
            // Without its top bit's weight, a uint64 has the order of an int64.
            let ordered = |x: Tensor| if dtype == DType::UInt64 { x ^ i64::MIN } else { Ok(x) };
            let (values, positions) = best(&ordered(x.astype(DType::Int64)?)?, k, options)?;
            Ok((ordered(values)?.astype(dtype)?, positions))
        }
    })
}

/// `x` is of floats or int64.
fn best(x: &Tensor, k: usize, options: TopKOptions) -> Result<(Tensor, Tensor)> {
    let dtype = x.dtype();
    let axis = resolve_axis(options.axis, x.shape())?;
    let mut shape = Dims::from_slice(x.shape());
    if k > shape[axis] {
        bail!(InvalidArgument, "k is {k}, but axis {axis} of shape {} is shorter", Tuple(&shape));
    }
    shape[axis] = k;
    let mut graph = Graph::new(None);
    let x = graph.input(x)?;
    let values = graph.temporary(&shape, dtype)?;
    let positions = graph.temporary(&shape, DType::Int64)?;
    // SAFETY: both outputs have the shape of `x`, with no more than it has along the axis.
    unsafe { graph.push(Op::TopK, node::TopK { x, values, positions, axis }) };
    execute(&mut graph)?;
    Ok((graph.take_tensor(values)?, graph.take_tensor(positions)?))
}

impl Tensor {
    /// The `k` largest values along an axis, and their positions: [`ops::top_k`](top_k).
    pub fn top_k(&self, k: usize, options: impl Into<TopKOptions>) -> Result<(Self, Self)> {
        top_k(self, k, options.into())
    }
}

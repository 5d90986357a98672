//! `take`, and the indices that it shares with `put`.

use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Graph, Value, eager, node};
use crate::tensor::WeightRef;
use crate::tensor::layout::resolve_axis;
use crate::{DType, Device, ErrorKind, Result, Tensor};

axis_options! {
    /// The options of [`take`]. Its method also takes an axis.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// assert_eq!(x.take(&Tensor::new(1, "cpu")?, -1)?.to_vec::<i32>()?, [2, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    TakeOptions, default 0
}

impl TakeOptions {
    pub(super) fn axis_of(self, shape: &[usize]) -> Result<usize> {
        resolve_axis(self.axis, shape)
    }
}

ops! {
    /// The slices of `x` at `indices`, along the first axis by default, which gives way to the axes
    /// of `indices`. Those are integers, and negative ones count from the end. Of a quantized matrix
    /// it takes only rows, and gives them as float32.
    ///
    /// With indices on a GPU it waits, to report a bad one. They may be on the CPU instead, where
    /// they are checked, and then it does not wait.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([[1, 2], [3, 4], [5, 6]], "cpu")?;
    /// assert_eq!(x.take(&Tensor::new([-1, 0], "cpu")?, 0)?.to_vec::<i32>()?, [5, 6, 1, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias("index_select", "embedding"))]
    fn take(x: Weight, indices: Tensor; options: TakeOptions) = |out| match x.weight_ref() {
        WeightRef::Dense(x) => run_take(x, indices, options, out),
        WeightRef::Quantized(x) => super::quantized::run_take_rows(x, indices, options, out),
    };
}

pub(crate) fn run_take(
    x: &Tensor,
    indices: &Tensor,
    options: TakeOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::Take.name(), || {
        check_dtype(indices)?;
        let axis = options.axis_of(x.shape())?;
        let size = x.shape()[axis];
        let from_host = indices.device() == Device::CPU && x.device() != Device::CPU;
        let taken = eager(out, |graph| {
            let input = graph.input(x)?;
            let given = (!from_host).then(|| graph.input(indices)).transpose()?;
            let out = graph.output(&shape_of_slices(x, indices, axis), x.dtype())?;
            let indices = match given {
                Some(given) => widened(graph, given, indices, axis, size)?,
                None => {
                    let checked = positions(graph, indices, axis, size)?;
                    graph.constant(Tensor::from_vec(checked, indices.shape())?)
                }
            };
            let take = node::Take { x: input, indices, out, axis, checks_indices: !from_host };
            // SAFETY: the shapes and dtypes agree. The indices are either our own checked copy, or are
            // checked by the kernel as it reads them.
            unsafe { graph.push(Op::Take, take) };
            Ok(out)
        });
        // A GPU may report only that some index is bad, so the host finds out which.
        taken.map_err(|error| match error.kind() {
            ErrorKind::Index if indices.device() != Device::CPU => {
                positions(&mut Graph::new(None), indices, axis, size).err().unwrap_or(error)
            }
            _ => error,
        })
    })
}

pub(super) fn shape_of_slices(x: &Tensor, indices: &Tensor, axis: usize) -> Vec<usize> {
    [&x.shape()[..axis], indices.shape(), &x.shape()[axis + 1..]].concat()
}

fn check_dtype(indices: &Tensor) -> Result<()> {
    if !indices.dtype().is_integer() {
        bail!(DType, "indices must be int32 or int64, or other integers, not {}", indices.dtype());
    }
    Ok(())
}

/// `value`, which is that of `indices`, as int32 or int64, which are what kernels read.
fn widened(
    graph: &mut Graph<'_>,
    value: Value,
    indices: &Tensor,
    axis: usize,
    size: usize,
) -> Result<Value> {
    match indices.dtype() {
        DType::Int64 | DType::UInt32 => graph.cast(value, DType::Int64),
        DType::UInt64 => {
            // The largest would wrap to negative ones, which count from the end.
            if indices.numel() > 0 {
                graph.check_can_download(indices)?;
                positions(graph, &super::max(indices, Default::default())?, axis, size)?;
            }
            Ok(graph.view_as(value, DType::Int64, |_| ()))
        }
        _ => graph.cast(value, DType::Int32),
    }
}

/// The position that each index names along an axis of `size`, on the host. It waits for indices
/// that are on the graph's GPU.
pub(super) fn positions(
    graph: &mut Graph<'_>,
    indices: &Tensor,
    axis: usize,
    size: usize,
) -> Result<Vec<i64>> {
    check_dtype(indices)?;
    let mut values = graph.download(indices)?.astype(DType::Int64)?.to_vec::<i64>()?;
    let unsigned = indices.dtype() == DType::UInt64;
    let allowed = if unsigned { 0 } else { -(size as i64) }..size as i64;
    for value in &mut values {
        if !allowed.contains(value) {
            let index = if unsigned { i128::from(*value as u64) } else { i128::from(*value) };
            bail!(Index, "index {index} is out of range for axis {axis}, whose size is {size}");
        }
        *value += if *value < 0 { size as i64 } else { 0 };
    }
    Ok(values)
}

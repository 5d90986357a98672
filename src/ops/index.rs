//! `take` and `take_along_axis`.

use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Check, eager, node};
use crate::tensor::WeightRef;
use crate::tensor::layout::{Dims, Tuple, broadcast, resolve_axis};
use crate::{DType, Device, Result, Tensor};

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

axis_options! {
    /// The options of [`take_along_axis`]. Its method also takes an axis.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// assert_eq!(x.take_along_axis(&Tensor::new([[1, 0]], "cpu")?, 0)?.to_vec::<i32>()?, [3, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    TakeAlongAxisOptions, default -1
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

    /// Each line of `x` along an axis, the last by default, at its own line of `indices`. Those have as
    /// many axes as `x`, and the two broadcast on the others. Otherwise it is as [`take`](fn@take).
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([[3, 1, 2], [5, 6, 4]], "cpu")?;
    /// assert_eq!(x.take_along_axis(&x.argsort(-1)?, -1)?.to_vec::<i32>()?, [1, 2, 3, 4, 5, 6]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "gather")]
    fn take_along_axis(x: Tensor, indices: Tensor; options: TakeAlongAxisOptions) =
        |out| run_take_along_axis(x, indices, options, out);
}

/// How indices name the elements of a tensor; `cpp/ops/families.def` describes both ways.
#[derive(Clone, Copy)]
pub(super) struct Indexing {
    pub axis: usize,
    pub along: bool,
}

impl Indexing {
    /// The shape of all that `indices` name in `x`.
    pub fn shape_of_slices(self, x: &Tensor, indices: &Tensor) -> Result<Dims<usize>> {
        let (axis, mut shape) = (self.axis, Dims::from_slice(x.shape()));
        if !self.along {
            shape.remove(axis);
            shape.insert_from_slice(axis, indices.shape());
            return Ok(shape);
        }
        shape[axis] = 1;
        match broadcast(&shape, indices.shape()) {
            Some(shape) if indices.ndim() == x.ndim() => Ok(shape),
            _ => bail!(
                Shape,
                "indices of shape {} do not fit {}: they need as many axes, and must broadcast on all but axis {axis}",
                Tuple(indices.shape()),
                Tuple(x.shape())
            ),
        }
    }

    /// The kernel alone. `indices` are integers that int64 holds, and [`Check::checked`] has made any
    /// that are on the host beside a GPU's `x`.
    pub fn gather(self, x: &Tensor, indices: &Tensor, out: Option<&Tensor>) -> Result<Tensor> {
        eager(out, |graph| {
            let (shape, Self { axis, along }) = (self.shape_of_slices(x, indices)?, self);
            let is_wide = matches!(indices.dtype(), DType::Int64 | DType::UInt32);
            let (x, indices) = (graph.input(x)?, graph.input_or_upload(indices)?);
            let out = graph.output(&shape, graph.dtype(x))?;
            let indices = graph.cast(indices, if is_wide { DType::Int64 } else { DType::Int32 })?;
            // SAFETY: the shapes and dtypes agree, and the kernel bounds each index as it reads it.
            unsafe { graph.push(Op::Take, node::Take { x, indices, out, axis, along }) };
            Ok(out)
        })
    }

    fn take(
        self,
        op: &'static str,
        x: &Tensor,
        indices: &Tensor,
        out: Option<&Tensor>,
    ) -> Result<Tensor> {
        let check = Check::of_indices(op, self.axis, x.shape()[self.axis]);
        if x.device() == Device::CPU && indices.dtype() != DType::UInt64 {
            // The CPU's kernel makes the check, without a copy.
            check.admit(indices, &[x])?;
            return self.gather(x, indices, out);
        }
        self.shape_of_slices(x, indices)?;
        let beside: Dims<_> = [x].into_iter().chain(out).collect();
        self.gather(x, &check.checked_for_take(indices, &beside)?, out)
    }
}

pub(crate) fn run_take(
    x: &Tensor,
    indices: &Tensor,
    options: TakeOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let op = Op::Take.name();
    named(op, || {
        Indexing { axis: options.axis_of(x.shape())?, along: false }.take(op, x, indices, out)
    })
}

pub(crate) fn run_take_along_axis(
    x: &Tensor,
    indices: &Tensor,
    options: TakeAlongAxisOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let op = "take_along_axis";
    named(op, || {
        let axis = resolve_axis(options.axis, x.shape())?;
        Indexing { axis, along: true }.take(op, x, indices, out)
    })
}

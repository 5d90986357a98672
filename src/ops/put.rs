//! Writing given values into some of a tensor's slices.

use super::assign::{detached_from, fitted_layout};
use super::index::Indexing;
use super::number::fill;
use super::operand::{AsOperand, Operand, Resolved};
use super::out::Out;
use super::ternary::run_where;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Check, eager, node};
use crate::tensor::layout::{Dims, Tuple, resolve_axis};
use crate::{Device, Result, Tensor};

const ALONG: &str = "put_along_axis";

axis_options! {
    /// The options of [`Out::put`].
    ///
    /// ```
    /// use anydevice::Tensor;
    /// use anydevice::ops::{Out, PutOptions};
    ///
    /// let mut x = Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// Out::new(&mut x).put(&Tensor::new([1], "cpu")?, 0, PutOptions::default().axis(1))?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 0, 3, 0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    PutOptions, default 0
}

axis_options! {
    /// The options of [`Out::put_along_axis`], which also takes an axis.
    ///
    /// ```
    /// use anydevice::{Tensor, ops::Out};
    ///
    /// let mut x = Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// Out::new(&mut x).put_along_axis(&Tensor::new([[1, 0]], "cpu")?, 0, 0)?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 0, 0, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    PutAlongAxisOptions, default -1
}

impl Out<'_> {
    /// Assigns `values` to the slices that [`take`](fn@super::take) would read for `indices`. Where
    /// an index repeats, the last one counts.
    ///
    /// With indices on a GPU it waits, to report a bad one. They may be on the CPU instead.
    ///
    /// ```
    /// use anydevice::{Tensor, ops::Out};
    ///
    /// let (mut x, indices) = (Tensor::new([1, 2, 3], "cpu")?, Tensor::new([2, 0], "cpu")?);
    /// Out::new(&mut x).put(&indices, Tensor::new([7, 8], "cpu")?, Default::default())?;
    /// assert_eq!(x.to_vec::<i32>()?, [8, 2, 7]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`assign`](Self::assign), and if an index is out of range.
    pub fn put(self, indices: &Tensor, values: impl AsOperand, options: PutOptions) -> Result<()> {
        let target = self.claim(Op::Put.name())?;
        named(Op::Put.name(), || put(&target, indices, values.as_operand(), options.axis))
    }

    /// Assigns `values` to the elements that [`take_along_axis`](fn@super::take_along_axis) would read
    /// for `indices`, which must broadcast to the tensor on the other axes. Otherwise it is as
    /// [`put`](Self::put).
    ///
    /// ```
    /// use anydevice::{Tensor, ops::Out};
    ///
    /// let mut x = Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// Out::new(&mut x).put_along_axis(&Tensor::new([[1], [0]], "cpu")?, 0, -1)?;
    /// assert_eq!(x.to_vec::<i32>()?, [1, 0, 0, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`put`](Self::put).
    #[doc(alias = "scatter")]
    pub fn put_along_axis(
        self,
        indices: &Tensor,
        values: impl AsOperand,
        options: impl Into<PutAlongAxisOptions>,
    ) -> Result<()> {
        put_along_axis(&*self.claim(ALONG)?, indices, values.as_operand(), options.into())
    }
}

pub(crate) fn put(
    target: &Tensor,
    indices: &Tensor,
    values: Operand<'_>,
    axis: isize,
) -> Result<()> {
    let axis = resolve_axis(axis, target.shape())?;
    Indexing { axis, along: false }.put(Op::Put.name(), target, indices, values)
}

pub(crate) fn put_along_axis(
    target: &Tensor,
    indices: &Tensor,
    values: Operand<'_>,
    options: PutAlongAxisOptions,
) -> Result<()> {
    named(ALONG, || {
        let axis = resolve_axis(options.axis, target.shape())?;
        let indexing = Indexing { axis, along: true };
        let mut reached = indexing.shape_of_slices(target, indices)?;
        reached[axis] = target.shape()[axis];
        if *reached != *target.shape() {
            let [indices, target] = [indices, target].map(|tensor| Tuple(tensor.shape()));
            bail!(
                Shape,
                "indices of shape {indices} must broadcast to {target} on all but axis {axis}"
            );
        }
        indexing.put(ALONG, target, indices, values)
    })
}

impl Indexing {
    fn put(
        self,
        op: &'static str,
        target: &Tensor,
        indices: &Tensor,
        values: Operand<'_>,
    ) -> Result<()> {
        let (size, values) = (target.shape()[self.axis], values.resolve(Some(target))?);
        let given = values.tensor().filter(|given| given.device() == target.device());
        let beside: Dims<_> = [target].into_iter().chain(given).collect();
        let mut indices = Check::of_indices(op, self.axis, size).checked(indices, &beside)?;
        if target.device() != Device::CPU && indices.numel() > 0 {
            indices = match self.along {
                true => without_repeats(&indices, self.axis, size)?,
                false => {
                    without_repeats(&indices.reshape(-1)?, 0, size)?.reshape(indices.shape())?
                }
            };
        }
        match values {
            Resolved::Tensor(values) => {
                self.scatter(target, &indices, Resolved::Tensor(&detached_from(target, values)?))
            }
            number => self.scatter(target, &indices, number),
        }
    }

    /// The kernel alone. `indices` are our own and contiguous, and a tensor of values has the target's dtype.
    pub(super) fn scatter(
        self,
        target: &Tensor,
        indices: &Tensor,
        values: Resolved<'_>,
    ) -> Result<()> {
        let (dtype, slices) = (target.dtype(), self.shape_of_slices(target, indices)?);
        eager(Some(target), |graph| {
            graph.on(target.device())?;
            let given = match values {
                Resolved::Tensor(values) => graph.input(values)?,
                Resolved::Number(number) => {
                    let element = graph.temporary(&[], dtype)?;
                    // SAFETY: this is a temporary of the graph.
                    unsafe { fill(graph, element, number.cast_to(dtype)?) }?;
                    element
                }
            };
            let repeated = fitted_layout(graph.layout(given), &slices, dtype)?;
            let values = graph.view(given, |layout| *layout = repeated);
            let indices = graph.input_or_upload(indices)?;
            let (out, Self { axis, along }) = (graph.output(target.shape(), dtype)?, self);
            if !slices.contains(&0) {
                // SAFETY: the values have the output's dtype, and one slice for each index. The kernel
                // bounds each index as it reads it.
                unsafe { graph.push(Op::Put, node::Put { values, indices, out, axis, along }) };
            }
            Ok(out)
        })
        .map(drop)
    }
}

/// The indices, with `size` for each that names a position which comes again later along `axis`. A
/// GPU's threads skip those, so no two write one slice.
fn without_repeats(indices: &Tensor, axis: usize, size: usize) -> Result<Tensor> {
    let (count, lines) = (indices.shape()[axis], Indexing { axis, along: true });
    if count == 1 {
        return Ok(indices.clone());
    }
    let (positions, axis) = (indices.remainder(size)?, axis as isize);
    let order = positions.argsort(axis)?;
    let (sorted, kept) =
        (lines.gather(&positions, &order, None)?, lines.gather(indices, &order, None)?);
    let repeats = sorted.narrow(axis, 0, count - 1)?.equal(sorted.narrow(axis, 1, count - 1)?)?;
    let earlier = kept.narrow(axis, 0, count - 1)?;
    run_where(&repeats, size.as_operand(), (&earlier).into(), Some(&earlier))?;
    lines.scatter(&positions, &order, Resolved::Tensor(&kept))?;
    Ok(positions)
}

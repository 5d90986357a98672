//! Joining tensors into one.

use super::promotion::of_tensors;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Graph, Value, eager, node, run_op};
use crate::tensor::layout::{Dims, Tuple, resolve_axis};
use crate::{Result, Tensor};

axis_options! {
    /// The options of [`concat`](fn@concat). [`Tensor::concat`] also takes an axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1], [2]], "cpu")?;
    /// assert_eq!(anydevice::Tensor::concat([&x, &x], -1)?.to_vec::<i32>()?, [1, 1, 2, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ConcatOptions, default 0
}

axis_options! {
    /// The options of [`stack`]. [`Tensor::stack`] also takes an axis.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([1, 2, 3], "cpu")?;
    /// assert_eq!(anydevice::Tensor::stack([&x, &x], -1)?.shape(), [3, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    StackOptions, default 0
}

ops! {
    /// The tensors one after another along an axis, the first by default. They have
    /// the same size along every other axis.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([1, 2], "cpu")?;
    /// assert_eq!(Tensor::concat([(&x * 10)?, x], 0)?.to_vec::<i32>()?, [10, 20, 1, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "cat")]
    fn concat(tensors: Tensors; options: ConcatOptions) =
        |out| with_references(tensors, |tensors| run_concat(tensors, options, out));
    /// Tensors of one shape along a new axis, the first by default.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([1, 2, 3], "cpu")?;
    /// assert_eq!(Tensor::stack([&x, &x], 0)?.shape(), [2, 3]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn stack(tensors: Tensors; options: StackOptions) =
        |out| with_references(tensors, |tensors| run_stack(tensors, options, out));
}

fn with_references(
    tensors: impl IntoIterator<Item = impl AsRef<Tensor>>,
    op: impl FnOnce(&[&Tensor]) -> Result<Tensor>,
) -> Result<Tensor> {
    let held = Vec::from_iter(tensors);
    op(&Vec::from_iter(held.iter().map(AsRef::as_ref)))
}

pub(crate) fn run_concat(
    tensors: &[&Tensor],
    options: ConcatOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op("concat", out, |graph| join(graph, tensors, options.axis))
}

pub(crate) fn run_stack(
    tensors: &[&Tensor],
    options: StackOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named("stack", || {
        if let Some(other) = tensors.iter().find(|other| other.shape() != tensors[0].shape()) {
            bail!(
                Shape,
                "shapes {} and {} differ",
                Tuple(tensors[0].shape()),
                Tuple(other.shape())
            );
        }
        let views = tensors.iter().map(|tensor| tensor.expanded(options.axis));
        let views = views.collect::<Result<Vec<_>>>()?;
        eager(out, |graph| join(graph, &Vec::from_iter(&views), options.axis))
    })
}

fn join<'a>(graph: &mut Graph<'a>, tensors: &[&'a Tensor], axis: isize) -> Result<Value> {
    let Some(first) = tensors.first() else {
        bail!(InvalidArgument, "needs at least one tensor");
    };
    let dtype = of_tensors(tensors.iter().copied())?.unwrap_or(first.dtype());
    let axis = resolve_axis(axis, first.shape())?;
    let mut shape = Dims::from_slice(first.shape());
    shape[axis] = 0;
    for other in tensors.iter().map(|tensor| tensor.shape()) {
        if other.len() != shape.len() || (0..shape.len()).any(|i| i != axis && other[i] != shape[i])
        {
            let (first, other) = (Tuple(first.shape()), Tuple(other));
            bail!(Shape, "shapes {first} and {other} differ beyond axis {axis}");
        }
        // A size that saturates is refused as too large.
        shape[axis] = shape[axis].saturating_add(other[axis]);
    }
    let inputs = tensors.iter().map(|tensor| graph.input(tensor)).collect::<Result<Dims<_>>>()?;
    let out = graph.output(&shape, dtype)?;
    let mut start = 0;
    for x in inputs {
        let end = start + graph.shape(x)[axis];
        let part = graph.slice(out, axis, start..end);
        // SAFETY: the part of the output has the input's shape.
        unsafe { graph.push(Op::Copy, node::Copy { x, out: part }) };
        start = end;
    }
    Ok(out)
}

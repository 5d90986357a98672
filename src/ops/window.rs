//! The geometry that convolution and pooling share.

use crate::error::bail;
use crate::graph::{Graph, Value};
use crate::tensor::layout::Tuple;
use crate::{Result, Tensor};

/// GPUs find positions with 32 bits.
pub(super) const LONGEST: usize = i32::MAX as usize;

/// One size for every spatial axis, or an array with a size for each.
///
/// ```
/// let x = anydevice::Tensor::ones((1, 1, 4, 6), anydevice::DType::Float32, "cpu")?;
/// assert_eq!(x.max_pool(2)?.shape(), [1, 1, 2, 3]);
/// assert_eq!(x.max_pool([4, 1])?.shape(), [1, 1, 1, 6]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerAxis(Vec<usize>);

impl From<usize> for PerAxis {
    fn from(size: usize) -> Self {
        Self(vec![size])
    }
}

impl<const N: usize> From<[usize; N]> for PerAxis {
    fn from(sizes: [usize; N]) -> Self {
        Self(sizes.into())
    }
}

impl From<Vec<usize>> for PerAxis {
    fn from(sizes: Vec<usize>) -> Self {
        Self(sizes)
    }
}

impl PerAxis {
    /// The size for `axis` of so many.
    pub(super) fn of(&self, name: &str, axis: usize, axes: usize) -> Result<usize> {
        match *self.0 {
            [size] => Ok(size),
            ref sizes if sizes.len() == axes => Ok(sizes[axis]),
            ref sizes => bail!(
                Shape,
                "{name} has {} values, but must have one, or one for each of x's {axes} spatial axes",
                sizes.len()
            ),
        }
    }
}

/// How a window slides, as the caller gave it.
#[derive(Clone, Debug)]
pub(super) struct Sliding {
    /// Without it, a convolution's stride is 1 and a pool's is its kernel.
    pub stride: Option<PerAxis>,
    pub dilation: PerAxis,
    pub before: PerAxis,
    pub after: PerAxis,
}

impl Default for Sliding {
    fn default() -> Self {
        Self { stride: None, dilation: 1.into(), before: 0.into(), after: 0.into() }
    }
}

/// How a window slides along one axis.
#[derive(Clone, Copy)]
pub(super) struct Slide {
    pub taps: usize,
    pub steps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
}

impl Sliding {
    /// The slides down and across `x`. One of three axes is a single row.
    pub fn over(&self, x: &Tensor, kernel: &PerAxis, stride: &PerAxis) -> Result<[Slide; 2]> {
        let (&[_, channels, ref sizes @ ..], 3 | 4) = (x.shape(), x.ndim()) else {
            let wanted = "(batch, channels, length) or (batch, channels, height, width)";
            bail!(Shape, "x has shape {}, but must be {wanted}", Tuple(x.shape()));
        };
        if channels == 0 || sizes.contains(&0) {
            bail!(Shape, "x has shape {}, but only its batch may be empty", Tuple(x.shape()));
        }
        let along = |axis| -> Result<Slide> {
            let positive = |name, given: &PerAxis| -> Result<usize> {
                match given.of(name, axis, sizes.len())? {
                    0 => bail!(InvalidArgument, "{name} must be at least 1"),
                    value => Ok(value),
                }
            };
            let (taps, dilation) =
                (positive("the kernel", kernel)?, positive("dilation", &self.dilation)?);
            let stride = positive("stride", self.stride.as_ref().unwrap_or(stride))?;
            let before = self.before.of("padding", axis, sizes.len())?;
            let after = self.after.of("padding", axis, sizes.len())?;
            let padded = sizes[axis].saturating_add(before).saturating_add(after);
            let reach = (taps - 1).saturating_mul(dilation).saturating_add(1);
            if padded > LONGEST {
                bail!(Shape, "with its padding, axis {} is longer than {LONGEST}", axis + 2);
            }
            if reach > padded {
                let axis = axis + 2;
                bail!(
                    Shape,
                    "the window spans {reach}, but axis {axis} has {padded} with its padding"
                );
            }
            let (stride, dilation) = (stride.min(padded), dilation.min(reach));
            Ok(Slide {
                taps,
                steps: (padded - reach) / stride + 1,
                stride,
                dilation,
                before,
                after,
            })
        };
        let row = Slide { taps: 1, steps: 1, stride: 1, dilation: 1, before: 0, after: 0 };
        Ok(if sizes.len() == 1 { [row, along(0)?] } else { [along(0)?, along(1)?] })
    }
}

/// A contiguous value of four axes, from one of three or four.
pub(super) fn as_planes(graph: &mut Graph<'_>, value: Value) -> Result<Value> {
    let value = graph.dense(value, graph.dtype(value))?;
    Ok(with_four_axes(graph, value))
}

fn with_four_axes(graph: &mut Graph<'_>, value: Value) -> Value {
    let is_row = graph.shape(value).len() == 3;
    if is_row { graph.view(value, |layout| layout.insert_axis(2)) } else { value }
}

/// The op's result, with so many channels. `fill` gets contiguous planes to write.
pub(super) fn planes_of_result<'a>(
    graph: &mut Graph<'a>,
    x: &Tensor,
    channels: usize,
    [down, across]: [Slide; 2],
    fill: impl FnOnce(&mut Graph<'a>, Value),
) -> Result<Value> {
    let mut shape = vec![x.shape()[0], channels];
    shape.extend((x.ndim() == 4).then_some(down.steps).into_iter().chain([across.steps]));
    graph.contiguous_output(&shape, x.dtype(), |graph, out| {
        let planes = with_four_axes(graph, out);
        fill(graph, planes);
    })
}

//! Convolution.

use super::dtypes::common_dtype;
use super::rows::dense_vector;
use super::window::{LONGEST, PerAxis, Sliding, as_planes, planes_of_result};
use super::{Activation, LinearOptions};
use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{node, run_op};
use crate::tensor::layout::Tuple;
use crate::{Result, Tensor};

/// The options of [`conv`]. Its method also takes a bias.
///
/// ```
/// use anydevice::{DType, Tensor, ops::ConvOptions};
///
/// let x = Tensor::ones((1, 3, 8, 8), DType::Float32, "cpu")?;
/// let weight = Tensor::ones((16, 3, 3, 3), DType::Float32, "cpu")?;
/// assert_eq!(x.conv(&weight, ConvOptions::default().stride(2).padding(1))?.shape(), [1, 16, 4, 4]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ConvOptions<'a> {
    pub(crate) last: LinearOptions<'a>,
    sliding: Sliding,
    groups: Option<usize>,
}

impl<'a> ConvOptions<'a> {
    /// Adds this vector, which has one value for each filter.
    #[must_use]
    pub fn bias(self, bias: impl Into<Option<&'a Tensor>>) -> Self {
        Self { last: self.last.bias(bias), ..self }
    }

    /// Then applies this function.
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { last: self.last.activation(activation), ..self }
    }

    /// How far the window moves for each result. The default is 1.
    #[must_use]
    pub fn stride(mut self, stride: impl Into<PerAxis>) -> Self {
        self.sliding.stride = Some(stride.into());
        self
    }

    /// Puts this many zeros on both sides of the input.
    #[must_use]
    pub fn padding(self, padding: impl Into<PerAxis>) -> Self {
        let padding = padding.into();
        self.uneven_padding(padding.clone(), padding)
    }

    /// Puts these numbers of zeros before and after the input.
    #[must_use]
    pub fn uneven_padding(mut self, before: impl Into<PerAxis>, after: impl Into<PerAxis>) -> Self {
        (self.sliding.before, self.sliding.after) = (before.into(), after.into());
        self
    }

    /// How far apart the window's taps are. The default is 1.
    #[must_use]
    pub fn dilation(mut self, dilation: impl Into<PerAxis>) -> Self {
        self.sliding.dilation = dilation.into();
        self
    }

    /// Divides the channels and the filters into this many groups, each convolved by itself.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups: Some(groups), ..self }
    }
}

bare_options!(ConvOptions<'a> {
    () => |options, ()| options;
    &'a Tensor => |options, bias| options.bias(bias);
});

ops! {
    /// Convolution along one or two axes, as torch's `conv1d` and `conv2d`.
    ///
    /// `x` is (batch, channels, length) or (batch, channels, height, width). `weight` has as many
    /// axes: (filters, channels of a group, and the kernel's sizes).
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([[[1.0, 2.0, 4.0]]], "cpu")?;
    /// let differences = x.conv(&Tensor::new([[[-1.0, 1.0]]], "cpu")?, ())?;
    /// assert_eq!(differences.to_vec::<f64>()?, [1.0, 2.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias("conv1d", "conv2d"))]
    fn conv(x: Tensor, weight: Tensor; options: ConvOptions<'a>) = |out| run_conv(x, weight, options, out);
}

pub(crate) fn run_conv(
    x: &Tensor,
    weight: &Tensor,
    options: ConvOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(Op::Conv.name(), out, |graph| {
        let ConvOptions { last, sliding, groups } = options;
        let dtype = common_dtype(Op::Conv, x, &[weight, last.bias.unwrap_or(x)])?;
        let (filters, kernel) = filters_and_kernel(x, weight, groups.unwrap_or(1))?;
        let slides @ [down, across] = sliding.over(x, &kernel, &1.into())?;
        let (input, weight) = (graph.input(x)?, graph.input(weight)?);
        let (input, weight) = (as_planes(graph, input)?, as_planes(graph, weight)?);
        let bias = dense_vector(graph, "bias", last.bias, filters, dtype)?;
        planes_of_result(graph, x, filters, slides, |graph, out| {
            let node = node::Conv {
                x: input,
                weight,
                bias,
                out,
                stride_y: down.stride,
                stride_x: across.stride,
                dilation_y: down.dilation,
                dilation_x: across.dilation,
                top: down.before,
                left: across.before,
                activation: last.activation_for_node(),
            };
            // SAFETY: the shapes, layouts and limits are those of the family, as checked above.
            unsafe { graph.push(Op::Conv, node) };
        })
    })
}

fn filters_and_kernel(x: &Tensor, weight: &Tensor, groups: usize) -> Result<(usize, PerAxis)> {
    let shapes =
        || format!("x has shape {} and weight {}", Tuple(x.shape()), Tuple(weight.shape()));
    let (&[_, channels, ..], &[filters, read, ref kernel @ ..], true) =
        (x.shape(), weight.shape(), x.ndim() == weight.ndim())
    else {
        bail!(Shape, "{}, but both must have three axes, or both four", shapes());
    };
    if groups == 0 || !filters.is_multiple_of(groups) {
        bail!(InvalidArgument, "{filters} filters cannot form {groups} equal groups");
    }
    if read.checked_mul(groups) != Some(channels) {
        bail!(
            Shape,
            "{}, but with groups={groups} those filters need {groups} x {read} channels",
            shapes()
        );
    }
    if kernel.iter().fold(read, |count, &size| count.saturating_mul(size)) > LONGEST {
        bail!(Shape, "{}, but a filter may have at most {LONGEST} weights", shapes());
    }
    Ok((filters, kernel.to_vec().into()))
}

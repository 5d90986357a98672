//! Pooling.

use super::dtypes::common_dtype;
use super::window::{LONGEST, PerAxis, Sliding, as_planes, planes_of_result};
use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{node, run_op};
use crate::{Result, Tensor};

/// The window of [`max_pool`] and [`avg_pool`]. Their methods also take the kernel's sizes alone.
///
/// ```
/// use anydevice::{DType, Tensor, ops::PoolOptions};
///
/// let x = Tensor::ones((1, 3, 8, 8), DType::Float32, "cpu")?;
/// assert_eq!(x.max_pool(PoolOptions::new(3).stride(2).padding(1))?.shape(), [1, 3, 4, 4]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct PoolOptions {
    kernel: PerAxis,
    sliding: Sliding,
}

impl PoolOptions {
    /// Windows of this size, side by side.
    pub fn new(kernel: impl Into<PerAxis>) -> Self {
        Self { kernel: kernel.into(), sliding: Sliding::default() }
    }

    /// How far the window moves for each result. The default is its size.
    #[must_use]
    pub fn stride(mut self, stride: impl Into<PerAxis>) -> Self {
        self.sliding.stride = Some(stride.into());
        self
    }

    /// Extends both sides of the input by this much, which must be less than the kernel.
    #[must_use]
    pub fn padding(self, padding: impl Into<PerAxis>) -> Self {
        let padding = padding.into();
        self.uneven_padding(padding.clone(), padding)
    }

    /// Extends the input by these amounts before and after.
    #[must_use]
    pub fn uneven_padding(mut self, before: impl Into<PerAxis>, after: impl Into<PerAxis>) -> Self {
        (self.sliding.before, self.sliding.after) = (before.into(), after.into());
        self
    }
}

impl<Kernel: Into<PerAxis>> From<Kernel> for PoolOptions {
    fn from(kernel: Kernel) -> Self {
        Self::new(kernel)
    }
}

ops! {
    /// The largest value of each window, or NaN if it has one. Padding does not count.
    ///
    /// `x` is (batch, channels, length) or (batch, channels, height, width).
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[[1.0, 3.0, 8.0, 4.0]]], "cpu")?;
    /// assert_eq!(x.max_pool(2)?.to_vec::<f64>()?, [3.0, 8.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "max_pool2d")]
    fn max_pool(x: Tensor; options: PoolOptions) = |out| run_pool(Op::MaxPool, x, &options, out);
    /// The mean of each window, in which padding counts as zeros.
    ///
    /// `x` is (batch, channels, length) or (batch, channels, height, width).
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[[1.0, 3.0, 8.0, 4.0]]], "cpu")?;
    /// assert_eq!(x.avg_pool(2)?.to_vec::<f64>()?, [2.0, 6.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "avg_pool2d")]
    fn avg_pool(x: Tensor; options: PoolOptions) = |out| run_pool(Op::AvgPool, x, &options, out);
}

pub(crate) fn run_pool(
    op: Op,
    x: &Tensor,
    options: &PoolOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(op.name(), out, |graph| {
        common_dtype(op, x, &[])?;
        let slides @ [down, across] = options.sliding.over(x, &options.kernel, &options.kernel)?;
        for slide in slides {
            let (padding, taps) = (slide.before.max(slide.after), slide.taps);
            if padding >= taps {
                bail!(
                    InvalidArgument,
                    "a padding of {padding} must be less than the kernel's {taps}"
                );
            }
        }
        if down.taps.saturating_mul(across.taps) > LONGEST {
            bail!(InvalidArgument, "a window may have at most {LONGEST} positions");
        }
        let input = graph.input(x)?;
        let input = as_planes(graph, input)?;
        planes_of_result(graph, x, x.shape()[1], slides, |graph, out| {
            let node = node::Pool {
                x: input,
                out,
                height: down.taps,
                width: across.taps,
                stride_y: down.stride,
                stride_x: across.stride,
                top: down.before,
                left: across.before,
            };
            // SAFETY: the shapes, layouts and limits are those of the family, as checked above.
            unsafe { graph.push(op, node) };
        })
    })
}

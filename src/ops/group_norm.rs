//! Group normalization, which is a layer norm of each group.

use super::LayerNormOptions;
use super::dtypes::{check_takes, computed_in, is_half_beside};
use super::rows::{Norm, run_norm};
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::tensor::layout::Tuple;
use crate::{Result, Tensor};

impl Tensor {
    /// Gives each of `groups` groups of channels mean 0 and variance 1, for each member of the batch.
    ///
    /// The tensor is (batch, channels, ...). A weight and a bias have a value for each channel.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1.0, 3.0, 50.0, 10.0]], "cpu")?;
    /// assert_eq!(x.group_norm(2, ())?.round()?.to_vec::<f64>()?, [-1.0, 1.0, 1.0, -1.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    pub fn group_norm<'a>(
        &self,
        groups: usize,
        options: impl Into<LayerNormOptions<'a>>,
    ) -> Result<Self> {
        run_group_norm(self, groups, options.into().0)
    }
}

pub(crate) fn run_group_norm(x: &Tensor, groups: usize, norm: Norm<'_>) -> Result<Tensor> {
    named("group_norm", || {
        check_takes(Op::LayerNorm, x.dtype())?;
        let &[batch, channels, ..] = x.shape() else {
            bail!(Shape, "x has shape {}, but must be (batch, channels, ...)", Tuple(x.shape()));
        };
        if groups == 0 || !channels.is_multiple_of(groups) {
            bail!(InvalidArgument, "{channels} channels cannot form {groups} equal groups");
        }
        let (dtype, mut shape) = (computed_in(x.dtype()), vec![1; x.ndim() - 1]);
        shape[0] = channels;
        let of_channels = |name, vector: &Tensor| {
            if vector.shape() != [channels] {
                bail!(
                    Shape,
                    "{name} has shape {}, but must have ({channels},)",
                    Tuple(vector.shape())
                );
            }
            if ![x.dtype(), dtype].contains(&vector.dtype()) && !is_half_beside(x, vector) {
                bail!(
                    DType,
                    "x is {} and {name} is {}; convert one with astype",
                    x.dtype(),
                    vector.dtype()
                );
            }
            vector.astype(dtype)?.reshape(&*shape)
        };
        let weight = norm.weight.map(|weight| of_channels("weight", weight)).transpose()?;
        let bias = norm.bias.map(|bias| of_channels("bias", bias)).transpose()?;
        let length = x.numel().checked_div(batch).unwrap_or(0) / groups;
        let rows = x.astype(dtype)?.reshape((batch, groups, length))?;
        let plain = Norm { weight: None, bias: None, ..norm };
        let result = run_norm(Op::LayerNorm, &rows, plain, None)?.reshape(x.shape())?;
        let result = weight.into_iter().try_fold(result, |result, weight| result * weight)?;
        bias.into_iter().try_fold(result, |result, bias| result + bias)?.astype(x.dtype())
    })
}

//! Scaled dot-product attention.

use smallvec::SmallVec;

use super::launch::{Launch, Takes};
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::{Tuple, broadcast};
use crate::{DType, Result, Tensor};

/// The options of [`attention`].
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionOptions<'a> {
    pub(crate) mask: Option<&'a Tensor>,
    pub(crate) causal: bool,
    pub(crate) scale: Option<f64>,
}

impl<'a> AttentionOptions<'a> {
    /// A mask that broadcasts to (batch, heads, queries, keys). It is bool, with true to attend, or
    /// has the dtype of the queries and is added to the scores.
    #[must_use]
    pub fn mask(self, mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    /// Whether a query attends only to the keys up to its own position. It needs equal lengths.
    #[must_use]
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// What the scores are multiplied by. The default is `1 / sqrt(dim)`.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }
}

ops! {
    /// `softmax(q @ k.T * scale + mask) @ v` on tensors of (batch, heads, length, dim), in memory
    /// that is linear in the length. A query with no key to attend to gives zeros.
    fn attention(q: &'a Tensor, k: &'a Tensor, v: &'a Tensor, options: AttentionOptions<'a>) =
        |out| attend([q, k, v], options, out);
}

pub(crate) fn attend(
    [q, k, v]: [&Tensor; 3],
    options: AttentionOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named("attention", || {
        let AttentionOptions { mask, causal, scale } = options;
        let dtype = Takes::Floats.dtype_of(q, &[k, v])?;
        let ([batch, heads, queries, size], [keys, value_size]) = match (q.shape(), v.shape()) {
            (&[b, h, n, d], &[vb, vh, m, e]) if (b, h) == (vb, vh) && k.shape() == [b, h, m, d] => {
                ([b, h, n, d], [m, e])
            }
            _ => {
                let [q, k, v] = [q, k, v].map(|tensor| Tuple(tensor.shape()));
                bail!(
                    Shape,
                    "q, k and v have shapes {q}, {k} and {v}, but must be (batch, heads, queries, dim), \
                    (batch, heads, keys, dim) and (batch, heads, keys, any)"
                );
            }
        };
        if causal && queries != keys {
            bail!(
                Shape,
                "causal needs equal lengths, but there are {queries} queries and {keys} keys"
            );
        }
        if let Some(mask) = mask {
            let scores = [batch, heads, queries, keys];
            if ![DType::Bool, dtype].contains(&mask.dtype()) {
                bail!(DType, "the mask must be bool or {dtype}, not {}", mask.dtype());
            }
            if broadcast(mask.shape(), &scores).is_none_or(|shape| *shape != scores) {
                bail!(
                    Shape,
                    "cannot broadcast a mask of shape {} to {}",
                    Tuple(mask.shape()),
                    Tuple(&scores)
                );
            }
        }
        let scale = scale.unwrap_or_else(|| (size.max(1) as f64).sqrt().recip());
        if !scale.is_finite() {
            bail!(InvalidArgument, "scale must be finite, but is {scale}");
        }
        let inputs: SmallVec<[_; 4]> = [q, k, v].into_iter().chain(mask).collect();
        let launch = Launch::new(&inputs)?;
        let out = launch.output(out, &[batch, heads, queries, value_size], dtype)?;
        let options = Options { real: scale, causal, ..Options::NONE };
        // SAFETY: the shapes and dtypes agree, as checked above.
        unsafe { launch.builtin(Op::Attention, options, &inputs, &[&out]) }?;
        Ok(out)
    })
}

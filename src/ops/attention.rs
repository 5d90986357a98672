//! Scaled dot-product attention.

use super::dtypes::{common_dtype, is_half_beside};
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{Bounds, Check, eager, node};
use crate::tensor::layout::{Dims, Tuple, broadcast};
use crate::{DType, Result, Tensor};

/// The options of [`attention`]. Its method also takes a mask.
///
/// ```
/// let causal = anydevice::ops::AttentionOptions::default().causal(true);
/// let v = anydevice::Tensor::new([[[[2.0], [4.0]]]], "cpu")?;
/// let q = v.zeros_like()?;
/// assert_eq!(q.attention(&q, &v, causal)?.to_vec::<f64>()?, [2.0, 3.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionOptions<'a> {
    pub(crate) mask: Option<&'a Tensor>,
    pub(crate) lengths: Option<&'a Tensor>,
    pub(crate) causal: bool,
    pub(crate) scale: Option<f64>,
    pub(crate) window: [Option<usize>; 2],
    pub(crate) softcap: Option<f64>,
    pub(crate) sinks: Option<&'a Tensor>,
}

impl<'a> AttentionOptions<'a> {
    /// A mask that broadcasts to (batch, heads, queries, keys). It is bool, with true to attend, or
    /// is float32 or of the queries' dtype and is added to the scores.
    #[must_use]
    pub fn mask(self, mask: impl Into<Option<&'a Tensor>>) -> Self {
        Self { mask: mask.into(), ..self }
    }

    /// How many keys, from the first, each sequence has. The rest have no effect, so a cache can keep
    /// one shape. They are integers that broadcast to (batch,), and are checked as `take`'s indices are.
    #[must_use]
    pub fn lengths(self, lengths: impl Into<Option<&'a Tensor>>) -> Self {
        Self { lengths: lengths.into(), ..self }
    }

    /// Whether a query attends only to the keys up to its own position. The last query is at the
    /// position of its sequence's last key, so new queries see the whole of a cache.
    #[must_use]
    pub fn causal(self, causal: bool) -> Self {
        Self { causal, ..self }
    }

    /// What the scores are multiplied by. The default is `1 / sqrt(dim)`.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// A query attends only to the keys from `left` before its own position to `right` after it. `None`
    /// is no bound. Positions are as for [`causal`](Self::causal), and keys outside cost nothing.
    #[must_use]
    pub fn window(self, left: impl Into<Option<usize>>, right: impl Into<Option<usize>>) -> Self {
        Self { window: [left.into(), right.into()], ..self }
    }

    /// Each scaled score becomes `softcap * tanh(score / softcap)`, before the mask.
    #[must_use]
    pub fn softcap(self, softcap: impl Into<Option<f64>>) -> Self {
        Self { softcap: softcap.into(), ..self }
    }

    /// For each head, a float32 score that joins each of its softmaxes, and has no value.
    #[must_use]
    pub fn sinks(self, sinks: impl Into<Option<&'a Tensor>>) -> Self {
        Self { sinks: sinks.into(), ..self }
    }
}

bare_options!(AttentionOptions<'a> {
    () => |options, ()| options;
    &'a Tensor => |options, mask| options.mask(mask);
});

ops! {
    /// `softmax(q @ k.T * scale + mask) @ v` on tensors of (batch, heads, length, dim), in memory
    /// that is linear in the length. With fewer heads in `k` and `v`, neighbouring query heads share
    /// one. A masked key has no effect, and a query with no key to attend to gives zeros.
    /// Beside a float32 `q`, `k` and `v` may both have one half type.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let v = Tensor::new([[[[2.0], [4.0], [9.0]]]], "cpu")?;
    /// let (q, mask) = (v.zeros_like()?, Tensor::new([true, true, false], "cpu")?);
    /// assert_eq!(q.attention(&q, &v, &mask)?.to_vec::<f64>()?, [3.0; 3]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn attention(q: Tensor, k: Tensor, v: Tensor; options: AttentionOptions<'a>) =
        |out| run_attention([q, k, v], options, out);
}

pub(crate) fn run_attention(
    [q, k, v]: [&Tensor; 3],
    options: AttentionOptions<'_>,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::Attention.name(), || {
        let AttentionOptions { mask, lengths, causal, scale, window, softcap, sinks } = options;
        common_dtype(Op::Attention, if is_half_beside(q, k) { k } else { q }, &[k, v])?;
        let dtype = q.dtype();
        let ([batch, heads, queries, size], [keys, value_size]) = match (q.shape(), v.shape()) {
            (&[b, h, n, d], &[vb, vh, m, e]) if b == vb && k.shape() == [b, vh, m, d] => {
                ([b, h, n, d], [m, e])
            }
            _ => {
                let [q, k, v] = [q, k, v].map(|tensor| Tuple(tensor.shape()));
                bail!(
                    Shape,
                    "q, k and v have shapes {q}, {k} and {v}, but must be (batch, heads, queries, dim), \
                    (batch, key heads, keys, dim) and (batch, key heads, keys, any)"
                );
            }
        };
        if !heads.is_multiple_of(k.shape()[1]) {
            bail!(
                Shape,
                "q has {heads} heads, which is no multiple of the {} of k and v",
                k.shape()[1]
            );
        }
        if let Some(mask) = mask {
            let scores = [batch, heads, queries, keys];
            if ![DType::Bool, dtype, dtype.computed_in()].contains(&mask.dtype()) {
                let also = if dtype == dtype.computed_in() { "" } else { " or float32" };
                bail!(DType, "the mask must be bool or {dtype}{also}, not {}", mask.dtype());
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
        check_softcap(softcap, scale, dtype)?;
        check_sinks(sinks, heads)?;
        let left = window[0].unwrap_or(keys).min(keys);
        let right = if causal { 0 } else { window[1].unwrap_or(queries).min(queries) };
        let beside = || [q, k, v].into_iter().chain(mask).chain(sinks).chain(out);
        let lengths =
            lengths.map(|lengths| checked_lengths(lengths, batch, keys, beside())).transpose()?;
        eager(out, |graph| {
            let (q, k, v) = (graph.input(q)?, graph.input(k)?, graph.input(v)?);
            let mask = graph.optional_input(mask)?;
            let lengths =
                lengths.as_ref().map(|lengths| graph.input_or_upload(lengths)).transpose()?;
            let sinks = graph.optional_input(sinks)?;
            let sinks = sinks.map(|sinks| graph.dense(sinks, DType::Float32)).transpose()?;
            let out = graph.output(&[batch, heads, queries, value_size], dtype)?;
            let softcap = softcap.unwrap_or(0.0);
            let attention =
                node::Attention { q, k, v, mask, lengths, sinks, out, scale, softcap, left, right };
            // SAFETY: the shapes and dtypes agree, as checked above.
            unsafe { graph.push(Op::Attention, attention) };
            Ok(out)
        })
    })
}

/// The kernels compute with the cap and with the scale over it, so both must be numbers of their type.
fn check_softcap(softcap: Option<f64>, scale: f64, dtype: DType) -> Result<()> {
    let Some(softcap) = softcap else { return Ok(()) };
    let is_normal =
        |x: f64| if dtype == DType::Float64 { x.is_normal() } else { (x as f32).is_normal() };
    if !(softcap > 0.0 && is_normal(softcap) && (scale == 0.0 || is_normal(scale / softcap))) {
        bail!(
            InvalidArgument,
            "softcap must be positive, and of a size that {} can divide the scale by, but is {softcap:?}",
            dtype.computed_in()
        );
    }
    Ok(())
}

fn check_sinks(sinks: Option<&Tensor>, heads: usize) -> Result<()> {
    match sinks {
        Some(sinks) if sinks.dtype() != DType::Float32 => {
            bail!(DType, "sinks must be float32, not {}; convert them with astype", sinks.dtype())
        }
        Some(sinks) if sinks.shape() != [heads] => {
            bail!(
                Shape,
                "sinks has shape {}, but must have ({heads},), one for each head",
                Tuple(sinks.shape())
            )
        }
        _ => Ok(()),
    }
}

fn checked_lengths<'a>(
    lengths: &Tensor,
    batch: usize,
    keys: usize,
    beside: impl Iterator<Item = &'a Tensor>,
) -> Result<Tensor> {
    if ![&[][..], &[1], &[batch]].contains(&lengths.shape()) {
        bail!(
            Shape,
            "lengths has shape {}, but must broadcast to ({batch},)",
            Tuple(lengths.shape())
        );
    }
    let check =
        Check { op: Op::Attention.name(), bounds: Bounds::Lengths { keys }, can_be_late: true };
    check.checked(lengths, &Dims::from_iter(beside))
}

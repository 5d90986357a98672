//! The gated delta rule, which is the linear attention of Qwen3.5 and its kin.

use super::Out;
use super::assign::detached_from;
use crate::bridge::{DTypes, Op};
use crate::error::{bail, named};
use crate::graph::{eager, node};
use crate::tensor::layout::Tuple;
use crate::{DType, Result, Tensor};

/// A GPU's thread loops over a key.
const LONGEST_KEY: usize = 8192;

/// The options of [`Out::gated_delta_rule`].
///
/// ```
/// let options = anydevice::ops::DeltaRuleOptions::default().scale(1.0);
/// assert_ne!(options, Default::default());
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct DeltaRuleOptions {
    pub(crate) scale: Option<f64>,
}

impl DeltaRuleOptions {
    /// Multiplies the results by this, rather than by one over the square root of a key's size.
    #[must_use]
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale) }
    }
}

impl Out<'_> {
    /// Takes this float32 state of (batch, heads, dk, dv) through some tokens, and gives a result like `v`.
    ///
    /// `q` and `k` are (batch, key heads, length, dk), and `v` is (batch, heads, length, dv). `decay`, a
    /// logarithm, and `beta` are (batch, heads, length). For each token the state `S` is multiplied by
    /// `exp(decay)`, and gains the outer product of `k` and `beta * (v - k S)`. The result is `q S`, scaled.
    ///
    /// ```
    /// use anydevice::{DType, Tensor, ops::Out};
    ///
    /// let mut state = Tensor::zeros((1, 1, 1, 1), DType::Float32, "cpu")?;
    /// let (key, value) = (state.ones_like()?, state.full_like(6)?);
    /// let (decay, beta) = (Tensor::new([[[0.0_f32]]], "cpu")?, Tensor::new([[[0.5_f32]]], "cpu")?);
    /// let y = Out::new(&mut state).gated_delta_rule([&key, &key, &value], &decay, &beta, Default::default())?;
    /// assert_eq!((y.item::<f32>()?, state.item::<f32>()?), (3.0, 3.0));
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    pub fn gated_delta_rule(
        self,
        [q, k, v]: [&Tensor; 3],
        decay: &Tensor,
        beta: &Tensor,
        options: DeltaRuleOptions,
    ) -> Result<Tensor> {
        run_delta_rule([q, k, v, decay, beta], &*self.claim(Op::DeltaRule.name())?, options)
    }
}

pub(crate) fn run_delta_rule(
    given: [&Tensor; 5],
    state: &Tensor,
    options: DeltaRuleOptions,
) -> Result<Tensor> {
    named(Op::DeltaRule.name(), || {
        let size = key_size(given, state)?;
        let scale = options.scale.unwrap_or((size as f64).powf(-0.5));
        if !scale.is_finite() {
            bail!(InvalidArgument, "scale must be finite, not {scale}");
        }
        let [q, k, v, decay, beta] = given.map(|input| detached_from(state, input));
        let (q, k, values) = (q?, k?, v?);
        let gates = Tensor::stack([decay?.exp()?, beta?], -1)?;
        let result = eager(Some(state), |graph| {
            let [q, k, v, gates] = [&q, &k, &values, &gates].map(|input| {
                let input = graph.input(input)?;
                graph.dense(input, DType::Float32)
            });
            let (q, k, v, gates) = (q?, k?, v?, gates?);
            let whole = graph.output(state.shape(), DType::Float32)?;
            let out = graph.temporary(values.shape(), DType::Float32)?;
            let state = graph.dense(whole, DType::Float32)?;
            // SAFETY: the shapes are those of the family, and everything is contiguous float32.
            unsafe {
                if !graph.is_empty(out) {
                    graph
                        .push(Op::DeltaRule, node::DeltaRule { q, k, v, gates, state, out, scale });
                }
                if !graph.is_contiguous(whole) {
                    graph.push(Op::Copy, node::Copy { x: state, out: whole });
                }
            }
            Ok(out)
        })?;
        result.astype(given[2].dtype())
    })
}

/// The size of a key, if the arguments fit together.
fn key_size(given @ [q, k, v, decay, beta]: [&Tensor; 5], state: &Tensor) -> Result<usize> {
    for dtype in given.map(Tensor::dtype) {
        if !DTypes::NarrowFloats.contains(dtype) {
            bail!(DType, "the inputs must be float32, float16 or bfloat16, not {dtype}");
        }
    }
    if state.dtype() != DType::Float32 {
        bail!(DType, "state must be float32, not {}", state.dtype());
    }
    let (&[batch, key_heads, length, size], &[_, heads, _, value_size]) = (k.shape(), v.shape())
    else {
        let (k, v) = (Tuple(k.shape()), Tuple(v.shape()));
        bail!(Shape, "k has shape {k} and v {v}, but both must be (batch, heads, length, dim)");
    };
    if key_heads == 0 || !heads.is_multiple_of(key_heads) {
        bail!(Shape, "{heads} heads cannot share {key_heads} key heads evenly");
    }
    if !(1..=LONGEST_KEY).contains(&size) {
        bail!(Shape, "a key has {size} features, but must have from 1 to {LONGEST_KEY}");
    }
    for (name, tensor, wanted) in [
        ("q", q, k.shape()),
        ("v", v, &[batch, heads, length, value_size]),
        ("decay", decay, &[batch, heads, length]),
        ("beta", beta, &[batch, heads, length]),
        ("state", state, &[batch, heads, size, value_size]),
    ] {
        if tensor.shape() != wanted {
            bail!(
                Shape,
                "{name} has shape {}, but must have {}",
                Tuple(tensor.shape()),
                Tuple(wanted)
            );
        }
    }
    Ok(size)
}

//! Rotary position embedding.

use std::borrow::Cow;

use super::dtypes::common_dtype;
use super::launch::Launch;
use crate::bridge::{Op, Options};
use crate::error::{bail, named};
use crate::tensor::layout::Tuple;
use crate::{DType, Result, Tensor};

/// The options of [`rope`].
#[derive(Clone, Copy, Debug, Default)]
pub struct RopeOptions {
    interleaved: bool,
}

impl RopeOptions {
    /// Whether neighbouring features form the pairs, as in GGUF's Llama. By default each of the
    /// first half pairs with one of the second, as in transformers.
    #[must_use]
    pub fn interleaved(self, interleaved: bool) -> Self {
        Self { interleaved }
    }
}

ops! {
    /// Turns each pair of features by its position times its frequency.
    ///
    /// `x` is (batch, heads, length, dim), and the integer `positions` are (length,) or (batch,
    /// length). `frequencies` is a float32 vector. Twice that many features are turned, from the
    /// first, and the rest are copied.
    fn rope(x: &'a Tensor, positions: &'a Tensor, frequencies: &'a Tensor, options: RopeOptions) =
        |out| run_rope([x, positions, frequencies], options, out);
}

pub(crate) fn run_rope(
    given: [&Tensor; 3],
    options: RopeOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    named(Op::Rope.name(), || {
        let [x, positions, frequencies] = given;
        let dtype = common_dtype(Op::Rope, x, &[])?;
        let turned = turned_features(given)?;
        let launch = Launch::new(&given)?.elementwise();
        let out = launch.output(out, x.shape(), dtype)?;
        if out.numel() == 0 {
            return Ok(out);
        }
        let (positions, frequencies) = (positions.astype(DType::Int64)?, frequencies.contiguous()?);
        let mut parts = [x, &out].map(Cow::Borrowed);
        if turned < x.shape()[3] {
            if !x.coincides_with(&out) {
                let rest = [x.slice(3, turned.., 1)?, out.slice(3, turned.., 1)?];
                // SAFETY: these are the same part of two tensors of one shape.
                unsafe { launch.builtin(Op::Copy, Options::NONE, &[&rest[0]], &[&rest[1]]) }?;
            }
            parts = [x.slice(3, ..turned, 1)?, out.slice(3, ..turned, 1)?].map(Cow::Owned);
        }
        let options = Options { interleaved: options.interleaved, ..Options::NONE };
        // SAFETY: the shapes and dtypes are those of cpp/ops/rope.h, as checked above.
        unsafe {
            launch.builtin(Op::Rope, options, &[&parts[0], &positions, &frequencies], &[&parts[1]])
        }?;
        Ok(out)
    })
}

/// How many features are turned, if the arguments fit together.
fn turned_features([x, positions, frequencies]: [&Tensor; 3]) -> Result<usize> {
    let &[batch, _, length, dim] = x.shape() else {
        bail!(Shape, "x has shape {}, but must be (batch, heads, length, dim)", Tuple(x.shape()));
    };
    if !positions.dtype().is_integer() {
        bail!(DType, "positions must be integers, not {}", positions.dtype());
    }
    if ![&[length][..], &[1, length], &[batch, length]].contains(&positions.shape()) {
        let shape = Tuple(positions.shape());
        bail!(
            Shape,
            "positions has shape {shape}, but must have ({length},) or ({batch}, {length})"
        );
    }
    if frequencies.dtype() != DType::Float32 {
        bail!(
            DType,
            "frequencies must be float32, not {}; convert them with astype",
            frequencies.dtype()
        );
    }
    match *frequencies.shape() {
        [pairs] if pairs <= dim / 2 => Ok(2 * pairs),
        _ => bail!(
            Shape,
            "frequencies has shape {}, but must be a vector of at most {}, one for each pair of x's {dim} features",
            Tuple(frequencies.shape()),
            dim / 2
        ),
    }
}

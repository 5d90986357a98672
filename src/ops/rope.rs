//! Rotary position embedding.

use super::dtypes::common_dtype;
use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{node, run_op};
use crate::tensor::layout::Tuple;
use crate::{DType, Result, Tensor};

/// The options of [`rope`]. Its method also takes the bool of `interleaved`.
///
/// ```
/// use anydevice::Tensor;
///
/// let x = Tensor::new([[[[1.0_f32, 2.0, 3.0, 4.0]]]], "cpu")?;
/// let quarter_turn = Tensor::new([std::f32::consts::FRAC_PI_2; 2], "cpu")?;
/// let turned = x.rope(&Tensor::new([1], "cpu")?, &quarter_turn, true)?;
/// assert_eq!(turned.round()?.to_vec::<f32>()?, [-2.0, 1.0, -4.0, 3.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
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

bare_options!(RopeOptions {
    () => |options, ()| options;
    bool => |options, interleaved| options.interleaved(interleaved);
});

ops! {
    /// Turns each pair of features by its position times its frequency.
    ///
    /// `x` is (batch, heads, length, dim), and the integer `positions` are (length,) or (batch,
    /// length). `frequencies` is a float32 vector. Twice that many features are turned, from the
    /// first, and the rest are copied.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let x = Tensor::new([[[[1.0_f32, 2.0, 3.0, 4.0]]]], "cpu")?;
    /// let quarter_turn = Tensor::new([std::f32::consts::FRAC_PI_2; 2], "cpu")?;
    /// let turned = x.rope(&Tensor::new([1], "cpu")?, &quarter_turn, ())?;
    /// assert_eq!(turned.round()?.to_vec::<f32>()?, [-3.0, -4.0, 1.0, 2.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    fn rope(x: Tensor, positions: Tensor, frequencies: Tensor; options: RopeOptions) =
        |out| run_rope([x, positions, frequencies], options, out);
}

pub(crate) fn run_rope(
    given: [&Tensor; 3],
    options: RopeOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    run_op(Op::Rope.name(), out, |graph| {
        let [x, positions, frequencies] = given;
        let dtype = common_dtype(Op::Rope, x, &[])?;
        let turned = turned_features(given)?;
        let (shape, is_in_place) =
            (x.shape(), out.is_some_and(|out| x.view().coincides_with(out.view())));
        let mut x = graph.input(x)?;
        let (positions, frequencies) = (graph.input(positions)?, graph.input(frequencies)?);
        let result = graph.output_in_place(shape, dtype)?;
        let positions = graph.cast(positions, DType::Int64)?;
        let frequencies = graph.dense(frequencies, DType::Float32)?;
        let mut out = result;
        if turned < shape[3] {
            if !is_in_place {
                let [x, out] = [x, out].map(|whole| graph.slice(whole, 3, turned..shape[3]));
                // SAFETY: these are the same part of two tensors of one shape.
                unsafe { graph.push(Op::Copy, node::Copy { x, out }) };
            }
            [x, out] = [x, out].map(|whole| graph.slice(whole, 3, 0..turned));
        }
        let RopeOptions { interleaved } = options;
        // SAFETY: the shapes and dtypes are those of the family, as checked above.
        unsafe { graph.push(Op::Rope, node::Rope { x, positions, frequencies, out, interleaved }) };
        Ok(result)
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

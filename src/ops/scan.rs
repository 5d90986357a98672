//! Cumulative sums.

use super::dtypes::check_takes;
use super::number::{Number, fill};
use crate::bridge::Op;
use crate::error::bail;
use crate::graph::{node, run_op};
use crate::tensor::layout::{Dims, Tuple, resolve_axis};
use crate::{DType, Result, Tensor};

/// The options of [`cumulative_sum`]. Its method also takes an axis.
///
/// ```
/// let options = anydevice::ops::CumulativeSumOptions::default().include_initial(true);
/// let x = anydevice::Tensor::new([1, 2, 3], "cpu")?;
/// assert_eq!(x.cumulative_sum(options)?.to_vec::<i64>()?, [0, 1, 3, 6]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct CumulativeSumOptions {
    pub(crate) axis: Option<isize>,
    pub(crate) dtype: Option<DType>,
    pub(crate) include_initial: bool,
}

impl CumulativeSumOptions {
    /// The axis to sum along, which only a vector can leave out. A negative one counts from the end.
    #[must_use]
    pub fn axis(self, axis: isize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Casts the elements to this dtype first, and gives a result of it.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Whether the result starts with a zero, and so is one longer.
    #[must_use]
    pub fn include_initial(self, include_initial: bool) -> Self {
        Self { include_initial, ..self }
    }
}

bare_options!(CumulativeSumOptions {
    () => |options, ()| options;
    isize => |options, axis| options.axis(axis);
});

ops! {
    /// The sum of the elements up to each one along an axis, in the dtype that
    /// [`sum`](fn@super::sum) gives.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// assert_eq!(x.cumulative_sum(1)?.to_vec::<i64>()?, [1, 3, 3, 7]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "cumsum")]
    fn cumulative_sum(x: Tensor; options: CumulativeSumOptions) = |out| run_cumulative_sum(x, options, out);
}

pub(crate) fn run_cumulative_sum(
    x: &Tensor,
    options: CumulativeSumOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let op = Op::CumulativeSum;
    run_op(op.name(), out, |graph| {
        let terms = options.dtype.unwrap_or(x.dtype());
        check_takes(op, terms)?;
        if options.axis.is_none() && x.ndim() != 1 {
            bail!(InvalidArgument, "needs an axis, since shape {} is no vector", Tuple(x.shape()));
        }
        let axis = resolve_axis(options.axis.unwrap_or(0), x.shape())?;
        let first = usize::from(options.include_initial);
        let mut shape = Dims::from_slice(x.shape());
        shape[axis] += first;

        let input = graph.input(x)?;
        let out = graph.output(&shape, options.dtype.unwrap_or(terms.of_sum()))?;
        let (input, sums) = (graph.cast(input, terms)?, graph.slice(out, axis, first..shape[axis]));
        // Integers are summed in 64 bits, which a narrower result then gets a copy of.
        let is_direct = graph.dtype(out) == terms.of_sum();
        let wide = if is_direct { sums } else { graph.temporary(x.shape(), terms.of_sum())? };
        // SAFETY: `wide` and `sums` have the shape of `x`, and `wide` the dtype of its sum. Each is a
        // temporary or a view of the output.
        unsafe {
            graph.push(op, node::Scan { x: input, out: wide, axis });
            if !is_direct {
                graph.push(Op::Copy, node::Copy { x: wide, out: sums });
            }
            if options.include_initial {
                let initial = graph.slice(out, axis, 0..1);
                fill(graph, initial, Number::Integer(0))?;
            }
        }
        Ok(out)
    })
}

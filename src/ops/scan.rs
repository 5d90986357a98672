//! Cumulative sums and products.

use super::dtypes::check_takes;
use super::number::{Number, fill};
use super::rearrange::ends_cut;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::graph::{eager, node};
use crate::tensor::layout::{Dims, Tuple, resolve_axis};
use crate::{DType, Device, Result, Tensor};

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

    /// Whether the result starts with the result of no elements, and so is one longer.
    #[must_use]
    pub fn include_initial(self, include_initial: bool) -> Self {
        Self { include_initial, ..self }
    }
}

/// The options of [`cumulative_prod`].
pub type CumulativeProdOptions = CumulativeSumOptions;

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
    fn cumulative_sum(x: Tensor; options: CumulativeSumOptions) = |out| run_scan(Op::CumulativeSum, x, options, out);
    /// The product of the elements up to each one along an axis, in the dtype that
    /// [`sum`](fn@super::sum) gives.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([2, 3, 4], "cpu")?;
    /// assert_eq!(x.cumulative_prod(())?.to_vec::<i64>()?, [2, 6, 24]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    #[doc(alias = "cumprod")]
    fn cumulative_prod(x: Tensor; options: CumulativeProdOptions) = |out| run_scan(Op::CumulativeProd, x, options, out);
}

pub(crate) fn run_scan(
    op: Op,
    x: &Tensor,
    options: CumulativeSumOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let is_of_floats = options.dtype.unwrap_or(x.dtype()).is_float();
    named(op.name(), || {
        match op == Op::CumulativeProd && is_of_floats && x.device() != Device::CPU {
            true => balanced_product(x, options, out),
            false => scan(op, x, options, out),
        }
    })
}

/// A GPU multiplies stretches of a row apart, and one of those could overflow though no result does.
/// So each element is first scaled by a power of two that brings its result near 1.
fn balanced_product(
    x: &Tensor,
    options: CumulativeSumOptions,
    out: Option<&Tensor>,
) -> Result<Tensor> {
    let dtype = options.dtype.unwrap_or(x.dtype());
    let (x, options) = (
        x.astype(dtype)?.astype(dtype.computed_in())?,
        CumulativeSumOptions { dtype: None, ..options },
    );
    // No float's power is past this, and a third of it is a float's.
    let most = if dtype == DType::Float64 { 2100 } else { 300 };
    let scaled = |values: &Tensor, power: Tensor| {
        let power = power.clip(-most..=most)?;
        let third = (&power / 3)?.trunc()?;
        let rest = super::pow(2, (power - &third * 2)?)?;
        let factor = super::pow(2, third)?;
        values * &factor * &factor * rest
    };
    let sizes = x.abs()?.log2()?;
    let sizes = sizes.isfinite()?.r#where(&sizes, 0)?;
    let powers = scan(Op::CumulativeSum, &sizes, options.include_initial(true), None)?.round()?;
    let axis = options.axis.unwrap_or(0);
    let (earlier, later) = ends_cut(&powers, axis)?;
    let products = scan(Op::CumulativeProd, &scaled(&x, (earlier - &later)?)?, options, None)?;
    scaled(&products, if options.include_initial { powers } else { later })?.copy_as(dtype, out)
}

fn scan(op: Op, x: &Tensor, options: CumulativeSumOptions, out: Option<&Tensor>) -> Result<Tensor> {
    eager(out, |graph| {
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
                fill(graph, initial, Number::Integer((op == Op::CumulativeProd).into()))?;
            }
        }
        Ok(out)
    })
}

//! A tensor's different values. They come in the order of `sort`, and each NaN is one of its own.

use super::operand::Resolved;
use super::rearrange::{DiffOptions, ends_cut};
use super::search::{LINE, flat_nonzero};
use crate::error::named;
use crate::{DType, Result, Tensor};

/// What [`Tensor::unique_all`] gives. All but the values are int64.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// Each value once, in order.
    pub values: Tensor,
    /// Where each first occurs in the flattened tensor.
    pub indices: Tensor,
    /// For each element of the tensor, the position of its value.
    pub inverse_indices: Tensor,
    /// How often each occurs.
    pub counts: Tensor,
}

/// The stretches of equal values in a sorted vector.
struct Runs {
    values: Tensor,
    /// Whether each element starts one.
    is_first: Tensor,
    starts: Tensor,
}

impl Runs {
    fn of(sorted: &Tensor) -> Result<Self> {
        let (earlier, later) = ends_cut(sorted, 0)?;
        let first = Tensor::ones(sorted.numel().min(1), DType::Bool, sorted.device())?;
        let is_first = Tensor::concat([first, later.not_equal(earlier)?], 0)?;
        let starts = flat_nonzero(&is_first)?;
        Ok(Self { values: LINE.gather(sorted, &starts, None)?, is_first, starts })
    }

    fn counts(&self) -> Result<Tensor> {
        let end = Tensor::full([], self.is_first.numel(), DType::Int64, self.starts.device())?;
        self.starts.diff(DiffOptions::default().append(&end))
    }
}

impl Tensor {
    /// Each different value once, in order. It waits for its device, and cannot be recorded.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([5, 1, 5], "cpu")?;
    /// assert_eq!(x.unique_values()?.to_vec::<i32>()?, [1, 5]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the dtype has no order, or the device is full.
    #[doc(alias = "unique")]
    pub fn unique_values(&self) -> Result<Self> {
        named("unique_values", || Ok(Runs::of(&self.reshape(-1)?.sort(0)?)?.values))
    }

    /// The [values](Self::unique_values), and how often each occurs.
    ///
    /// # Errors
    ///
    /// If the dtype has no order, or the device is full.
    pub fn unique_counts(&self) -> Result<(Self, Self)> {
        named("unique_counts", || {
            let runs = Runs::of(&self.reshape(-1)?.sort(0)?)?;
            runs.counts().map(|counts| (runs.values, counts))
        })
    }

    /// The [values](Self::unique_values), and for each element the position of its own among them.
    ///
    /// # Errors
    ///
    /// If the dtype has no order, or the device is full.
    pub fn unique_inverse(&self) -> Result<(Self, Self)> {
        named("unique_inverse", || all_of(self).map(|all| (all.values, all.inverse_indices)))
    }

    /// The [values](Self::unique_values), with all that is known of them.
    ///
    /// ```
    /// let found = anydevice::Tensor::new([5, 1, 5], "cpu")?.unique_all()?;
    /// assert_eq!(found.inverse_indices.to_vec::<i64>()?, [1, 0, 1]);
    /// assert_eq!(found.counts.to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the dtype has no order, or the device is full.
    pub fn unique_all(&self) -> Result<Unique> {
        named("unique_all", || all_of(self))
    }
}

fn all_of(x: &Tensor) -> Result<Unique> {
    let flat = x.reshape(-1)?;
    let order = flat.argsort(0)?;
    let runs = Runs::of(&LINE.gather(&flat, &order, None)?)?;
    let inverse = order.zeros_like()?;
    LINE.scatter(&inverse, &order, Resolved::Tensor(&(runs.is_first.cumulative_sum(())? - 1)?))?;
    Ok(Unique {
        indices: LINE.gather(&order, &runs.starts, None)?,
        inverse_indices: inverse.reshape(x.shape())?,
        counts: runs.counts()?,
        values: runs.values,
    })
}

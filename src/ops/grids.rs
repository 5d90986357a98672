//! Making tensors of evenly spaced numbers, and of coordinates.

use super::assign::assign;
use super::create::counted;
use super::dtypes::check_takes;
use crate::bridge::Op;
use crate::error::{bail, named};
use crate::tensor::layout::{Layout, dims};
use crate::{DType, IntoDevice, Result, Tensor};

impl Tensor {
    /// A matrix of zeros with ones on its `k`th diagonal, where 0 is the main one and 1 is above that.
    ///
    /// ```
    /// use anydevice::{DType, Tensor};
    ///
    /// assert_eq!(Tensor::eye([2, 3], 1, DType::Int32, "cpu")?.to_vec::<i32>()?, [0, 1, 0, 0, 0, 1]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the device is not available, or the shape is too large for it.
    pub fn eye(
        [rows, columns]: [usize; 2],
        k: isize,
        dtype: DType,
        device: impl IntoDevice,
    ) -> Result<Self> {
        named("eye", || {
            let matrix = Self::zeros([rows, columns], dtype, device)?;
            let (row, column) = (k.min(0).unsigned_abs(), k.max(0).unsigned_abs());
            let length = rows.saturating_sub(row).min(columns.saturating_sub(column));
            if length > 0 {
                let (stride, offset) = (columns as isize + 1, (row * columns + column) as isize);
                let diagonal =
                    Layout { shape: dims(1, |_| length), strides: dims(1, |_| stride), offset };
                assign(&matrix.with_layout(diagonal), 1.into())?;
            }
            Ok(matrix)
        })
    }

    /// `count` floats that are evenly spaced from `start` to `stop`, both included.
    ///
    /// ```
    /// use anydevice::{DType, Tensor};
    ///
    /// let x = Tensor::linspace(0.0, 1.0, 3, DType::Float32, "cpu")?;
    /// assert_eq!(x.to_vec::<f32>()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the dtype is no float, the distance is not finite, or the device is not available or is full.
    pub fn linspace(
        start: f64,
        stop: f64,
        count: usize,
        dtype: DType,
        device: impl IntoDevice,
    ) -> Result<Self> {
        named("linspace", || {
            check_takes(Op::Divide, dtype)?;
            if !(stop - start).is_finite() {
                bail!(
                    InvalidArgument,
                    "needs a finite distance, not that from {start:?} to {stop:?}"
                );
            }
            let step = (stop - start) / (count.max(2) - 1) as f64;
            let bits = [start, step].map(f64::to_bits);
            let values = counted(count, bits, DType::Float64, dtype, device.into_device()?)?;
            if count > 1 {
                assign(&values.at(0, -1)?, stop.into())?;
            }
            Ok(values)
        })
    }

    /// Each vector as a read-only view of the grid that has one axis for each of them, in their order.
    /// That is the standard's `ij`. For `xy`, transpose the first two axes.
    ///
    /// ```
    /// use anydevice::Tensor;
    ///
    /// let grid = Tensor::meshgrid([Tensor::new([1, 2], "cpu")?, Tensor::new([7, 8, 9], "cpu")?])?;
    /// assert_eq!(grid[0].to_vec::<i32>()?, [1, 1, 1, 2, 2, 2]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If one is not a vector, or the grid is too large to address.
    pub fn meshgrid(vectors: impl IntoIterator<Item = impl AsRef<Self>>) -> Result<Vec<Self>> {
        let vectors = Vec::from_iter(vectors);
        named("meshgrid", || {
            let sizes = vectors.iter().map(|vector| Ok(vector.as_ref().dims::<1>()?[0]));
            let shape = sizes.collect::<Result<Vec<_>>>()?;
            let spread = |(axis, vector): (usize, &Self)| {
                (axis + 1..shape.len())
                    .try_fold(vector.clone(), |x, _| x.expanded(-1))?
                    .broadcast_to(&shape)
            };
            vectors.iter().map(AsRef::as_ref).enumerate().map(spread).collect()
        })
    }
}

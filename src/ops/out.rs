//! Giving an op its output.

use std::borrow::Cow;
use std::ops::RangeBounds;

use crate::error::{bail, named};
use crate::tensor::layout::Layout;
use crate::{Key, Result, Tensor};

/// The ops, writing to an existing tensor.
///
/// The tensor must have the result's shape, dtype and device, and be the one holder of its storage.
/// It may have any strides. On an error it is left as it was.
///
/// ```
/// use anydevice::ops::{Operand, Out};
/// use anydevice::Tensor;
///
/// let x = Tensor::new([1.0_f32, 4.0], "cpu")?;
/// let mut y = x.zeros_like()?;
/// Out::new(&mut y).sqrt(&x)?;
/// Out::new(&mut y).add(Operand::OUT, &x)?;
/// assert_eq!(y.to_vec::<f32>()?, [2.0, 6.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// [`i`](Self::i) and its kin narrow it to a part, as a key-value cache needs:
///
/// ```
/// # use anydevice::{DType, Tensor, ops::Out};
/// let mut cache = Tensor::zeros([2, 3], DType::Int32, "cpu")?;
/// let newest = Tensor::new([7, 8], "cpu")?;
/// Out::new(&mut cache).i((.., 1))?.assign(&newest)?;
/// assert_eq!(cache.to_vec::<i32>()?, [0, 7, 0, 0, 8, 0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
///
/// A tensor cannot be read through another reference while it is written:
///
/// ```compile_fail,E0502
/// # let mut y = anydevice::Tensor::from_vec(vec![1.0_f32], &[1, 1]).unwrap();
/// anydevice::ops::Out::new(&mut y).matmul(&y, &y);
/// ```
#[derive(Debug)]
#[must_use = "this does nothing until an op is called on it"]
pub struct Out<'t> {
    tensor: &'t mut Tensor,
    /// Some of its elements. A view would count as a second holder of the storage.
    part: Option<Layout>,
}

impl<'t> Out<'t> {
    /// Directs the next op to `tensor`.
    pub fn new(tensor: &'t mut Tensor) -> Self {
        Self { tensor, part: None }
    }

    /// Directs the next op to the part that [`Tensor::i`] gives.
    ///
    /// # Errors
    ///
    /// If the key has more parts than the tensor has axes, or a part is out of range.
    pub fn i(self, key: impl Key) -> Result<Self> {
        self.part(|view| view.i(key))
    }

    /// Directs the next op to the part that [`Tensor::narrow`] gives.
    ///
    /// # Errors
    ///
    /// If the axis or a position is out of range.
    pub fn narrow(self, axis: isize, start: usize, length: usize) -> Result<Self> {
        self.part(|view| view.narrow(axis, start, length))
    }

    /// Directs the next op to the part that [`Tensor::slice`] gives.
    ///
    /// # Errors
    ///
    /// If the axis or the range is out of bounds, or the step is zero.
    pub fn slice(self, axis: isize, range: impl RangeBounds<usize>, step: isize) -> Result<Self> {
        self.part(|view| view.slice(axis, range, step))
    }

    /// Directs the next op to the part that [`Tensor::at`] gives.
    ///
    /// # Errors
    ///
    /// If the axis or the index is out of range.
    pub fn at(self, axis: isize, index: isize) -> Result<Self> {
        self.part(|view| view.at(axis, index))
    }

    fn part(self, part_of: impl FnOnce(&Tensor) -> Result<Tensor>) -> Result<Self> {
        let part = part_of(&view(self.tensor, self.part))?.layout().clone();
        Ok(Self { tensor: self.tensor, part: Some(part) })
    }

    /// The tensor or its part, once it is known that no other thread can see it. Errors call it `name`.
    #[inline]
    pub(crate) fn hold(self, name: &str) -> Result<Cow<'t, Tensor>> {
        if !self.tensor.holds_storage_alone() {
            bail!(
                InvalidArgument,
                "{name} shares its storage with a clone or view; drop those first"
            );
        }
        Ok(view(self.tensor, self.part))
    }

    /// As [`hold`](Self::hold), for the output of `op`.
    pub(super) fn claim(self, op: &str) -> Result<Cow<'t, Tensor>> {
        named(op, || self.hold("out"))
    }
}

fn view(tensor: &Tensor, part: Option<Layout>) -> Cow<'_, Tensor> {
    part.map_or(Cow::Borrowed(tensor), |part| Cow::Owned(tensor.with_layout(part)))
}

//! A weight, which is dense or quantized.

use std::ops::Deref;

use self::sealed::Sealed;
pub(crate) use self::sealed::WeightRef;
use super::{QuantizedTensor, Tensor};
use crate::Device;

/// One tensor of a GGUF file. Every type that can be read is one of these two, so a model can match
/// on it in full. It seldom must, since `linear` and `take` take either.
///
/// ```
/// use anydevice::{Tensor, Weight};
///
/// let table = Weight::from(Tensor::new([[1.0_f32, 2.0], [3.0, 4.0]], "cpu")?);
/// let row = table.take(&Tensor::new(1, "cpu")?, 0)?;
/// assert_eq!(row.linear(&table, ())?.to_vec::<f32>()?, [11.0, 25.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug)]
pub enum Weight {
    /// One element for each value.
    Dense(Tensor),
    /// Blocks.
    Quantized(QuantizedTensor),
}

impl Weight {
    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::Dense(tensor) => tensor.shape(),
            Self::Quantized(blocks) => blocks.shape(),
        }
    }

    /// Where the values are.
    pub fn device(&self) -> Device {
        match self {
            Self::Dense(tensor) => tensor.device(),
            Self::Quantized(blocks) => blocks.device(),
        }
    }

    pub(crate) fn into_dense(self) -> Option<Tensor> {
        if let Self::Dense(tensor) = self { Some(tensor) } else { None }
    }
}

impl From<Tensor> for Weight {
    fn from(tensor: Tensor) -> Self {
        Self::Dense(tensor)
    }
}

impl From<QuantizedTensor> for Weight {
    fn from(blocks: QuantizedTensor) -> Self {
        Self::Quantized(blocks)
    }
}

/// What `linear` and `take` read: a [`Tensor`], a [`QuantizedTensor`], a [`Weight`], or a pointer to one.
///
/// ```
/// use anydevice::{AsWeight, DType, QuantizedFormat, Result, Tensor};
///
/// fn layer(x: &Tensor, weight: &impl AsWeight) -> Result<Tensor> {
///     x.linear(weight, ())?.relu()
/// }
///
/// let weight = Tensor::ones([4, 32], DType::Float32, "cpu")?;
/// let quantized = weight.quantize(QuantizedFormat::Q8_0)?;
/// assert_eq!(layer(&weight, &weight)?.shape(), layer(&weight, &quantized)?.shape());
/// # Ok::<(), anydevice::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a weight",
    note = "pass a reference to a `Tensor`, a `QuantizedTensor` or a `Weight`"
)]
pub trait AsWeight: Sealed {}

mod sealed {
    #[derive(Clone, Copy, Debug)]
    pub enum WeightRef<'a> {
        Dense(&'a super::Tensor),
        Quantized(&'a super::QuantizedTensor),
    }

    pub trait Sealed {
        fn weight_ref(&self) -> WeightRef<'_>;
    }
}

impl AsWeight for Tensor {}
impl Sealed for Tensor {
    fn weight_ref(&self) -> WeightRef<'_> {
        WeightRef::Dense(self)
    }
}

impl AsWeight for QuantizedTensor {}
impl Sealed for QuantizedTensor {
    fn weight_ref(&self) -> WeightRef<'_> {
        WeightRef::Quantized(self)
    }
}

impl AsWeight for Weight {}
impl Sealed for Weight {
    fn weight_ref(&self) -> WeightRef<'_> {
        match self {
            Self::Dense(tensor) => tensor.weight_ref(),
            Self::Quantized(blocks) => blocks.weight_ref(),
        }
    }
}

impl<P: Deref<Target: AsWeight>> AsWeight for P {}
impl<P: Deref<Target: AsWeight>> Sealed for P {
    fn weight_ref(&self) -> WeightRef<'_> {
        P::Target::weight_ref(self)
    }
}

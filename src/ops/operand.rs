//! The arguments of elementwise ops.

use half::{bf16, f16};

use super::number::Number;
use crate::error::bail;
use crate::graph::{Graph, Value};
use crate::{DType, Device, Result, Tensor};

/// What an elementwise op or an operator takes: a tensor, a number, a bool, an [`Operand`], or a
/// reference to one.
///
/// A number takes the dtype of the tensor beside it, or is a float32 beside integers. With none beside it, it is a float64 or a
/// 64-bit integer on the CPU.
///
/// ```
/// let x = anydevice::Tensor::new([1, -2], "cpu")?;
/// assert_eq!(x.maximum(x.abs()?)?.minimum(&x)?.add(1)?.to_vec::<i32>()?, [2, -1]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor or a number",
    note = "a `Result` needs a `?` first"
)]
pub trait AsOperand {
    /// This value, borrowed for one op.
    fn as_operand(&self) -> Operand<'_>;
}

/// A borrowed tensor, a number, a bool, or [`Operand::OUT`].
///
/// ```
/// use anydevice::ops::{Operand, Out};
///
/// let mut x = anydevice::Tensor::new([1, 2], "cpu")?;
/// Out::new(&mut x).subtract(10, Operand::OUT)?;
/// assert_eq!(x.to_vec::<i32>()?, [9, 8]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a>(Source<'a>);

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    Value(Resolved<'a>),
    Out,
}

/// An operand, with the output in place of [`Operand::OUT`].
#[derive(Clone, Copy, Debug)]
pub(super) enum Resolved<'a> {
    Tensor(&'a Tensor),
    Number(Number),
}

impl<'a> Operand<'a> {
    /// The output's own values, which makes an op on an [`Out`](super::Out) work in place.
    pub const OUT: Self = Self(Source::Out);

    pub(crate) fn number(number: Number) -> Self {
        Self(Source::Value(Resolved::Number(number)))
    }

    #[inline]
    pub(super) fn resolve(self, out: Option<&'a Tensor>) -> Result<Resolved<'a>> {
        match (self.0, out) {
            (Source::Value(value), _) => Ok(value),
            (Source::Out, Some(out)) => Ok(Resolved::Tensor(out)),
            (Source::Out, None) => bail!(InvalidArgument, "Operand::OUT needs an op on an Out"),
        }
    }
}

impl<'a> Resolved<'a> {
    pub fn tensor(self) -> Option<&'a Tensor> {
        if let Self::Tensor(tensor) = self { Some(tensor) } else { None }
    }

    pub fn number(self) -> Option<Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// The tensor as an input of `graph`, or the number as a scalar, in `dtype`.
    #[inline]
    pub fn add_to(self, graph: &mut Graph<'a>, dtype: DType) -> Result<Value> {
        match self {
            Self::Tensor(tensor) => graph.input_as(tensor, dtype),
            Self::Number(number) if dtype == DType::Bool => {
                Ok(graph.scalar(number.cast_to(dtype)?.scalar(dtype)?))
            }
            Self::Number(number) => Ok(graph.scalar(number.scalar(dtype)?)),
        }
    }

    /// The tensor as `dtype`, or the number as a tensor of that on `device`.
    pub fn to_tensor(self, dtype: DType, device: Device) -> Result<Tensor> {
        match self {
            Self::Tensor(tensor) => tensor.astype(dtype),
            Self::Number(number) => Tensor::full([], Operand::number(number), dtype, device),
        }
    }
}

impl<'a> From<&'a Tensor> for Operand<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self(Source::Value(Resolved::Tensor(tensor)))
    }
}

impl AsOperand for Operand<'_> {
    #[inline]
    fn as_operand(&self) -> Operand<'_> {
        *self
    }
}

impl AsOperand for Tensor {
    #[inline]
    fn as_operand(&self) -> Operand<'_> {
        self.into()
    }
}

impl<T: AsOperand + ?Sized> AsOperand for &T {
    #[inline]
    fn as_operand(&self) -> Operand<'_> {
        T::as_operand(self)
    }
}

macro_rules! numbers {
    ($($($rust:ty),* => $variant:ident, $convert:expr;)*) => {$($(
        impl From<$rust> for Operand<'_> {
            #[inline]
            fn from(number: $rust) -> Self {
                Self::number(Number::$variant($convert(number)))
            }
        }

        impl AsOperand for $rust {
            #[inline]
            fn as_operand(&self) -> Operand<'_> {
                (*self).into()
            }
        }
    )*)*};
}

numbers! {
    bool => Bool, bool::from;
    i8, i16, i32, i64, u8, u16, u32, u64 => Integer, i128::from;
    isize, usize => Integer, |number| number as i128;
    f16, bf16, f32, f64 => Real, f64::from;
}

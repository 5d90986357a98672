//! Tensors from `ndarray`'s arrays, and back.

use ndarray::{Array, ArrayBase, Data, Dimension, IxDyn};

use super::convert::room_for;
use crate::error::{bail, named};
use crate::tensor::layout::Tuple;
use crate::{Element, Error, Result, Tensor};

/// A CPU tensor with a copy of the elements.
///
/// ```
/// use anydevice::Tensor;
/// use ndarray::{Array2, array};
///
/// let a = array![[1.0_f32, 2.0], [3.0, 4.0]];
/// let x = Tensor::try_from(&a)?;
/// assert_eq!(Array2::<f32>::try_from(x.matmul(&x)?)?, a.dot(&a));
/// # Ok::<(), anydevice::Error>(())
/// ```
impl<T: Element, S: Data<Elem = T>, D: Dimension> TryFrom<&ArrayBase<S, D>> for Tensor {
    type Error = Error;

    fn try_from(array: &ArrayBase<S, D>) -> Result<Self> {
        let mut values = room_for(array.shape())?;
        array.iter().for_each(|&value| values.push(value));
        Self::from_vec(values, array.shape())
    }
}

/// A CPU tensor that takes over the memory of an owned array in row-major order, and copies any other.
impl<T: Element, S: Data<Elem = T>, D: Dimension> TryFrom<ArrayBase<S, D>> for Tensor {
    type Error = Error;

    fn try_from(array: ArrayBase<S, D>) -> Result<Self> {
        match array.try_into_owned_nocopy() {
            Ok(owned) if owned.is_standard_layout() => {
                let (shape, count) = (owned.shape().to_vec(), owned.len());
                // A sliced array keeps the elements around its own.
                let (mut values, first) = owned.into_raw_vec_and_offset();
                values.drain(..first.unwrap_or(0));
                values.truncate(count);
                Self::from_vec(values, shape)
            }
            Ok(owned) => Self::try_from(&owned),
            Err(shared) => Self::try_from(&shared),
        }
    }
}

/// A copy of the elements, from any device. The dtype must be `T`'s, and the axes as many as `D` has.
impl<T: Element, D: Dimension> TryFrom<&Tensor> for Array<T, D> {
    type Error = Error;

    fn try_from(tensor: &Tensor) -> Result<Self> {
        named("ndarray", || {
            let shape = Tuple(tensor.shape());
            if let Some(axes) = D::NDIM.filter(|&axes| axes != tensor.ndim()) {
                bail!(Shape, "shape {shape} does not have {axes} axes");
            }
            let array = Array::from_shape_vec(IxDyn(tensor.shape()), tensor.elements()?);
            match array.and_then(Array::into_dimensionality) {
                Ok(array) => Ok(array),
                Err(error) => bail!(Shape, "cannot hold shape {shape}: {error}"),
            }
        })
    }
}

/// A copy of the elements, from any device. The dtype must be `T`'s, and the axes as many as `D` has.
impl<T: Element, D: Dimension> TryFrom<Tensor> for Array<T, D> {
    type Error = Error;

    fn try_from(tensor: Tensor) -> Result<Self> {
        Self::try_from(&tensor)
    }
}

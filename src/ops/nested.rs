//! Tensors from nested arrays and vectors, and back.

use std::slice;

use self::sealed::{Build, Flatten};
use crate::error::{bail, named};
use crate::tensor::layout::Tuple;
use crate::{Element, IntoDevice, Result, Tensor};

/// What [`Tensor::new`] takes: an [`Element`], or arrays, vectors and slices of them to any depth.
///
/// ```
/// let rows = vec![[1_u8, 2, 3]; 4];
/// assert_eq!(anydevice::Tensor::new(&rows[1..], "cpu")?.shape(), [3, 3]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "a tensor cannot be made of `{Self}`",
    note = "its elements must be bools, floats, or integers of a fixed size"
)]
pub trait Nested: Flatten {}

/// What [`Tensor::to_nested`] gives: an [`Element`], or arrays and vectors of them to any depth.
///
/// ```
/// let x = anydevice::Tensor::new([[1, 2], [3, 4]], "cpu")?;
/// let rows: Vec<[i32; 2]> = x.t()?.to_nested()?;
/// assert_eq!(rows, [[1, 3], [2, 4]]);
/// # Ok::<(), anydevice::Error>(())
/// ```
pub trait FromNested: Nested + Build {}

mod sealed {
    use std::slice;

    use crate::{Element, Result};

    pub trait Flatten {
        type Element: Element;

        /// Adds the size of each axis, as the first item at each depth has it. Below an empty list
        /// there is no item, and only the type is known.
        fn measure(first: Option<&Self>, shape: &mut Vec<usize>);

        /// Adds the elements to `values`, unless some list differs from `shape`.
        fn flatten(&self, shape: &[usize], values: &mut Vec<Self::Element>) -> Result<()>;
    }

    pub trait Build: Flatten + Sized {
        fn fits(shape: &[usize]) -> bool;

        /// `shape` fits, and `values` has as many elements. `None` if memory runs out.
        fn build(shape: &[usize], values: &mut slice::Iter<'_, Self::Element>) -> Option<Self>;
    }
}

impl<T: Element> Nested for T {}
impl<T: Element> Flatten for T {
    type Element = T;

    fn measure(_: Option<&Self>, _: &mut Vec<usize>) {}

    fn flatten(&self, _: &[usize], values: &mut Vec<T>) -> Result<()> {
        values.push(*self);
        Ok(())
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty, $length_by_type:expr;)*) => {$(
        impl<T: Nested, $($generics)*> Nested for $list {}
        impl<T: Nested, $($generics)*> Flatten for $list {
            type Element = T::Element;

            fn measure(first: Option<&Self>, shape: &mut Vec<usize>) {
                shape.push(first.map_or($length_by_type, |list| list.len()));
                T::measure(first.and_then(|list| list.first()), shape);
            }

            fn flatten(&self, shape: &[usize], values: &mut Vec<T::Element>) -> Result<()> {
                if self.len() != shape[0] {
                    bail!(Shape, "lists at one depth have {} and {} items", shape[0], self.len());
                }
                self.iter().try_for_each(|item| item.flatten(&shape[1..], values))
            }
        }
    )*};
}

lists! {
    [const N: usize] [T; N], N;
    [const N: usize] &[T; N], N;
    [] Vec<T>, 0;
    [] &Vec<T>, 0;
    [] &[T], 0;
}

impl<T: Element> FromNested for T {}
impl<T: Element> Build for T {
    fn fits(shape: &[usize]) -> bool {
        shape.is_empty()
    }

    fn build(_: &[usize], values: &mut slice::Iter<'_, T>) -> Option<T> {
        values.next().copied()
    }
}

impl<T: FromNested> FromNested for Vec<T> {}
impl<T: FromNested> Build for Vec<T> {
    fn fits(shape: &[usize]) -> bool {
        shape.split_first().is_some_and(|(_, inner)| T::fits(inner))
    }

    fn build(shape: &[usize], values: &mut slice::Iter<'_, T::Element>) -> Option<Self> {
        let mut items = Self::new();
        items.try_reserve_exact(shape[0]).ok()?;
        for _ in 0..shape[0] {
            items.push(T::build(&shape[1..], values)?);
        }
        Some(items)
    }
}

impl<T: FromNested, const N: usize> FromNested for [T; N] {}
impl<T: FromNested, const N: usize> Build for [T; N] {
    fn fits(shape: &[usize]) -> bool {
        shape.first() == Some(&N) && T::fits(&shape[1..])
    }

    fn build(shape: &[usize], values: &mut slice::Iter<'_, T::Element>) -> Option<Self> {
        Vec::<T>::build(shape, values)?.try_into().ok()
    }
}

impl Tensor {
    /// A tensor on `device` with a copy of a number, or of nested arrays or vectors. Its dtype is that
    /// of their elements, so plain float literals give float64.
    ///
    /// ```
    /// use anydevice::{DType, Tensor};
    ///
    /// let x = Tensor::new([[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]], "cpu")?;
    /// assert_eq!((x.shape(), x.dtype()), (&[2, 3][..], DType::Float32));
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If lists at one depth differ in length, or the device is not available or is full.
    #[doc(alias = "asarray")]
    pub fn new<D: Nested>(data: D, device: impl IntoDevice) -> Result<Self> {
        named("new", || {
            let (device, mut shape) = (device.into_device()?, Vec::new());
            D::measure(Some(&data), &mut shape);
            let mut values = super::convert::room_for(&shape)?;
            data.flatten(&shape, &mut values)?;
            Self::from_vec(values, shape)?.moved(device)
        })
    }

    /// A copy of the elements as nested vectors or arrays, from any device.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1, 2], [3, 4]], "cpu")?;
    /// assert_eq!(x.to_nested::<Vec<Vec<i32>>>()?, [[1, 2], [3, 4]]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `D` has another dtype, another depth or an array of another length, or the host's memory
    /// is too small.
    #[doc(alias("tolist", "to_vec1", "to_vec2", "to_vec3"))]
    pub fn to_nested<D: FromNested>(&self) -> Result<D> {
        named("to_nested", || {
            let shape = Tuple(self.shape());
            if !D::fits(self.shape()) {
                bail!(Shape, "shape {shape} does not fit {}", std::any::type_name::<D>());
            }
            let Some(nested) = D::build(self.shape(), &mut self.elements()?.iter()) else {
                bail!(OutOfMemory, "out of memory on cpu for shape {shape}");
            };
            Ok(nested)
        })
    }
}

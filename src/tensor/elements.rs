//! Borrowing a tensor's elements.

use std::ops::Deref;
use std::slice;

use super::storage::Pin;
use super::{DType, Element, Tensor};
use crate::error::{bail, named};
use crate::{Device, Result};

struct Elements<'a, T> {
    values: &'a [T],
    _pin: Pin<'a>,
}

impl<T> Deref for Elements<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.values
    }
}

impl Tensor {
    /// The elements of a contiguous CPU tensor, without a copy. While the result is alive, the
    /// tensor and its views cannot be given to Python or exported by DLPack.
    ///
    /// ```
    /// let x = anydevice::Tensor::from_slice(&[1_u32, 2, 3, 4], &[2, 2])?;
    /// assert_eq!(*x.at(0, 1)?.as_slice::<u32>()?, [3, 4]);
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// The tensor cannot be written meanwhile:
    ///
    /// ```compile_fail,E0502
    /// # let mut x = anydevice::Tensor::from_slice(&[1_u32], &[1]).unwrap();
    /// let values = x.as_slice::<u32>().unwrap();
    /// anydevice::ops::Out::new(&mut x).assign(0).unwrap();
    /// assert_eq!(values[0], 1);
    /// ```
    ///
    /// # Errors
    ///
    /// If `T` is not the dtype, or the elements are not a plain slice on the host. Also if the memory
    /// has ever been shared with Python or by DLPack, since others could then change it.
    /// [`to_vec`](Self::to_vec) works in all those cases but the first.
    pub fn as_slice<T: Element>(&self) -> Result<impl Deref<Target = [T]> + '_> {
        named("as_slice", || {
            self.check_element::<T>()?;
            crate::runtime::check_can_read()?;
            let refuse = |problem: &str| bail!(InvalidArgument, "{problem}; use to_vec");
            if self.device() != Device::CPU {
                return refuse(&format!("the tensor is on {}", self.device()));
            }
            if !self.layout().is_contiguous() {
                return refuse("the tensor is not contiguous");
            }
            let Some(pin) = self.storage().pin() else {
                return refuse("the memory has been shared with code that may write it");
            };
            if self.numel() == 0 {
                return Ok(Elements { values: &[], _pin: pin });
            }
            if !self.is_aligned() {
                return refuse("the elements are not aligned");
            }
            let data = self.location().address();
            // SAFETY: these are the tensor's bytes. The pin keeps other libraries from writing them,
            // and safe Rust cannot while `self` is borrowed and so shares the storage.
            let bytes = unsafe { slice::from_raw_parts(data, self.nbytes()) };
            if T::DTYPE == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
                return refuse("some bytes are true but not 1, which a Rust bool cannot be");
            }
            // SAFETY: likewise. They are aligned, and any bits are a value of the other types.
            let values = unsafe { slice::from_raw_parts(data.cast(), self.numel()) };
            Ok(Elements { values, _pin: pin })
        })
    }

    pub(crate) fn check_element<T: Element>(&self) -> Result<()> {
        if T::DTYPE != self.dtype() {
            bail!(
                DType,
                "the tensor is {}, not {}; convert it with astype",
                self.dtype(),
                T::DTYPE
            );
        }
        Ok(())
    }
}

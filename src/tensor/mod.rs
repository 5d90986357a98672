//! [`Tensor`]: shared storage seen through a strided layout.

pub(crate) mod dlpack;
mod dtype;
pub(crate) mod layout;
mod overlap;
mod storage;
mod views;

use std::fmt;
use std::sync::Arc;

pub use self::dtype::{DType, Element};
use self::layout::{Layout, Tuple};
pub(crate) use self::storage::Storage;
use crate::error::bail;
use crate::runtime::{Buffer, Stream, TensorView};
use crate::{Device, Result};

/// An array of up to 16 axes, on one device.
///
/// Clones and views share their storage, and cost no copy. A tensor changes only as the output of
/// an op, through [`ops::Out`](crate::ops::Out), which needs it to be the one holder of its storage.
///
/// ```
/// use anydevice::{Tensor, ops};
///
/// let x = Tensor::from_vec(vec![1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
/// let last_column = x.at(1, -1)?;
/// assert_eq!(ops::multiply(&last_column, 10)?.to_vec::<f32>()?, [30.0, 60.0]);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    storage: Arc<Storage>,
    layout: Layout,
    dtype: DType,
}

impl Tensor {
    /// A CPU tensor that takes over `values`, in row-major order, without copying them.
    ///
    /// # Errors
    ///
    /// If `shape` does not have exactly that many elements.
    pub fn from_vec<T: Element>(mut values: Vec<T>, shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape, size_of::<T>()).map_err(|e| e.within("from_vec"))?;
        if layout.numel() != values.len() {
            let (needed, given) = (layout.numel(), values.len());
            bail!(Shape, "from_vec: shape {} needs {needed} values, not {given}", Tuple(shape));
        }
        let storage = Storage::on_host(values.as_mut_ptr().cast(), values);
        // SAFETY: the vector holds exactly the layout's elements, and never moves them.
        Ok(unsafe { Self::from_parts(storage, layout, T::DTYPE) })
    }

    /// # Safety
    ///
    /// Every element of `layout` lies in the memory of `storage`, whose device is open.
    pub(crate) unsafe fn from_parts(storage: Storage, layout: Layout, dtype: DType) -> Self {
        Self { storage: Arc::new(storage), layout, dtype }
    }

    /// A contiguous tensor on an open device, to be written in full before anyone sees it.
    pub(crate) fn uninitialised(
        shape: &[usize],
        dtype: DType,
        device: Device,
        stream: Stream,
    ) -> Result<Self> {
        let layout = Layout::contiguous(shape, dtype.itemsize())?;
        let buffer = Buffer::new(device, layout.numel() * dtype.itemsize(), stream)
            .map_err(|error| error.within(format_args!("{dtype} {}", Tuple(shape))))?;
        // SAFETY: the buffer has the layout's size.
        Ok(unsafe { Self::from_parts(Storage::allocated(buffer, device, stream), layout, dtype) })
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.layout.shape
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements are: `cpu`, or another type with its index.
    pub fn device(&self) -> Device {
        self.storage.device()
    }

    pub(crate) fn numel(&self) -> usize {
        self.layout.numel()
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.layout
    }

    pub(crate) fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The address of the element at index zero.
    pub(crate) fn data(&self) -> *mut u8 {
        self.storage.data().wrapping_offset(self.layout.offset * self.dtype.itemsize() as isize)
    }

    pub(crate) fn is_aligned(&self) -> bool {
        self.data().addr() & (self.dtype.itemsize() - 1) == 0
    }

    pub(crate) fn holds_storage_alone(&mut self) -> bool {
        Arc::get_mut(&mut self.storage).is_some()
    }

    /// Valid while `self` is neither moved nor dropped.
    pub(crate) fn view(&self) -> TensorView {
        TensorView {
            data: self.data(),
            shape: self.layout.shape.as_ptr(),
            strides: self.layout.strides.as_ptr(),
            ndim: self.layout.shape.len() as i32,
            device: self.device(),
            dtype: self.dtype as u8,
            itemsize: self.dtype.itemsize() as u8,
        }
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, dtype, device) = (Tuple(self.shape()), self.dtype, self.device());
        write!(f, "Tensor(shape={shape}, dtype={dtype}, device={device})")
    }
}

//! The methods of [`Tensor`] that may copy.

use crate::bridge::{self, Op};
use crate::error::{bail, named};
use crate::graph::{eager, node, transfer};
use crate::tensor::Storage;
use crate::tensor::layout::{Layout, Tuple, dims};
use crate::{DType, Device, Element, IntoDevice, NewShape, Result, Tensor, runtime};

/// An empty vector with room for the elements of `shape`.
pub(super) fn room_for<T>(shape: &[usize]) -> Result<Vec<T>> {
    let (count, mut values) = (Layout::contiguous(shape, size_of::<T>())?.numel(), Vec::new());
    if values.try_reserve_exact(count).is_err() {
        bail!(OutOfMemory, "out of memory on cpu for shape {}", Tuple(shape));
    }
    Ok(values)
}

impl Tensor {
    /// This tensor on `device`: a copy, unless it is there already. It waits for the copy, which goes
    /// through the host unless both devices are CUDA's.
    ///
    /// # Errors
    ///
    /// If the device is misnamed, is not available or is full.
    #[doc(alias = "to_device")]
    pub fn to(&self, device: impl IntoDevice) -> Result<Self> {
        named("to", || self.moved(device.into_device()?))
    }

    pub(super) fn moved(&self, device: Device) -> Result<Self> {
        match runtime::open(device)? {
            device if device == self.device() => Ok(self.clone()),
            device if device == Device::CPU || self.device() == Device::CPU => {
                transfer(self, device)
            }
            device
                if device.device_type() == self.device().device_type()
                    && bridge::copies_to_peers(device)? =>
            {
                transfer(self, device)
            }
            device => transfer(&transfer(self, Device::CPU)?, device),
        }
    }

    /// This tensor as `dtype`: a copy, unless it has that dtype already.
    ///
    /// Floats become integers by dropping the fraction and saturating, with NaN as 0. Integers wrap
    /// into narrower ones.
    ///
    /// # Errors
    ///
    /// If the device is full.
    #[doc(alias = "to_dtype")]
    pub fn astype(&self, dtype: DType) -> Result<Self> {
        match dtype == self.dtype() {
            true => Ok(self.clone()),
            false => named("astype", || self.copy_as(dtype, None)),
        }
    }

    /// This tensor in row-major order: a copy, unless it is in that order already.
    ///
    /// # Errors
    ///
    /// If the device is full.
    pub fn contiguous(&self) -> Result<Self> {
        match self.layout().is_contiguous() {
            true => Ok(self.clone()),
            false => named("contiguous", || self.copy_as(self.dtype(), None)),
        }
    }

    /// A contiguous copy on the same device, which shares no memory with this tensor.
    ///
    /// # Errors
    ///
    /// If the device is full.
    pub fn copy(&self) -> Result<Self> {
        named("copy", || self.copy_as(self.dtype(), None))
    }

    /// The same elements in another shape: a view where strides allow one, and otherwise a copy.
    /// One size may be -1, for whatever is left.
    ///
    /// # Errors
    ///
    /// If the shape has another number of elements, or a copy is needed and the device is full.
    #[doc(alias = "flatten_all")]
    pub fn reshape(&self, shape: impl NewShape) -> Result<Self> {
        named("reshape", || self.reshaped(&shape.list()))
    }

    fn reshaped(&self, shape: &[i128]) -> Result<Self> {
        // No integer type of a size is wider than a `usize`.
        let mut sizes = dims(shape.len(), |axis| shape[axis].unsigned_abs() as usize);
        let known = Layout::contiguous(&sizes, self.dtype().itemsize())?.numel();
        let mut negative = shape.iter().enumerate().filter(|(_, size)| **size < 0);
        match (negative.next(), negative.next()) {
            (None, _) if known == self.numel() => {}
            (Some((axis, -1)), None) if known > 0 && self.numel().is_multiple_of(known) => {
                sizes[axis] = self.numel() / known;
            }
            _ => bail!(Shape, "cannot turn shape {} into {}", Tuple(self.shape()), Tuple(shape)),
        }
        let target = Layout::contiguous(&sizes, self.dtype().itemsize())?;
        Ok(match self.layout().reshape(target.clone()) {
            Some(view) => self.with_layout(view),
            None => self.copy_as(self.dtype(), None)?.with_layout(target),
        })
    }

    /// The tensor's one element, from any device.
    ///
    /// # Errors
    ///
    /// If it has another number of elements, or `T` is not its dtype.
    #[doc(alias = "to_scalar")]
    pub fn item<T: Element>(&self) -> Result<T> {
        if self.numel() != 1 {
            bail!(Shape, "item: needs one element, but the shape is {}", Tuple(self.shape()));
        }
        named("item", || self.check_element::<T>())?;
        Ok(self.to_vec()?[0])
    }

    /// A copy of the elements in row-major order, from any device.
    ///
    /// # Errors
    ///
    /// If `T` is not the tensor's dtype, or the host's memory is too small.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        named("to_vec", || self.elements())
    }

    pub(super) fn elements<T: Element>(&self) -> Result<Vec<T>> {
        self.check_element::<T>()?;
        // SAFETY: `T` is the dtype. The copy writes a bool as 0 or 1, and any bits are a valid value of
        // the other types.
        unsafe { self.copied_to_vec(room_for(self.shape())?, self.numel()) }
    }

    /// A copy of the elements' little-endian bytes in row-major order, from any device.
    /// [`from_bytes`](Self::from_bytes) takes them back.
    ///
    /// # Errors
    ///
    /// If the host's memory is too small.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        // SAFETY: these are as many bytes as the tensor has.
        named("to_bytes", || unsafe {
            self.copied_to_vec(room_for(&[self.nbytes()])?, self.nbytes())
        })
    }

    /// # Safety
    ///
    /// `values` has room for `count` items, which the tensor's bytes fill with valid values.
    unsafe fn copied_to_vec<T>(&self, mut values: Vec<T>, count: usize) -> Result<Vec<T>> {
        // SAFETY: the caller's promise, and the copy writes every byte.
        unsafe {
            self.copy_to_host(values.as_mut_ptr().cast())?;
            values.set_len(count);
        }
        Ok(values)
    }

    /// Writes the elements to `host` in row-major order.
    ///
    /// # Safety
    ///
    /// `host` has room for them, and nothing else uses it meanwhile.
    pub(crate) unsafe fn copy_to_host(&self, host: *mut u8) -> Result<()> {
        runtime::check_can_read()?;
        let layout = Layout::contiguous(self.shape(), self.dtype().itemsize())?;
        let storage = Storage::on_host(host, ());
        // SAFETY: the caller's promise; the tensor is gone when this returns.
        let out = unsafe { Self::from_parts(storage, layout, self.dtype()) };
        self.to(Device::CPU)?.copy_as(self.dtype(), Some(&out)).map(drop)
    }

    /// Copies the elements as `dtype`, to `out` or to a new contiguous tensor on the same device.
    pub(crate) fn copy_as(&self, dtype: DType, out: Option<&Self>) -> Result<Self> {
        eager(out, |graph| {
            let x = graph.input(self)?;
            let out = graph.output(self.shape(), dtype)?;
            // SAFETY: the shapes are equal, and a copy takes any two dtypes.
            unsafe { graph.push(Op::Copy, node::Copy { x, out }) };
            Ok(out)
        })
    }

    /// This tensor, or a copy if its address is not a multiple of its element size.
    pub(crate) fn aligned(&self) -> Result<Self> {
        if self.is_aligned() {
            return Ok(self.clone());
        }
        eager(None, |graph| {
            graph.require_alignment();
            graph.input(self)
        })
    }
}

//! [`Tensor`]: shared storage seen through a strided layout.

mod axes;
mod borrowed;
pub(crate) mod dlpack;
mod elements;
mod holders;
mod key;
pub(crate) mod layout;
mod overlap;
mod quantized;
mod spellings;
mod storage;
mod views;
mod weight;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::borrowed::TensorRef;
pub(crate) use self::holders::{Hold, Watch};
pub use self::key::Key;
use self::layout::{Layout, Tuple};
pub use self::quantized::QuantizedTensor;
pub(crate) use self::quantized::{Blocks, PANEL_ROWS};
pub use self::spellings::{Axes, NewShape, Shape};
#[cfg(feature = "python")]
pub(crate) use self::storage::Watcher;
pub(crate) use self::storage::{Access, Storage, Terms};
pub(crate) use self::weight::WeightRef;
pub use self::weight::{AsWeight, Weight};
use crate::abi::Location;
use crate::error::bail;
use crate::runtime::{Stream, memory};
use crate::{DType, Device, Element, Result};

/// An array of up to 16 axes, on one device.
///
/// Clones and views share their storage, and cost no copy. A tensor changes only as the output of
/// an op, through [`ops::Out`](crate::ops::Out), which needs it to be the one holder of its storage.
///
/// Each of the [`ops`](crate::ops) is also a method. `+`, `-`, `*` and `/` take tensors and numbers, and
/// broadcast; `&`, `|` and `!` take bools. Each gives a `Result`, which may itself be an operand beside a
/// tensor.
///
/// ```
/// use anydevice::Tensor;
///
/// let x = Tensor::new([[1.0_f32, -2.0], [3.0, 4.0]], "cpu")?;
/// let bias = Tensor::new([1.0_f32, 2.0], "cpu")?;
/// let y = ((x.matmul(&x)? + &bias)? * 0.5)?.relu()?;
/// assert_eq!(y.to_nested::<[[f32; 2]; 2]>()?, [[0.0, 0.0], [8.0, 6.0]]);
/// assert_eq!((-y.i((.., -1))?)?.sum(0)?.item::<f32>()?, -6.0);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Arc<Node>);

/// A tensor is one pointer, and a new one is one allocation, which counts for small ops.
struct Node {
    layout: Layout,
    dtype: DType,
    source: Source,
    /// Whether it is a view of a broadcast tensor, which a write would change in other places too.
    in_broadcast: bool,
}

enum Source {
    Own(Storage),
    /// Never itself a view.
    ViewOf(Tensor),
}

impl Tensor {
    /// # Safety
    ///
    /// Every element of `layout` lies in the memory of `storage`, whose device is open.
    #[inline]
    pub(crate) unsafe fn from_parts(storage: Storage, layout: Layout, dtype: DType) -> Self {
        Self(Arc::new(Node { layout, dtype, source: Source::Own(storage), in_broadcast: false }))
    }

    /// A contiguous tensor on an open device, to be written in full before anyone sees it.
    #[inline]
    pub(crate) fn uninitialised(
        shape: &[usize],
        dtype: DType,
        device: Device,
        stream: Stream,
    ) -> Result<Self> {
        layout::check_addressable(shape, dtype.itemsize())?;
        let bytes = shape.iter().product::<usize>() * dtype.itemsize();
        let buffer = memory::allocate(device, bytes, stream)
            .map_err(|error| error.within(format_args!("{dtype} {}", Tuple(shape))))?;
        let storage = Storage::allocated(buffer, device, stream);
        // SAFETY: the buffer has the layout's size.
        Ok(unsafe { Self::from_parts(storage, Layout::row_major(shape), dtype) })
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.0.layout.shape
    }

    /// The shape as an array, to unpack.
    ///
    /// ```
    /// let x = anydevice::Tensor::new([[1, 2, 3], [4, 5, 6]], "cpu")?;
    /// let [rows, columns] = x.dims()?;
    /// assert_eq!((rows, columns), (2, 3));
    /// # Ok::<(), anydevice::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the tensor does not have `N` axes.
    #[doc(alias("dims1", "dims2", "dims3", "dims4"))]
    pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
        let Ok(sizes) = self.shape().try_into() else {
            bail!(Shape, "dims: shape {} does not have {N} axes", Tuple(self.shape()));
        };
        Ok(sizes)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// Where the elements are: `cpu`, or another type with its index.
    #[inline]
    pub fn device(&self) -> Device {
        self.storage().device()
    }

    /// The number of axes.
    #[inline]
    #[doc(alias = "rank")]
    pub fn ndim(&self) -> usize {
        self.0.layout.shape.len()
    }

    /// The number of elements.
    #[inline]
    #[doc(alias("size", "elem_count"))]
    pub fn numel(&self) -> usize {
        self.0.layout.numel()
    }

    /// The bytes that a contiguous copy would have.
    #[inline]
    pub fn nbytes(&self) -> usize {
        self.numel() * self.0.dtype.itemsize()
    }

    /// For each axis, how many elements apart its neighbouring positions lie in memory.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.0.layout.strides
    }

    #[inline]
    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    #[inline]
    pub(crate) fn storage(&self) -> &Storage {
        let mut node = &*self.0;
        loop {
            match &node.source {
                Source::Own(storage) => return storage,
                Source::ViewOf(base) => node = &base.0,
            }
        }
    }

    /// Where the element at index zero is.
    #[inline]
    pub(crate) fn location(&self) -> Location {
        self.storage().location().moved_by(self.0.layout.offset * self.0.dtype.itemsize() as isize)
    }

    #[inline]
    pub(crate) fn is_aligned(&self) -> bool {
        self.view().is_aligned()
    }

    /// Another tensor in this one's memory.
    ///
    /// # Safety
    ///
    /// Every element of `layout` lies in the storage.
    pub(crate) unsafe fn reuse_as(&self, layout: Layout, dtype: DType) -> Self {
        self.reinterpret(layout, dtype)
    }

    /// `layout` must name only memory that `self` has.
    fn reinterpret(&self, layout: Layout, dtype: DType) -> Self {
        let (source, in_broadcast) = (Source::ViewOf(self.base().clone()), self.is_broadcast());
        Self(Arc::new(Node { layout, dtype, source, in_broadcast }))
    }

    /// Whether it repeats elements by a stride of zero, or is a view of a tensor that does.
    #[inline]
    pub(crate) fn is_broadcast(&self) -> bool {
        self.0.in_broadcast
            || (self.0.layout.steps().any(|(_, stride)| stride == 0) && self.numel() > 0)
    }
}

impl AsRef<Self> for Tensor {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shape, dtype, device) = (Tuple(self.shape()), self.0.dtype, self.device());
        write!(f, "Tensor(shape={shape}, dtype={dtype}, device={device})")
    }
}

//! The tensors of a graph, which need not exist yet.

use smallvec::SmallVec;

use crate::abi::TensorView;
use crate::tensor::TensorRef;
use crate::tensor::layout::Layout;
use crate::{DType, Device, Tensor};

/// One tensor or number of a graph: its position among that graph's entries.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Value(pub(super) usize);

/// A number as an input of a node. It counts against no budget.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Scalar {
    /// An element of `dtype`, in the low bits.
    pub bits: u64,
    pub dtype: DType,
}

/// An entry is three words and owns nothing, since moving larger ones made a small call half again as slow.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub source: Source<'a>,
    pub dtype: DType,
    /// Whether nodes may write it.
    pub is_written: bool,
}

/// The positions are in the lists of [`Values`].
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// An argument of the call.
    Given(&'a Tensor),
    /// An argument of a custom op, which may be memory that is lent for one call.
    Viewed(&'a TensorRef<'a>),
    /// The bits of a [`Scalar`].
    Scalar(u64),
    /// A contiguous tensor that the executor will allocate, and where its shape is among the sizes.
    New { start: u32, end: u32 },
    /// A tensor that the op or the executor has made.
    Held(usize),
    /// A contiguous host tensor, held as those are, that the executor will copy to the device.
    Upload(usize),
    /// A view of the entry `whole`, which is no part itself. The layout's offset counts from that entry's
    /// element at index zero.
    Part { whole: u32, layout: u32 },
}

/// A graph's entries, and what they refer to.
pub(super) struct Values<'a> {
    pub entries: SmallVec<[Entry<'a>; 12]>,
    pub sizes: SmallVec<[usize; 16]>,
    pub layouts: SmallVec<[Layout; 4]>,
    /// A tensor is absent once it has been taken.
    pub held: SmallVec<[Option<Tensor>; 4]>,
}

impl Values<'_> {
    #[inline]
    pub fn new() -> Self {
        let (entries, sizes) = (SmallVec::new(), SmallVec::new());
        Self { entries, sizes, layouts: SmallVec::new(), held: SmallVec::new() }
    }

    #[inline]
    pub fn hold(&mut self, tensor: Tensor) -> usize {
        self.held.push(Some(tensor));
        self.held.len() - 1
    }

    /// The tensor of a whole entry that exists. Memory that is lent for one call has none.
    #[inline(always)]
    pub fn tensor<'s>(&'s self, entry: &Entry<'s>) -> Option<&'s Tensor> {
        match entry.source {
            Source::Given(tensor) => Some(tensor),
            Source::Viewed(view) => view.tensor(),
            Source::Held(at) | Source::Upload(at) => self.held[at].as_ref(),
            _ => None,
        }
    }

    /// The array, if the entry is a whole one that exists.
    #[inline]
    pub fn view<'s>(&'s self, entry: &Entry<'s>) -> Option<TensorRef<'s>> {
        match entry.source {
            Source::Viewed(view) => Some(*view),
            _ => self.tensor(entry).map(Tensor::view),
        }
    }

    /// `None` for a number, and for a new tensor, which has only its shape so far.
    #[inline]
    pub fn layout<'s>(&'s self, entry: &Entry<'s>) -> Option<&'s Layout> {
        match entry.source {
            Source::Viewed(view) => Some(view.layout),
            Source::Part { layout, .. } => Some(&self.layouts[layout as usize]),
            _ => self.tensor(entry).map(Tensor::layout),
        }
    }

    #[inline(always)]
    pub fn shape<'s>(&'s self, entry: &Entry<'s>) -> &'s [usize] {
        match entry.source {
            Source::New { start, end } => &self.sizes[start as usize..end as usize],
            _ => self.layout(entry).map_or(&[], |layout| &layout.shape),
        }
    }

    /// An entry's form for C++, once every tensor has been allocated. It borrows from the entry.
    #[inline(always)]
    pub fn for_kernel(&self, entry: &Entry<'_>, device: Device) -> TensorView {
        let whole_of = |entry| self.view(entry).expect("the executor has made each tensor");
        let (location, layout) = match entry.source {
            Source::Given(tensor) => (tensor.location(), tensor.layout()),
            Source::Scalar(ref bits) => return TensorView::scalar(bits, entry.dtype),
            Source::Part { whole, layout } => {
                let layout = &self.layouts[layout as usize];
                let offset = layout.offset * entry.dtype.itemsize() as isize;
                (whole_of(&self.entries[whole as usize]).location.moved_by(offset), layout)
            }
            _ => {
                let view = whole_of(entry);
                (view.location, view.layout)
            }
        };
        TensorView::new(location, &layout.shape, &layout.strides, entry.dtype, device)
    }
}

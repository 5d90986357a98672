//! The tensors of a graph, which need not exist yet.

use crate::tensor::View;
use crate::tensor::layout::Layout;
use crate::{DType, Tensor};

/// One tensor or number of a graph: its position among that graph's entries.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Value(pub(super) usize);

/// A number as an input of a node. It counts against no budget.
#[derive(Clone, Copy)]
pub(crate) struct Scalar {
    /// An element of `dtype`, in the low bits.
    pub bits: u64,
    pub dtype: DType,
}

pub(super) struct Entry<'a> {
    pub source: Source<'a>,
    pub dtype: DType,
    /// Whether nodes may write it.
    pub is_written: bool,
}

pub(super) enum Source<'a> {
    /// An argument of the call.
    Given(View<'a>),
    /// A tensor that the op or the executor has made.
    Held(Tensor),
    /// The bits of a [`Scalar`].
    Scalar(u64),
    /// A contiguous tensor that the executor will allocate.
    New(Layout),
    /// A contiguous host tensor that the executor will copy to the device.
    Upload(Tensor),
    /// A view of `whole`, which is no part itself. The offset counts from its element at index zero.
    Part { whole: Value, layout: Layout },
}

impl Entry<'_> {
    /// `None` for a number.
    #[inline]
    pub fn layout(&self) -> Option<&Layout> {
        match &self.source {
            Source::Given(view) => Some(view.layout),
            Source::Held(tensor) | Source::Upload(tensor) => Some(tensor.layout()),
            Source::New(layout) | Source::Part { layout, .. } => Some(layout),
            Source::Scalar(_) => None,
        }
    }

    /// The array, if the entry is a whole one that exists.
    #[inline]
    pub fn view(&self) -> Option<View<'_>> {
        match &self.source {
            Source::Given(view) => Some(*view),
            Source::Held(tensor) => Some(tensor.view()),
            _ => None,
        }
    }

    /// The tensor of a whole entry that exists. Memory that is lent for one call has none.
    #[inline]
    pub fn tensor(&self) -> Option<&Tensor> {
        match &self.source {
            Source::Given(view) => view.tensor(),
            Source::Held(tensor) => Some(tensor),
            _ => None,
        }
    }
}

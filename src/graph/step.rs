//! One piece of a recorded function's work, which names memory without having it.

use std::sync::Arc;

use super::check::Check;
use super::node::Kernel;
use super::timing::Label;
use super::value::Scalar;
use crate::abi::Location;
use crate::bridge::Op;
use crate::tensor::TensorRef;
use crate::tensor::layout::Layout;
use crate::{DType, Device};

/// Some elements of one of a trace's memories. The layout's offset counts from the memory's start.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub memory: usize,
    pub layout: Layout,
    pub dtype: DType,
}

impl View {
    pub fn nbytes(&self) -> usize {
        self.layout.numel() * self.dtype.itemsize()
    }

    /// The array, where the memory starts at `start`.
    ///
    /// # Safety
    ///
    /// The memory at `start` holds the view's elements for as long as the result is used.
    pub unsafe fn at(&self, start: Location, device: Device) -> TensorRef<'_> {
        let location = start.moved_by(self.layout.offset * self.dtype.itemsize() as isize);
        // SAFETY: the caller's promise.
        unsafe { TensorRef::new(&self.layout, location, self.dtype, device) }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Field {
    Read(View),
    /// The step may read it too, and may leave some of it as it was.
    Written(View),
    Scalar(Scalar),
    /// A parameter, in the low bits; or 0 for a tensor that is absent.
    Bits(u64),
}

impl Field {
    pub fn view(&self) -> Option<&View> {
        if let Self::Read(view) | Self::Written(view) = self { Some(view) } else { None }
    }

    pub fn view_mut(&mut self) -> Option<&mut View> {
        if let Self::Read(view) | Self::Written(view) = self { Some(view) } else { None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    /// Its fields are a node's.
    Kernel(Kernel),
    /// From one vector to another on another device, which is a whole temporary.
    Transfer,
    /// Of one vector on the host.
    Check(Check),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Step {
    pub action: Action,
    /// For a transfer, the device whose queue it is on.
    pub device: Device,
    pub fields: Vec<Field>,
}

impl Step {
    pub fn name(&self) -> &'static str {
        match self.action {
            Action::Kernel(kernel) => kernel.name(),
            Action::Transfer => "to",
            Action::Check(check) => check.op,
        }
    }

    pub fn op(&self) -> Option<Op> {
        if let Action::Kernel(Kernel::Builtin(op)) = self.action { Some(op) } else { None }
    }

    pub fn is_custom(&self) -> bool {
        matches!(self.action, Action::Kernel(kernel) if kernel.definition().is_some())
    }

    pub fn views(&self) -> impl Iterator<Item = &View> + Clone {
        self.fields.iter().filter_map(Field::view)
    }

    pub fn reads(&self) -> impl Iterator<Item = &View> + Clone {
        self.fields.iter().filter(|field| matches!(field, Field::Read(_))).filter_map(Field::view)
    }

    pub fn writes(&self) -> impl Iterator<Item = &View> + Clone {
        self.fields
            .iter()
            .filter(|field| matches!(field, Field::Written(_)))
            .filter_map(Field::view)
    }

    pub fn label(&self) -> Arc<Label> {
        let views =
            self.reads().map(|view| (view, false)).chain(self.writes().map(|view| (view, true)));
        Label::new(
            self.name(),
            self.op(),
            views.map(|(view, is_written)| (&view.layout.shape[..], view.dtype, is_written)),
        )
    }
}

//! One piece of a recorded function's work, which names memory without having it.

use smallvec::SmallVec;

#[cfg(feature = "wgpu")]
use super::argument::Argument;
use super::check::Check;
use super::node::Kernel;
use super::timing::Label;
use super::value::Scalar;
use crate::abi::{Context, Location, TensorView};
use crate::bridge::Op;
use crate::error::bail;
use crate::tensor::TensorRef;
use crate::tensor::layout::Layout;
use crate::{DType, Device, Result, backend};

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
    /// That memory holds the view's elements for as long as the result is used.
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

    pub fn label(&self) -> Label {
        Label::new(self.name(), self.reads().map(|view| &view.layout.shape[..]))
    }
}

/// A kernel's step on memory that exists, in the form that crosses to C++. It points into the step.
pub(crate) struct Bound {
    kernel: Kernel,
    words: Box<[u64]>,
    _views: Box<[TensorView]>,
    /// Where each field's memory starts.
    #[cfg_attr(not(feature = "wgpu"), allow(dead_code, reason = "only a shader needs it"))]
    starts: SmallVec<[Location; 4]>,
}

// SAFETY: its pointers are only read, and lead to its own views and to a step, which never changes.
unsafe impl Send for Bound {}

impl Bound {
    /// `start_of` gives the place of each memory. `None` unless the step is a kernel's.
    pub fn new(step: &Step, start_of: impl Fn(usize) -> Location) -> Option<Self> {
        let Action::Kernel(kernel) = step.action else { return None };
        let start =
            |field: &Field| field.view().map_or(Location::NULL, |view| start_of(view.memory));
        let starts: SmallVec<_> = step.fields.iter().map(start).collect();
        let views = step.fields.iter().zip(&starts).map(|(field, &start)| match field {
            Field::Read(view) | Field::Written(view) => {
                // SAFETY: nothing is read before `run`, whose caller vouches for the memory.
                unsafe { view.at(start, step.device) }.for_kernel()
            }
            Field::Scalar(Scalar { bits, dtype }) => TensorView::scalar(bits, *dtype),
            Field::Bits(bits) => TensorView::scalar(bits, DType::UInt64),
        });
        let views: Box<[_]> = views.collect();
        let words = step.fields.iter().zip(&views).map(|(field, view)| match field {
            Field::Bits(bits) => *bits,
            _ => std::ptr::from_ref(view).expose_provenance() as u64,
        });
        Some(Self { kernel, words: words.collect(), _views: views, starts })
    }

    pub fn image(&self) -> &'static [u8] {
        self.kernel.image()
    }

    /// Whether the back end wants this step of a fused family.
    ///
    /// # Safety
    ///
    /// The step that this was made from still exists, and is as its family requires.
    pub unsafe fn is_worth_fusing(&self, context: &Context) -> Result<bool> {
        // SAFETY: the caller's promise.
        unsafe { backend::fuses(context, &self.kernel.raw(&self.words)) }
    }

    /// Runs the kernel.
    ///
    /// # Safety
    ///
    /// `step` is the one that this was made from, and is as its kernel requires. The memories are still
    /// there, hold its views, and are ready for the context's stream.
    #[inline]
    #[cfg_attr(not(feature = "wgpu"), allow(unused_variables))]
    pub unsafe fn run(&self, step: &Step, context: &Context) -> Result<()> {
        #[cfg(feature = "wgpu")]
        if let Kernel::Shader(op) = self.kernel {
            let arguments =
                step.fields.iter().zip(&self.starts).map(|(field, &start)| match field {
                    Field::Read(view) | Field::Written(view) => {
                        // SAFETY: the caller's promise.
                        Argument::Array(unsafe { view.at(start, step.device) })
                    }
                    Field::Scalar(Scalar { bits, .. }) | Field::Bits(bits) => Argument::Bits(*bits),
                });
            return super::shader::run(step.device, op, &Vec::from_iter(arguments));
        }
        // SAFETY: the caller's promise.
        if unsafe { backend::run(context, &[self.kernel.raw(&self.words)]) }?.is_some() {
            bail!(Unavailable, "{} has no kernel for it", context.device());
        }
        Ok(())
    }
}

//! Writing down what this thread's ops do, for a recorded function.

use std::cell::RefCell;
use std::collections::HashMap;

use super::builder::Graph;
use super::check::Check;
use super::node::{self, Kernel, Slot};
use super::step::{Action, Field, Step, View};
use super::value::{Scalar, Source, Value};
use crate::abi::definition::Kind;
use crate::bridge::Op;
use crate::error::bail;
use crate::runtime::{Observer, unrecorded};
use crate::tensor::layout::Layout;
use crate::tensor::{Hold, Watch};
use crate::{Device, Error, Result, Tensor};

/// One storage that the function uses.
pub(crate) struct Memory {
    pub device: Device,
    pub origin: Origin,
}

pub(crate) enum Origin {
    /// The function made it, or got it as an argument.
    Temporary { bytes: usize, watch: Watch },
    /// It existed before the call, or is another library's.
    Held(Hold),
    /// Our own copy of values that the function gave from the host. Nothing writes it.
    Constant(Hold),
}

impl Memory {
    /// The tensor that owns it, unless it is a temporary.
    pub fn tensor(&self) -> Option<&Tensor> {
        match &self.origin {
            Origin::Held(hold) | Origin::Constant(hold) => Some(hold.tensor()),
            Origin::Temporary { .. } => None,
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.tensor().is_none()
    }
}

/// What one call of a function did.
#[derive(Default)]
pub(crate) struct Trace {
    /// The arguments come first.
    pub memories: Vec<Memory>,
    pub steps: Vec<Step>,
    /// The first error of a kernel or a check.
    pub failure: Option<Error>,
    /// The position of each storage among the memories, by its identity.
    known: HashMap<usize, usize>,
}

thread_local! {
    static TRACE: RefCell<Trace> = RefCell::default();
}

/// Calls `function`, whose arguments are whole new tensors, and gives what its ops did on this thread.
/// No other trace is being made there.
pub(crate) fn of<T>(arguments: &[Tensor], function: impl FnOnce() -> T) -> (T, Trace) {
    struct Stop;

    impl Drop for Stop {
        fn drop(&mut self) {
            Observer::Recorder.set_active(false);
            drop(TRACE.take());
        }
    }

    let _stop = Stop;
    Observer::Recorder.set_active(true);
    arguments.iter().for_each(born);
    (function(), TRACE.take())
}

/// Notes a new allocation, of which `tensor` is the whole.
#[inline]
pub(super) fn born(tensor: &Tensor) {
    if Observer::Recorder.is_active() {
        TRACE.with_borrow_mut(|trace| trace.add_temporary(tensor));
    }
}

/// Notes a whole new host tensor that no op has filled, and gives it back.
#[inline]
pub(crate) fn constant(tensor: Tensor) -> Result<Tensor> {
    if Observer::Recorder.is_active() {
        let copy = unrecorded(|| {
            super::eager(None, |graph| {
                let (x, out) =
                    (graph.input(&tensor)?, graph.output(tensor.shape(), tensor.dtype())?);
                // SAFETY: both have one shape and dtype.
                unsafe { graph.push(Op::Copy, node::Copy { x, out }) };
                Ok(out)
            })
        })?;
        TRACE.with_borrow_mut(|trace| trace.add_constant(&copy, &tensor));
    }
    Ok(tensor)
}

/// Has `add` write down some work, whose outcome this gives back.
#[inline]
pub(super) fn note(outcome: Result<()>, add: impl FnOnce(&mut Trace)) -> Result<()> {
    if Observer::Recorder.is_active() {
        TRACE.with_borrow_mut(|trace| match &outcome {
            Ok(()) => add(trace),
            Err(error) => {
                _ = trace.failure.get_or_insert(Error::new(error.kind(), error.to_string()))
            }
        });
    }
    outcome
}

pub(super) fn check_can_record(kernel: Kernel) -> Result<()> {
    let mut operands = kernel.definition().into_iter().flat_map(|op| op.operands());
    if Observer::Recorder.is_active()
        && let Some((name, _)) = operands.find(|(_, kind)| *kind == Kind::Rust)
    {
        bail!(
            InvalidArgument,
            "it cannot be recorded, since {name} is a Rust value that lasts for one call"
        );
    }
    Ok(())
}

impl Trace {
    fn add(&mut self, tensor: &Tensor, origin: Origin) -> usize {
        self.known.insert(tensor.storage_identity(), self.memories.len());
        self.memories.push(Memory { device: tensor.device(), origin });
        self.memories.len() - 1
    }

    fn add_temporary(&mut self, tensor: &Tensor) {
        self.add(tensor, Origin::Temporary { bytes: tensor.nbytes(), watch: tensor.watch() });
    }

    /// The function may write `tensor`, so each call copies the values anew.
    fn add_constant(&mut self, values: &Tensor, tensor: &Tensor) {
        self.add(values, Origin::Constant(values.hold()));
        self.add_temporary(tensor);
        if tensor.numel() > 0 {
            let fields =
                vec![Field::Read(self.view_of(values)), Field::Written(self.view_of(tensor))];
            let action = Action::Kernel(Kernel::Builtin(Op::Copy));
            self.steps.push(Step { action, device: Device::CPU, fields });
        }
    }

    /// A storage that the trace has not met is held from now on.
    pub fn view_of(&mut self, tensor: &Tensor) -> View {
        let known = self.known.get(&tensor.storage_identity()).copied();
        let memory = known.unwrap_or_else(|| self.add(tensor, Origin::Held(tensor.hold())));
        View { memory, layout: tensor.layout().clone(), dtype: tensor.dtype() }
    }

    /// A contiguous tensor's elements, so that steps on different shapes of them are equal.
    fn vector_of(&mut self, tensor: &Tensor) -> View {
        let layout =
            Layout { offset: tensor.layout().offset, ..Layout::row_major(&[tensor.numel()]) };
        View { layout, ..self.view_of(tensor) }
    }

    fn field_of(&mut self, graph: &Graph<'_>, value: Value, field: fn(View) -> Field) -> Field {
        let (values, dtype) = (&graph.values, graph.dtype(value));
        let mut whole_of = |at: usize| {
            let tensor = values.tensor(&values.entries[at]);
            self.view_of(
                tensor.expect("nothing is lent without a tensor while a function is recorded"),
            )
        };
        match values.entries[value.0].source {
            Source::Scalar(bits) => Field::Scalar(Scalar { bits, dtype }),
            Source::Part { whole, layout } => {
                let (whole, mut layout) =
                    (whole_of(whole as usize), values.layouts[layout as usize].clone());
                // A part's elements are no larger than the whole's.
                layout.offset +=
                    whole.layout.offset * (whole.dtype.itemsize() / dtype.itemsize()) as isize;
                field(View { layout, dtype, ..whole })
            }
            _ => field(whole_of(value.0)),
        }
    }

    pub(super) fn add_node(&mut self, graph: &Graph<'_>, kernel: Kernel, slots: &[Slot]) {
        let fields = slots.iter().map(|slot| match *slot {
            Slot::Read(value) => self.field_of(graph, value, Field::Read),
            Slot::Written(value) => self.field_of(graph, value, Field::Written),
            Slot::Bits(bits) => Field::Bits(bits),
        });
        let fields = fields.collect();
        self.steps.push(Step { action: Action::Kernel(kernel), device: graph.device(), fields });
    }

    pub(super) fn add_transfer(&mut self, from: &Tensor, to: &Tensor) {
        let device = if from.device() == Device::CPU { to.device() } else { from.device() };
        let fields = vec![Field::Read(self.vector_of(from)), Field::Written(self.vector_of(to))];
        self.steps.push(Step { action: Action::Transfer, device, fields });
    }

    pub(super) fn add_check(&mut self, check: Check, values: &Tensor) {
        let fields = vec![Field::Read(self.vector_of(values))];
        self.steps.push(Step { action: Action::Check(check), device: Device::CPU, fields });
    }
}

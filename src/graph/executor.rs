//! Running a graph.

use std::ops::Range;

use smallvec::SmallVec;

use super::builder::Graph;
#[cfg(feature = "wgpu")]
use super::node::Kernel;
use super::node::Slot;
use super::queue::Queue;
use super::timing::{self, Label};
use super::trace;
use super::value::{Source, Values};
use crate::abi::{Context, TensorView};
use crate::bridge::RawNode;
use crate::error::bail;
use crate::runtime::Observer;
use crate::tensor::layout::Tuple;
use crate::{Device, Error, ErrorKind, Result, backend};

/// The cause of the error for a node that a back end refuses.
#[derive(Debug, thiserror::Error)]
#[error("the back end has no kernel for the node")]
struct Unsupported;

#[cfg(feature = "cli")]
pub(crate) fn is_unsupported(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|cause| cause.is::<Unsupported>())
}

/// Allocates the graph's tensors, and runs its nodes. On a GPU it does not wait for them.
pub(crate) fn execute(graph: &mut Graph<'_>) -> Result<()> {
    check_overlap(graph)?;
    let device = graph.device();
    let opened;
    let queue = match device {
        Device::CPU => &Queue::HOST,
        _ => {
            opened = Queue::open(device, graph.arguments())?;
            &opened
        }
    };
    allocate(&mut graph.values, queue)?;
    let (graph, values) = (&*graph, &graph.values);
    if graph.nodes.is_empty() {
        return Ok(());
    }
    let tensors =
        values.entries.iter().filter_map(|entry| Some((values.tensor(entry)?, entry.is_written)));
    queue.in_order(tensors, || match Observer::is_any_active() {
        false => run_nodes(graph, queue, 0..graph.nodes.len()),
        true => run_observed(graph, queue),
    })
}

/// Runs the nodes one at a time, for the recorder and the profiler to see.
#[cold]
fn run_observed(graph: &Graph<'_>, queue: &Queue) -> Result<()> {
    for (at, node) in graph.nodes.iter().enumerate() {
        let slots = graph.slots_of(at);
        trace::check_can_record(node.kernel)?;
        let label = || {
            let tensors = |is_written| {
                let alike =
                    slots.iter().filter(move |slot| matches!(slot, Slot::Written(_)) == is_written);
                let values =
                    alike.filter_map(|slot| slot.value()).filter(|&value| !graph.is_scalar(value));
                values.map(move |value| (graph.shape(value), graph.dtype(value), is_written))
            };
            Label::new(
                node.kernel.name(),
                node.kernel.builtin(),
                tensors(false).chain(tensors(true)),
            )
        };
        let ran = timing::measure(queue, label, || run_nodes(graph, queue, at..at + 1));
        trace::note(ran, |trace| trace.add_node(graph, node.kernel, slots))?;
    }
    Ok(())
}

#[inline]
fn run_nodes(graph: &Graph<'_>, queue: &Queue, nodes: Range<usize>) -> Result<()> {
    // A custom op's graph has one node.
    match graph.nodes[nodes.start].kernel {
        #[cfg(feature = "wgpu")]
        Kernel::Shader(op) => super::shader::run_node(graph, op),
        kernel => queue.with_context(kernel.image(), |context| run_list(context, graph, nodes)),
    }
}

/// Makes the tensors that do not exist on the device yet.
#[inline]
fn allocate(values: &mut Values<'_>, queue: &Queue) -> Result<()> {
    for at in 0..values.entries.len() {
        let entry = &values.entries[at];
        let tensor = match entry.source {
            Source::New { .. } => queue.allocate(values.shape(entry), entry.dtype)?,
            Source::Upload(_) if let Some(host) = values.tensor(entry) => queue.upload(host)?,
            _ => continue,
        };
        values.entries[at].source = Source::Held(values.hold(tensor));
    }
    Ok(())
}

/// Fails if writing the caller's output would change an input before it has been read.
#[inline]
fn check_overlap(graph: &Graph<'_>) -> Result<()> {
    let Some(out) = graph.out else { return Ok(()) };
    for entry in graph.values.entries.iter().filter(|entry| !entry.is_written) {
        let Source::Given(tensor) = entry.source else { continue };
        if tensor.storage().is_apart_from(out.storage()) {
            continue;
        }
        let (input, written) = (tensor.view(), out.view());
        if !(graph.in_place && input.coincides_with(written)) && input.overlaps(written) {
            // Memory that its lender has freed may since have gone to the other tensor.
            tensor.storage().check_present().and(out.storage().check_present())?;
            let shape = Tuple(input.shape());
            bail!(
                InvalidArgument,
                "out overlaps the input of shape {shape}, which it would overwrite too early"
            );
        }
    }
    Ok(())
}

/// Hands some of the graph's nodes to the back end as one list.
#[inline]
fn run_list(context: &Context, graph: &Graph<'_>, nodes: Range<usize>) -> Result<()> {
    let (values, device) = (&graph.values, context.device());
    let mut views = SmallVec::<[TensorView; 12]>::new();
    for entry in &values.entries {
        views.push(values.for_kernel(entry, device));
    }
    let (views, mut words) = (&views[..], SmallVec::<[u64; 24]>::from_buf([0; _]));
    if graph.slots.len() > words.len() {
        words.resize(graph.slots.len(), 0);
    }
    for (word, slot) in words.iter_mut().zip(&graph.slots) {
        *word = match *slot {
            Slot::Bits(bits) => bits,
            Slot::Read(value) | Slot::Written(value) => {
                std::ptr::from_ref(&views[value.0]).expose_provenance() as u64
            }
        };
    }
    let mut list = SmallVec::<[RawNode; 4]>::new();
    for node in &graph.nodes[nodes.clone()] {
        list.push(node.kernel.raw(&words[node.first_slot..]));
    }
    // SAFETY: whoever pushed each node has vouched for it, and its words and views outlive the call.
    match unsafe { backend::run(context, &list) }? {
        None => Ok(()),
        Some(refused) => Err(refusal(device, values, graph.slots_of(nodes.start + refused))),
    }
}

#[cold]
fn refusal(device: Device, values: &Values<'_>, slots: &[Slot]) -> Error {
    let mut entries = slots.iter().filter_map(|slot| Some(&values.entries[slot.value()?.0]));
    let first = entries.find(|entry| !matches!(entry.source, Source::Scalar(_)));
    let on = first.map(|entry| format!(" on {}", entry.dtype)).unwrap_or_default();
    let message = format!("{device} has no kernel for it{on}; move the tensors with to");
    Error::new(ErrorKind::Unavailable, message).caused_by(Unsupported)
}

//! Running a graph.

use smallvec::SmallVec;

use super::builder::Graph;
use super::node::{Kernel, Slot};
use super::queue::Queue;
use super::value::{Source, Values};
use crate::abi::{Context, TensorView};
use crate::bridge::{Op, RawNode};
use crate::error::bail;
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
            opened = Queue::open(device, graph.arguments(), graph.waits)?;
            &opened
        }
    };
    allocate(&mut graph.values, queue)?;
    let (graph, values) = (&*graph, &graph.values);
    // A custom op's graph has one node.
    let Some(kernel) = graph.nodes.first().map(|node| node.kernel) else { return Ok(()) };
    let tensors =
        values.entries.iter().filter_map(|entry| Some((values.tensor(entry)?, entry.is_written)));
    queue.in_order(tensors, || {
        let image = match kernel {
            Kernel::Builtin(_) => &[],
            Kernel::Body(_, image) => image,
            #[cfg(feature = "wgpu")]
            Kernel::Shader(op) => return super::shader::run(device, op, values, &graph.slots),
        };
        queue.with_context(image, |context| run_list(context, graph))
    })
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

/// Hands the graph's nodes to the back end as one list.
#[inline]
fn run_list(context: &Context, graph: &Graph<'_>) -> Result<()> {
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
    for node in &graph.nodes {
        let (op, body) = match node.kernel {
            Kernel::Builtin(op) => (op, 0),
            Kernel::Body(body, _) => (Op::Copy, body.function as usize),
            #[cfg(feature = "wgpu")]
            Kernel::Shader(_) => bail!(Kernel, "a shader must be alone in its graph"),
        };
        list.push(RawNode { words: words[node.first_slot..].as_ptr(), body, op });
    }
    // SAFETY: whoever pushed each node has vouched for it, and its words and views outlive the call.
    match unsafe { backend::run(context, &list) }? {
        None => Ok(()),
        Some(refused) => Err(refusal(device, values, graph.slots_of(refused))),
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

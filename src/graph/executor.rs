//! Running a graph.

use smallvec::SmallVec;

use super::builder::Graph;
use super::node::{Kernel, Node, RustBody, Slot};
use super::queue::Queue;
use super::value::{Entry, Source};
use crate::bridge::{Context, Location, Op, RawNode, TensorView};
use crate::error::bail;
use crate::tensor::layout::Tuple;
use crate::{Device, Error, ErrorKind, Result, backend, runtime};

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
    let queue = match device {
        Device::CPU => Queue::HOST,
        _ => Queue::open(device, graph.arguments(), graph.waits)?,
    };
    for entry in graph.entries.iter_mut() {
        let tensor = match &mut entry.source {
            // SAFETY: the layout of a new entry is contiguous, and for its dtype.
            Source::New(layout) => unsafe { queue.allocate(std::mem::take(layout), entry.dtype) }?,
            Source::Upload(host) => queue.upload(host)?,
            _ => continue,
        };
        entry.source = Source::Held(tensor);
    }
    let (entries, nodes) = (&graph.entries[..], &graph.nodes[..]);
    let Some(last) = nodes.last() else { return Ok(()) };
    // A custom op has one node, which comes after any copies of its inputs.
    let image = match last.kernel {
        Kernel::Builtin(_) => &[],
        Kernel::Cpp(_, image) | Kernel::Rust(_, image) => image,
    };
    let tensors = entries.iter().filter_map(|entry| Some((entry.tensor()?, entry.is_written)));
    queue.in_order(tensors, || {
        queue.with_context(image, |context| match last.kernel {
            Kernel::Rust(body, _) => {
                if let [copies @ .., _] = nodes
                    && !copies.is_empty()
                {
                    run_list(context, entries, copies)?;
                }
                run_rust(context, entries, body, last)
            }
            _ => run_list(context, entries, nodes),
        })
    })
}

/// Fails if writing the caller's output would change an input before it has been read.
#[inline]
fn check_overlap(graph: &Graph<'_>) -> Result<()> {
    let Some(out) = graph.out else { return Ok(()) };
    let written = out.view();
    for entry in graph.entries.iter().filter(|entry| !entry.is_written) {
        let Source::Given(input) = entry.source else { continue };
        if !(graph.in_place && input.coincides_with(written)) && input.overlaps(written) {
            // Memory that its lender has freed may since have gone to the other tensor.
            for tensor in input.tensor().into_iter().chain([out]) {
                tensor.storage().check_present()?;
            }
            let shape = Tuple(input.shape());
            bail!(
                InvalidArgument,
                "out overlaps the input of shape {shape}, which it would overwrite too early"
            );
        }
    }
    Ok(())
}

/// An entry's form for C++, once every tensor has been allocated.
#[inline]
fn view_for_kernel(entries: &[Entry<'_>], entry: &Entry<'_>, device: Device) -> TensorView {
    let location_of =
        |entry: &Entry<'_>| entry.view().map_or(Location::EMPTY, |view| view.location);
    let (location, layout) = match &entry.source {
        Source::Scalar(bits) => return TensorView::scalar(bits, entry.dtype),
        Source::Given(view) => (view.location, view.layout),
        Source::Held(tensor) => (tensor.location(), tensor.layout()),
        Source::Part { whole, layout } => {
            let offset = layout.offset * entry.dtype.itemsize() as isize;
            (location_of(&entries[whole.0]).moved_by(offset), layout)
        }
        Source::New(_) | Source::Upload(_) => unreachable!("execute has replaced these"),
    };
    TensorView::new(location, &layout.shape, &layout.strides, entry.dtype, device)
}

/// Hands nodes whose kernels are C++ to the back end, as one list.
#[inline]
fn run_list(context: &Context, entries: &[Entry<'_>], nodes: &[Node<'_>]) -> Result<()> {
    let mut views = SmallVec::<[TensorView; 8]>::new();
    for entry in entries {
        views.push(view_for_kernel(entries, entry, context.device()));
    }
    let (views, mut words) = (&views[..], SmallVec::<[u64; 16]>::new());
    for node in nodes {
        for slot in &node.slots {
            words.push(match *slot {
                Slot::Bits(bits) => bits,
                Slot::Read(value) | Slot::Written(value) => {
                    std::ptr::from_ref(&views[value.0]).expose_provenance() as u64
                }
            });
        }
    }
    let (mut list, mut words) = (SmallVec::<[RawNode; 4]>::new(), &words[..]);
    for node in nodes {
        let (op, body) = match node.kernel {
            Kernel::Builtin(op) => (op, 0),
            Kernel::Cpp(body, _) => (Op::Copy, body),
            Kernel::Rust(..) => bail!(Kernel, "a Rust body must be the last of its graph"),
        };
        list.push(RawNode { words: words.as_ptr(), body, op });
        words = &words[node.slots.len()..];
    }
    // SAFETY: whoever pushed each node has vouched for it, and its words and views outlive the call.
    match unsafe { backend::run(context, &list) }? {
        None => Ok(()),
        Some(refused) => Err(refusal(context.device(), entries, &nodes[refused])),
    }
}

#[cold]
fn refusal(device: Device, entries: &[Entry<'_>], node: &Node<'_>) -> Error {
    let values = node.slots.iter().filter_map(|slot| slot.value()).map(|value| &entries[value.0]);
    let first = values.filter(|entry| entry.layout().is_some()).map(|entry| entry.dtype).next();
    let on = first.map(|dtype| format!(" on {dtype}")).unwrap_or_default();
    let message = format!("{device} has no kernel for it{on}; move the tensors with to");
    Error::new(ErrorKind::Unavailable, message).caused_by(Unsupported)
}

fn run_rust(
    context: &Context,
    entries: &[Entry<'_>],
    body: RustBody<'_>,
    node: &Node<'_>,
) -> Result<()> {
    let arrays = node.slots.iter().filter_map(|slot| entries[slot.value()?.0].view());
    runtime::within_device(context.device(), || {
        body(context, &SmallVec::<[_; 8]>::from_iter(arrays))
    })
}

//! Copies between devices.

use super::builder::Graph;
use super::executor::execute;
use super::queue::Queue;
use super::timing::{self, Label};
use super::trace;
use crate::runtime::Stream;
use crate::{Device, Result, Tensor, backend, bridge};

/// Copies from the host to an open device, or back, or to a peer of the tensor's own. It waits.
pub(crate) fn transfer(tensor: &Tensor, device: Device) -> Result<Tensor> {
    let mut graph = Graph::new(None);
    graph.on(tensor.device())?;
    let (source, target) =
        (Queue::waiting(tensor.device(), &[tensor])?, Queue::waiting(device, &[])?);
    let dense = match tensor.layout().is_contiguous() {
        true => tensor.clone(),
        false => {
            let input = graph.input(tensor)?;
            let copy = graph.dense(input, tensor.dtype())?;
            execute(&mut graph)?;
            graph.take_tensor(copy)?
        }
    };
    let out = target.allocate(tensor.shape(), tensor.dtype())?;
    if out.nbytes() > 0 {
        let queue = if source.device == Device::CPU { target } else { source };
        // SAFETY: both tensors are contiguous and of one size, `out` is new, and this waits.
        let copied = unsafe { copy_across(&queue, &dense, &out, true) };
        trace::note(copied, |trace| trace.add_transfer(&dense, &out))?;
    }
    Ok(out)
}

/// Copies on the queue of `from`, or of `to` if that is the only one on a GPU. Only an upload may not wait.
///
/// # Safety
///
/// Both are contiguous, and have the same bytes but not none. `to` is a whole allocation of ours, which
/// nothing else uses. Without a wait, `from` stays as it is until the queue's work is done.
pub(crate) unsafe fn copy_across(
    queue: &Queue,
    from: &Tensor,
    to: &Tensor,
    wait: bool,
) -> Result<()> {
    let (source, target, bytes) = (from.location(), to.location(), to.nbytes());
    let (device, stream) = (queue.device, queue.stream.handle());
    let used = [(from, false), (to, true)].into_iter();
    // SAFETY: the caller's promise.
    let copy = || unsafe {
        match (from.device(), to.device()) {
            (Device::CPU, _) => {
                backend::upload(device, target, source.address(), bytes, stream, wait)
            }
            (_, Device::CPU) => backend::download(device, target.address(), source, bytes, stream),
            (_, peer) => Ok(bridge::copy_to_peer(device, source, peer, target, bytes, stream)?),
        }
    };
    let label = || Label::new("to", None, [(from.shape(), from.dtype(), false)].into_iter());
    if let Some(streams) = to.storage().streams().filter(|_| to.device() != device) {
        // The copy waits for the peer's default stream, which must then follow all that has used `to`.
        streams.before_use(to.device(), Stream::DEFAULT, true)?;
    }
    let count = if from.device() == Device::CPU { 2 } else { 1 };
    queue.in_order(used.take(count), || timing::measure(queue, label, copy))
}

//! Copies between devices, for which the host waits.

use super::builder::Graph;
use super::executor::execute;
use super::queue::Queue;
use crate::{Device, Result, Tensor, backend, bridge};

/// The queue of a call that waits for `device`, which is open.
fn waiting_queue(device: Device, arguments: &[&Tensor]) -> Result<Queue> {
    match device {
        Device::CPU => Ok(Queue::HOST),
        _ => Queue::open(device, arguments.iter().copied(), true),
    }
}

/// Copies from the host to an open device, or back, or to a peer of the tensor's own.
pub(crate) fn transfer(tensor: &Tensor, device: Device) -> Result<Tensor> {
    let mut graph = Graph::new(None);
    graph.on(tensor.device())?;
    let (source, target) =
        (waiting_queue(tensor.device(), &[tensor])?, waiting_queue(device, &[])?);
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
    let (origin, to, from, bytes) =
        (tensor.device(), out.location(), dense.location(), out.nbytes());
    if bytes == 0 {
        return Ok(out);
    }
    let (read, written) = ((&dense, false), (&out, true));
    if origin == Device::CPU {
        target.in_order([read, written].into_iter(), || {
            // SAFETY: both tensors are contiguous and of this size, and `dense` is on the host.
            unsafe {
                backend::upload(device, to, from.address(), bytes, target.stream.handle(), true)
            }
        })?;
    } else {
        let stream = source.stream.handle();
        // SAFETY: both tensors are contiguous and of this size, and `out` is new.
        source.in_order([read].into_iter(), || unsafe {
            match device {
                Device::CPU => backend::download(origin, to.address(), from, bytes, stream),
                peer => Ok(bridge::copy_to_peer(origin, from, peer, to, bytes, stream)?),
            }
        })?;
    }
    Ok(out)
}

impl Graph<'_> {
    /// Fails if [`download`](Self::download) would be refused. An op calls this before any work of its
    /// own, which a capture would keep.
    pub fn check_can_download(&mut self, tensor: &Tensor) -> Result<()> {
        if tensor.device() != Device::CPU {
            self.on(tensor.device())?;
            waiting_queue(self.device(), &Vec::from_iter(self.arguments().chain([tensor])))?;
        }
        Ok(())
    }

    /// A tensor on the host, for an op whose work depends on its values. One that is on a GPU must be on
    /// the graph's. The copy waits, so it is refused if the arguments so far are in a capture.
    pub fn download(&mut self, tensor: &Tensor) -> Result<Tensor> {
        self.check_can_download(tensor)?;
        match tensor.device() {
            Device::CPU => Ok(tensor.clone()),
            _ => transfer(tensor, Device::CPU),
        }
    }
}

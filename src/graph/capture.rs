//! The memory of ops that are captured in a CUDA graph.
//!
//! A replay uses the same addresses again, long after the tensors may have been dropped. So the graph
//! holds every tensor that its ops use, and their results and scratch come from blocks of its own.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use crate::abi::Context;
use crate::runtime::{self, CaptureId, Stream, pending};
use crate::tensor::layout::Layout;
use crate::{DType, Device, Result, Tensor};

pub(super) struct Capture {
    device: Device,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// Bytes for results and scratch. A block that nothing else holds can serve a later op.
    blocks: Vec<Tensor>,
    others: Vec<Tensor>,
    /// The address of each storage in either list.
    storages: HashSet<usize>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tensor {
    /// Makes this thread's later ops follow the capture that the tensor's owner is making, if any.
    #[cfg(feature = "python")]
    pub(crate) fn join_capture(&self) -> Result<()> {
        let Some(streams) = self.storage().streams() else { return Ok(()) };
        Capture::join(self.device(), streams.writer()).map(drop)
    }
}

impl Capture {
    /// The capture that `stream` is making, if any. This thread's later ops follow it.
    pub fn join(device: Device, stream: Stream) -> Result<Option<Arc<Self>>> {
        static ALL: Mutex<Vec<(CaptureId, Weak<Capture>)>> = Mutex::new(Vec::new());
        let Some(id) = stream.capture(device)? else { return Ok(None) };
        let mut all = locked(&ALL);
        all.retain(|(_, capture)| capture.strong_count() > 0);
        let capture =
            match all.iter().find(|known| known.0 == id).and_then(|known| known.1.upgrade()) {
                Some(capture) => capture,
                None => {
                    let capture = Arc::new(Self { device, memory: Mutex::default() });
                    pending::hold_for_graph(device, stream, id, Box::new(Arc::clone(&capture)))?;
                    all.push((id, Arc::downgrade(&capture)));
                    capture
                }
            };
        stream.join_capture(device, id);
        Ok(Some(capture))
    }

    /// As [`Tensor::uninitialised`], in memory that lasts as long as the graph.
    pub fn allocate(&self, shape: &[usize], dtype: DType, stream: Stream) -> Result<Tensor> {
        let layout = Layout::contiguous(shape, dtype.itemsize())?;
        let bytes = layout.numel() * dtype.itemsize();
        let is_free = |block: &mut Tensor| {
            (bytes..=bytes.saturating_mul(2)).contains(&block.nbytes())
                && block.holds_storage_alone()
                && block.storage().streams().is_some_and(|streams| streams.is_only_on(stream))
        };
        for block in &mut locked(&self.memory).blocks {
            if is_free(block) {
                // SAFETY: the block is contiguous, and has at least the layout's bytes.
                return Ok(unsafe { block.reuse_as(layout, dtype) });
            }
        }
        // An allocation on the capturing stream would itself be recorded.
        let block = Tensor::uninitialised(shape, dtype, self.device, Stream::DEFAULT)?;
        if let Some(streams) = block.storage().streams() {
            streams.before_use(self.device, stream, true)?;
        }
        let mut memory = locked(&self.memory);
        memory.storages.insert(block.storage_identity());
        memory.blocks.push(block.clone());
        Ok(block)
    }

    /// As [`runtime::with_context`], with scratch memory that lasts as long as the graph.
    pub fn with_context<T>(
        self: &Arc<Self>,
        stream: Stream,
        image: &'static [u8],
        kernel: impl FnOnce(&Context) -> T,
    ) -> T {
        let capture = Arc::clone(self);
        let allocate = move |bytes| {
            capture.allocate(&[bytes], DType::UInt8, stream).map(|block| (block.location(), block))
        };
        runtime::with_scratch_from(allocate, self.device, stream, image, kernel)
    }

    /// Keeps the tensor's memory for as long as the graph lasts.
    pub fn hold(&self, tensor: &Tensor) {
        // torch keeps its own tensors' memory for a graph, as it does for its own ops.
        if tensor.device() == Device::CPU || tensor.storage().is_lent_in_stream_order() {
            return;
        }
        let mut memory = locked(&self.memory);
        if memory.storages.insert(tensor.storage_identity()) {
            memory.others.push(tensor.clone());
        }
    }
}

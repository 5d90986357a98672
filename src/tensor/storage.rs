//! The memory that tensors share.

use crate::Device;
use crate::runtime::{Buffer, Stream, Usage, pending};

enum Owner {
    Allocated(Buffer),
    Borrowed(pending::Owner),
}

/// Others may write this memory through DLPack, so nothing hands out a reference into it.
pub(crate) struct Storage {
    data: *mut u8,
    device: Device,
    read_only: bool,
    /// Whether it was borrowed as an argument of one call, which then runs on its owner's stream.
    sets_stream: bool,
    /// Absent on the CPU, whose work is done when an op returns.
    usage: Option<Box<Usage>>,
    /// Absent only while it is dropped.
    owner: Option<Owner>,
}

// SAFETY: the owner is `Send` and keeps the memory valid on every thread.
unsafe impl Send for Storage {}
// SAFETY: safe Rust writes only through a `&mut Tensor` that alone holds the storage.
unsafe impl Sync for Storage {}

/// How borrowed memory may be used.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    pub read_only: bool,
    /// The stream on which its owner works on it.
    pub stream: Stream,
    /// Whether an op that takes it runs on that stream.
    pub sets_stream: bool,
}

impl Storage {
    #[inline]
    fn new(data: *mut u8, device: Device, terms: Terms, owner: Owner) -> Self {
        let lent = matches!(owner, Owner::Borrowed(_));
        let usage = (device != Device::CPU).then(|| Box::new(Usage::new(terms.stream, lent)));
        let Terms { read_only, sets_stream, .. } = terms;
        Self { data, device, read_only, sets_stream, usage, owner: Some(owner) }
    }

    #[inline]
    pub fn allocated(buffer: Buffer, device: Device, stream: Stream) -> Self {
        Self::new(
            buffer.data(),
            device,
            Terms { stream, ..Terms::default() },
            Owner::Allocated(buffer),
        )
    }

    /// Memory at `data` that stays valid until `owner` is dropped.
    #[inline]
    pub fn borrowed(
        data: *mut u8,
        device: Device,
        terms: Terms,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        Self::new(data, device, terms, Owner::Borrowed(Box::new(owner)))
    }

    /// Likewise, for writable memory of the host.
    #[inline]
    pub fn on_host(data: *mut u8, owner: impl Send + Sync + 'static) -> Self {
        Self::borrowed(data, Device::CPU, Terms::default(), owner)
    }

    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.data
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    #[inline]
    pub fn sets_stream(&self) -> bool {
        self.sets_stream
    }

    #[inline]
    pub fn usage(&self) -> Option<&Usage> {
        self.usage.as_deref()
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let Some(usage) = &mut self.usage else { return };
        match (self.owner.take(), usage.finish(self.device)) {
            (Some(Owner::Allocated(buffer)), Ok(stream)) => buffer.release_on(stream),
            (Some(Owner::Borrowed(owner)), stream) => pending::keep(self.device, stream, owner),
            // The device has failed, or this is a forked child.
            (owner, _) => std::mem::forget(owner),
        }
    }
}

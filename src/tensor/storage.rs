//! The memory that tensors share.

use std::any::Any;

use crate::runtime::pending::{self, Owner};
use crate::runtime::{Buffer, Stream, Usage};
use crate::{Device, Result};

/// Something that must hear of each write to borrowed memory, as torch's autograd must.
pub(crate) trait Watcher: Any + Send + Sync {
    fn before_write(&self) -> Result<()>;
}

/// Whether memory may be written.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Access {
    #[default]
    Writable,
    /// Its owner flagged it so, and it goes only to consumers that can be told the same.
    ReadOnly,
    /// Its owner never changes its arrays, but lent it without a flag, and takes it back that way.
    #[cfg_attr(not(feature = "python"), allow(dead_code))]
    Immutable,
}

/// Others may write this memory through DLPack, so nothing hands out a reference into it.
pub(crate) struct Storage {
    data: *mut u8,
    device: Device,
    access: Access,
    watcher: Option<Box<dyn Watcher>>,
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
#[derive(Default)]
pub(crate) struct Terms {
    pub access: Access,
    pub watcher: Option<Box<dyn Watcher>>,
    /// The stream on which its owner works on it.
    pub stream: Stream,
    /// Whether an op that takes it runs on that stream.
    pub sets_stream: bool,
    /// Whether its owner, once it has the memory back, reuses it only on that stream.
    pub stream_ordered: bool,
}

impl Storage {
    #[inline]
    fn new(data: *mut u8, device: Device, terms: Terms, owner: Owner) -> Self {
        let lent = !matches!(owner, Owner::Allocated(_));
        let usage = (device != Device::CPU).then(|| Box::new(Usage::new(terms.stream, lent)));
        let Terms { access, watcher, sets_stream, .. } = terms;
        Self { data, device, access, watcher, sets_stream, usage, owner: Some(owner) }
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
        let kind = if terms.stream_ordered { Owner::StreamOrdered } else { Owner::Borrowed };
        Self::new(data, device, terms, kind(Box::new(owner)))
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
    pub fn access(&self) -> Access {
        self.access
    }

    #[inline]
    pub fn watcher(&self) -> Option<&dyn Watcher> {
        self.watcher.as_deref()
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
        if let Some(usage) = self.usage.take()
            && let Some(owner) = self.owner.take()
        {
            pending::release(self.device, usage, owner);
        }
    }
}

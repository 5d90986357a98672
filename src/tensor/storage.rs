//! The memory that tensors share.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::holders::HoldCount;
use crate::abi::Location;
use crate::error::bail;
use crate::runtime::pending::{self, Owner};
use crate::runtime::{Buffer, Stream, StreamUse};
use crate::{Device, Result};

/// What the lender of borrowed memory needs beyond DLPack, as torch does.
pub(crate) trait Watcher: Any + Send + Sync {
    /// Fails if the lender has taken the memory back.
    fn check_present(&self) -> Result<()>;

    fn before_write(&self) -> Result<()>;
}

/// Whether memory may be written.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Access {
    #[default]
    Writable,
    /// Its owner set DLPack's read-only flag. We export it only in the form that has that flag.
    ReadOnly,
    /// Its owner, such as JAX, treats arrays as immutable but sets no flag. We never write it, and
    /// still export it in the legacy form, which is the only one that such an owner takes back.
    /// A broadcast tensor is exported on the same terms.
    Immutable,
}

/// The count of slices for memory that another library or Python has had, and may write.
const EXPOSED: usize = usize::MAX;

/// Threads may share it, because safe Rust writes only through a `&mut Tensor` that alone holds it.
/// Others may write it once it is exposed, so only [`pin`](Self::pin) allows a reference into it.
pub(crate) struct Storage {
    location: Location,
    device: Device,
    access: Access,
    watcher: Option<Box<dyn Watcher>>,
    /// Whether it was borrowed as an argument of one call, which then runs on its owner's stream.
    sets_stream: bool,
    /// Absent on the CPU, whose work is done when an op returns.
    streams: Option<Box<StreamUse>>,
    /// How many slices of it are alive, or [`EXPOSED`].
    slices: AtomicUsize,
    pub(super) holds: HoldCount,
    /// Absent only while it is dropped.
    owner: Option<Owner>,
}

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
    fn new(location: Location, device: Device, terms: Terms, owner: Owner) -> Self {
        let Terms { access, watcher, stream, sets_stream, .. } = terms;
        let borrowed = !matches!(owner, Owner::Allocated(_));
        let streams = (device != Device::CPU).then(|| Box::new(StreamUse::new(stream, borrowed)));
        let slices = AtomicUsize::new(if borrowed { EXPOSED } else { 0 });
        let (holds, owner) = (HoldCount::default(), Some(owner));
        Self { location, device, access, watcher, sets_stream, streams, slices, holds, owner }
    }

    #[inline]
    pub fn allocated(buffer: Buffer, device: Device, stream: Stream) -> Self {
        let terms = Terms { stream, ..Terms::default() };
        Self::new(buffer.location(), device, terms, Owner::Allocated(buffer))
    }

    /// Memory at `location` that stays valid until `owner` is dropped.
    #[inline]
    pub fn borrowed(
        location: Location,
        device: Device,
        terms: Terms,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        let kind = if terms.stream_ordered { Owner::StreamOrdered } else { Owner::Borrowed };
        Self::new(location, device, terms, kind(Box::new(owner)))
    }

    /// Writable host memory at `data` that is ours alone, and stays valid until `owner` is dropped.
    #[inline]
    pub fn on_host(data: *mut u8, owner: impl Send + Sync + 'static) -> Self {
        let mut storage = Self::borrowed(Location::at(data), Device::CPU, Terms::default(), owner);
        *storage.slices.get_mut() = 0;
        storage
    }

    /// Whether the two are different allocations of ours, which cannot overlap as borrowed memory may.
    #[inline]
    pub fn is_apart_from(&self, other: &Self) -> bool {
        let is_allocated = |storage: &Self| matches!(storage.owner, Some(Owner::Allocated(_)));
        is_allocated(self) && is_allocated(other) && !std::ptr::eq(self, other)
    }

    /// Notes that code outside Rust is about to get the memory, and may write it from now on.
    pub fn expose(&self) -> Result<()> {
        match self.slices.compare_exchange(0, EXPOSED, Ordering::AcqRel, Ordering::Acquire) {
            Ok(_) | Err(EXPOSED) => Ok(()),
            Err(_) => {
                bail!(Exchange, "the tensor's elements are borrowed by as_slice; drop that first")
            }
        }
    }

    /// Keeps the memory from being exposed while the result is alive. `None` if it already is.
    pub fn pin(&self) -> Option<Pin<'_>> {
        let add = |count: usize| count.checked_add(1).filter(|&count| count != EXPOSED);
        self.slices.fetch_update(Ordering::AcqRel, Ordering::Acquire, add).ok().map(|_| Pin(self))
    }

    #[inline]
    pub fn location(&self) -> Location {
        self.location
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

    /// Fails if the memory's lender has taken it back. This comes before any use of the elements.
    #[inline]
    pub fn check_present(&self) -> Result<()> {
        self.watcher().map_or(Ok(()), Watcher::check_present)
    }

    #[inline]
    pub fn sets_stream(&self) -> bool {
        self.sets_stream
    }

    /// Whether it is an argument of one call, whose owner reuses it only in its stream's order.
    pub fn is_lent_in_stream_order(&self) -> bool {
        self.sets_stream && matches!(self.owner, Some(Owner::StreamOrdered(_)))
    }

    #[inline]
    pub fn streams(&self) -> Option<&StreamUse> {
        self.streams.as_deref()
    }
}

pub(crate) struct Pin<'a>(&'a Storage);

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.0.slices.fetch_sub(1, Ordering::Release);
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Some(streams) = self.streams.take()
            && let Some(owner) = self.owner.take()
        {
            pending::release(self.device, streams, owner);
        }
    }
}

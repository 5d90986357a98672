//! Who holds a tensor's storage. A recording's holds keep it alive, and do not stop its owner's writes.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, Weak};

use super::{Node, Source, Tensor};

/// The number of a storage's [`Hold`]s in the low half, and of all changes to that in the high half.
#[derive(Default)]
pub(super) struct HoldCount(AtomicU64);

const CHANGE: u64 = 1 << 32;

/// Keeps a storage for a recording. Its kernels treat the memory as they do another library's, which may
/// be written at any time.
pub(crate) struct Hold(Tensor);

impl Hold {
    /// The tensor that owns the storage.
    pub fn tensor(&self) -> &Tensor {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.storage().holds.0.fetch_add(CHANGE - 1, SeqCst);
    }
}

/// Tells whether a storage still exists, and keeps any other from having its identity.
pub(crate) struct Watch(Weak<Node>);

impl Watch {
    pub fn is_alive(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl Tensor {
    pub(super) fn base(&self) -> &Self {
        if let Source::ViewOf(base) = &self.0.source { base } else { self }
    }

    /// A number that only tensors of the same storage share, while that is held or watched.
    pub(crate) fn storage_identity(&self) -> usize {
        Arc::as_ptr(&self.base().0).addr()
    }

    pub(crate) fn hold(&self) -> Hold {
        let base = self.base().clone();
        base.storage().holds.0.fetch_add(CHANGE + 1, SeqCst);
        Hold(base)
    }

    pub(crate) fn watch(&self) -> Watch {
        Watch(Arc::downgrade(&self.base().0))
    }

    pub(crate) fn holds_storage_alone(&mut self) -> bool {
        let (base, holds) = (self.base(), &self.storage().holds.0);
        if !std::ptr::eq(self, base) && Arc::strong_count(&self.0) > 1 {
            return false;
        }
        // A hold is counted after its clone and uncounted before its drop, so the clones include
        // all the holds of a count that did not change.
        let before = holds.load(SeqCst);
        let clones = Arc::strong_count(&base.0) as u64;
        fence(SeqCst);
        clones == before % CHANGE + 1 && holds.load(SeqCst) == before
    }
}

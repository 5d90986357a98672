//! The memory that tensors share.

use crate::Device;
use crate::runtime::Buffer;

#[allow(dead_code, reason = "an owner is only ever dropped")]
enum Owner {
    Allocated(Buffer),
    Borrowed(Box<dyn Send + Sync>),
}

/// Others may write this memory through DLPack, so nothing hands out a reference into it.
pub(crate) struct Storage {
    data: *mut u8,
    device: Device,
    read_only: bool,
    _owner: Owner,
}

// SAFETY: the owner is `Send` and keeps the memory valid on every thread.
unsafe impl Send for Storage {}
// SAFETY: safe Rust writes only through a `&mut Tensor` that alone holds the storage.
unsafe impl Sync for Storage {}

impl Storage {
    pub fn allocated(buffer: Buffer, device: Device) -> Self {
        Self { data: buffer.data(), device, read_only: false, _owner: Owner::Allocated(buffer) }
    }

    /// Memory at `data` that stays valid until `owner` is dropped.
    pub fn borrowed(
        data: *mut u8,
        device: Device,
        read_only: bool,
        owner: impl Send + Sync + 'static,
    ) -> Self {
        Self { data, device, read_only, _owner: Owner::Borrowed(Box::new(owner)) }
    }

    pub fn data(&self) -> *mut u8 {
        self.data
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }
}

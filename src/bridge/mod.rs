//! The cxx bridge to the C++ runtime, and the types that cross it. It depends on no other part
//! of the runtime: what C++ needs from Rust, it gets through a [`Context`].

mod context;
mod node;
mod op;
mod view;

use cxx::{ExternType, kind, type_id};

pub use self::context::Context;
pub(crate) use self::context::Services;
use self::context::{lend_scratch, run_job};
pub(crate) use self::ffi::*;
pub(crate) use self::node::RawNode;
pub(crate) use self::op::{DTypes, Op, with_declared_ops};
pub(crate) use self::view::Location;
pub use self::view::TensorView;
use crate::{DType, Device, DeviceType, Error};

#[cxx::bridge(namespace = "anydevice")]
#[allow(clippy::missing_safety_doc, reason = "cxx does not pass the comments on")]
mod ffi {
    #[repr(u8)]
    enum ErrorKind {
        Kernel,
        InvalidArgument,
        Index,
        Unavailable,
        OutOfMemory,
    }

    extern "Rust" {
        fn device_name(device: Device) -> String;
        fn dtype_name(dtype: u8) -> String;
        fn run_job(context: &Context, job: &Job, tasks: usize);
        fn lend_scratch(
            context: &Context,
            count: i64,
            itemsize: i64,
            kind: &mut ErrorKind,
        ) -> Result<Location>;
    }

    unsafe extern "C++" {
        include!("runtime/bridge.h");

        #[namespace = "c10"]
        type DeviceType = crate::DeviceType;
        type Device = crate::Device;
        type Location = super::Location;
        type Context = super::Context;
        #[cxx_name = "Node"]
        type RawNode = super::RawNode;
        type ErrorKind;
        type Job;

        /// Each task runs once, and those that run together have different workers.
        unsafe fn run_task(self: &Job, task: usize, worker: usize);
        fn take_error_kind() -> ErrorKind;

        /// `from` has 1 to 32 rows of a `QuantizedFormat` as a GGUF file does, and `to` has room
        /// for a panel. `columns` is whole superblocks.
        unsafe fn pack_panel(
            format: u8,
            to: *mut u8,
            from: *const u8,
            rows: usize,
            columns: usize,
        ) -> Result<()>;

        // The rest are the methods of `Backend` and `NativeBackend` in cpp/runtime/backend.h, which describes them.

        fn has_backend(device_type: DeviceType) -> bool;
        #[allow(dead_code, reason = "only the Python module has such folders")]
        fn add_package_folder(folder: &str) -> Result<()>;
        fn open_device(device: Device) -> Result<()>;
        #[allow(dead_code, reason = "only the command shows it")]
        fn describe_device(device: Device) -> Result<String>;
        #[allow(dead_code, reason = "only the command shows it")]
        fn list_kernels(device: Device) -> Result<String>;
        fn holds(device: Device, dtype: u8) -> Result<bool>;
        fn has_addresses(device: Device) -> Result<bool>;
        fn copies_to_peers(device: Device) -> Result<bool>;
        fn synchronize(device: Device) -> Result<()>;
        fn trim(device: Device) -> Result<()>;

        // Each of these needs a device that is open, and streams of that device.

        /// `bytes` is 1 to `isize::MAX`.
        unsafe fn allocate(
            device: Device,
            bytes: usize,
            stream: usize,
            keep: usize,
        ) -> Result<Location>;
        /// The memory is that of one `allocate`, and `stream` waits for all work that uses it.
        unsafe fn release(
            device: Device,
            memory: Location,
            bytes: usize,
            stream: usize,
            keep: usize,
        ) -> Result<()>;
        /// `to` has room for the bytes on the device, and `from` has them on the host until the
        /// copy is done, which is at once if `wait`.
        unsafe fn upload(
            device: Device,
            to: Location,
            from: *const u8,
            bytes: usize,
            stream: usize,
            wait: bool,
        ) -> Result<()>;
        /// `to` has room for the bytes on the host, and `from` has them on the device.
        unsafe fn download(
            device: Device,
            to: *mut u8,
            from: Location,
            bytes: usize,
            stream: usize,
        ) -> Result<()>;
        unsafe fn allocate_pinned(device: Device, bytes: usize) -> Result<*mut u8>;
        /// The memory is that of one `allocate_pinned`, and no upload still reads it.
        unsafe fn release_pinned(device: Device, memory: *mut u8) -> Result<()>;
        /// `from` has the bytes, and `to` has room for them on `peer`, an open device of the same type.
        unsafe fn copy_to_peer(
            device: Device,
            from: Location,
            peer: Device,
            to: Location,
            bytes: usize,
            stream: usize,
        ) -> Result<()>;
        /// Each `enter` that succeeds gets one `leave`, on the same thread.
        unsafe fn enter(device: Device) -> Result<()>;
        unsafe fn leave(device: Device) -> Result<()>;
        unsafe fn synchronize_stream(device: Device, stream: usize) -> Result<()>;
        unsafe fn capture_of(device: Device, stream: usize) -> Result<u64>;
        /// The stream is capturing. `gone` is valid until it is set, even if this fails.
        unsafe fn watch_graph(device: Device, stream: usize, gone: *mut u8) -> Result<()>;
        unsafe fn wait_for_stream(device: Device, waiting: usize, other: usize) -> Result<()>;
        unsafe fn record_event(device: Device, stream: usize) -> Result<usize>;
        /// `event` came from `record_event`, and has not yet been reported as finished.
        unsafe fn finish_event(device: Device, event: usize) -> Result<bool>;
        /// There are `count` nodes, each as `cpp/ops/families.def` or its body requires. This gives
        /// `count`, or the position of a node that the back end refuses, and then runs none.
        unsafe fn run(context: &Context, nodes: *const RawNode, count: usize) -> Result<usize>;
    }
}

macro_rules! extern_types {
    ($($rust:ty => $cpp:literal, $kind:ident;)*) => {$(
        // SAFETY: the type has the layout of its C++ twin, which is asserted beside its definition.
        // C++ makes values only of those types for which every bit pattern is valid.
        unsafe impl ExternType for $rust {
            type Id = type_id!($cpp);
            type Kind = kind::$kind;
        }
    )*};
}

extern_types! {
    DeviceType => "c10::DeviceType", Trivial;
    Device => "anydevice::Device", Trivial;
    TensorView => "anydevice::TensorView", Trivial;
    Location => "anydevice::Location", Trivial;
    RawNode => "anydevice::Node", Trivial;
    Context => "anydevice::Context", Opaque;
}

// SAFETY: a job exists to be run from several threads, and keeps its own state in atomics.
unsafe impl Sync for Job {}

fn device_name(device: Device) -> String {
    device.to_string()
}

fn dtype_name(dtype: u8) -> String {
    let found = DType::ALL.into_iter().find(|&known| known as u8 == dtype);
    found.map_or_else(|| format!("dtype {dtype}"), |found| found.to_string())
}

/// The nearest kind that C++ has.
pub(crate) fn kind_for_cpp(error: &Error) -> ErrorKind {
    match error.kind() {
        crate::ErrorKind::Index => ErrorKind::Index,
        crate::ErrorKind::InvalidArgument => ErrorKind::InvalidArgument,
        crate::ErrorKind::Unavailable => ErrorKind::Unavailable,
        crate::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
        _ => ErrorKind::Kernel,
    }
}

/// With the kind that `anydevice::fail` gave the exception, or else `Kernel`. Convert it on the
/// thread that caught it, before that catches another.
impl From<cxx::Exception> for Error {
    #[cold]
    fn from(exception: cxx::Exception) -> Self {
        let kind = match take_error_kind() {
            ErrorKind::InvalidArgument => crate::ErrorKind::InvalidArgument,
            ErrorKind::Index => crate::ErrorKind::Index,
            ErrorKind::Unavailable => crate::ErrorKind::Unavailable,
            ErrorKind::OutOfMemory => crate::ErrorKind::OutOfMemory,
            _ => crate::ErrorKind::Kernel,
        };
        Self::new(kind, crate::text::Printable(exception.what()).to_string())
    }
}

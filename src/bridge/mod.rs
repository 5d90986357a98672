//! The cxx bridge to the C++ runtime, and the types that cross it. It depends on no other part
//! of the runtime: what C++ needs from Rust, it gets through a [`Context`](crate::abi::Context).

mod node;
mod op;

use std::io;

use cxx::{ExternType, kind, type_id};
use lzma_rust2::LzmaReader;

pub(crate) use self::ffi::*;
pub(crate) use self::node::RawNode;
pub(crate) use self::op::{DTypes, Op, with_declared_ops};
use crate::Device;
use crate::abi::{Grid, Location};

#[cxx::bridge(namespace = "anydevice")]
#[allow(clippy::missing_safety_doc, reason = "cxx does not pass the comments on")]
mod ffi {
    extern "Rust" {
        fn device_name(device: Device) -> String;
        fn decompress(bytes: &[u8]) -> Result<String>;
    }

    unsafe extern "C++" {
        include!("runtime/bridge.h");

        #[namespace = "c10"]
        type DeviceType = crate::DeviceType;
        type Device = crate::Device;
        type Location = crate::abi::Location;
        type Context = crate::abi::Context;
        #[cxx_name = "Node"]
        type RawNode = super::RawNode;
        type Grid = crate::abi::Grid;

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
        fn reserved(device: Device) -> Result<usize>;
        fn begin_keeping(device: Device) -> Result<usize>;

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
        unsafe fn synchronize_stream(device: Device, stream: usize) -> Result<()>;
        unsafe fn capture_of(device: Device, stream: usize) -> Result<u64>;
        /// The stream is capturing. `gone` is valid until it is set, even if this fails.
        unsafe fn watch_graph(device: Device, stream: usize, gone: *mut u8) -> Result<()>;
        unsafe fn wait_for_stream(device: Device, waiting: usize, other: usize) -> Result<()>;
        unsafe fn record_event(device: Device, stream: usize) -> Result<usize>;
        /// `event` came from `record_event`, and has not yet been reported as finished.
        unsafe fn finish_event(device: Device, event: usize) -> Result<bool>;
        /// The thread calls `leave_device` later, after it has left any device that it enters meanwhile.
        unsafe fn enter_device(device: Device) -> Result<()>;
        unsafe fn leave_device(device: Device);
        /// `stream` came from `begin_keeping`, and this is its last use.
        unsafe fn end_keeping(device: Device, stream: usize) -> Result<usize>;
        /// `kept` came from `end_keeping`, and the memory that its work uses is there.
        unsafe fn run_kept(device: Device, kept: usize, stream: usize) -> Result<()>;
        unsafe fn drop_kept(device: Device, kept: usize) -> Result<()>;
        unsafe fn mark_time(device: Device, stream: usize) -> Result<usize>;
        /// Both came from `mark_time`.
        unsafe fn seconds_between(device: Device, first: usize, second: usize) -> Result<f64>;
        unsafe fn drop_mark(device: Device, mark: usize) -> Result<()>;
        /// `name` ends in a zero, and `arguments` are as the kernel of that name in `program` takes them.
        unsafe fn launch(
            context: &Context,
            program: &[u8],
            name: *const c_char,
            grid: &Grid,
            arguments: *const u8,
            bytes: usize,
        ) -> Result<()>;
        /// The node is as for `run`, except that its memory need not exist.
        unsafe fn fuses(context: &Context, node: &RawNode) -> Result<bool>;
        /// There are `count` nodes, each as `cpp/ops/families.def` or its body requires. This gives
        /// `count`, or the position of a node that the back end refuses, and then runs none.
        unsafe fn run(context: &Context, nodes: *const RawNode, count: usize) -> Result<usize>;
    }
}

macro_rules! extern_types {
    ($($rust:ty => $cpp:literal;)*) => {$(
        // SAFETY: the type has the layout of its C++ twin, which is asserted beside its definition.
        // C++ makes values only of those types for which every bit pattern is valid.
        unsafe impl ExternType for $rust {
            type Id = type_id!($cpp);
            type Kind = kind::Trivial;
        }
    )*};
}

extern_types! {
    Grid => "anydevice::Grid";
    Location => "anydevice::Location";
    RawNode => "anydevice::Node";
}

fn device_name(device: Device) -> String {
    device.to_string()
}

/// The text of a file that build.rs has compressed.
fn decompress(bytes: &[u8]) -> io::Result<String> {
    io::read_to_string(LzmaReader::new_mem_limit(bytes, u32::MAX, None)?)
}

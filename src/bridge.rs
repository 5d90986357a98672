//! The one cxx bridge to the C++ runtime.

use cxx::{ExternType, kind, type_id};

pub(crate) use self::ffi::*;
use crate::runtime::{Context, TensorView, run_job, watch_forks};
use crate::{Device, DeviceType, Error};

#[cxx::bridge(namespace = "anydevice")]
#[allow(clippy::missing_safety_doc, reason = "cxx does not pass the comments on")]
mod ffi {
    #[derive(Debug)]
    #[repr(u8)]
    enum Op {
        Copy,
        Zero,
        Add,
        Subtract,
        Multiply,
        Divide,
        Maximum,
        Minimum,
        Negative,
        Abs,
        Exp,
        Log,
        Sqrt,
        Tanh,
        Sigmoid,
        Relu,
        Silu,
        Gelu,
        GeluTanh,
        Sum,
        Mean,
        Max,
        Min,
        Argmax,
        Softmax,
        LogSoftmax,
        LayerNorm,
        RmsNorm,
        Take,
        TopK,
        Matmul,
        Attention,
    }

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
        fn watch_forks();
        fn run_job(job: &Job, tasks: usize, threads: usize);
        fn lend_scratch(
            context: &Context,
            count: i64,
            itemsize: i64,
            kind: &mut ErrorKind,
        ) -> Result<*mut u8>;
    }

    unsafe extern "C++" {
        include!("runtime/bridge.h");

        #[namespace = "c10"]
        type DeviceType = crate::DeviceType;
        type Device = crate::Device;
        type TensorView = crate::runtime::TensorView;
        type Context = crate::runtime::Context;
        type Options = super::Options;
        type Op;
        type ErrorKind;
        type Job;

        /// Each task runs once, and those that run together have different workers.
        unsafe fn run_task(self: &Job, task: usize, worker: usize);

        fn has_backend(device_type: DeviceType) -> bool;
        fn open_device(device: Device) -> Result<()>;
        #[allow(dead_code, reason = "only the command shows it")]
        fn describe_device(device: Device) -> Result<String>;
        #[allow(dead_code, reason = "only the command shows it")]
        fn has_launched(device: Device, kernel: &str) -> Result<bool>;
        fn synchronize(device: Device) -> Result<()>;
        fn take_error_kind() -> ErrorKind;
        fn trim(device: Device) -> Result<()>;
        #[allow(dead_code, reason = "only the Python module has such folders")]
        fn add_package_folder(folder: &str) -> Result<()>;

        // `cpp/runtime/backend.h` describes these. In each, the device is open and a stream is one
        // of its own.

        /// `bytes` is 1 to `isize::MAX`.
        unsafe fn allocate(
            device: Device,
            bytes: usize,
            stream: usize,
            keep: usize,
        ) -> Result<*mut u8>;
        /// The memory is that of one `allocate`, and only work that `stream` follows still uses it.
        unsafe fn release(
            device: Device,
            data: *mut u8,
            bytes: usize,
            stream: usize,
            keep: usize,
        ) -> Result<()>;
        /// Each `enter` that succeeds gets one `leave`, on the same thread.
        unsafe fn enter(device: Device) -> Result<()>;
        unsafe fn leave(device: Device) -> Result<()>;
        /// Both ranges are valid, on the host and the device as `upload` says.
        unsafe fn transfer(
            device: Device,
            to: *mut u8,
            from: *const u8,
            bytes: usize,
            upload: bool,
            stream: usize,
        ) -> Result<()>;
        unsafe fn is_capturing(device: Device, stream: usize) -> Result<bool>;
        unsafe fn order(device: Device, earlier: usize, later: usize) -> Result<()>;
        unsafe fn mark(device: Device, stream: usize) -> Result<usize>;
        /// `mark` has not been retired.
        unsafe fn retire(device: Device, mark: usize) -> Result<bool>;
        /// The arguments are as `cpp/common/call.h` describes them for `op`.
        unsafe fn run(
            context: &Context,
            op: Op,
            options: &Options,
            inputs: &[TensorView],
            outputs: &[TensorView],
        ) -> Result<()>;
    }
}

/// The arguments of a built-in op that are not tensors.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Options {
    /// A norm's epsilon, attention's scale, or the number in a binary op on floats.
    pub real: f64,
    /// The number in a binary op on integers.
    pub integer: i64,
    /// One bit for each axis that the op works along.
    pub axes: u32,
    /// Which side of a binary op is a number: 0, 1, or -1 for neither.
    pub number_side: i8,
    /// Whether a norm's second input is a weight, rather than a bias.
    pub has_weight: bool,
    /// What follows a matrix product; `Copy` for nothing.
    pub activation: Op,
    /// Whether a query attends only to the keys up to its own position, with the last query at
    /// the position of the last key.
    pub causal: bool,
}

const _: () = assert!(size_of::<Options>() == 24);

impl Options {
    pub const NONE: Self = Self {
        real: 0.0,
        integer: 0,
        axes: 0,
        number_side: -1,
        has_weight: false,
        activation: Op::Copy,
        causal: false,
    };

    pub fn along(axis: usize) -> Self {
        Self { axes: 1 << axis, ..Self::NONE }
    }
}

macro_rules! extern_types {
    ($($rust:ty => $cpp:literal, $kind:ident;)*) => {$(
        // SAFETY: the type has the layout of its C++ twin, which each side asserts, and no bit
        // pattern that C++ can give it is invalid in Rust.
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
    Options => "anydevice::Options", Trivial;
    Context => "anydevice::Context", Opaque;
}

// SAFETY: a job exists to be run from several threads, and keeps its own state in atomics.
unsafe impl Sync for Job {}

fn device_name(device: Device) -> String {
    device.to_string()
}

/// An error crosses to C++ as text alone, so its kind goes in `kind`.
fn lend_scratch(
    context: &Context,
    count: i64,
    itemsize: i64,
    kind: &mut ErrorKind,
) -> crate::Result<*mut u8> {
    context.lend_scratch(count, itemsize).inspect_err(|error| {
        *kind = match error.kind() {
            crate::ErrorKind::InvalidArgument => ErrorKind::InvalidArgument,
            crate::ErrorKind::Unavailable => ErrorKind::Unavailable,
            crate::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            _ => ErrorKind::Kernel,
        }
    })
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

//! Linux and macOS.

use std::ffi::{CStr, OsString, c_void};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Handler;
#[cfg(feature = "discover")]
pub(crate) use super::child::ask_in_child;
#[cfg(not(target_vendor = "apple"))]
pub(crate) use super::cores::fast_cores;

pub(crate) const CUDA_DRIVER: &str = "libcuda.so.1";
pub(crate) const NVML: &str = "libnvidia-ml.so.1";
pub(crate) const VULKAN_LOADER: &str =
    if cfg!(target_vendor = "apple") { "libvulkan.dylib" } else { "libvulkan.so.1" };

/// What to give the system's loader, for one of the libraries above.
pub(crate) fn driver_path(name: &str) -> OsString {
    name.into()
}

/// The fast physical cores that the process may use, if that is known.
#[cfg(target_vendor = "apple")]
pub(crate) fn fast_cores() -> Option<usize> {
    let (mut cores, mut size) = (0_u32, size_of::<u32>());
    let (name, none) = (c"hw.perflevel0.physicalcpu".as_ptr(), std::ptr::null_mut());
    // SAFETY: the call writes at most `size` bytes to `cores`.
    let status =
        unsafe { libc::sysctlbyname(name, (&raw mut cores).cast(), &raw mut size, none, 0) };
    (status == 0).then_some(cores as usize)
}

/// Runs the handlers around each `fork`.
pub(crate) fn at_fork(before: Option<Handler>, in_parent: Option<Handler>, in_child: Handler) {
    let loosen = |handler: Handler| handler as unsafe extern "C" fn();
    // SAFETY: the handlers take no arguments and don't unwind.
    unsafe { libc::pthread_atfork(before.map(loosen), in_parent.map(loosen), Some(in_child)) };
}

/// Runs `handler` when the process exits, before every handler that was registered earlier.
pub(crate) fn at_exit(handler: Handler) {
    // SAFETY: any such function may be registered.
    unsafe { libc::atexit(handler) };
}

/// Whether this is known to be the thread that the process started with.
pub(crate) fn is_main_thread() -> bool {
    cfg_select! {
        // SAFETY: neither call has preconditions.
        target_os = "linux" => unsafe { libc::syscall(libc::SYS_gettid) as i32 == libc::getpid() },
        _ => false,
    }
}

/// The file that a symbol of a loaded library is in.
pub(crate) fn file_with(symbol: *const c_void) -> Option<String> {
    // SAFETY: the symbol is used only as an address, and `dladdr` fills in a name that stays valid
    // while the library is loaded.
    unsafe {
        let mut place = std::mem::zeroed();
        (libc::dladdr(symbol, &raw mut place) != 0)
            .then(|| CStr::from_ptr(place.dli_fname).to_string_lossy().into_owned())
    }
}

/// Fills `bytes` from `start` on. One thread at a time may use the file.
pub(crate) fn read_at(file: &File, bytes: &mut [u8], start: u64) -> io::Result<()> {
    file.read_exact_at(bytes, start)
}

//! Windows. unix.rs describes these.

use std::env;
use std::ffi::{OsString, c_void};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::Handler;

pub(crate) const CUDA_DRIVER: &str = "nvcuda.dll";
pub(crate) const NVML: &str = "nvml.dll";
pub(crate) const VULKAN_LOADER: &str = "vulkan-1.dll";

/// Given a bare name, Windows would also look in the working directory, where anyone may have put a
/// file.
pub(crate) fn driver_path(name: &str) -> OsString {
    let root = env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
    Path::new(&root).join("System32").join(name).into()
}

/// Efficient cores count too.
pub(crate) fn fast_cores() -> Option<usize> {
    cfg_select! {
        feature = "discover" => sysinfo::System::physical_core_count().ok(),
        _ => None,
    }
}

/// There is no `fork`.
pub(crate) fn at_fork(_: Option<Handler>, _: Option<Handler>, _: Handler) {}

/// There is no `fork` to protect, so it asks in this process.
pub(crate) fn ask_in_child<T>(
    _: &str,
    ask: impl FnOnce() -> Result<T, String>,
) -> Result<T, String> {
    ask()
}

/// Windows ends every other thread before a library's exit handlers run. So there is nothing left to
/// stop, and a handler that waited for a driver's threads would wait for ever.
pub(crate) fn at_exit(_: Handler) {}

pub(crate) fn is_main_thread() -> bool {
    false
}

/// There is one place for the driver, so its name is enough.
pub(crate) fn file_with(_: *const c_void) -> Option<String> {
    None
}

pub(crate) fn read_at(mut file: &File, bytes: &mut [u8], start: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(bytes)
}

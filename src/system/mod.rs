//! All that differs between operating systems. `cpp/runtime/system.h` is the same for C++. Discovery
//! also reads Linux's `/sys`, which elsewhere simply has nothing in it.

#![allow(dead_code, unused_imports, reason = "which of these are used depends on the features")]

#[cfg(all(unix, feature = "discover"))]
mod child;
#[cfg(all(unix, not(target_vendor = "apple")))]
mod cores;
#[cfg(feature = "discover")]
pub(crate) mod exit;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "windows.rs")]
mod own;

pub(crate) use own::*;

/// A function that the system calls.
pub(crate) type Handler = extern "C" fn();

/// Has the loader call a [`Handler`] when it loads the program or library.
macro_rules! at_load {
    ($handler:expr) => {
        #[used]
        #[cfg_attr(
            target_vendor = "apple",
            unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
        )]
        #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
        #[cfg_attr(
            not(any(target_vendor = "apple", windows)),
            unsafe(link_section = ".init_array")
        )]
        static AT_LOAD: $crate::system::Handler = $handler;
    };
}
pub(crate) use at_load;

//! The few calls into the CUDA driver that discovery makes.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::OnceLock;

use libloading::Library;

use super::Card;
use crate::hardware::discover::sysfs::pci_address;
use crate::system::{self, CUDA_DRIVER};
use crate::text::uuid;

const SUCCESS: c_int = 0;
const STUB_LIBRARY: c_int = 34;
const NO_DEVICE: c_int = 100;

const INTEGRATED: c_int = 18;
const PCI_BUS: c_int = 33;
const PCI_DEVICE: c_int = 34;
const PCI_DOMAIN: c_int = 50;
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

pub(super) struct Driver {
    /// 1000 times the major version of CUDA that it supports, plus 10 times the minor.
    pub version: c_int,
    path: String,
    init: unsafe extern "system" fn(c_uint) -> c_int,
    error_text: unsafe extern "system" fn(c_int, *mut *const c_char) -> c_int,
    count: unsafe extern "system" fn(*mut c_int) -> c_int,
    get: unsafe extern "system" fn(*mut c_int, c_int) -> c_int,
    name: unsafe extern "system" fn(*mut c_char, c_int, c_int) -> c_int,
    uuid: unsafe extern "system" fn(*mut [u8; 16], c_int) -> c_int,
    memory: unsafe extern "system" fn(*mut usize, c_int) -> c_int,
    attribute: unsafe extern "system" fn(*mut c_int, c_int, c_int) -> c_int,
}

/// The file that the library was loaded from, which tells a stub from the real driver.
fn path_of(library: &Library) -> String {
    // SAFETY: the symbol is used only as an address.
    let symbol = unsafe { library.get::<*const std::ffi::c_void>(b"cuInit") };
    symbol.ok().and_then(|symbol| system::file_with(*symbol)).unwrap_or(CUDA_DRIVER.into())
}

impl Driver {
    /// Loads the library and checks that it is a real driver. That does not start CUDA.
    pub fn load() -> Result<Self, String> {
        // The driver does not survive being unloaded.
        static LOADED: OnceLock<Library> = OnceLock::new();
        // SAFETY: loading NVIDIA's driver runs no code with preconditions.
        let library = unsafe { Library::new(system::driver_path(CUDA_DRIVER)) };
        let library = library
            .map_err(|_| format!("no NVIDIA driver is installed ({CUDA_DRIVER} did not load)"))?;
        let library = LOADED.get_or_init(|| library);
        let path = path_of(library);

        macro_rules! symbol {
            ($name:literal) => {
                // SAFETY: each field's type is the function's in cuda.h, and the library stays loaded.
                *unsafe { library.get($name.as_bytes()) }
                    .map_err(|_| format!("{path} is a stub or too old: it lacks {}", $name))?
            };
        }
        let get_version: unsafe extern "system" fn(*mut c_int) -> c_int =
            symbol!("cuDriverGetVersion");
        let mut driver = Self {
            version: 0,
            init: symbol!("cuInit"),
            error_text: symbol!("cuGetErrorString"),
            count: symbol!("cuDeviceGetCount"),
            get: symbol!("cuDeviceGet"),
            name: symbol!("cuDeviceGetName"),
            uuid: symbol!("cuDeviceGetUuid_v2"),
            memory: symbol!("cuDeviceTotalMem_v2"),
            attribute: symbol!("cuDeviceGetAttribute"),
            path,
        };
        // SAFETY: it writes one integer, and may be called before `cuInit`.
        let status = unsafe { get_version(&raw mut driver.version) };
        driver.check(status).map(|()| driver)
    }

    fn check(&self, status: c_int) -> Result<(), String> {
        match status {
            SUCCESS => Ok(()),
            STUB_LIBRARY => {
                Err(format!("{} is a stub for linking, not a driver (error 34)", self.path))
            }
            _ => {
                let mut text = std::ptr::null();
                // SAFETY: it writes null or the address of a static string, even before `cuInit`.
                let text = unsafe {
                    (self.error_text)(status, &raw mut text);
                    if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }
                };
                Err(format!(
                    "the NVIDIA driver failed: {} (error {status})",
                    text.to_string_lossy()
                ))
            }
        }
    }

    /// Whether something in this process has called `cuInit`.
    pub fn has_started(&self) -> bool {
        // SAFETY: it writes one integer, or fails if CUDA has not started.
        unsafe { (self.count)(&mut 0) == SUCCESS }
    }

    /// The visible devices in CUDA's order. This starts CUDA, but makes no context.
    pub fn cards(&self) -> Result<Vec<Card>, String> {
        let mut count = 0;
        // SAFETY: the flags must be zero, and the count is one integer.
        unsafe {
            match (self.init)(0) {
                NO_DEVICE => return Ok(Vec::new()),
                status => self.check(status)?,
            }
            self.check((self.count)(&raw mut count))?;
        }
        (0..count).map(|ordinal| self.card(ordinal)).collect()
    }

    fn card(&self, ordinal: c_int) -> Result<Card, String> {
        let (mut device, mut name, mut id, mut memory) = (0, [0_u8; 256], [0; 16], 0);
        // SAFETY: CUDA has started, and each pointer is to as much as the call writes.
        unsafe {
            self.check((self.get)(&raw mut device, ordinal))?;
            self.check((self.name)(name.as_mut_ptr().cast(), name.len() as c_int - 1, device))?;
            self.check((self.uuid)(&raw mut id, device))?;
            self.check((self.memory)(&raw mut memory, device))?;
        }
        let attribute = |which| {
            let mut value = 0;
            // SAFETY: likewise.
            self.check(unsafe { (self.attribute)(&raw mut value, which, device) }).map(|()| value)
        };
        let place = |which| attribute(which).map(|value| value.unsigned_abs().into());
        Ok(Card {
            name: CStr::from_bytes_until_nul(&name)
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            uuid: Some(format!("GPU-{}", uuid(&id))),
            pci: Some(pci_address(place(PCI_DOMAIN)?, place(PCI_BUS)?, place(PCI_DEVICE)?, 0)),
            capability: Some((attribute(CAPABILITY_MAJOR)?, attribute(CAPABILITY_MINOR)?)),
            memory_total: Some(memory as u64),
            memory_free: None,
            integrated: attribute(INTEGRATED)? != 0,
        })
    }
}

//! PyO3 conversions, which any extension can use, and our own extension module.

/// An interned string. PyO3's `intern!` lets go of the GIL during its first use, and a fork at that
/// moment would leave it locked in the child.
macro_rules! name {
    ($py:expr, $text:literal) => {{
        use pyo3::types::PyString;
        static NAME: std::sync::OnceLock<pyo3::Py<PyString>> = std::sync::OnceLock::new();
        NAME.get_or_init(|| PyString::intern($py, $text).unbind()).bind($py)
    }};
}

mod arguments;
#[cfg(custom_ops)]
pub(crate) mod custom;
mod devices;
mod errors;
#[cfg(feature = "runtime")]
mod exit;
#[cfg(feature = "runtime")]
mod interop;
#[cfg(feature = "python-module")]
mod module;
#[cfg(feature = "runtime")]
mod tensor;
mod torch_device;

pub use torch_device::TorchDevice;

/// Whether this code is in our own wheel, where the classes of the `anydevice` package are at hand.
const OWN_WHEEL: bool = cfg!(feature = "python-module");

#[cfg(feature = "runtime")]
type Object<'py> = pyo3::Bound<'py, pyo3::PyAny>;

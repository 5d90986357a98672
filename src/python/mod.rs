//! PyO3 conversions, which any extension can use, and our own extension module.

mod arguments;
#[cfg(feature = "runtime")]
mod capsule;
mod devices;
mod errors;
#[cfg(feature = "runtime")]
mod indexing;
#[cfg(feature = "python-module")]
mod module;
#[cfg(feature = "runtime")]
mod operands;
#[cfg(feature = "runtime")]
mod table;
#[cfg(feature = "runtime")]
mod tensor;

/// Whether this code is in our own wheel, where the classes of the `anydevice` package are at hand.
const OWN_WHEEL: bool = cfg!(feature = "python-module");

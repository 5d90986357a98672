//! The C structs through which the runtime and a kernel meet. The kernel may be C++ or Rust, and may be in
//! another library, built by another compiler. So nothing here unwinds, or has a layout of Rust's choosing.

mod context;
pub(crate) mod definition;
mod output;
mod report;
mod view;

pub use self::context::Context;
#[cfg(feature = "runtime")]
pub(crate) use self::context::{Grid, RunTask, Services};
pub use self::output::Output;
pub use self::report::Reporter;
#[cfg(feature = "runtime")]
pub(crate) use self::view::Location;
pub use self::view::TensorView;

/// The version of these structs, and of the table that the Python package
/// gives extensions. Raise it for any change to them, and for a new dtype, which a built extension would
/// not know.
#[cfg(any(feature = "extension", feature = "python-module"))]
pub(crate) const VERSION: u32 = 1;

// A change that fails one of these needs a new `VERSION`. The structs that C++ has too are checked beside
// their definitions.
#[cfg(target_pointer_width = "64")]
const _: () = {
    use std::mem::offset_of;

    use definition::{Definition, Kind, Operand};

    assert!(crate::DType::ALL.len() == 15 && Kind::Rust as u8 == 8);
    assert!(size_of::<Output>() == 144 && offset_of!(Output, ndim) == 128);
    assert!(offset_of!(Output, dtype) == 136 && offset_of!(Output, contiguous) == 137);
    assert!(size_of::<Operand>() == 24 && size_of::<Definition>() == 96);
    assert!(offset_of!(Definition, results) == 32 && offset_of!(Definition, check) == 40);
    assert!(offset_of!(Definition, cpu) == 48 && offset_of!(Definition, cuda) == 56);
    assert!(offset_of!(Definition, cuda_image) == 64 && offset_of!(Definition, wgsl) == 80);
};

#[cfg(feature = "cxx")]
mod extern_types {
    use cxx::{ExternType, kind, type_id};

    // SAFETY: it has the layout of its C++ twin, which is asserted beside its definition.
    unsafe impl ExternType for super::TensorView {
        type Id = type_id!("anydevice::TensorView");
        type Kind = kind::Trivial;
    }

    // SAFETY: it has the layout of its C++ twin, and C++ can neither make nor copy one.
    unsafe impl ExternType for super::Context {
        type Id = type_id!("anydevice::Context");
        type Kind = kind::Opaque;
    }
}

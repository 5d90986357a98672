//! [`DeviceType`], the mirror of c10's enum.

use std::fmt;

/// A kind of device, with the size and numbers of PyTorch's `c10::DeviceType`.
///
/// It is a struct rather than an enum so that every `i8` that C++ may hand over is a valid value.
/// One without a name prints as `unknown(N)`. Types are ordered by their numbers.
///
/// ```
/// use anydevice::DeviceType;
///
/// assert_eq!("cuda".parse(), Ok(DeviceType::CUDA));
/// assert_eq!(i8::from(DeviceType::CUDA), 1);
/// assert_eq!(DeviceType::from(99).to_string(), "unknown(99)");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct DeviceType {
    /// The number that c10 gives this type.
    pub repr: i8,
}

macro_rules! device_types {
    ($($constant:ident = $repr:literal, $name:literal;)*) => {
        #[allow(non_upper_case_globals, reason = "the names are c10's")]
        impl DeviceType {
            $(
                #[doc = concat!("`", $name, "`, number ", $repr, ".")]
                pub const $constant: Self = Self { repr: $repr };
            )*

            /// One past the last named type. It names no device.
            pub const CompileTimeMaxDeviceTypes: Self = Self { repr: 21 };

            /// Every named type with its constant and its name, in the order of their numbers.
            pub(crate) const NAMED: &[(Self, &str, &str)] =
                &[$((Self::$constant, stringify!($constant), $name)),*];
        }
    };
}

device_types! {
    CPU = 0, "cpu";
    CUDA = 1, "cuda";
    MKLDNN = 2, "mkldnn";
    OPENGL = 3, "opengl";
    OPENCL = 4, "opencl";
    IDEEP = 5, "ideep";
    HIP = 6, "hip";
    FPGA = 7, "fpga";
    MAIA = 8, "maia";
    XLA = 9, "xla";
    Vulkan = 10, "vulkan";
    Metal = 11, "metal";
    XPU = 12, "xpu";
    MPS = 13, "mps";
    Meta = 14, "meta";
    HPU = 15, "hpu";
    VE = 16, "ve";
    Lazy = 17, "lazy";
    IPU = 18, "ipu";
    MTIA = 19, "mtia";
    PrivateUse1 = 20, "privateuseone";
}

// include/anydevice/device.h asserts the same of the C++ side.
const _: () = {
    assert!(size_of::<DeviceType>() == 1 && align_of::<DeviceType>() == 1);
    assert!(DeviceType::NAMED.len() == DeviceType::CompileTimeMaxDeviceTypes.repr as usize);
    let mut number = 0;
    while number < DeviceType::NAMED.len() {
        assert!(DeviceType::NAMED[number].0.repr as usize == number);
        number += 1;
    }
};

impl DeviceType {
    fn row(self) -> Option<&'static (Self, &'static str, &'static str)> {
        Self::NAMED.get(usize::try_from(self.repr).ok()?)
    }

    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        Self::NAMED.iter().map(|&(_, _, name)| name)
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|row| row.2 == name).map(|row| row.0)
    }
}

impl fmt::Display for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row() {
            Some((_, _, name)) => f.pad(name),
            None => f.pad(&format!("unknown({})", self.repr)),
        }
    }
}

impl fmt::Debug for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row() {
            Some((_, constant, _)) => f.pad(constant),
            None => fmt::Display::fmt(self, f),
        }
    }
}

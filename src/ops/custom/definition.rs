//! What [`custom_op!`](crate::custom_op) records of an op: its names and its bodies.

use std::ffi::{CStr, c_char};

use super::no_body;
use super::parameters::Kind;
use crate::error::bail;
use crate::layout_checks::assert_layout;
use crate::{DeviceType, Result};

/// An op, as it was declared.
#[derive(Debug)]
pub struct Definition {
    /// What errors and Python call it.
    pub name: &'static str,
    /// The name and kind of each parameter.
    pub parameters: &'static [(&'static str, Kind)],
    /// The name of each result.
    pub results: &'static [&'static str],
    /// Its code for the CPU.
    pub cpu: Option<&'static CppBody>,
    /// Its host code for CUDA, and the PTX in which that finds its kernels.
    pub cuda: Option<(&'static CppBody, &'static [u8])>,
    /// Its shader for Vulkan and Metal.
    pub wgsl: Option<&'static str>,
}

/// What `ANYDEVICE_BODY` exports for a C++ function. Only C++ makes one.
#[derive(Debug)]
#[repr(C)]
pub struct CppBody {
    /// The address of a `detail::BodyFunction`.
    pub(super) function: usize,
    /// A [`Kind::letter`] for each of the function's parameters after the context.
    letters: *const c_char,
}

assert_layout!(CppBody = "anydevice::detail::Body", size 16, {
    function = "function" at 0,
    letters = "letters" at 8,
});

// SAFETY: it and its text are constants.
unsafe impl Sync for CppBody {}

/// The code that runs an op on one type of device.
#[derive(Clone, Copy)]
pub(super) enum Code {
    /// With the image of its GPU kernels.
    Cpp(&'static CppBody, &'static [u8]),
    #[cfg(feature = "wgpu")]
    Wgsl(&'static str),
}

impl Definition {
    /// Puts the op's name in front of an error.
    #[inline]
    pub fn named<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.within(self.name))
    }

    /// The name and kind of everything that a body gets: the parameters, and then the results.
    #[inline]
    pub(crate) fn operands(&self) -> impl Iterator<Item = (&'static str, Kind)> + use<> {
        let results = self.results.iter().map(|&name| (name, Kind::Written));
        self.parameters.iter().copied().chain(results)
    }

    #[inline]
    pub(super) fn code_for(&self, device_type: DeviceType) -> Result<Code> {
        let code = match device_type {
            DeviceType::CPU => self.cpu.map(|body| Code::Cpp(body, &[])),
            DeviceType::CUDA => self.cuda.map(|(body, image)| Code::Cpp(body, image)),
            #[cfg(feature = "wgpu")]
            DeviceType::Vulkan | DeviceType::MPS => self.wgsl.map(Code::Wgsl),
            _ => None,
        };
        if let Some(Code::Cpp(body, _)) = code {
            self.check_parameters_of(body, device_type)?;
        }
        code.ok_or_else(|| {
            let types = [
                self.cpu.map(|_| DeviceType::CPU),
                self.cuda.map(|_| DeviceType::CUDA),
                self.wgsl.map(|_| DeviceType::Vulkan),
                self.wgsl.map(|_| DeviceType::MPS),
            ];
            no_body(device_type, types.into_iter().flatten())
        })
    }

    /// The two languages are compiled apart, so this is what makes them agree.
    #[inline]
    fn check_parameters_of(&self, body: &CppBody, device_type: DeviceType) -> Result<()> {
        // SAFETY: `ANYDEVICE_BODY` points it at a constant that ends in a zero.
        let letters = unsafe { CStr::from_ptr(body.letters) }.to_bytes();
        if !self.operands().map(|(_, kind)| kind.letter()).eq(letters.iter().copied()) {
            let wanted: Vec<_> =
                self.operands().map(|(name, kind)| format!(", {} {name}", kind.in_cpp())).collect();
            bail!(Kernel, "its {device_type} body must take (const Context&{})", wanted.concat());
        }
        Ok(())
    }
}

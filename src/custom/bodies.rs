//! Choosing a declared op's body for a device.

use std::ffi::CStr;

use crate::abi::definition::{Body, Definition, Kind};
use crate::error::bail;
use crate::graph::node::Kernel;
use crate::{DeviceType, Error, ErrorKind, Result};

#[inline]
pub(super) fn kernel_for(op: &'static Definition, device_type: DeviceType) -> Result<Kernel> {
    let body = match device_type {
        DeviceType::CPU => op.cpu,
        DeviceType::CUDA => op.cuda,
        #[cfg(feature = "wgpu")]
        DeviceType::Vulkan | DeviceType::MPS if op.wgsl.is_some() => return Ok(Kernel::Shader(op)),
        _ => None,
    };
    let body = body.ok_or_else(|| no_body(op, device_type))?;
    check_parameters(op, body, device_type)?;
    Ok(Kernel::Body(op, body))
}

#[cold]
fn no_body(op: &Definition, wanted: DeviceType) -> Error {
    let bodies = [op.cpu.map(|_| "cpu"), op.cuda.map(|_| "cuda"), op.wgsl.map(|_| "vulkan, mps")];
    let rest = match &Vec::from_iter(bodies.into_iter().flatten())[..] {
        [] => "nor for any other device".to_owned(),
        names => format!("only for {}; move the tensors with to", names.join(", ")),
    };
    Error::new(ErrorKind::Unavailable, format!("it has no body for {wanted}, {rest}"))
}

/// The letter of `detail::letter_of` in `anydevice/body.h`, and the C++ type.
#[inline]
fn in_cpp(kind: Kind) -> (u8, &'static str) {
    match kind {
        Kind::Read | Kind::Written => (b't', "const TensorView&"),
        Kind::Optional => (b'?', "const TensorView*"),
        Kind::Bool => (b'b', "bool"),
        Kind::I32 => (b'i', "int32_t"),
        Kind::I64 => (b'l', "int64_t"),
        Kind::F32 => (b'f', "float"),
        Kind::F64 => (b'd', "double"),
        Kind::Rust => (0, "what only a Rust body can take as"),
    }
}

/// The two languages are compiled apart, so this is what makes them agree.
#[inline]
fn check_parameters(op: &Definition, body: &Body, device_type: DeviceType) -> Result<()> {
    if body.letters.is_null() {
        return Ok(());
    }
    // SAFETY: `ANYDEVICE_BODY` points it at a constant that ends in a zero.
    let letters = unsafe { CStr::from_ptr(body.letters) }.to_bytes();
    if !op.operands().map(|(_, kind)| in_cpp(kind).0).eq(letters.iter().copied()) {
        let wanted = op.operands().map(|(name, kind)| format!(", {} {name}", in_cpp(kind).1));
        bail!(
            Kernel,
            "its {device_type} body must take (const Context&{})",
            String::from_iter(wanted)
        );
    }
    Ok(())
}

//! The functions of `cpp/backend/wgpu` that Rust calls.

pub(super) use self::ffi::*;

#[cxx::bridge(namespace = "anydevice::wgpu")]
#[allow(clippy::missing_safety_doc, reason = "cxx does not pass the comments on")]
mod ffi {
    struct ShaderText {
        name: String,
        source: String,
    }

    unsafe extern "C++" {
        include!("backend/wgpu/bridge.h");

        #[namespace = "anydevice"]
        type Device = crate::Device;
        #[namespace = "anydevice"]
        type Context = crate::abi::Context;
        #[namespace = "anydevice"]
        #[cxx_name = "Node"]
        type RawNode = crate::bridge::RawNode;
        type Traits = crate::backend::wgpu::command::Traits;
        type Variant = crate::backend::wgpu::command::Variant;

        /// The device has an index, and no node runs on it yet.
        unsafe fn set_traits(device: Device, traits: &Traits);
        /// The variant is one that C++ made.
        unsafe fn shader_text(variant: &Variant, traits: &Traits) -> Result<ShaderText>;
        /// Writes to `found` the variant of each dispatch that a built-in node would need on a device
        /// with these traits, and gives their count. The node is as for `run`.
        #[allow(dead_code, reason = "only tests make shaders for other GPUs")]
        unsafe fn variants_for(
            context: &Context,
            node: &RawNode,
            traits: &Traits,
            found: &mut [Variant],
        ) -> Result<usize>;
    }
}

//! Vulkan and Metal GPUs, through wgpu. `cpp/backend/wgpu` plans each op and writes its shaders. This module
//! lends it the device: memory, copies and a queue. No wgpu type leaves it.

mod adapter;
mod batch;
mod bridge;
mod custom;
mod fork;
mod gpu;
mod ledger;
mod pipelines;
mod pool;
#[cfg(test)]
mod shader_tests;
mod transfer;

pub(crate) use custom::run_custom;
#[cfg(feature = "python-module")]
pub(crate) use gpu::counters;

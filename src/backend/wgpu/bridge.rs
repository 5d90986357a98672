//! The functions that `cpp/backend/wgpu` calls.

use std::cell::Cell;

pub(super) use self::ffi::{Binding, GpuId, Traits};
use super::gpu::{self, Gpu};
use super::transfer;
use crate::bridge::kind_for_cpp;
use crate::{Device, Result};

#[cxx::bridge(namespace = "anydevice::wgpu")]
#[allow(clippy::missing_safety_doc, reason = "cxx does not pass the comments on")]
pub(super) mod ffi {
    #[derive(Clone, Copy)]
    struct GpuId {
        device_type: DeviceType,
        index: i32,
    }

    /// What the planning of ops needs to know of a device.
    #[derive(Clone, Copy)]
    struct Traits {
        /// The most that one binding reaches. It is a power of two.
        binding_bytes: i64,
        /// The most multiply-adds for one dispatch or submission. It is a power of two.
        work: i64,
        /// How many neighbouring threads can surely exchange values: 1 without subgroups.
        subgroup: i32,
        /// How many threads may run in step.
        widest_subgroup: i32,
        float64: bool,
    }

    /// A buffer from `offset` on, as far as a binding reaches. Buffer 0 is a placeholder.
    #[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
    struct Binding {
        buffer: usize,
        offset: u64,
    }

    struct ShaderText {
        name: String,
        source: String,
    }

    extern "Rust" {
        /// The `ErrorKind` of the last error that one of these gave on this thread.
        fn last_error_kind() -> u8;
        /// Starts the device if need be. The others do that too.
        fn open(gpu: GpuId) -> Result<Traits>;
        fn describe(gpu: GpuId) -> Result<String>;
        /// A buffer's handle, or 0 if the device is full. `keep` is as for `Backend::allocate`.
        fn allocate(gpu: GpuId, bytes: usize, keep: usize) -> Result<usize>;
        fn release(gpu: GpuId, buffer: usize, keep: usize) -> Result<()>;
        fn trim(gpu: GpuId) -> Result<()>;
        fn synchronize(gpu: GpuId) -> Result<()>;
        /// `from` has the bytes. They go to the start of the buffer.
        unsafe fn upload(gpu: GpuId, buffer: usize, from: *const u8, bytes: usize) -> Result<()>;
        /// `to` has room for the bytes. It waits for the device.
        unsafe fn download(
            gpu: GpuId,
            to: *mut u8,
            buffer: usize,
            offset: usize,
            bytes: usize,
        ) -> Result<()>;
        /// Queues the zeroing of a whole buffer.
        fn clear(gpu: GpuId, buffer: usize) -> Result<()>;
        fn compile(
            gpu: GpuId,
            key: u64,
            name: &CxxString,
            source: &CxxString,
            bindings: usize,
        ) -> Result<()>;
        fn is_compiled(gpu: GpuId, key: u64) -> Result<bool>;
        /// Queues a dispatch. It gives false, and does nothing, if the shader `key` is not compiled.
        fn dispatch(
            gpu: GpuId,
            key: u64,
            bindings: &[Binding],
            params: &[u8],
            groups: u32,
            work: i64,
        ) -> Result<bool>;
    }

    unsafe extern "C++" {
        include!("backend/wgpu/bridge.h");

        #[namespace = "c10"]
        type DeviceType = crate::DeviceType;

        #[allow(dead_code, reason = "only tests compile shaders for other GPUs")]
        fn all_shaders(subgroup: i32) -> Result<Vec<ShaderText>>;
    }
}

thread_local! {
    static LAST_KIND: Cell<u8> = const { Cell::new(0) };
}

fn last_error_kind() -> u8 {
    LAST_KIND.get()
}

/// Runs `action` on a device. An error crosses to C++ as text alone, so its kind is kept here.
fn on<T>(id: GpuId, action: impl FnOnce(&Gpu) -> Result<T>) -> Result<T> {
    let device = Device::new(id.device_type, id.index as usize)?;
    gpu::with(device, action).inspect_err(|error| LAST_KIND.set(kind_for_cpp(error).repr))
}

fn open(id: GpuId) -> Result<Traits> {
    on(id, |gpu| Ok(gpu.traits))
}

fn describe(id: GpuId) -> Result<String> {
    on(id, |gpu| Ok(gpu.description.clone()))
}

fn allocate(id: GpuId, bytes: usize, keep: usize) -> Result<usize> {
    on(id, |gpu| gpu.state().allocate(gpu, bytes as u64, keep as u64))
}

fn release(id: GpuId, buffer: usize, keep: usize) -> Result<()> {
    on(id, |gpu| {
        let mut state = gpu.state();
        state.pool.put_back(buffer);
        state.shrink_to(keep as u64);
        Ok(())
    })
}

fn trim(id: GpuId) -> Result<()> {
    on(id, |gpu| {
        gpu.state().shrink_to(0);
        // wgpu frees dropped buffers when it next looks at the device.
        gpu.finish()
    })
}

fn synchronize(id: GpuId) -> Result<()> {
    on(id, Gpu::finish)
}

unsafe fn upload(id: GpuId, buffer: usize, from: *const u8, bytes: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    on(id, |gpu| unsafe { transfer::upload(gpu, buffer, from, bytes) })
}

unsafe fn download(
    id: GpuId,
    to: *mut u8,
    buffer: usize,
    offset: usize,
    bytes: usize,
) -> Result<()> {
    // SAFETY: the caller's promise.
    on(id, |gpu| unsafe { transfer::download(gpu, to, buffer, offset, bytes) })
}

fn clear(id: GpuId, buffer: usize) -> Result<()> {
    on(id, |gpu| gpu.state().clear(gpu, buffer))
}

fn compile(
    id: GpuId,
    key: u64,
    name: &cxx::CxxString,
    source: &cxx::CxxString,
    bindings: usize,
) -> Result<()> {
    on(id, |gpu| gpu.compile(key, &name.to_string_lossy(), &source.to_string_lossy(), bindings))
}

fn is_compiled(id: GpuId, key: u64) -> Result<bool> {
    on(id, |gpu| Ok(gpu.state().pipelines.get(key).is_some()))
}

fn dispatch(
    id: GpuId,
    key: u64,
    bindings: &[Binding],
    params: &[u8],
    groups: u32,
    work: i64,
) -> Result<bool> {
    on(id, |gpu| gpu.state().dispatch(gpu, key, bindings, params, groups, work))
}

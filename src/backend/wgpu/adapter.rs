//! Finding wgpu's adapter for one of our devices, and what that adapter can do.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use wgpu::{Adapter, Backends, Features, Limits};

use super::command::{MOST_BINDINGS, Traits};
use crate::error::bail;
use crate::hardware::discover::{discover_only, hidden_before};
use crate::text::{Printable, Quoted};
use crate::{Device, DeviceInfo, DeviceType, Result};

/// Lowers the limits below, to test how ops are divided. See docs/gpus.md.
const LIMITS: &str = "ANYDEVICE_GPU_LIMITS";

/// `THREADS` of cpp/backend/wgpu/kernels/common.wgsl.
const THREADS: u32 = 256;

/// The value of one of wgpu's futures, which outside a browser are ready at once.
pub(super) fn ready<T>(future: impl Future<Output = T>) -> Result<T> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Ok(value),
        Poll::Pending => bail!(Kernel, "wgpu did not answer at once"),
    }
}

/// A card's name and PCI address, as wgpu gives them. It has no address for device 0 of bus 0, where
/// Hyper-V puts each card, in a domain of its own.
fn identity(card: &DeviceInfo) -> (&str, &str) {
    (card.name(), card.pci().filter(|address| !address.contains(":00:00.")).unwrap_or_default())
}

/// The adapter of the card that discovery calls `device`. wgpu has an order of its own, and leaves
/// out cards that it cannot drive, so they are matched by name and PCI address.
pub(super) fn find(device: Device) -> Result<Adapter> {
    let inventory = discover_only(|probe| probe.device_type == device.device_type());
    let cards = inventory.devices();
    let Some(position) = cards.iter().position(|card| card.device() == device) else {
        let names: Vec<_> = cards.iter().map(|card| card.device().to_string()).collect();
        match inventory.notes().next() {
            Some((_, note)) if cards.is_empty() => bail!(Unavailable, "{note}"),
            Some((_, note)) => bail!(Unavailable, "{note} ({})", names.join(", ")),
            None => bail!(Unavailable, "the machine has only {}", names.join(", ")),
        }
    };
    let card = &cards[position];
    let is_metal = device.device_type() == DeviceType::MPS;
    let backends = if is_metal { Backends::METAL } else { Backends::VULKAN };
    if !wgpu::Instance::enabled_backend_features().contains(backends) {
        bail!(Unavailable, "this platform's build has no Vulkan kernels; use mps");
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        flags: wgpu::InstanceFlags::empty(),
        // Past its budget a driver may move buffers to the host's memory, where they are far slower.
        memory_budget_thresholds: wgpu::MemoryBudgetThresholds {
            for_resource_creation: Some(97),
            for_device_loss: None,
        },
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let is_it = |adapter: &Adapter| {
        let info = adapter.get_info();
        // Apple silicon has one GPU.
        is_metal || (info.name.as_str(), info.device_pci_bus_id.as_str()) == identity(card)
    };
    // Cards that nothing tells apart come in the loader's order on both sides.
    let may_hide = !is_metal && inventory.notes().next().is_some();
    let hidden = if may_hide { hidden_before(position) } else { Vec::new() };
    let earlier = cards[..position].iter().chain(&hidden);
    let earlier = earlier.filter(|other| identity(other) == identity(card)).count();
    match ready(instance.enumerate_adapters(backends))?.into_iter().filter(is_it).nth(earlier) {
        Some(adapter) => Ok(adapter),
        None => bail!(
            Unavailable,
            "the driver of {} is too old or does not conform to Vulkan",
            Printable(card.name())
        ),
    }
}

/// The least and the greatest size. On Metal wgpu gives the range of every GPU that a Mac has had, but
/// `mps` is Apple's own, whose subgroups all have 32 threads.
fn subgroup_sizes(backend: wgpu::Backend, least: u32, greatest: u32) -> (i32, i32) {
    match backend {
        wgpu::Backend::Metal => (32, 32),
        _ => (least.max(1) as i32, greatest.clamp(4, 128) as i32),
    }
}

/// Whether `dot4I8Packed` is one instruction, which wgpu does not say. A software driver has no better
/// way either, and so tests this one.
#[cfg(not(target_vendor = "apple"))]
fn has_byte_dots(adapter: &Adapter) -> bool {
    use ash::{khr, vk};

    // SAFETY: the adapter is only asked for its properties, in a structure that its driver knows.
    unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }.is_some_and(|card| {
        let known = card.physical_device_capabilities();
        if !known.supports_extension(khr::shader_integer_dot_product::NAME) {
            return false;
        }
        let mut dots = vk::PhysicalDeviceShaderIntegerDotProductProperties::default();
        let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut dots);
        let instance = card.shared_instance().raw_instance();
        // SAFETY: as above. The extension needs Vulkan 1.1, which has this function.
        unsafe { instance.get_physical_device_properties2(card.raw_physical_device(), &mut all) };
        dots.integer_dot_product4x8_bit_packed_signed_accelerated == vk::TRUE
            || known.properties().device_type == vk::PhysicalDeviceType::CPU
    })
}

#[cfg(target_vendor = "apple")]
fn has_byte_dots(_: &Adapter) -> bool {
    false
}

/// What to ask the adapter for, and what the device will then be like.
pub(super) fn choose_traits(adapter: &Adapter) -> Result<(Features, Limits, Traits)> {
    let (offered, limits, info) = (adapter.features(), adapter.limits(), adapter.get_info());
    if limits.max_compute_invocations_per_workgroup.min(limits.max_compute_workgroup_size_x)
        < THREADS
        || (limits.max_storage_buffers_per_shader_stage as usize) < MOST_BINDINGS
    {
        bail!(Unavailable, "{} is below WebGPU's least limits", Printable(&info.name));
    }
    // The shaders move a float64's bits through a 64-bit integer, and its tiles take twice the room.
    let for_float64 = Features::SHADER_F64 | Features::SHADER_INT64;
    let subgroups = subgroup_sizes(info.backend, info.subgroup_min_size, info.subgroup_max_size);
    let mut traits = Traits {
        // Shaders index bytes with 32-bit signed integers.
        binding_bytes: 1 << limits.max_storage_buffer_binding_size.min(1 << 30).ilog2(),
        // About a third of a second on the slowest GPUs. amdgpu resets a GPU after two seconds.
        work: 1 << 34,
        subgroup: if offered.contains(Features::SUBGROUP) { subgroups.0 } else { 1 },
        widest_subgroup: subgroups.1,
        // The tiles of bytes take more than WebGPU's least workgroup memory.
        byte_dots: has_byte_dots(adapter) && limits.max_compute_workgroup_storage_size >= 32 << 10,
        // The connection tries it.
        float16: true,
        float64: offered.contains(for_float64)
            && limits.max_compute_workgroup_storage_size >= 32 << 10,
    };
    lower(&mut traits, &std::env::var_os(LIMITS).unwrap_or_default().to_string_lossy())?;
    let mut features = if traits.float64 { for_float64 } else { Features::empty() };
    features.set(Features::SUBGROUP, traits.subgroup > 1);
    features |= offered & Features::TIMESTAMP_QUERY;
    Ok((features, limits, traits))
}

fn lower(traits: &mut Traits, settings: &str) -> Result<()> {
    for setting in settings.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
        match setting {
            "small" => (traits.binding_bytes, traits.work) = (1 << 18, 1 << 24),
            "no-subgroups" => traits.subgroup = 1,
            "no-float64" => traits.float64 = false,
            "no-float16" => traits.float16 = false,
            "no-dots" => traits.byte_dots = false,
            _ => bail!(
                InvalidArgument,
                "{LIMITS} has {}, but may list only small, no-subgroups, no-float64, no-float16 and no-dots",
                Quoted(setting)
            ),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apples_subgroups_have_32_threads_whatever_wgpu_reports() {
        assert_eq!(subgroup_sizes(wgpu::Backend::Metal, 4, 64), (32, 32));
        assert_eq!(subgroup_sizes(wgpu::Backend::Vulkan, 32, 64), (32, 64));
    }
}

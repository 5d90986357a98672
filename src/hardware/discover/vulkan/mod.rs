//! Vulkan devices, through the system's loader.

mod masks;

use std::sync::OnceLock;

use ash::{Entry, Instance, vk};

use super::{DeviceInfo, Found, sysfs};
use crate::text::uuid;
use crate::{DeviceType, ProcessorTarget, system};

/// The threads in a workgroup of our shaders, and the most buffers that one binds. WebGPU promises both.
const THREADS: u32 = 256;
const BINDINGS: u32 = 8;

struct Card {
    info: DeviceInfo,
    vendor: u32,
    is_hidden: bool,
}

/// Why wgpu or our shaders would refuse a device. A figure that its driver leaves at zero is unknown.
fn unsupported(
    limits: &vk::PhysicalDeviceLimits,
    driver: &vk::PhysicalDeviceDriverProperties<'_>,
    is_portability: bool,
) -> Option<&'static str> {
    let threads =
        limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    if is_portability || (driver.driver_id.as_raw() != 0 && driver.conformance_version.major == 0) {
        Some("its driver does not conform to Vulkan")
    } else if (1..THREADS).contains(&threads)
        || (1..BINDINGS).contains(&limits.max_per_stage_descriptor_storage_buffers)
    {
        Some("it is below WebGPU's least limits, which anydevice's kernels need")
    } else {
        None
    }
}

/// # Safety
///
/// `device` is one of `instance`'s, which is for Vulkan 1.1.
unsafe fn describe(instance: &Instance, device: vk::PhysicalDevice) -> Card {
    let mut driver = vk::PhysicalDeviceDriverProperties::default();
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    let mut bus = vk::PhysicalDevicePCIBusInfoPropertiesEXT::default();
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    // SAFETY: the handles are valid, and each query is made only where the device says it has it.
    let (basics, heaps, [has_bus, has_budget, is_portability]) = unsafe {
        let basics = instance.get_physical_device_properties(device);
        let extensions = instance.enumerate_device_extension_properties(device).unwrap_or_default();
        let modern = basics.api_version >= vk::API_VERSION_1_1;
        let has =
            |name| modern && extensions.iter().any(|e| e.extension_name_as_c_str() == Ok(name));
        let (has_bus, has_budget) =
            (has(ash::ext::pci_bus_info::NAME), has(ash::ext::memory_budget::NAME));
        if modern {
            let mut query = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
            if has_bus {
                query = query.push_next(&mut bus);
            }
            if basics.api_version >= vk::API_VERSION_1_2 || has(ash::khr::driver_properties::NAME) {
                query = query.push_next(&mut driver);
            }
            instance.get_physical_device_properties2(device, &mut query);
        }
        if has_budget {
            let mut query = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
            instance.get_physical_device_memory_properties2(device, &mut query);
        }
        let traits = [has_bus, has_budget, has(ash::khr::portability_subset::NAME)];
        (basics, instance.get_physical_device_memory_properties(device), traits)
    };

    let integrated = basics.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU;
    let mut local: Vec<_> = heaps.memory_heaps_as_slice().iter().enumerate().collect();
    local.retain(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    // An integrated GPU's driver may divide its memory among heaps. On a discrete card, a smaller
    // heap is the host's window on the largest.
    if !integrated {
        local = local.into_iter().max_by_key(|(_, heap)| heap.size).into_iter().collect();
    }
    let total = local.iter().map(|(_, heap)| heap.size).reduce(u64::saturating_add);
    let free =
        local.iter().map(|&(n, _)| budget.heap_budget[n].saturating_sub(budget.heap_usage[n]));
    let name = basics.device_name_as_c_str().unwrap_or(c"Vulkan device").to_string_lossy();
    let software = basics.device_type == vk::PhysicalDeviceType::CPU;
    let target = if software { ProcessorTarget::Cpu } else { ProcessorTarget::Gpu };
    let [domain, number, slot, function] =
        [bus.pci_domain, bus.pci_bus, bus.pci_device, bus.pci_function].map(u64::from);
    let info = DeviceInfo {
        memory_total: total,
        memory_free: free.reduce(u64::saturating_add).filter(|_| has_budget),
        uuid: (ids.device_uuid != [0; 16]).then(|| uuid(&ids.device_uuid)),
        pci: has_bus.then(|| sysfs::pci_address(domain, number, slot, function)),
        integrated,
        unsupported: unsupported(&basics.limits, &driver, is_portability).map(String::from),
        ..DeviceInfo::new(DeviceType::Vulkan.into(), target, name)
    };
    Card { info, vendor: basics.vendor_id, is_hidden: false }
}

/// Every device, in the loader's order.
fn list() -> Result<Vec<Card>, String> {
    // The loader stays loaded, since drivers leave exit handlers and threads behind.
    static LOADER: OnceLock<Entry> = OnceLock::new();
    // SAFETY: the system's Vulkan loader is sound to load, and outlives everything made from it.
    let entry = unsafe { Entry::load_from(system::driver_path(system::VULKAN_LOADER)) };
    let entry = entry.map_err(|_| "the Vulkan loader is not installed")?;
    let entry = LOADER.get_or_init(|| entry);

    let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
    let mut request = vk::InstanceCreateInfo::default().application_info(&application);
    // The loader hides a driver that is built on another API, such as MoltenVK, unless it is asked.
    let portability = ash::khr::portability_enumeration::NAME;
    // SAFETY: the loader is loaded.
    let extensions =
        unsafe { entry.enumerate_instance_extension_properties(None) }.unwrap_or_default();
    let wanted = [portability.as_ptr()];
    if extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(portability)) {
        request = request
            .flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR)
            .enabled_extension_names(&wanted);
    }
    // SAFETY: the request is complete, and the instance is destroyed after the last use of it.
    let devices = unsafe {
        entry.create_instance(&request, None).and_then(|instance| {
            let devices = instance.enumerate_physical_devices();
            let devices =
                devices.map(|all| all.into_iter().map(|one| describe(&instance, one)).collect());
            instance.destroy_instance(None);
            devices
        })
    };
    devices.map_err(|error| format!("no Vulkan driver works (error {})", error.as_raw()))
}

pub(super) fn probe() -> Result<Found, String> {
    let mut cards = list()?;
    if cards.is_empty() {
        return Err("no Vulkan driver has a device".into());
    }
    let note = masks::hide(&mut cards);
    let visible = cards.into_iter().filter(|card| !card.is_hidden);
    Ok(Found { devices: visible.map(|card| card.info).collect(), note })
}

/// The hidden cards that the loader lists before the device with this index.
#[cfg(feature = "wgpu")]
pub(crate) fn hidden_before(index: usize) -> Vec<DeviceInfo> {
    let mut cards = list().unwrap_or_default();
    masks::hide(&mut cards);
    let visible = (0..cards.len()).filter(|&position| !cards[position].is_hidden).nth(index);
    cards.truncate(visible.unwrap_or(0));
    cards.into_iter().filter(|card| card.is_hidden).map(|card| card.info).collect()
}

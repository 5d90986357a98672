//! Vulkan devices, through the system's loader.

use std::sync::OnceLock;

use ash::{Entry, Instance, vk};

use super::{DeviceInfo, Found, sysfs};
use crate::text::uuid;
use crate::{DeviceType, ProcessorTarget, system};

/// # Safety
///
/// `device` is one of `instance`'s, which is for Vulkan 1.1.
unsafe fn describe(instance: &Instance, device: vk::PhysicalDevice) -> DeviceInfo {
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    let mut bus = vk::PhysicalDevicePCIBusInfoPropertiesEXT::default();
    let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
    // SAFETY: the handles are valid, and each query is made only where the device says it has it.
    let (basics, heaps, has_bus, has_budget) = unsafe {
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
            instance.get_physical_device_properties2(device, &mut query);
        }
        if has_budget {
            let mut query = vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
            instance.get_physical_device_memory_properties2(device, &mut query);
        }
        (basics, instance.get_physical_device_memory_properties(device), has_bus, has_budget)
    };

    let own = heaps.memory_heaps_as_slice().iter().enumerate();
    let own = own.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    let largest = own.max_by_key(|(_, heap)| heap.size);
    let free =
        |(heap, _): (usize, _)| budget.heap_budget[heap].saturating_sub(budget.heap_usage[heap]);
    let name = basics.device_name_as_c_str().unwrap_or(c"Vulkan device").to_string_lossy();
    let software = basics.device_type == vk::PhysicalDeviceType::CPU;
    let target = if software { ProcessorTarget::Cpu } else { ProcessorTarget::Gpu };
    let [domain, number, slot, function] =
        [bus.pci_domain, bus.pci_bus, bus.pci_device, bus.pci_function].map(u64::from);
    DeviceInfo {
        memory_total: largest.map(|(_, heap)| heap.size),
        memory_free: largest.filter(|_| has_budget).map(free),
        uuid: (ids.device_uuid != [0; 16]).then(|| uuid(&ids.device_uuid)),
        pci: has_bus.then(|| sysfs::pci_address(domain, number, slot, function)),
        integrated: basics.device_type == vk::PhysicalDeviceType::INTEGRATED_GPU,
        ..DeviceInfo::new(DeviceType::Vulkan.into(), target, name)
    }
}

pub(super) fn probe() -> Result<Found, String> {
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
    let devices =
        devices.map_err(|error| format!("no Vulkan driver works (error {})", error.as_raw()))?;
    Found::some_or(devices, "no Vulkan driver has a device")
}

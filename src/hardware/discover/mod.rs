//! Looking at the machine, one probe per kind of hardware. Looking starts no runtime, so a process
//! can still fork afterwards.

mod accel;
mod amd;
mod apple;
mod cgroup;
mod cpu;
mod intel;
mod inventory;
pub(crate) mod mask;
mod nvidia;
pub(crate) mod stored;
mod sysfs;
mod table;
mod tpu;
pub(crate) mod version;
mod vulkan;

pub use self::inventory::{DeviceInfo, Inventory};
#[cfg(feature = "wgpu")]
pub(crate) use self::vulkan::hidden_before;
use crate::system::exit::InDriver;
use crate::{Device, DeviceType, NativeRuntimeBackendKind as Backend, ProcessorTarget};

/// A probe's devices, which [`discover_only`] numbers, and why any are left out.
#[derive(Default)]
struct Found {
    devices: Vec<DeviceInfo>,
    note: Option<String>,
}

impl Found {
    /// An error for `absent` if there are no devices.
    fn some_or(devices: Vec<DeviceInfo>, absent: &str) -> Result<Self, String> {
        match devices.is_empty() {
            true => Err(absent.to_owned()),
            false => Ok(Self { devices, note: None }),
        }
    }
}

pub(crate) struct Probe {
    pub device_type: DeviceType,
    pub target: ProcessorTarget,
    run: fn() -> Result<Found, String>,
}

pub(crate) const PROBES: [Probe; 9] = [
    Probe { device_type: DeviceType::CPU, target: ProcessorTarget::Cpu, run: cpu::probe },
    Probe { device_type: DeviceType::CUDA, target: ProcessorTarget::Gpu, run: nvidia::probe },
    Probe { device_type: DeviceType::HIP, target: ProcessorTarget::Gpu, run: amd::probe },
    Probe { device_type: DeviceType::MPS, target: ProcessorTarget::Gpu, run: apple::probe },
    Probe { device_type: DeviceType::XPU, target: ProcessorTarget::Gpu, run: intel::probe },
    Probe { device_type: DeviceType::Vulkan, target: ProcessorTarget::Gpu, run: vulkan::probe },
    Probe { device_type: DeviceType::XLA, target: ProcessorTarget::Tpu, run: tpu::probe },
    Probe { device_type: DeviceType::HPU, target: ProcessorTarget::Npu, run: accel::probe_gaudi },
    Probe { device_type: DeviceType::PrivateUse1, target: ProcessorTarget::Npu, run: accel::probe },
];

pub(crate) use accel::NPU_BACKENDS;

impl Probe {
    /// The back end that its note is filed under. NPUs have one each, and share a note.
    pub fn backend(&self) -> Backend {
        match self.device_type {
            DeviceType::PrivateUse1 => "npu".into(),
            _ => self.device_type.into(),
        }
    }
}

/// Finds the machine's devices, afresh on each call. A probe that fails leaves a note instead.
///
/// This loads the system's Vulkan drivers, which [`select_device`](crate::select_device) does only
/// for a request that can use them.
///
/// ```
/// let inventory = anydevice::discover();
/// assert_eq!(inventory.devices()[0].device(), anydevice::Device::CPU);
/// println!("{inventory}");
/// ```
pub fn discover() -> Inventory {
    discover_only(|_| true)
}

pub(crate) fn discover_only(wanted: impl Fn(&Probe) -> bool) -> Inventory {
    discover_in_turn(|probe, _| wanted(probe))
}

/// `wanted` also gets the devices that the earlier probes have found.
pub(crate) fn discover_in_turn(wanted: impl Fn(&Probe, &[DeviceInfo]) -> bool) -> Inventory {
    let mut inventory = Inventory::empty();
    for probe in &PROBES {
        if !wanted(probe, &inventory.devices) {
            continue;
        }
        let first = inventory.devices.len();
        // Probes call into crates and drivers that we don't control.
        let found = InDriver::enter().map_err(String::from).and_then(|_inside| {
            std::panic::catch_unwind(probe.run).unwrap_or(Err("the probe failed".into()))
        });
        let mut found = found.unwrap_or_else(|note| Found { note: Some(note), ..Found::default() });
        for (index, info) in found.devices.into_iter().enumerate() {
            match Device::new(probe.device_type, index) {
                Ok(device) => {
                    inventory.devices.push(DeviceInfo { device: device.canonical(), ..info })
                }
                Err(_) => found.note = Some("devices past index 127 have no name".into()),
            }
        }
        inventory.notes.extend(found.note.map(|note| (probe.backend(), note)));
        share_host_memory(&mut inventory.devices, first);
    }
    inventory
}

/// An integrated GPU has no more free memory than the host and its own carve-out, and has the host's
/// figures if it reports none. This amends the devices from position `first` on.
fn share_host_memory(devices: &mut [DeviceInfo], first: usize) {
    let mut host = devices.first().filter(|first| first.device == Device::CPU).cloned();
    let least = |a: Option<u64>, b: Option<u64>| a.into_iter().chain(b).min();
    let is_integrated =
        |info: &&mut DeviceInfo| info.integrated && info.target == ProcessorTarget::Gpu;
    for gpu in devices[first..].iter_mut().filter(is_integrated) {
        let host = host.get_or_insert_with(cpu::describe);
        let carve_out = gpu.pci().and_then(amd::free_carve_out).unwrap_or(0);
        // Windows gives each process a budget that already allows for both.
        let is_exact = cfg!(windows) && gpu.memory_free.is_some();
        let most =
            host.memory_free.map(|free| free.saturating_add(carve_out)).filter(|_| !is_exact);
        gpu.memory_total = gpu.memory_total.or(host.memory_total);
        gpu.memory_free = least(least(gpu.memory_free, gpu.memory_total), most);
    }
}

/// The Vulkan device that is the same card as `device`, which is AMD's or Intel's.
#[cfg(feature = "wgpu")]
pub(crate) fn vulkan_twin(device: Device) -> Option<Device> {
    let find = |device_type| discover_only(|probe| probe.device_type == device_type).devices;
    let card =
        find(device.device_type()).into_iter().find(|card| card.device == device.canonical())?;
    find(DeviceType::Vulkan)
        .into_iter()
        .find(|twin| twin.is_same_card(&card))
        .map(|twin| twin.device)
}

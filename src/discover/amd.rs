//! AMD's GPUs, from the topology that the KFD driver publishes.

use std::io::ErrorKind;
use std::path::Path;

use super::mask::{Mask, Repeat};
use super::{DeviceInfo, Found, sysfs};
use crate::{DeviceType, ProcessorTarget};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
/// The topology of recent APUs looks like a discrete card's.
const APUS: [&str; 13] = [
    "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103",
    "gfx1150", "gfx1151", "gfx1152", "gfx1153",
];

fn gpu(node: &Path) -> Option<DeviceInfo> {
    let all = sysfs::numbers(node.join("properties"));
    let get = |key| all.get(key).copied().unwrap_or(0);
    let render_node = format!("renderD{}", get("drm_render_minor"));
    if get("simd_count") == 0 || sysfs::try_node(Path::new("/dev/dri").join(&render_node)).is_err()
    {
        return None;
    }
    let card = Path::new("/sys/class/drm").join(render_node).join("device");
    let version = get("gfx_target_version");
    let target = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
    let name =
        sysfs::text(card.join("product_name")).unwrap_or_else(|| format!("AMD GPU {target}"));

    // Heap types 1 and 2 are the visible and the invisible part of the card's own memory.
    let banks = sysfs::entries(node.join("mem_banks"))
        .into_iter()
        .map(|bank| sysfs::numbers(bank.join("properties")));
    let own = banks.filter(|bank| matches!(bank.get("heap_type"), Some(1 | 2)));
    let total =
        own.filter_map(|bank| bank.get("size_in_bytes").copied()).reduce(u64::saturating_add);
    let info = |name: &str| sysfs::number(card.join(format!("mem_info_{name}")));
    // An APU's size can be that of its GTT, the host memory that it may map, not of its carve-out.
    let in_gtt = total.zip(info("vram_total")).is_some_and(|(total, own)| total > own);
    let mapped = info("gtt_used").filter(|_| in_gtt).unwrap_or(0);
    let used = info("vram_used").map(|used| used.saturating_add(mapped));
    let location = get("location_id");
    Some(DeviceInfo {
        memory_total: total,
        memory_free: total.zip(used).map(|(total, used)| total.saturating_sub(used)),
        uuid: Some(get("unique_id")).filter(|&id| id != 0).map(|id| format!("GPU-{id:016x}")),
        pci: Some(sysfs::pci_address(
            get("domain"),
            location >> 8,
            location >> 3 & 31,
            location & 7,
        )),
        integrated: get("cpu_cores_count") > 0 || APUS.contains(&target.as_str()),
        architecture: (version > 0).then_some(target),
        ..DeviceInfo::new(DeviceType::HIP.into(), ProcessorTarget::Gpu, name)
    })
}

pub(super) fn probe() -> Result<Found, String> {
    sysfs::require()?;
    if !Path::new(NODES).exists() {
        return Err("the amdgpu compute driver is not loaded".into());
    }
    sysfs::try_node("/dev/kfd").map_err(|error| match error.kind() {
        ErrorKind::NotFound => "/dev/kfd is missing; a container needs it passed in".to_owned(),
        _ => format!("/dev/kfd cannot be opened ({error}); is the user in its group?"),
    })?;
    let cards = sysfs::entries(NODES).iter().filter_map(|node| gpu(node)).collect();
    let found =
        Found::some_or(cards, "no AMD GPU has a render node in /dev/dri that can be opened")?;
    // HIP reads CUDA's variable where its own is not set.
    let hip = Mask::read("HIP_VISIBLE_DEVICES").or_else(|| Mask::read("CUDA_VISIBLE_DEVICES"));
    let rocr = Mask::read("ROCR_VISIBLE_DEVICES");
    let found = rocr.iter().fold(found, |found, mask| mask.apply_as_amd(found, Repeat::Ends));
    Ok(hip.iter().fold(found, |found, mask| mask.apply_as_amd(found, Repeat::IsSkipped)))
}

//! AMD's GPUs, from the topology that the KFD driver publishes.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::mask::{Mask, Repeat};
use super::{DeviceInfo, Found, sysfs};
use crate::{DeviceType, ProcessorTarget};

const NODES: &str = "/sys/class/kfd/kfd/topology/nodes";
/// The topology of recent APUs looks like a discrete card's.
const APUS: [&str; 13] = [
    "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1037", "gfx1103",
    "gfx1150", "gfx1151", "gfx1152", "gfx1153",
];

/// What the KFD driver says of one processor.
struct Node(HashMap<String, u64>);

impl Node {
    fn read(folder: &Path) -> Self {
        Self(sysfs::numbers(folder.join("properties")))
    }

    fn get(&self, key: &str) -> u64 {
        self.0.get(key).copied().unwrap_or(0)
    }

    fn render_node(&self) -> String {
        format!("renderD{}", self.get("drm_render_minor"))
    }

    fn pci(&self) -> String {
        let location = self.get("location_id");
        sysfs::pci_address(self.get("domain"), location >> 8, location >> 3 & 31, location & 7)
    }

    /// A file of the graphics driver about the same card.
    fn card_file(&self, name: &str) -> PathBuf {
        Path::new("/sys/class/drm").join(self.render_node()).join("device").join(name)
    }

    fn memory(&self, figure: &str) -> Option<u64> {
        sysfs::number(self.card_file(&format!("mem_info_{figure}")))
    }
}

/// The free bytes of what the firmware has set aside for the APU at a PCI address. The host does not
/// count those as its own.
pub(super) fn free_carve_out(pci: &str) -> Option<u64> {
    let mut nodes = sysfs::entries(NODES).into_iter().map(|folder| Node::read(&folder));
    let node = nodes.find(|node| node.get("simd_count") > 0 && node.pci() == pci)?;
    Some(node.memory("vram_total")?.saturating_sub(node.memory("vram_used")?))
}

fn gpu(folder: &Path) -> Option<DeviceInfo> {
    let node = Node::read(folder);
    let get = |key| node.get(key);
    let render_node = Path::new("/dev/dri").join(node.render_node());
    if get("simd_count") == 0 || sysfs::try_node(render_node).is_err() {
        return None;
    }
    let version = get("gfx_target_version");
    let target = format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100);
    let name =
        sysfs::text(node.card_file("product_name")).unwrap_or_else(|| format!("AMD GPU {target}"));

    // Heap types 1 and 2 are the visible and the invisible part of the card's own memory.
    let banks = sysfs::entries(folder.join("mem_banks"))
        .into_iter()
        .map(|bank| sysfs::numbers(bank.join("properties")));
    let own = banks.filter(|bank| matches!(bank.get("heap_type"), Some(1 | 2)));
    let total =
        own.filter_map(|bank| bank.get("size_in_bytes").copied()).reduce(u64::saturating_add);
    let info = |figure| node.memory(figure);
    // An APU's size can be that of its GTT, the host memory that it may map, not of its carve-out.
    let in_gtt = total.zip(info("vram_total")).is_some_and(|(total, own)| total > own);
    let mapped = info("gtt_used").filter(|_| in_gtt).unwrap_or(0);
    let used = info("vram_used").map(|used| used.saturating_add(mapped));
    Some(DeviceInfo {
        memory_total: total,
        memory_free: total.zip(used).map(|(total, used)| total.saturating_sub(used)),
        uuid: Some(get("unique_id")).filter(|&id| id != 0).map(|id| format!("GPU-{id:016x}")),
        pci: Some(node.pci()),
        integrated: get("cpu_cores_count") > 0 || APUS.contains(&target.as_str()),
        architecture: (version > 0).then_some(target),
        ..DeviceInfo::new(DeviceType::HIP.into(), ProcessorTarget::Gpu, name)
    })
}

pub(super) fn probe() -> Result<Found, String> {
    all_cards().map(apply_masks)
}

pub(super) fn all_cards() -> Result<Found, String> {
    sysfs::require()?;
    if !Path::new(NODES).exists() {
        return Err("the amdgpu compute driver is not loaded".into());
    }
    sysfs::try_node("/dev/kfd").map_err(|error| match error.kind() {
        ErrorKind::NotFound => "/dev/kfd is missing; a container needs it passed in".to_owned(),
        _ => format!("/dev/kfd cannot be opened ({error}); is the user in its group?"),
    })?;
    let cards = sysfs::entries(NODES).iter().filter_map(|node| gpu(node)).collect();
    Found::some_or(cards, "no AMD GPU has a render node in /dev/dri that can be opened")
}

/// The variables that hide AMD's cards. HIP reads CUDA's where its own is not set.
pub(super) const MASKS: [&str; 3] =
    ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

pub(super) fn apply_masks(found: Found) -> Found {
    let [rocr, hip, cuda] = MASKS.map(Mask::read);
    let found = rocr.iter().fold(found, |found, mask| mask.apply_as_amd(found, Repeat::Ends));
    hip.or(cuda).iter().fold(found, |found, mask| mask.apply_as_amd(found, Repeat::IsSkipped))
}

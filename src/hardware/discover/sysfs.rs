//! Reading Linux's sysfs, where a missing file only means that something is not there.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The note of a probe that needs sysfs, on a system that has none.
pub(super) fn require() -> Result<(), &'static str> {
    if cfg!(target_os = "linux") { Ok(()) } else { Err("anydevice looks for these only on Linux") }
}

pub(super) fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned()).filter(|text| !text.is_empty())
}

/// A decimal number, or a hexadecimal one after `0x`.
pub(super) fn number(path: impl AsRef<Path>) -> Option<u64> {
    let text = text(path)?;
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// A file with a name and a number on each line.
pub(super) fn numbers(path: impl AsRef<Path>) -> HashMap<String, u64> {
    let text = text(path).unwrap_or_default();
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    pairs.filter_map(|(key, value)| Some((key.to_owned(), value.parse().ok()?))).collect()
}

/// Opens a device's node as its runtime would, and closes it. A container sees every card in sysfs,
/// but has the nodes only of its own, and a user may lack the right to use one.
pub(super) fn try_node(path: impl AsRef<Path>) -> std::io::Result<()> {
    fs::File::options().read(true).write(true).open(path).map(drop)
}

/// A folder's entries, with `node2` before `node10`.
pub(super) fn entries(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    paths
}

/// The last part of what a symbolic link points to.
pub(super) fn link_name(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_link(path).ok()?.file_name()?.to_str()?.to_owned())
}

pub(super) fn pci_address(domain: u64, bus: u64, device: u64, function: u64) -> String {
    format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
}

pub(super) struct PciDevice {
    pub folder: PathBuf,
    pub address: String,
    pub id: u64,
}

/// One vendor's devices, in the order of their addresses.
pub(super) fn pci_devices(vendor: u64) -> impl Iterator<Item = PciDevice> {
    entries("/sys/bus/pci/devices").into_iter().filter_map(move |folder| {
        number(folder.join("vendor")).filter(|&found| found == vendor)?;
        let address = folder.file_name()?.to_str()?.to_owned();
        Some(PciDevice { id: number(folder.join("device"))?, address, folder })
    })
}

//! `CUDA_VISIBLE_DEVICES` and its kin, read as torch reads them.

use super::{DeviceInfo, Found};
use crate::text::Printable;

/// One such variable. It is public only to the fuzz targets.
#[derive(Debug)]
pub struct Mask {
    variable: &'static str,
    value: String,
}

/// The number that an entry starts with.
fn leading_number(entry: &str) -> Option<usize> {
    let entry = entry.trim();
    let unsigned = entry.strip_prefix(['+', '-']).unwrap_or(entry);
    let digits = &unsigned[..unsigned.bytes().take_while(u8::is_ascii_digit).count()];
    digits.parse().ok().filter(|&number| number == 0 || !entry.starts_with('-'))
}

impl Mask {
    /// `variable` is for messages.
    pub fn new(variable: &'static str, value: String) -> Self {
        Self { variable, value }
    }

    /// `None` where the variable is not set, which hides nothing.
    pub fn read(variable: &'static str) -> Option<Self> {
        Some(Self::new(variable, std::env::var_os(variable)?.to_string_lossy().into_owned()))
    }

    /// `GPU-` or `MIG-`, if the mask is a list of such ids rather than of numbers.
    pub fn id_prefix(&self) -> Option<&'static str> {
        ["GPU-", "MIG-"].into_iter().find(|prefix| self.value.starts_with(prefix))
    }

    /// Whether it hides every device, whatever there are.
    pub fn hides_all(&self) -> bool {
        self.id_prefix().is_none()
            && self.value.split(',').next().and_then(leading_number).is_none()
    }

    /// The positions of the visible devices, in their new order.
    pub fn visible(&self, uuids: &[Option<&str>]) -> Vec<usize> {
        let resolve = |entry: &str| match self.id_prefix() {
            None => leading_number(entry).filter(|&index| index < uuids.len()),
            Some(prefix) => {
                let named =
                    |&index: &usize| uuids[index].is_some_and(|uuid| uuid.starts_with(entry));
                let mut matches = (0..uuids.len()).filter(named);
                matches.next().filter(|_| entry.starts_with(prefix) && matches.next().is_none())
            }
        };
        let mut visible = Vec::new();
        for index in self.value.split(',').map_while(resolve) {
            if visible.contains(&index) {
                return Vec::new();
            }
            visible.push(index);
        }
        visible
    }

    /// Says that it leaves `left` devices of `all`.
    pub fn describe(&self, left: usize, all: usize) -> String {
        let value = if self.value.is_empty() { "\"\"" } else { &self.value };
        let plural = if all == 1 { "" } else { "s" };
        format!("{}={} leaves {left} of {all} device{plural}", self.variable, Printable(value))
    }

    pub(super) fn apply(&self, found: Found) -> Found {
        let uuids: Vec<_> = found.devices.iter().map(DeviceInfo::uuid).collect();
        let devices: Vec<_> =
            self.visible(&uuids).iter().map(|&i| found.devices[i].clone()).collect();
        let own = (devices.len() < uuids.len()).then(|| self.describe(devices.len(), uuids.len()));
        let note =
            found.note.into_iter().chain(own).reduce(|first, next| format!("{first}, and {next}"));
        Found { devices, note }
    }
}

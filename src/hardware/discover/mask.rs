//! `CUDA_VISIBLE_DEVICES` and its kin, each read as its own runtime reads it.

use super::{DeviceInfo, Found};
use crate::text::Brief;

/// One such variable. It is public only to the fuzz targets.
#[derive(Debug)]
pub struct Mask {
    variable: &'static str,
    value: String,
}

/// What a second mention of a device does to an AMD mask.
#[derive(PartialEq)]
pub(super) enum Repeat {
    Ends,
    IsSkipped,
}

/// The one UUID that starts with `entry`, in any case.
fn only_match(entry: &str, uuids: &[Option<&str>]) -> Option<usize> {
    let starts =
        |uuid: &str| uuid.get(..entry.len()).is_some_and(|s| s.eq_ignore_ascii_case(entry));
    let mut matches = (0..uuids.len()).filter(|&index| uuids[index].is_some_and(starts));
    matches.next().filter(|_| entry.len() > "GPU-".len() && matches.next().is_none())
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

    /// The positions of the devices that CUDA sees, in their new order.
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
        format!("{}={} leaves {left} of {all} device{plural}", self.variable, Brief(value))
    }

    pub(super) fn apply_as_cuda(&self, found: Found) -> Found {
        let uuids: Vec<_> = found.devices.iter().map(DeviceInfo::uuid).collect();
        self.keep(&self.visible(&uuids), found)
    }

    /// Numbers and UUIDs may be mixed. An entry that names nothing ends the list.
    pub(super) fn apply_as_amd(&self, found: Found, repeat: Repeat) -> Found {
        let uuids: Vec<_> = found.devices.iter().map(DeviceInfo::uuid).collect();
        let resolve = |entry: &str| {
            let number = entry.trim().parse().ok().filter(|&index| index < uuids.len());
            number.or_else(|| only_match(entry.trim(), &uuids))
        };
        let mut visible = Vec::new();
        for index in self.value.split(',').map_while(resolve) {
            if !visible.contains(&index) {
                visible.push(index);
            } else if repeat == Repeat::Ends {
                break;
            }
        }
        self.keep(&visible, found)
    }

    /// For a mask that only hides devices, and keeps their order. `0.1`, a part of card 0, counts
    /// as that card.
    pub(super) fn apply_as_set(&self, found: Found) -> Found {
        let listed: Vec<_> = self.value.split(',').filter_map(leading_number).collect();
        self.retain(found, |index| listed.contains(&index))
    }

    /// The value of the variable.
    pub fn text(&self) -> &str {
        &self.value
    }

    pub(super) fn retain(&self, found: Found, is_visible: impl Fn(usize) -> bool) -> Found {
        let visible: Vec<_> = (0..found.devices.len()).filter(|&index| is_visible(index)).collect();
        self.keep(&visible, found)
    }

    fn keep(&self, visible: &[usize], found: Found) -> Found {
        let all = found.devices.len();
        let devices: Vec<_> = visible.iter().map(|&i| found.devices[i].clone()).collect();
        let own = (devices.len() < all).then(|| self.describe(devices.len(), all));
        let note =
            found.note.into_iter().chain(own).reduce(|first, next| format!("{first}, and {next}"));
        Found { devices, note }
    }
}

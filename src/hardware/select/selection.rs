//! A choice, and the reasons for it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::stored::Stored;
use crate::text::Printable;
use crate::types::stored_by_name;
use crate::{Device, DeviceInfo};

/// The ways in which a device can lose. Each prints and is stored as Python names it, such as
/// `same_card`.
///
/// ```
/// assert_eq!(anydevice::ReasonKind::SameCard.to_string(), "same_card");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReasonKind {
    /// No entry that was tried asks for it.
    NotRequested,
    /// Its back end is not among those that the caller can drive.
    Backend,
    /// Its driver or architecture is too old for anydevice's kernels.
    Unsupported,
    /// It has less memory than `min_memory`, or an unknown amount.
    Memory,
    /// The local rank maps to another device.
    Rank,
    /// It is the chosen card, or an earlier one, seen through another back end or driver.
    SameCard,
    /// It would do, but the chosen device comes first in the order of preference.
    Outranked,
}

stored_by_name!(ReasonKind {
    NotRequested => "not_requested",
    Backend => "backend",
    Unsupported => "unsupported",
    Memory => "memory",
    Rank => "rank",
    SameCard => "same_card",
    Outranked => "outranked",
});

/// One reason why a device lost. It prints as a phrase about that device.
///
/// ```
/// use anydevice::{Inventory, ReasonKind, SelectOptions, select};
///
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/inventories/four-gpu-node.json");
/// let four_gpus = Inventory::from_file(path)?;
/// let selection = select(&"cuda:1".parse()?, &four_gpus, &SelectOptions::default())?;
/// let cpu = &selection.candidates()[0];
/// assert_eq!(cpu.reasons()[0].kind(), ReasonKind::NotRequested);
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reason {
    pub(super) kind: ReasonKind,
    pub(super) text: String,
}

impl Reason {
    /// Which rule it broke.
    pub fn kind(&self) -> ReasonKind {
        self.kind
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.text).fmt(f)
    }
}

/// A device that was considered.
///
/// ```
/// let selection = anydevice::select_device("cpu")?;
/// let chosen = selection.candidates().iter().find(|candidate| candidate.reasons().is_empty());
/// assert_eq!(chosen.map(|candidate| candidate.info()), Some(selection.info()));
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Candidate {
    pub(super) info: DeviceInfo,
    pub(super) reasons: Vec<Reason>,
}

impl Candidate {
    /// The device.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// Every reason why it lost, one of each kind. The chosen device has none.
    pub fn reasons(&self) -> &[Reason] {
        &self.reasons
    }

    pub(crate) fn joined_reasons(&self) -> String {
        self.reasons.iter().map(Reason::to_string).collect::<Vec<_>>().join("; ")
    }
}

/// The device that [`select`](crate::select) chose, and why. It prints as its
/// [explanation](Self::explain), and is stored whole, with a format version.
///
/// ```
/// let selection = anydevice::select_device("cpu")?;
/// assert!(selection.explain().starts_with("chose cpu"));
/// # Ok::<(), anydevice::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "Stored", try_from = "Stored")]
pub struct Selection {
    pub(super) chosen: usize,
    pub(super) candidates: Vec<Candidate>,
    /// What was asked, and under what conditions.
    pub(super) asked: String,
    /// Why earlier entries failed, and what was hidden from the one that did not.
    pub(super) remarks: Vec<String>,
}

impl Selection {
    /// The chosen device.
    pub fn device(&self) -> Device {
        self.info().device
    }

    /// All that is known about it.
    pub fn info(&self) -> &DeviceInfo {
        &self.candidates[self.chosen].info
    }

    /// Every device of the inventory, the chosen one too.
    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// The chosen device, and those of its kind that it only outranks, in the order of their indices.
    pub(crate) fn peers(&self) -> Vec<&DeviceInfo> {
        let best = self.info();
        let would_do = |own: &&Candidate| {
            (&own.info.backend, own.info.target) == (&best.backend, best.target)
                && own.reasons.iter().all(|reason| reason.kind == ReasonKind::Outranked)
        };
        let mut peers: Vec<_> =
            self.candidates.iter().filter(would_do).map(Candidate::info).collect();
        peers.sort_by_key(|info| info.device.index());
        peers
    }

    /// Its stored form, as JSON.
    pub fn to_json(&self) -> String {
        crate::text::to_json(self)
    }

    /// The choice, then a line for each device that lost and each back end that was missed.
    pub fn explain(&self) -> String {
        let mut lines = vec![format!("chose {} for {}", self.info(), Printable(&self.asked))];
        let losers = self.candidates.iter().filter(|candidate| !candidate.reasons.is_empty());
        lines.extend(
            losers.map(|loser| format!("  not {}: {}", loser.info, loser.joined_reasons())),
        );
        lines.extend(self.remarks.iter().map(|remark| format!("  {}", Printable(remark))));
        lines.join("\n")
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.explain())
    }
}

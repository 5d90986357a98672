//! The stored form of a [`Selection`].

use serde::{Deserialize, Serialize};

use super::{Candidate, Reason, ReasonKind, Selection};
use crate::hardware::discover::version::Version;
use crate::{Device, DeviceInfo};

/// Format 1. Binary formats go by position, so a new field needs a new version.
#[derive(Serialize, Deserialize)]
#[serde(expecting = "a selection")]
pub(super) struct Stored {
    version: Version,
    device: Device,
    asked: String,
    #[serde(deserialize_with = "crate::hardware::discover::stored::devices")]
    devices: Vec<DeviceInfo>,
    /// For each of the devices, why it lost.
    reasons: Vec<Vec<StoredReason>>,
    remarks: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a reason")]
struct StoredReason {
    kind: ReasonKind,
    text: String,
}

impl From<Selection> for Stored {
    fn from(selection: Selection) -> Self {
        let device = selection.device();
        let Selection { candidates, asked, remarks, .. } = selection;
        let store = |Reason { kind, text }| StoredReason { kind, text };
        let split = |own: Candidate| (own.info, own.reasons.into_iter().map(store).collect());
        let (devices, reasons) = candidates.into_iter().map(split).unzip();
        Self { version: Version::default(), device, asked, devices, reasons, remarks }
    }
}

impl TryFrom<Stored> for Selection {
    type Error = String;

    fn try_from(stored: Stored) -> Result<Self, String> {
        let Stored { device, asked, devices, reasons, remarks, .. } = stored;
        if devices.len() != reasons.len() {
            let (devices, reasons) = (devices.len(), reasons.len());
            return Err(format!("there are {devices} devices, but {reasons} lists of reasons"));
        }
        let chosen = devices.iter().position(|info| info.device() == device.canonical());
        let chosen = chosen.ok_or_else(|| format!("the chosen device, {device}, is not listed"))?;
        let restore = |StoredReason { kind, text }| Reason { kind, text };
        let join = |(info, own): (_, Vec<_>)| Candidate {
            info,
            reasons: own.into_iter().map(restore).collect(),
        };
        let candidates = devices.into_iter().zip(reasons).map(join).collect();
        Ok(Self { chosen, candidates, asked, remarks })
    }
}

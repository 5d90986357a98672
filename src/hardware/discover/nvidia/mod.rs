//! NVIDIA's GPUs, numbered as CUDA numbers them, without starting CUDA in this process.

mod driver;
mod nvml;

use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use self::driver::Driver;
use super::mask::Mask;
use super::{DeviceInfo, Found};
use crate::{DeviceType, ProcessorTarget};

/// What our PTX needs; cpp/backend/cuda/ checks the same when a device is opened.
const OLDEST_DRIVER: i32 = 12_010;
const OLDEST_CAPABILITY: (i32, i32) = (7, 5);

/// The variable that hides NVIDIA's cards.
pub(super) const MASK: &str = "CUDA_VISIBLE_DEVICES";

/// A GPU or MIG instance, as NVML or the driver describes it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Card {
    name: String,
    uuid: Option<String>,
    pci: Option<String>,
    capability: Option<(i32, i32)>,
    memory_total: Option<u64>,
    memory_free: Option<u64>,
    integrated: bool,
}

impl Card {
    fn into_info(self, driver_version: i32) -> DeviceInfo {
        let unsupported = if driver_version < OLDEST_DRIVER {
            let (major, minor) = (driver_version / 1000, driver_version % 1000 / 10);
            Some(format!(
                "the driver is for CUDA {major}.{minor}, and anydevice's kernels need 12.1"
            ))
        } else {
            let old = self.capability.filter(|&capability| capability < OLDEST_CAPABILITY);
            old.map(|_| "anydevice's kernels need sm_75 or later".to_owned())
        };
        DeviceInfo {
            memory_total: self.memory_total,
            memory_free: self.memory_free,
            uuid: self.uuid,
            pci: self.pci,
            architecture: self.capability.map(|(major, minor)| format!("sm_{major}{minor}")),
            integrated: self.integrated,
            unsupported,
            ..DeviceInfo::new(DeviceType::CUDA.into(), ProcessorTarget::Gpu, self.name)
        }
    }
}

/// Whether CUDA's numbering follows from NVML's list and the mask. By default CUDA puts the fastest
/// card first, by a measure that only it knows, and promises no order even among cards of one name.
fn order_is_known(machine: &nvml::Machine, mask: Option<&Mask>) -> bool {
    machine.complete
        && machine.divided == 0
        && (machine.cards.len() <= 1
            || mask.is_some_and(|mask| mask.id_prefix().is_some())
            || std::env::var_os("CUDA_DEVICE_ORDER").is_some_and(|order| order == "PCI_BUS_ID"))
}

/// Asks the driver in a child process. That takes seconds on a large node, so the last answer is kept
/// for as long as the cards and the variables stay the same.
fn ask_child(driver: &Driver, machine: Option<&nvml::Machine>) -> Result<Vec<Card>, String> {
    static LAST: Mutex<Option<(String, Vec<Card>)>> = Mutex::new(None);
    let question = machine.map(|machine| {
        let variables = [MASK, "CUDA_DEVICE_ORDER"].map(std::env::var_os);
        format!("{variables:?} {:?}", machine.uuids())
    });
    // A fork may have left the lock held, so it is never waited for.
    if let Ok(Some((asked, cards))) = LAST.try_lock().as_deref()
        && Some(asked) == question.as_ref()
    {
        return Ok(cards.clone());
    }
    let cards = crate::system::ask_in_child("the NVIDIA driver", || driver.cards())?;
    if let Ok(mut last) = LAST.try_lock() {
        *last = question.map(|asked| (asked, cards.clone()));
    }
    Ok(cards)
}

pub(super) fn probe() -> Result<Found, String> {
    let driver = Driver::load()?;
    let version = driver.version;
    let mask = Mask::read(MASK);
    let machine = nvml::read();
    // Once CUDA has started, its view is fixed, whatever the mask now says.
    let started = driver.has_started();
    let hidden = mask.as_ref().is_some_and(Mask::hides_all);

    if let Ok(machine) = &machine
        && !started
        && (hidden || order_is_known(machine, mask.as_ref()))
    {
        let cards = machine.cards.iter().map(|card| card.clone().into_info(version)).collect();
        let found = Found::some_or(cards, "the NVIDIA driver has no GPU")?;
        return Ok(mask.iter().fold(found, |found, mask| mask.apply_as_cuda(found)));
    }

    let cards = if started { driver.cards() } else { ask_child(&driver, machine.as_ref().ok()) };
    let cards = cards.map_err(|failure| match &machine {
        Ok(_) => failure,
        Err(also) => format!("{failure}, and {also}"),
    })?;
    let machine = machine.ok();
    let all = machine.as_ref().map_or(cards.len(), nvml::Machine::device_count);
    let note = match &mask {
        Some(mask) if cards.len() < all || cards.is_empty() => {
            Some(mask.describe(cards.len(), all))
        }
        _ => cards.is_empty().then(|| "the NVIDIA driver has no GPU".to_owned()),
    };
    let complete = |card: Card| match &machine {
        Some(machine) => machine.complete(card).into_info(version),
        None => card.into_info(version),
    };
    Ok(Found { devices: cards.into_iter().map(complete).collect(), note })
}

//! The machine's cards as NVML lists them, which no mask affects.

use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use super::Card;
use crate::hardware::discover::sysfs::pci_address;
use crate::system;

pub(super) struct Machine {
    /// In PCI order.
    pub cards: Vec<Card>,
    instances: Vec<Card>,
    /// The cards that are divided into `instances`.
    pub divided: usize,
    /// Whether every card answered.
    pub complete: bool,
}

impl Machine {
    /// How many devices a mask can choose from.
    pub fn device_count(&self) -> usize {
        self.cards.len() - self.divided + self.instances.len()
    }

    /// Those of the cards and of their instances.
    pub fn uuids(&self) -> Vec<Option<&str>> {
        self.cards.iter().chain(&self.instances).map(|card| card.uuid.as_deref()).collect()
    }

    /// Adds to the driver's description of a card what only NVML knows.
    pub fn complete(&self, card: Card) -> Card {
        // The driver gives the bytes of an id, and can't tell `GPU-` from `MIG-`.
        let digits = |card: &Card| Some(card.uuid.as_ref()?.split_once('-')?.1.to_owned());
        let same = |known: &&Card| digits(known).is_some() && digits(known) == digits(&card);
        match self.cards.iter().chain(&self.instances).find(same) {
            Some(known) => Card {
                uuid: known.uuid.clone(),
                memory_total: known.memory_total.or(card.memory_total),
                memory_free: known.memory_free,
                ..card
            },
            None => card,
        }
    }
}

fn describe(device: &Device<'_>) -> Card {
    let memory = device.memory_info();
    Card {
        name: device.name().unwrap_or_else(|_| "NVIDIA GPU".into()),
        uuid: device.uuid().ok(),
        pci: device
            .pci_info()
            .ok()
            .map(|at| pci_address(at.domain.into(), at.bus.into(), at.device.into(), 0)),
        capability: device.cuda_compute_capability().ok().map(|found| (found.major, found.minor)),
        memory_total: memory.as_ref().ok().map(|memory| memory.total),
        memory_free: memory.as_ref().ok().map(|memory| memory.free),
        // NVML has no figures for a GPU without memory of its own.
        integrated: matches!(memory, Err(NvmlError::NotSupported)),
    }
}

pub(super) fn read() -> Result<Machine, String> {
    let failed = |error| match error {
        NvmlError::LibloadingError(_) => "NVML is not installed".to_owned(),
        error => format!("NVML failed: {error}"),
    };
    let nvml =
        Nvml::builder().lib_path(&system::driver_path(system::NVML)).init().map_err(failed)?;
    let count = nvml.device_count().map_err(failed)?;
    let devices: Vec<_> = (0..count).filter_map(|index| nvml.device_by_index(index).ok()).collect();
    let divided: Vec<_> =
        devices.iter().filter(|d| d.mig_mode().is_ok_and(|mode| mode.current != 0)).collect();
    let instances = divided.iter().flat_map(|device| {
        (0..device.mig_device_count().unwrap_or(0))
            .filter_map(|i| device.mig_device_by_index(i).ok())
    });
    let mut cards: Vec<_> = devices.iter().map(describe).collect();
    cards.sort_by(|a, b| a.pci.cmp(&b.pci));
    Ok(Machine {
        complete: cards.len() == count as usize,
        cards,
        instances: instances.map(|instance| describe(&instance)).collect(),
        divided: divided.len(),
    })
}

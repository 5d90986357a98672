//! Which devices a strategy may use, and how much of each.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::config::{Machine, Quantity, is_gpu};
use crate::hardware::select::select_quietly;
use crate::text::Amount;
use crate::{Device, DeviceInfo, Placement, Result};

/// The bytes of weights that a placement can take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Room {
    /// `None` if nothing is known to limit them.
    pub bytes: Option<u64>,
    pub reason: String,
}

pub(super) struct Rooms<'m, 'a> {
    pub machine: &'m mut Machine<'a>,
    pub budgets: IndexMap<Placement, u64>,
    /// Which devices were left out, and why.
    pub remarks: Vec<String>,
}

impl<'m, 'a> Rooms<'m, 'a> {
    pub fn new(machine: &'m mut Machine<'a>) -> Result<Self> {
        Ok(Self { budgets: machine.budgets()?, machine, remarks: Vec::new() })
    }

    /// The bytes that each numbered block needs beside its weights.
    pub fn cache_of_block(&self) -> u64 {
        self.machine.config.reserve_per_block().map_or(0, |size| size.bytes())
    }

    /// The lesser of its budget and its free memory, of which `taken` bytes go to integrated GPUs.
    pub fn limit(&self, placement: Placement, taken: u64) -> Room {
        let info = placement.device().and_then(|device| self.machine.info(device));
        let memory =
            info.and_then(DeviceInfo::memory_available).map(|own| own.saturating_sub(taken));
        let (bytes, what) = match (self.budgets.get(&placement), memory) {
            (Some(&budget), _) if memory.is_none_or(|memory| budget <= memory) => {
                (budget, "max_memory")
            }
            (_, Some(memory)) if taken > 0 => (memory, "memory that the integrated GPU leaves"),
            (_, Some(free)) if info.is_some_and(|own| own.memory_free.is_some()) => {
                (free, "free memory")
            }
            (_, Some(total)) => (total, "total memory"),
            _ => return Room { bytes: None, reason: "no limit is known".into() },
        };
        Room { bytes: Some(bytes), reason: format!("{} of {what}", Amount(bytes)) }
    }

    /// The [`limit`](Self::limit), less the config's `reserve`, or `staging` bytes if those are more.
    pub fn room(&self, placement: Placement, taken: u64, staging: u64) -> Room {
        let limit = self.limit(placement, taken);
        let Some(bytes) = limit.bytes.filter(|_| placement != Placement::Disk) else {
            return limit;
        };
        let reserve = self.machine.config.reserve.unwrap_or(Quantity::TENTH);
        let (kept, what) = match reserve.of(bytes) {
            kept if kept >= staging => (kept, format!("a reserve of {reserve}")),
            _ => (staging, format!("{} that loading needs", Amount(staging))),
        };
        Room {
            bytes: Some(bytes.saturating_sub(kept)),
            reason: format!("{}, less {what}", limit.reason),
        }
    }

    /// The GPUs that a strategy fills, in order.
    fn gpus(&mut self) -> Result<Vec<DeviceInfo>> {
        let machine = &mut *self.machine;
        let mut options = machine.options.clone();
        let rank = options.local_rank.take();
        let all = select_quietly(machine.config.device(), &machine.inventory, &options)?;
        let mut gpus: Vec<_> = all.peers().into_iter().filter(|own| is_gpu(own)).cloned().collect();
        for other in
            all.candidates().iter().filter(|own| is_gpu(own.info()) && !gpus.contains(own.info()))
        {
            self.remarks.push(format!("not {}: {}", other.info().device, other.joined_reasons()));
        }
        let mut leave_out =
            |gpus: &mut Vec<DeviceInfo>, why: &str, unwanted: &dyn Fn(Device) -> bool| {
                let left_out = gpus.extract_if(.., |gpu| unwanted(gpu.device));
                self.remarks.extend(left_out.map(|gpu| format!("not {}: {why}", gpu.device)));
            };
        // The ranks' cards are dealt before any is judged, so that no rank drifts onto another's.
        if let Some((rank, count @ 2..)) = rank.and_then(|rank| Some((rank, rank.count?))) {
            options.min_memory = None;
            let dealt = select_quietly(machine.config.device(), &machine.inventory, &options)?;
            let (dealt, why) =
                (dealt.peers(), format!("it is another rank's, with {rank} of {count}"));
            let hands = count.min(dealt.len());
            let own: Vec<_> = dealt
                .iter()
                .skip(rank.number % hands)
                .step_by(hands)
                .map(|own| own.device)
                .collect();
            leave_out(&mut gpus, &why, &|gpu| !own.contains(&gpu));
        }
        let info = |gpu| machine.info(gpu);
        if gpus.iter().any(|gpu| !gpu.integrated) {
            let why = "it is integrated, and there is a discrete card";
            leave_out(&mut gpus, why, &|gpu| info(gpu).is_some_and(DeviceInfo::integrated));
        }
        let is_unknown = |gpu: &mut DeviceInfo| {
            gpu.memory_available().is_none()
                && !self.budgets.contains_key(&Placement::from(gpu.device))
        };
        for gpu in gpus.extract_if(.., is_unknown).map(|gpu| gpu.device) {
            machine.warnings.push(format!(
                "{gpu} is not used, as its memory is not known; list it in max_memory"
            ));
        }
        if gpus.is_empty() && rank.is_some() {
            // Called only to refuse, or to warn of, a rank that would fall back to the CPU.
            machine.selection()?;
        }
        Ok(gpus)
    }

    /// The GPUs' rooms, then the CPU's, and then the disk's if `max_memory` lists it. `staging` is
    /// the host memory that loading needs with GPUs, and without.
    pub fn for_strategy(
        &mut self,
        staging: impl Fn(bool) -> u64,
    ) -> Result<IndexMap<Placement, Room>> {
        let gpus = self.gpus()?;
        let mut rooms = IndexMap::new();
        let mut taken = 0_u64;
        for gpu in &gpus {
            let placement = gpu.device.into();
            rooms.insert(placement, self.room(placement, 0, 0));
            let shared = self.limit(placement, 0).bytes.filter(|_| gpu.integrated);
            taken = taken.saturating_add(shared.unwrap_or(0));
        }
        rooms.insert(
            Device::CPU.into(),
            self.room(Device::CPU.into(), taken, staging(!gpus.is_empty())),
        );
        if self.budgets.contains_key(&Placement::Disk) {
            rooms.insert(Placement::Disk, self.limit(Placement::Disk, 0));
        }
        Ok(rooms)
    }
}

//! Dividing a row of units among hosts. Each takes one unbroken stretch, on its GPUs, then its CPU,
//! and then its disk.

use std::collections::VecDeque;
use std::ops::Range;

use super::split::{Row, least};
use crate::config::Strategy;

/// What one unit needs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub weights: u64,
    /// The weights that take the CPU's memory when they are there, as mapped ones do not.
    pub resident: u64,
    /// A unit on a disk has its cache on the CPU.
    pub cache: u64,
}

/// The rooms of one host.
#[derive(Clone, Debug)]
pub(super) struct Host {
    pub gpus: Vec<u64>,
    pub cpu: u64,
    pub disk: Option<u64>,
}

/// Which of the hosts' own rooms the units may need. Less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Overflow {
    Cpu,
    Disk,
}

/// A division in which the GPUs hold all that they can.
pub(super) struct Division {
    pub overflow: Overflow,
    /// The bytes that are on no GPU.
    pub left_over: u128,
    /// For each host, where its GPUs' stretch ends, and where its whole stretch does.
    ends: Vec<[usize; 2]>,
}

/// A host's share of its room is a fraction of 2 to this power.
const SHARE_BITS: u32 = 32;

pub(super) struct Rows {
    /// The weights and the caches.
    whole: Row,
    weights: Row,
    resident: Row,
    caches: Row,
}

impl Rows {
    pub fn new(sizes: &[Size]) -> Self {
        let row = |part: fn(&Size) -> u64| Row::new(sizes.iter().map(part));
        Self {
            whole: row(|size| size.weights.saturating_add(size.cache)),
            weights: row(|size| size.weights),
            resident: row(|size| size.resident),
            caches: row(|size| size.cache),
        }
    }

    /// Where the CPU's part of a stretch ends, if it and the disk can hold that stretch.
    fn cpu_end(&self, host: &Host, stretch: Range<usize>) -> Option<usize> {
        let room = u128::from(host.cpu).checked_sub(self.caches.sum(stretch.clone()))?;
        let end = self.resident.reach(stretch.start, room as u64).min(stretch.end);
        let disk_holds = |disk| self.weights.sum(end..stretch.end) <= u128::from(disk);
        (end == stretch.end || host.disk.is_some_and(disk_holds)).then_some(end)
    }

    /// How many units the hosts can hold.
    pub fn reach(&self, hosts: &[Host]) -> usize {
        hosts.iter().fold(0, |reached, host| {
            let start = self.whole.reach_of_all(reached, &host.gpus);
            let is_most = |more| self.cpu_end(host, start..start + more as usize + 1).is_none();
            start + least((self.whole.count() - start) as u128, is_most) as usize
        })
    }

    /// The division that leaves the fewest bytes off the GPUs, with no disk if that can be done.
    pub fn divide(&self, hosts: &[Host]) -> Option<Division> {
        [Overflow::Cpu, Overflow::Disk]
            .into_iter()
            .find_map(|overflow| self.cheapest(hosts, overflow, 1 << SHARE_BITS))
    }

    /// As `divide`, with each host held to a share of its room for the overflow.
    fn cheapest(&self, hosts: &[Host], overflow: Overflow, share: u128) -> Option<Division> {
        let part = |room: u64| ((u128::from(room) * share) >> SHARE_BITS) as u64;
        // For each count of units, the least that the hosts so far leave off their GPUs.
        let mut costs = vec![None; self.whole.count() + 1];
        costs[0] = Some(0);
        let mut starts = Vec::new();
        for host in hosts {
            let host = match overflow {
                Overflow::Cpu => Host { cpu: part(host.cpu), disk: None, ..host.clone() },
                Overflow::Disk => Host { disk: host.disk.map(part), ..host.clone() },
            };
            let gpus_hold =
                |own: Range<usize>| self.whole.reach_of_all(own.start, &host.gpus) >= own.end;
            let host_holds = |own| self.cpu_end(&host, own).is_some();
            starts.push([
                extend(&mut costs, gpus_hold, |_| 0),
                extend(&mut costs, host_holds, |own| self.whole.sum(own)),
            ]);
        }
        let (mut end, mut ends) = (self.whole.count(), Vec::new());
        let left_over = costs[end]?;
        for [of_gpus, of_host] in starts.iter().rev() {
            ends.push([of_host[end], end]);
            end = of_gpus[of_host[end]];
        }
        ends.reverse();
        Some(Division { overflow, left_over, ends })
    }

    /// For each host, where the stretch of each GPU ends, then the CPU's, and then the disk's.
    pub fn ends(&self, strategy: Strategy, hosts: &[Host], mut best: Division) -> Vec<Vec<usize>> {
        let count = self.whole.count();
        let gpus: Vec<_> = hosts.iter().flat_map(|host| host.gpus.iter().copied()).collect();
        if !gpus.is_empty() && self.whole.reach_of_all(0, &gpus) == count {
            let (mut ends, mut end) = (self.whole.split(strategy, 0..count, &gpus).into_iter(), 0);
            let of_host = |host: &Host| {
                let own: Vec<_> = ends.by_ref().take(host.gpus.len()).collect();
                end = own.last().copied().unwrap_or(end);
                [own, vec![end; 2]].concat()
            };
            return hosts.iter().map(of_host).collect();
        }
        if hosts.len() > 1 && strategy != Strategy::Sequential {
            let with_share = |share| {
                self.cheapest(hosts, best.overflow, share)
                    .filter(|own| own.left_over == best.left_over)
            };
            best = with_share(least(1 << SHARE_BITS, |share| with_share(share).is_some()))
                .unwrap_or(best);
        }
        let starts = [0].into_iter().chain(best.ends.iter().map(|own| own[1]));
        let of_host = |((host, start), &[middle, end]): ((&Host, usize), &[usize; 2])| {
            let cpu_end = self.cpu_end(host, middle..end).unwrap_or(end);
            [self.whole.split(strategy, start..middle, &host.gpus), vec![cpu_end, end]].concat()
        };
        hosts.iter().zip(starts).zip(&best.ends).map(of_host).collect()
    }
}

/// Brings `costs` up to date for one more taker of a stretch, and gives for each end that stretch's
/// best start; of equal ones, the latest. Any part of a stretch that it `holds` it must hold too.
fn extend(
    costs: &mut [Option<u128>],
    holds: impl Fn(Range<usize>) -> bool,
    cost_of: impl Fn(Range<usize>) -> u128,
) -> Vec<usize> {
    // The starts that may yet be best, with their costs so far. The best is at the front.
    let mut open = VecDeque::<(usize, u128)>::new();
    let step = |(end, cost): (usize, &mut Option<u128>)| {
        let total = |&(start, before): &(usize, u128)| before + cost_of(start..end);
        if let Some(cost) = *cost {
            while open.pop_back_if(|last| total(last) >= cost).is_some() {}
            open.push_back((end, cost));
        }
        while open.pop_front_if(|first| !holds(first.0..end)).is_some() {}
        *cost = open.front().map(total);
        open.front().map_or(end, |first| first.0)
    };
    costs.iter_mut().enumerate().map(step).collect()
}

#[cfg(all(test, feature = "cli"))]
mod tests {
    use super::super::split::tests::{all_ends, fullest, loads};
    use super::*;

    /// Whether a way of dividing needs a disk, its bytes off the GPUs, and the fullest share of a
    /// GPU's room and of a CPU's; or `None` if it does not fit.
    fn judge(sizes: &[Size], hosts: &[Host], ends: &[usize]) -> Option<(bool, u64, [f64; 2])> {
        let load = |part: fn(&Size) -> u64| loads(&Vec::from_iter(sizes.iter().map(part)), ends);
        let (weights, resident) = (load(|own| own.weights), load(|own| own.resident));
        let (caches, counts) = (load(|own| own.cache), load(|_| 1));
        let (mut at, mut needs_disk, mut left_over, mut shares) = (0, false, 0, [0.0_f64; 2]);
        for host in hosts {
            let (cpu, disk) = (at + host.gpus.len(), at + host.gpus.len() + 1);
            let on_gpus: Vec<_> = (at..cpu).map(|gpu| weights[gpu] + caches[gpu]).collect();
            let on_cpu = resident[cpu] + caches[cpu] + caches[disk];
            let fits = on_gpus.iter().zip(&host.gpus).all(|(load, room)| load <= room)
                && on_cpu <= host.cpu
                && host.disk.map_or(counts[disk] == 0, |room| weights[disk] <= room);
            fits.then_some(())?;
            needs_disk |= counts[disk] > 0;
            left_over += weights[cpu] + caches[cpu] + weights[disk] + caches[disk];
            shares[0] = shares[0].max(fullest(&on_gpus, &host.gpus));
            shares[1] = shares[1].max(fullest(&[on_cpu], &[host.cpu]));
            at = disk + 1;
        }
        Some((needs_disk, left_over, shares))
    }

    #[test]
    fn no_division_that_brute_force_finds_is_better() {
        let (mut random, mut kinds) = (fastrand::Rng::with_seed(34), [0; 4]);
        for _ in 0..1500 {
            let most = [4, 12, 1000][random.usize(..3)];
            let size = |_| {
                let weights = random.u64(1..most);
                let resident = if random.u8(..4) == 0 { 0 } else { weights };
                Size { weights, resident, cache: random.u64(..2) * random.u64(..most / 2) }
            };
            let sizes: Vec<_> = (0..5).map(size).collect();
            let host = |_| Host {
                gpus: (0..random.usize(..3)).map(|_| random.u64(..3 * most)).collect(),
                cpu: random.u64(..2 * most),
                disk: (random.u8(..3) == 0).then(|| random.u64(..3 * most)),
            };
            let hosts: Vec<_> = (0..3).map(host).collect();
            let hosts = &hosts[..random.usize(1..4)];
            let ways = all_ends(sizes.len(), hosts.iter().map(|host| host.gpus.len() + 2).sum());
            let ways: Vec<_> = ways
                .iter()
                .filter_map(|way| Some((*way.last()?, judge(&sizes, hosts, way)?)))
                .collect();
            let (rows, case) = (Rows::new(&sizes), format!("{sizes:?} on {hosts:?}"));
            assert_eq!(Some(rows.reach(hosts)), ways.iter().map(|way| way.0).max(), "{case}");
            let whole = ways.iter().filter(|way| way.0 == sizes.len()).map(|way| way.1);
            let Some(division) = rows.divide(hosts) else {
                assert_eq!(whole.count(), 0, "{case}");
                kinds[0] += 1;
                continue;
            };
            let ends = rows.ends(Strategy::Balanced, hosts, division).concat();
            assert_eq!(ends.last(), Some(&sizes.len()), "{case}");
            let ours = judge(&sizes, hosts, &ends).expect(&case);
            kinds[1 + usize::from(ours.1 > 0) + usize::from(ours.0)] += 1;
            // With room on the GPUs their shares count, and otherwise those of the CPUs.
            let cost = |(disk, left_over, shares): (bool, u64, [f64; 2])| {
                (disk, left_over, if disk { 0.0 } else { shares[usize::from(left_over > 0)] })
            };
            assert!(whole.map(cost).all(|way| way >= cost(ours)), "{case} gave {ends:?}");
        }
        assert!(kinds.iter().all(|&count| count > 50), "{kinds:?}");
    }
}

//! Dividing a row of sizes among devices, each of which takes one unbroken stretch.

use std::ops::Range;

use crate::config::Strategy;

/// Where each unit starts, in bytes from the first, and last where they all end.
pub(super) struct Row(Vec<u128>);

impl Row {
    pub fn new(sizes: impl Iterator<Item = u64>) -> Self {
        let ends = sizes.scan(0, |total, size| {
            *total += u128::from(size);
            Some(*total)
        });
        Self([0].into_iter().chain(ends).collect())
    }

    /// The number of units.
    pub fn count(&self) -> usize {
        self.0.len() - 1
    }

    /// The bytes of a stretch.
    pub fn sum(&self, stretch: Range<usize>) -> u128 {
        self.0[stretch.end] - self.0[stretch.start]
    }

    /// The end of the longest stretch from `start` that the devices hold together.
    pub fn reach_of_all(&self, start: usize, rooms: &[u64]) -> usize {
        rooms.iter().fold(start, |reached, &room| self.reach(reached, room))
    }

    /// The end of the longest stretch from `start` that fits in `room`.
    pub fn reach(&self, start: usize, room: u64) -> usize {
        self.0.partition_point(|&end| end <= self.0[start] + u128::from(room)) - 1
    }

    /// Where each device's stretch ends if it takes all that fits, up to `end`. No other way of
    /// filling them gets further.
    fn fill(&self, start: usize, end: usize, rooms: impl Iterator<Item = u64>) -> Vec<usize> {
        let step = |reached: &mut usize, room| {
            *reached = self.reach(*reached, room).min(end);
            Some(*reached)
        };
        rooms.scan(start, step).collect()
    }

    /// As `fill`, with each device held to the least share of its room at which they still reach `end`.
    fn balance(&self, start: usize, end: usize, rooms: &[u64]) -> Vec<usize> {
        // A share is a fraction of 2^64, which is finer than a byte of any room.
        let with_share = |share: u128| {
            self.fill(
                start,
                end,
                rooms.iter().map(|&room| ((u128::from(room) * share) >> 64) as u64),
            )
        };
        with_share(least(1 << 64, |share| with_share(share).last() == Some(&end)))
    }

    /// Where each device's part of `stretch` ends. Together they must be able to hold it.
    pub fn split(&self, strategy: Strategy, stretch: Range<usize>, rooms: &[u64]) -> Vec<usize> {
        let Range { start, end } = stretch;
        let greedy = self.fill(start, end, rooms.iter().copied());
        match strategy {
            _ if rooms.is_empty() => greedy,
            Strategy::Sequential => greedy,
            Strategy::Auto | Strategy::Balanced => self.balance(start, end, rooms),
            Strategy::BalancedLow0 => {
                let others = &rooms[1..];
                let rest_fits =
                    |taken: u128| self.reach_of_all(start + taken as usize, others) >= end;
                let first = start + least((greedy[0] - start) as u128, rest_fits) as usize;
                [vec![first], self.balance(first, end, others)].concat()
            }
        }
    }
}

/// The least number from which on `holds` is true, or `most` if none below it is.
pub(super) fn least(most: u128, holds: impl Fn(u128) -> bool) -> u128 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = low.midpoint(high);
        if holds(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}

#[cfg(all(test, feature = "cli"))]
pub(super) mod tests {
    use super::*;

    /// Every way in which `devices` devices can take stretches of the first `count` or fewer units.
    pub fn all_ends(count: usize, devices: usize) -> Vec<Vec<usize>> {
        (0..devices).fold(vec![Vec::new()], |ways, _| {
            let longer = |way: Vec<usize>| {
                (way.last().copied().unwrap_or(0)..=count)
                    .map(move |end| [&way[..], &[end]].concat())
            };
            ways.into_iter().flat_map(longer).collect()
        })
    }

    pub fn loads(sizes: &[u64], ends: &[usize]) -> Vec<u64> {
        let starts = [0].into_iter().chain(ends.iter().copied());
        starts.zip(ends).map(|(start, &end)| sizes[start..end].iter().sum()).collect()
    }

    /// The sizes are so small that a float tells any two different shares apart.
    pub fn fullest(loads: &[u64], rooms: &[u64]) -> f64 {
        loads
            .iter()
            .zip(rooms)
            .map(|(&load, &room)| load as f64 / room.max(1) as f64)
            .fold(0.0, f64::max)
    }

    #[test]
    fn no_split_that_brute_force_finds_is_better() {
        let mut random = fastrand::Rng::with_seed(18);
        for _ in 0..3000 {
            let most = [3, 12, 1000][random.usize(..3)];
            let sizes: Vec<_> = (0..random.usize(..8)).map(|_| random.u64(..most)).collect();
            let rooms: Vec<_> = (0..random.usize(1..5)).map(|_| random.u64(..4 * most)).collect();
            let fits =
                |ends: &Vec<usize>| loads(&sizes, ends).iter().zip(&rooms).all(|(a, b)| a <= b);
            let mut ways: Vec<_> =
                all_ends(sizes.len(), rooms.len()).into_iter().filter(fits).collect();
            let furthest = ways.iter().map(|ends| ends[rooms.len() - 1]).max();
            ways.retain(|ends| ends.last().copied() == furthest);

            // Less is better.
            let cost = |strategy, ends: &[usize]| {
                let loads = loads(&sizes, ends);
                match strategy {
                    Strategy::Sequential => ends.iter().map(|&end| -(end as f64)).collect(),
                    Strategy::Auto | Strategy::Balanced => vec![fullest(&loads, &rooms)],
                    Strategy::BalancedLow0 => {
                        vec![ends[0] as f64, fullest(&loads[1..], &rooms[1..])]
                    }
                }
            };
            for strategy in [Strategy::Sequential, Strategy::Balanced, Strategy::BalancedLow0] {
                let row = Row::new(sizes.iter().copied());
                let ours = row.split(strategy, 0..row.reach_of_all(0, &rooms), &rooms);
                let case = format!("{strategy:?} of {sizes:?} in {rooms:?} gave {ours:?}");
                assert!(ways.contains(&ours), "{case}");
                assert!(
                    ways.iter().all(|way| cost(strategy, way) >= cost(strategy, &ours)),
                    "{case}"
                );
            }
        }
    }

    #[test]
    fn the_largest_sizes_do_not_wrap() {
        let row = Row::new([u64::MAX; 3].into_iter());
        let rooms = [u64::MAX, 1, u64::MAX];
        assert_eq!(row.split(Strategy::Auto, 0..row.reach_of_all(0, &rooms), &rooms), [1, 1, 2]);
    }
}

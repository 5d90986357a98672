//! Sharing blocks of memory among temporaries whose lives do not overlap.
//!
//! The blocks are separate allocations, since wgpu orders dispatches by whole buffers and binds only so much
//! of one.

use crate::Device;

/// A temporary, and the positions of the first and last steps that need it.
#[derive(Clone, Copy)]
pub(super) struct Life {
    pub device: Device,
    pub bytes: usize,
    pub first: usize,
    pub last: usize,
}

/// Gives each block's device and size, and the block of each memory that has a life.
pub(super) fn share(lives: &[Option<Life>]) -> (Vec<(Device, usize)>, Vec<Option<usize>>) {
    let mut by_birth: Vec<_> =
        (0..).zip(lives).filter_map(|(at, life)| Some((at, (*life)?))).collect();
    by_birth.sort_by_key(|(_, life)| life.first);
    // A block's life ends with that of its latest temporary.
    let (mut blocks, mut places) = (Vec::<Life>::new(), vec![None; lives.len()]);
    for (memory, life) in by_birth {
        let free = (0..)
            .zip(&blocks)
            .filter(|(_, block)| block.device == life.device && block.last < life.first);
        // The smallest that is large enough, or else the largest, which then grows.
        let best = free
            .min_by_key(|(_, block)| (block.bytes < life.bytes, block.bytes.abs_diff(life.bytes)));
        let at = best.map_or(blocks.len(), |(at, _)| at);
        match blocks.get_mut(at) {
            Some(block) => *block = Life { bytes: block.bytes.max(life.bytes), ..life },
            None => blocks.push(life),
        }
        places[memory] = Some(at);
    }
    (blocks.iter().map(|block| (block.device, block.bytes)).collect(), places)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn temporaries_that_are_alive_together_never_share_a_block() {
        let mut random = fastrand::Rng::with_seed(29);
        let lives: Vec<_> = (0..300)
            .map(|_| {
                let (first, bytes) = (random.usize(..200), random.usize(..1000));
                Life { device: Device::CPU, bytes, first, last: first + random.usize(..6) }
            })
            .collect();
        let (blocks, places) = share(&Vec::from_iter(lives.iter().copied().map(Some)));
        for (at, life) in lives.iter().enumerate() {
            assert!(blocks[places[at].unwrap()].1 >= life.bytes);
            for (other, rival) in lives.iter().enumerate().take(at) {
                assert!(
                    places[at] != places[other]
                        || rival.last < life.first
                        || life.last < rival.first
                );
            }
        }
        let alive_at =
            |step| lives.iter().filter(|life| (life.first..=life.last).contains(&step)).count();
        assert_eq!(Some(blocks.len()), (0..210).map(alive_at).max());
    }
}

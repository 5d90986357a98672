//! A model test of the CPU's budget. Budgets belong to the process, so this file has one test.

use anydevice::{DType, Device, DeviceConfig, ErrorKind, Placement, Tensor, empty_cache};

fn apply(limit: Option<usize>) {
    let mut config = DeviceConfig::default();
    if let Some(limit) = limit {
        config.add_budget(Placement::Device(Device::CPU), limit as u64).unwrap();
    }
    config.apply().unwrap();
}

#[test]
fn an_allocation_is_refused_exactly_when_the_live_tensors_would_not_fit() {
    let mut random = fastrand::Rng::with_seed(12);
    let (mut live, mut limit, mut outcomes) = (Vec::<Tensor>::new(), None, [0, 0]);
    let mut last_freed = 0;
    for turn in 0..20_000 {
        let in_use: usize = live.iter().map(|tensor| tensor.shape()[0]).sum();
        let room = limit.map(|limit: usize| limit.saturating_sub(in_use));
        let bytes = match random.u8(..100) {
            0 => {
                limit = (random.u8(..4) > 0).then(|| random.usize(..4 << 20));
                apply(limit);
                continue;
            }
            1 => {
                empty_cache(Device::CPU).unwrap();
                continue;
            }
            2..50 if !live.is_empty() => {
                last_freed = live.swap_remove(random.usize(..live.len())).shape()[0];
                continue;
            }
            // Sizes that a cached block would serve with some to spare, and those at the very limit.
            50..65 => random.usize(last_freed * 4 / 5..=last_freed),
            65..75 => room.unwrap_or(0) + random.usize(..2),
            _ => random.usize(..1 << 20) >> random.u8(..8),
        };
        let fits = bytes <= room.unwrap_or(usize::MAX);
        match Tensor::zeros([bytes], DType::UInt8, Device::CPU) {
            Ok(tensor) if fits => live.push(tensor),
            Err(error) if !fits => assert_eq!(error.kind(), ErrorKind::OutOfMemory),
            other => panic!("turn {turn}: {bytes} bytes with room for {room:?} gave {other:?}"),
        }
        outcomes[usize::from(fits)] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 1000), "{outcomes:?}");
}

//! Whatever its tensors are called, a plan's `device_map` puts just the plan's bytes on each device, and
//! no more than the budget, also with caches and over several hosts. Each line is a tensor, whose first byte is its size.
#![no_main]

use std::collections::{BTreeMap, HashMap};

use anydevice::{DeviceConfig, Inventory, LoadOptions};
use serde_json::json;

const NODE: &str = include_str!("../../tests/fixtures/inventories/four-gpu-node.json");
const STRATEGIES: [&str; 3] = ["sequential", "balanced", "balanced_low_0"];
const BUDGET: u64 = 200;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let tensors = text.lines().filter_map(|line| Some((line.get(1..)?, line.as_bytes()[0].into())));
    let sizes: BTreeMap<&str, u64> = tensors.filter(|own| own.0 != "__metadata__").collect();
    let (mut header, mut end) = (BTreeMap::new(), 0);
    for (name, &size) in &sizes {
        header.insert(
            name,
            json!({"dtype": "U8", "shape": [size], "data_offsets": [end, end + size]}),
        );
        end += size;
    }
    let file = anydevice_fuzz::safetensors(&serde_json::to_vec(&header).unwrap(), 0);

    let config = json!({
        "device_map": STRATEGIES[text.len() % 3],
        "reserve_per_block": text.len() % 5,
        "max_memory": {"0": BUDGET, "1": BUDGET, "2": BUDGET, "3": BUDGET, "cpu": "1GiB"},
    });
    let config: DeviceConfig = serde_json::from_str(&config.to_string()).unwrap();
    let node: Inventory = serde_json::from_str(NODE).unwrap();
    let plan = config.plan(file.path(), Some(&node), LoadOptions::default()).unwrap();

    let shares = config.plan_cluster(file.path(), &[node.clone(), node], LoadOptions::default());
    let shared = shares.unwrap().into_iter().flat_map(|plan| Vec::from_iter(plan.bytes()));
    assert_eq!(shared.map(|(_, bytes)| bytes).sum::<u64>(), end);

    let mut follower = DeviceConfig::default();
    plan.device_map().for_each(|(name, placement)| follower.add_module(name, placement).unwrap());
    let mut placed = HashMap::new();
    for (name, size) in sizes {
        *placed.entry(follower.device_for(name).unwrap()).or_default() += size;
    }
    assert_eq!(placed, plan.bytes().collect());
    assert!(placed.iter().all(|(own, &bytes)| bytes <= BUDGET || own.to_string() == "cpu"));
});

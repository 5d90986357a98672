//! Where a prompt's activations are halves, so that its products run on a GPU's tensor cores.

use anydevice::Device;

/// Up to this many rows, a product waits on its weights, and a replay fuses it best in float32.
pub const FEW_ROWS: usize = 4;

pub fn with_tensor_cores() -> Vec<Device> {
    let is_ampere_or_later = |architecture: &str| {
        architecture.strip_prefix("sm_").is_some_and(|number| number.parse().unwrap_or(0) >= 80)
    };
    let inventory = anydevice::discover();
    let cards = inventory.devices().iter();
    cards
        .filter(|card| card.architecture().is_some_and(is_ampere_or_later))
        .map(|card| card.device())
        .collect()
}

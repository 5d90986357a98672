"""Where a prompt's activations are halves, so that its products run on a GPU's tensor cores."""

from typing import Any

import anydevice as ad

# Up to this many rows, a product waits on its weights, and a replay fuses it best in float32.
FEW_ROWS = 4


def with_tensor_cores(devices: list[ad.Device]) -> set[ad.Device]:
    if all(device.type != ad.DeviceType.CUDA for device in devices):
        return set()
    cards = [card for card in ad.discover().devices if card.backend == "cuda"]
    return {card.device for card in cards if int((card.architecture or "sm_0")[3:]) >= 80}


def half_of(layer: dict[str, Any], has_large_values: bool) -> Any:
    """The half type of all the layer's matrices, or None. Quantized ones round x for themselves."""
    matrices = [w for name, w in layer.items() if len(w.shape) > 1 and "conv" not in name]
    halves = ["bfloat16"] if has_large_values else ["bfloat16", "float16"]
    return next((h for h in halves if all(getattr(w, "dtype", None) == h for w in matrices)), None)

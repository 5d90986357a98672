"""Holds the recorded chat model on a GPU to the same model on the CPU. It needs no torch."""

import anydevice as ad

from .llamas import SMALL, random_llama
from .protocol import Settings, fail

PROMPT = list(range(1, 41))
# The third step of one token is the first replay.
STEPS = [PROMPT, *([token] for token in range(50, 56))]
# Each kind of weights, and the error that rounding activations may cause.
TOLERANCES = {"float32": 0.005, "bfloat16": 0.04, "q8_0": 0.08, "q4_0": 0.08}


def compare(device: str) -> None:
    for kind, tolerance in TOLERANCES.items():
        found, expected = (
            ad.stack([model.logits(tokens) for tokens in STEPS])
            for model in (random_llama(SMALL, kind, where, 64) for where in (device, "cpu"))
        )
        squares = ad.sum((found - expected) ** 2, axis=1) / ad.sum(expected**2, axis=1)
        error = float(ad.max(squares)) ** 0.5
        print(f"{kind}: the logits are within {error:.1e} of the CPU's")
        if not error < tolerance:
            fail(f"with {kind} weights, the logits differ from the CPU's by {error:.1%}")


def chat_model(settings: Settings) -> None:
    compare(settings.device)

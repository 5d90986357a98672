"""The frequencies of a model's rotary position embedding, and the settings that give them."""

import math
from dataclasses import dataclass

from table import Table

KEYS = {"rope_type", "type", "rope_theta", "factor", "partial_rotary_factor"}
LLAMA3_KEYS = {"low_freq_factor", "high_freq_factor", "original_max_position_embeddings"}


@dataclass
class Rope:
    base: float
    # Scaling divides a frequency by this.
    factor: float = 1
    # Llama 3 scales the frequencies below this range, keeps those above it, and blends the rest.
    blended: tuple[float, float] | None = None

    @classmethod
    def from_config(cls, rope: Table, base: float) -> "Rope":
        """Reads one of config.json's objects. `base` is for an object without rope_theta."""
        kind_key = "rope_type" if "rope_type" in rope.values else "type"
        kind, base = rope.get(kind_key, str, "default"), rope.real("rope_theta", base)
        if kind not in ("default", "linear", "llama3"):
            raise rope.refusal(kind_key, "this example runs only default, linear and llama3 rope")
        others = rope.values.keys() - KEYS - (LLAMA3_KEYS if kind == "llama3" else set())
        rope.require(dict.fromkeys(sorted(others)) | {"partial_rotary_factor": 1})
        if kind == "default":
            rope.require({"factor": 1})
            return cls(base)
        if kind == "linear":
            return cls(base, rope.real("factor"))
        one_turn = math.tau / rope.count("original_max_position_embeddings")
        low, high = rope.real("low_freq_factor"), rope.real("high_freq_factor")
        if high <= low:
            raise rope.refusal("high_freq_factor", "it must be above low_freq_factor")
        return cls(base, rope.real("factor"), (low * one_turn, high * one_turn))

    @classmethod
    def from_gguf(cls, metadata: Table, architecture: str) -> "Rope":
        """As in llama.cpp, a factor without a type is linear, and a factor of 0 means none."""
        prefix = f"{architecture}.rope"
        kind = metadata.get(f"{prefix}.scaling.type", str, "linear")
        if kind not in ("none", "linear"):
            reason = "this example runs only none and linear"
            raise metadata.refusal(f"{prefix}.scaling.type", reason)
        key = f"{prefix}.scaling.factor"
        if key not in metadata.values:
            key = f"{prefix}.scale_linear"
        factor = 1 if kind == "none" or metadata.values.get(key) == 0 else metadata.real(key, 1)
        return cls(metadata.real(f"{prefix}.freq_base", 10_000), factor)

    @property
    def stretch(self) -> float:
        """Linear scaling makes the context this many times the length that a model states."""
        return 1 if self.blended else max(self.factor, 1)

    def frequencies(self, pairs: int) -> list[float]:
        return [self._scaled(self.base ** (-pair / pairs)) for pair in range(pairs)]

    def _scaled(self, frequency: float) -> float:
        kept = 0.0
        if self.blended:
            low, high = self.blended
            kept = min(max((frequency - low) / (high - low), 0), 1)
        return frequency * (kept + (1 - kept) / self.factor)

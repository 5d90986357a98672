"""A model's sizes and constants, whichever kind of file it came from."""

import sys
from dataclasses import dataclass, field

from rope import Rope
from table import Table

ONLY_THESE = "this example runs only Llama, Qwen2, Qwen3, Qwen3-MoE, and Gemma 2 and 3 for text"


@dataclass
class Settings:
    # GGUF's name, such as "llama" or "gemma3".
    architecture: str
    layers: int
    width: int
    inner_width: int
    heads: int
    key_heads: int
    head_size: int
    eps: float
    activation: str
    rope: Rope
    interleaved: bool
    # The most tokens in a text.
    context: int
    # Whether the embedding and the head may stand in for each other.
    tied: bool
    cache_dtype: str
    # Of a mixture, in which `inner_width` is each expert's.
    experts: int = 0
    chosen_experts: int = 0
    normalizes_shares: bool = True
    # Only Gemma has the rest.
    attention_scale: float | None = None
    attention_cap: float | None = None
    logit_cap: float | None = None
    # A sliding layer sees this many tokens, its own included, and has `sliding_rope`.
    window: int = 0
    sliding_rope: Rope | None = None
    # Whether each layer slides. The list repeats if it is shorter than the model.
    slides: list[bool] = field(default_factory=lambda: [False])

    def __post_init__(self) -> None:
        if self.heads % self.key_heads:
            raise ValueError(f"{self.heads} heads cannot share {self.key_heads} key heads evenly")
        if self.chosen_experts > self.experts:
            raise ValueError(f"{self.chosen_experts} of {self.experts} experts cannot be chosen")
        if self.head_size % 2 or not self.head_size:
            raise ValueError(f"rope cannot pair the {self.head_size} features of a head")

    @property
    def is_gemma(self) -> bool:
        return self.architecture.startswith("gemma")

    def is_sliding(self, layer: int) -> bool:
        return self.slides[layer % len(self.slides)]


def context_length(table: Table, key: str, rope: Rope) -> int:
    """A model that states no context length has no limit."""
    return int(min(table.count(key, sys.maxsize) * rope.stretch, sys.maxsize))


def sliding_pattern(table: Table, key: str, default: int) -> list[bool]:
    """The key gives a number of layers, of which only the last does not slide."""
    if (period := table.count(key, default)) > 1000:
        raise table.refusal(key)
    return [True] * (period - 1) + [False]

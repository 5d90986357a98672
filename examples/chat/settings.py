"""A model's sizes and constants, whichever kind of file it came from."""

import sys
from dataclasses import dataclass, field

from rope import Rope
from table import Table

ONLY_THESE = "this example runs only Llama, Qwen2, Qwen3, Qwen3-MoE, Qwen3.5, Gemma 2 and Gemma 3"


@dataclass
class Recurrence:
    """The layers of Qwen3.5 that keep a state of a fixed size, in place of keys and values."""

    # Whether each layer does. The list repeats if it is shorter than the model.
    layers: list[bool]
    heads: int
    key_heads: int
    key_size: int
    value_size: int
    # The length of the convolution over the tokens.
    taps: int
    # Whether the heads take the key heads in turn, as in GGUF, and not in runs.
    tiled: bool

    def __post_init__(self) -> None:
        if self.heads % self.key_heads:
            raise ValueError(f"{self.heads} heads cannot share {self.key_heads} key heads evenly")

    @property
    def channels(self) -> int:
        return 2 * self.key_heads * self.key_size + self.heads * self.value_size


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
    recurrence: Recurrence | None = None
    # How many features of a head rope turns, if not all.
    turned: int | None = None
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
        turned = self.head_size if self.turned is None else self.turned
        if turned % 2 or not 0 < turned <= self.head_size:
            raise ValueError(
                f"rope cannot pair {turned} of the {self.head_size} features of a head"
            )

    @property
    def is_gemma(self) -> bool:
        return self.architecture.startswith("gemma")

    def is_sliding(self, layer: int) -> bool:
        return self.slides[layer % len(self.slides)]

    def recurrence_of(self, layer: int) -> Recurrence | None:
        layers = self.recurrence.layers if self.recurrence else [False]
        return self.recurrence if layers[layer % len(layers)] else None


def context_length(table: Table, key: str, rope: Rope) -> int:
    """A model that states no context length has no limit."""
    return int(min(table.count(key, sys.maxsize) * rope.stretch, sys.maxsize))


def all_but_last(table: Table, key: str, default: int) -> list[bool]:
    """The key gives a number of layers, of which only the last has full attention."""
    if (period := table.count(key, default)) > 1000:
        raise table.refusal(key)
    return [True] * (period - 1) + [False]

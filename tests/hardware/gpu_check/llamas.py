"""The Llama of examples/chat with random weights, which needs no file and no torch."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anydevice as ad

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "examples/chat"))

from checkpoint import Checkpoint
from llama import Llama
from rope import Rope
from settings import Settings
from table import Table
from tensor_names import of_model


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    inner_width: int
    heads: int
    key_heads: int
    words: int


SMALL = Sizes(layers=2, width=256, inner_width=768, heads=4, key_heads=2, words=1000)
LLAMA_8B = Sizes(layers=32, width=4096, inner_width=14336, heads=32, key_heads=8, words=128256)


def random_matrices(kind: str, made_on: str, device: str) -> Callable[[tuple[int, ...]], Any]:
    """Makes matrices of a dtype, or of a format that `quantize` knows."""
    generator = ad.Generator(0, made_on)

    def matrix(shape: tuple[int, ...]) -> Any:
        # A block of rows repeats, which spares the memory for all of a large one's floats.
        rows = min(shape[0], 256) if shape[0] % 256 == 0 else shape[0]
        block = (generator.normal((rows, shape[1])) * shape[1] ** -0.5).astype("bfloat16")
        values = ad.concat([block] * (shape[0] // rows))
        return (ad.quantize(values, kind) if kind.startswith("q") else values.astype(kind)).to(
            device
        )

    return matrix


def random_llama(
    sizes: Sizes, kind: str, device: str, capacity: int, distinct: int = 2, made_on: str = "cpu"
) -> Any:
    """Its layers take `distinct` sets of weights in turn, and its embedding is its head."""
    size = sizes.width // sizes.heads
    shapes = sizes.layers, sizes.width, sizes.inner_width, sizes.heads, sizes.key_heads, size
    settings = Settings("llama", *shapes, 1e-5, "silu", Rope(5e5), True, capacity, True, "float16")
    matrix, weights = random_matrices(kind, made_on, device), dict[str, Any]()
    for name, _, shape in of_model(settings, sizes.words, set()):
        first, number, *rest = name.split(".")
        twin = f"blk.{int(number) % distinct}.{'.'.join(rest)}" if first == "blk" else name
        twin = "token_embd.weight" if name == "output.weight" else twin
        if twin not in weights:
            weights[twin] = matrix(shape) if len(shape) > 1 else ad.ones(shape, device=device)
        weights[name] = weights[twin]
    frequencies = ad.asarray(settings.rope.frequencies(size // 2), "float32", device)
    weights |= {f"blk.{layer}.rope_frequencies": frequencies for layer in range(sizes.layers)}
    return Llama(Checkpoint(settings, weights, Table("random", {}), is_gguf=True), capacity)

"""`linear` with each quantized format, against our own with Q8_0."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import anydevice as ad
import gguf
import numpy as np
from timing import race

FORMATS = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "MXFP4"]
FORMATS += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"]
WIDTH = 4096
# Enough of each format to be read from memory rather than a cache, as a model's weights are.
COPIES = 24


def _weights(name: str) -> list[ad.QuantizedTensor]:
    kind = gguf.GGMLQuantizationType[name]
    shape = gguf.quant_shape_to_byte_shape((WIDTH, WIDTH), kind)
    # Any two of these bytes are an ordinary float16.
    blocks = np.random.default_rng(0).integers(0x10, 0x30, shape, np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        file = gguf.GGUFWriter(path := Path(folder, "weight.gguf"), "none")
        file.add_tensor("weight", blocks, raw_dtype=kind)
        file.write_header_to_file()
        file.write_kv_data_to_file()
        file.write_tensors_to_file()
        file.close()
        return [ad.load_gguf(path).tensors["weight"] for _ in range(COPIES)]


def _multiply(x: ad.Tensor, weights: list[ad.QuantizedTensor]) -> None:
    for weight in weights:
        ad.linear(x, weight)


def measure() -> Iterator[tuple[str, str]]:
    weights = {name: _weights(name) for name in FORMATS}
    x = ad.asarray(np.random.default_rng(0).standard_normal((128, WIDTH), np.float32))
    one = race({name: partial(_multiply, x[:1], own) for name, own in weights.items()}, 9, 0)
    many = race({name: partial(_multiply, x, own[:1]) for name, own in weights.items()}, 5, 0)
    rates = {name: COPIES * own[0].nbytes / one[name] for name, own in weights.items()}
    for name in FORMATS:
        figures = [
            f"1 row at {rates[name] / 1e9:.1f} GB/s",
            f"128 at {256 * WIDTH**2 / many[name] / 1e9:.0f} GOP/s",
        ]
        if name != "Q8_0":
            figures[0] += f" ({rates[name] / rates['Q8_0']:.2f} of Q8_0's)"
            figures[1] += f" ({many['Q8_0'] / many[name]:.2f})"
        yield f"`linear` with {name}, {WIDTH}x{WIDTH}", ", ".join(figures)

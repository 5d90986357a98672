"""`linear` with each quantized format, beside a plain read and the CPU's 8-bit peak."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import anydevice as ad
import gguf
import limits
import numpy as np
from timing import Job, race

FORMATS = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "MXFP4"]
FORMATS += ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS"]
WIDTH = 4096
# Enough of each format to be read from memory rather than a cache, as a model's weights are.
TOTAL_BYTES = 400 << 20
ROWS = 128
# As in Qwen3-30B-A3B.
EXPERTS, CHOSEN = (128, 768, 2048), 8


def write_weight(path: Path, name: str, shape: tuple[int, ...], copies: int = 1) -> int:
    """Writes random blocks of a format as the tensors "0", "1" and so on, and gives their size."""
    kind = gguf.GGMLQuantizationType[name]
    # Any two of these bytes are an ordinary float16.
    blocks = np.random.default_rng(0).integers(
        0x10, 0x30, gguf.quant_shape_to_byte_shape(shape, kind), np.uint8
    )
    file = gguf.GGUFWriter(path, "none")
    for number in range(copies):
        file.add_tensor(str(number), blocks, raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()
    return copies * blocks.nbytes


def _multiply(x: ad.Tensor, weights: list[Any]) -> None:
    for weight in weights:
        ad.linear(x, weight)


def _by_experts(x: ad.Tensor, weights: list[Any], choices: list[ad.Tensor]) -> None:
    for weight in weights:
        for chosen in choices:
            ad.linear(x, weight, experts=chosen)


def _figure(path: Path, name: str, threads: int) -> str:
    x = ad.Generator(0).normal((ROWS, WIDTH))
    copies = TOTAL_BYTES // write_weight(path, name, (WIDTH, WIDTH))
    size = write_weight(path, name, (WIDTH, WIDTH), copies)
    loaded, mapped = (list(ad.load_gguf(path, mmap=m).tensors.values()) for m in (False, True))
    stacked = path.with_name("experts.gguf")
    layers = max(1, TOTAL_BYTES // write_weight(stacked, name, EXPERTS))
    experts: list[Any] = [ad.load_gguf(stacked).tensors["0"] for _ in range(layers)]
    order = np.random.default_rng(0).permutation(EXPERTS[0]).reshape(-1, CHOSEN)
    jobs: dict[str, Job] = {
        "one": partial(_multiply, x[:1], loaded),
        "mapped": partial(_multiply, x[:1], mapped),
        "experts": partial(_by_experts, x[:1, : EXPERTS[2]], experts, list(map(ad.asarray, order))),
        "many": partial(_multiply, x, loaded[:1]),
    }
    jobs["peak"], operations = limits.peak("bytes", threads)
    times = race(jobs | limits.reads(size, threads), 5, 0)
    read = limits.plain_read(times)
    by_experts = read / times["experts"] * layers * experts[0].nbytes / size
    many = 2 * ROWS * WIDTH**2 / times["many"] * times["peak"] / operations
    return (
        f"one row at {read / times['one']:.0%} of a plain read, "
        f"{read / times['mapped']:.0%} mapped "
        f"and {by_experts:.0%} by experts; {ROWS} rows at {many:.0%} of the peak"
    )


def measure(threads: int) -> Iterator[tuple[str, str]]:
    for name in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            yield f"`linear` with {name}", _figure(Path(folder, "weights.gguf"), name, threads)

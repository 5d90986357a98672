"""The machine's memory bandwidth and peak arithmetic rate."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anydevice as ad
import numpy as np
from timing import race


def compile_library(source: str, output: str, *flags: str) -> str:
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    path = str(Path(__file__).with_name(source))
    subprocess.run(
        [*compiler, "-std=c++17", "-O3", "-shared", "-fPIC", path, *flags, "-o", output], check=True
    )
    return output


@functools.cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-march=native", "-ffp-contract=fast"]
        return ctypes.CDLL(compile_library("limits.cpp", f"{folder}/limits.so", *flags))


def read_bandwidth(threads: int) -> float:
    """In bytes a second."""
    data = np.ones(2**26, np.int64)

    def read(piece: np.ndarray) -> int:
        return _library().read_all(piece.ctypes, ctypes.c_size_t(piece.size))

    with ThreadPoolExecutor(threads) as pool:
        jobs = {"read": lambda: list(pool.map(read, np.array_split(data, threads)))}
        return data.nbytes / race(jobs, rounds=9)["read"]


def measure(threads: int) -> Iterator[tuple[str, str]]:
    library = _library()
    library.multiply_add.restype = ctypes.c_double
    x, y, out = np.ones((3, 2**24), np.float32)
    pieces = list(zip(np.array_split(out, threads), np.array_split(x, threads), strict=True))
    rounds = [ctypes.c_long(3_000_000)] * threads
    with ThreadPoolExecutor(threads) as pool:

        def copy() -> object:
            return list(
                pool.map(
                    lambda p: library.copy(p[0].ctypes, p[1].ctypes, ctypes.c_size_t(p[0].nbytes)),
                    pieces,
                )
            )

        def peak() -> float:
            return float(sum(pool.map(library.multiply_add, rounds)))

        times = race({"copy": copy, "peak": peak, "add": lambda: ad.add(x, y, out=out)}, rounds=5)
        yield "Peak float32 multiply-add rate", f"{peak() / times['peak'] / 1e9:.0f} GFLOP/s"
    copy_rate, add_rate = 2 * x.nbytes / times["copy"], 3 * x.nbytes / times["add"]
    yield "Threaded `memcpy` of 64 MB", f"{copy_rate / 1e9:.1f} GB/s, read plus written"
    yield (
        "`add` with `out=` on 64 MB",
        f"{add_rate / 1e9:.1f} GB/s, which is {add_rate / copy_rate:.0%} of that",
    )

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
from typing import Any

import anydevice as ad
import numpy as np
from timing import Job, race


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


@functools.cache
def _threads(count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(count)


def reads(size: int, threads: int, times: int = 1) -> dict[str, Job]:
    """Ways to read this many bytes, in memory like a weight's. The best differs between CPUs."""
    data, share = ad.ones(size, "uint8").numpy(), size // threads // 64 * 64

    def read(streams: int, ahead: int) -> None:
        sizes = [ctypes.c_size_t(n) for n in (share, streams, ahead)]
        pieces = [data[thread * share :].ctypes for thread in range(threads)]
        for _ in range(times):
            list(_threads(threads).map(lambda piece: _library().read_all(piece, *sizes), pieces))

    ways = (1, 0), (1, 2048), (4, 0), (4, 1024)
    return {f"read {way}": functools.partial(read, *way) for way in ways}


def plain_read(times: dict[str, float]) -> float:
    """The seconds of the fastest of `reads` in a race."""
    return min(seconds for name, seconds in times.items() if name.startswith("read "))


def peak(kind: str, threads: int) -> tuple[Job, float]:
    """A job that multiplies "floats" or "bytes" at the CPU's peak rate, and its operations."""
    function = getattr(_library(), f"multiply_{kind}")
    function.restype = ctypes.c_double

    def run() -> float:
        return float(sum(_threads(threads).map(function, [ctypes.c_long(10**7)] * threads)))

    return run, run()


def measure(threads: int) -> Iterator[tuple[str, str]]:
    for kind, name in ("floats", "float32"), ("bytes", "8-bit"):
        job, operations = peak(kind, threads)
        rate = operations / race({name: job}, 5)[name]
        yield f"Peak {name} multiply-add rate", f"{rate / 1e9:.0f} G operations a second"
    rate = 2**29 / plain_read(race(reads(2**29, threads), 5, 0))
    yield "Plain read of 512 MiB", f"{rate / 1e9:.1f} GB/s"
    x, y, out = np.ones((3, 2**24), np.float32)
    pieces = list(zip(np.array_split(out, threads), np.array_split(x, threads), strict=True))

    def copy(piece: tuple[Any, Any]) -> None:
        _library().copy(piece[0].ctypes, piece[1].ctypes, ctypes.c_size_t(piece[0].nbytes))

    jobs: dict[str, Job] = {
        "copy": lambda: list(_threads(threads).map(copy, pieces)),
        "add": lambda: ad.add(x, y, out=out),
    }
    times = race(jobs, 5)
    copy_rate, add_rate = 2 * x.nbytes / times["copy"], 3 * x.nbytes / times["add"]
    yield (
        "`add` with `out=` on 64 MB",
        f"{add_rate / 1e9:.1f} GB/s, which is {add_rate / copy_rate:.0%} of a threaded `memcpy`'s",
    )

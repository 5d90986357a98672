"""Time anydevice against its peers in one run, at equal threads, and print the ratios."""

import argparse
import ctypes
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version

import anydevice as ad
import array_ops
import attention_options
import calls
import cliffs
import formats
import generation
import gguf_files
import gpu_counts
import language_model
import limits
import media
import model
import overheads
import portable_gpu
import recording
import report
import single_ops
import standard
import threadpoolctl
import torch
from timing import Case, race

NON_MATRIX = ["float32", "bfloat16", "odd rows", "strided"]
# Rounds, and the pause before each turn. Small calls start no threads to wait for.
TURNS = dict.fromkeys([*NON_MATRIX, "arrays", "standard", "sort", "cliffs"], (4, 0.06)) | {
    "calls": (100, 0.0),
    "SmolLM2": (5, 0.1),
    "models": (5, 0.25),
}


def model_cases(threads: int) -> Iterator[Case]:
    encoders = {name: make(threads) for name, make in model.ENCODERS.items()}
    for batch, length in model.SHAPES:
        jobs = {name: partial(run, *model.tokens(batch, length)) for name, run in encoders.items()}
        error = abs(jobs["anydevice"]() - jobs["torch"]()).max()
        assert error < 1e-4, error
        yield Case("models", f"MiniLM, {batch}x{length} tokens (within {error:.0e})", dict(jobs))


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks, as anydevice does, so that the peers take no page faults.

    It is what MALLOC_MMAP_MAX_=0 and a large MALLOC_TRIM_THRESHOLD_ do at start-up.
    """
    trim_threshold, mmap_max = -1, -4
    mallopt = ctypes.CDLL(None).mallopt
    assert mallopt(mmap_max, 0) and mallopt(trim_threshold, -1)


def run(cases: Iterable[Case], pattern: str) -> Iterator[report.Result]:
    for case in cases:
        if re.search(pattern, f"{case.group} {case.name}"):
            times = race(case.jobs, *TURNS.get(case.group, (9, 0.25)))
            ours = times.pop("anydevice")
            peer = min(times, key=times.__getitem__)
            result = report.Result(case.group, case.name, ours, peer, times[peer])
            print(result.row(), flush=True)
            yield result


def peak_memory(script: str, peer: str, *arguments: str) -> str:
    ours, theirs = (
        int(subprocess.check_output([sys.executable, script, name, *arguments]))
        for name in ("anydevice", peer)
    )
    return f"{ours >> 10} MiB, which is {ours / theirs:.0%} of {peer}'s"


def summary(
    results: list[report.Result], as_installed: list[report.Result], threads: int
) -> Iterator[tuple[str, str]]:
    cpu = ad.select("cpu").info
    peers = ", ".join(
        f"{name} {version(name)}"
        for name in ("numpy", "torch", "onnxruntime", "apache-tvm-ffi", "llama-cpp-python")
    )
    yield "Machine", f"{cpu.name}, {cpu.architecture}, {threads} threads; {peers}"
    for label, own in [("fair allocator", results), ("allocator as installed", as_installed)]:
        ratios = [result.ratio for result in own if result.group in NON_MATRIX]
        figure = f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}"
        yield f"Non-matrix ops, {label}", figure
    ratios = [result.ratio for result in results if result.group == "standard"]
    figure = f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}"
    yield "The array API's other functions", figure


def peak_memories(threads: int) -> Iterator[tuple[str, str]]:
    for name, kind in [("1B", "Q4_K_M"), *(("SmolLM2", kind) for kind in gguf_files.KINDS[:4])]:
        figure = peak_memory(language_model.__file__, "llama.cpp", name, kind, str(threads))
        yield f"{name} {kind}, peak memory", figure
    yield "MiniLM 32x128, peak memory", peak_memory(model.__file__, "torch", str(threads))


# The figures that are no ratio against a peer. Each takes the number of threads.
MEASURES: dict[str, Callable[[int], Iterator[tuple[str, str]]]] = {
    "limits": limits.measure,
    "generation": generation.measure,
    "divergence": language_model.divergences,
    "memory": peak_memories,
    "formats": formats.measure,
    "attention": lambda _: attention_options.measure(),
    "recording": recording.measure,
    "overheads": lambda _: overheads.measure(),
    "counts": lambda _: gpu_counts.measure(),
    "vulkan": lambda _: portable_gpu.measure(),
}


def shown(figures: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    for name, figure in figures:
        print(f"{name}: {figure}", flush=True)
        yield name, figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "pattern", nargs="?", default="", help="run only the cases or measures that match"
    )
    parser.add_argument("--threads", type=int, default=ad.get_num_threads())
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    if arguments.write and arguments.pattern:
        parser.error("--write needs a whole run")
    threads = arguments.threads
    ad.set_num_threads(threads)
    torch.set_num_threads(threads)
    threadpoolctl.threadpool_limits(threads)
    torch.manual_seed(0)

    pattern = arguments.pattern
    non_matrix = [single_ops.non_matrix, single_ops.variants]
    as_installed = [] if pattern else [r for group in non_matrix for r in run(group(), "")]
    keep_freed_memory()
    groups = [
        *non_matrix,
        array_ops.cases,
        standard.cases,
        cliffs.cases,
        single_ops.with_out,
        single_ops.products,
        single_ops.layers,
        calls.cases,
        partial(model_cases, threads),
        partial(media.cases, threads),
        partial(language_model.cases, threads, partial(re.search, pattern)),
    ]
    results = [result for group in groups for result in run(group(), pattern)]
    figures = [] if pattern else list(shown(summary(results, as_installed, threads)))
    for name, measure in MEASURES.items():
        figures += shown(measure(threads)) if re.search(pattern, name) else []
    if arguments.write:
        report.write(results, figures)


if __name__ == "__main__":
    main()

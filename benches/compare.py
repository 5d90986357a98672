"""Time anydevice against its peers in one run, at equal threads, and print the ratios."""

import argparse
import itertools
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version

import anydevice as ad
import array_ops
import calls
import limits
import model
import overheads
import portable_gpu
import report
import single_ops
import threadpoolctl
import torch
from timing import race

NON_MATRIX = ["float32", "bfloat16", "odd rows", "strided"]
# Rounds, and the pause before each turn. Small calls start no threads to wait for.
TURNS = dict.fromkeys([*NON_MATRIX, "arrays", "sort"], (4, 0.06)) | {"calls": (100, 0.0)}


def model_cases(threads: int) -> Iterator[single_ops.Case]:
    encoders = {name: make(threads) for name, make in model.ENCODERS.items()}
    for batch, length in model.SHAPES:
        jobs = {name: partial(run, *model.tokens(batch, length)) for name, run in encoders.items()}
        error = abs(jobs["anydevice"]() - jobs["torch"]()).max()
        assert error < 1e-4, error
        yield single_ops.Case("MiniLM", f"{batch}x{length} tokens (within {error:.0e})", dict(jobs))


def summary(results: list[report.Result], threads: int) -> Iterator[tuple[str, str]]:
    cpu = ad.select("cpu").info
    peers = ", ".join(
        f"{name} {version(name)}" for name in ("numpy", "torch", "onnxruntime", "apache-tvm-ffi")
    )
    yield "Machine", f"{cpu.name}, {cpu.architecture}, {threads} threads; {peers}"
    yield from limits.measure(threads)
    for label, groups in [("Contiguous float32", NON_MATRIX[:1]), ("All", NON_MATRIX)]:
        ratios = [result.ratio for result in results if result.group in groups]
        figure = f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}"
        yield f"{label} non-matrix ops, fresh outputs", figure
    command = [sys.executable, model.__file__]
    ours, theirs = (
        int(subprocess.check_output([*command, name, str(threads)]))
        for name in ("anydevice", "torch")
    )
    yield (
        "Peak memory of the MiniLM 32x128 process",
        f"{ours >> 10} MiB, which is {ours / theirs:.0%} of PyTorch's",
    )
    yield from overheads.measure()
    yield from portable_gpu.measure()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases that match")
    parser.add_argument("--threads", type=int, default=ad.get_num_threads())
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    threads = arguments.threads
    ad.set_num_threads(threads)
    torch.set_num_threads(threads)
    threadpoolctl.threadpool_limits(threads)
    torch.manual_seed(0)

    results = []
    groups = [
        single_ops.non_matrix,
        single_ops.variants,
        array_ops.cases,
        single_ops.with_out,
        single_ops.products,
        single_ops.layers,
        calls.cases,
    ]
    for case in itertools.chain(*(group() for group in groups), model_cases(threads)):
        if re.search(arguments.pattern, f"{case.group} {case.name}"):
            times = race(case.jobs, *TURNS.get(case.group, (9, 0.25)))
            ours = times.pop("anydevice")
            peer = min(times, key=times.__getitem__)
            results.append(report.Result(case.group, case.name, ours, peer, times[peer]))
            print(results[-1].row(), flush=True)
    if not arguments.pattern:
        figures = list(summary(results, threads))
        print(*(f"{name}: {figure}" for name, figure in figures), sep="\n")
        if arguments.write:
            report.write(results, figures)


if __name__ == "__main__":
    main()

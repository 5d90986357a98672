"""Times each kernel beside torch's and beside a plain copy, and compares what it timed."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anydevice as ad
import torch
import torch.nn.functional as F

from .compare import Case, as_tuple, stable_top_k
from .protocol import Settings, fail


def measure(job: Callable[[], Any], device: str) -> tuple[float, Any]:
    """The seconds that a call takes in the best of three batches, and the last call's result."""
    times = []
    # The first batch only warms up.
    for calls in (3, 20, 20, 20):
        ad.synchronize(device)
        start = time.perf_counter()
        for _ in range(calls - 1):
            job()
        result = job()
        ad.synchronize(device)
        times.append((time.perf_counter() - start) / calls)
    return min(times[1:]), result


def cases(x: torch.Tensor) -> list[tuple[Case, float]]:
    """Each with how many arrays the size of x it moves, or 0 if memory is not what limits it."""
    rows, width = x.shape
    y, w = torch.randn_like(x), torch.randn_like(x[0])
    picks = torch.randint(rows, (rows,), device=x.device)
    q, k, v = (torch.randn_like(x[:width]).reshape(1, -1, width // 4, 64) for _ in range(3))

    def reduction(name: str, op: str, axis: int) -> Case:
        ours, theirs = getattr(ad, op), getattr(torch, op)
        return Case(name, [x], partial(ours, axis=axis), partial(theirs, dim=axis))

    to_half = Case("astype", [x], lambda x: ad.asarray(x, "float16"), torch.Tensor.half)
    layer_norm = Case(
        "layer_norm", [x, w, w], ad.layer_norm, lambda x, w, b: F.layer_norm(x, w.shape, w, b)
    )
    top_k = Case("top_k", [x], *(partial(f, k=10) for f in (ad.top_k, torch.topk, stable_top_k)))
    return [
        (Case("add", [x, y], ad.add, torch.add), 3),
        (Case("add a row", [x, w], ad.add, torch.add), 2),
        (Case("exp", [x], ad.exp, torch.exp), 2),
        (Case("gelu", [x], ad.gelu, F.gelu), 2),
        (to_half, 1 + 2 / x.element_size()),
        (Case("sum", [x], ad.sum, torch.sum), 1),
        (reduction("sum of rows", "sum", 1), 1),
        (reduction("sum of columns", "sum", 0), 1),
        (reduction("argmax of rows", "argmax", 1), 1),
        (Case("softmax", [x], ad.softmax, partial(torch.softmax, dim=1)), 2),
        (layer_norm, 2),
        (Case("rms_norm", [x, w], ad.rms_norm, lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)), 2),
        (Case("take", [x, picks], ad.take, lambda x, picks: x.index_select(0, picks)), 2),
        (top_k, 0),
        (Case("attention", [q, k, v], ad.attention, F.scaled_dot_product_attention), 0),
        (Case("linear", [x[:width], y[:width]], ad.linear, F.linear), 0),
    ]


def time_kernels(device: str, own_device: str, dtype: torch.dtype) -> None:
    """torch runs on `device`. If ours is another, each input and result is copied, untimed."""
    rows, width = (64, 256) if device == "cpu" else (32768, 4096)
    x = torch.randn(rows, width, dtype=dtype, device=device)
    size = x.numel() * x.element_size()
    copy_rate = 2 * size / measure(partial(torch.empty_like(x).copy_, x), device)[0]
    print(f"{dtype}, {rows}x{width}: a copy moves {copy_rate / 1e9:.0f} GB/s")
    ratios = []
    for case, arrays in cases(x):
        try:
            inputs = case.inputs
            if own_device != device:
                inputs = [ad.from_dlpack(tensor).to(own_device) for tensor in inputs]
            own, result = measure(partial(case.ours, *inputs), own_device)
            peer = measure(partial(case.theirs, *case.inputs), device)[0]
            mismatch = case.mismatch(tuple(part.to(device) for part in as_tuple(result)))
        except Exception as error:
            fail(f"{dtype} {case.name}: {error}")
            raise
        if mismatch:
            fail(f"{dtype} {mismatch}")
            continue
        share = f"{arrays * size / own / copy_rate:4.0%} of the copy" if arrays else ""
        ratios += [peer / own] if arrays else []
        times = f"{own * 1e6:9.1f} us, torch {peer * 1e6:9.1f} us"
        print(f"{case.name:<15} {times} {peer / own:5.2f}x  {share}")
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"{len(ratios)} memory-bound kernels: geometric mean {mean:.2f}x torch")


def time_both_dtypes(device: str, own_device: str) -> None:
    for dtype in (torch.float32, torch.bfloat16):
        time_kernels(device, own_device, dtype)


def timings(settings: Settings) -> None:
    time_both_dtypes(settings.device, settings.device)

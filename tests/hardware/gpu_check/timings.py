"""Times each kernel beside torch's and beside a plain copy, and compares what it timed."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import anydevice as ad
import torch
import torch.nn.functional as F

from .compare import Case, as_tuple, grouped_attention, stable_top_k
from .protocol import Settings, fail, headline

# The share of a plain copy's speed that a memory-bound op aims for.
MEMORY_TARGET = 0.85


def measure(job: Callable[[], Any], device: str, calls: int = 20) -> tuple[float, Any]:
    """The seconds that a call takes in the best of three batches, and the last call's result."""
    times = []
    # The first batch only warms up.
    for count in (3, calls, calls, calls):
        ad.synchronize(device)
        start = time.perf_counter()
        for _ in range(count - 1):
            job()
        result = job()
        ad.synchronize(device)
        times.append((time.perf_counter() - start) / count)
    return min(times[1:]), result


class Timed(NamedTuple):
    case: Case
    # The bytes that it must move, if memory is what limits it.
    traffic: float = 0
    # The least speed that we aim for, as a multiple of torch's.
    target: float = 0


def memory_bound(x: torch.Tensor) -> Iterator[Timed]:
    y, w = torch.randn_like(x), torch.randn_like(x[0])
    picks = torch.randint(len(x), (len(x),), device=x.device)

    def reduction(name: str, op: str, axis: int) -> Case:
        ours, theirs = getattr(ad, op), getattr(torch, op)
        return Case(name, [x], partial(ours, axis=axis), partial(theirs, dim=axis))

    to_half = Case("astype", [x], lambda x: ad.asarray(x, "float16"), torch.Tensor.half)
    layer_norm = Case(
        "layer_norm", [x, w, w], ad.layer_norm, lambda x, w, b: F.layer_norm(x, w.shape, w, b)
    )
    transpose = Case(
        "transpose", [x], lambda x: ad.asarray(x).mT.contiguous(), lambda x: x.mT.contiguous()
    )
    # Each with how many arrays the size of x it moves.
    for case, arrays in [
        (Case("add", [x, y], ad.add, torch.add), 3),
        (Case("add a row", [x, w], ad.add, torch.add), 2),
        (Case("exp", [x], ad.exp, torch.exp), 2),
        (Case("gelu", [x], ad.gelu, F.gelu), 2),
        (to_half, 1 + 2 / x.element_size()),
        (transpose, 2),
        (Case("sum", [x], ad.sum, torch.sum), 1),
        (reduction("sum of rows", "sum", 1), 1),
        (reduction("sum of columns", "sum", 0), 1),
        (reduction("argmax of rows", "argmax", 1), 1),
        (Case("softmax", [x], ad.softmax, partial(torch.softmax, dim=1)), 2),
        (layer_norm, 2),
        (Case("rms_norm", [x, w], ad.rms_norm, lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)), 2),
        (Case("take", [x, picks], ad.take, lambda x, picks: x.index_select(0, picks)), 2),
        (Case("linear of one row", [w, x], ad.linear, F.linear), 1),
    ]:
        yield Timed(case, arrays * x.nbytes)


def selections(x: torch.Tensor) -> Iterator[Timed]:
    top_10 = [partial(f, k=10) for f in (ad.top_k, torch.topk, stable_top_k)]
    one_row = x[:32].flatten()
    yield Timed(Case("top_k of many rows", [x], *top_10))
    yield Timed(Case("top_k of one row", [one_row], *top_10))
    yield Timed(Case("sort of one row", [one_row], ad.sort, lambda x: x.sort().values))


def attentions(x: torch.Tensor) -> Iterator[Timed]:
    randn, length = partial(torch.randn, dtype=x.dtype, device=x.device), x.shape[1]
    theirs = partial(F.scaled_dot_product_attention, enable_gqa=True)
    target = 0.7 if x.element_size() == 2 else 0
    inputs = [randn(1, 32, length // 4, 64) for _ in "qkv"]
    yield Timed(Case("attention", inputs, ad.attention, theirs, summed=2), target=target)
    inputs = [randn(1, heads, length // 2, 128) for heads in (32, 8, 8)]
    causal = partial(ad.attention, causal=True), partial(theirs, is_causal=True)
    yield Timed(Case("causal, grouped attention", inputs, *causal, summed=2), target=target)
    inputs = [randn(1, 32, 1, 128), *(randn(1, 8, 8 * length, 128) for _ in "kv")]
    case = Case(
        "attention with one query", inputs, ad.attention, theirs, grouped_attention, summed=2
    )
    yield Timed(case, 2 * inputs[1].nbytes)


def products(x: torch.Tensor) -> Iterator[Timed]:
    randn, side = partial(torch.randn, dtype=x.dtype, device=x.device), x.shape[1]
    a, weight, bias = randn(side, side), randn(side, side), randn(side)
    heads = [randn(side // 64, 128, 12, 64) for _ in "qk"]

    def scores(q: Any, k: Any) -> Any:
        return q.permute(0, 2, 1, 3) @ k.permute(0, 2, 3, 1)

    for case in [
        Case("linear", [a, weight], ad.linear, F.linear),
        Case("linear with a bias", [a, weight, bias], ad.linear, F.linear),
        Case("linear of 32 rows", [a[:32], weight], ad.linear, F.linear),
        Case("matmul of permuted heads", heads, lambda *x: scores(*map(ad.asarray, x)), scores),
    ]:
        yield Timed(case, target=0.7 if x.element_size() == 2 else 0)


def small_ops(x: torch.Tensor) -> Iterator[Timed]:
    yield Timed(Case("add of 8 elements", [x[0, :8], x[1, :8]], ad.add, torch.add))


Family = Callable[[torch.Tensor], Iterator[Timed]]
FAMILIES = [memory_bound, selections, attentions, products, small_ops]


def verdict(value: float, target: float) -> str:
    return "" if value >= target else "  BELOW ITS TARGET"


def copy_rate(x: torch.Tensor, device: str) -> float:
    """In bytes a second, read plus written."""
    return 2 * x.nbytes / measure(partial(torch.empty_like(x).copy_, x), device)[0]


def sample(device: str, dtype: torch.dtype) -> torch.Tensor:
    return torch.randn((64, 256) if device == "cpu" else (32768, 4096), dtype=dtype, device=device)


def time_kernels(
    device: str, own_device: str, dtype: torch.dtype, families: Sequence[Family] = FAMILIES
) -> None:
    """torch runs on `device`. If ours is another, each input and result is copied, untimed."""
    x = sample(device, dtype)
    rate = copy_rate(x, device)
    print(f"{dtype}, {x.shape[0]}x{x.shape[1]}: a copy moves {rate / 1e9:.0f} GB/s")
    ratios = []
    for case, traffic, target in (timed for family in families for timed in family(x)):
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
        line = f"{case.name:<25} {own * 1e6:9.1f} us, torch {peer * 1e6:9.1f} us {peer / own:5.2f}x"
        if traffic:
            share = traffic / own / rate
            line += f"  {share:4.0%} of the copy{verdict(share, MEMORY_TARGET)}"
            ratios.append(peer / own)
        print(line + verdict(peer / own, target))
    if ratios:
        mean = statistics.geometric_mean(ratios)
        headline(f"{own_device}, {dtype}: {len(ratios)} memory-bound kernels, {mean:.2f}x torch")


def time_both_dtypes(device: str, own_device: str) -> None:
    for dtype in (torch.float32, torch.bfloat16):
        time_kernels(device, own_device, dtype)


def timings(settings: Settings) -> None:
    time_both_dtypes(settings.device, settings.device)


def timings_without_cublas(settings: Settings) -> None:
    time_kernels(settings.device, settings.device, torch.bfloat16, [products])


def first_use(settings: Settings) -> None:
    """The catalogue turns the driver's cache off, as in a fresh container."""
    x = sample(settings.device, torch.bfloat16)[:64, :256].contiguous()
    ad.synchronize(settings.device)
    totals = [0.0, 0.0]
    for case, *_ in (timed for family in FAMILIES for timed in family(x)):
        seconds = []
        for job in (case.ours, case.theirs):
            start = time.perf_counter()
            job(*case.inputs)
            ad.synchronize(settings.device)
            seconds.append(time.perf_counter() - start)
        totals = [total + own for total, own in zip(totals, seconds, strict=True)]
        print(f"{case.name:<25} {seconds[0] * 1e3:7.1f} ms, torch {seconds[1] * 1e3:7.1f} ms")
    headline(f"first calls in all: {totals[0]:.2f} s, torch {totals[1]:.2f} s")

"""Compares with torch on inputs so large that each kernel's grid-stride loop repeats.

A launch has at most `BLOCKS_PER_PROCESSOR` blocks for each multiprocessor, and the blocks loop over
the rest of the work. The op table's cases are too small for that on a real card. The sizes here
follow from how much one block takes at each step, which schedule.cpp and the CUDA back end decide.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import anydevice as ad
import torch
import torch.nn.functional as F

from .compare import Case, grouped_attention, stable_top_k
from .protocol import Settings, fail

# See grid_for in cpp/backend/gpu_common/schedule.cpp, and limits_of in cpp/backend/cuda/launch.cpp.
BLOCKS_PER_PROCESSOR = 128
THREADS_PER_BLOCK = 256


def blocks_of_work(processors: int) -> int:
    """Two full rounds of the largest grid, and a third that only some of its blocks take."""
    return 2 * BLOCKS_PER_PROCESSOR * processors + 37


def elementwise(blocks: int, device: str) -> Iterator[Case]:
    randn = partial(torch.randn, device=device)
    # A thread takes a pack of 4 elements, or of 8 in a cast from float32.
    threads = blocks * THREADS_PER_BLOCK
    size = 4 * threads + 1
    yield Case("exp", [randn(size)], ad.exp, torch.exp)
    yield Case("add", [randn(size), randn(size)], ad.add, torch.add)
    yield Case("atan", [randn(size)], ad.atan, torch.atan)
    yield Case("hypot", [randn(size), randn(size)], ad.hypot, torch.hypot)
    yield Case("add a row", [randn(threads, 4), randn(4)], ad.add, torch.add)
    yield Case(
        "contiguous",
        [randn(threads, 5)],
        lambda x: ad.from_dlpack(x)[:, 1:].contiguous(),
        lambda x: x[:, 1:],
    )
    for dtype in (torch.float32, torch.float64, torch.int64):
        x = (100 * randn(2 * size)).to(dtype)
        yield Case(
            f"astype from {dtype}", [x], lambda x: ad.asarray(x, "float16"), torch.Tensor.half
        )
    x, y = randn(size), randn(size)
    yield Case("less", [x, y], ad.less, torch.less)
    yield Case("where", [x > 0, x, y], ad.where, torch.where)
    yield Case("clip", [x], partial(ad.clip, min=-1, max=1), partial(torch.clip, min=-1, max=1))
    yield Case(
        "transpose",
        [randn(blocks, 16, 17)],
        lambda x: ad.from_dlpack(x).mT.contiguous(),
        lambda x: x.mT,
    )
    picks = torch.randint(1000, (threads + 1,))
    yield Case("take", [randn(1000, 4)], lambda x: ad.take(x, picks), lambda x: x[picks])


def reductions(blocks: int, device: str) -> Iterator[Case]:
    randn = partial(torch.randn, device=device)
    # Long columns are summed in parts, which a second kernel joins for up to 128 outputs a block.
    # The rows overlap in memory, or they would take many gigabytes.
    rows, columns = 2100, 128 * blocks
    overlapping = randn(columns + 2 * rows).as_strided((rows, columns), (2, 1))
    for layout, x, axis in [
        ("rows, a warp each", randn(8 * blocks + 1, 260), 1),
        ("rows, a block each", randn(blocks, 2060), 1),
        ("columns", randn(blocks, 50, 8), 1),
        ("columns in parts", overlapping, 0),
    ]:
        for ours, theirs in [(ad.sum, torch.sum), (ad.argmax, torch.argmax)]:
            name = f"{ours.__name__} of {layout}"
            yield Case(name, [x], partial(ours, axis=axis), partial(theirs, dim=axis))
        # Products of signs are exact. They are taken of the memory, which the rows may share.
        signs = torch.empty(0, device=device).set_(x.untyped_storage()).sign()
        products = [partial(ad.prod, axis=axis), partial(torch.prod, dim=axis)]
        yield Case(f"prod of {layout}", [signs.as_strided(x.shape, x.stride())], *products)


def along_rows(blocks: int, device: str) -> Iterator[Case]:
    randn = partial(torch.randn, device=device)
    for layout, rows, width in [("a warp", 4 * blocks + 1, 260), ("a block", blocks, 1030)]:
        x, weight, bias = randn(rows, width), randn(width), randn(width)
        yield Case(f"softmax, {layout} a row", [x], ad.softmax, partial(torch.softmax, dim=-1))
        yield Case(
            f"layer_norm, {layout} a row",
            [x, weight, bias],
            ad.layer_norm,
            lambda x, weight, bias: F.layer_norm(x, weight.shape, weight, bias),
        )
    yield Case(
        "cumulative_sum",
        [randn(8 * blocks + 1, 130)],
        partial(ad.cumulative_sum, axis=1),
        partial(torch.cumsum, dim=1),
    )
    yield Case("top_k", [randn(blocks, 300)], partial(ad.top_k, k=5), partial(stable_top_k, k=5))
    # A thread takes one element of a run, of which each of these rows has two.
    best = [partial(f, k=128) for f in (ad.top_k, stable_top_k)]
    yield Case("top_k of long rows", [randn(blocks, 4100)], *best)


def attention(blocks: int, device: str) -> Iterator[Case]:
    for name, dtype, queries, keys in [
        ("plainly", torch.float32, (blocks, 1, 9, 16), (blocks, 1, 40, 16)),
        ("on tensor cores", torch.bfloat16, (blocks, 1, 9, 16), (blocks, 1, 40, 16)),
        ("for one query, in two parts", torch.float32, (1, 2 * blocks, 1, 256), (1, 1, 520, 256)),
    ]:
        inputs = [torch.randn(shape, dtype=dtype, device=device) for shape in (queries, keys, keys)]
        yield Case(f"attention {name}", inputs, ad.attention, grouped_attention, summed=2)


def replayed(function: Callable[..., Any]) -> Callable[..., Any]:
    """Only a replay has fused kernels, and the third call is the first replay."""
    recorded = ad.record(function)
    return lambda *inputs: [recorded(*inputs) for _ in range(3)][-1]


def model_ops(blocks: int, device: str) -> Iterator[Case]:
    def whole_numbers(rows: int) -> torch.Tensor:
        """Rows that quantizing leaves as they are."""
        x = torch.randint(-127, 128, (rows, 32), device=device).float()
        return x.index_fill_(1, torch.tensor(0, device=device), 127)

    def quantized(weight: torch.Tensor) -> ad.QuantizedTensor:
        own = ad.from_dlpack(weight)
        return ad.quantize(own.to("cpu"), "q8_0").to(own.device)

    def residual(weight: Any, x: ad.Tensor, y: ad.Tensor) -> ad.Tensor:
        return ad.add(ad.linear(x, weight), y)

    def product(x: Any, weight: torch.Tensor) -> ad.Tensor:
        return ad.linear(x, quantized(weight))

    def misaligned(x: torch.Tensor, weight: torch.Tensor) -> ad.Tensor:
        flat = ad.from_dlpack(x).reshape(-1)
        return product(ad.concat([flat[:1], flat])[1:].reshape(-1, 32), weight)

    # A block takes 32 rows of the weight, or a tile of 128. A thread rounds eight values of x,
    # and dequantizes four.
    weight = whole_numbers(128 * blocks)
    for rows in (1, 17):
        yield Case(f"quantized, {rows} rows", [whole_numbers(rows), weight], product, F.linear)
    yield Case(
        "quantized, misaligned", [whole_numbers(64 * blocks), weight[:8]], misaligned, F.linear
    )
    yield Case("dequantize", [weight], lambda w: quantized(w).dequantize(), lambda w: w)
    yield Case(
        "a fused product",
        [whole_numbers(1), weight, torch.randn(1, len(weight), device=device)],
        lambda x, w, y: replayed(partial(residual, quantized(w)))(x, y),
        lambda x, w, y: F.linear(x, w) + y,
    )
    yield Case(
        "a fused dense product",
        [whole_numbers(1), weight, torch.randn(1, len(weight), device=device)],
        lambda x, w, y: replayed(partial(residual, ad.from_dlpack(w)))(x, y),
        lambda x, w, y: F.linear(x, w) + y,
    )
    chain = replayed(lambda x: ad.exp(ad.multiply(x, 0.5)))
    x = torch.randn(4 * THREADS_PER_BLOCK * blocks + 1, device=device)
    yield Case("a fused chain", [x], chain, lambda x: (x * 0.5).exp())

    def turned(x: torch.Tensor, at: torch.Tensor, frequencies: torch.Tensor) -> torch.Tensor:
        turns = torch.polar(torch.ones_like(frequencies), at[:, None] * frequencies)
        return torch.cat(torch.view_as_real(torch.complex(*x.chunk(2, -1)) * turns).unbind(-1), -1)

    # A thread takes one pair.
    x = torch.randn(1, 1, 32 * blocks, 16, device=device)
    positions = torch.randint(20, x.shape[2:3], device=device)
    inputs = [x, positions, torch.rand(8, device=device)]
    yield Case("rope", inputs, ad.rope, turned)

    def written(*inputs: torch.Tensor) -> ad.Tensor:
        cache = ad.zeros(tuple(x.shape), device=ad.from_dlpack(inputs[0]).device)
        rows = ad.arange(x.shape[2]).reshape(1, 1, -1, 1)
        replayed(lambda *given: ad.put_along_axis(cache, rows, ad.rope(*given), axis=2))(*inputs)
        return cache

    yield Case("rope into a cache", inputs, written, turned)


def experts_and_states(blocks: int, device: str) -> Iterator[Case]:
    randn = partial(torch.randn, device=device)
    # A block takes 32 columns of four chosen experts, and a thread one column of a state.
    yield Case(
        "experts",
        [randn(1, 8), randn(2, 32 * blocks, 8)],
        lambda x, weight: ad.linear(x, weight, experts=[1, 0]),
        lambda x, weight: (weight.flip(0) * x).sum(-1),
    )

    def first_step(k: torch.Tensor, v: torch.Tensor, beta: torch.Tensor) -> ad.Tensor:
        return ad.gated_delta_rule(k, k, v, beta, beta, ad.zeros_like(v))

    inputs = [randn(1, 1, 1, 1), randn(1, 1, 1, THREADS_PER_BLOCK * blocks + 1), randn(1, 1, 1)]
    yield Case("gated_delta_rule", inputs, first_step, lambda k, v, beta: k * k * beta * v)


def exact_conv(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """In float32, cuDNN would round to TF32."""
    return F.conv1d(x.double(), weight.double()).to(x.dtype)


def windows(blocks: int, device: str) -> Iterator[Case]:
    randn = partial(torch.randn, device=device)
    # A block takes a tile of a convolution, and a thread one result of a pool.
    yield Case("conv", [randn(blocks, 2, 5), randn(3, 2, 2)], ad.conv, exact_conv)
    pools = [lambda x: ad.max_pool(x, 2), lambda x: F.max_pool1d(x, 2)]
    yield Case("max_pool", [randn(blocks, 1, 2 * THREADS_PER_BLOCK + 2)], *pools)


def random_numbers(blocks: int, device: str) -> Iterator[Case]:
    def drawn(where: Any) -> ad.Tensor:
        """A thread makes four values."""
        return ad.Generator(1, where).uniform(4 * THREADS_PER_BLOCK * blocks + 1)

    yield Case(
        "uniform",
        [torch.zeros(1, device=device)],
        lambda x: drawn(ad.from_dlpack(x).device),
        lambda x: torch.from_dlpack(drawn("cpu")).to(x.device),
    )


def products(blocks: int, device: str) -> Iterator[Case]:
    randn = partial(torch.randn, device=device)
    # Without cuBLAS a block takes one tile of up to 64 by 64, or 8 dot products.
    yield Case(
        "matmul in tiles", [randn(blocks, 9, 40), randn(blocks, 40, 7)], ad.matmul, torch.bmm
    )
    halves = [randn(blocks, 9, 16).bfloat16(), randn(blocks, 16, 7).bfloat16()]
    yield Case("matmul on tensor cores", halves, ad.matmul, torch.bmm)
    # For cuBLAS, a thread lists the addresses of one product.
    pairs = [randn(128 * blocks, 1, 4, 4), randn(2, 4, 4)]
    yield Case("matmul in a batch of two levels", pairs, ad.matmul, torch.matmul)
    yield Case("linear in dots", [randn(2, 40), randn(8 * blocks + 1, 40)], ad.linear, F.linear)
    # After cuBLAS, a thread gives one element its bias and activation.
    yield Case(
        "linear with a bias",
        [randn(64 * blocks + 1, 8), randn(5, 8), randn(5)],
        partial(ad.linear, activation="relu"),
        lambda x, weight, bias: F.linear(x, weight, bias).relu(),
    )


FAMILIES = [
    elementwise,
    reductions,
    along_rows,
    attention,
    model_ops,
    experts_and_states,
    windows,
    random_numbers,
    products,
]


def compare_all(cases: Iterator[Case]) -> None:
    for case in cases:
        # The name goes first, so that it is there if the kernel hangs or stops the device.
        print(f"{case.name}: {', '.join(str(tuple(x.shape)) for x in case.inputs)}")
        try:
            if text := case.mismatch(case.ours(*case.inputs)):
                fail(text)
        except Exception as error:
            fail(f"{case.name}: {error}")
            raise


def blocks_for(device: str) -> int:
    if device == "cpu":
        return blocks_of_work(1)
    return blocks_of_work(torch.cuda.get_device_properties(device).multi_processor_count)


def large_grids(settings: Settings) -> None:
    for family in FAMILIES:
        compare_all(family(blocks_for(settings.device), settings.device))


def large_grids_without_cublas(settings: Settings) -> None:
    compare_all(products(blocks_for(settings.device), settings.device))

"""Shapes and layouts that a kernel written for long, contiguous rows is slow on."""

from collections.abc import Iterator
from functools import partial

import anydevice as ad
import numpy as np
import torch
import torch.nn.functional as F
from single_ops import Function, case
from timing import Case
from torch import randint, randn

Functions = tuple[Function, Function | None, Function]

ADD: Functions = (ad.add, np.add, torch.add)
LINEAR: Functions = (ad.linear, None, F.linear)
MATMUL: Functions = (ad.matmul, np.matmul, torch.matmul)
TAKE: Functions = (ad.take, lambda x, i: x.take(i, 0), lambda x, i: x.index_select(0, i))


def _softmax(axis: int) -> Functions:
    return partial(ad.softmax, axis=axis), None, lambda x: x.softmax(axis)


def _mean(axis: int | tuple[int, ...]) -> Functions:
    return partial(ad.mean, axis=axis), lambda x: x.mean(axis), lambda x: x.mean(axis)


def _top_k(k: int) -> Functions:
    return lambda x: ad.top_k(x, k), None, lambda x: x.topk(k)


def _cast(name: str) -> Functions:
    return lambda x: x.astype(name), lambda x: x.astype(name), lambda x: x.to(getattr(torch, name))


def _rows() -> Iterator[tuple[str, Functions, list[torch.Tensor]]]:
    for rows in 4, 16:
        for dtype in torch.bfloat16, torch.float32:
            name = f"linear, {rows}x1024x2048 {str(dtype)[6:]}"
            yield name, LINEAR, [randn(rows, 1024, dtype=dtype), randn(2048, 1024, dtype=dtype)]
    yield "matmul, 5000 of 16x16x16", MATMUL, list(randn(2, 5000, 16, 16))
    yield "matmul, 50000 of 3x3x3", MATMUL, list(randn(2, 50_000, 3, 3))
    tall = randn(1_000_000, 4)
    yield "matmul, 4x1000000x4", MATMUL, [tall.T, tall]

    yield "softmax, axis 0 of 2x600000", _softmax(0), [randn(2, 600_000)]
    yield "softmax, axis 1 of 4x21x128x128", _softmax(1), [randn(4, 21, 128, 128)]
    yield "softmax, 200000x6", _softmax(1), [randn(200_000, 6)]
    yield (
        "layer_norm, 200000x6",
        (ad.layer_norm, None, lambda x: F.layer_norm(x, [6])),
        [randn(200_000, 6)],
    )
    yield "mean, axes 1 and 2 of 8x224x224x3", _mean((1, 2)), [randn(8, 224, 224, 3)]
    yield "mean, axis 1 of 50000x3x8", _mean(1), [randn(50_000, 3, 8)]
    yield "add, 100000x3x3 and 100000x1x3", ADD, [randn(100_000, 3, 3), randn(100_000, 1, 3)]
    contiguous = (ad.Tensor.contiguous, np.ascontiguousarray, torch.Tensor.contiguous)
    yield "contiguous, 100000x3x3 transposed", contiguous, [randn(100_000, 3, 3).mT]

    yield "add, channels last", ADD, list(randn(2, 8, 56, 56, 64).permute(0, 1, 4, 2, 3))
    yield "relu, transposed", (ad.relu, None, torch.relu), [randn(1024, 1024).T]

    yield "take, 300000 rows of 4", TAKE, [randn(300_000, 4), randint(300_000, [300_000])]
    yield "take, 300000 rows of 3", TAKE, [randn(300_000, 3), randint(300_000, [300_000])]
    yield "take, 2000000 of 1000", TAKE, [randn(1000), randint(1000, [2_000_000])]

    masked = torch.full((8, 150_000), -torch.inf)
    masked[:, [5, 100, 9000]] = 1
    yield "top_k, 50 of rows that are nearly all -inf", _top_k(50), [masked]
    yield "top_k, 1 of 30000x64", _top_k(1), [randn(30_000, 64)]
    yield "top_k, 8 of 30000x64", _top_k(8), [randn(30_000, 64)]

    yield "astype, float32 to int8", _cast("int8"), [randn(500_000)]
    yield "astype, float64 to int32", _cast("int32"), [randn(500_000).double()]


def cases() -> Iterator[Case]:
    for name, functions, arguments in _rows():
        yield case("cliffs", name, functions, arguments)

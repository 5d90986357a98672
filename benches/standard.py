"""The array API's functions that the other groups lack, against NumPy's and torch's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import anydevice as ad
import numpy as np
import torch
from timing import Case

SIDE = 1000
UNARY = "acos asin atan atanh asinh cosh sinh tan expm1 log1p reciprocal sign signbit square trunc"
UNARY += " isinf tril triu count_nonzero"
POSITIVE = "acosh log2 log10"
BINARY = "atan2 copysign hypot logaddexp nextafter"
BITWISE = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"

Function = Callable[..., Any]


def _case(name: str, inputs: list[Any], standard: Function, in_torch: Function) -> Case:
    """`standard` takes the namespace, and then the inputs."""
    jobs = {
        "anydevice": partial(standard, ad, *map(ad.asarray, inputs)),
        "numpy": partial(standard, np, *inputs),
        "torch": partial(in_torch, *map(torch.from_numpy, inputs)),
    }
    return Case("standard", name, dict(jobs))


def _plain(name: str, *inputs: Any, in_torch: Function | None = None, **options: Any) -> Case:
    label = name + "".join(f", {key}={value}" for key, value in options.items())

    def standard(xp: Any, *given: Any) -> Any:
        return getattr(xp, name)(*given, **options)

    return _case(
        label, list(inputs), standard, in_torch or partial(getattr(torch, name), **options)
    )


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (2, SIDE, SIDE)).astype("f4")
    a, b = rng.integers(0, 30, (2, SIDE, SIDE), "i4")
    labels, mask, near_one = rng.integers(0, SIDE, SIDE**2), x > 0, 1 + x / 100
    yield from (_plain(name, x) for name in UNARY.split())
    yield from (_plain(name, x + 2) for name in POSITIVE.split())
    yield from (_plain(name, x, y) for name in BINARY.split())
    yield from (_plain(name, a, b) for name in BITWISE.split())
    yield _plain("bitwise_invert", a, in_torch=torch.bitwise_not)
    yield _plain("logical_xor", mask, y > 0)
    yield _plain("positive", x, in_torch=torch.clone)
    for axis in (0, 1):
        yield _plain("prod", near_one, axis=axis)
        yield _plain(
            "cumulative_prod", near_one, axis=axis, in_torch=partial(torch.cumprod, dim=axis)
        )
        yield _plain("var", x, axis=axis)
        yield _plain("diff", x, axis=axis)
        yield _plain(
            "roll", x, shift=7, axis=axis, in_torch=partial(torch.roll, shifts=7, dims=axis)
        )
        yield _plain("vecdot", x, y, axis=axis - 2, in_torch=partial(torch.linalg.vecdot, dim=axis))
        yield _case(
            f"repeat, axis={axis}",
            [x],
            lambda xp, x, axis=axis: xp.repeat(x, 3, axis=axis),
            partial(torch.repeat_interleave, repeats=3, dim=axis),
        )
    yield _plain("std", x)
    yield _plain("tensordot", x.reshape(-1, 40, 25), y.reshape(40, 25, -1))
    yield _plain("nonzero", mask, in_torch=partial(torch.nonzero, as_tuple=True))
    yield _plain("searchsorted", np.sort(x[:10].ravel()), y[:100])
    yield _plain("isin", labels, labels[:100] * 7)
    yield _plain("unique_values", labels, in_torch=torch.unique)
    yield _plain("unique_counts", labels, in_torch=partial(torch.unique, return_counts=True))
    yield _plain("unique_inverse", labels, in_torch=partial(torch.unique, return_inverse=True))
    yield _plain(
        "unique_all", x, in_torch=partial(torch.unique, return_inverse=True, return_counts=True)
    )
    yield _case(
        "repeat by counts",
        [x[:100].ravel(), labels[: 100 * SIDE] % 5],
        lambda xp, *given: xp.repeat(*given),
        torch.repeat_interleave,
    )
    yield _case("tile", [x], lambda xp, x: xp.tile(x, (2, 2)), partial(torch.tile, dims=(2, 2)))
    yield _case("eye", [], lambda xp: xp.eye(SIDE, dtype=xp.float32), partial(torch.eye, SIDE))
    yield _case(
        "linspace",
        [],
        lambda xp: xp.linspace(0, 1, SIDE**2, dtype=xp.float32),
        partial(torch.linspace, 0, 1, SIDE**2),
    )
    yield _case("x[mask]", [x, mask], lambda _, x, mask: x[mask], torch.Tensor.__getitem__)
    yield _case("x * mask", [x, mask], lambda _, x, mask: x * mask, torch.mul)
    yield _case("flip", [x], lambda xp, x: xp.flip(x), partial(torch.flip, dims=(0, 1)))
    yield _case("moveaxis", [x], lambda xp, x: xp.moveaxis(x, 0, 1), lambda x: x.moveaxis(0, 1))
    yield _plain("unstack", x, in_torch=torch.unbind)
    yield _plain("meshgrid", x[0], y[0], indexing="ij")
    yield _plain("broadcast_arrays", x, y[0], in_torch=torch.broadcast_tensors)
    table = labels.reshape(SIDE, SIDE)
    best = {"anydevice": partial(ad.top_k, ad.asarray(table), 10)}
    yield Case(
        "standard", "top_k of int64", {**best, "torch": partial(torch.from_numpy(table).topk, 10)}
    )

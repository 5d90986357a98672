"""The single-kernel cases: each op as anydevice, NumPy and PyTorch write it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import anydevice as ad
import numpy as np
import torch
import torch.nn.functional as F
from timing import Case, Job

Function = Callable[..., Any]


def _softmax(x: Any) -> Any:
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def _layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * weight + bias


def _reduction(name: str, axis: int | None) -> tuple[str, Function, Function | None, Function]:
    theirs = getattr(torch, {"max": "amax", "min": "amin"}.get(name, name))
    dim = {} if axis is None else {"dim": axis}
    return (
        "x",
        lambda x: getattr(ad, name)(x, axis=axis),
        lambda x: getattr(x, name)(axis=axis),
        lambda x: theirs(x, **dim),
    )


# Name: the arguments, then ours, NumPy's and torch's. x and y are matrices, p is a positive one,
# w is a row and i holds row numbers. None marks what NumPy has no function for.
OPS: dict[str, tuple[str, Function, Function | None, Function]] = {
    "add": ("xy", ad.add, np.add, torch.add),
    "add a row": ("xw", ad.add, np.add, torch.add),
    "subtract": ("xy", ad.subtract, np.subtract, torch.sub),
    "multiply": ("xy", ad.multiply, np.multiply, torch.mul),
    "multiply by a number": ("x", lambda x: x * 0.5, lambda x: x * 0.5, lambda x: x * 0.5),
    "divide": ("xp", ad.divide, np.divide, torch.div),
    "maximum": ("xy", ad.maximum, np.maximum, torch.maximum),
    "minimum": ("xy", ad.minimum, np.minimum, torch.minimum),
    "negative": ("x", ad.negative, np.negative, torch.neg),
    "abs": ("x", ad.abs, np.abs, torch.abs),
    "exp": ("x", ad.exp, np.exp, torch.exp),
    "log": ("p", ad.log, np.log, torch.log),
    "sqrt": ("p", ad.sqrt, np.sqrt, torch.sqrt),
    "tanh": ("x", ad.tanh, np.tanh, torch.tanh),
    "sigmoid": ("x", ad.sigmoid, lambda x: 1 / (1 + np.exp(-x)), torch.sigmoid),
    "relu": ("x", ad.relu, lambda x: np.maximum(x, 0), torch.relu),
    "silu": ("x", ad.silu, lambda x: x / (1 + np.exp(-x)), F.silu),
    "gelu": ("x", ad.gelu, None, F.gelu),
    "sum": _reduction("sum", None),
    "sum of rows": _reduction("sum", 1),
    "sum of columns": _reduction("sum", 0),
    "mean of rows": _reduction("mean", 1),
    "max of rows": _reduction("max", 1),
    "min of columns": _reduction("min", 0),
    "argmax of rows": _reduction("argmax", 1),
    "softmax": ("x", ad.softmax, _softmax, lambda x: torch.softmax(x, -1)),
    "log_softmax": ("x", ad.log_softmax, None, lambda x: torch.log_softmax(x, -1)),
    "layer_norm": (
        "xww",
        ad.layer_norm,
        _layer_norm,
        lambda x, w, b: F.layer_norm(x, w.shape, w, b),
    ),
    "rms_norm": ("xw", ad.rms_norm, None, lambda x, w: F.rms_norm(x, w.shape, w, 1e-6)),
    "take": ("xi", ad.take, lambda x, i: x.take(i, 0), lambda x, i: x.index_select(0, i)),
    "top_k": ("x", lambda x: ad.top_k(x, 10), None, lambda x: x.topk(10)),
    "astype": (
        "x",
        lambda x: x.astype("float16"),
        lambda x: x.astype("float16"),
        torch.Tensor.half,
    ),
}


def case(
    group: str,
    name: str,
    functions: tuple[Function, Function | None, Function],
    arguments: list[torch.Tensor],
) -> Case:
    """All three libraries get the same memory, each as its own type."""
    ours, numpys, torchs = functions
    own = [ad.from_dlpack(argument) for argument in arguments]
    jobs: dict[str, Job] = {"anydevice": lambda: ours(*own), "torch": lambda: torchs(*arguments)}
    if numpys is not None and arguments[0].dtype != torch.bfloat16:
        arrays = [argument.numpy() for argument in arguments]
        jobs["numpy"] = lambda: numpys(*arrays)
    return Case(group, name, jobs)


def _arguments(rows: int, columns: int, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    return {
        "x": torch.randn(rows, columns, dtype=dtype),
        "y": torch.randn(rows, columns, dtype=dtype),
        "p": torch.rand(rows, columns, dtype=dtype) + 0.1,
        "w": torch.randn(columns, dtype=dtype),
        "i": torch.randint(rows, (rows,)),
    }


def _each(
    group: str, label: str, names: list[str], values: dict[str, torch.Tensor]
) -> Iterator[Case]:
    for name in names:
        letters, ours, numpys, torchs = OPS[name]
        yield case(group, f"{name}, {label}", (ours, numpys, torchs), [values[c] for c in letters])


SIZES = [(256, 1024), (4096, 4096)]


def non_matrix() -> Iterator[Case]:
    for rows, columns in SIZES:
        values = _arguments(rows, columns, torch.float32)
        yield from _each("float32", f"{rows}x{columns}", list(OPS), values)


def products() -> Iterator[Case]:
    for m, k, n in [(1024, 1024, 1024), (128, 384, 1536), (1, 4096, 4096), (1, 3000, 5000)]:
        arguments = [torch.randn(m, k), torch.randn(k, n)]
        yield case(
            "matmul", f"matmul, {m}x{k}x{n}", (ad.matmul, np.matmul, torch.matmul), arguments
        )


FAMILIES = ["add", "gelu", "sum of rows", "max of rows", "softmax", "layer_norm", "take", "top_k"]


def variants() -> Iterator[Case]:
    for rows, columns in SIZES:
        values = _arguments(rows, columns, torch.bfloat16)
        yield from _each("bfloat16", f"{rows}x{columns}", FAMILIES, values)
    yield from _each("odd rows", "1000x383", FAMILIES, _arguments(1000, 383, torch.float32))
    values = _arguments(1024, 1024, torch.float32)
    yield from _each("strided", "transposed", FAMILIES, values | {"x": values["x"].T})
    stepped = torch.randn(1024, 2048)[:, ::2]
    yield from _each("strided", "every 2nd", FAMILIES, values | {"x": stepped})


def with_out() -> Iterator[Case]:
    for rows, columns in SIZES:
        x, y, out = torch.randn(3, rows, columns)
        pairs = [("add", np.add, torch.add, [x, y]), ("exp", np.exp, torch.exp, [x])]
        for name, numpys, torchs, inputs in pairs:
            ours, theirs = _last_is_out(getattr(ad, name)), _last_is_out(torchs)
            label = f"{name}, {rows}x{columns}"
            yield case("out=", label, (ours, _last_is_out(numpys), theirs), [*inputs, out])


def _last_is_out(function: Function) -> Function:
    return lambda *arguments: function(*arguments[:-1], out=arguments[-1])


def layers() -> Iterator[Case]:
    functions = (partial(ad.linear, activation="gelu"), None, lambda *xs: F.gelu(F.linear(*xs)))
    for dtype in (torch.float32, torch.bfloat16):
        for m, k, n in [(512, 384, 1536), (16, 384, 1536), (1, 4096, 4096)]:
            arguments = [torch.randn(size, dtype=dtype) for size in [(m, k), (n, k), (n,)]]
            yield case("layers", f"linear+gelu, {m}x{k}x{n} {str(dtype)[6:]}", functions, arguments)
    for shape, causal in [((8, 12, 128, 32), False), ((1, 8, 1024, 64), True)]:
        ours = partial(ad.attention, causal=causal)
        theirs = partial(F.scaled_dot_product_attention, is_causal=causal)
        label = f"attention, {'x'.join(map(str, shape))}{' causal' * causal}"
        yield case("layers", label, (ours, None, theirs), list(torch.randn(3, *shape)))

"""The cases of everyday array work: comparing, choosing, joining, sorting, and integers."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import anydevice as ad
import numpy as np
import torch
from single_ops import SIZES, Function, case
from timing import Case

Row = tuple[str, Function, Function | None, Function]


def _alike(letters: str, function: Function) -> Row:
    return letters, function, function, function


def _named(letters: str, name: str, torchs: str = "", **options: Any) -> Row:
    """A function that has one name in anydevice and NumPy. torch calls an axis a dim."""
    renamed = {key.replace("axis", "dim"): value for key, value in options.items()}
    ours, numpys = (partial(getattr(library, name), **options) for library in (ad, np))
    return letters, ours, numpys, partial(getattr(torch, torchs or name), **renamed)


def _with_library(letters: str, function: Function) -> Row:
    return letters, partial(function, ad), partial(function, np), partial(function, torch)


def _assign(target: Any, key: Any, value: Any) -> None:
    target[key] = value


# As single_ops.OPS. x and y are float32 matrices, p is a positive one, and t one to write to. m and
# n are random masks, and f is all false. a and b are int64, c is int32, and u is uint8. i holds
# row numbers.
OPS: dict[str, Row] = {
    "equal": _named("xy", "equal", "eq"),
    "less": _named("xy", "less"),
    "greater than a number": _alike("x", lambda x: x > 0),
    "int64 not equal to a number": _alike("a", lambda a: a != 7),
    "uint8 at least a number": _alike("u", lambda u: u >= 128),
    "logical_and": _named("mn", "logical_and"),
    "logical_or": _named("mn", "logical_or"),
    "logical_not": _named("m", "logical_not"),
    "isnan": _named("x", "isnan"),
    "isfinite": _named("x", "isfinite"),
    "where": _named("mxy", "where"),
    "where with a number": _with_library("mx", lambda lib, m, x: lib.where(m, x, -1e9)),
    "clip": _with_library("x", lambda lib, x: lib.clip(x, -1, 1)),
    "int32 clip": _with_library("c", lambda lib, c: lib.clip(c, 10, 99)),
    "pow": _named("py", "pow"),
    "pow of a number": _alike("y", lambda y: 10000**y),
    "square": _alike("x", lambda x: x**2),
    "int64 square": _alike("a", lambda a: a**2),
    "sin": _named("x", "sin"),
    "cos": _named("x", "cos"),
    "floor": _named("x", "floor"),
    "ceil": _named("x", "ceil"),
    "round": _named("x", "round"),
    "floor_divide": _named("xp", "floor_divide"),
    "remainder": _named("xp", "remainder"),
    "int64 floor_divide by a number": _alike("a", lambda a: a // 7),
    "int32 floor_divide by a number": _alike("c", lambda c: c // 7),
    "int64 remainder": _named("ab", "remainder"),
    "int64 maximum": _named("ab", "maximum"),
    "int32 abs": _named("c", "abs"),
    "argmin of rows": _named("x", "argmin", axis=1),
    "any of rows, all false": _named("f", "any", axis=1),
    "any, all false": _named("f", "any"),
    "all of random rows": _named("m", "all", axis=1),
    "sum of a mask's rows": _named("m", "sum", axis=1),
    "uint8 max of rows": _named("u", "max", "amax", axis=1),
    "cumulative_sum of rows": _named("x", "cumulative_sum", "cumsum", axis=1),
    "cumulative_sum of columns": _named("x", "cumulative_sum", "cumsum", axis=0),
    "int64 cumulative_sum of rows": _named("a", "cumulative_sum", "cumsum", axis=1),
    "concat": _with_library("xy", lambda lib, x, y: lib.concat([x, y], axis=1)),
    "stack": _with_library("xy", lambda lib, x, y: lib.stack([x, y])),
    "full_like": _with_library("x", lambda lib, x: lib.full_like(x, 2.5)),
    "arange": _with_library("x", lambda lib, x: lib.arange(x.shape[0] * x.shape[1])),
    "copy": ("x", ad.Tensor.copy, np.copy, torch.clone),
    "assign a slice": _alike("tx", lambda t, x: _assign(t, np.s_[:, 1:], x[:, :-1])),
    "assign rows": _alike("tix", _assign),
    "assign by a mask": _alike("tm", lambda t, m: _assign(t, m, 0.0)),
    "astype float8": (
        "x",
        lambda x: x.astype("float8_e4m3fn"),
        None,
        lambda x: x.to(torch.float8_e4m3fn),
    ),
    "argsort, stable": _named("x", "argsort", stable=True),
}
SORT = _named("x", "sort")


def cases() -> Iterator[Case]:
    for size in SIZES:
        values = {name: torch.randn(size) for name in "xyt"} | {"p": torch.rand(size) + 0.1}
        values |= {
            name: torch.rand(size) < odds for name, odds in zip("mnf", (0.5, 0.5, 0), strict=True)
        }
        values |= {name: torch.randint(1, 50_000, size) for name in "ab"}
        values |= {"c": values["a"].int(), "u": values["a"].byte(), "i": torch.randperm(size[0])}
        for group, rows in [("arrays", OPS), ("sort", {"sort": SORT})]:
            for name, (letters, ours, numpys, torchs) in rows.items():
                label = f"{name}, {size[0]}x{size[1]}"
                yield case(group, label, (ours, numpys, torchs), [values[c] for c in letters])

"""The cost of a call, on arrays too small for the arithmetic to count."""

import importlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

import anydevice as ad
import numpy as np
import torch
import tvm_ffi
from limits import compile_library
from timing import Case
from tvm_ffi import libinfo

HERE = Path(__file__).parent


def _through_tvm() -> tvm_ffi.Function:
    includes = [*libinfo.include_paths(), HERE.parent / "examples/custom-kernel"]
    flags = [*(f"-I{path}" for path in includes), libinfo.find_libtvm_ffi()]
    with tempfile.TemporaryDirectory() as folder:
        return tvm_ffi.load_module(compile_library("tvm_rope.cpp", f"{folder}/rope.so", *flags))[
            "rope"
        ]


def cases() -> Iterator[Case]:
    a, b = np.ones((2, 8), np.float32)
    s, t, add, numpy_add = ad.asarray(a), ad.asarray(b), ad.add, np.add
    yield Case(
        "calls",
        "add of 8 elements",
        {"anydevice": lambda: add(s, t), "numpy": lambda: numpy_add(a, b)},
    )

    ours, theirs = importlib.import_module("rope").rope, _through_tvm()
    x, cos, sin, out = (
        torch.randn(1, 2, 8),
        torch.randn(2, 4),
        torch.randn(2, 4),
        torch.zeros(1, 2, 8),
    )
    theirs(x, cos, sin, out)
    torch.testing.assert_close(torch.from_dlpack(ours(x, cos, sin)), out)
    jobs = {
        "anydevice": lambda: ours(x, cos, sin, out=out),
        "tvm-ffi": lambda: theirs(x, cos, sin, out),
    }
    yield Case("calls", "custom op on torch tensors, out=", dict(jobs))

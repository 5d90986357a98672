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
    ours = [HERE.parent / "examples/custom-kernel/kernels", HERE.parent / "include"]
    flags = [
        *(f"-I{path}" for path in [*libinfo.include_paths(), *ours]),
        libinfo.find_libtvm_ffi(),
    ]
    with tempfile.TemporaryDirectory() as folder:
        library = compile_library("tvm_norm.cpp", f"{folder}/norm.so", *flags)
        return tvm_ffi.load_module(library)["add_rms_norm"]


def cases() -> Iterator[Case]:
    a, b = np.ones((2, 8), np.float32)
    s, t, add, numpy_add = ad.asarray(a), ad.asarray(b), ad.add, np.add
    yield Case(
        "calls",
        "add of 8 elements",
        {"anydevice": lambda: add(s, t), "numpy": lambda: numpy_add(a, b)},
    )

    ours, theirs = importlib.import_module("fused_norm").add_rms_norm, _through_tvm()
    # With x at zero, the residual stays as it is from call to call.
    x, residual, weight = torch.zeros(2, 8), torch.randn(2, 8), torch.randn(8)
    out, scale = torch.zeros(2, 8), torch.zeros(2)
    theirs(x, residual, weight, 1e-6, out, scale)
    torch.testing.assert_close(ours(x, residual, weight, 1e-6), (out, scale))
    jobs = {
        "anydevice": lambda: ours(x, residual, weight, 1e-6, out=(out, scale)),
        "tvm-ffi": lambda: theirs(x, residual, weight, 1e-6, out, scale),
    }
    yield Case("calls", "custom op on torch tensors, out=", dict(jobs))

"""Arrays that touch an unreadable page, so that a kernel dies if it steps one byte outside."""

import ctypes
import mmap

import anydevice as ad
import ml_dtypes
import numpy as np
from producer import contents

_libc = ctypes.CDLL(None)
NOT_IN_NUMPY = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
# DLPack's type code.
_UNSIGNED = 1


def numpy_dtype(name):
    return np.dtype(getattr(ml_dtypes, name) if name in NOT_IN_NUMPY else str(name))


def guarded(values, at_start=False):
    """A contiguous copy that ends, or else starts, at the page."""
    inner = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), np.uint8)
    for offset in (0, mmap.PAGESIZE + inner):
        address = ctypes.c_void_p(pages.ctypes.data + offset)
        assert _libc.mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = mmap.PAGESIZE + (0 if at_start else inner - values.nbytes)
    copy = pages[start:][: values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def read(tensor):
    """A copy of the tensor's values. NumPy takes some dtypes only under another name."""
    host = tensor.to("cpu")
    if host.dtype in NOT_IN_NUMPY:
        capsule = host.__dlpack__(max_version=(1, 0))
        contents(capsule).tensor.code = _UNSIGNED
        host = ad.from_dlpack(capsule)
    return host.numpy().view(numpy_dtype(tensor.dtype)).copy()

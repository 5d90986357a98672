"""Arrays that touch an unreadable page, so that a kernel dies if it steps one byte outside."""

import ctypes
import mmap

import anydevice as ad
import ml_dtypes
import numpy as np
from producer import contents

_libc = ctypes.CDLL(None)
# DLPack's type codes.
_FLOAT, _BFLOAT = 2, 4


def numpy_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else str(name))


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


def _retyped(array, code):
    capsule = array.__dlpack__(max_version=(1, 0))
    contents(capsule).tensor.code = code
    return ad.from_dlpack(capsule)


def lend(array):
    """A tensor on the array's memory. NumPy exchanges bfloat16 only under another name."""
    if array.dtype == ml_dtypes.bfloat16:
        return _retyped(array.view(np.float16), _BFLOAT)
    return ad.from_dlpack(array)


def read(tensor):
    """A copy of the tensor's values."""
    host = tensor.to("cpu")
    array = _retyped(host, _FLOAT).numpy() if host.dtype == "bfloat16" else host.numpy()
    return array.view(numpy_dtype(host.dtype)).copy()

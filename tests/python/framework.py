"""A small CUDA framework on the stand-in driver, which lends its arrays as torch does."""

import ctypes as c

from producer import Producer, _new

cuda = c.CDLL("libcuda.so.1")
cuda.standin_held.restype = cuda.standin_threshold.restype = c.c_size_t
handle = c.c_void_p


def call(name, *arguments):
    assert getattr(cuda, name)(*arguments) == 0, name


def made_by(name, *arguments):
    result = handle()
    call(name, c.byref(result), *arguments)
    return result


call("cuInit", 0)
call("cuCtxPushCurrent_v2", made_by("cuDevicePrimaryCtxRetain", 0))
current_stream = handle()


def new_stream():
    return made_by("cuStreamCreate", 1)


def read(address, count, stream):
    """The floats at a device address, as the work on one stream leaves them."""
    values = (c.c_float * count)()
    call("cuMemcpyDtoHAsync_v2", values, handle(address), c.c_size_t(4 * count), stream)
    call("cuStreamSynchronize", stream)
    return list(values)


class Plain(Producer):
    """An array that the current stream has yet to fill. Like CuPy's, it has only `__dlpack__`."""

    def __init__(self, values):
        self.address = made_by("cuMemAlloc_v2", c.c_size_t(4 * len(values))).value
        super().__init__(self.address, [len(values)], device_type=2)
        self.sources = []
        self.write(values)

    def write(self, values):
        self.sources.append((c.c_float * len(values))(*values))
        size = c.c_size_t(4 * len(values))
        call("cuMemcpyHtoDAsync_v2", handle(self.address), self.sources[-1], size, current_stream)

    def __dlpack__(self, stream=None, **request):
        # As in torch, nothing is ordered unless a stream is named.
        if stream is None:
            return super().__dlpack__(**request)
        event = made_by("cuEventCreate", 2)
        call("cuEventRecord", event, current_stream)
        call("cuStreamWaitEvent", handle(stream), event, 0)
        call("cuEventDestroy_v2", event)
        return super().__dlpack__(stream=stream, **request)


@c.PYFUNCTYPE(c.c_int, c.py_object, c.POINTER(handle))
def _export(array, out):
    out[0] = c.addressof(array.managed)
    return 0


@c.PYFUNCTYPE(c.c_int, c.c_int, c.c_int, c.POINTER(handle))
def _stream(device_type, index, out):
    out[0] = current_stream
    return 0


_table = (handle * 7)(1 | 3 << 32, 0, 0, c.cast(_export, handle), 0, 0, c.cast(_stream, handle))
_TABLE_NAME = b"dlpack_exchange_api"


class Array(Plain):
    """One whose type has the C exchange table."""

    __dlpack_c_exchange_api__ = _new(c.addressof(_table), _TABLE_NAME, None)

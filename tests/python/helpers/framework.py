"""A small CUDA framework on the stand-in driver, which lends its arrays as torch does."""

import contextlib
import ctypes as c
import re
import sys
from types import SimpleNamespace

from producer import DLTensor, Producer, _new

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


@contextlib.contextmanager
def capture(stream):
    """Captures a graph in global mode, as `torch.cuda.graph` does. It fails if that was spoiled."""
    graph = handle()
    call("cuStreamBeginCapture_v2", stream, 0)
    try:
        yield graph
    finally:
        call("cuStreamEndCapture", stream, c.byref(graph))


def replay(graph):
    call("standin_replay", graph, current_stream)
    call("cuCtxSynchronize")


def launch(module, name, threads, words, shared_bytes=0):
    """Runs one block of a PTX text's kernel, which can use the host's memory. Each argument takes
    eight bytes, and those that `words` leaves out are zero."""
    arguments = (c.c_uint64 * len(re.findall(r"^\s*\.param ", module, re.M)))(*words)
    size = c.c_size_t(c.sizeof(arguments))
    extra = (handle * 5)(1, c.addressof(arguments), 2, c.addressof(size), 0)
    loaded = made_by("cuModuleLoadDataEx", module.encode(), 0, None, None)
    function = made_by("cuModuleGetFunction", loaded, name.encode())
    call("cuLaunchKernel", function, 1, 1, 1, threads, 1, 1, shared_bytes, None, None, extra)
    call("cuCtxSynchronize")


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


@c.PYFUNCTYPE(c.c_int, c.py_object, c.POINTER(DLTensor))
def _view(array, out):
    out[0] = array.managed.tensor
    return 0


_table = (handle * 7)(1 | 3 << 32, 0, 0, *(c.cast(f, handle) for f in (_export, 0, _view, _stream)))
_TABLE_NAME = b"dlpack_exchange_api"


class Array(Plain):
    """One whose type has the C exchange table."""

    __dlpack_c_exchange_api__ = _new(c.addressof(_table), _TABLE_NAME, None)


class Storage:
    def __init__(self, address, size):
        self.data_ptr, self.nbytes = lambda: address, lambda: size


class TorchTensor(Array):
    """One that anydevice takes for torch's, whose memory lives as long as its `storage`."""

    requires_grad = False

    def __init__(self, values):
        super().__init__(values)
        self.storage = Storage(self.address, 4 * len(values))

    def untyped_storage(self):
        return self.storage

    def detach(self):
        return self


# The real torch cannot use the stand-in driver. These are the parts of it that anydevice calls.
sys.modules["torch"] = SimpleNamespace(
    is_grad_enabled=lambda: True,
    autograd=SimpleNamespace(
        graph=SimpleNamespace(increment_version=lambda tensor: None),
        forward_ad=SimpleNamespace(_current_level=-1),
    ),
)

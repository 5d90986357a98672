"""The device layer of an ML program: name a device, choose one, and run kernels on it.

Every op takes any DLPack array as it is, runs on that array's device and returns a ``Tensor``.
Nothing is moved between devices or promoted to another dtype unless you ask.

An op's ``out`` is a writable array with the result's shape, dtype and device, and any strides. It
may be an input of an elementwise op, but shares no element with any other input.
"""

from ._errors import AnydeviceWarning, Error
from ._native import (
    Candidate,
    Device,
    DeviceConfig,
    DeviceInfo,
    Inventory,
    Selection,
    Tensor,
    __version__,
    abs,
    add,
    argmax,
    asarray,
    attention,
    discover,
    divide,
    empty_cache,
    exp,
    from_dlpack,
    gelu,
    get_num_threads,
    layer_norm,
    linear,
    load_safetensors,
    log,
    log_softmax,
    matmul,
    max,
    maximum,
    mean,
    min,
    minimum,
    multiply,
    negative,
    relu,
    rms_norm,
    select,
    set_num_threads,
    sigmoid,
    silu,
    softmax,
    sqrt,
    subtract,
    sum,
    synchronize,
    take,
    tanh,
    top_k,
    zeros,
)

# Importing `typing` or `enum` would take several times as long as all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._enums import DeviceType, DType
else:

    def __getattr__(name: str) -> type:
        if name not in ("DeviceType", "DType"):
            raise AttributeError(f"module 'anydevice' has no attribute {name!r}")
        from . import _enums

        return globals().setdefault(name, getattr(_enums, name))

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "AnydeviceWarning",
    "Candidate",
    "DType",
    "Device",
    "DeviceConfig",
    "DeviceInfo",
    "DeviceType",
    "Error",
    "Inventory",
    "Selection",
    "Tensor",
    "__version__",
    "abs",
    "add",
    "argmax",
    "asarray",
    "attention",
    "discover",
    "divide",
    "empty_cache",
    "exp",
    "from_dlpack",
    "gelu",
    "get_num_threads",
    "layer_norm",
    "linear",
    "load_safetensors",
    "log",
    "log_softmax",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "multiply",
    "negative",
    "relu",
    "rms_norm",
    "select",
    "set_num_threads",
    "sigmoid",
    "silu",
    "softmax",
    "sqrt",
    "subtract",
    "sum",
    "synchronize",
    "take",
    "tanh",
    "top_k",
    "zeros",
]

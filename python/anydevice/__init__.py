"""The device layer of an ML program: name a device, choose one, and run kernels on it.

Every op takes any DLPack array as it is, runs on that array's device and returns a ``Tensor``.
Nothing is moved between devices unless you ask. The package is an array API namespace.

An op's ``out`` is a writable array with the result's shape, dtype and device, and any strides. It
may be an input of an elementwise op, but shares no element with any other input.
"""

from . import _native
from ._errors import AnydeviceWarning as AnydeviceWarning
from ._errors import Error as Error
from ._native import *  # noqa: F403
from ._native import __version__ as __version__

__array_api_version__ = "2025.12"
e = 2.718281828459045
inf = float("inf")
nan = float("nan")
newaxis = None
pi = 3.141592653589793

# Importing `typing` or `enum` would take several times as long as all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._enums import DeviceType as DeviceType
    from ._enums import DType as DType
    from ._namespace import __array_namespace_info__ as __array_namespace_info__
    from ._namespace import finfo as finfo
    from ._namespace import iinfo as iinfo
    from ._namespace import isdtype as isdtype

    bool: DType
    int8: DType
    int16: DType
    int32: DType
    int64: DType
    uint8: DType
    uint16: DType
    uint32: DType
    uint64: DType
    float16: DType
    bfloat16: DType
    float32: DType
    float64: DType
    float8_e4m3fn: DType
    float8_e5m2: DType
else:
    _DTYPES = ["bool", "float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2"]
    _DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    _INSPECTION = ["finfo", "iinfo", "isdtype"]
    # `import *` leaves Python's own bool alone.
    __all__ = [*_native.__all__, *_DTYPES[1:], *_INSPECTION, "e", "inf", "nan", "newaxis", "pi"]
    __all__ += ["AnydeviceWarning", "DType", "DeviceType", "Error", "__version__"]

    def __getattr__(name: str) -> object:
        if name in ("DeviceType", "DType", *_DTYPES):
            from . import _enums

            value = getattr(_enums.DType if name in _DTYPES else _enums, name)
        elif name in ("__array_namespace_info__", *_INSPECTION):
            from . import _namespace

            value = getattr(_namespace, name)
        else:
            reason = "; it has no complex dtypes" if name.startswith("complex") else ""
            raise AttributeError(f"module 'anydevice' has no attribute {name!r}{reason}")
        return globals().setdefault(name, value)

    def __dir__() -> list[str]:
        return sorted([*__all__, "bool"])

"""The array API's inspection of dtypes and devices, and its named results."""

from typing import Any, NamedTuple

from . import _native
from ._enums import DType
from ._errors import ArgumentError
from ._native import Device, Tensor, result_type

# For each of the standard's kinds, how its dtypes' names start.
_KINDS = {
    "bool": ("bool",),
    "signed integer": ("int",),
    "unsigned integer": ("uint",),
    "integral": ("int", "uint"),
    "real floating": ("float", "bfloat"),
    "complex floating": (),
    "numeric": ("int", "uint", "float", "bfloat"),
}
_OUTSIDE_THE_STANDARD = ("float16", "bfloat16", "float8")


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    min: int
    max: int
    dtype: DType


def finfo(type: object, /) -> FloatInfo:
    """The limits of a float dtype, or of an array's."""
    dtype = result_type(type)
    bits, eps, largest, smallest_normal = _native._float_limits(dtype)
    return FloatInfo(bits, eps, largest, -largest, smallest_normal, dtype)


def iinfo(type: object, /) -> IntegerInfo:
    """The limits of an integer dtype, or of an array's."""
    dtype = result_type(type)
    return IntegerInfo(*_native._integer_limits(dtype), dtype)


def isdtype(dtype: object, kind: object) -> bool:
    """Whether ``dtype`` is a certain dtype, of a kind such as ``"integral"``, or any of a tuple."""
    own = result_type(dtype)
    if isinstance(kind, tuple):
        return any([isdtype(own, one) for one in kind])
    if isinstance(kind, str) and kind in _KINDS:
        return own.startswith(_KINDS[kind])
    if isinstance(kind, str) and kind not in DType.__members__:
        raise ArgumentError(f"isdtype: unknown kind {kind!r}; the kinds are {', '.join(_KINDS)}")
    return own == result_type(kind)


class __array_namespace_info__:
    """What this namespace can do, on which devices and with which dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 16}

    def default_device(self) -> Device:
        return Device("cpu")

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        return {"real floating": DType.float32, "integral": DType.int64, "indexing": DType.int64}

    def devices(self) -> tuple[Device, ...]:
        found = [info.device for info in _native.discover().devices if info.unsupported is None]
        return tuple(one for one in found if one.type in ("cpu", "cuda", "vulkan", "mps"))

    def dtypes(self, *, device: Any = None, kind: object = None) -> dict[str, DType]:
        """The standard's dtypes of this kind that the device holds."""
        return {
            str(dtype): dtype
            for dtype in DType
            if not dtype.startswith(_OUTSIDE_THE_STANDARD)
            and (kind is None or isdtype(dtype, kind))
            and _native._holds(device or "cpu", dtype)
        }

"""Enums whose members are strings."""

import builtins
from enum import StrEnum

from ._errors import ArgumentError, ArgumentTypeError


class DeviceType(StrEnum):
    """A kind of device. Each member equals the name that PyTorch gives it."""

    __module__ = "anydevice"

    CPU = "cpu"
    CUDA = "cuda"
    MKLDNN = "mkldnn"
    OPENGL = "opengl"
    OPENCL = "opencl"
    IDEEP = "ideep"
    HIP = "hip"
    FPGA = "fpga"
    MAIA = "maia"
    XLA = "xla"
    Vulkan = "vulkan"
    Metal = "metal"
    XPU = "xpu"
    MPS = "mps"
    Meta = "meta"
    HPU = "hpu"
    VE = "ve"
    Lazy = "lazy"
    IPU = "ipu"
    MTIA = "mtia"
    PrivateUse1 = "privateuseone"

    @property
    def code(self) -> int:
        """The number of this type in ``c10::DeviceType``."""
        return list(DeviceType).index(self)

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ArgumentError(f"unknown device type {value!r}; the types are {', '.join(cls)}")


class DType(StrEnum):
    """The type of a tensor's elements. Each member equals its name, and NumPy's or torch's own."""

    __module__ = "anydevice"

    bool = "bool"
    uint8 = "uint8"
    int8 = "int8"
    int32 = "int32"
    int64 = "int64"
    float16 = "float16"
    bfloat16 = "bfloat16"
    float32 = "float32"
    float64 = "float64"
    int16 = "int16"
    uint16 = "uint16"
    uint32 = "uint32"
    uint64 = "uint64"
    float8_e4m3fn = "float8_e4m3fn"
    float8_e5m2 = "float8_e5m2"

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, type):
            other = other.__name__
        elif any(base.__name__ == "dtype" for base in type(other).__mro__):
            other = str(other).removeprefix("torch.")
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> builtins.bool:
        equal = self.__eq__(other)
        return equal if equal is NotImplemented else not equal

    def __hash__(self) -> int:
        return str.__hash__(self)

    @classmethod
    def _missing_(cls, value: object) -> None:
        raise ArgumentTypeError(f"unknown dtype {value!r}; the dtypes are {', '.join(cls)}")

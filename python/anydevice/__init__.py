"""The device layer of an ML program: name a device, choose one, and run kernels on it.

Every op takes any DLPack array as it is, runs on that array's device and returns a ``Tensor``.
Nothing is moved between devices or promoted to another dtype unless you ask.

An op's ``out`` is a writable array with the result's shape, dtype and device, and any strides. It
may be an input of an elementwise op, but shares no element with any other input.
"""

from . import _native
from ._errors import AnydeviceWarning as AnydeviceWarning
from ._errors import Error as Error
from ._native import *  # noqa: F403
from ._native import __version__ as __version__

# Importing `typing` or `enum` would take several times as long as all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._enums import DeviceType as DeviceType
    from ._enums import DType as DType
else:
    __all__ = [*_native.__all__, "AnydeviceWarning", "DType", "DeviceType", "Error", "__version__"]

    def __getattr__(name: str) -> type:
        if name not in ("DeviceType", "DType"):
            raise AttributeError(f"module 'anydevice' has no attribute {name!r}")
        from . import _enums

        return globals().setdefault(name, getattr(_enums, name))

    def __dir__() -> list[str]:
        return sorted(__all__)

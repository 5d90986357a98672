"""The exceptions. Callers catch ``Error`` or a built-in class; src/python/errors.rs picks.

Pickles name these classes, so their names never change.
"""


class Error(Exception):
    """The base of anydevice's exceptions, each of which is also the fitting built-in one.

    ``kind`` tells apart those that share one, as Rust's ``ErrorKind`` does. It is
    ``invalid_argument``, ``shape``, ``dtype``, ``index``, ``overflow``, ``device_mismatch``,
    ``unavailable``, ``out_of_memory``, ``exchange``, ``io``, ``format`` or ``kernel``.
    """

    __module__ = "anydevice"

    kind: str


class AnydeviceWarning(UserWarning):
    """Something is wrong with an input, and the call went on without it."""

    __module__ = "anydevice"


class ArgumentError(Error, ValueError):
    """A name, option or ``out`` that the call cannot accept."""

    kind = "invalid_argument"


class ShapeError(Error, ValueError):
    """Shapes that do not fit each other or the op."""

    kind = "shape"


class ArgumentTypeError(Error, TypeError):
    """An argument of the wrong type or dtype."""

    kind = "dtype"


class RangeError(Error, IndexError, ValueError):
    """An axis or index out of range."""

    kind = "index"


class TooLargeError(Error, OverflowError, ValueError):
    """A size or number too large for its type."""

    kind = "overflow"


class DeviceMismatchError(Error, ValueError):
    """Arguments on different devices."""

    kind = "device_mismatch"


class UnavailableError(Error, RuntimeError):
    """A device that is absent, hidden or has no back end."""

    kind = "unavailable"


class OutOfMemoryError(Error, MemoryError):
    """An allocation that the device or a budget refused."""

    kind = "out_of_memory"


class ExchangeError(Error, BufferError):
    """An array that cannot be exchanged through DLPack."""

    kind = "exchange"


class FileError(Error, OSError):
    """A file that could not be read or written."""

    kind = "io"


class MissingFileError(Error, FileNotFoundError):
    """A file that does not exist."""

    kind = "io"


class FileAccessError(Error, PermissionError):
    """A file that this user may not read or write."""

    kind = "io"


class FormatError(Error, ValueError):
    """A file whose content is wrong."""

    kind = "format"


class KernelError(Error, RuntimeError):
    """A failure inside a kernel or a driver."""

    kind = "kernel"

"""The exceptions. Callers catch ``Error`` or a built-in class; src/python/errors.rs picks."""


class Error(Exception):
    """The base of anydevice's exceptions, each of which is also the fitting built-in one."""

    __module__ = "anydevice"


class ArgumentError(Error, ValueError):
    """A name, option or ``out`` that the call cannot accept."""


class ShapeError(Error, ValueError):
    """Shapes that do not fit each other or the op."""


class ArgumentTypeError(Error, TypeError):
    """An argument of the wrong type or dtype."""


class RangeError(Error, IndexError, ValueError):
    """An axis or index out of range."""


class TooLargeError(Error, OverflowError, ValueError):
    """A size or number too large for its type."""


class DeviceMismatchError(Error, ValueError):
    """Arguments on different devices."""


class UnavailableError(Error, RuntimeError):
    """A device that is absent, hidden or has no back end."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation that the device or a budget refused."""


class ExchangeError(Error, BufferError):
    """An array that cannot be exchanged through DLPack."""


class FileError(Error, OSError):
    """A file that could not be read or written."""


class MissingFileError(Error, FileNotFoundError):
    """A file that does not exist."""


class FileAccessError(Error, PermissionError):
    """A file that this user may not read or write."""


class FormatError(Error, ValueError):
    """A file whose content is wrong."""


class KernelError(Error, RuntimeError):
    """A failure inside a kernel or a driver."""

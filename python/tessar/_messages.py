"""The exceptions, warnings and log records that the library's messages become."""

import logging
import sys
import warnings


class Error(RuntimeError):
    """The base class. Raised itself if a result cannot be computed from valid input."""

    __module__ = "tessar"


class UsageError(Error, ValueError):
    """An expression or an argument is invalid, or does not fit the input."""

    __module__ = "tessar"


# The built-in base comes first, because its __new__ must create the instance.
class IoError(OSError, Error):
    """A file cannot be opened, read, decoded or written."""

    __module__ = "tessar"


class OutOfMemoryError(MemoryError, Error):
    """The job needs more host memory than `memory=` allows, or an allocation has failed."""

    __module__ = "tessar"


class DeviceError(Error):
    """The requested GPU is unavailable or has failed. `device="cpu"` may still work."""

    __module__ = "tessar"


class TessarWarning(UserWarning):
    """The result is valid but may not be what was intended, as when values were clipped."""

    __module__ = "tessar"


def emit_warning(message: str) -> None:
    """Issues a TessarWarning that is attributed to the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TessarWarning, stacklevel=level)


def log_note(message: str) -> None:
    logging.getLogger("tessar").info(message)

"""The package's exceptions, and its warning."""

import builtins
import functools
import sys
import warnings
from typing import Any

import numpy as np


class Error(Exception):
    """The base of every failure. Each is also the built-in exception that Python or NumPy would raise."""

    __module__ = "cinn_jit"

    def __str__(self) -> str:
        # `KeyError` would quote the message, and so break the lines of an excerpt.
        return Exception.__str__(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (type(self).__name__, str(self))


class Warning(UserWarning):
    """Something that compiles, and may be a mistake."""

    __module__ = "cinn_jit"


@functools.cache
def _class(name: str) -> type[Error]:
    base = np.exceptions.AxisError if name == "AxisError" else getattr(builtins, name, None)
    if not isinstance(base, type) or not issubclass(base, Exception) or base is Exception:
        return Error
    return type(name, (Error, base), {"__module__": "cinn_jit"})


def named(name: str, message: str) -> Error:
    """An `Error` that is also the built-in exception of this name."""
    return _class(name)(message)


def built_in_name(error: Exception) -> str:
    """That of the nearest of its classes which Python itself has."""
    return next(kind.__name__ for kind in type(error).__mro__ if getattr(builtins, kind.__name__, None) is kind)


def warn(message: str) -> None:
    """Warns, at the line that called into the package."""
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, Warning, stacklevel=level)

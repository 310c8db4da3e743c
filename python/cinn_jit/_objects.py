"""What an object means to the compiler, for those that the native part does not know by their type."""

import builtins
import math
import sys
import types
import weakref
from typing import Any

import numpy as np

from . import _arrays, _native, _source
from ._errors import named

KNOWN: dict[int, Any] = {}
"""What `describe` gave, by the `id` of the object, or of a function's code. The native part looks here first."""

_kept: list[Any] = []
_LIBRARIES = ("numpy", "numpy.linalg", "numpy.lib.stride_tricks", "numpy.fft", "numpy.random", "scipy.special")


def describe(value: Any, is_variable: bool) -> Any:
    """An `Import`, a `Code`, another object to use instead, or `None` for one that has only members."""
    if isinstance(value, list | tuple):
        return _arrays.of_sequence(value) if is_variable or _arrays.holds_numbers(value) else None
    if isinstance(value, type) and issubclass(value, np.generic) and value in np.sctypeDict.values():
        return _keep(value, np.dtype(value))
    if path := library_path(value):
        return _keep(value, _native.Import(path))
    if isinstance(value, types.FunctionType):
        return code_of(value)
    if isinstance(value, _native.Caller):
        return getattr(value, "__wrapped__", None)
    if isinstance(value, np.dtype):
        raise named("TypeError", f"a kernel cannot compute with the dtype {value}")
    if not isinstance(value, np.generic):
        numbers: tuple[type[Any], ...] = (int, float, complex)
        for number in numbers:
            if isinstance(value, number):
                return number(value)
    array = None if isinstance(value, type | types.ModuleType) else _arrays.to_array(value)
    if array is None and is_variable:
        if isinstance(value, range):
            return _arrays.of_sequence(value)
        raise named("TypeError", f"a variable must be an array or a number, not {type(value).__name__}")
    return array


def library_path(value: Any) -> str | None:
    """How to import `value`, if it belongs to a library whose meaning the compiler has of its own."""
    if isinstance(value, types.ModuleType):
        return value.__name__ if value.__name__.partition(".")[0] in ("builtins", "math", "numpy", "scipy") else None
    name = getattr(value, "__name__", None) if callable(value) else None
    if not isinstance(name, str):
        return None
    for module in (builtins, math, *filter(None, map(sys.modules.get, _LIBRARIES))):
        if vars(module).get(name) is value:
            return f"{module.__name__}.{name}"
    return None


def code_of(function: types.FunctionType) -> _source.Code:
    code = function.__code__
    known = KNOWN.get(id(code))
    return known if isinstance(known, _source.Code) else remember(code, _source.read(function))


def remember(code: types.CodeType, description: _source.Code) -> _source.Code:
    KNOWN[id(code)] = description
    weakref.finalize(code, KNOWN.pop, id(code), None).atexit = False
    return description


def _keep(value: Any, description: Any) -> Any:
    # The functions that a decorator makes share their code, which so cannot stand for one of them.
    if not isinstance(value, types.FunctionType):
        KNOWN[id(value)] = description
    elif value.__closure__ is None:
        KNOWN[id(value.__code__)] = description
    else:
        return description
    _kept.append(value)
    return description

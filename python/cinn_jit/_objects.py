"""What an object means to the compiler, for those that the native part does not know by their type."""

import functools
import importlib
import sys
import types
import weakref
from typing import Any

import numpy as np

from . import _arrays, _classes, _manners, _native, _series, _signatures, _source
from ._errors import named
from ._native import Sort

KNOWN: dict[int, Any] = {}
"""What `describe` gave, by the `id` of the object, or of a function's code. The native part looks here first."""

_kept: list[Any] = []
_NUMBERS: tuple[type[Any], ...] = (int, float, complex)
_LIBRARIES = """builtins math numpy numpy.linalg numpy.lib.stride_tricks numpy.fft numpy.random scipy.special
    numpy.lib.array_utils numpy.ma numpy.lib.scimath scipy.fft scipy.linalg
    bisect cmath copy functools heapq itertools numbers operator warnings""".split()
"""A function that several of them have counts as the first one's."""
_NUMBA = {"prange": "builtins.prange", "pndindex": "numpy.ndindex", "literal_unroll": "builtins.tuple"}
_NUMBA |= {"empty_list": "cinn_jit._new_typed_list", "empty": "cinn_jit._new_typed_dict"}
_PARTIAL, _RECORD, _VECTORIZED = (
    _native.Import(f"cinn_jit.{name}") for name in ("_call_partial", "_new_record", "_call_vectorized")
)
_NEW_LIST, _NEW_DICT = (_native.Import(f"cinn_jit._new_{name}") for name in ("list", "typed_dict"))


def describe(value: Any, is_variable: bool) -> Any:
    """An `Import`, a `Code` or a `Sort`; or else the array or the function to use instead."""
    kind = type(value)
    if kind is np.ndarray or kind is np.memmap:
        return _arrays.regular(np.asarray(value))
    if isinstance(value, type) and issubclass(value, np.generic) and value in np.sctypeDict.values():
        name = np.dtype(value).name
        return _keep(value, _native.Import(f"numpy.{'bf16' if name == 'bfloat16' else name}"))
    if kind is _native.Import:
        return value
    if (
        kind.__module__.startswith("numba.")
        or callable(value)
        and str(getattr(value, "__module__", "")).startswith("numba.")
    ):
        if (ours := _for_numbas(value)) is not None:
            return ours
    if path := _NUMBA["prange"] if value is _manners.prange else library_path(value):
        return _keep(value, _native.Import(path))
    if isinstance(value, types.FunctionType):
        return code_of(value)
    if isinstance(value, _native.Caller):
        return getattr(value, "__wrapped__", Sort.Other)
    if isinstance(value, str) and (kind is np.str_ or not _classes.has_own_operators(kind, str)):
        return Sort.Str
    if isinstance(value, np.dtype) or isinstance(value, np.generic) and kind is value.dtype.type:
        raise named("TypeError", refusal_of(getattr(value, "dtype", value)))
    if any(isinstance(value, base) and not _classes.has_own_operators(kind, base) for base in _NUMBERS):
        return Sort.Derived
    if _series.is_of_numbers(value):
        return Sort.Series
    if _classes.is_array(value):
        return Sort.Foreign
    is_tuple = isinstance(value, tuple) and not _classes.has_own_operators(kind, tuple)
    if is_tuple or _classes.is_instance(value, "torch", "Size"):
        return Sort.Tuple
    if is_variable and not isinstance(value, list | range):
        raise named("TypeError", f"a variable must be an array or a number, not {kind.__name__}")
    return Sort.Foreign if is_variable else Sort.Other


def _for_numbas(value: Any) -> Any:
    if isinstance(value, type | types.FunctionType | types.MethodType):
        return _native.Import(_NUMBA[value.__name__]) if value.__name__ in _NUMBA else None
    if _manners.is_numbas(value, "Number", "Boolean"):
        return _keep(value, _native.Import(f"numpy.{_signatures.scalar_dtype(value)}"))
    if _manners.is_numbas(value, "Dispatcher"):
        return _keep(value, in_manner(value.py_func, _manners.of_dispatcher(value)))
    if _manners.is_numbas(value, "DUFunc", "GUFunc"):
        from . import _ufuncs  # It is made of jitted functions, which need this module.

        return _keep(value, _ufuncs.of_numba(value))
    return None


def callee(value: Any) -> Any:
    """What a call of an object runs. A def of the prelude gets the object as its first argument."""
    if isinstance(value, type):
        if value.__module__.startswith("numba.typed"):
            return _NEW_LIST if value.__name__ == "List" else _NEW_DICT
        return _RECORD if issubclass(value, tuple) and "_fields" in vars(_classes.owner(value, "__new__")) else None
    own = {functools.partial: _PARTIAL, np.vectorize: _VECTORIZED}.get(type(value)) or getattr(
        type(value), "callee", None
    )
    if isinstance(own, _native.Import):
        return own
    if isinstance(value, functools._lru_cache_wrapper):
        return value.__wrapped__
    return (
        value.__call__
        if isinstance(_classes.method(type(value), "__call__"), types.FunctionType | _native.Caller)
        else None
    )


def in_manner(function: types.FunctionType, manner: _manners.Manner) -> types.FunctionType:
    return function if manner == _manners.Manner() else copy_of(function, manner)


def copy_of(function: types.FunctionType, manner: _manners.Manner) -> types.FunctionType:
    """The same function with a code object of its own, by which its manner is found."""
    source, code = code_of(function), function.__code__.replace()
    remember(code, _source.Code(source.text, source.file, source.line, code, manner))
    copy = types.FunctionType(code, function.__globals__, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    functools.update_wrapper(copy, function)
    return copy


def underived(number: Any) -> Any:
    return next(base(number) for base in _NUMBERS if isinstance(number, base))


def lacks_column(table: Any, name: str) -> bool:
    """For the tables that raise something else than a `KeyError` then."""
    columns = table.dtype.names if isinstance(table, np.ndarray) else getattr(table, "columns", None)
    return columns is not None and name not in columns


def library_path(value: Any) -> str | None:
    """How to import `value`, if it belongs to a library whose meaning the compiler has of its own."""
    if isinstance(value, types.ModuleType):
        name = "numpy" if value.__name__.endswith("array_api_compat.numpy") else value.__name__
        return name if name in _LIBRARIES or name == "scipy" or name.startswith("numpy.") else None
    own = getattr(value, "__name__", None) if callable(value) else None
    if not isinstance(own, str):
        return None
    for module in filter(None, map(sys.modules.get, _LIBRARIES)):
        if vars(module).get(own) is value:
            return f"{module.__name__}.{own}"
    return None


def imported(path: str, importer: types.FunctionType) -> Any:
    """What an `import` in a function gives, or `None`."""
    level, names = len(path) - len(path.lstrip(".")), path.lstrip(".").split(".")
    try:
        value = importlib.import_module("." * level or names.pop(0), importer.__globals__.get("__package__"))
        for name in names:
            value = (
                getattr(value, name) if hasattr(value, name) else importlib.import_module(f"{value.__name__}.{name}")
            )
    except (ImportError, AttributeError, TypeError):
        return None
    return None if path.startswith("scipy.") and library_path(value) else value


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


def refusal_of(dtype: Any) -> str:
    """Where `long double` has 64 bits, NumPy shows it as `float64`."""
    is_long = getattr(dtype, "char", None) in ("g", "G")
    return f"a kernel cannot compute with the dtype {dtype.type.__name__ if is_long else dtype}"

"""What can be told from an object's class."""

import functools
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

_BINARY = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or".split()
_OTHERS = """eq ne lt le gt ge neg pos abs invert round bool int float complex index len iter reversed contains getitem
    array array_ufunc array_function""".split()
_OPERATORS = [f"__{name}__" for name in (*_OTHERS, *(side + name for name in _BINARY for side in ("", "r", "i")))]
_EXPORTS = {"__array__", "__array_interface__", "__dlpack__", "__arrow_c_array__", "__arrow_c_stream__"}
# Typed so, since mypy takes a class whose instances have no hash to have none itself.
_remembered: Callable[[Callable[..., bool]], Callable[..., bool]] = functools.lru_cache(256)


@_remembered
def has_own_operators(kind: type, base: type) -> bool:
    """Whether a class gives some operator another meaning than `base` does, from which it derives."""
    return any(method(kind, name) is not method(base, name) for name in _OPERATORS)


def method(kind: type, name: str) -> Any:
    """That of its instances, where `getattr` would find the metaclass's too."""
    return next((vars(owner)[name] for owner in kind.__mro__ if name in vars(owner)), None)


def owner(kind: type, name: str) -> type:
    """The class from which it has a method that every object has."""
    return next(own for own in kind.__mro__ if name in vars(own))


def is_instance(value: Any, module: str, *names: str) -> bool:
    """Never imports: a module that has not been imported has no instances."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


@_remembered
def _exports(kind: type) -> bool:
    return any(method(kind, name) for name in _EXPORTS)


def is_array(value: Any) -> bool:
    """Whether it offers its elements by one of the protocols for that."""
    if isinstance(value, type | types.ModuleType):
        return False
    # `hasattr` would take an object that makes up attributes for an array.
    if not _EXPORTS.isdisjoint(getattr(value, "__dict__", ())) or _exports(type(value)):
        return True
    try:
        memoryview(value).release()
    except (TypeError, ValueError, BufferError):
        return False
    return True


@_remembered
def is_installed(kind: type) -> bool:
    """Whether it comes with Python or with an installed package, so that another process may have it too."""
    return is_installed_module(kind.__module__)


def is_installed_module(name: str) -> bool:
    package = name.partition(".")[0]
    if package == __package__:
        return False  # A pickle's stand-in, whose class is made when it is loaded.
    if package == "numpy" or package in sys.stdlib_module_names:
        return True
    file = Path(getattr(sys.modules.get(package), "__file__", None) or "")
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)

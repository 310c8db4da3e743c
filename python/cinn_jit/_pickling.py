"""Functions pickle as their source, with the values of the names that they use. No machine code is stored."""

import functools
import importlib
import types
from typing import Any

from . import _native, _objects, _source
from ._errors import Error, named

FORMAT = 1


def check_format(version: int) -> None:
    if version != FORMAT:
        raise named("ValueError", f"this pickle has format {version}, and cinn_jit {_native.VERSION} reads {FORMAT}")


class _Recipe:
    """Unpickles as what `make` gives, and then has `_fill` complete that. A function may so refer to itself."""

    def __init__(self, make: Any, arguments: tuple[Any, ...]) -> None:
        self.make, self.arguments = make, arguments
        self.state: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return (self.make, self.arguments, self.state, None, None, _fill) if self.state else (self.make, self.arguments)


def by_value(value: Any, recipes: dict[int, _Recipe] | None = None) -> Any:
    """What to pickle in place of `value`, so that the other side needs none of the modules that define functions."""
    recipes = {} if recipes is None else recipes
    if isinstance(value, _native.Caller):
        value = getattr(value, "__wrapped__", value)
    if isinstance(value, types.ModuleType):
        return _Recipe(importlib.import_module, (value.__name__,))
    if type(value) in (list, tuple):
        return type(value)(by_value(item, recipes) for item in value)
    if type(value) is dict:
        return {key: by_value(item, recipes) for key, item in value.items()}
    if not isinstance(value, types.FunctionType) or _objects.library_path(value):
        return value
    if id(value) not in recipes:
        try:
            code = _objects.code_of(value)
        except Error:
            return value  # It may never be called.
        recipe = recipes[id(value)] = _Recipe(_function, (FORMAT, code.text, code.file, code.line))
        state = {"names": _outer_names(value), "defaults": value.__defaults__, "keywords": value.__kwdefaults__}
        recipe.state = by_value(state, recipes)
    return recipes[id(value)]


def _outer_names(function: types.FunctionType) -> dict[str, Any]:
    used = _source.globals_read(function.__code__)
    names = {name: function.__globals__[name] for name in used if name in function.__globals__}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            names[name] = cell.cell_contents
        except ValueError:
            pass  # It has no value yet.
    return names


@functools.lru_cache(256)
def _code(text: str, file: str, line: int) -> types.CodeType:
    """A worker gets the same function with each task, and compiles it once."""
    code = _source.compile_alone(text, file, line)
    _objects.remember(code, _source.Code(text, file, line, code))
    return code


def _function(version: int, text: str, file: str, line: int) -> types.FunctionType:
    check_format(version)
    return types.FunctionType(_code(text, file, line), {})


def _fill(function: types.FunctionType, state: dict[str, Any]) -> None:
    function.__globals__.update(state["names"])
    function.__defaults__, function.__kwdefaults__ = state["defaults"], state["keywords"]

"""Functions pickle as their source, with the values of the names that they use. No machine code is stored.

Pickle would store a module, a class or a function as its name, which may mean something else where it is loaded, or
nothing. So each travels as a stand-in, with those of its attributes that any of the functions names. Pickles refer to
the functions at the end of this file, whose names and parameters must therefore stay.

A property is read when the pickle is made. A function of Python's own library travels as its name, and so does an
installed package's that has `*args` or a `try`. An installed library's array pickles by its own rules.
"""

import builtins
import collections
import contextlib
import functools
import importlib
import inspect
import os
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _bytecode, _classes, _library, _manners, _native, _objects, _source
from ._errors import Error, named
from ._manners import Manner

FORMAT = 3

_ATOMS = {type(None), type(...), bool, int, float, complex, str, bytes, slice, range, set, frozenset}
_BASES = (int, float, complex, str, tuple, list)

# A property may make a new object each time, which has that property too.
_LONGEST_CHAIN = 12
_MOST_ATTRIBUTES = 200_000


def check_format(version: int) -> None:
    if not 1 <= version <= FORMAT:
        problem = f"this pickle has format {version}, and cinn_jit {_native.VERSION} reads up to {FORMAT}"
        raise named("ValueError", problem)


class _Recipe:
    """Unpickles as what `make` gives, and then has `fill` complete that. An object may so refer to itself."""

    def __init__(self, make: Any, *arguments: Any, fill: Callable[[Any, dict[str, Any]], None] | None = None) -> None:
        self.make, self.arguments, self.fill = make, arguments, fill
        self.state: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return self.make, self.arguments, self.state or None, None, None, self.fill


class Snapshot:
    """What to pickle in place of `value`, so that the other side computes the same with none of the user's modules."""

    def __init__(self, value: Any) -> None:
        self.names: set[str] = set()
        """The attributes and library functions that the functions name."""
        # Each original is kept, so that its `id` stays its own.
        self._copies: dict[int, tuple[Any, Any]] = {}
        self._owners: list[tuple[Any, _Recipe, int, set[str]]] = []
        self.value = self._copy(value, 0)
        self._add_attributes()

    def _add_attributes(self) -> None:
        """An attribute may be another function, which names more of them."""
        count, known = 0, -1
        while known < len(self.names):
            known = len(self.names)
            for owner, recipe, depth, asked in self._owners:
                for name in sorted(self.names - asked):
                    asked.add(name)
                    try:
                        value = getattr(owner, name)
                    except Exception:
                        continue  # The name may be meant for another object.
                    if not _is_inherited(owner, name, value):
                        recipe.state[name] = self._copy(value, depth + 1)
                        count += 1
                if count > _MOST_ATTRIBUTES:
                    raise _refusal(owner, f"the function can reach over {_MOST_ATTRIBUTES:,} attributes")

    def _copy(self, value: Any, depth: int) -> Any:
        """`depth` counts the attributes that have led here from a function."""
        if type(value) in _ATOMS or value is _manners.prange:
            return value
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        if isinstance(value, _native.Caller):
            return self._copy(value.__wrapped__, depth) if hasattr(value, "__wrapped__") else value
        if path := _objects.library_path(value):
            self.names.add(path.rpartition(".")[2])
            return _Recipe(importlib.import_module, path) if isinstance(value, types.ModuleType) else value
        if isinstance(value, types.FunctionType):
            return self._copy_function(value)
        if (recipe := self._copy_callable(value, depth)) is not None:
            return self._keep(value, recipe)
        if isinstance(value, types.MethodType):
            return _Recipe(_method, self._copy(value.__func__, depth), self._copy(value.__self__, depth))
        if type(value) is tuple:
            return self._keep(value, tuple(self._copy(item, depth) for item in value))
        if type(value) is list:
            items = self._keep(value, [])
            items += [self._copy(item, depth) for item in value]
            return items
        if type(value) is dict:
            entries = self._keep(value, {})
            entries.update(self._copy_entries(value, depth))
            return entries
        is_data = _is_data(value) and _classes.is_installed(value if isinstance(value, type) else type(value))
        return value if is_data else self._copy_object(value, depth)

    def _copy_callable(self, value: Any, depth: int) -> Any:
        """For those whose calls the compiler has a meaning of its own for."""
        if type(value) is functools.partial:
            return _Recipe(_partial, *self._copy((value.func, value.args, value.keywords), depth))
        if type(value) is np.vectorize:
            return _Recipe(
                np.vectorize, self._copy(value.pyfunc, depth), value.otypes, "", value.excluded, False, value.signature
            )
        if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_field_defaults"):
            return _Recipe(_record_class, value.__name__, value._fields, self._copy(value._field_defaults, depth))  # type: ignore[attr-defined]
        if isinstance(value, type) and issubclass(value, BaseException):
            return _Recipe(
                type, value.__name__, (next(own for own in value.__mro__ if own.__module__ == "builtins"),), {}
            )
        if _manners.is_numbas(value, "Dispatcher", "DUFunc", "GUFunc"):
            return self._copy(_objects.describe(value, False), depth)
        is_whole = isinstance(value, _library.generators()) or isinstance(
            getattr(type(value), "callee", None), _native.Import
        )
        return value if is_whole else None

    def _copy_entries(self, value: Any, depth: int) -> dict[Any, Any]:
        keys = value.keys() if _classes.method(type(value), "keys") else range(len(value))
        return {self._copy_key(key, depth): self._copy(value[key], depth) for key in list(keys)}

    def _copy_key(self, key: Any, depth: int) -> Any:
        """Only numbers and strings can be looked up, whatever their class."""
        return _plain(key) if isinstance(key, int | float | str) else self._copy(key, depth)

    def _copy_function(self, function: types.FunctionType) -> Any:
        # Such a one seldom compiles, and may lead on through the whole of its library.
        is_general = (
            function.__code__.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
            or function.__code__.co_exceptiontable
        )
        is_standard = str(function.__module__).partition(".")[0] in sys.stdlib_module_names
        if is_standard or is_general and _classes.is_installed_module(str(function.__module__)):
            return _Recipe(_installed, function.__module__, function.__qualname__)
        try:
            source, code = _objects.code_of(function), function.__code__
        except Error:
            return _Recipe(_stand_in, "function")  # It may never be called.
        arguments = (
            FORMAT,
            source.text,
            source.file,
            source.line,
            code.co_qualname,
            code.co_freevars,
            tuple(source.manner),
        )
        recipe = self._keep(function, _Recipe(_function, *arguments, fill=_fill))
        # A text that does not parse is never run, and may lead on through the whole of some library.
        if source.compiled("").params() or not code.co_argcount:
            self.names.update(source.attributes)
            names, keywords = _outer_names(function, source), function.__kwdefaults__
            recipe.state = self._copy({"names": names, "defaults": function.__defaults__, "keywords": keywords}, 0)
        return recipe

    def _copy_object(self, value: Any, depth: int) -> Any:
        kind = type(value)
        base = next((base for base in _BASES if issubclass(kind, base)), None)
        if base and _classes.has_own_operators(kind, base):
            if _classes.is_installed(kind):
                return value
            base = None  # Only its own class knows what it means, so no operator is compiled for it.
        recipe = _Recipe(_stand_in, kind.__name__, fill=_set_attributes)
        if isinstance(value, type):
            recipe.make, recipe.arguments = _stand_in_class, (value.__name__,)
        elif _classes.is_array(value):
            recipe.arguments += (_Elements,)
            recipe.state[_Elements.KEY] = np.asarray(value)
        elif base:
            fields = getattr(kind, "_fields", None)
            recipe.arguments += (base, self._copy(_plain(value), depth), fields)
        elif _classes.method(kind, "__getitem__"):
            if value is os.environ:
                raise _refusal(value, "it would store the whole environment")
            if not _classes.method(kind, "__len__") and not _classes.method(kind, "keys"):
                if kind.__module__.partition(".")[0] in ("numpy", *sys.stdlib_module_names):
                    return value
                raise _refusal(value, "it has items, but no `keys` or length to list them by")
            recipe.arguments += (_Items,)
            self._keep(value, recipe).state[_Items.KEY] = self._copy_entries(value, depth)
        if depth < _LONGEST_CHAIN:
            self._owners.append((value, recipe, depth, set()))
        return self._keep(value, recipe)

    def _keep(self, value: Any, copy: Any) -> Any:
        self._copies[id(value)] = value, copy
        return copy


def _outer_names(function: types.FunctionType, source: _source.Code) -> dict[str, Any]:
    scope = collections.ChainMap(function.__globals__, vars(builtins))
    names = {name: scope[name] for name in source.outer_names if name in scope}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # It may have no value yet.
            names[name] = cell.cell_contents
    return names


def _is_data(value: Any) -> bool:
    """Whether it is an array of some kind, a NumPy scalar or a dtype. Those pickle as their values."""
    if isinstance(value, type):
        return issubclass(value, np.generic)
    return isinstance(value, np.dtype) or _classes.is_array(value)


def _is_inherited(owner: Any, name: str, value: Any) -> bool:
    """Whether the stand-in for `owner` has this attribute already."""
    if name.startswith("__") and name.endswith("__"):
        return isinstance(owner, type) or name == "__dict__"
    return isinstance(owner, _BASES) and isinstance(value, types.BuiltinMethodType) and value.__self__ is owner


def _plain(value: Any) -> Any:
    """`value` as the built-in type that its class derives from."""
    if type(value) in _ATOMS:
        return value
    base = next(base for base in _BASES if isinstance(value, base))
    return str.__str__(value) if base is str else base(value)


def _refusal(value: Any, reason: str) -> Error:
    problem = f"cannot pickle a function that reaches a `{type(value).__name__}`, since {reason}"
    return named("TypeError", f"{problem}; take out the values that it needs, and use those")


class _Elements:
    """Stands in for an array of one of the user's classes."""

    KEY = "its elements"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(vars(self)[_Elements.KEY], dtype, copy=copy)

    def __len__(self) -> int:
        return len(vars(self)[_Elements.KEY])


class _Items:
    """Stands in for what can be subscripted, and is not a list, a tuple or a dict."""

    KEY = "its items"

    def __getitem__(self, key: Any) -> Any:
        return vars(self)[_Items.KEY][key]

    def __len__(self) -> int:
        return len(vars(self)[_Items.KEY])

    def keys(self) -> Any:
        return vars(self)[_Items.KEY].keys()


@functools.lru_cache(256)
def _class(name: str, base: type, fields: tuple[str, ...] | None) -> type:
    base = base if fields is None else collections.namedtuple("Fields", fields, rename=True)
    return type(name, (base,), {"__class__": property(lambda self: vars(self).get("__class__", type(self)))})


@functools.lru_cache(256)
def _code(
    text: str, file: str, line: int, qualname: str | None, cells: Sequence[str], manner: Manner
) -> types.CodeType:
    """A worker gets the same function with each task, and compiles it once."""
    code = _bytecode.compile_function(text, file, line, qualname, cells)
    _objects.remember(code, _source.Code(text, file, line, code, manner))
    return code


def _function(
    version: int,
    text: str,
    file: str,
    line: int,
    qualname: str | None = None,
    cells: Sequence[str] = (),
    manner: tuple[Any, ...] = (),
) -> types.FunctionType:
    check_format(version)
    code = _code(text, file, line, qualname, cells, Manner(*manner))
    return types.FunctionType(code, {}, closure=tuple(types.CellType() for _ in code.co_freevars))


def _fill(function: types.FunctionType, state: dict[str, Any]) -> None:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    for name, value in state["names"].items():
        if name in cells:
            cells[name].cell_contents = value
        else:
            function.__globals__[name] = value
    function.__defaults__, function.__kwdefaults__ = state["defaults"], state["keywords"]


def _method(function: Any, receiver: Any) -> Any:
    return types.MethodType(function, receiver) if isinstance(function, types.FunctionType) else function


def _stand_in(name: str, base: type = object, value: Any = None, fields: tuple[str, ...] | None = None) -> Any:
    kind: Any = _class(name, base, fields)
    return kind() if value is None else kind(value) if fields is None else kind._make(value)


def _stand_in_class(name: str) -> type:
    return type(name, (), {})


def _set_attributes(stand_in: Any, attributes: dict[str, Any]) -> None:
    if isinstance(stand_in, type):
        for name, value in attributes.items():
            setattr(stand_in, name, value)
    else:
        vars(stand_in).update(attributes)


def _installed(module: str, qualname: str) -> Any:
    try:
        return functools.reduce(getattr, qualname.split("."), importlib.import_module(module))
    except (ImportError, AttributeError):
        return _stand_in("function")


def _partial(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return functools.partial(function, *args, **keywords) if callable(function) else function


def _record_class(name: str, fields: tuple[str, ...], defaults: dict[str, Any]) -> type:
    return collections.namedtuple(name, fields, rename=True, defaults=defaults.values())

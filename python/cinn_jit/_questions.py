"""What the compiler asks of Python. The functions that it may ask for are those of `_library.RULES`, and no others."""

import contextlib
import enum
import functools
import importlib
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import _library, _objects, _steps
from ._errors import built_in_name
from ._library import Rule
from ._quiet import quietly

Answer = tuple[str, str, Any]
"""`("known", "", value)`, `("raises", class, message)`, or an effect with a name and examples of the result."""

_ATTEMPTS = 12
_named: dict[str, Any] = {}
"""The classes and the members of enums that have been given a path of their own."""


class _StandIn:
    """A dataclass would take longer to define than a function does to compile."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        """`_Arguments` are compared by this."""
        return f"{type(self).__name__}{tuple(vars(self).values())}"


class AnyScalar(_StandIn):
    __match_args__ = ("dtype", "is_pythons")

    def __init__(self, dtype: np.dtype[Any], is_pythons: bool) -> None:
        self.dtype, self.is_pythons = dtype, is_pythons


class AnyArray(_StandIn):
    __match_args__ = ("dtype", "shape")

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int | None, ...]) -> None:
        self.dtype, self.shape = dtype, shape


class AnyObject(_StandIn):
    __match_args__ = ("path",)

    def __init__(self, path: str) -> None:
        self.path = path


def answer(args: list[Any], keywords: list[str]) -> Answer:
    function, *values = args
    if function is _steps.find:
        return _find(*values)
    name, rule = _library.rule_of(function)
    if rule is None:
        described = name or _objects.library_path(function) or getattr(function, "__qualname__", None)
        described = described or f"this {type(function).__name__}"
        return _refused(f"a call of `{described}` is left out; call it first, and pass the result")
    owners = (leaf if isinstance(leaf, type) else type(leaf) for leaf in _leaves(values))
    if name != "record" and any(owner.__module__ == f"{__package__}._pickling" for owner in owners):
        return _refused(f"`{name}` needs an object's own class, and a pickle has only a stand-in")
    is_constant = not any(isinstance(leaf, _StandIn) for leaf in _leaves(values))
    has_objects = not all(map(_is_plain, _leaves(values)))
    if rule is Rule.OF_TYPES or (
        is_constant and rule in _library.FOLDED and (rule is Rule.OF_OBJECTS or not has_objects)
    ):
        if rule is Rule.OF_OBJECTS and not _library.can_tell(function, values):
            return _refused(f"a `{type(values[0]).__name__}` has a `{function.__name__}` of its own")
        try:
            result = _call(function, _examples(values, 0), keywords)
        except Exception as error:
            return _raised(error)
        if not any(isinstance(leaf, np.ndarray) for leaf in _leaves([result])):
            return ("known", "", result) if all(map(_can_name, _leaves([result]))) else _left_out(name)
    if rule is Rule.TEXT or rule is Rule.OF_OBJECTS:
        is_text = isinstance(values[0], str) or values[0] == AnyObject("builtins.str") or name in _library.TO_TEXT
        return _probe(name, rule, function, values, keywords) if is_text else _left_out(name)
    if rule is Rule.STRIDED and isinstance(values[0], AnyArray):
        shape = dict(zip(keywords[::-1], values[::-1])).get(
            "shape", values[1] if len(values) - len(keywords) > 1 else None
        )
        return "other", name, [np.zeros([1 if size == 1 else 2 for size in shape or values[0].shape], values[0].dtype)]
    if rule is Rule.EFFECT:
        return "other", name, [None]
    if rule is Rule.SHUFFLE and not any(isinstance(value, AnyArray) for value in values):
        # A probe would shuffle the caller's own list. The compiler asks again, with an array of its places.
        unnamed = values[: len(values) - len(keywords)]
        has_list = any(type(value) is list or value == AnyObject("builtins.list") for value in unnamed)
        return ("writes", name, [None]) if has_list else _left_out(name)
    if rule is Rule.CONSTANT or has_objects:
        return _left_out(name)
    return _probe_once(name, rule, _library.stand_in(function), _Arguments(values), tuple(keywords))


def resolve(path: str) -> Any:
    if path in _named:
        return _named[path]
    first, *names = path.split(".")
    if first == "cinn_jit":
        return getattr(_steps, names[0] + "_" * (names[0] == "raise"))
    value = importlib.import_module(first)
    for count, name in enumerate(names, 1):
        if isinstance(value, types.ModuleType) and not hasattr(value, name) and hasattr(value, "__path__"):
            with contextlib.suppress(ImportError):
                importlib.import_module(".".join([first, *names[:count]]))
        value = getattr(value, name)
    return value


def path_of(value: Any) -> str:
    if isinstance(value, _Path):
        return value.path
    if path := _objects.library_path(value):
        return path
    _named[path := f"{getattr(value, '__name__', None) or type(value).__name__}#{id(value)}"] = value
    return path


def opaque_class(value: Any) -> str | None:
    """The path of its class, if a function may hold it without looking into it."""
    return path_of(type(value)) if isinstance(value, _library.generators()) else None


def _find(path: str) -> Answer:
    try:
        value = resolve(path)
    except (AttributeError, ImportError) as error:
        return _raised(error)
    if isinstance(value, type) and issubclass(value, np.generic) or _is_plain(value):
        return "known", "", value
    is_known_module = isinstance(value, types.ModuleType) and _objects.library_path(value)
    is_usable = is_known_module or isinstance(value, type | enum.Enum) or _library.rule_of(value)[1]
    return ("known", "", _Path(path)) if is_usable else _left_out(path)


class _Path:
    """Stands for what is at a path that the compiler has asked for, and so must get back."""

    def __init__(self, path: str) -> None:
        self.path = path


def _refused(problem: str) -> Answer:
    return "raises", "NotImplementedError", problem


def _left_out(name: str) -> Answer:
    return _refused(f"`{name}` is left out for these arguments; call it first, and pass the result")


def _raised(error: Exception) -> Answer:
    return "raises", "AxisError" if isinstance(error, np.exceptions.AxisError) else built_in_name(error), str(error)


def _is_plain(leaf: Any) -> bool:
    """Whether it is no object of the user's."""
    plain = int, float, complex, str, np.generic, np.dtype, _StandIn, types.NoneType, types.EllipsisType
    return isinstance(leaf, plain) or isinstance(leaf, type) and _objects.library_path(leaf) is not None


def _can_name(leaf: Any) -> bool:
    return _is_plain(leaf) or isinstance(leaf, type | enum.Enum)


def _leaves(values: Any) -> Iterator[Any]:
    for value in values:
        if type(value) in (tuple, list, set) and len(value) <= _library.LONGEST or _is_record(value):
            yield from _leaves(value)
        elif type(value) is dict and len(value) <= _library.LONGEST:
            yield from _leaves(value.items())
        else:
            yield value


def _is_record(value: Any) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def _call(function: Callable[..., Any], values: Sequence[Any], keywords: Sequence[str]) -> Any:
    count = len(values) - len(keywords)
    return function(*values[:count], **dict(zip(keywords, values[count:])))


class _Arguments:
    """Equal where the types that a call gives are."""

    def __init__(self, values: list[Any]) -> None:
        self.values, self._text = values, repr(values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Arguments) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


@functools.lru_cache(1024)
def _probe_once(name: str, rule: Rule, function: Any, arguments: _Arguments, keywords: tuple[str, ...]) -> Answer:
    return _probe(name, rule, function, arguments.values, keywords)


def _probe(name: str, rule: Rule, function: Any, values: list[Any], keywords: Sequence[str]) -> Answer:
    """The types that a call gives are those that it gives for small examples of its arguments."""
    if AnyScalar(np.dtype(bool), True) in _leaves(values) and rule is not Rule.TEXT:
        return _refused(f"`{name}` needs to know its flags while compiling")
    errors = []
    for attempt in range(_ATTEMPTS):
        try:
            with np.errstate(all="ignore"), quietly():
                result = _call(function, _examples(values, attempt), keywords)
        except Exception as error:
            errors.append(error)
        else:
            effect = "pure" if rule is Rule.TEXT else "writes" if rule is Rule.SHUFFLE else "other"
            return effect, name, _library.variants(rule, result)
    if isinstance(errors[0], TypeError | np.linalg.LinAlgError) and rule is not Rule.TEXT:
        return _refused(f"`{name}` does not take such arguments: {errors[0]}")
    return _refused(f"cannot tell what `{name}` gives for such arguments: {errors[-1]}")


def _examples(values: list[Any], attempt: int) -> list[Any]:
    """Each attempt has other numbers, since one function wants them in order, and another to add up to 1."""
    keeps_constants, way = divmod(attempt, _ATTEMPTS // 2)
    numbers = iter([range(2, 99), range(9, -99, -1), [1] * 99, [0] * 99, [3] * 99, [1] * 99][way])

    def example(value: Any) -> Any:
        match value:
            case AnyScalar(dtype, is_pythons):
                number = dtype.type(next(numbers, 1) if dtype.kind in "biu" or way < 5 else 0.5)
                return number.item() if is_pythons else number
            case AnyArray(dtype, shape):
                sizes = [size if size == 1 or size and keeps_constants else 3 for size in shape]
                if way >= 4:
                    return np.full(sizes, 1 / 3 if dtype.kind in "fc" else 1, dtype)
                ramp = np.arange(sizes[0]) if len(sizes) == 1 else np.eye(sizes[-2], sizes[-1]) if sizes else 1
                return np.array(np.broadcast_to(ramp, sizes), dtype)
            case AnyObject(path):
                return _library.example_of(path, resolve)
            case _ if _is_record(value):
                return value._make(map(example, value))
            case tuple() | list() if type(value) in (tuple, list) and len(value) <= _library.LONGEST:
                items = [example(item) for item in value]
                return value if all(new is old for new, old in zip(items, value)) else type(value)(items)
        return value

    return [example(value) for value in values]

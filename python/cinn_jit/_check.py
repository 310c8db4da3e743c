"""The test kit, for pytest."""

import contextlib
import copy
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from . import _arrays, _classes, _series
from ._errors import Error, named
from ._functions import Jitted, Kernel, jit
from ._plain import Array

_NUMPY_ULPS = 4

_Values = list[tuple[str, Array]]


def check(function: Any, /, *args: Any, **keywords: Any) -> None:
    """Tests a function or a kernel, and raises an `AssertionError` that says what differs.

    The kernel for these arguments runs on them, and on edge values, odd sizes and many strides, with each instruction
    set that the CPU has, against the interpreter. A function is then run by NumPy, whose results and arguments must
    end with the same dtypes and shapes, and values within the bounds of the ops' rounding errors. Both runs are on
    copies.

    A function that loops, branches on values or assigns has each stretch of array statements tested so. All of it is
    then run with each instruction set and the interpreter, and its floats must have half of NumPy's digits.
    """
    __tracebackhide__ = True
    if isinstance(function, Kernel):
        function._check(*function._typed(args, keywords))
        return
    if isinstance(function, types.MethodType):
        function, args = function.__func__, (function.__self__, *args)
    jitted = function if isinstance(function, Jitted) else jit(function)
    ways = jitted._check(args, keywords)

    def is_allowed(found: Array, wanted: Array) -> Array | bool:
        if ways:
            return _is_near(found, wanted)
        allowed = jitted._allows(args, keywords, found, wanted)
        return len(allowed) == wanted.size and np.array(allowed, bool).reshape(wanted.shape)

    with np.errstate(all="ignore"):
        numpys = list(_outcome(jitted.__wrapped__, args, keywords))
        for run in (jitted, *(Jitted(jitted.__wrapped__, f"{jitted._options} {way}".strip()) for way in ways)):
            _compare(list(_outcome(run, args, keywords)), numpys, is_allowed)


def _compare(ours: _Values, numpys: _Values, is_allowed: Callable[[Array, Array], Array | bool]) -> None:
    __tracebackhide__ = True
    if [label for label, _ in ours] != [label for label, _ in numpys]:
        labels = [", ".join(label for label, _ in values) for values in (ours, numpys)]
        raise named("AssertionError", f"the call gives {labels[0]}, but in NumPy {labels[1]}")
    for (label, found), (_, wanted) in zip(ours, numpys):
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            types_ = f"{found.dtype}{list(found.shape)}, but in NumPy {wanted.dtype}{list(wanted.shape)}"
            raise named("AssertionError", f"{label} is {types_}")
        agrees = _is_close(found, wanted)
        if not agrees.all():
            agrees = agrees | is_allowed(found, wanted)
        if not agrees.all():
            at = tuple(map(int, np.argwhere(~agrees)[0]))
            raise named("AssertionError", f"{label} has {found[at]} at {list(at)}, but in NumPy {wanted[at]}")


def copies(args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A file or a module cannot be copied, and so is shared."""
    shared: dict[int, Any] = {}
    for value in (*args, *keywords.values()):
        try:
            copy.deepcopy(value)
        except TypeError:
            shared[id(value)] = value
    return copy.deepcopy((args, keywords), shared)


def _outcome(run: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Iterator[tuple[str, Array]]:
    args, keywords = copies(args, keywords)
    yield from _leaves("the result", run(*args, **keywords))
    for name, value in (*enumerate(args), *keywords.items()):
        yield from _arrays_in(f"argument {name}", value, set())


def _leaves(label: str, value: Any) -> Iterator[tuple[str, Array]]:
    if isinstance(value, list | tuple):
        for place, item in enumerate(value):
            yield from _leaves(f"{label}[{place}]", item)
    elif _series.is_of_numbers(value):
        yield f"{label}, a Series named {value.name!r}", np.asarray(value)
    elif value is not None:
        yield label, np.asarray(value)


def _arrays_in(label: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Array]]:
    """Those that a function could have assigned to."""
    if id(value) in seen or isinstance(value, np.generic | type | types.ModuleType | types.FunctionType):
        return
    seen.add(id(value))
    if _classes.is_array(value):
        with contextlib.suppress(Error):
            if (array := _arrays.convert(value, "asarray")).dtype.kind != "O":
                yield label, array
    elif isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays_in(f"{label}[{key!r}]", item, seen)
    else:
        for name, item in getattr(value, "__dict__", {}).items():
            yield from _arrays_in(f"{label}.{name}", item, seen)


def _is_close(found: Array, wanted: Array) -> Array:
    """NumPy's own math functions are a few ULPs off."""
    with np.errstate(all="ignore"):
        same = (found == wanted) | (found != found) & (wanted != wanted)
        if found.dtype.kind in "fc":
            same = same | (abs(found - wanted) <= _NUMPY_ULPS * np.spacing(abs(wanted)))
    return np.asarray(same)


def _is_near(found: Array, wanted: Array) -> Array | bool:
    """No bound on rounding errors can follow a branch, so this goes by the largest element."""
    if found.dtype.kind in "biu":
        return False
    largest = abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return np.asarray(abs(found - wanted) <= largest * np.sqrt(np.spacing(np.ones_like(largest))))

"""The test kit, for pytest."""

import copy
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import _arrays
from ._errors import named
from ._functions import Jitted, Kernel, jit

_NUMPY_ULPS = 4


def check(function: Any, /, *args: Any, **keywords: Any) -> None:
    """Tests a function or a kernel, and raises an `AssertionError` that says what differs.

    The kernel for these arguments runs on them, and on edge values, odd sizes and many strides, with each instruction
    set that the CPU has, against the interpreter. A function is then run by NumPy, whose results and arguments must
    end with the same dtypes and shapes, and values within the bounds of the ops' rounding errors. Both runs are on
    copies.
    """
    __tracebackhide__ = True
    if isinstance(function, Kernel):
        return function._check(*function._typed(args, keywords))
    if isinstance(function, types.MethodType):
        function, args = function.__func__, (function.__self__, *args)
    jitted = function if isinstance(function, Jitted) else jit(function)
    jitted._check(args, keywords)
    with np.errstate(all="ignore"):
        ours, numpys = (list(_outcome(run, args, keywords)) for run in (jitted, jitted.__wrapped__))
    if [label for label, _ in ours] != [label for label, _ in numpys]:
        labels = [", ".join(label for label, _ in values) for values in (ours, numpys)]
        raise named("AssertionError", f"the call gives {labels[0]}, but in NumPy {labels[1]}")
    for (label, found), (_, wanted) in zip(ours, numpys):
        if (found.dtype, found.shape) != (wanted.dtype, wanted.shape):
            types_ = f"{found.dtype}{list(found.shape)}, but in NumPy {wanted.dtype}{list(wanted.shape)}"
            raise named("AssertionError", f"{label} is {types_}")
        agrees = _is_close(found, wanted)
        if not agrees.all() and len(allowed := jitted._allows(args, keywords, found, wanted)) == wanted.size:
            agrees = agrees | np.array(allowed, bool).reshape(wanted.shape)
        if not agrees.all():
            at = tuple(map(int, np.argwhere(~agrees)[0]))
            raise named("AssertionError", f"{label} has {found[at]} at {list(at)}, but in NumPy {wanted[at]}")


def _outcome(run: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Iterator[tuple[str, _arrays.Array]]:
    args, keywords = copy.deepcopy((args, keywords))
    args, keywords = tuple(map(_as_passed, args)), {name: _as_passed(value) for name, value in keywords.items()}
    yield from _leaves("the result", run(*args, **keywords))
    for name, value in (*enumerate(args), *keywords.items()):
        if isinstance(value, np.ndarray):
            yield f"argument {name}", value


def _as_passed(value: Any) -> Any:
    """The array that a kernel takes `value` for, if it does."""
    if isinstance(value, list) and _arrays.holds_numbers(value):
        return _arrays.of_sequence(value)
    array = None if isinstance(value, np.generic | str | type) else _arrays.to_array(value)
    return value if array is None else array


def _leaves(label: str, value: Any) -> Iterator[tuple[str, _arrays.Array]]:
    if isinstance(value, list | tuple):
        for place, item in enumerate(value):
            yield from _leaves(f"{label}[{place}]", item)
    elif value is not None:
        yield label, np.asarray(value)


def _is_close(found: _arrays.Array, wanted: _arrays.Array) -> _arrays.Array:
    """NumPy's own math functions are a few ULPs off."""
    with np.errstate(all="ignore"):
        same = (found == wanted) | (found != found) & (wanted != wanted)
        if found.dtype.kind in "fc":
            same = same | (abs(found - wanted) <= _NUMPY_ULPS * np.spacing(abs(wanted)))
    return np.asarray(same)

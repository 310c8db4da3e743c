"""Expressions on the caller's variables, with numexpr's interface."""

import functools
import operator
import sys
import threading
import weakref
from typing import Any

from . import _native
from ._errors import Error, named

_CASTINGS = frozenset(("no", "equiv", "safe", "same_kind", "unsafe"))
_this_thread = threading.local()


@functools.lru_cache(256)
def _parsed(text: str) -> _native.Function:
    return _native.Function.of_expression(text.strip())


class _Unheld:
    """The last `out`, which `re_evaluate` needs, and must not keep alive."""

    __slots__ = ("_array", "_is_owner")

    def __init__(self, out: Any) -> None:
        self._array = weakref.ref(out) if type(out).__weakrefoffset__ else None
        self._is_owner = getattr(out, "base", out) is None

    def get(self) -> Any:
        """`None` if nobody could see the result there any more."""
        out = self._array and self._array()
        if out is None and not self._is_owner:
            raise named("RuntimeError", "`out` is not kept alive; give it a name, and keep that for `re_evaluate`")
        return out


def evaluate(
    ex: str,
    local_dict: Any = None,
    global_dict: Any = None,
    out: Any = None,
    order: str = "K",
    casting: str = "same_kind",
    *,
    optimization: Any = None,
    truediv: Any = None,
) -> Any:
    """The value that NumPy gives the expression `ex`, computed in one pass.

    Its variables, and the functions that numexpr does not have, come from `local_dict`, which may be a DataFrame, and
    then from `global_dict`. By default these are the caller's. With `out`, the result is cast by the rule `casting` and
    written there; otherwise it is a new array in the memory order `order`. `optimization` and `truediv` are numexpr's,
    and are ignored.
    """
    if not isinstance(ex, str) or casting not in _CASTINGS:
        raise _misuse(ex, casting)
    function, caller = _parsed(ex), sys._getframe(1)
    _this_thread.last = function, out if out is None else _Unheld(out), order, casting
    local_dict = caller.f_locals if local_dict is None else local_dict
    global_dict = caller.f_globals if global_dict is None else global_dict
    return function.evaluate(local_dict, global_dict, out, order, casting, True)


def validate(
    ex: str,
    local_dict: Any = None,
    global_dict: Any = None,
    out: Any = None,
    order: str = "K",
    casting: str = "same_kind",
    *,
    optimization: Any = None,
    truediv: Any = None,
) -> Error | None:
    """Compiles as `evaluate` would, and runs nothing. It returns the error instead of raising it, or else `None`."""
    if not isinstance(ex, str) or casting not in _CASTINGS:
        return _misuse(ex, casting)
    caller = sys._getframe(1)
    local_dict = caller.f_locals if local_dict is None else local_dict
    global_dict = caller.f_globals if global_dict is None else global_dict
    try:
        function = _parsed(ex)
        function.evaluate(local_dict, global_dict, out, order, casting, False)
    except Error as error:
        return error
    _this_thread.last = function, out if out is None else _Unheld(out), order, casting
    return None


def re_evaluate(local_dict: Any = None, global_dict: Any = None) -> Any:
    """Repeats this thread's last `evaluate` or `validate`, on the variables as they are now."""
    if not hasattr(_this_thread, "last"):
        raise named("RuntimeError", "this thread has not called `evaluate` or `validate` yet")
    (function, out, order, casting), caller = _this_thread.last, sys._getframe(1)
    local_dict = caller.f_locals if local_dict is None else local_dict
    global_dict = caller.f_globals if global_dict is None else global_dict
    return function.evaluate(local_dict, global_dict, out and out.get(), order, casting, True)


def get_num_threads() -> int:
    """The most threads that work on one call. At first, that is the number of CPUs that the process may use."""
    return _native.get_threads()


def set_num_threads(count: int) -> int:
    """Limits the threads of each call that has no option `threads` of its own, and returns the old limit."""
    if not hasattr(count, "__index__") or not 1 <= operator.index(count) <= sys.maxsize:
        raise named("ValueError", f"the number of threads must be an integer of 1 or more, not {count!r}")
    old = get_num_threads()
    _native.set_threads(count)
    return old


def _misuse(ex: Any, casting: Any) -> Error:
    if not isinstance(ex, str):
        return named("ValueError", f"the expression must be a string, not {type(ex).__name__}")
    return named("ValueError", f"casting must be one of {sorted(_CASTINGS)}, not {casting!r}")

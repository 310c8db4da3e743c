"""`vectorize` and `guvectorize`. What a call of such a function does is in the compiler's prelude."""

import functools
import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from . import _functions, _manners, _native, _objects, _signatures
from ._errors import named
from ._explanation import Explanation

_REDUCE: Any = _native.Import("cinn_jit._reduce")
_ACCUMULATE: Any = _native.Import("cinn_jit._accumulate")


def _call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    return function(*args, **keywords)


class _Broadcasting:
    """A function of small things that takes arrays of them."""

    callee: _native.Import
    nin: int
    __name__: str

    def __init__(self, function: Any, signatures: Any, options: dict[str, Any]) -> None:
        self.py_func = getattr(function, "py_func", function)
        if not isinstance(self.py_func, FunctionType):
            raise named("TypeError", f"this needs a `def` or a `lambda`, not {type(function).__name__}")
        functools.update_wrapper(self, self.py_func, updated=())  # type: ignore[arg-type]
        manner, self._options = _manners.split(None, options)
        self._signatures = _signatures.as_text(signatures)
        self._function = _objects.in_manner(self.py_func, manner)

    @functools.cached_property
    def _run(self) -> Any:
        # With code of its own, it keeps its kernels apart from those of every other.
        return _functions.jit(_objects.copy_of(_call, _manners.Manner()), **self._options)  # type: ignore[arg-type]

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._run(self, *args, **keywords)

    @property
    def types(self) -> list[str]:
        """Its signatures, as NumPy writes those of a ufunc."""
        return _signatures.as_codes(self._signatures, self.nin)

    @property
    def ntypes(self) -> int:
        return len(self.types)

    def explain(self, *args: Any, **keywords: Any) -> Explanation:
        """As for a jitted function."""
        explanation: Explanation = self._run.explain(self, *args, **keywords)
        return explanation

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name not in ("_run", "py_func", "__wrapped__")}
        return _restore, (type(self), state | {"_function": _functions.jit(self._function)})

    def __repr__(self) -> str:
        return f"<vectorised function {self.__name__}>"


def _restore(kind: type[_Broadcasting], state: dict[str, Any]) -> _Broadcasting:
    """Pickles refer to it by name."""
    restored, function = kind.__new__(kind), state["_function"].__wrapped__
    vars(restored).update(state, _function=function, py_func=function, __wrapped__=function)
    return restored


class Vectorized(_Broadcasting):
    """What `vectorize` makes of a function of numbers: it broadcasts, and takes `out=`, `where=` and `dtype=`."""

    callee, nout = _native.Import("cinn_jit._call_ufunc"), 1

    def __init__(self, function: Any, signatures: Any, identity: Any, options: dict[str, Any]) -> None:
        super().__init__(function, signatures, options)
        self.nin, self._is_reorderable = self.py_func.__code__.co_argcount, identity is not None
        self.identity = None if identity == "reorderable" else identity

    def reduce(
        self, array: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False, initial: Any = None
    ) -> Any:
        return self._run(_REDUCE, self, array, axis, dtype, keepdims, initial)

    def accumulate(self, array: Any, axis: int = 0, dtype: Any = None) -> Any:
        return self._run(_ACCUMULATE, self, array, axis, dtype)

    def outer(self, a: Any, b: Any) -> Any:
        return self(np.asarray(a)[(...,) + (None,) * np.ndim(b)], b)


class Generalized(_Broadcasting):
    """What `guvectorize` makes of a function that fills its last arguments. It takes `out=`, `axis=` and `axes=`."""

    callee = _native.Import("cinn_jit._call_gufunc")

    def __init__(self, function: Any, signatures: Any, layout: str, options: dict[str, Any]) -> None:
        super().__init__(function, signatures, options)
        sides = [re.findall(r"\(([\w\s,]*)\)", side) for side in layout.partition("->")[::2]]
        if not sides[0] or re.sub(r"\([\w\s,]*\)|->|[\s,]", "", layout):
            raise named("ValueError", f"cannot read the layout {layout!r}; write one such as '(n),()->(n)'")
        self.signature, self.nin, self.nout = layout, len(sides[0]), len(sides[1])
        self._cores = tuple(tuple(re.findall(r"\w+", core)) for core in sides[0] + sides[1])


def vectorize(signatures: Any = None, /, *, identity: Any = None, **options: Any) -> Any:
    """Makes a function of numbers take arrays. Where it has no loop, it fuses with the jitted code that calls it."""
    if callable(signatures) and not _signatures.is_signature(signatures):
        return Vectorized(signatures, None, identity, options)
    return lambda function: Vectorized(function, signatures, identity, options)


def guvectorize(*types_and_layout: Any, identity: Any = None, **options: Any) -> Callable[[Any], Generalized]:
    """Makes a function of small arrays take stacks of them. A layout such as `"(n),()->(n)"` comes last."""
    if len(types_and_layout) not in (1, 2):
        raise named("TypeError", "`guvectorize` takes a layout, after a list of signatures if there are any")
    *signatures, layout = types_and_layout
    return lambda function: Generalized(function, signatures[0] if signatures else None, layout, options)


def of_numba(ufunc: Any) -> _Broadcasting:
    """The same function as one of Numba's ufuncs is."""
    if _manners.is_numbas(ufunc, "DUFunc"):
        given = list(ufunc.types) if ufunc._frozen else None
        return Vectorized(ufunc._dispatcher.py_func, given, ufunc.identity, {})
    builder = ufunc.gufunc_builder
    return Generalized(builder.py_func, None if ufunc.is_dynamic else list(builder._sigs), builder.signature, {})

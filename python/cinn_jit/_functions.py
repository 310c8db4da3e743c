"""Jitted functions, and kernels from text."""

import copy
import functools
import sys
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, cast, overload

import numpy as np

from . import _arrays, _manners, _native, _objects, _ops, _pickling, _plain, _signatures
from ._errors import named
from ._explanation import Explanation

P = ParamSpec("P")
R = TypeVar("R")


def _forwarded(name: str) -> Any:
    return property(
        lambda self: getattr(self.__wrapped__, name), lambda self, new: setattr(self.__wrapped__, name, new)
    )


class _Uncopied(_native.Caller):
    """Like a Python function, it is its own copy, and so goes on following its globals."""

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Jitted(_Uncopied, Generic[P, R]):
    """What `jit` makes of a function. It compiles a kernel for each kind of call, and keeps them."""

    __wrapped__: Any
    _options: str

    # What a reloader replaces in a function.
    __code__ = _forwarded("__code__")
    __defaults__ = _forwarded("__defaults__")
    __kwdefaults__ = _forwarded("__kwdefaults__")

    def __new__(cls, function: types.FunctionType, options: str) -> Self:
        self = super().__new__(cls, *_parts(function, options))
        functools.update_wrapper(self, function)
        self._options = options
        _join_autoreload()
        return self

    if TYPE_CHECKING:
        # The native method is called with no Python in between.
        def __call__(self, *args: P.args, **keywords: P.kwargs) -> R: ...

    def explain(self, *args: Any, **keywords: Any) -> Explanation:
        """What the kernel for these arguments is specialised on, and how it fuses and loops. Nothing is run.

        Without arguments, it says that of each kernel that has been compiled.
        """
        if args or keywords:
            return Explanation(*self._explain(args, keywords))
        return Explanation(*_objects.code_of(self.__wrapped__).compiled(self._options).explain())

    def emit(self, stage: str, /, *args: Any, **keywords: Any) -> str:
        """One stage of the compile for these arguments: `graph`, `lanes`, `plan`, `clif`, `asm`, `dot` or `svg`."""
        return self._emit(stage, args, keywords)

    @property
    def py_func(self) -> Any:
        """The function as Python runs it."""
        return self.__wrapped__

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else _Method(self, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduce(self, self.__wrapped__)

    def __repr__(self) -> str:
        return f"<jitted function {self.__wrapped__.__qualname__}>"


class _Method(functools.partial[Any]):
    """A jitted function that is bound to an object.

    It passes for one of Python's own bound methods. Those pickle as an object and a name, which lose the function.
    """

    __class__ = property(lambda self: types.MethodType)  # type: ignore[assignment]
    __doc__ = property(lambda self: self.func.__doc__)  # type: ignore[assignment]
    __func__ = property(lambda self: self.func)
    __self__ = property(lambda self: self.args[0])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.func, name)

    def __get__(self, owner: object, kind: type | None = None) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Method) and self.func is other.func and self.__self__ is other.__self__

    def __hash__(self) -> int:
        return hash((self.func, id(self.__self__)))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Method":
        return _Method(self.func, copy.deepcopy(self.__self__, memo))

    def __reduce__(self) -> tuple[Any, ...]:
        return _reduce(self.__func__, types.MethodType(self.__wrapped__, self.__self__))

    def __repr__(self) -> str:
        return f"<jitted method {self.__qualname__} of {self.__self__!r}>"


class Kernel(_Uncopied):
    """What `compile` makes of a text: its last `def`."""

    text: str
    _options: str
    _function: _native.Function
    _params: list[str]
    _dtypes: dict[str, str]

    def __new__(cls, text: str, options: str) -> Self:
        function = _native.Function.of_text(text, options)
        self = super().__new__(cls, function, None)
        self.text, self._options, self._function = text, options, function
        self._params, self._dtypes = function.params(), function.dtypes()
        return self

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        """Runs the kernel. `out=` is an array for the result, or a tuple of them, and is then returned."""
        out = None if "out" in self._params else keywords.pop("out", None)
        args, keywords = self._typed(args, keywords)
        if out is None:
            return super().__call__(*args, **keywords)
        self._call_into(args, keywords, out)
        return out

    def explain(self, *args: Any, **keywords: Any) -> Explanation:
        """How the kernel is fused. A `def` without types needs arguments, or to have been called."""
        if args or keywords:
            return Explanation(*self._explain(*self._typed(args, keywords)))
        return Explanation(*self._function.explain())

    def emit(self, stage: str, /, *args: Any, **keywords: Any) -> str:
        """As for a jitted function."""
        return self._emit(stage, *self._typed(args, keywords))

    def _typed(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A list has no dtype, and so takes its parameter's."""
        if not self._dtypes or list not in map(type, (*args, *keywords.values())):
            return args, keywords

        def typed(name: str, value: Any) -> Any:
            if not isinstance(value, list) or name not in self._dtypes:
                return value
            dtype = _plain.bfloat16() if self._dtypes[name] == "bfloat16" else np.dtype(self._dtypes[name])
            array = _arrays.convert(value, "plain")
            cast = array.astype(dtype)
            cast.flags.writeable = False
            return array if dtype.kind in "biu" and not np.array_equal(cast, array) else cast

        args = (*map(typed, self._params, args), *args[len(self._params) :])
        return args, {name: typed(name, value) for name, value in keywords.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_kernel, (_pickling.FORMAT, self.text, self._options, _ops.needed_by([self.text]))

    def __repr__(self) -> str:
        return f"<kernel of ({', '.join(self._params)})>"


@overload
def jit(function: Callable[P, R], /, **options: Any) -> Jitted[P, R]: ...
@overload
def jit(signatures: Any = None, /, **options: Any) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Compiles a NumPy function at its first call, and again only for other dtypes or ranks.

    It gives NumPy's answer or raises an `Error`, and never runs the function as Python. The options are `threads`,
    `contract`, `isa`, `backend` and `fuse`, and Numba's. Numba's signatures may come first.
    """
    if function is None or _signatures.is_signature(function):
        manner, own = _manners.split(function, options)
        return lambda function: _jit(function, manner, own)
    return _jit(function, *_manners.split(None, options))


def _jit(function: Any, manner: _manners.Manner, options: dict[str, Any]) -> Any:
    if isinstance(function, Jitted):
        return Jitted(
            _objects.in_manner(function.__wrapped__, manner), f"{function._options} {_as_text(options)}".strip()
        )
    if isinstance(function, types.MethodType):
        return _Method(_jit(function.__func__, manner, options), function.__self__)
    if _manners.is_numbas(function, "Dispatcher"):
        function = _objects.describe(function, False)
    if not isinstance(function, types.FunctionType):
        raise named("TypeError", f"`jit` needs a `def` or a `lambda`, not {type(function).__name__}")
    return Jitted(_objects.in_manner(function, manner), _as_text(options))


def compile(text: str, **options: Any) -> Kernel:
    """Compiles the last `def` of `text`, which is in the kernel language. The options are those of `jit`."""
    if not isinstance(text, str):
        raise named("TypeError", f"`compile` needs text, not {type(text).__name__}; for a function, use `jit`")
    return Kernel(text, _as_text(options))


def _as_text(options: dict[str, Any]) -> str:
    given = ((name, str(value).lower()) for name, value in options.items() if value is not None)
    return " ".join(f"{name}={value}".replace(" ", "_") for name, value in given)


def _parts(function: types.FunctionType, options: str) -> tuple[_native.Function, dict[str, Any]]:
    loaded, code = function.__code__, _objects.code_of(function)
    return code.compiled(options), {"function": function, "code": code, "loaded": loaded, "options": options}


def current_caller(function: types.FunctionType, options: str) -> _native.Caller:
    """The native part calls this for a jitted function whose `__code__` has been replaced."""
    return _native.Caller(*_parts(function, options))


def _join_autoreload() -> None:
    """IPython updates the old functions of a module that it reloads, but must be told that these are functions."""
    autoreload = sys.modules.get("IPython.extensions.autoreload")
    rules = getattr(autoreload, "UPDATE_RULES", None)
    if autoreload and rules and all(applies is not _are_jitted for applies, _ in rules):
        rules.append((_are_jitted, lambda old, new: autoreload.update_function(old.__wrapped__, new.__wrapped__)))


def _are_jitted(old: object, new: object) -> bool:
    return isinstance(old, Jitted) and isinstance(new, Jitted)


def _reduce(jitted: Jitted[..., Any], function: Any) -> tuple[Any, ...]:
    """`function` is what `jitted` wraps, or that as a bound method."""
    _objects.code_of(jitted.__wrapped__)  # A helper may lack its source, but this must not.
    snapshot = _pickling.Snapshot(function)
    return _restore_jitted, (_pickling.FORMAT, snapshot.value, jitted._options, _ops.needed_by(snapshot.names))


# Pickles refer to these two by name. Those of format 1 have no ops.
def _restore_jitted(version: int, function: Any, options: str, ops: _ops.Definitions | None = None) -> Any:
    _pickling.check_format(version)
    _ops.restore(ops or {})
    if isinstance(function, types.MethodType):
        return _Method(Jitted(cast(types.FunctionType, function.__func__), options), function.__self__)
    return Jitted(function, options)


def _restore_kernel(version: int, text: str, options: str, ops: _ops.Definitions | None = None) -> Kernel:
    _pickling.check_format(version)
    _ops.restore(ops or {})
    return _shared_kernel(text, options)


_shared_kernel = functools.lru_cache(256)(Kernel)
"""A worker gets the same kernel with each task, and compiles it once."""

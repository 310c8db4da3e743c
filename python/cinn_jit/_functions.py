"""Jitted functions, and kernels from text."""

import functools
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, overload

import numpy as np

from . import _arrays, _native, _objects, _pickling, _plain
from ._errors import named

P = ParamSpec("P")
R = TypeVar("R")


class Jitted(_native.Caller, Generic[P, R]):
    """What `jit` makes of a function. It compiles a kernel for each kind of call, and keeps them."""

    __wrapped__: Any
    _options: str
    _function: _native.Function

    def __new__(cls, function: types.FunctionType, options: str) -> Self:
        code = _objects.code_of(function)
        if options not in code.compiled:
            code.compiled[options] = _native.Function.of_code(code, options)
        self = super().__new__(cls, code.compiled[options], (function, code))
        functools.update_wrapper(self, function)
        self._options, self._function = options, code.compiled[options]
        return self

    if TYPE_CHECKING:
        # The native method is called with no Python in between.
        def __call__(self, *args: P.args, **keywords: P.kwargs) -> R: ...

    def explain(self, *args: Any, **keywords: Any) -> str:
        """What the kernel for these arguments is specialised on, and how it is fused. Nothing is run.

        Without arguments, it says that of each kernel that has been compiled.
        """
        return self._explain(args, keywords) if args or keywords else self._function.explain()

    def __get__(self, owner: object, kind: type | None = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_jitted, (_pickling.FORMAT, _pickling.by_value(self.__wrapped__), self._options)

    def __repr__(self) -> str:
        return f"<jitted function {self.__wrapped__.__qualname__}>"


class Kernel(_native.Caller):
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

    def explain(self, *args: Any, **keywords: Any) -> str:
        """How the kernel is fused. A `def` without types needs arguments, or to have been called."""
        return self._explain(*self._typed(args, keywords)) if args or keywords else self._function.explain()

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
        return _restore_kernel, (_pickling.FORMAT, self.text, self._options)

    def __repr__(self) -> str:
        return f"<kernel of ({', '.join(self._params)})>"


@overload
def jit(function: Callable[P, R], /, **options: Any) -> Jitted[P, R]: ...
@overload
def jit(**options: Any) -> Callable[[Callable[P, R]], Jitted[P, R]]: ...
def jit(function: Any = None, /, **options: Any) -> Any:
    """Compiles a NumPy function at its first call, and again only for other dtypes or ranks.

    It gives NumPy's answer or raises an `Error`, and never runs the function as Python. The options are `threads`,
    `contract`, `isa`, `backend` and `fuse`.
    """
    if function is None:
        return lambda function: jit(function, **options)
    if isinstance(function, Jitted):
        return Jitted(function.__wrapped__, f"{function._options} {_as_text(options)}".strip())
    if isinstance(function, types.MethodType):
        return types.MethodType(jit(function.__func__, **options), function.__self__)
    if not isinstance(function, types.FunctionType):
        raise named("TypeError", f"`jit` needs a `def` or a `lambda`, not {type(function).__name__}")
    return Jitted(function, _as_text(options))


def compile(text: str, **options: Any) -> Kernel:
    """Compiles the last `def` of `text`, which is in the kernel language. The options are those of `jit`."""
    if not isinstance(text, str):
        raise named("TypeError", f"`compile` needs text, not {type(text).__name__}; for a function, use `jit`")
    return Kernel(text, _as_text(options))


def _as_text(options: dict[str, Any]) -> str:
    given = ((name, str(value).lower()) for name, value in options.items() if value is not None)
    return " ".join(f"{name}={value}".replace(" ", "_") for name, value in given)


def _restore_jitted(version: int, function: types.FunctionType, options: str) -> Jitted[..., Any]:
    _pickling.check_format(version)
    return Jitted(function, options)


@functools.lru_cache(256)
def _restore_kernel(version: int, text: str, options: str) -> Kernel:
    _pickling.check_format(version)
    return Kernel(text, options)

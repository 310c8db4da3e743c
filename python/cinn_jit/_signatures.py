"""Numba's signatures, from its strings or its type objects, and which of them a call has.

They are kept as JSON, so that a def can carry them: a list of `[result, parameters]`. A type is a dtype's name, an
array as `{"dtype": ..., "rank": ...}`, a list for a tuple, or `null` for whatever is not held to anything.
"""

import ast
import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._errors import named

_SHORT_NAMES = {"boolean": "bool", "b1": "bool", "bool_": "bool", "byte": "uint8", "char": "int8", "uchar": "uint8"}
_SHORT_NAMES |= {"int_": "int64", "long_": "int64", "float_": "float32", "size_t": "uint64", "ssize_t": "int64"}


def as_text(signatures: Any) -> str | None:
    """Of one signature or a list of them."""
    if signatures is None or isinstance(signatures, list) and not signatures:
        return None
    return json.dumps([_signature(own) for own in (signatures if isinstance(signatures, list) else [signatures])])


def is_signature(value: Any) -> bool:
    return isinstance(value, str | list | tuple) or hasattr(value, "return_type")


def scalar_dtype(kind: Any) -> str | None:
    """The name of the dtype that a type stands for, if it is a number's."""
    own = _of_text(_expression(kind)) if isinstance(kind, str) else _of_object(kind)
    return own if isinstance(own, str) else None


def _signature(signature: Any) -> list[Any]:
    if isinstance(signature, str):
        inputs, arrow, output = signature.partition("->")
        if arrow:
            return [np.dtype(output).name, [np.dtype(code).name for code in inputs]]
        node = _expression(signature)
        if isinstance(node, ast.Call):
            return [_of_text(node.func), [_of_text(arg) for arg in node.args]]
        return [None, [_of_text(arg) for arg in (node.elts if isinstance(node, ast.Tuple) else [node])]]
    if isinstance(signature, tuple):
        return [None, [_of_object(arg) for arg in signature]]
    if not hasattr(signature, "return_type"):
        raise named("TypeError", f"a signature is a string, a tuple of types or one of Numba's, not {signature!r}")
    return [_of_object(signature.return_type), [_of_object(arg) for arg in signature.args]]


def _expression(text: str) -> ast.expr:
    try:
        return ast.parse(text.strip(), mode="eval").body
    except SyntaxError:
        raise named("ValueError", f"cannot read the signature {text!r}") from None


def _of_text(node: ast.expr) -> Any:
    match node:
        case ast.Name("void" | "none" | "unicode_type" | "string" | "pyobject") | ast.Constant():
            return None
        case ast.Name(name) | ast.Attribute(attr=name):
            try:
                return np.dtype(_SHORT_NAMES.get(name, name)).name
            except TypeError:
                raise named("ValueError", f"a signature has the unknown type `{name}`") from None
        case ast.Subscript(element, axes):
            return {"dtype": _of_text(element), "rank": len(axes.elts) if isinstance(axes, ast.Tuple) else 1}
        case ast.Call(ast.Name("Array" | "array") | ast.Attribute(attr="Array"), [element, ast.Constant(rank), *_]):
            return {"dtype": _of_text(element), "rank": rank}
        case ast.Call(ast.Name("UniTuple") | ast.Attribute(attr="UniTuple"), [item, ast.Constant(int(count))]):
            return [_of_text(item)] * count
        case ast.Call(ast.Name("Tuple") | ast.Attribute(attr="Tuple"), [ast.Tuple(items) | ast.List(items)]):
            return [_of_text(item) for item in items]
    return None


def _of_object(kind: Any) -> Any:
    classes = {base.__name__ for base in type(kind).__mro__}
    if isinstance(kind, type | np.dtype):
        return np.dtype(kind).name
    if "Array" in classes:
        return {"dtype": _of_object(kind.dtype), "rank": kind.ndim}
    if "BaseAnonymousTuple" in classes:
        return [_of_object(item) for item in kind.types]
    return np.dtype(_SHORT_NAMES.get(kind.name, kind.name)).name if classes & {"Number", "Boolean"} else None


_load = functools.lru_cache(256)(json.loads)


def _class(kind: Any) -> Any:
    """What a number of this type is converted by. An array never is."""
    if isinstance(kind, list):
        return tuple(map(_class, kind))
    return np.dtype(kind).type if isinstance(kind, str) else None


def _distance(value: Any, kind: Any) -> float:
    """How much a conversion may lose. It is infinite if there is none."""
    if kind is None:
        return 0
    if isinstance(kind, list):
        return sum(map(_distance, value, kind)) if isinstance(value, tuple) and len(value) == len(kind) else np.inf
    if isinstance(kind, dict):
        is_it = (
            isinstance(value, np.ndarray) and value.ndim == kind["rank"] and kind["dtype"] in (value.dtype.name, None)
        )
        return 0 if is_it else np.inf
    if not isinstance(value, int | float | complex | np.number | np.bool_):
        return np.inf
    own = np.asarray(value).dtype
    if own == kind or np.can_cast(own, kind):
        return 0 if own == kind else 1 + (own.kind != np.dtype(kind).kind)
    return (
        np.inf
        if own.kind == "c" and np.dtype(kind).kind != "c"
        else 100 + 100 * (not np.can_cast(own, kind, "same_kind"))
    )


def _described(args: Sequence[Any]) -> str:
    def describe(arg: Any) -> str:
        return f"{arg.dtype}[{', '.join(':' * arg.ndim)}]" if isinstance(arg, np.ndarray) else type(arg).__name__

    return f"({', '.join(map(describe, args))})"


def choose_signature(text: str, args: tuple[Any, ...]) -> Any:
    """What converts each argument, and the result. Parameters that a signature leaves out have their defaults."""
    distances = [(sum(map(_distance, args, kinds)), place) for place, (_, kinds) in enumerate(_load(text))]
    distance, place = min(distances)
    if distance == np.inf:
        raise TypeError(f"none of this function's signatures takes {_described(args)}")
    result, kinds = _load(text)[place]
    return (*_class(kinds), *[None] * len(args))[: len(args)], _class(result)


def _element(kind: Any) -> Any:
    return kind["dtype"] if isinstance(kind, dict) else kind


def as_codes(text: str | None, inputs: int) -> list[str]:
    loops = (
        "".join(np.dtype(_element(kind)).char for kind in (*kinds, result) if kind)
        for result, kinds in _load(text or "[]")
    )
    return [f"{codes[:inputs]}->{codes[inputs:]}" for codes in loops]


def _first_loop(text: str, args: Sequence[Any], is_wanted: Any) -> Any:
    """NumPy's rule: the first to which every argument can be cast safely, where a Python number has only a kind."""
    ranks = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
    strong = max((ranks[arg.dtype.kind] for arg in args if hasattr(arg, "dtype")), default=-1)

    def fits(arg: Any, kind: Any) -> bool:
        own, wanted = np.asarray(arg).dtype, np.dtype(_element(kind))
        is_weak = not hasattr(arg, "dtype") and ranks[own.kind] <= strong
        return ranks[own.kind] <= ranks[wanted.kind] if is_weak else bool(np.can_cast(own, wanted))

    loops = [loop for loop in _load(text) if is_wanted(loop) and all(map(fits, args, loop[1]))]
    exact = [loop for loop in loops if all(np.asarray(arg).dtype == _element(kind) for arg, kind in zip(args, loop[1]))]
    if not loops:
        raise TypeError(f"none of this function's signatures takes {_described(args)} by a safe cast")
    return (exact or loops)[0]


def choose_loop(text: str | None, args: tuple[Any, ...], dtype: Any) -> Any:
    """The dtype of each operand and of the result, as far as a signature gives those."""
    wanted = None if dtype is None else np.dtype(dtype)
    if text is None:
        return (None,) * len(args), wanted and wanted.type
    result, kinds = _first_loop(text, args, lambda loop: wanted is None or loop[0] == wanted.name)
    return _class(kinds), _class(result)


def choose_gufunc_loop(text: str | None, args: tuple[Any, ...], given: tuple[Any, ...], outputs: int) -> Any:
    """The dtype of each operand, outputs too, and whether the function takes it as an array even if it has no core."""
    if text is None and outputs and not given:
        raise TypeError("a gufunc without signatures needs its outputs as arguments")
    if text is None:
        return (None,) * (len(args) + outputs), (False,) * len(args) + (True,) * outputs
    _, kinds = _first_loop(
        text, args, lambda loop: all(y.dtype == _element(own) for y, own in zip(given, loop[1][len(args) :]))
    )
    return _class([_element(kind) for kind in kinds]), tuple(isinstance(kind, dict) for kind in kinds)

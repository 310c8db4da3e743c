"""Ops of the user's own."""

import ast
import math
import re
import textwrap
import types
import unicodedata
from collections.abc import Iterable

import numpy as np

from . import _bytecode, _native, _objects
from ._errors import named

Definitions = dict[str, tuple[str, str]]
"""The text and the kind of each op."""

_MODULES = {"np": np, "numpy": np, "math": math}
_registered: Definitions = {}
_replaced: set[str] = set()
"""Those of the registered names that were the language's own."""


def register_op(definition: str | types.FunctionType, kind: str, *, name: str | None = None) -> None:
    """Makes a `def` an op of the language, for `evaluate` and `compile`. It may have defaults and keywords.

    `definition` is text, of which the last `def` counts, or a function that uses no outer names but `np` and `math`.
    `kind` is its pattern kind, such as "ElementWise", "Broadcast" or "Reduction".
    """
    text = definition if isinstance(definition, str) else _text_of(definition)
    names = re.findall(r"^def\s+(\w+)", text, re.MULTILINE)
    if not names:
        raise named("TypeError", "an op needs a `def`")
    name = name or names[-1]
    if _native.register_op(name, text, kind) and name not in _registered:
        _replaced.add(name)
    _registered[name] = text, kind


def needed_by(texts: Iterable[str]) -> Definitions:
    """The registered ops that these may use. One that replaces the language's own may hide behind any other op."""
    needed: Definitions = {}
    waiting = [*texts, *_replaced]
    while waiting:
        for word in re.findall(r"\w+", unicodedata.normalize("NFKC", waiting.pop())):
            if word in _registered and word not in needed:
                needed[word] = _registered[word]
                waiting.append(needed[word][0])
    return dict(sorted(needed.items()))


def restore(definitions: Definitions) -> None:
    """Registers the ops of a pickle. To replace one would change the answers of the kernels that are here."""
    for name, (text, _) in definitions.items():
        if name in _registered and _registered[name][0] != text:
            problem = f"this pickle has an op `{name}`, and this process has another of that name"
            raise named("ValueError", f"{problem}; register the same one here, or give it a new name")
    for name, (text, kind) in definitions.items():
        if name not in _registered:
            register_op(text, kind, name=name)


def _text_of(function: types.FunctionType) -> str:
    if not isinstance(function, types.FunctionType):
        raise named("TypeError", f"an op needs a `def` or its text, not {type(function).__name__}")
    source = _objects.code_of(function)
    outer = [name for name in source.outer_names if function.__globals__.get(name) is not _MODULES.get(name)]
    if outer := [*function.__code__.co_freevars, *outer]:
        raise named("TypeError", f"an op cannot use the outer name `{outer[0]}`; make it a parameter")
    _check_defaults(function, source.text)
    builtins = [f"from builtins import {name}\n" for name in source.outer_names if name not in _MODULES]
    return "".join(builtins) + textwrap.dedent(source.text)


def _check_defaults(function: types.FunctionType, text: str) -> None:
    """An op takes them from its text. They are no part of the code, and so may have changed or come from outside."""
    params = _bytecode.parse_function(text, 1).args
    written = [*params.defaults, *filter(None, params.kw_defaults)]
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]

    def gives(node: ast.expr, value: object) -> bool:
        try:
            return isinstance(node, ast.Lambda) or repr(eval(ast.unparse(node), dict(_MODULES))) == repr(value)
        except Exception:
            return False

    if len(written) != len(values) or not all(map(gives, written, values)):
        problem = f"the defaults of `{function.__name__}` are not what its text alone gives"
        raise named("TypeError", f"{problem}; write them with no outer names, and import it again after an edit")

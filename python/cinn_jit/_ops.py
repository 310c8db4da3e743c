"""Ops of the user's own."""

import math
import re
import textwrap
import types

import numpy as np

from . import _native, _objects, _source
from ._errors import named


def register_op(definition: str | types.FunctionType, kind: str, *, name: str | None = None) -> None:
    """Makes a `def` an op of the language, for `evaluate` and `compile`. It may have defaults and keywords.

    `definition` is text, of which the last `def` counts, or a function that uses no outer names but `np` and `math`.
    `kind` is its pattern kind, such as "ElementWise", "Broadcast" or "Reduction".
    """
    text = definition if isinstance(definition, str) else _text_of(definition)
    names = re.findall(r"^def\s+(\w+)", text, re.MULTILINE)
    if not names:
        raise named("TypeError", "an op needs a `def`")
    _native.register_op(name or names[-1], text, kind)


def _text_of(function: types.FunctionType) -> str:
    if not isinstance(function, types.FunctionType):
        raise named("TypeError", f"an op needs a `def` or its text, not {type(function).__name__}")
    code, modules = function.__code__, {"np": np, "numpy": np, "math": math}
    outer = [name for name in _source.globals_read(code) if function.__globals__.get(name) is not modules.get(name)]
    if outer := [*code.co_freevars, *outer]:
        raise named("TypeError", f"an op cannot use the outer name `{outer[0]}`; make it a parameter")
    builtins = [f"from builtins import {name}\n" for name in _source.globals_read(code) if name not in modules]
    return "".join(builtins) + textwrap.dedent(_objects.code_of(function).text)

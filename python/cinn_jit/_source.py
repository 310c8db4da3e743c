"""Finding the text of a function. What the text means is for the compiler to say.

A file may have been edited since it was imported, and any cache of it may be stale. So a text counts only if Python
compiles it to the very code that the function has.
"""

import ast
import contextlib
import functools
import inspect
import io
import linecache
import re
import sys
import tokenize
import types
import unicodedata
from collections.abc import Iterator
from typing import Any, Self

from . import _bytecode, _native
from ._errors import Error, named
from ._manners import Manner

_DEF = re.compile(r"\s*(?:async\s+)?def\s+([^\s(\[]+)")
_UNREADABLE = (SyntaxError, ValueError, tokenize.TokenError)


class Code(_native.Code):
    """A function's text, and the kernels of all the functions that have it."""

    text: str
    file: str
    line: int
    manner: Manner
    outer_names: list[str]
    attributes: list[str]
    _compiled: dict[str, _native.Function]

    def __new__(cls, text: str, file: str, line: int, code: types.CodeType, manner: Manner = Manner()) -> Self:
        names, attributes = _bytecode.names_used(code)
        owner, positional = _bytecode.class_of(code.co_qualname), code.co_varnames[: code.co_argcount]
        self = super().__new__(cls, text, (file, line, owner), tuple(manner), names, code.co_freevars, positional)
        self.text, self.file, self.line, self._compiled = text, file, line, {}
        self.manner, self.outer_names, self.attributes = manner, names, attributes
        return self

    def compiled(self, options: str) -> _native.Function:
        if options not in self._compiled:
            self._compiled[options] = _native.Function.of_code(self, options)
        return self._compiled[options]


def read(function: types.FunctionType) -> Code:
    """Goes by the function's code, and never by `__wrapped__`, whose text is not what runs."""
    code, scope, has_file = function.__code__, function.__globals__, False
    find = _lambdas if code.co_name == "<lambda>" else _definitions
    for whole in _texts(code, scope):
        has_file = True
        for text, line in find(whole, code):
            with contextlib.suppress(*_UNREADABLE):
                if _bytecode.compiles_to(code, text, line, whole, scope):
                    is_optimised = sys.flags.optimize and not _bytecode.is_rewritten(code)
                    return Code(_without_assertions(text) if is_optimised else text, code.co_filename, line, code)
    raise _no_source(code, has_file)


def _texts(code: types.CodeType, scope: dict[str, Any]) -> Iterator[str]:
    """The files, cells and inputs that may hold the text of `code`."""
    file = code.co_filename
    # This keeps the file as it is now, for the functions that are first needed after it has been edited.
    cached = "".join(linecache.getlines(file, scope))
    if file == "<string>" and code.co_name != "<lambda>" and "IPython.extensions.autoreload" in sys.modules:
        file = scope.get("__file__") or file  # A function that was added to its module.
    with contextlib.suppress(OSError, *_UNREADABLE), tokenize.open(file) as opened:
        current = opened.read()
        yield current
        cached = "" if cached == current else cached
    if cached:
        yield cached
    # Since Python 3.13, the REPL and `python -c` keep their input.
    if (kept := getattr(linecache, "_getlines_from_code", None)) and (lines := kept(code)):
        yield "".join(lines)
    if file.startswith("<") and not cached and (ipython := sys.modules.get("IPython")) and ipython.get_ipython():
        yield from map(ipython.get_ipython().transform_cell, _given_to_magics())


def _given_to_magics() -> Iterator[str]:
    """IPython keeps what `%time` and its kin compile only as a string in the cell's call of them."""
    for entry in reversed(list(linecache.cache.values())):
        if len(entry) == 4 and entry[1] is None and "_magic(" in (cell := "".join(entry[2])):
            with contextlib.suppress(*_UNREADABLE):
                constants = (node.value for node in ast.walk(_bytecode.parse(cell)) if isinstance(node, ast.Constant))
                yield from (constant for constant in constants if isinstance(constant, str))


def _definitions(whole: str, code: types.CodeType) -> Iterator[tuple[str, int]]:
    """Each `def` of the code's name, without decorators, and its line. The likeliest comes first."""
    lines, first = io.StringIO(whole).readlines(), code.co_firstlineno
    names = ((number, _DEF.match(line)) for number, line in enumerate(lines, 1) if "def" in line)
    starts = [number for number, name in names if name and unicodedata.normalize("NFKC", name[1]) == code.co_name]
    for start in sorted(starts, key=lambda start: (start < first, abs(start - first))):
        with contextlib.suppress(*_UNREADABLE):
            yield "".join(inspect.getblock(lines[start - 1 :])), start


def _lambdas(whole: str, code: types.CodeType) -> list[tuple[str, int]]:
    return sorted(_all_lambdas(whole), key=lambda found: abs(found[1] - code.co_firstlineno))


@functools.lru_cache(8)
def _all_lambdas(whole: str) -> list[tuple[str, int]]:
    """Each keeps its column, for the sake of errors."""
    found, lines = [], whole.encode().split(b"\n")
    with contextlib.suppress(*_UNREADABLE):
        for node in ast.walk(_bytecode.parse(whole)):
            if isinstance(node, ast.Lambda):
                before, text, _ = _cut(lines[node.lineno - 1 : node.end_lineno], node)
                found.append((" " * len(before.decode()) + text.decode(), node.lineno))
    return found


def _without_assertions(text: str) -> str:
    """`python -O` does not run them. Every line keeps its number."""
    lines = text.encode().split(b"\n")
    tests = [node.test for node in ast.walk(_bytecode.parse_function(text, 2)) if isinstance(node, ast.Assert)]
    for test in sorted(tests, key=lambda test: (test.lineno, test.col_offset), reverse=True):
        place = slice(test.lineno - 2, (test.end_lineno or test.lineno) - 1)
        before, condition, after = _cut(lines[place], test)
        lines[place] = (before + b"(True" + b"\n" * condition.count(b"\n") + b")" + after).split(b"\n")
    return b"\n".join(lines).decode()


def _cut(lines: list[bytes], node: ast.expr) -> tuple[bytes, bytes, bytes]:
    """The lines that `node` is on, as what comes before it, itself, and what comes after."""
    text = b"\n".join(lines)
    end = len(text) - len(lines[-1]) + (node.end_col_offset or 0)
    return text[: node.col_offset], text[node.col_offset : end], text[end:]


def _no_source(code: types.CodeType, has_file: bool) -> Error:
    if has_file and not code.co_filename.startswith("<"):
        problem = f"{code.co_filename} has changed since it was imported; import it again"
    else:
        problem = f"it was not defined in a file or a notebook, but in {code.co_filename}"
        problem += "; move it to one, or give its text to `cinn_jit.compile`"
    return named("OSError", f"there is no source for `{code.co_name}`: {problem}")

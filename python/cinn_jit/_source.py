"""Finding the text of a function. What the text means is for the compiler to say."""

import __future__

import ast
import dis
import inspect
import linecache
import tokenize
import types
from collections.abc import Iterator
from typing import Any, Self

from . import _native
from ._errors import Error, named

_OPERATORS = {dis.opmap["BINARY_OP"], dis.opmap["COMPARE_OP"]}


class Code(_native.Code):
    """A function's text, and the kernels of all the functions that have it."""

    text: str
    file: str
    line: int
    compiled: dict[str, _native.Function]

    def __new__(cls, text: str, file: str, line: int, code: types.CodeType) -> Self:
        names = sorted({name for inner in _nested(code) for name in inner.co_names})
        positional = code.co_varnames[: code.co_argcount]
        self = super().__new__(cls, text, file, line, names, code.co_freevars, positional)
        self.text, self.file, self.line, self.compiled = text, file, line, {}
        return self


def read(function: types.FunctionType) -> Code:
    """Goes by the function's code, and never by `__wrapped__`, whose text is not what runs."""
    code = function.__code__
    for is_last in (False, True):
        lines = linecache.getlines(code.co_filename, function.__globals__)
        try:
            text, line = _lambda(lines, code) if code.co_name == "<lambda>" else _definition(lines, code)
            if _matches(text, code):
                return Code(text, code.co_filename, line, code)
        except (SyntaxError, LookupError, tokenize.TokenError):
            pass
        if not is_last:
            linecache.checkcache(code.co_filename)
    raise _no_source(code, bool(lines))


def compile_alone(text: str, file: str, line: int, flags: int = 0) -> types.CodeType:
    """The code of the `def` or `lambda` that `text` is, with every outer name a global. Nothing is run."""
    is_lambda = text.lstrip().startswith("lambda")
    tree = ast.parse(f"(\n{text})" if is_lambda else _as_block(text))
    module = compile(ast.increment_lineno(tree, line - 2), file, "exec", flags, dont_inherit=True)
    # A default that is a lambda comes before the function itself.
    return [constant for constant in module.co_consts if isinstance(constant, types.CodeType)][-1]


def globals_read(code: types.CodeType) -> list[str]:
    instructions = (instruction for inner in _nested(code) for instruction in dis.get_instructions(inner))
    return sorted({instruction.argval for instruction in instructions if instruction.opname == "LOAD_GLOBAL"})


def _as_block(text: str) -> str:
    """One line longer, and valid however far it is indented."""
    return ("if 1:\n" if text[:1] in " \t" else "\n") + text


def _definition(lines: list[str], code: types.CodeType) -> tuple[str, int]:
    block = inspect.getblock(lines[code.co_firstlineno - 1 :])
    for node in ast.walk(ast.parse(_as_block("".join(block)))):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
            decorators = node.lineno - 2
            return "".join(block[decorators:]), code.co_firstlineno + decorators
    raise LookupError


def _lambda(lines: list[str], code: types.CodeType) -> tuple[str, int]:
    """A line may hold several. This one is the innermost whose body has all of the code's instructions."""
    places = [place for place in code.co_positions() if None not in place and place[2:] != (0, 0)]

    def is_it(node: Any) -> bool:
        if not isinstance(node, ast.Lambda) or node.lineno != code.co_firstlineno:
            return False
        body: Any = node.body
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return all(start <= (first, left) and (last, right) <= end for first, last, left, right in places)

    source = "".join(lines)
    found: list[Any] = [node for node in ast.walk(ast.parse(source)) if is_it(node)]
    if len(found) > 1 and not places:
        raise LookupError
    node = found[-1]
    margin = " " * len(lines[node.lineno - 1].encode()[: node.col_offset].decode())
    return f"{margin}{ast.get_source_segment(source, node)}", node.lineno


def _matches(text: str, code: types.CodeType) -> bool:
    """Whether `code` could have come from `text`. It has not if the file was edited after it was imported."""
    if any("@pytest_ar" in inner.co_names for inner in _nested(code)):
        return True  # pytest has rewritten its assertions.
    try:
        again = compile_alone(text, code.co_filename, 2, code.co_flags & __future__.annotations.compiler_flag)
    except SyntaxError:
        return "nonlocal" in text
    return _fingerprint(again) == _fingerprint(code)


def _fingerprint(code: types.CodeType) -> tuple[Any, ...]:
    """What does not depend on where the text stands, as the instructions that load a name do."""
    names: set[str] = set()
    numbers: set[str] = set()
    operators: list[tuple[int, int]] = []
    for inner in _nested(code):
        names.update(inner.co_names, inner.co_varnames, inner.co_freevars, inner.co_cellvars)
        numbers.update(repr(constant) for constant in inner.co_consts if isinstance(constant, int | float))
        operators += [pair for pair in zip(inner.co_code[::2], inner.co_code[1::2]) if pair[0] in _OPERATORS]
    # A class mangles the names in it that start with underscores.
    return {name for name in names if "__" not in name}, numbers, operators


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _no_source(code: types.CodeType, has_file: bool) -> Error:
    if has_file:
        problem = f"{code.co_filename} has changed since it was imported; import it again"
    else:
        problem = f"it was not defined in a file or a notebook, but in {code.co_filename}"
        problem += "; move it to one, or give its text to `cinn_jit.compile`"
    return named("OSError", f"there is no source for `{code.co_name}`: {problem}")

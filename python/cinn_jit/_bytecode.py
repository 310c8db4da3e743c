"""What Python's own compiler makes of a function's text. Nothing is run."""

import __future__

import ast
import contextlib
import dis
import functools
import inspect
import re
import symtable
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ._quiet import quietly

_FILE, _NAME = "<cinn_jit>", "<function>"
"""Python has warned about a function's text before, so warnings from this file are left out."""
_KIND = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE


def parse(text: str) -> ast.Module:
    with quietly(_FILE):
        return ast.parse(text, _FILE)


def parse_function(text: str, line: int) -> Any:
    """The `def` or `lambda` that `text` is, however far it is indented."""
    tree = parse(_placed(text, line))
    return next(
        node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    )


def compile_function(text: str, file: str, line: int, qualname: str | None, cells: Sequence[str]) -> types.CodeType:
    """The code of a `def` or a `lambda`, in which every outer name but `cells` is a global."""
    node = parse_function(text, line)
    name = getattr(node, "name", "<lambda>")
    code = _compile(_surround(node, class_of(qualname or name), cells, ()), 0)
    return code.replace(co_filename=file, co_name=name, co_qualname=qualname or name)


def compiles_to(code: types.CodeType, text: str, line: int, whole: str, scope: dict[str, Any]) -> bool:
    """Whether `code` is what `text` gives, which stands at `line` of `whole`. `scope` has its globals."""
    wanted, flags = _essence(code), code.co_flags & __future__.annotations.compiler_flag
    for layout in _layouts(text, line):
        for imports in _imports(code, whole, scope):
            module = _surround(parse_function(layout, line), class_of(code.co_qualname), code.co_freevars, imports)
            if is_rewritten(code) and (rewriter := sys.modules.get("_pytest.assertion.rewrite")):
                config = getattr(scope.get("__loader__"), "config", None)
                rewriter.rewrite_asserts(module, _placed(layout, line).encode(), None, config)
            if _essence(_compile(module, flags)) == wanted:
                return True
    return False


def is_rewritten(code: types.CodeType) -> bool:
    """Whether pytest has put code of its own in place of assertions."""
    return any("@pytest_ar" in inner.co_names for inner in _nested(code))


def names_used(code: types.CodeType) -> tuple[list[str], list[str]]:
    """The globals that it reads, and the attributes."""
    names, attributes = set(), set()
    for inner in _nested(code):
        for instruction in dis.get_instructions(inner):
            if instruction.opname == "LOAD_GLOBAL":
                names.add(instruction.argval)
            elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "IMPORT_FROM"):
                attributes.add(instruction.argval)
    return sorted(name for name in names if name.isidentifier()), sorted(attributes)


def class_of(qualname: str) -> str:
    """The innermost class that a function is inside, which mangles its private names. It is empty if there is none."""
    parts = qualname.split(".")
    classes = [part for part, after in zip(parts, parts[1:]) if part.isidentifier() and after != "<locals>"]
    return classes[-1] if classes else ""


def _placed(text: str, line: int) -> str:
    if re.match(r"\s*lambda\b", text):
        return "\n" * (line - 1) + f"({text})"
    return ("if 1:\n" + "\n" * (line - 2) if text[:1] in " \t" else "\n" * (line - 1)) + text


def _layouts(text: str, line: int) -> Iterator[str]:
    """Where lines break shows in the instructions, and `%autoreload` lays a function out anew."""
    yield text
    yield ast.unparse(parse_function(text, line))


def _imports(code: types.CodeType, whole: str, scope: dict[str, Any]) -> Iterator[Iterable[str]]:
    """`np.sin(x)` has other instructions if `np` is imported in what was compiled with it. The cheap guess is first."""
    names = {name for inner in _nested(code) for name in inner.co_names if name.isidentifier()}
    yield [name for name in names if isinstance(scope.get(name), types.ModuleType)]
    yield ()  # A notebook compiles each statement alone.
    yield _imported_by(whole)


@functools.lru_cache(8)
def _imported_by(whole: str) -> list[str]:
    with contextlib.suppress(SyntaxError, ValueError), quietly(_FILE):
        symbols = symtable.symtable(whole, _FILE, "exec").get_symbols()
        return [symbol.get_name() for symbol in symbols if symbol.is_imported()]
    return []


def _surround(node: Any, owner: str, cells: Sequence[str], imports: Iterable[str]) -> ast.Module:
    """A module in which `node` comes last, with what its code depends on around it and nothing else."""
    header = "".join(f"import {name}\n" for name in imports) + (f"class {owner}" if owner else "if 1")
    module: Any = parse(f"{header}:\n def _({', '.join(cells)}): pass")
    if isinstance(node, ast.Lambda):
        node = ast.copy_location(ast.Expr(node), node)
    else:
        # Its own name must not become one of the cells.
        node.name, node.type_params = _NAME, []
    module.body[-1].body[0].body = [node]
    return module


def _compile(module: ast.Module, flags: int) -> types.CodeType:
    """The function inside what `_surround` gave. Its defaults and annotations, which may be code too, come before."""
    with quietly(_FILE):
        code: types.CodeType = compile(module, _FILE, "exec", flags, dont_inherit=True)
    while code.co_name not in (_NAME, "<lambda>"):
        code = [constant for constant in code.co_consts if isinstance(constant, types.CodeType)][-1]
    return code


def _essence(value: Any) -> Any:
    """All of a code object or a constant but where it stands. `==` alone would take 1 for 1.0, and 0.0 for -0.0."""
    if isinstance(value, tuple | frozenset):
        return type(value)(map(_essence, value))
    if not isinstance(value, types.CodeType):
        return type(value), value if isinstance(value, int) else repr(value)
    if not value.co_flags & inspect.CO_OPTIMIZED:
        return value.co_name  # The body of a class knows where it stands, and is refused whatever it holds.
    params = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags & _KIND
    names = value.co_names, value.co_varnames, value.co_cellvars, value.co_freevars
    return value.co_code, value.co_exceptiontable, params, names, _essence(value.co_consts)


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)

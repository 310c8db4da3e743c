"""Numba's options, and the functions that are under its own decorators. Numba is never imported."""

from typing import Any, NamedTuple

from . import _signatures
from ._errors import named

# None of these can change an answer here: nothing is cached on disk, the GIL is always released, nothing runs as
# Python, helpers are always inlined, and every index is checked.
_WITHOUT_EFFECT = """cache nogil nopython inline forceinline boundscheck debug looplift no_cpython_wrapper
    no_cfunc_wrapper no_rewrites _nrt writable_args""".split()


class Manner(NamedTuple):
    """What the options say about one function, which holds wherever it is called."""

    signatures: str | None = None
    locals: tuple[tuple[str, str], ...] = ()
    divides_as_numpy: bool = False
    trusts_prange: bool = False


def prange(*bounds: int) -> range:
    """A `range` whose iterations do not depend on each other, so that a total over them may be taken in any order."""
    return range(*bounds)


def split(signatures: Any, options: dict[str, Any]) -> tuple[Manner, dict[str, Any]]:
    """The manner, and the options that are the compiler's."""
    own = {name: value for name, value in options.items() if name not in _WITHOUT_EFFECT}
    if own.pop("forceobj", False) or own.pop("target", "cpu") not in ("cpu", "parallel"):
        raise named(
            "NotImplementedError", "every function is compiled, and for the CPU; leave out `forceobj` and `target`"
        )
    if (model := own.pop("error_model", "python")) not in ("python", "numpy"):
        raise named("ValueError", f"`error_model` must be 'python' or 'numpy', not {model!r}")
    if (flags := own.pop("fastmath", False)) and (
        not isinstance(flags, set | frozenset) or flags & {"contract", "fast"}
    ):
        own.setdefault("contract", True)
    typed = ((name, _signatures.scalar_dtype(kind)) for name, kind in (own.pop("locals", None) or {}).items())
    named_types, is_parallel = tuple((name, kind) for name, kind in typed if kind), bool(own.pop("parallel", False))
    return Manner(_signatures.as_text(signatures), named_types, model == "numpy", is_parallel), own


def is_numbas(value: Any, *classes: str) -> bool:
    return any(kind.__name__ in classes and kind.__module__.startswith("numba.") for kind in type(value).__mro__)


def of_dispatcher(dispatcher: Any) -> Manner:
    given = None if dispatcher._can_compile else list(dispatcher.nopython_signatures)
    options = {name: value for name, value in dispatcher.targetoptions.items() if name in ("error_model", "parallel")}
    return split(given, options | {"locals": dispatcher.locals})[0]

"""The steps of the compiler's prelude that Python takes, by these names. All but `raise_` run while compiling."""

import collections
from typing import Any, NoReturn

import numpy as np

from ._errors import named
from ._signatures import choose_gufunc_loop as choose_gufunc_loop
from ._signatures import choose_loop as choose_loop
from ._signatures import choose_signature as choose_signature

_Flags = collections.namedtuple("_Flags", "c_contiguous f_contiguous contiguous")
_MOST_KEYS = 64


def find(path: str) -> Any:
    """Stands for looking up a path, which `_questions` does."""


def layout(container: Any) -> Any:
    """Stands for finding the types of a container's items, which the native part does."""


def keys(table: Any) -> tuple[Any, ...] | None:
    """Those of a dict or a set, if they are worth a kernel of their own."""
    return tuple(table) if len(table) <= _MOST_KEYS and all(type(key) in (str, int) for key in table) else None


def record(example: Any) -> Any:
    """An instance of a namedtuple's class."""
    kind = example if isinstance(example, type) else type(example)
    return tuple.__new__(kind, [None] * len(kind._fields))  # type: ignore[attr-defined]


def flags_class() -> type:
    return _Flags


def limit(kind: Any, name: str) -> Any:
    return getattr((np.iinfo if np.issubdtype(kind, np.integer) else np.finfo)(kind), name)


def raise_(kind: Any, message: str) -> NoReturn:
    if isinstance(kind, str):
        raise named(kind, message)
    raise kind(message) if isinstance(kind, type) else kind

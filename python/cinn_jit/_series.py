"""pandas' Series, whose labels a kernel does not see.

Operators and ufuncs on Series with equal indexes give a Series. There is no `+=`, and it is an error where pandas would
not give NumPy's values, as for an integer `//` by 0.
"""

import sys
from typing import Any

import numpy as np

from . import _classes
from ._errors import named


def is_of_numbers(value: Any) -> bool:
    """Whether it is a Series, of no subclass, that keeps its elements in an array of NumPy's."""
    is_series = type(value) is getattr(sys.modules.get("pandas"), "Series", None)
    return is_series and isinstance(value.dtype, np.dtype) and value.dtype.kind in "biufc"


def check_aligned(arrays: list[Any]) -> None:
    indexes = [array.index for array in arrays if _classes.is_instance(array, "pandas", "Series")]
    if not all(indexes[0].equals(index) for index in indexes[1:]):
        raise named(
            "ValueError",
            "these Series have different indexes, which pandas would pair by label, and a kernel by place; "
            "call `a.align(b)` first, or convert them by `.to_numpy()`",
        )


def labelled(elements: Any, sources: list[Any]) -> Any:
    """The Series that pandas' operators make of `sources`, from left to right."""
    first = sources[0]
    series = type(first)(elements, index=first.index, copy=False)
    for source in sources:
        series.__finalize__(source)
    series.name = first.name if all(_is_same(source.name, first.name) for source in sources) else None
    return series


def _is_same(name: Any, other: Any) -> bool:
    """Comparing `pd.NA`, or a tuple with one of NumPy's numbers, gives no bool."""
    return name is other or isinstance(equal := name == other, bool | np.bool_) and bool(equal)

"""Other libraries' arrays as NumPy's, without a copy where their memory allows."""

import numbers
import sys
from typing import Any

import numpy as np

from ._errors import Error, named

Array = np.ndarray[Any, Any]

_KINDS = "biufc"


def bfloat16() -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise named("TypeError", "NumPy has no bfloat16 of its own; install `ml_dtypes`") from None
    return np.dtype(ml_dtypes.bfloat16)


def to_array(value: Any) -> Array | None:
    """`value` as an array that a kernel can read, or `None` if it is no array of any sort."""
    try:
        array = _foreign(value)
    except Error:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise named("TypeError", f"cannot read this {type(value).__name__} as an array: {error}") from error
    return None if array is None else _regular(array)


def of_sequence(items: Any) -> Array:
    """A copy of a list or a tuple."""
    try:
        array = np.array(_unmasked(items))
    except Error:
        raise
    except (RecursionError, ValueError) as error:
        raise named("ValueError", f"cannot make an array of this {type(items).__name__}: {error}") from error
    return _regular(_as_copy(array))


def holds_numbers(items: Any) -> bool:
    """Whether a list starts with a number, however deep, and so stands for an array."""
    for _ in range(64):
        if not isinstance(items, list | tuple):
            break
        items = items[0] if items else 0
    return isinstance(items, numbers.Number | np.generic)


def to_target(out: Any, dtype: np.dtype[Any], shape: tuple[int, ...], casting: Any) -> Array:
    """The memory of `out`, once it is known to take a result. Without a rule for `casting`, it must fit as it is."""
    target = _foreign(out)
    if target is None or not np.shares_memory(target, _foreign(out)) and target.size:
        raise named("TypeError", f"`out` must be an array whose own memory can be written, not {type(out).__name__}")
    if not target.flags.writeable:
        raise named("ValueError", "`out` is read-only")
    if not np.can_cast(dtype, target.dtype, casting or "equiv"):
        rule = f" by the rule '{casting}'" if casting else ""
        raise named("TypeError", f"cannot cast the result from {dtype} to the {target.dtype} of `out`{rule}")
    trailing = zip(reversed(shape), reversed(target.shape))
    stretches = len(shape) <= target.ndim and all(size in (1, room) for size, room in trailing)
    if shape != target.shape and not (casting and stretches):
        raise named("ValueError", f"the result has the shape {shape}, but `out` has {target.shape}")
    return target


def _foreign(value: Any) -> Array | None:
    if isinstance(value, np.ndarray | np.generic):
        return _of_numpy(value)
    if hasattr(type(value), "columns"):
        return None  # A table, whose columns are its items.
    if _is_instance(value, "pandas", "Series", "Index"):
        return _of_pandas(value)
    if hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__"):
        return _of_arrow(value)
    if _is_instance(value, "torch", "Tensor") and value.dtype is sys.modules["torch"].bfloat16:
        return np.from_dlpack(value.view(sys.modules["torch"].int16)).view(bfloat16())
    if hasattr(value, "__array__") and not _is_instance(value, "torch", "Tensor"):
        return _of_numpy(np.asanyarray(value))
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    if hasattr(value, "__array_interface__"):
        return np.asarray(value)
    try:
        return np.asarray(memoryview(value))
    except TypeError:
        return None


def _is_instance(value: Any, module: str, *names: str) -> bool:
    """Never imports: a module that has not been imported has no instances."""
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


def _of_numpy(value: Any) -> Array:
    kind = type(value)
    if _is_instance(value, "numpy.ma", "MaskedArray"):
        if np.ma.is_masked(value):
            raise _missing("masked elements", "`x.filled(value)`")
    elif isinstance(value, np.ndarray) and (
        isinstance(value, np.matrix) or kind.__array_ufunc__ is not np.ndarray.__array_ufunc__
    ):
        raise named("TypeError", f"a {kind.__name__} has arithmetic of its own; pass `np.asarray(x)` to do without it")
    return np.asarray(value)


def _of_pandas(column: Any) -> Array:
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column)
    if _is_instance(column.dtype, "pandas", "ArrowDtype"):
        return _of_arrow(column.array.__arrow_array__())
    if column.hasnans:
        raise _missing("missing values", "`x.fillna(value)`")
    return np.asarray(column.to_numpy(getattr(column.dtype, "numpy_dtype", None)))


def _of_arrow(column: Any) -> Array:
    if not hasattr(column, "null_count") or not hasattr(column, "__array__"):
        import pyarrow

        column = pyarrow.array(column) if hasattr(column, "__arrow_c_array__") else pyarrow.chunked_array(column)
    if column.null_count() if callable(column.null_count) else column.null_count:
        raise _missing("nulls", "`x.fill_null(value)`")
    return _as_copy(np.asarray(column.chunk(0) if getattr(column, "num_chunks", 0) == 1 else column))


def _missing(what: str, cure: str) -> Error:
    return named("ValueError", f"this array has {what}, which a kernel would take for numbers; pass {cure}")


def _unmasked(items: Any) -> Any:
    if set(map(type, items)) <= {bool, int, float, complex}:
        return items

    def plain(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return _unmasked(item)
        array = _foreign(item)
        return item if array is None else array

    return [plain(item) for item in items]


def _regular(array: Array) -> Array:
    dtype = array.dtype
    is_long = dtype.type in (np.longdouble, np.clongdouble)
    if is_long or dtype.kind not in _KINDS and dtype.name != "bfloat16":
        raise named("TypeError", f"a kernel cannot compute with the dtype {dtype}")
    is_whole = all(size < 2 or stride % dtype.itemsize == 0 for size, stride in zip(array.shape, array.strides))
    if dtype.isnative and array.flags.aligned and is_whole:
        return array
    return _as_copy(array.astype(dtype.newbyteorder("="), order="K"))


def _as_copy(array: Array) -> Array:
    """Read-only, since writing to it would not reach what it was made from."""
    view = array.view()
    view.flags.writeable = False
    return view

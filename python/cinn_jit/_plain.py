"""Other libraries' arrays as plain ones, for `evaluate` and kernel text. One that means more than that is refused."""

import sys
from typing import Any

import numpy as np

from . import _classes, _series
from ._errors import Error, named

Array = np.ndarray[Any, Any]


def bfloat16() -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        raise named("TypeError", "NumPy has no bfloat16 of its own; install `ml_dtypes`") from None
    return np.dtype(ml_dtypes.bfloat16)


def elements(value: Any) -> Array:
    """They can be written only where that is how the object itself would change them."""
    if type(value) in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        return np.asarray(value)
    if isinstance(value, list | tuple | range):
        return read_only(np.array(_items(value)))
    _refuse_labels(value)
    if isinstance(value, np.ndarray):
        if _classes.has_own_operators(type(value), np.ndarray):
            raise _refusal(value, "arithmetic of its own")
        return np.asarray(value)
    if _classes.is_instance(value, "pandas", "Series"):
        return np.asarray(value) if isinstance(value.dtype, np.dtype) else _of_pandas(value.array)
    if _classes.is_instance(value, "pandas", "Index"):
        return read_only(np.asarray(value)) if isinstance(value.dtype, np.dtype) else _of_pandas(value.array)
    if _classes.is_instance(value, "pandas.api.extensions", "ExtensionArray"):
        return _of_pandas(value)
    if _classes.is_instance(value, "torch", "Tensor"):
        return _of_torch(value)
    if _classes.is_instance(value, "polars", "Series"):
        return _of_polars(value)
    if hasattr(value, "__arrow_c_array__") or hasattr(value, "__arrow_c_stream__"):
        return _of_arrow(value)
    if hasattr(value, "__array__") or hasattr(value, "__array_interface__"):
        return elements(np.asanyarray(value))
    if hasattr(value, "__dlpack__"):
        return np.from_dlpack(value)
    return np.asarray(memoryview(value))


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _items(items: Any) -> Any:
    if set(map(type, items)) <= {bool, int, float, complex}:
        return items

    _series.check_aligned(items)

    def plain(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return _items(item)
        return elements(item) if _classes.is_array(item) else item

    return [plain(item) for item in items]


def _refuse_labels(value: Any) -> None:
    def own(name: str) -> Any:
        """A table's columns and a Series' labels are attributes too, but not of their class."""
        return getattr(value, name) if hasattr(type(value), name) or name in getattr(value, "__dict__", ()) else None

    if _classes.is_instance(value, "numpy.ma", "MaskedArray"):
        raise _missing("a mask", "`x.filled(value)`")
    if hasattr(type(value), "__dask_graph__") and hasattr(value, "_meta"):
        _refuse_labels(value._meta)  # An empty example of its blocks.
    if hasattr(type(value), "columns"):
        raise _refusal(value, "columns")
    if own("units") is not None or own("unit") is not None:
        raise _refusal(value, "units")
    if _classes.is_instance(value, "torch", "Tensor"):
        names = getattr(value, "names", ())
    else:
        names = own("dims")
    if isinstance(names, tuple) and any(name is not None for name in names):
        raise _refusal(value, "named dimensions")


def _of_pandas(column: Any) -> Array:
    """An extension array's memory may be shared with other columns, which pandas would copy before it writes."""
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _of_arrow(column.__arrow_array__())
    if not _classes.is_instance(column, "pandas.arrays", "NumpyExtensionArray", "SparseArray") and column.isna().any():
        raise _missing("missing values", "`x.fillna(value)`")
    if hasattr(column.dtype, "units"):
        raise _refusal(column, "units")
    return read_only(np.asarray(column.to_numpy(getattr(column.dtype, "numpy_dtype", None))))


def _of_torch(tensor: Any) -> Array:
    """`numpy` refuses what is not in its memory as it seems, where DLPack would not."""
    torch = sys.modules["torch"]
    if tensor.dtype is torch.bfloat16 and not tensor.requires_grad and not tensor.is_neg():
        return np.asarray(tensor.view(torch.int16).numpy()).view(bfloat16())
    return np.asarray(tensor.numpy())


def _of_polars(column: Any) -> Array:
    inner = column
    while not inner.null_count() and hasattr(inner.dtype, "inner") and len(inner):
        inner = inner.explode()
    if inner.null_count():
        raise _missing("nulls", "`x.fill_null(value)`")
    if hasattr(inner.dtype, "fields"):
        raise _refusal(column, "columns")
    return read_only(column.to_numpy())


def _of_arrow(column: Any) -> Array:
    import pyarrow

    if not isinstance(column, pyarrow.Array | pyarrow.ChunkedArray):
        column = pyarrow.array(column) if hasattr(column, "__arrow_c_array__") else pyarrow.chunked_array(column)
    # `null_count` sees neither a dictionary's values nor those of runs.
    while pyarrow.types.is_dictionary(column.type) or pyarrow.types.is_run_end_encoded(column.type):
        import pyarrow.compute

        is_dictionary = pyarrow.types.is_dictionary(column.type)
        column = column.cast(column.type.value_type) if is_dictionary else pyarrow.compute.run_end_decode(column)
    if column.null_count:
        raise _missing("nulls", "`x.fill_null(value)`")
    if not pyarrow.types.is_primitive(column.type):
        raise named("TypeError", f"a kernel cannot compute with Arrow's dtype {column.type}")
    return read_only(np.asarray(column.chunk(0) if getattr(column, "num_chunks", 0) == 1 else column))


def _missing(what: str, cure: str) -> Error:
    return named("ValueError", f"this array has {what}, which a kernel would take for numbers; pass {cure}")


def _refusal(value: Any, what: str) -> Error:
    cure = "pass `np.asarray(x)` to do without"
    return named("TypeError", f"this {type(value).__name__} has {what}, which a kernel would drop; {cure}")

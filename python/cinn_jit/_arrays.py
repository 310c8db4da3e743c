"""Getting an array that a kernel can read or write, without a copy where the memory allows."""

from typing import Any

import numpy as np

from . import _classes, _plain
from ._errors import Error, built_in_name, named
from ._plain import Array


def convert(value: Any, way: str, dtype: np.dtype[Any] | None = None) -> Array:
    """What NumPy's function or the object's method of this name gives, or the `plain` elements of `value`."""
    return regular(_converted(value, way, () if dtype is None else (dtype,)))


def regular(array: Array) -> Array:
    """`array`, or a copy if its elements are byte-swapped, unaligned, or no whole number of elements apart."""
    dtype = array.dtype
    is_whole = all(size < 2 or stride % (dtype.itemsize or 1) == 0 for size, stride in zip(array.shape, array.strides))
    if dtype.isnative and array.flags.aligned and is_whole:
        return array
    return _plain.read_only(array.astype(dtype.newbyteorder("="), order="K"))


def to_target(out: Any, dtype: np.dtype[Any], shape: tuple[int, ...], casting: Any) -> Array:
    """The memory of `out`, once it is known to take a result. Without a rule for `casting`, it must fit as it is."""
    target = _converted(out, "plain", ())
    if target.size and not np.may_share_memory(target, _converted(out, "plain", ())):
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


def _converted(value: Any, way: str, arguments: tuple[Any, ...]) -> Array:
    try:
        # A sharded model frees its tensors' storage, and even `numpy` then gives whatever new memory holds.
        if _classes.is_instance(value, "torch", "Tensor") and value.numel() and not value.data_ptr():
            raise ValueError("it has no storage")
        if way == "plain":
            return _plain.elements(value)
        array = getattr(np, way)(value, *arguments) if hasattr(np, way) else getattr(value, way)(*arguments)
    except Error:
        raise
    except Exception as error:
        raise named(built_in_name(error), f"cannot read this {type(value).__name__} as an array: {error}") from error
    if type(array) is not np.ndarray:
        raise named("TypeError", f"`{way}` gives a {type(array).__name__} here; write `np.asarray(...)` instead")
    return array

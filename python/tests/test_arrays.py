import array
import tracemalloc

import cinn_jit
import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

total = cinn_jit.jit(lambda x: x.astype(np.float64).sum())
twice = cinn_jit.jit(lambda x: x + x)
COUNT = 1 << 18


class Tensor:
    """Has nothing but DLPack."""

    def __init__(self, data):
        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, data.__dlpack_device__


@pytest.mark.parametrize(
    "make",
    [
        lambda x: np.repeat(x, 2)[::-2],
        lambda x: x.astype(ml_dtypes.bfloat16),
        lambda x: np.broadcast_to(1.0, x.shape),
        pd.Series,
        lambda x: pd.Series(x, dtype="float64[pyarrow]"),
        pa.array,
        lambda x: pa.chunked_array([x]),
        Tensor,
        lambda x: array.array("d", x),
        memoryview,
    ],
)
def test_read_without_a_copy(make):
    data = make(np.ones(COUNT))
    total(data)
    tracemalloc.start()
    try:
        assert total(data) == COUNT
        assert tracemalloc.get_traced_memory()[1] < COUNT
    finally:
        tracemalloc.stop()


def test_copied():
    packed = np.zeros(3, [("tag", "u1"), ("value", "f8")])
    packed["value"] = 1, 2, 3
    swapped = np.array([1, 2, 3], ">i4")
    for data in (
        packed["value"],
        swapped,
        [1, 2, 3],
        pa.chunked_array([[1], [2, 3]]),
        pd.Series([1, 2, 3], dtype="Int8"),
    ):
        assert_array_equal(twice(data), [2, 4, 6])


@pytest.mark.parametrize(
    "data",
    [
        np.ma.array([1, 2], mask=[0, 1]),
        [[1, 2], np.ma.array([1, 2], mask=[0, 1])],
        pa.array([1, None]),
        pa.chunked_array([[1.0], [None]], pa.float64()),
        pd.Series([1, None], dtype="Int64"),
    ],
)
def test_missing_values_are_refused(data):
    with pytest.raises(ValueError, match="would take for numbers"):
        twice(data)


@pytest.mark.parametrize("data", [np.array(["a"]), np.array([None]), np.ones(1, np.longdouble), np.ones(1, "M8[s]")])
def test_other_dtypes_are_refused(data):
    with pytest.raises(TypeError, match="dtype"):
        twice(data)


@pytest.mark.parametrize("dtype", [*"?bBhHiIlLqQefd", ml_dtypes.bfloat16])
def test_every_dtype(dtype):
    x = np.ones(3, dtype)
    assert_array_equal(twice(x), x + x, strict=True)
    assert isinstance(twice(x[0]), np.generic) and twice(x[0]).dtype == x.dtype


@pytest.mark.parametrize(
    "function", [lambda x: x * 2, lambda x: x.T + 1, lambda x: x.sum(axis=1), lambda x: x + x[0], lambda x: x.copy()]
)
def test_results_keep_the_memory_order(function):
    for order in (0, 1, 2), (2, 1, 0), (1, 2, 0):
        x = np.ones((2, 3, 4)).transpose(order)
        assert cinn_jit.jit(function)(x).strides == function(x).strides

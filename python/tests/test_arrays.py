import array
import tracemalloc

import cinn_jit
import dask.array
import ml_dtypes
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pyarrow.compute
import pytest
import xarray
from cinn_jit import evaluate, jit
from numpy.testing import assert_array_equal

twice = jit(lambda x: x + x)
COUNT = 1 << 18


class Tensor:
    """Has nothing but DLPack."""

    def __init__(self, data):
        self.__dlpack__, self.__dlpack_device__ = data.__dlpack__, data.__dlpack_device__


class Dataset:
    """Gives a copy of its elements, as a file's does."""

    def __init__(self, stored):
        self.stored = stored

    def __array__(self, dtype=None, copy=None):
        return self.stored.copy()[:]


class Weighted(np.ndarray):
    def mean(self):
        return 42.0


class Reversed(np.ndarray):
    def __add__(self, other):
        return np.subtract(self, other)


def torch_tensor(x):
    return pytest.importorskip("torch").from_numpy(x)


SHARING = [
    lambda x: x.view(Weighted),
    pd.Series,
    pd.Index,
    lambda x: pd.Series(x, dtype="float64[pyarrow]"),
    pa.array,
    lambda x: pa.chunked_array([x]),
    pl.Series,
    torch_tensor,
    lambda x: array.array("d", x),
    memoryview,
]
LABELLED = [np.ma.array, xarray.DataArray, lambda x: pint.Quantity(x, "m"), lambda x: x.view(Reversed), pd.DataFrame]
COPYING = [dask.array.from_array, Dataset, pd.array, pd.Categorical]


def assert_no_copy(total, data):
    total(data)
    tracemalloc.start()
    try:
        assert total(data) == COUNT
        assert tracemalloc.get_traced_memory()[1] < COUNT
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "make",
    [lambda x: np.repeat(x, 2)[::-2], lambda x: x.astype(ml_dtypes.bfloat16), lambda x: np.broadcast_to(1.0, x.shape)]
    + SHARING,
)
def test_read_without_a_copy(make):
    data = make(np.ones(COUNT))
    assert_no_copy(jit(lambda x: np.asarray(x).astype(np.float64).sum()), data)
    assert_no_copy(lambda x: evaluate("sum(f64(x))"), data)


def test_dlpack():
    assert_no_copy(jit(lambda x: np.from_dlpack(x).sum()), Tensor(np.ones(COUNT)))
    assert_no_copy(lambda x: evaluate("sum(x)"), Tensor(np.ones(COUNT)))


def test_a_memmap_is_an_array(tmp_path):
    def bump(x):
        x += x.max() + 1
        return x

    mapped = np.memmap(tmp_path / "data", np.int32, "w+", shape=3)
    assert jit(bump)(mapped) is mapped
    assert_array_equal(np.fromfile(tmp_path / "data", np.int32), [1, 1, 1])


def fill(x):
    x[:2] = 7


@pytest.mark.filterwarnings("ignore:The unit of the quantity is stripped")
@pytest.mark.parametrize("make", [make for make in SHARING + LABELLED + COPYING if make is not pd.Series])
def test_other_arrays_are_opaque(make, refuses):
    data = make(np.arange(3.0))
    for use in (lambda x: x + 1, lambda x: x.mean(), lambda x: np.sqrt(x), lambda x: np.sum(x), lambda x: x[0], fill):
        refuses(TypeError, "np.asarray", use, data)
    assert jit(lambda x: x)(data) is data
    for use in (
        lambda x: np.asarray(x) + 1,
        lambda x: np.array(x, np.float32),
        lambda x: np.zeros(x.shape),
        lambda x: np.zeros(len(x)),
        lambda x: x.to_numpy() * 2,
        lambda x: x.numpy() * 2,
        lambda x: np.asarray(x.values),
    ):
        try:
            wanted = use(data)
        except (AttributeError, TypeError):
            refuses(Exception, "", use, data)
            continue
        if type(wanted) is np.ndarray and wanted.dtype != object:
            assert_array_equal(jit(use)(data), wanted, strict=True)


@pytest.mark.parametrize("make", SHARING + COPYING)
def test_text_reads_them_as_plain_arrays(make):
    x = make(np.arange(3.0))
    assert_array_equal(evaluate("x * std(x) + len(x)"), np.arange(3.0) * np.std([0, 1, 2]) + 3, strict=True)
    assert cinn_jit.compile("def k(x: f64[n]): return x[1:].sum()")(x) == 3
    assert_array_equal(cinn_jit.compile("def k(x):\n for _ in range(len(x)): x = x + x\n return x")(x), [0, 8, 16])
    for text in ("x.std()", "x[0]", "(x + 1).std()", "sqrt(x)[1:]", "cumsum(x).std()"):
        with pytest.raises(TypeError, match="asarray"):
            evaluate(text)
        with pytest.raises(TypeError, match="asarray"):
            cinn_jit.compile(f"def k(x): return {text}")(x)


@pytest.mark.parametrize(
    "make", LABELLED + [np.asmatrix, lambda x: [x, np.ma.array(x)], lambda x: dask.array.ma.masked_array(x)]
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_text_refuses_what_means_more(make):
    x = make(np.arange(3.0))
    with pytest.raises(cinn_jit.Error, match="which a kernel would"):
        evaluate("x + 1")
    with pytest.raises(cinn_jit.Error, match="which a kernel would"):
        evaluate("1", out=x)


def test_copied():
    packed = np.zeros(3, [("tag", "u1"), ("value", "f8")])
    packed["value"] = 1, 2, 3
    for x in (packed["value"], np.array([1, 2, 3], ">i4")):
        assert_array_equal(twice(x), [2, 4, 6])
    for x in (
        [1, 2, 3],
        range(1, 4),
        pa.chunked_array([[1], [2, 3]]),
        pa.array([1, 2, 3]).dictionary_encode(),
        pa.compute.run_end_encode(pa.array([1, 2, 3])),
        pd.Series([1, 2, 3], dtype="Int8"),
    ):
        assert_array_equal(evaluate("x + x", {"x": x}), [2, 4, 6])


@pytest.mark.parametrize(
    "x",
    [
        np.ma.array([1, 2], mask=[0, 1]),
        [[1, 2], np.ma.array([1, 2], mask=[0, 1])],
        pa.array([1, None]),
        pa.chunked_array([[1.0], [None]], pa.float64()),
        pa.DictionaryArray.from_arrays([0, 1], [1.0, None]),
        pa.compute.run_end_encode(pa.array([1.0, None])),
        pl.Series([1.0, None]),
        pl.Series([[1.0, None]], dtype=pl.Array(pl.Float64, 2)),
        pd.Series([1, None], dtype="Int64"),
        pd.Index([1, None], dtype="Int64"),
        pd.array([1.0, None]),
        pd.array([1.0, None], "float64[pyarrow]"),
        pd.Categorical([1.0, None]),
    ],
)
def test_missing_values_are_refused(x):
    with pytest.raises(ValueError, match="would take for numbers"):
        evaluate("x + x")


@pytest.mark.parametrize("make", COPYING + [pd.Index, pl.Series, pa.array, lambda x: pd.Series(x, dtype="Float64")])
def test_a_write_is_never_lost_and_never_gets_past_copy_on_write(make):
    x = make(np.zeros(3))
    with pytest.raises(cinn_jit.Error):
        evaluate("7.0", out=x)
    with pytest.raises(ValueError, match="read-only"):
        cinn_jit.compile("def k(x: f64[n]): x[:2] = 7")(x)
    assert not np.asarray(x).any()


def test_a_write_to_a_conversion_needs_the_objects_own_memory(refuses):
    shared = array.array("d", [0, 0, 0])
    jit(lambda x: fill(np.asarray(x)))(shared)
    assert list(shared) == [7, 7, 0]
    assert evaluate("1.0", out=shared) is shared and list(shared) == [1, 1, 1]
    refuses(ValueError, "copied", lambda x: fill(np.asarray(x)), Dataset(np.zeros(3)))


def test_a_tensor_that_is_not_what_its_memory_says():
    torch = pytest.importorskip("torch")
    negated, zeros = torch.tensor([1j]).conj().imag, torch._efficientzerotensor(3)
    freed = torch.ones(100)
    freed.untyped_storage().resize_(0)
    for x in (negated, zeros, freed, torch.ones(3, device="meta"), torch.ones(3, requires_grad=True)):
        for read in (lambda x: evaluate("x + 0"), jit(lambda x: x.numpy() + 0), jit(lambda x: np.asarray(x) + 0)):
            with pytest.raises(cinn_jit.Error, match="cannot read"):
                read(x)
    assert evaluate("sum(x)", {"x": torch.ones(3, dtype=torch.bfloat16)}) == 3


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, ml_dtypes.complex32])
def test_the_dtypes_of_other_packages_are_refused(dtype, refuses):
    x = np.ones(2, dtype)
    for value in (x, x[0], Dataset(x), [x[0]] * 40):
        refuses(TypeError, "dtype", lambda x: np.asarray(x) + 1, value)
        with pytest.raises(TypeError, match="dtype"):
            evaluate("value + 1")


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

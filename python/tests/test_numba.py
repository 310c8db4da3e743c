"""Numba's decorators and options, ours and its own."""

import math
import pickle

import cinn_jit
import numba
import numpy as np
import pytest
from cinn_jit import guvectorize, jit, njit, prange, vectorize
from numpy.testing import assert_allclose, assert_array_equal

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0])
M = np.arange(12.0).reshape(3, 4) - 4


def total(x, start):
    for i in prange(len(x)):
        start += x[i]
    return start


@pytest.mark.parametrize(
    "signature",
    [
        "float32(float64[:], float64)",
        "f4(f8[::1], f8)",
        ["int64(int64[:], int64)", "float32(float64[:], float64)"],
        numba.float32(numba.float64[:], numba.float64),
    ],
)
def test_signatures(signature):
    typed = njit(signature, cache=True, nogil=True, inline="always", boundscheck=False, parallel=True)(total)
    assert repr(typed(X, 1)) == repr(np.float32(19.5)) == repr(jit(lambda x: typed(x, start=1))(X))
    assert typed.py_func(X, 1) == 19.5
    assert pickle.loads(pickle.dumps(typed))(X, 1).dtype == np.float32
    with pytest.raises(TypeError, match=r"signatures takes \(float64\[:, :\], int\)"):
        typed(M, 1)


def test_a_signature_converts_numbers_and_wraps_nothing():
    assert njit("(int32, float64)")(lambda n, x: (n * n, x))(2**20, 3) == (2**40, 3.0)
    assert njit((numba.int64,))(lambda n: n)(2.5) == 2


def test_a_typed_function_may_call_itself():
    @njit("float64(int64)")
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    assert repr(factorial(5)) == "120.0"


def test_options():
    def ratio(a, b):
        count = 250
        count += 10
        return a / b, count

    assert njit(error_model="numpy", fastmath=True)(ratio)(1.0, 0) == (np.inf, 260)
    assert njit(locals={"count": numba.uint8})(ratio)(1, 2) == (0.5, 4)
    with pytest.raises(ZeroDivisionError):
        njit(ratio)(1.0, 0)
    with pytest.raises(IndexError):
        njit(boundscheck=False, fastmath=True, error_model="numpy")(lambda x, i: x[i])(X, 6)
    for options in {"fastmaths": True}, {"error_model": "c"}, {"forceobj": True}, {"target": "cuda"}:
        with pytest.raises(cinn_jit.Error):
            njit(**options)(ratio)


@numba.njit(error_model="numpy")
def their_inverse(x):
    return 1 / float(x)


@numba.vectorize
def their_step(x):
    return 1 if x > 0 else 0


@numba.guvectorize("(n)->()")
def their_sum(row, out):
    out[0] = row.sum()


def test_helpers_under_numbas_own_decorators():
    @njit
    def f(x):
        found, table, sums = numba.typed.List(), numba.typed.Dict.empty(numba.int64, numba.float64), np.empty(2)
        for i in numba.prange(len(x)):
            found.append(numba.float32(their_inverse(x[i] - 4)))
            table[i] = x[i]
        their_sum(x.reshape(2, 3), sums)
        return found, table[1], their_step(x), sums

    found, second, steps, sums = f(X)
    assert found[:3] == [-1, np.float32(-0.2), np.inf] and second == -1
    assert_array_equal(steps, X > 0)
    assert_array_equal(sums, [6, 12.5])
    assert not their_inverse.signatures


def test_numbas_typed_containers_as_arguments():
    items = numba.typed.List([1.0, 2.0])
    njit(lambda items: items.append(sum(items)))(items)
    assert list(items) == [1, 2, 3]


def relative(a, b):
    if a == b:
        return 0
    return abs(a - b) / max(abs(a), abs(b))


def steps_to_one(n):
    steps = 0
    while n > 1:
        n, steps = n // 2 if n % 2 == 0 else 3 * n + 1, steps + 1
    return steps


@pytest.mark.parametrize("signatures", [None, ["float32(float32, float32)", "float64(float64, float64)"]])
def test_vectorize(signatures):
    ufunc, wanted = vectorize(signatures)(relative), np.vectorize(relative, "d")
    assert_array_equal(ufunc(M, M[0]), wanted(M, M[0]))
    assert_array_equal(ufunc(M[:, :1], [1, 2]), wanted(M[:, :1], [1, 2]))
    assert repr(ufunc(1.0, 2.0)) == "np.float64(0.5)"
    out = np.full(6, 7.0)
    assert ufunc(X, 4, out=out, where=X > 0) is out
    assert_array_equal(out, np.where(X > 0, wanted(X, 4), 7))
    assert_array_equal(pickle.loads(pickle.dumps(ufunc))(X, 4), wanted(X, 4))
    assert_array_equal(ufunc.outer(X, X), wanted(X[:, None], X))


def test_the_loop_of_a_ufunc_is_numpys_choice():
    ufunc = vectorize(["int32(int32, int32)", "float32(float32, float32)", "float64(float64, float64)"])(
        lambda a, b: a + b
    )
    assert [ufunc(np.ones(1, own), 1).dtype for own in ("i2", "f4", "i8")] == ["i4", "f4", "f8"]
    with pytest.raises(TypeError, match="safe cast"):
        ufunc(X * 1j, 1)


def test_reduce_and_accumulate():
    larger, add = vectorize(lambda a, b: a if a > b else b), vectorize(identity=0)(lambda a, b: a + b)
    assert_array_equal(larger.reduce(M, 1, keepdims=True), M.max(1, keepdims=True))
    assert_array_equal(larger.accumulate(X), np.maximum.accumulate(X))
    assert add.reduce(M, None) == M.sum() and add.reduce(X[:0]) == 0
    assert_array_equal(jit(lambda m: larger.reduce(m) + 1)(M), M.max(0) + 1)
    with pytest.raises(ValueError, match="identity"):
        larger.reduce(X[:0])


def test_a_function_with_a_loop_or_an_error():
    assert vectorize(steps_to_one)(np.array([[1, 6, 27]])).tolist() == [[0, 8, 111]]
    root = vectorize(lambda x: math.sqrt(x) if x > -2 else math.log(x))
    assert_array_equal(root(abs(X)), np.sqrt(abs(X)))
    with pytest.raises(ValueError, match="domain"):
        root(X)


@pytest.mark.parametrize("make", [vectorize, lambda f: np.vectorize(f, [float])])
def test_it_fuses(make):
    leaky = make(lambda x, slope: x if x > 0 else x * slope)
    function = jit(lambda x: (leaky(x * 2 + 1, 0.5) ** 2).sum())
    assert function(X) == function.py_func(X)
    text = function.explain(X)
    assert text.count("group ") == 1 and "go to" not in function.emit("graph", X), text


def test_numpys_vectorize(behaves_as_python):
    known = np.vectorize(relative)
    behaves_as_python(lambda a, b: known(a, b=b), [(X, 3), (X, 4), (X.astype("f4"), 1), (X[:0], 1), (1, 2)])
    behaves_as_python(lambda n: np.vectorize(steps_to_one)(n), [(np.array([6, 27], "i1"),)])
    behaves_as_python(lambda x: np.vectorize(lambda v: 1 / v, "d")(x), [(X,), (X - 4,)])


def moving_mean(row, width, out):
    for i in range(len(row)):
        out[i] = row[max(i - width + 1, 0) : i + 1].mean()


def test_guvectorize():
    def wanted(row, width):
        moving_mean(row, width, out := np.empty(len(row)))
        return out

    gufunc = guvectorize(["void(float64[:], int64, float64[:])"], "(n),()->(n)")(moving_mean)
    assert_allclose(gufunc(M, 2), [wanted(row, 2) for row in M])
    assert_allclose(gufunc(X.astype(int), [1, 3]), [wanted(X.astype(int), width) for width in (1, 3)])
    assert_allclose(gufunc(M, 2, axis=0).T, [wanted(column, 2) for column in M.T])
    assert_allclose(jit(lambda m: gufunc(m, 2) + 1)(M), gufunc(M, 2) + 1)
    out = np.empty(6)
    assert guvectorize("(n),()->(n)")(moving_mean)(X, 2, out) is out
    assert_allclose(out, wanted(X, 2))


def test_guvectorize_with_scalars():
    @guvectorize([(numba.float64[:], numba.float64[:], numba.float64[:], numba.float64[:])], "(n),(n),()->()")
    def dot(a, b, scale, out):
        out[0] = (a * b).sum() * scale[0]

    assert_array_equal(dot(M, M[0], 2), M @ M[0] * 2)
    assert repr(dot(X, X, 1)) == repr(X @ X)
    with pytest.raises(ValueError, match="core dimensions"):
        dot(M, X, 1)

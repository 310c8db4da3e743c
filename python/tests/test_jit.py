import dataclasses
import functools
import importlib
import math as m
from collections import namedtuple

import cinn_jit
import numpy as xp
import pytest
from cinn_jit import check, jit
from numpy import float32, sqrt
from numpy.testing import assert_array_equal
from scipy.special import erf

GAIN = 2.0
TABLE = xp.array([1.0, 2.0, 3.0])
X = xp.array([[1.0, -2.0, 3.0], [0.5, 4.0, -6.0]])


def kernels(function):
    return function.explain().count(f"{function.__name__}(")


def squared(x, power=2):
    return x**power


@pytest.mark.filterwarnings("ignore:.*widens")
def test_names_mean_what_they_mean_in_python():
    shift = 0.25

    def f(x, eps: float = 1e-5, *, dtype=float32) -> xp.ndarray:
        total = sum([x, squared(x)]) * max(GAIN, 1) + TABLE + shift
        return (erf(total) / sqrt(abs(x).mean(axis=-1, keepdims=True) + eps) * m.sqrt(len(x))).astype(dtype)

    check(f, X)
    check(f, X.astype(float32), eps=0.5, dtype=xp.float64)


def test_a_rebound_global_is_noticed(monkeypatch):
    @jit
    def f(x):
        return squared(x) * GAIN + TABLE

    assert_array_equal(f(X), X**2 * 2 + TABLE)
    monkeypatch.setitem(globals(), "GAIN", 3.0)
    monkeypatch.setitem(globals(), "TABLE", xp.zeros(3))
    assert_array_equal(f(X), X**2 * 3)
    assert kernels(f) == 1
    monkeypatch.setitem(globals(), "squared", xp.negative)
    assert_array_equal(f(X), -X * 3)


def test_only_needed_values_are_specialised_on():
    @jit
    def total(x, axis, scale):
        return x.sum(axis) * scale

    for rows, scale in [(2, 1.0), (5, 2.5), (1, 0.0)]:
        assert_array_equal(total(xp.ones((rows, 3)), 0, scale), [rows * scale] * 3)
    assert kernels(total) == 1
    assert "specialised on axis = 1\n" in total.explain(X, 1, 1.0)
    assert "axis = None" in total.explain(X, None, 1.0)


def test_objects_methods_and_nested_results():
    Pair = namedtuple("Pair", "weight bias")

    @dataclasses.dataclass
    class Layer:
        pair: Pair
        options: dict

        @jit
        def apply(self, x):
            return [x * self.pair.weight + self.pair[1], (self.options["scale"] * x, None)]

    first, (second, nothing) = Layer(Pair(TABLE, 1), {"scale": 3}).apply(X)
    assert_array_equal(first, X * TABLE + 1)
    assert_array_equal(second, 3 * X)
    assert nothing is None


def test_lambdas_on_one_line():
    double, nested = jit(lambda x: 2 * x), (lambda k: jit(lambda x: x + k))(5)
    assert (double(4), nested(4)) == (8, 9)


def test_a_wrapper_is_what_runs():
    def negated(function):
        @functools.wraps(function)
        def wrapper(x):
            return -function(x)

        return wrapper

    assert jit(negated(jit(squared)))(3) == -9


def test_an_error_shows_the_file_and_line():
    def helper(x):
        return x + xp.ones(4)

    with pytest.raises(ValueError, match=rf"test_jit.py:{helper.__code__.co_firstlineno + 1}:") as caught:
        jit(lambda x: helper(x))(X)
    assert isinstance(caught.value, cinn_jit.Error)
    assert "return x + xp.ones(4)" in str(caught.value)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(axis=2),
        lambda x: x[5],
        lambda x: x.reshape(4),
        lambda x: x & 1,
        lambda x: x.nothing,
        lambda x: x + undefined,  # noqa: F821
        lambda x: x.astype(xp.uint8) + 300,
        lambda x: 1 // (len(x) - 2),
        lambda x, y: x,
    ],
)
def test_failures_are_numpys(function):
    with pytest.raises(Exception) as numpys:
        function(X)
    with pytest.raises(numpys.type) as ours:
        jit(function)(X)
    assert isinstance(ours.value, cinn_jit.Error)


def test_nothing_falls_back():
    with pytest.raises(NotImplementedError):
        jit(lambda x: xp.busday_count(x, x))(X)


def test_missing_or_stale_source(tmp_path, monkeypatch):
    with pytest.raises(cinn_jit.Error, match="no source"):
        jit(eval("lambda x: x"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited.py").write_text("def f(x):\n    return x + 1\n")
    module = importlib.import_module("edited")
    (tmp_path / "edited.py").write_text("def f(x):\n    return x - 1\n")
    with pytest.raises(cinn_jit.Error, match="has changed"):
        jit(module.f)


def test_options_and_warnings():
    assert jit(threads=1, contract=True)(squared)(3.0) == 9
    with pytest.raises(ValueError, match="unknown option"):
        jit(squared, fast=True)
    with pytest.warns(cinn_jit.Warning, match="widens") as warnings:
        jit(lambda x: x / xp.sqrt(len(x)))(X.astype(float32))
    assert warnings[0].filename == __file__


def test_kernels_from_text():
    kernel = cinn_jit.compile("def k(x: f32[n], by: f32): return x * by, sum(x)")
    out = (xp.zeros(2, float32), xp.zeros((), float32))
    assert kernel([1, 2], by=3, out=out) is out
    assert (out[0].tolist(), out[1]) == ([3, 6], 3)
    assert "group 0" in kernel.explain()
    check(kernel, [1, 2], 3)
    with pytest.raises(TypeError, match="must be f32"):
        kernel(xp.ones(2), 1)
    with pytest.raises(ValueError):
        kernel(xp.ones(3, float32), 1, out=out)


def test_check_reports_a_difference_from_numpy():
    with pytest.raises(AssertionError, match="but in NumPy"):
        check(lambda x: x.astype(xp.uint8), xp.array([300.0]))


@pytest.mark.parametrize("code", "lLqQ")
def test_a_dtypes_letter_means_what_it_does_on_this_system(code, behaves):
    behaves(lambda x: x.astype(code), (xp.array([1, 2**33 + 5]),))


def test_long_double_is_refused_by_that_name(refuses):
    refuses(TypeError, "longdouble", lambda x: x + 1, xp.ones(2, xp.longdouble))
    refuses(TypeError, "longdouble", lambda x: x + 1, xp.longdouble(1))

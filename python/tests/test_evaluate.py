import enum
import gc
import threading
import weakref

import cinn_jit
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cinn_jit import evaluate
from numpy.testing import assert_allclose, assert_array_equal

OFFSET = np.array([10.0, 20.0, 30.0])


def test_names_come_from_the_caller():
    a, b, c = np.arange(3.0), 2, np.ones(3)
    assert_allclose(evaluate("a * b + sin(c) + OFFSET"), a * b + np.sin(c) + OFFSET, rtol=1e-15)
    assert_array_equal(evaluate("a + OFFSET", {"a": 1}), 1 + OFFSET)
    assert evaluate(" a + k\n", {"a": 1}, {"a": 5, "k": 2}, optimization="aggressive", truediv=True) == 3
    assert_array_equal(evaluate("sum(sum) + e", {"sum": [1, 2], "e": (1, 2)}), [4, 5])


@pytest.mark.filterwarnings("ignore:.*widens")
@pytest.mark.parametrize("text", ["f * 0.5", "i + f", "u + u", "maximum(i, i)", "f / 3.0", "sum(i)", "f - max(f)"])
def test_answers_are_numpys(text):
    names = {"f": np.float32([1, 2, 7]), "i": np.int32([1, -2, 3]), "u": np.uint8([200, 100, 1])}
    assert_array_equal(evaluate(text, names), eval(text, dict(vars(np)), names), strict=True)


def test_a_called_name_is_looked_up():
    x = np.array([1.0, 4.0])
    own = {"x": x, "scale": lambda x: x / x.max(), "sqrt": lambda x: 0, "cumsum": np.cumprod, "mean": 10, "std": open}
    assert_array_equal(evaluate("scale(x) + sqrt(x)", own), [1.25, 3])
    assert_array_equal(evaluate("cumsum(x) + mean(x) + mean", {}, own), [13.5, 16.5])
    assert_array_equal(evaluate("scale(x) + sqrt(x)", own | {"scale": np.negative}), [0, -2])
    assert_array_equal(evaluate("(lambda t: exp2(t) + x)(x)", own), [3, 20])
    with pytest.raises(NotImplementedError, match="open"):
        evaluate("std(x)", own)
    with pytest.raises(TypeError, match="to_numpy"):
        evaluate("scale(x)", own | {"x": pd.Series(x)})
    for text in ("sum([x, x])", "sum(both)"):
        with pytest.raises(TypeError, match=r"np\.sum"):
            evaluate(text, own | {"both": [x, x]})


@pytest.mark.parametrize(
    "text", ["pow(10, -3)", "pow(k, 2)", "pow(two, -3)", "abs(k)", "abs(n)", "round(k)", "round(k, 2)", "round(n, 1)"]
)
def test_python_numbers_get_pythons_functions(text):
    names = {"x": np.ones(1, np.float32), "k": -2.675, "n": -3, "two": enum.IntEnum("Two", "A B").B}
    assert_array_equal(evaluate(f"x * {text}", names), eval(f"x * {text}", names), strict=True)


def test_a_table_without_a_column_leaves_it_to_the_globals():
    for table in (pl.DataFrame({"a": [1.0, 2, 3]}), np.array([(1.0,), (2,), (3,)], [("a", "f8")])):
        assert_array_equal(evaluate("cumsum(a) + OFFSET", table), [11, 23, 36])


def test_out_is_not_kept_alive():
    a, out = np.arange(3.0), np.zeros(3)
    evaluate("a + 1", {"a": a}, out=out)
    assert cinn_jit.re_evaluate({"a": a + 1}) is out and out[0] == 2
    gone = weakref.ref(out)
    del out
    gc.collect()
    assert gone() is None
    assert_array_equal(cinn_jit.re_evaluate({"a": a}), a + 1)
    evaluate("a + 1", {"a": a}, out=np.zeros(6)[::2])
    with pytest.raises(RuntimeError, match="not kept alive"):
        cinn_jit.re_evaluate({"a": a})


def test_a_dataframe_holds_the_variables():
    frame = pd.DataFrame({"price": [1.0, 2.0], "count": [3, 4], "label": ["a", "b"]})
    assert_array_equal(evaluate("price * count", frame), [3.0, 8.0])
    with pytest.raises(TypeError):
        evaluate("label + 1", frame)


def test_out_is_cast_and_broadcast():
    a, out = np.arange(3.0), np.zeros((2, 3), np.float32)
    assert evaluate("a + 1", out=out) is out
    assert_array_equal(out, [a + 1] * 2)
    evaluate("a[::-1] * 2", out=a)
    assert_array_equal(a, [4, 2, 0])
    for bad, error in [(np.zeros(3, int), TypeError), (np.zeros(2), ValueError), (np.broadcast_to(a, 3), ValueError)]:
        with pytest.raises(error):
            evaluate("a + 1", out=bad)
    with pytest.raises(TypeError):
        evaluate("a + 1", out=out, casting="safe")
    assert_array_equal(evaluate("a + 0.5", out=np.zeros(3, int), casting="unsafe"), [4, 2, 0])


@pytest.mark.parametrize("order", "KCFA")
def test_order(order):
    for a in (np.ones((3, 4)), np.ones((3, 4)).T):
        assert evaluate("a + 1", order=order).strides == np.add(a, 1, order=order).strides


def test_validate_returns_the_error():
    assert cinn_jit.validate("a + 1", {"a": 1}) is None
    assert cinn_jit.re_evaluate({"a": 5}) == 6
    assert isinstance(cinn_jit.validate("missing + 1"), KeyError)
    assert isinstance(cinn_jit.validate("1 +"), SyntaxError)
    assert isinstance(cinn_jit.validate("1", casting="maybe"), ValueError)


def test_each_thread_repeats_its_own_expression():
    a = 1
    assert evaluate("a + 1") == 2
    thread = threading.Thread(target=evaluate, args=("a * 100", {"a": a}))
    thread.start()
    thread.join()
    a = 7
    assert cinn_jit.re_evaluate() == 8


def test_number_of_threads():
    old = cinn_jit.set_num_threads(1)
    try:
        assert cinn_jit.get_num_threads() == 1
        with pytest.raises(ValueError):
            cinn_jit.set_num_threads(0)
    finally:
        assert cinn_jit.set_num_threads(old) == 1

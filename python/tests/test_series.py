"""Under `jit`, a Series gives pandas' answer or an error."""

import itertools
import operator

import cinn_jit
import numpy as np
import pandas as pd
import pytest
from cinn_jit import evaluate, jit
from numpy.testing import assert_array_equal
from pandas.testing import assert_series_equal
from scipy import special

FRAME = pd.DataFrame({"a": [1.0, np.nan, 3], "b": [2.0, 2, 4], "n": [7, -3, 0]}, index=[7, 5, 6])
OPERATORS = {
    operator.add: lambda a, b: a + b,
    operator.sub: lambda a, b: a - b,
    operator.mul: lambda a, b: a * b,
    operator.truediv: lambda a, b: a / b,
    operator.floordiv: lambda a, b: a // b,
    operator.mod: lambda a, b: a % b,
    operator.pow: lambda a, b: a**b,
    operator.and_: lambda a, b: a & b,
    operator.lshift: lambda a, b: a << b,
    operator.lt: lambda a, b: a < b,
    operator.matmul: lambda a, b: a @ b,
    np.hypot: lambda a, b: np.hypot(a, b),
    np.mod: lambda a, b: np.mod(a, b),
}


@pytest.mark.parametrize(
    "function",
    [
        lambda f: np.sqrt(f.a * f.a + f["b"]) - 1,
        lambda f: -abs(f.a) * np.float64(2),
        lambda f: np.arange(3) + f.n // 2 % f.b,
        lambda f: 7 // (f.n + 1),
        lambda f: ~(f.a > 1) & (f.n != 0),
        lambda f: np.maximum(f.a, f.b) + special.erf(f.b),
        lambda f: np.modf(f.a / 2)[0],
        lambda f: f.a - np.nanmean((f.a * f.b).to_numpy()) / len(f.a + 1),
        lambda f: f.a,
    ],
)
def test_operators_and_ufuncs_give_a_series(function):
    frame = FRAME.copy()
    frame.attrs["unit"] = "m"
    found, wanted = jit(function)(frame), function(frame)
    assert_series_equal(found, wanted)
    assert found.attrs == wanted.attrs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("op", OPERATORS)
def test_pandas_answer_or_an_error(op):
    columns = [pd.Series(np.array([0, 1, 3], dtype), [4, 2, 9], name="s") for dtype in "?Bf"]
    others = [
        *columns,
        columns[1] + 1,
        True,
        0,
        2,
        2.5,
        np.int8(2),
        np.int64(2),
        np.float32(2),
        np.float64(2),
        np.ones(3),
        np.ones(1),
        [1, 2, 3],
    ]
    jitted, answers = jit(OPERATORS[op], backend="interp"), 0
    for series, other in itertools.product(columns, others):
        for operands in ((series, other), (other, series)):
            try:
                found = jitted(*operands)
            except cinn_jit.Error:
                continue
            assert_series_equal(found, op(*operands), rtol=1e-3)
            answers += 1
    assert answers == 0 if op in (operator.lshift, operator.matmul) else answers >= 10


def scaled(s):
    s *= 2


def cleared(s):
    s[:] = 0


@pytest.mark.parametrize(
    "function",
    [
        lambda s: s.std(),
        lambda s: (s + 1).sum(),
        lambda s: np.std(s),
        lambda s: np.where(s > 1, s, 0),
        lambda s: s[0],
        lambda s: (s * 2)[:1],
        lambda s: sum(s),
        lambda s: 7 in s,
        lambda s: 1 if s else 2,
        lambda s: np.ones(3)[s > 1],
        lambda s: s + np.ones((3, 3)),
        cleared,
    ],
)
def test_any_other_use_says_what_to_write(function, refuses):
    refuses(TypeError, "to_numpy", function, FRAME.a)


def test_a_series_is_never_changed(refuses):
    def through_values(s):
        (s * 2).values[0] = 1

    refuses(TypeError, "in place", scaled, FRAME.a)
    refuses(TypeError, "", scaled, pd.Series([1, 2], dtype="Int64"))
    refuses(ValueError, "read-only", through_values, FRAME.a)


def test_indexes_are_compared_at_each_call(refuses):
    a, b, other = pd.Series([1.0, 2]), pd.Series([10.0, 20], [0, 1]), pd.Series([10.0, 20], [1, 0])
    for add in (
        jit(lambda a, b: (a * 2 + b).values),
        lambda a, b: evaluate("a * 2 + b"),
        cinn_jit.compile("def k(a: f64[n], b: f64[n]): return a * 2 + b"),
    ):
        assert_array_equal(add(a, b), [12, 24])
        with pytest.raises(ValueError, match="different indexes"):
            add(a, other)
    with pytest.raises(ValueError, match="different indexes"):
        evaluate("x + a + b", {"x": memoryview(np.ones(2)), "a": a, "b": other.astype("Float64")})
    for text in ("doubled(a) + b", "sum(both, axis=0)"):
        with pytest.raises(ValueError, match="different indexes"):
            evaluate(text, {"doubled": lambda s: s * 2, "a": a, "b": other, "both": [a, other]})
    assert [list(s.index) for s in jit(lambda a, b: (a * 2, b * 2))(a, other)] == [[0, 1], [1, 0]]
    assert_array_equal(jit(lambda a, b: a.values + b.values)(a, other), [11, 22])


@pytest.mark.parametrize("names", [("a", "a"), ("a", None), (pd.NA, "a"), (np.int64(1), (1, 2)), (1, np.int64(1))])
def test_a_name_stays_only_if_all_have_it(names):
    a, b = (pd.Series([1.0], name=name) for name in names)
    assert jit(lambda a, b: a + b)(a, b).name == (a + b).name


def test_a_subclass_is_opaque(refuses):
    class Prices(pd.Series):
        pass

    refuses(TypeError, "Prices", lambda s: s + 1, Prices([1.0]))


def test_check_gives_pandas_the_series():
    cinn_jit.check(lambda a, b: np.sqrt(a) + b, FRAME.a, FRAME.b)
    with pytest.raises(TypeError, match="to_numpy"):
        cinn_jit.check(lambda s: s.std(), FRAME.b)

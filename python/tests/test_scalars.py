"""Python's and NumPy's scalars keep their own types, arithmetic and errors."""

import itertools
import math

import cinn_jit
import ml_dtypes
import numpy as np
import pytest
from cinn_jit import jit

pytestmark = pytest.mark.filterwarnings("ignore:.*widens")

INTS = [0, 1, -1, 7, -3, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 1.0, -2.5, 0.5, 2.0**53, 2.0**63, 1e308, math.inf, -math.inf, math.nan]
PYTHONS = [*INTS, *FLOATS, False, True]
NUMPYS = [np.True_, np.int8(-128), np.uint8(200), np.int64(-1), np.uint64(2**64 - 1), np.float16(1.5), np.float32(0)]
DTYPES = ["?", "i1", "u1", "i4", "i8", "u8", "f2", "f4", "f8", "c8", "c16", ml_dtypes.bfloat16]
X = np.array([3.0, -1.0, 4.0, 0.5])

BINARY = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
    "//": lambda a, b: a // b,
    "%": lambda a, b: a % b,
    "divmod": lambda a, b: divmod(a, b),
    "compare": lambda a, b: (a < b, a <= b, a == b, a != b),
    "bits": lambda a, b: (a & b, a | b, a ^ b),
    ">>": lambda a, b: a >> b,
    "min, max": lambda a, b: (min(a, b), max(a, b)),
    "and, or": lambda a, b: (a and b, a or b),
}
UNARY = {
    "-": lambda a: -a,
    "abs": lambda a: abs(a),
    "not": lambda a: (not a, bool(a)),
    "int": lambda a: int(a),
    "float": lambda a: float(a),
    "round": lambda a: round(a + 0),
    "floor": lambda a: (math.floor(a), math.ceil(a)),
    "trunc": lambda a: math.trunc(float(a)),
    "sqrt": lambda a: math.sqrt(a),
    "log": lambda a: math.log(a) > 0,
    "exp": lambda a: math.exp(a) > 2,
    "sin": lambda a: math.sin(a) > 0,
    "acos": lambda a: math.acos(a) > 1,
    "isnan": lambda a: (math.isnan(a), math.isinf(a), math.isfinite(a)),
    "square": lambda a: a**2,
    "inverse": lambda a: a**-1,
    "isinstance": lambda a: (isinstance(a, int), isinstance(a, float), isinstance(a, np.ndarray)),
}


@pytest.fixture
def computes(outcome_of):
    """Compares a function of numbers with Python, in a procedure. An int beyond 64 bits may be an `OverflowError`."""

    def computes(operation, calls):
        def unary(flag, a):
            while flag[0]:
                return operation(a)

        def binary(flag, a, b):
            while flag[0]:
                return operation(a, b)

        function, wrong = unary if len(calls[0]) == 1 else binary, []
        for jitted, call in itertools.product([jit(function), jit(function, backend="interp")], calls):
            (found, error), (wanted, _) = (outcome_of(run, (X, *call)) for run in (jitted, function))
            if found != wanted and not (isinstance(error, OverflowError) and is_wide(operation, call)):
                wrong.append(f"{call}: {found[2 + len(call) :]}, not {wanted[2 + len(call) :]}")
        assert not wrong, f"{len(wrong)} differ, such as {wrong[:: len(wrong) // 5 + 1]}"

    return computes


def is_wide(operation, call):
    try:
        result = operation(*call)
    except (ArithmeticError, ValueError, TypeError):
        return False
    return any(type(v) is int and not -(2**63) <= v < 2**63 for v in (result if type(result) is tuple else [result]))


@pytest.mark.parametrize("name", BINARY)
def test_two_python_numbers(name, computes):
    computes(BINARY[name], list(itertools.product(PYTHONS, PYTHONS)))


@pytest.mark.parametrize("name", BINARY)
def test_a_numpy_scalar_and_another_number(name, computes):
    others = [3, -1, 300, 0, 0.5, True, np.int64(-1)]
    computes(BINARY[name], [pair for a in NUMPYS for b in others for pair in [(a, b), (b, a)]])


@pytest.mark.parametrize("name", UNARY)
def test_one_number(name, computes):
    computes(UNARY[name], [(a,) for a in PYTHONS + NUMPYS])


def test_powers_and_shifts(computes):
    computes(lambda a, b: a**b, list(itertools.product([0, 1, -1, 2, -2, 0.0, 4.0, np.int8(2)], [0, 3, 62, 63, -1])))
    computes(
        lambda a, b: a**b,
        [(2**63 - 1, 1), (-8, 21), (8, 21), (4.0, 0.5), (0.0, -0.5), (1e308, 2.0), (-2.0, 3.0), (np.float64(-4), 0.5)],
    )
    computes(lambda a, b: a << b, list(itertools.product([0, 1, -1, 3, np.uint8(3)], [0, 7, 62, 63, 64, 200, -1])))


def test_a_complex_power_of_a_float_is_never_nan():
    with pytest.raises(cinn_jit.Error):
        jit(lambda x, a: a**0.5 if x[0] else 0.0)(X, -4.0)


def test_python_complex_numbers(computes):
    pairs = [(1 + 2j, 2j), (1j, 0), (3, 4j), (2j, 0j), (0.5, 1 + 0j), (np.complex64(1j), 2), (np.float32(2), 1j)]
    computes(lambda a, b: (a + b, a * b, a == b, (a - b).imag, abs(b), bool(b)), pairs)
    computes(lambda a, b: a / b, pairs)
    computes(lambda a, b: a < b, pairs[:5])


@pytest.mark.parametrize("dtype", DTYPES[:-1])
def test_a_number_is_stored_in_an_element(dtype, behaves):
    def store(x, value):
        if not x[0]:
            x[1] = value

    values = [1, -1, 300, 2**63 - 1, 2.75, -0.5, 300.0, 1e30, math.nan, math.inf, True, 1j]
    values += [np.int64(300), np.int64(-1), np.uint64(2**63), np.float64(2.75)]
    values += [np.float64("nan")] * (np.dtype(dtype).kind != "u")
    behaves(store, *[(np.zeros(2, dtype), value) for value in values])


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: np.dtype(dtype).name)
def test_an_accumulator_takes_the_elements_type(dtype, behaves):
    def f(x):
        total, last = 0, 0.0
        for i in range(len(x)):
            if x[i]:
                total += x[i] * x[i]
                last = x[i - 1] if i > 0 else 0.0
                x[i] = total
        return total, last

    behaves(f, *[(np.array(values).astype(dtype),) for values in ([3, 0, 5, 1], [2], [0], [])])


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4", "f8"])
def test_the_best_so_far(dtype, behaves):
    def f(x):
        best, at, worst = np.inf, -1, 0
        for i, value in enumerate(x):
            if value < best:
                best, at = value, i
            worst = max(worst, value)
        return best, at, worst, worst * 100

    behaves(f, *[(np.array(values, dtype),) for values in ([3, 1, 5], [0], [])])


def test_several_accumulators_are_returned(behaves):
    def f(x):
        a = b = c = d = e = 0
        for value in x:
            if value > 3:
                a += value
            elif value > 2:
                b += value
            elif value > 0:
                c += 0.5
            else:
                d, e = value, e - value
        return a, b, c, d, e, a + b + c + d + e

    behaves(f, (X,), (X[:2],), (X[:0],), (X.astype("f4"),))


def test_either_type_meets_an_array(behaves):
    def f(x, y):
        scale = 2 if x[0] > 0 else x[1]
        return y * scale, np.full(2, scale), np.array([scale, scale])

    behaves(f, (X, X.astype("f4")), (-X, X.astype("f4")), (X, X.astype("i1")), (-X, X.astype("i1")))


@pytest.mark.parametrize("index", [3, -4, 4, -5, 2**63 - 1, -(2**63), np.int8(-1), np.uint8(255), np.uint64(3), 1.0])
def test_an_index(index, behaves):
    def f(x, i):
        if x[0]:
            x[i] += 1
            return x[i], x[None][0, i], x[i:], x[:i:-1]

    behaves(f, (X, index))


@pytest.mark.parametrize("at", [0, slice(1, None), np.array([0]), np.array([True, False])], ids=str)
def test_a_python_int_must_fit(at, behaves):
    def f(x, value):
        x[at] = value

    behaves(f, *[(np.zeros(2, "u1"), value) for value in (200, 400, -1)])


def test_a_python_float_must_fit(computes):
    computes(lambda a: np.int8(a), [(100.5,), (300.0,), (math.nan,), (300,), (np.int64(300),)])


def test_a_huge_unsigned_index_does_not_count_from_the_end(refuses):
    refuses((IndexError, OverflowError), "", lambda x, i: x[i] if x[0] else 0, X, np.uint64(2**64 - 1))


def test_an_int_that_grows_is_right_or_an_error():
    @jit
    def factorial(n):
        product = 1
        while n > 1:
            product, n = product * n, n - 1
        return product

    assert factorial(20) == math.factorial(20)
    with pytest.raises(OverflowError):
        factorial(21)


def test_a_hash_wraps_in_numpys_integers(behaves):
    def fnv(data):
        h = np.uint64(0xCBF29CE484222325)
        for byte in data:
            if byte:
                h = (h ^ byte) * np.uint64(0x100000001B3)
                h ^= h >> 33
        return h, h & 0xFFFFFFFF00000000

    behaves(fnv, (np.arange(9, dtype="u1"),))


def test_wide_constants_stay_exact(behaves):
    behaves(lambda x: (2**70 // 2**68, 10**30 % 7, x[0] * 10**20) if x[0] > 0 else None, (X,))


@pytest.mark.parametrize(
    "function",
    [lambda k: 10**k, lambda k: k**k, lambda k: k**-1, lambda k: np.power(2, k), lambda k: k**k if k[1] else k],
)
def test_an_integer_array_to_a_negative_power(function, behaves):
    behaves(function, (np.array([-1, 2]),), (np.array([1, 2]),))


@pytest.mark.parametrize("function", [lambda x: 1 / x, lambda x: 1 / x[0] if len(x[x == 0]) else 0.0])
def test_the_callers_errstate_is_not_ignored(function):
    jitted = jit(function)
    for _ in range(2):
        with np.errstate(all="raise"), pytest.raises(cinn_jit.Error):
            jitted(np.zeros(1))
        assert np.isinf(jitted(np.zeros(1))).all()


def test_an_errstate_in_the_function_is_not_ignored(refuses):
    def f(x):
        with np.errstate(divide="raise"):
            return 1 / x[0] if x[1] == 0 else 0.0

    refuses(Exception, "", f, np.zeros(2))


@pytest.mark.parametrize(("dtype", "edges"), [("f8", (700, 709.8, 745.2, 1400)), ("f4", (80, 88.8, 104, 160))])
def test_a_scalar_exp_has_the_bits_that_it_has_in_an_array(dtype, edges):
    def one_by_one(x):
        out, i = np.empty_like(x), 0
        while i < len(x):
            out[i] = np.exp(x[i])
            i += 1 + (x[i] == 12345)
        return out

    x = np.concatenate([np.linspace(0, edges[-1] * 2, 9001), *(edge + np.linspace(-1, 1, 201) for edge in edges)])
    x = np.concatenate([x, -x, [np.inf, -np.inf, np.nan]]).astype(dtype)
    np.testing.assert_array_equal(cinn_jit.jit(one_by_one)(x), cinn_jit.jit(lambda x: np.exp(x))(x))

"""What libraries write before their arithmetic, and NumPy's functions that take a function or change an array."""

import dataclasses
import enum
import functools
import math
import numbers
import operator
import warnings

import cinn_jit
import numpy as np
import pytest
from cases import Cases
from cinn_jit import jit

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0])
K = np.array([3, 1, 4, 1, 5, 0])
M = np.arange(12.0).reshape(3, 4) - 4
Z = X + 1j * K
THINGS = (X,), (K,), (2,), (2.5,), (np.float32(1),), ([1, 2],), ((1.0,),), ("a",), (None,), (Z,)
CASES = Cases()
on = CASES.on
Mode = enum.Enum("Mode", "FAST EXACT")


class Problem(ValueError):
    pass


@dataclasses.dataclass
class Scale:
    factor: float

    def __call__(self, x, shift=0):
        return x * self.factor + shift


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return 2 * function(*args, **kwargs)

    return wrapper


@doubled
def affine(x, /, a=1, *rest, b=0, **others):
    return a * x + b + sum(rest) + len(others) + others.get("x", 0)


HALVED = functools.partial(affine, a=0.25)


@on((X,))
def star_arguments(x):
    options = {"b": 2}
    return (
        affine(x),
        affine(x, 2, 3, 4, **options, x=5),
        affine(*[x, 3]),
        HALVED(x, b=1),
        functools.partial(affine, x)(2),
    )


@on((X, Scale(3.0)))
def callable_object(x, scale):
    return scale(x, shift=1), isinstance(scale, Scale), isinstance(scale, (Mode, int)), callable(scale), callable(x)


@on((X, Mode.FAST), (X, Mode.EXACT))
def enums(x, mode):
    return (
        x + mode.value if mode == Mode.FAST else x,
        mode is Mode.EXACT,
        mode in (Mode.FAST,),
        mode.name,
        Mode(1) == mode,
    )


@on(*THINGS)
def classes(x):
    kinds = numbers.Integral, numbers.Real, np.floating, np.generic, str, list | tuple, np.ndarray, complex, type(None)
    return (
        [isinstance(x, kind) for kind in kinds],
        np.isscalar(x),
        hasattr(x, "shape"),
        type(x) is np.ndarray,
        np.iterable(x),
    )


@on((X,), (K,), (Z,), (K.astype("u1"),))
def dtypes(x):
    kind = np.promote_types(x.dtype, np.float32)
    facts = (
        np.issubdtype(x.dtype, np.inexact),
        np.iscomplexobj(x),
        np.can_cast(x.dtype, np.intc),
        x.dtype.char,
        x.dtype.name,
    )
    return (
        x.astype(kind),
        facts,
        np.zeros(2, np.uintp),
        getattr(x, "ndim", 9),
        getattr(x, "mask", None),
        np.finfo(kind).nmant,
    )


@on((X, "Mean"), (X, " sum"), (X, "max"))
def strings(x, how):
    how = how.strip().lower()
    if how.startswith("m") and how[1:] != "ax":
        return x.mean(), f"{how}:{len(how):03}", "%s!" % how + how[0]  # noqa: UP031
    if how not in ("sum",):
        message = f"no way {how!r} for {len(x)} numbers from {x[0]:.2f}"
        raise ValueError(message)
    return x.sum(), "-".join(how.split("u"))


@on((X,), (-X,))
def own_exception(x):
    if x[0] < 0:
        raise Problem("it is negative")
    return x


@on((X,), (2.0,), (None,))
def attempts(x):
    try:
        n = len(x)
    except TypeError:
        n = -1
    try:
        rank = x.ndim
    except (KeyError, AttributeError):
        rank = None
    else:
        rank += 10
    return n, rank


def positive(value):
    if value < 0:
        raise ValueError("it is negative")
    return value


@on((X,))
def what_a_helper_raises_is_caught(x):
    total = 0
    for value in x:
        try:
            total += 1
            total += positive(value)
        except ValueError:
            total *= 2
    return total


@on((X,), (abs(X),))
def raised_again(x):
    try:
        return positive(x[1])
    except ValueError:
        if x[0] > 0:
            raise


@on((X,))
def imports_inside(x):
    import colorsys

    from scipy.spatial.distance import braycurtis

    return (
        braycurtis(x, x + 1),
        colorsys.rgb_to_yiq(x[0], x[1], x[2]),
        positive is doubled,
        np.ma.isMaskedArray(x),
        doubled.__name__,
    )


@on((X,))
def strided(x):
    return np.lib.stride_tricks.as_strided(x, (4, 3), x.strides * 2).sum(1), np.zeros(2, device=x.device)


@on((X,), (X[:2],))
def naming_and_deleting(x):
    if (n := len(x)) > 3 and (first := x[0]) > 0:
        n += first
    y = x * n
    del x
    return y


@on((X,))
def unreached_statements(x):
    if x.ndim > 1:

        class Never:
            pass

        with open("nothing") as file:
            file.read()
    return x + 1


@on((X,), (M,))
def array_api(x):
    xp = x.__array_namespace__()
    return (
        xp.sum(xp.asanyarray(x), axis=0),
        functools.reduce(operator.add, map(np.square, (x, x + 1))),
        tuple(map(int, x.shape)),
    )


@on((M,), (M.T,), (M[::2, ::-1],), (K,))
def layout(x):
    return x.strides, x.itemsize, x.nbytes, x.flags.c_contiguous, x.flags.f_contiguous, x.tolist()


@on((M,))
def orders(x):
    y = np.zeros((2, 3), order="F")
    return (
        x.ravel(order="F"),
        x.reshape((4, 3), order="F"),
        x.T.copy(order="C").strides,
        y.strides,
        np.asarray(x, order="C"),
    )


@on((X, X > 0), (K, X > 0))
def masked_ufuncs(x, mask):
    y = np.ones_like(x)
    np.multiply(x, 10, out=x, where=mask)
    np.copyto(y, x, where=~mask)
    return np.add(x, 1, out=y, where=x > 35), np.negative(x, y, where=x > 45)


@on((M, 5), (M.T, -2), (M, 12))
def flat(x, k):
    x.flat[k] = 100
    x.flat[::5] = [1, 2]
    return x.flat[k - 1], x.flat[1:4], x.flat[[0, 7]], [v for v in x.flat], np.sum(x.flat)


@on((M, K), (M.T, K), (M, K * 3))
def putting(x, k):
    np.put(x, k, [7, 8])
    x.put(-1, 0)
    np.place(x, x > 7, [20, 30])
    np.putmask(x, x < 0, np.arange(5))
    np.put(x, [99], 1, mode="clip")


@on((X,), (K,), (np.float64(-2),))
def pieces(x):
    return np.piecewise(x, [x < 0, x > 4], [lambda v: -v, 7, np.square]), np.piecewise(x, x > 3, [1])


@on((M, 0), (M, -1))
def along_an_axis(x, axis):
    return np.apply_along_axis(lambda line, k: line.max() * k, axis, x, 2), np.apply_along_axis(np.diff, axis, x)


@on((3,))
def from_a_function(n):
    return np.fromfunction(lambda i, j: i * 10 + j, (n, 2), dtype=int), np.add.reduceat(np.arange(8), [0, n, 5])


@on((X,))
def a_new_shape(x):
    y = x * 2
    y.shape = (2, -1)
    return y, np.broadcast_arrays(y, x[:3])[1] + 0, np.broadcast_shapes(y.shape, (4, 1, 1))


@on((Z,))
def complex_products(z):
    return (
        np.convolve(z, z[:3]),
        np.correlate(z, z[:2], "full"),
        np.einsum("i,j,j->i", z, z.real, z),
        np.einsum("i,i", z, z),
    )


@on((12, 18), (0, -5))
def more_math(a, b):
    return (
        math.gcd(a, b),
        math.isclose(a, 12 + 1e-12),
        math.factorial(a),
        math.lgamma(a + 0.5),
        a.bit_length(),
        np.euler_gamma,
    )


@on((X, 4.0), (X, 0.5))
def element_of_an_array(x, wanted):
    return wanted in x, bool((x[0], 1) < (wanted, 0)), max((wanted, 1), (x[0], 2))


@pytest.mark.parametrize(("function", "inputs"), CASES)
def test_as_in_python(function, inputs, behaves_as_python):
    behaves_as_python(function, inputs)


def test_messages_and_classes_are_pythons():
    with pytest.raises(ValueError, match="^no way 'max' for 6 numbers from 3.00$"):
        jit(strings)(X, "max")
    with pytest.raises(Problem, match="^it is negative$"):
        jit(own_exception)(-X)


def test_print_and_warn(capsys):
    def report(x, name):
        for i in range(2):
            print(name, i, x[i], x[:2], [i, None], f"{x[i]:5.1f}", sep="|")
        if x[0] > 0:
            warnings.warn("it is positive", RuntimeWarning, stacklevel=2)

    with pytest.warns(RuntimeWarning, match="it is positive"):
        report(X, "x")
    wanted = capsys.readouterr().out
    with pytest.warns(RuntimeWarning, match="it is positive"):
        jit(report)(X, "x")
    assert capsys.readouterr().out == wanted


def test_a_preamble_costs_no_procedure():
    def f(x, *rest, mode="a", **others):
        if not isinstance(mode, str) or np.isscalar(x) or others.get("k"):
            raise TypeError("no")
        return sum(map(np.square, (x, *rest))) if mode.upper() == "A" else x

    assert "routine" not in jit(f).emit("graph", X, X)


def test_what_fails_at_run_time_is_not_caught(refuses):
    def f(x, k):
        try:
            return x[k]
        except IndexError:
            return 0

    assert jit(f)(X, 2) == 4
    refuses(NotImplementedError, "`except IndexError` cannot catch", f, X, 9)


def inner(x, k):
    x[0] = 1
    return x[k]


def outer(x, k):
    inner(x, 0)
    return inner(x, k) + 1


@pytest.mark.parametrize("k", [9, "a"])
def test_an_error_shows_the_calls_that_led_to_it(k):
    with pytest.raises(cinn_jit.Error) as caught:
        jit(lambda x, k: outer(x, k) * 2)(X.copy(), k)
    lines = [line.partition("|")[2].strip() for line in str(caught.value).splitlines() if line.lstrip()[:1].isdigit()]
    assert lines[:2] == ["return x[k]", "return inner(x, k) + 1"] and "outer(x, k) * 2" in lines[2]


def test_one_attempt_lists_what_is_left_out():
    def f(x):
        y = np.busday_count(x, x)
        match y:
            case 1:
                pass
        return np.char.add(y, y), np.datetime_as_string(y)

    with pytest.raises(NotImplementedError) as caught:
        jit(f)(X)
    assert all(word in str(caught.value) for word in ("busday_count", "`match`", "char.add", "datetime_as_string"))

"""Corners of Python and NumPy in which a near miss would still give a number."""

import enum

import numpy as np
import pytest
from cinn_jit import jit

BYTES = np.full(2, 100, np.uint8)


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 200


class Metres(float):
    pass


class Clamped(int):
    def __add__(self, other):
        return min(int(self) + other, 5)


@pytest.mark.filterwarnings("ignore:.*widens")
@pytest.mark.parametrize("number", [Level.HIGH, Metres(2.5)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x + k,
        lambda x, k: k * x[0],
        lambda x, k: np.maximum(x.astype(np.float32), k),
        lambda x, k: x + (k - 1),
        lambda x, k: x + pow(k, 1) + divmod(k, 2)[0],
        lambda x, k: x.astype(np.float32) * (k + np.float64(1)),
        lambda x, k: x + abs(-k) + abs(k) + int(k),
        lambda x, k: x if k == Level.HIGH and k else -x,
    ],
)
def test_a_derived_number_is_weak_only_after_pythons_arithmetic(function, number, agrees):
    agrees(function, BYTES, number)


def test_a_derived_number_as_a_constant(agrees, refuses):
    agrees(lambda x, k: (x.sum(axis=k)[k:], x[k], sum(range(k)) + k.value), np.ones((2, 3)), Level.LOW)
    agrees(lambda x, mode: x if mode == "up" else -x, BYTES, enum.StrEnum("Mode", "up").up)
    refuses(TypeError, "Clamped", lambda k: k + 9, Clamped(1))
    refuses(TypeError, "int", lambda k: max(k, 2), Level.HIGH)


@pytest.mark.parametrize("kind", [np.float64, np.dtype("f8"), np.float32, float])
def test_a_scalar_type_is_not_a_dtype(kind, agrees):
    agrees(
        lambda x, kind: (kind in (None, "auto"), kind == "float64", kind == np.float64, kind == x.dtype),
        np.ones(1),
        kind,
    )
    agrees(lambda x, kind: (kind == float, x.dtype.type == "f8", x.dtype.type is np.float64), np.ones(1), kind)  # noqa: E721


def rebinds(x):
    k = 1
    terms = (x * k for _ in range(2))
    k = 2
    return sum(terms)


def rebinds_in_use(x):
    k = 1
    for term in (x * k for _ in range(2)):
        k = k + 1
        x = x + term
    return x


def rebinds_for_a_helper(x):
    def scaled():
        return x * k

    k = 1
    terms = (scaled() for _ in range(2))
    k = 2
    return sum(terms)


def appends(x):
    items = [x]
    terms = (item for item in items)
    items.append(x)
    return sum(terms)


def writes(x):
    terms = (x * 2 for _ in range(2))
    x += 1
    return sum(terms)


def stops_early(x):
    items = [1, 2]
    return any(items.pop() for _ in range(2)), len(items)


def extends(x):
    items = []
    items.extend(len(items) for _ in range(3))
    return items


def gives_functions(x):
    return sum(function() for function in (lambda: k for k in (1, 2)))  # noqa: B023


@pytest.mark.parametrize(
    "function", [extends, gives_functions, rebinds, rebinds_in_use, rebinds_for_a_helper, appends, writes]
)
def test_a_generator_never_misses_a_change(function, refuses):
    refuses(NotImplementedError, "generator", function, np.ones(1))


def test_a_generator_minds_only_what_it_reads(agrees):
    def doubled(x):
        y = x + 0
        y *= 2
        return y

    def f(x):
        terms, total, seen = [x, x], np.zeros(1), []
        terms = (doubled(term) for term in terms)
        for term in terms:
            total += term
            seen.append(term)
        return total, seen

    agrees(f, np.ones(1))


@pytest.mark.filterwarnings("ignore:.*widens")
@pytest.mark.parametrize("x", [np.full((2, 2), 2**62), np.full((2, 2), 3e38, np.float32), np.ones((2, 2), bool)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, out: np.prod(x, axis=0, out=out),
        lambda x, out: x.sum(0, out=out),
        lambda x, out: np.nansum(a=x, axis=0, dtype=None, out=out),
        lambda x, out: np.mean(x, axis=0, out=out),
        lambda x, out: np.cumsum(x[0], out=out),
        lambda x, out: np.add.reduce(x, out=out),
        lambda x, out: np.multiply.accumulate(x[0], out=out),
        lambda x, out: np.einsum("ij,ij->j", x, x, out=out),
        lambda x, out: np.trace(np.stack([x, x]), out=out),
    ],
)
def test_out_sets_the_accumulator(function, x, agrees):
    agrees(function, x, np.zeros(2))


def test_only_a_ufunc_broadcasts_to_its_out(agrees, refuses):
    x, out = np.ones((3, 2)), np.zeros((4, 2))
    agrees(lambda x, out: np.add(x[0], 1, out=out), x, out)
    refuses(ValueError, "`out`", lambda x, out: np.sum(x, axis=0, out=out), x, out)
    refuses(ValueError, "`out`", lambda x, out: np.max(x, axis=0, keepdims=True, out=out), x, out)


def test_a_python_number_comes_back_as_one(agrees):
    agrees(lambda n, x: (n * n, n / 2, n > 1, len(x), float(x.sum()), x[0].item(), 2j * n, x[0], x.sum()), 3, BYTES)


class State:
    def __init__(self):
        self.v, self.steps = np.zeros(2), 0

    def step(self, x):
        self.v += x
        return self.v

    def count(self):
        self.steps += 1


def test_an_attribute_is_updated_in_place(refuses):
    state = State()
    assert jit(state.step)(BYTES) is state.v and list(state.v) == [100, 100]
    refuses(NotImplementedError, "attribute", state.count)


def test_the_parts_of_an_array_are_assigned_to(agrees):
    def f(z, x):
        z.real = x
        z[1:].imag = 2
        x.real = 7
        return z, x

    agrees(f, np.full(2, complex(1, np.inf), np.complex64), np.ones(2))


def test_a_function_that_works_in_place_does_so_where_its_value_is_used(agrees):
    agrees(lambda x: (np.add.at(x, [0, 0], 1) is None, x.sort() is None, x), np.zeros(2))


def test_pythons_numbers_are_no_arrays(agrees, refuses):
    agrees(lambda x, k, z: (x * k.conjugate(), z.conjugate() * x, np.float32(1) * (1j * np.float64(k))), BYTES, 2, 1j)
    for function in (lambda k: k.shape, lambda k: k.sum(), lambda k: k[...], lambda k: float(k * 1j)):
        refuses((AttributeError, TypeError), "", function, 2)


def test_an_iterator_is_no_sequence(refuses):
    for function in (lambda x: len(zip(x, x)), lambda x: np.sum(v for v in x), lambda x: x * reversed(x)):
        refuses(TypeError, "iterator", function, BYTES)


def test_a_generator_that_changes_something_runs_as_pythons(agrees):
    agrees(stops_early, np.ones(1))


def test_an_object_may_equal_none(agrees, refuses):
    class Nothing:
        def __eq__(self, other):
            return True

    agrees(lambda state: state == None, State())  # noqa: E711
    refuses(NotImplementedError, "of its own", lambda state: state == None, Nothing())  # noqa: E711

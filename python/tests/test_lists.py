"""Lists, tuples and bytes are Python's until NumPy converts them, be they short or long."""

import collections

import cinn_jit
import numpy as np
import pytest
from cinn_jit import evaluate, jit
from numpy.testing import assert_array_equal

HALF = np.ones(3, np.float32)
BYTE = np.ones(3, np.uint8)
LISTS = {
    "ints": lambda n: [(7 * i) % 11 for i in range(n)],
    "floats": lambda n: [0.25 * i - 1 for i in range(n)],
    "bools": lambda n: [i % 3 == 0 for i in range(n)],
    "tuple": lambda n: tuple(range(n)),
    "mixed": lambda n: [0.5 * i if i % 2 else i for i in range(n)],
    "scalars": lambda n: list(np.arange(n, dtype=np.int16)),
}


def total(items):
    t = 0
    for item in items:
        t = t + item * HALF
    return t


def by_index(items):
    out = np.zeros(len(items), np.float32)
    for i in range(len(items)):
        out[i] = HALF[0] * items[i]
    return out


def own_copy(items):
    a, b = np.asarray(items), np.asarray(items)
    a[0] = 1
    return a, b


CONVERTING = [
    lambda items: np.sum(items),
    lambda items: np.array(items, dtype=np.float32) * 2,
    lambda items: HALF[:1] * items,
    lambda items: len(items) * HALF,
    lambda items: HALF if items else BYTE,
    lambda items: HALF * items[2],
    lambda items: HALF if isinstance(items, list) else BYTE,
    lambda items: items,
    own_copy,
]
PYTHONS = [
    lambda items: HALF * items[-1],
    lambda items: items[1:-1:2],
    lambda items: items + items[:2],
    lambda items: np.cumsum([0] + list(items)),
    lambda items: np.array((0.5,) + tuple(items)),
    lambda items: items * 2,
    lambda items: HALF * sum(items),
    lambda items: HALF * max(items[::2]) + min(items[::2]),
    lambda items: (any(items), all(items)),
    total,
    by_index,
]


@pytest.mark.filterwarnings("ignore:.*widens")
@pytest.mark.parametrize("length", [3, 40])
@pytest.mark.parametrize("kind", LISTS)
@pytest.mark.parametrize("function", CONVERTING + PYTHONS)
def test_a_list_means_what_it_does_in_python(function, kind, length, agrees):
    agrees(function, LISTS[kind](length))


@pytest.mark.filterwarnings("ignore:.*widens")
@pytest.mark.parametrize("kind", ["ints", "floats", "tuple", "scalars"])
@pytest.mark.parametrize("function", CONVERTING + PYTHONS)
def test_a_new_length_compiles_nothing(function, kind):
    jitted = jit(function, threads=1)
    jitted(LISTS[kind](100))
    before = jitted.explain()
    jitted(LISTS[kind](5000))
    assert jitted.explain() == before


@pytest.mark.parametrize("length", [2, 40])
def test_nested_lists(length, agrees):
    points = [(i, 2 * i) for i in range(length)]
    agrees(lambda points: BYTE * points[1][1] + len(points[0]), points)
    agrees(lambda points: np.array(points).T, points)
    agrees(lambda points: points[1:], points)
    agrees(lambda points: BYTE * sum(x + y < 5 for x, y in points), points)
    agrees(lambda rows: rows[1][0] * HALF + len(rows), [[i] * (i + 1) for i in range(length)] * 20)


@pytest.mark.parametrize("kind", LISTS)
def test_an_empty_part_has_no_dtype(kind, agrees):
    given = LISTS[kind](40)
    agrees(lambda items: (np.array(items[5:2]), BYTE * sum(items[:0]), np.array(items * 0 + items[:1])), given)


def test_a_sum_of_ints_does_not_wrap(agrees):
    agrees(lambda items: sum(items) * HALF, [2**62, -5] * 40)


def test_lists_as_shapes_and_keys(agrees):
    x = np.arange(6.0).reshape(2, 3)
    agrees(lambda x, shape: x.reshape(shape), x, [3, 2])
    agrees(lambda x, key: x[key], x, (0, 1))
    agrees(lambda x, key: x[key], x, [0, 1])
    agrees(lambda x, key: x[key], x, [0, 1] * 40)
    assert evaluate("x[key]", {"x": x, "key": (0, 1)}) == 1
    assert evaluate("x[key]", {"x": x, "key": collections.namedtuple("At", "i j")(0, 1)}) == 1
    assert evaluate("x[key + (1,)]", {"x": x, "key": (0,)}) == 1
    assert_array_equal(evaluate("x[key]", {"x": x, "key": [0, 1]}), x)
    assert_array_equal(evaluate("x * w[0]", {"x": HALF, "w": [0.5]}), HALF * 0.5, strict=True)


def in_place(items, x):
    items += x
    return items


def test_numpys_operator_comes_before_the_lists(agrees):
    agrees(in_place, [1, 2, 3], BYTE)


@pytest.mark.parametrize("length", [2, 40])
@pytest.mark.parametrize(
    "function",
    [
        lambda items: items + 1,
        lambda items: items * 2.0,
        lambda items: items * np.float64(2),
        lambda items: 1 / items,
        lambda items: -items,
        lambda items: items < 1,
        lambda items: items + (1, 2),
        lambda items: items - items,
        lambda items: abs(items),
        lambda items: sum([items, items]),
        lambda items: items[np.arange(2)],
        lambda items: range(len(items)) * 2.5,
    ],
)
def test_what_python_refuses_is_refused(function, length, refuses):
    items = [1] * length
    with pytest.raises(TypeError):
        function(items)
    refuses(TypeError, "", function, items)


@pytest.mark.parametrize("length", [2, 40])
def test_an_argument_is_never_changed_in_vain(length, refuses):
    def store(items):
        items[0] = 5

    for function in (store, lambda items: items.append(1)):
        items, wanted = [1] * length, [1] * length
        cinn_jit.jit(function)(items), function(wanted)
        assert items == wanted
    with pytest.raises(cinn_jit.Error):
        cinn_jit.compile("def k(x: i64[n]): x[0] = 5")([1] * length)
    refuses(OverflowError, "300", lambda items: np.array(items, np.uint8), [300] * length)


def test_bytes_hold_python_ints(agrees, refuses):
    data = bytes(range(200, 250))
    agrees(lambda data: (sum(data), max(data), len(data), data[0] + data[1]), data)
    agrees(lambda data: (data[2:5] + data, list(data)), data)
    agrees(lambda data: np.frombuffer(data, np.uint16) + np.frombuffer(data, dtype="u1")[0], data)
    agrees(total, data)
    refuses(TypeError, "frombuffer", lambda data: np.sum(data), data)
    assert evaluate("sum(data)", {"data": data}) == sum(data)


def test_a_subclass_counts_only_if_it_means_the_same(agrees, refuses):
    class Vector(collections.namedtuple("Vector", "x y")):
        def __add__(self, other):
            return Vector(self.x + other.x, self.y + other.y)

    agrees(lambda v: v.x * v[1], Vector(2, 3))
    refuses(TypeError, "Vector", lambda v: v + v, Vector(2, 3))
    agrees(lambda p: p + p, collections.namedtuple("Pair", "x y")(2, 3))


def test_an_argument_comes_back_as_itself(refuses):
    arguments = [1, 2], [1] * 40, collections.namedtuple("Pair", "x y")(2, 3), {"a": 1}, b"ab", HALF
    assert all(jit(lambda x: x)(argument) is argument for argument in arguments)
    refuses(NotImplementedError, "`is`", lambda a, b: a is b, *[[1]] * 2)


def store_all(items):
    x = np.zeros(len(items), np.int8)
    x[:] = items
    return x


@pytest.mark.parametrize(
    "function", [lambda items: np.array(items[1:], np.int8), lambda items: np.int8(items), store_all]
)
def test_a_list_never_wraps(function, agrees, refuses):
    for fits, misses in [(127, 128), (-128, -129), (127.5, 128.0), (1.0, np.nan)]:
        agrees(function, [fits] * 40)
        refuses(Exception, "int8|i8|NaN", function, [fits] * 40 + [misses])

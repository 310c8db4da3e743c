"""Views, overlaps, arrays of rank 0, and what an error leaves behind, all as in NumPy."""

import gc
import sys
import weakref

import cinn_jit
import numpy as np
import pytest
from cases import Cases
from cinn_jit import jit

pytestmark = pytest.mark.filterwarnings("ignore:.*widens")

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0])
M = np.arange(12.0).reshape(3, 4) - 4
CASES = Cases()
on = CASES.on


def parts(*slices):
    return lambda: tuple(map(X.copy().__getitem__, slices))


def frozen():
    x = X.copy()
    x.flags.writeable = False
    return x


S = np.s_
OVERLAPS = [parts(S[:], S[:]), parts(S[1:], S[:-1]), parts(S[:-1], S[1:]), parts(S[:], S[::-1]), parts(S[::2], S[1::2])]
OVERLAPS += [parts(S[:], S[2:3]), parts(S[:0], S[:0]), parts(S[:2], S[:3])]
LAYOUTS = [(M,), lambda: (M.copy().T,), lambda: (M.copy()[::-1, ::2],), lambda: (M.copy()[:, :1],), (M[:0],)]


@on(*OVERLAPS)
def overlapping_elements(a, b):
    for i in range(len(a)):
        a[i] += b[i]


@on(*OVERLAPS)
def overlapping_statements(a, b):
    a += b
    a[:] = b * 2 - a
    np.multiply(a, b, out=a)
    return a + b


@on(*OVERLAPS)
def a_value_is_computed_before_a_write(a, b):
    before, total = b * 2, b.sum()
    a[:] = 0
    return before, total, b + 1


@on(*OVERLAPS)
def overlapping_masks_and_indices(a, b):
    a[b > 0] = b[b > 0] + 1
    a[np.argsort(b)] = b


@on((X, -X, 0), (X, -X, 1), (X, -X, 4), (X, X[:3], 3))
def swaps(a, b, n):
    for _ in range(n):
        b[1:] = a[:-1] + 1
        a, b = b, a
    return a, b


@on((X, -X), (-X, X))
def writes_to_either(a, b):
    target = a if a[0] > 0 else b[::-1] if b[1] > 0 else np.zeros(2)
    target[0] = 99
    return target


@on(*LAYOUTS)
def swaps_rows(m):
    m[0], m[-1] = m[-1], m[0]
    m[[0, 1]] = m[[1, 0]]


@on(*LAYOUTS)
def returns_views(m):
    return m[1:], m.T, m[:, 0], m[..., None], m[::-1, ::-2], m.diagonal(), np.flip(m), m.swapaxes(0, 1)


@on(*LAYOUTS)
def views_or_copies(m):
    return m.ravel(), m.reshape(-1), m.flatten(), np.ascontiguousarray(m), np.asarray(m), m.astype(float, copy=False)


@on(*LAYOUTS)
def writes_through_what_may_be_a_copy(m):
    m.reshape(-1)[:1] = 50
    m.ravel()[1:2] = 60
    m.T.ravel()[2:3] = 70


@on(*LAYOUTS)
def a_temporary_has_numpys_layout(m):
    y, z, c = m + 1, np.zeros_like(m), m.copy()
    y.ravel()[:1] = 50
    z.ravel()[:1] = 60
    c.ravel()[:1] = 70
    return y, z, c


@on(*LAYOUTS)
def writes_to_rows_in_a_loop(m):
    previous = None
    for row in m:
        if previous is not None:
            row -= previous
        previous = row
    return previous


@on((X, 0), (X, 1), (X, 3))
def each_round_makes_a_new_array(x, n):
    old = new = x
    for i in range(n):
        old, new = new, np.zeros(3)
        new[i] = old[0] + 1
    return old, new


@on((X,))
def equal_temporaries_are_separate(x):
    a, b, c, d = x + 1, x + 1, np.zeros(2), np.zeros(2)
    if x[0] > 0:
        a[0], c[0] = 0, 1
    return a, b, c, d, x * 1, +x, x.copy()


@on((X,), (-X,))
def results_share_a_temporary(x):
    y = x * 2
    return (y, y[1:], y[:1]) if x[0] > 0 else (y[::2], y[1::2], x)


@on(
    *[
        (X, *s)
        for s in [(0, 6, 2), (5, -9, -2), (-99, 99, 1), (4, 2, 1), (1, 3, 0), (0, 6, 2**63 - 1), (5, 0, -(2**63))]
    ]
)
def slices(x, start, stop, step):
    x[start:stop:step] += 1
    return x[start:stop:step], x[::step]


@on((M, M[:1]), (M, M[:, :1]), (M[:1], M), (M, M[:2]), (M[:0], M[:1]), (M[0], M[:1]), (M[0], M))
def broadcasts(target, value):
    target[...] = value
    target += value


@on((X, np.array(0.0)), (X, np.array(0, np.float32)), (X, np.array(0)), lambda: (x := X.copy(), x[1, ...]))
def rank_0_argument(x, total):
    for value in x:
        total += value
    return total, total[()], total + 0, total[...]


@on((X,))
def rank_0_local(x):
    a = b = np.zeros((), np.float32)
    element, view = x[0], x[0, ...]
    a += x.sum()
    x[0] = 7
    view *= 2
    b[()] -= 1
    return a, b, element, view, np.array(element), np.asarray(2), view.copy()


@on((M, np.array(1)))
def rank_0_index(m, i):
    row = m[i]
    row += 1
    i -= 1
    return row, m[i, i], 1 if i else 2


@on((X + 1j, X))
def parts_of_complex_numbers(z, x):
    real = z.real
    for i in range(len(z)):
        if x[i] > 0:
            z.imag[i] = real[i - 1]
            real[i] = 0
    return real, z.imag


@on((X, X, 2), (X, X, 7))
def a_bad_read_writes_nothing(x, y, i):
    x[0] = 1
    x += y[i]


@on((X, np.array([0, 1, 2])), (X, np.array([0, 9, 2])))
def a_bad_gather_writes_nothing(x, at):
    x[5] = 1
    x[:3] = x[at] * 2


@on((X, np.array([0, 1, 0])), (X, np.array([0, 9, 2])))
def a_bad_scatter_writes_nothing(x, at):
    x[5] = 1
    x[at] += 1


@on((X, np.array([0, 1, 0])), (X, np.array([0, 9, 2])))
def a_bad_add_at_writes_nothing(x, at):
    np.add.at(x, at, 1)


@on((X, np.array([0, 9])))
def an_unused_gather_is_checked(x, at):
    x[0] = 1
    _ = x[at]
    x[1] = 2


@on((X, X[:2]), (X, X[:0]))
def a_bad_shape_stops_later_writes(x, y):
    x[0] = 1
    z = x + y
    x[1] = 2
    return z


@on((X, X[:4]), (X, X[:3]), (X, X[:1]))
def a_mask_needs_as_many_values(x, values):
    x[0] = 1
    x[x > 0] = values


@on((X, X[:4]), (X[:0], X[:0]))
def an_error_in_a_loop_keeps_earlier_rounds(a, b):
    for i in range(len(a)):
        a[i] = 0
        b[i] = 0


@on((np.arange(3),))
def a_bad_cast_keeps_earlier_writes(k):
    k[0] = 9
    k += 0.5


@on((X[:1], X[:1]), (X[:3], X[:3]))
def a_bad_length_keeps_earlier_writes(a, b):
    a[0] = 9
    a[:] = b[1:]


@on(lambda: (X.copy(), frozen(), 9), lambda: (X.copy(), frozen(), 0), lambda: (X.copy(), X.copy(), 0))
def read_only_matters_only_at_a_write(a, b, limit):
    a[0] = 1
    if b[0] > limit:
        b[1:][0] = 1


@on((X,))
def a_broadcast_is_read_only(x):
    x[0] = 1
    np.broadcast_to(x, (2, len(x)))[0, 0] = 2


@on((X, 3), (X, 0), (X, -1))
def a_size_from_the_call(x, n):
    x[0] = 1
    return np.ones(n) if x[1] else x


@on((np.array([0, 2, 1, 255], "u1").view(bool),))
def any_byte_but_zero_is_true(flags):
    count = 0
    for flag in flags:
        if flag:
            count += flag
    return count


@on((M, np.arange(2)), (M, np.arange(0)), (M[:0], np.arange(0)))
def empty_index_arrays(m, at):
    m[np.ix_(at, at)] = 0


@on((X,), (-X,), (X[4:],))
def slices_of_lengths_from_a_loop(x):
    i = 0
    while i < len(x) and x[i] > 0:
        i += 1
    return x[:i] + x[len(x) - i :], x[:i, None] * x[i:]


@on((X,))
def where_gives_rank_0(x):
    x[1] = 0
    a = b = np.where(x[0] > 0, 1, 2)
    a += 1
    return a, b


@pytest.mark.parametrize(("function", "calls"), CASES)
def test_behaves_as_in_numpy(function, calls, behaves):
    behaves(function, *calls)


@pytest.mark.parametrize("x", [np.zeros(49, "u1")[1:].view("f8"), np.zeros(6, "i1,f8")["f1"], np.zeros(6, ">f8")])
def test_a_write_to_an_array_that_is_read_as_a_copy_is_refused(x, refuses):
    refuses(ValueError, "copied", overlapping_elements, x, X)


def test_a_length_of_1_that_depends_on_values_is_refused(refuses):
    refuses(ValueError, "broadcast", lambda x: x[: 1 if x[0] > 0 else 2] + x, X)


def test_an_argument_comes_back_as_itself():
    a, b = X.copy(), X.copy()
    first, second = jit(swaps)(a, b, 3)
    assert first is b and second is a


def test_a_returned_view_keeps_its_base_alive():
    x = X.copy()
    base, view = weakref.ref(x), jit(lambda x: x[1:] if x[0] else x)(x)
    del x
    gc.collect()
    assert base() is not None and list(view) == list(X[1:])
    del view
    assert base() is None


def test_a_view_of_a_read_only_array_is_read_only():
    assert not jit(lambda x: x[1:])(frozen()).flags.writeable
    assert not jit(lambda x: np.broadcast_to(x, (2, 6)))(X.copy()).flags.writeable


def test_a_constant_array_is_new_in_each_call():
    @jit
    def f(x):
        counts = np.array([1, 2])
        if x[0] > 0:
            counts[0] += 1
        return counts

    for x, wanted in [(-X, [1, 2]), (X, [2, 2])] * 2:
        assert list(counts := f(x)) == wanted
        counts[:] = 0


def test_attributes_and_captured_arrays_are_written():
    class Counter:
        def __init__(self):
            self.totals = np.zeros(2)

        def add(self, x):
            for value in x:
                if value > 0:
                    self.totals += value
                    calls[0] += 1

    counter, calls = Counter(), np.zeros(1, int)
    jit(counter.add)(X)
    assert (list(counter.totals), calls[0]) == ([21, 21], 4)


def test_a_call_keeps_no_reference():
    jitted, a, b = jit(swaps), X.copy(), X[:3].copy()
    before = sys.getrefcount(a), sys.getrefcount(b)
    for _ in range(3):
        jitted(a, b, 0)
        with pytest.raises(ValueError):
            jitted(a, b, 1)
    gc.collect()
    assert (sys.getrefcount(a), sys.getrefcount(b)) == before


@pytest.mark.parametrize("text", ["a[i]", "a[i] * 2 + a"])
def test_an_error_leaves_the_out_of_evaluate_alone(text):
    a, out = np.arange(1.0, 5), np.full(4, 7.0)
    for target in a, out:
        with pytest.raises(IndexError):
            cinn_jit.evaluate(text, {"a": a, "i": np.array([3, 9, 1, 0])}, out=target)
    assert (list(a), list(out)) == ([1, 2, 3, 4], [7] * 4)

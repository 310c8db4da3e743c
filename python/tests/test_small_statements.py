"""A small array statement in a loop runs as loops over its elements, and a large one as a kernel. Both are NumPy's."""

import itertools

import cinn_jit
import numpy as np
import pytest
from test_random_loops import targets

# Each side of a vector, of an offer, and of the longest statement that is small.
LENGTHS = (0, 1, 3, 17, 70, 97, 531, 4096, 4097)


def whole_numbers(*shape, seed=0):
    """Their sums are the same in any order."""
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(float)


@pytest.fixture
def holds(outcome_of):
    def holds(function, makers):
        makers = list(makers)
        for options in targets():
            jitted = cinn_jit.jit(function, threads=2, **options)
            for at, make in enumerate(makers):
                found, error = outcome_of(jitted, make())
                assert found == outcome_of(function, make())[0], (options, at, error)

    return holds


def test_reductions_of_rows_and_columns(holds):
    def totals(a, out):
        for i in range(3):
            out[i, 0] = a[i, i:] @ a[2 - i, i:] + 1
            out[i, 1] = np.sum((a[i] - a[-1]) ** 2) + (a[i, ::-2] > 0).sum()
            out[i, 2] = a[: i + 1, 1:].sum() + np.any(a[i] > 8) + np.all(a[i] > -9)
            out[i, 3] = a[i].max() + np.argmin(a[i]) + np.argmax(a[:2, i:])

    holds(totals, (lambda n=n: (whole_numbers(3, n), np.zeros((3, 4))) for n in LENGTHS))
    holds(totals, (lambda n=n: (whole_numbers(n, 3).T, np.zeros((3, 4))) for n in LENGTHS))
    holds(totals, [lambda: (np.where(whole_numbers(3, 40) > 7, np.nan, 1.0), np.zeros((3, 4)))])


def test_every_pair_of_slices_of_one_array(holds):
    def shift(x, a, b, c, d):
        for _ in range(2):
            x[a:b] += 2 * x[c:d]
            x[b:a:-1] = x[c:d] - x[d:c:-1]

    bounds = [(a, a + n, c, c + n) for a, c in itertools.product((0, 1, 30, -45), repeat=2) for n in (0, 1, 20, 40)]
    holds(shift, (lambda own=own: (whole_numbers(90), *own) for own in [*bounds, (0, 9, 0, 8), (-999, 999, 0, 90)]))


def test_rows_and_columns_that_cross(holds):
    def cross(a, i, j):
        for _ in range(2):
            a[i, :] = a[:, j] + a[j]
            a[1:, i] -= a[j, 1:] * a[i, j]
            a[:2, :3] = a[i, :3] + a[2:4, j, None]

    holds(cross, (lambda i=i, j=j: (whole_numbers(20, 20), i, j) for i in (0, 1, -19, 19, 20) for j in (0, 1, -1)))


def test_arguments_that_overlap_or_are_read_only(holds):
    def add(x, y):
        for i in range(1, 3):
            x[i:] += y[i:] * i

    def frozen(x):
        x.flags.writeable = False
        return x

    makers = [lambda s=s: ((x := whole_numbers(80))[5:65], x[s : s + 60]) for s in (0, 5, 6, 20)]
    makers += [lambda: ((x := whole_numbers(60)), x[::-1]), lambda: (frozen(whole_numbers(60)), whole_numbers(60))]
    holds(add, [*makers, lambda: (whole_numbers(60), whole_numbers(59))])


def test_gathers_fail_before_anything_is_stored(holds):
    def product(starts, columns, x, y):
        for row in range(len(y)):
            own = columns[starts[row] : starts[row + 1]]
            y[row] = x[1:][own] @ np.arange(len(own))
            y[:2] += x[columns[:2]]

    def make(bad):
        columns = np.random.default_rng(0).integers(-49, 49, 200)
        columns[150] = bad
        return np.array([0, 0, 3, 90, 200]), columns, whole_numbers(50), np.zeros(4)

    holds(product, (lambda bad=bad: make(bad) for bad in (48, 49, -49, -50, 2**62)))


def test_vectors_that_outlive_their_statement(holds):
    def forces(p, out):
        kept = np.zeros(p.shape[1])
        for i in range(len(p)):
            d = p[i] - p[0]
            out[i, 0] = d @ d
            kept, last = kept + d, kept
            out[i] += last - d
        return kept

    holds(forces, (lambda n=n: (whole_numbers(4, n), np.zeros((4, n))) for n in LENGTHS))


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "u8"])
def test_other_dtypes(holds, dtype):
    def mix(a, out):
        for i in range(1, len(a)):
            out[i] = (a[i] * a[i - 1]).sum() + a[i].min()
            a[i, 1:] = a[i - 1, :-1] + a[i, 1:]

    holds(mix, (lambda n=n: ((whole_numbers(3, n) > 5).astype(dtype), np.zeros(3)) for n in (3, 70, 300)))


def test_a_sum_of_many_alike_terms_stays_accurate():
    def sums(x, out):
        for i in range(len(out)):
            out[i] = x[i:].sum()

    for options in targets():
        out = np.zeros(2, np.float32)
        cinn_jit.jit(sums, **options)(np.full(4096, 0.1, np.float32), out)
        assert out == pytest.approx([409.6, 409.5], rel=3e-6)


def test_a_short_vector_that_each_round_makes_for_the_next(holds):
    def turn(state, steps):
        first = state
        for _ in range(2):
            kept = state
            for _ in range(steps):
                state = np.array([state[1], -state[0] + 1, state[2] * 2])
        return first, kept, state

    def remember(state, steps):
        last = state
        for _ in range(steps):
            state, last = np.array([state[1], state[0] + last[1]]), state
        return state, last

    for function in turn, remember:
        holds(function, (lambda n=n, k=k: (np.arange(n * 1.0), k) for n in (2, 3, 4) for k in (0, 1, 5)))

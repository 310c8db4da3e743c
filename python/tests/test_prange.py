"""A `prange` may take its totals in any order, but never in one that depends on the threads or on earlier calls."""

import math
import pickle

import cinn_jit
import numpy as np
import pytest
from cinn_jit import prange
from test_independent_loops import floats, runs, verdicts
from test_random_loops import targets


def flat(x):
    total, count = 0, 0
    for i in prange(len(x)):
        total += x[i] * x[i]
        if x[i] > 1:
            total -= x[i]
            count += 1
    return total, count


def nested(x):
    total, product = 0.0, 1.0
    for i in prange(len(x) // 1000):
        product *= 1 + x[i] / 100
        for j in range(i, 900):
            total += x[i] * x[j]
    return total, product


@pytest.mark.parametrize("function", [flat, nested])
@pytest.mark.parametrize("length", [0, 5, 999, 70_001, 300_000])
def test_totals_have_the_same_bits_on_any_threads(function, length):
    x = floats(length)
    wanted = function(x)
    for options in targets():
        found = {cinn_jit.jit(function, threads=threads, **options)(x) for threads in (1, 2, 3, 1)}
        assert len(found) == 1
        assert found.pop() == pytest.approx(wanted, rel=1e-11)


def test_such_totals_run_in_vectors_and_on_threads():
    assert runs(flat, (floats(3),))
    assert runs(nested, (floats(3),))


def test_a_range_with_one_term_a_round_keeps_its_order_on_threads():
    def total(x):
        own = -0.0
        for i in range(len(x)):
            inner = 0.0
            for j in range(x.shape[1]):
                inner = inner * 0.5 + x[i, j]
            if inner > -1:
                own -= inner
        return own

    assert verdicts(total, floats(2, 2))[1].startswith("runs on threads")
    for x in floats(3000, 9), floats(3000, 9).astype("f4"), np.full((500, 2), -9.0):
        assert repr(cinn_jit.jit(total, threads=3)(x)) == repr(total(x))


def test_an_error_in_a_total_is_the_first_one_and_leaves_what_python_does(outcome_of):
    def roots(x, out):
        total = 0.0
        for i in prange(len(x)):
            out[i] = math.sqrt(x[i])
            total += out[i]
        return total

    def make():
        x = np.ones(200_000)
        x[[120_000, 190_000]] = -1
        return x, np.zeros(len(x))

    for threads in 1, 2:
        assert outcome_of(cinn_jit.jit(roots, threads=threads), make())[0] == outcome_of(roots, make())[0]


def scatter(order, x, out):
    for i in prange(len(x)):
        for j in range(x.shape[1]):
            out[order[i], j] = x[i, j]


def test_parallel_takes_the_users_word():
    order, x, out = np.random.default_rng(0).permutation(3000), floats(3000, 4), np.zeros((3000, 4))
    assert verdicts(scatter, order, x, out)[1].startswith("does not run on threads")
    trusting = cinn_jit.jit(scatter, parallel=True, threads=2)
    assert "runs on threads" in str(trusting.explain(order, x, out))
    pickle.loads(pickle.dumps(trusting))(order, x, out)
    assert np.array_equal(out[order], x)


def test_a_race_stays_inside_the_arrays():
    @cinn_jit.jit(parallel=True, threads=2)
    def race(places, table):
        for i in prange(4000):
            for j in range(len(places)):
                places[j] = (i % 2) * 10**12 * (j == 40) + table[places[j] % (10**12)]
                places[j] %= 10**12

    places = np.arange(64)
    race(places, np.arange(64)[::-1].copy())
    assert places.min() >= 0 and places.max() < 64


def test_a_whole_array_is_still_a_reduction():
    @cinn_jit.jit(parallel=True, threads=2)
    def column_sums(x):
        total = np.zeros(x.shape[1])
        for i in prange(len(x)):
            total += x[i]
        return total

    x = np.round(floats(20_000, 5) * 9)
    assert "runs on threads" not in str(column_sums.explain(x))
    assert np.array_equal(column_sums(x), x.sum(0))


def test_a_total_that_starts_afresh_keeps_what_it_has_last_been_given():
    def since_last(x):
        total, has_begun = 5.0, 0
        for i in prange(len(x)):
            if has_begun == 0:
                total = 0.0
            for j in range(3):
                total += x[i] * j
            if i > 2:
                has_begun = 1
        return total

    x = np.arange(3000.0)
    assert cinn_jit.jit(since_last, threads=2)(x) == since_last(x)

"""A generator computes an item only when that is asked for, also where its count is known while compiling."""

import itertools

import cinn_jit
import numpy as np
import pytest


def pops_until_found(items):
    return any(items.pop() > 0 for _ in range(3))


def pops_its_own(x):
    items = [1, 2, 3, 4]
    return any(items.pop() > x for _ in range(3)), items


def feeds_itself(items):
    for i, value in enumerate(items[k] * 2 for k in range(3)):
        items[i + 1] = value


def updates_from_itself(table):
    table.update((k + 1, table[k] + 1) for k in range(3))


def test_its_changes_and_its_reads_wait(behaves):
    behaves(pops_until_found, ([1, 2, 3, 4],), ([1, 2, -3, -4],))
    behaves(pops_its_own, (0,), (3,), (9,))
    behaves(feeds_itself, ([1, 1, 1, 1],))
    behaves(updates_from_itself, ({0: 5},))


DRAWS = [
    lambda rng: (any(rng.random() < 0.9 for _ in range(3)), rng.random()),
    lambda rng: [value - rng.random() for value in (rng.random() for _ in range(2))],
    lambda rng: (next(rng.random() for _ in range(3)), rng.random()),
    lambda rng: (list(zip(range(2), (rng.random() for _ in range(4)))), rng.random()),
    lambda rng: (list(zip((rng.random() for _ in range(4)), enumerate("ab"))), rng.random()),
    lambda rng: (sum(rng.random() for _ in range(3)), tuple(rng.random() for _ in range(2))),
]


@pytest.mark.parametrize("function", DRAWS)
def test_its_draws_come_in_pythons_order(function):
    assert cinn_jit.jit(function)(np.random.default_rng(0)) == function(np.random.default_rng(0))


def first_large(x):
    for value in (x[i] for i in range(3)):
        if value > 1:
            return value
    return -1.0


def first_of_short_list(x):
    try:
        return any(item > 0 for item in ([x[0], x[1]][i] for i in range(3)))
    except IndexError:
        return None


SEARCHES = [
    first_large,
    lambda x: any(x[i] > 1 for i in range(3)),
    lambda x: all(x[i] < 1 for i in range(3)),
    lambda x: next(x[i] for i in range(3)),
    lambda x: 2.0 in (x[i] for i in range(3)),
    lambda x: [a * b for a, b in zip((1, 2), (x[i] for i in range(3)))],
    lambda x: any(map(lambda i: x[i] > 1, range(3))),
    lambda x: any(value > 1 for value in itertools.chain(x[i] for i in range(3))),
    lambda x: any(x[int(x[0]) * i] > 1 for i in range(3)),
    lambda x: any(x.shape[i] == 2 for i in range(3)),
]


@pytest.mark.parametrize("function", SEARCHES)
def test_an_item_that_is_not_asked_for_cannot_fail(function, behaves):
    behaves(function, *((np.array(x),) for x in ([2.0, 0], [0.0, 2], [0.0, 0], [0.0, 0, 2])))


def test_nor_can_a_list_or_a_division(behaves):
    behaves(first_of_short_list, (np.array([2.0, 0]),), (np.array([0.0, 2]),))
    behaves(lambda n, items: any(n % item == 0 for item in items), (12, [4, 0]), (12, [5, 0]), (12, [5, 7]))
    behaves(lambda items: any(4 / item > 0 for item in items), ([2, 0],), ([0, 2],))


def test_the_rounds_before_an_item_fails_are_done(behaves):
    behaves(lambda table, items: table.update((item, 6 // (item - 3)) for item in items), ({}, [1, 2, 3]))


def test_one_that_cannot_fail_or_is_used_up_still_fuses():
    def smooth(x, w):
        assert all(size > 0 for size in x.shape)
        return sum(x[k : len(x) - 2 + k] * w[k] for k in range(3))

    assert str(cinn_jit.jit(smooth).explain(np.ones(9), np.ones(3))).count("group") == 1


def test_strings_are_joined(behaves):
    behaves(lambda x: (",".join(name for name in "ab"), "x".join(map(str, x.shape))), (np.ones((2, 3)),))

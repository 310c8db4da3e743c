"""A write to some elements of an argument leaves the others alone, so that threads can share an array as in NumPy."""

from concurrent.futures import ThreadPoolExecutor

import cinn_jit
import numpy as np
import pytest


def by_branch(a, mine):
    for i in range(len(a)):
        if mine[i]:
            a[i] += 1


def by_nested_branches(a, mine):
    for i in range(len(a)):
        if mine[i]:
            if i % 3:
                a[i] += 1
            else:
                a[i] = a[i] + 1


def by_mask(a, mine):
    a[mine] += 1


def by_mask_and_vector(a, mine):
    a[mine] = a[mine] + np.ones(mine.sum(), a.dtype)


def by_where(a, mine):
    np.add(a, 1, out=a, where=mine)


def by_copyto(a, mine):
    np.copyto(a, a + 1, where=mine)


def by_columns(a, mine):
    a[None][:, np.flatnonzero(mine)] += 1


def by_at(a, mine):
    np.add.at(a, np.flatnonzero(mine), 1)


def along_axis(a, mine):
    places = np.flatnonzero(mine)
    np.put_along_axis(a, places, a[places] + 1, 0)


WAYS = [by_branch, by_nested_branches, by_mask, by_mask_and_vector, by_where, by_copyto, by_columns, by_at, along_axis]


@pytest.mark.parametrize("function", WAYS)
@pytest.mark.parametrize("dtype", ["i2", "f8"])
def test_threads_lose_no_update(function, dtype):
    jitted, a, calls = cinn_jit.jit(function, threads=1), np.zeros(20_000, dtype), 40

    def work(owner):
        mine = np.arange(len(a)) % 2 == owner
        for _ in range(calls):
            jitted(a, mine)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, range(2)))
    assert (a == calls).all()


@pytest.mark.parametrize("function", WAYS)
@pytest.mark.parametrize("dtype", ["u1", "f2", "i4", "f8", "c16"])
def test_each_way_writes_what_numpy_does(function, dtype, behaves):
    def call(length, step, share):
        return np.arange(length * 2).astype(dtype)[::step][:length], np.random.default_rng(1).random(length) < share

    cases = [(0, 1, 1), (5, 1, 0.5), (200, 1, 0.5), (200, 1, 1), (131, -1, 0.9), (700, 2, 0.1)]
    behaves(function, *(lambda case=case: call(*case) for case in cases))


def fill(a, mask, value):
    a[mask] = value


def fill_rows(a, value):
    a[:, a[0] > 4] = value
    a[a[:, 0] > 50, 1:] = -1
    np.fill_diagonal(a, value)
    np.subtract.at(a, ([1, 2, 1], [0, 3, 0]), 5)
    np.put_along_axis(a, indices=np.ones((len(a), 1), int), values=7, axis=1)


@pytest.mark.parametrize("view", [lambda a: a, np.transpose, lambda a: a[::-1, ::2], lambda a: a[:, :5]])
def test_any_layout_takes_a_mask(view, behaves):
    def matrix():
        return view(np.arange(9.0 * 70).reshape(9, 70) % 67)

    behaves(fill, lambda: (matrix(), matrix() > 30, 0.5), lambda: (matrix(), matrix()[:, 0] > 3, matrix()[0]))
    behaves(fill, lambda: (matrix(), np.ones(2, bool), 1))
    behaves(fill_rows, lambda: (matrix(), 2))


def test_one_flag_may_stand_for_the_mask(behaves):
    calls = [(np.zeros(shape), flag) for shape in ((), (3,)) for flag in (True, False, np.True_, np.array(False))]
    behaves(lambda a, flag: np.copyto(a, 5.0, where=flag), *calls)


def test_an_error_undoes_only_its_own_loops_part():
    @cinn_jit.jit(threads=2)
    def add_to(a, column, start, stop):
        for i in range(start, stop):
            for k in range(100):
                a[i, column] += np.cos(0.0 * k)

    def fail(a):
        for _ in range(10):
            with pytest.raises(IndexError):
                add_to(a, 1, 1000, len(a) + 1)

    with ThreadPoolExecutor(1) as pool:
        failing, calls = pool.submit(fail, a := np.zeros((2000, 2))), 0
        while not failing.done():
            a[:, 0] += 1
            a[:1000, 1] += 1
            calls += 1
        failing.result()
    assert (a[:, 0] == calls).all() and (a[:1000, 1] == calls).all() and (a[1000:, 1] == 1000).all()


WIDER = [
    (np.add, np.float32([-16777216, 1]), [16777217.0, 2.0**-30]),
    (np.subtract, np.float32([16777216, 1]), [16777217.0, 0.1]),
    (np.add, np.float16([-60000, 1]), np.float32([70000, 0.1])),
    (np.add, np.float32([-16777216, 1]), [16777217, 1]),
    (np.add, np.complex64([-16777216j, 1]), [16777217j, 0.1]),
    (np.multiply, np.float32([1e-30, 1]), [1e50, 0.1]),
    (np.maximum, np.int16([0, 1]), [40000, 5]),
    (np.add, np.int8([100, 1]), [300, 5]),
]


@pytest.mark.parametrize(("ufunc", "a", "b"), WIDER)
def test_at_takes_each_step_in_the_common_dtype(ufunc, a, b, behaves):
    behaves(lambda a, b: ufunc.at(a, [0, 0], b), (a, np.array(b)))
    behaves(lambda a, b: (own := a.copy(), ufunc.at(own, [0, 1], b)), (a, np.array(b)))


def test_at_takes_a_python_float_as_an_operator_does():
    """So does NumPy 2.6. Up to 2.4 at least, it took one for an `f64` there."""
    a = np.random.default_rng(0).standard_normal(200).astype("f4") / 8
    wanted = (a + 0.1) * 0.7
    cinn_jit.jit(lambda a, b: (np.add.at(a, np.arange(200), 0.1), np.multiply.at(a, np.arange(200), b)))(a, 0.7)
    assert (a == wanted).all()


def clear_large(a):
    places = [i for i in range(len(a)) if a[i] > 9]
    picked = a[places], np.take(a, places), np.delete(a, places)
    np.add.at(a, places, 1)
    a[places] *= 2
    return picked


def test_an_empty_list_is_an_index(behaves):
    behaves(clear_large, (np.array([1.0, 20]),), (np.arange(3.0),))
    behaves(lambda a, places: a[places], (np.ones(3), []), (np.ones(3), [1.0]), (np.ones(3), np.ones(2)))


def mixed_keys(a, mask, places):
    total = 0.0
    for i in range(len(a) - 2):
        a[i, a[i, :, 0] > 40] = 1
        a[i, mask, 1] += 2
        a[i : i + 1, mask] -= 3
        a[places + i, 1:] = a[i, 1:] * 0.5
        a[i, :, places] *= 2
        a[i, places, 1:] += a[i + 1 :: len(a), places, :2][0]
        a[i, a[i] > 50] = -1
        total += (a[i, :, places] * np.arange(4)).sum() + a[-1 - i, places, ::-1][0, 0]
    return total


def test_mixed_keys_in_a_loop(behaves):
    a, mask = np.arange(72.0).reshape(6, 4, 3), np.array([True, False, True, True])
    behaves(mixed_keys, (a, mask, np.array([0, 2])), (a, mask, np.array([0, 3])), (a, mask[:3], np.array([0, 2])))

"""Sorts, sets, repeats, selections and `einsum`, at the sizes and values where their algorithms change."""

import cinn_jit
import numpy as np
import pytest

DTYPES = ["i1", "i4", "u4", "i8", "u8", "f4", "f8"]


def samples(dtype, *shape):
    draw = np.random.default_rng(sum(shape))
    yield draw.integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]
    yield draw.integers(-3, 3, shape).astype(dtype)
    if dtype[0] == "f":
        yield draw.choice([0.0, -0.0, np.nan, -np.inf, 1, 1 + 2**-52, 1 + 2**-23, -1e30], shape).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_sorts_are_stable(dtype):
    sort = cinn_jit.jit(lambda x: (np.sort(x), np.argsort(x)), threads=2)
    for shape in (40, 1), (40, 8), (9, 65), (3, 300), (1, 20_000):
        for x in samples(dtype, *shape):
            (values, order), wanted = sort(x), np.sort(x, kind="stable")
            np.testing.assert_array_equal(order, np.argsort(x, kind="stable"))
            np.testing.assert_array_equal(values, wanted)
            np.testing.assert_array_equal(np.signbit(values[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("dtype", DTYPES)
def test_members_of_narrow_and_wide_sets(dtype):
    members = cinn_jit.jit(lambda x, others: np.isin(x, others))
    for x in samples(dtype, 900):
        for others in (*samples(dtype, 70), x[::7], x[:1], x[:0]):
            np.testing.assert_array_equal(members(x, others), (x[:, None] == others).any(1))


def test_repeat_by_counts(behaves):
    counts = np.array([0, 3, 0, 0, 9, 1, 4, 5, 0])
    calls = [(np.arange(9.0), counts), (np.arange(9.0), counts * 0), (np.arange(9.0), counts - 1)]
    behaves(lambda x, counts: np.repeat(x, counts), *calls, (np.zeros(0), counts[:0]))


def test_costly_work_after_a_mask(agrees):
    def rare(x, y, keep):
        return np.exp(x[keep] * y[0]) * np.cos(y[keep]), np.sin(x)[:, y[0] > 0], np.log(x[x > 1]) + 1

    x, y = np.random.default_rng(0).standard_normal((2, 50, 7))
    agrees(rare, x, y, x[:, 0] > 1)
    agrees(rare, x, y, x[:, 0] > 9)


def test_einsum_chooses_its_order_at_the_call(behaves):
    def chain(a, b, c):
        return (
            np.einsum("ij,kj,kl->il", a, b, c, optimize=True)
            + np.einsum("ij,kj,kl,ml", a, b, c, c[:2], optimize=True).sum()
        )

    def ramps(*shapes):
        return tuple(np.arange(rows * columns).reshape(rows, columns) % 5 for rows, columns in shapes)

    behaves(chain, ramps((9, 2), (8, 2), (8, 3)), ramps((2, 9), (3, 9), (3, 8)), ramps((2, 9), (3, 1), (3, 8)))
    behaves(chain, ramps((2, 9), (3, 8), (3, 8)))
    # The other order would make 10**12 elements.
    tall = np.ones((10**6, 1), np.float32)
    assert cinn_jit.jit(lambda a: np.einsum("ij,kj,kl->il", a, a, a, optimize=True))(tall)[0, 0] == 10**6


@pytest.mark.parametrize("dtype", DTYPES)
def test_lines_of_a_few_runs_sort_stably(dtype):
    sort = cinn_jit.jit(lambda x: (np.sort(x), np.argsort(x)))
    for x in samples(dtype, 700):
        rising, distinct = np.sort(x), np.unique(x)
        for parts in [rising], [rising, rising[::-1]], [distinct[::-1], rising, distinct], [rising] * 7:
            line = np.concatenate(parts)
            (values, order), wanted = sort(line), np.argsort(line, kind="stable")
            np.testing.assert_array_equal(order, wanted)
            np.testing.assert_array_equal(values, line[wanted])
            np.testing.assert_array_equal(np.signbit(values[values == 0]), np.signbit(line[wanted][values == 0]))


def test_a_mask_may_spell_true_with_any_byte(behaves):
    draw = np.random.default_rng(0)
    masks = [(draw.integers(0, 256, n) * (draw.random(n) < 0.01)).astype("u1").view(bool) for n in (0, 63, 9000)]
    calls = [(own, draw.random((len(own), 3))) for own in (*masks, masks[2][::2])]
    behaves(lambda mask, x: (np.flatnonzero(mask), x[mask], x[:, 0][mask], x.T[:, mask]), *calls)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolutions_of_any_two_lengths(behaves, mode):
    calls = [(np.arange(float(n)), np.arange(2, m + 2) % 5) for n in (1, 2, 5, 40) for m in (1, 4, 5, 41, 0)]
    behaves(lambda a, v: (np.convolve(a, v, mode), np.correlate(a, v, mode)), *calls)


def test_searches_of_masks_that_are_decided_early_or_late(behaves):
    def masks(shape):
        for places in [], [0], [70_000, 299_999], [299_999]:
            mask = np.zeros(300_000, bool)
            mask[places] = True
            yield from [(mask.reshape(shape),), (~mask.reshape(shape).T,)]

    for search in np.any, np.all, np.argmax, np.argmin:
        behaves(lambda mask, search=search: search(mask), *masks(-1))
        behaves(lambda mask, search=search: (search(mask), search(mask, 0), search(mask, 1)), *masks((3, -1)))

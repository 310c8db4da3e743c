"""Each function runs under `jit` and under NumPy, and must leave the same results and arguments."""

import math
import signal
import threading

import cinn_jit
import numpy as np
import pytest
from cases import Cases
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = np.random.default_rng(0)
CASES = Cases()
on = CASES.on


def vector(size=23):
    return RANDOM.random(size) + 0.5


def matrix(rows=19, columns=19):
    return RANDOM.random((rows, columns)) + 20 * np.eye(rows, columns)


def outcome(function, args):
    args = [arg.copy(order="K") if isinstance(arg, np.ndarray) else arg for arg in args]
    result = function(*args)
    return [*(result if isinstance(result, tuple | list) else [result]), *args]


def agree(jitted, args):
    for ours, numpys in zip(outcome(jitted, args), outcome(jitted.__wrapped__, args), strict=True):
        if numpys is None or isinstance(numpys, str):
            assert ours == numpys
        else:
            assert_allclose(np.asarray(ours), np.asarray(numpys), rtol=1e-6, atol=1e-12, strict=True)


def kernels(jitted):
    return jitted.explain().count(f"{jitted.__name__}(")


@on(matrix(), None, True, "l2")
@on(matrix(), -1, False, "max")
def flags(x, axis, centre, norm):
    if centre and x.ndim > 1:
        x = x - x.mean(axis=axis, keepdims=True)
    if norm not in ("l2", "max"):
        raise ValueError(f"unknown norm {norm}")
    elif norm == "l2" or axis is None:
        return x / np.sqrt((x * x).sum())
    assert x.dtype == np.float64 and 0 < x.ndim <= 2, "floats only"
    with np.errstate(divide="ignore"):
        return x / (np.abs(x).max(axis=axis, keepdims=True) if isinstance(axis, int) else 1)


@on(vector())
def containers(x):
    parts, scale = [], lambda y, k=2: k * y

    def shifted(k):
        return x[k:] + len(parts)

    for k, (f, weight) in enumerate(zip((np.sin, scale), [0.5, 2]), 1):
        if k == 7:
            continue
        parts.append(weight * f(shifted(k))[:5])
    squares = [p * q for p in parts for q in parts if p is not None]
    parts += reversed(squares)
    parts[0] = parts.pop()
    first, *others = parts
    return first, sum(p * 2 for p in others), all(p.ndim == 1 for p in parts), max(k for k in range(3))


@on(vector(), 5)
@on(vector(), -3)
@on(vector(), 0)
@on(vector(), np.int32(4))
def integer_sizes(x, k):
    n = len(x)
    sizes = math.ceil(n / 4), int(n * 0.5), min(abs(k), n), max(n - k, 0), int(math.sqrt(n))
    return x[:k], np.roll(x, k), x[k : k + 1].sum() + x, *[np.ones(size) for size in sizes]


@on(matrix(4, 3), 2, vector(3))
@on(matrix(4, 3), -1, vector(3))
def store_row(cache, position, row):
    cache[position] = row


def bump(y):
    y[::2] += 1


@on(matrix(5, 6))
@on(np.asfortranarray(matrix(5, 6)))
def views_alias(x):
    row, column, before, corner = x[1], x.T[2], x.copy(), x[1, 2]
    bump(row)
    column *= 2
    x[::-1, 0], x[0] = x[:, 0], x[1]
    x[1:] = x[:-1]
    a, b = np.split(x, 2, axis=1)
    a -= b
    return row + 0, column + 0, before, corner


@on(matrix(4, 6))
def reshapes_alias(x):
    y = np.zeros((2, 12))
    flat = y.reshape(-1)
    flat[::5] = 3
    y[1] += x.ravel()[:12]
    x.reshape(-1)[3:9] = flat[10:16]
    z = (x.T + 1).reshape(-1)
    z[0] = 7
    return y, flat + 0, z


@on(matrix(4, 5) - 0.5, vector(4))
def masks(x, v):
    x[x < 0] = 0
    small = x < 0.3
    x[small] = np.sqrt(x[small]) + 1
    x[v > 1] *= 2
    x[:, x[0] > 1] = -1
    x[v > 1] = np.arange(5)
    v[[0, 2]] += 1
    np.add.at(v, [1, 1], 1)
    v[v.argmax()] = 0
    np.fill_diagonal(x, 9)


@on(vector(), vector().astype(np.float32), np.arange(23))
def out_and_casts(x, y, counts):
    np.add(x, 1, out=y)
    np.multiply(y, y, y)
    y += x
    counts[:] = 10 * x
    counts //= 2
    x.sort()
    empty = np.empty_like(x)
    empty.fill(2)
    return np.sum(np.stack([x, empty]), axis=0, out=empty)


@on(matrix(), 0.2, 20)
@on(matrix(), 0.2, 0)
def heat(u0, alpha, steps):
    u = u0.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += alpha * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        u[0, :] = 100
        u[:, -1] = u[:, -2]
    return u


@on(matrix(), vector(19))
def triangular(a, b):
    n = len(b)
    for i in range(n):
        for j in range(i):
            a[i, j] -= a[i, :j] @ a[:j, j]
            a[i, j] /= a[j, j]
        for j in range(i, n):
            a[i, j] -= a[i, :i] @ a[:i, j]
    x = np.empty_like(b)
    for i in range(n - 1, -1, -1):
        x[i] = (b[i] - a[i, i + 1 :] @ x[i + 1 :]) / a[i, i]
    return x, i


@on(matrix().astype(np.float32))
@on(matrix(0, 3))
def accumulators(x):
    total, rows, count, previous = 0, 0.0, 0, None
    for k, row in enumerate(x):
        total += row[0] * k
        rows = rows + row
        count += 2
        previous = row * 1 if previous is None else previous + row
    return total, rows, count, previous


@on(vector(), 30)
def rebinding(u, steps):
    a, b = u.copy(), np.zeros_like(u)
    for _ in range(steps):
        b[1:-1] = (a[:-2] + a[2:]) / 2
        a, b = b, a
    v = u
    for _ in range(steps):
        v = np.roll(v, 1) * 0.5 + v
    return a, b, v


def relaxed(u):
    u[1:] = (u[1:] + u[:-1]) / 2
    return u


@on(vector(), 30)
def same_array(u, steps):
    for _ in range(steps):
        u = relaxed(u)
    return u


@on(matrix())
def branches_on_an_index(x):
    n = len(x)
    for i in range(n):
        for j in reversed(range(n)):
            if j - 1 >= 0 and i + 1 < n:
                x[i, j] = max(x[i, j], x[i + 1, j - 1])
            elif i == j:
                x[i, j] = 0
        x[i, 0] += x[i + 1, 1] if i < n - 1 else 0


@on(np.array([0, 2, 2, 7], np.uint32), RANDOM.integers(0, 23, 7), vector(7), vector())
def sizes_from_elements(starts, columns, values, x):
    y = np.empty(starts.size - 1)
    for i in range(starts.size - 1):
        y[i] = values[starts[i] : starts[i + 1]] @ x[columns[starts[i] : starts[i + 1]]]
    return y, x[: starts[1]]


@on(vector(), 20)
def unrolled_after_all(x, steps):
    history, grown = [], x[:1]
    for t in range(steps):
        history.append(x[t] * t)
        grown = np.concatenate([grown, grown[-1:] * 2])
    return np.array(history), grown


@on(vector(), 40)
def masks_in_a_loop(c, steps):
    z, count, kept = np.zeros_like(c), np.zeros(c.shape, np.int32), 0.0
    for _ in range(steps):
        alive = np.abs(z) <= 2
        z[alive] = z[alive] ** 2 + c[alive] - 0.5
        count += alive
        kept += np.sort(z[alive])[:2].sum()
    return count, kept, z[alive]


@on(matrix(6, 20), 3)
def blocks(x, width):
    out = np.zeros((len(x), x.shape[1] - width + 1))
    for j in range(out.shape[1]):
        out[:, j] = (x[:, j : j + width] * x[:, :width]).sum(axis=1)
    for start in range(0, x.shape[1], width):
        x[:, start : start + width] -= x[:, start : start + width].mean()
    return out


@pytest.mark.parametrize("options", [{}, {"backend": "interp"}, {"isa": "cranelift"}], ids=str)
@pytest.mark.parametrize(("function", "args"), CASES)
@pytest.mark.filterwarnings("ignore:.*widens")
def test_agrees_with_numpy(function, args, options):
    jitted = cinn_jit.jit(function, **options)
    agree(jitted, args)
    agree(jitted, args)


@pytest.mark.parametrize(
    ("function", "make"),
    [
        (heat, lambda n: (matrix(n, n + 1), 1 / n, 2 * n)),
        (triangular, lambda n: (matrix(n, n), vector(n))),
        (accumulators, lambda n: (matrix(n, 4),)),
        (rebinding, lambda n: (vector(n), n)),
        (same_array, lambda n: (vector(n), n)),
        (branches_on_an_index, lambda n: (matrix(n, n),)),
        (integer_sizes, lambda n: (vector(n), 6 - n)),
        (blocks, lambda n: (matrix(n, 2 * n), n - 2)),
    ],
)
def test_one_kernel_serves_every_count(function, make):
    jitted = cinn_jit.jit(function, threads=3)
    for n in (5, 2 if function is not blocks else 3, 11):
        agree(jitted, make(n))
    assert kernels(jitted) == 1


def test_a_condition_on_sizes_specialises_on_its_outcome():
    @cinn_jit.jit
    def f(x):
        assert len(x) > 1, "too short"
        if len(x) > 5:
            return x[5:] * 2
        return x * 2

    for n in (2, 3, 6, 9):
        agree(f, (vector(n),))
    assert kernels(f) == 2 and "`if len(x) > 5` being true" in f.explain()
    with pytest.raises(AssertionError, match="too short"):
        f(vector(1))


def test_an_updated_argument_is_returned_itself():
    x = vector()
    assert cinn_jit.jit(relaxed)(x) is x


def test_an_error_leaves_what_python_leaves(behaves):
    def f(a, b, n):
        for i in range(n):
            a[i] = 0
            b[i] = 0

    x = vector()
    behaves(f, lambda: (x.copy(), np.broadcast_to(1.0, 23), 3), lambda: (a := x.copy(), a[::-1], 3), (x, -x, 24))


def loops_while(x):
    while x.sum() > 1:
        x = x / 2
    return x


def breaks(x):
    for i in range(3):
        x[i] = 0
        break


def branches_on_values(x):
    if x[0] > 0:
        x[0] = 0


def narrows(x):
    counts = np.zeros(3, int)
    counts += x[:3]


def writes_a_broadcast(x):
    np.broadcast_to(x, (2, len(x)))[0] = 1


def writes_what_may_be_a_view(x):
    x[None].T.reshape(1, -1).view(np.int64)[0] = 0


@pytest.mark.parametrize("function", [loops_while, breaks, branches_on_values, writes_what_may_be_a_view])
def test_what_only_the_call_decides(function, behaves):
    x = vector()
    behaves(function, (x,), (-x,), lambda: (x.copy()[::2],))


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (narrows, TypeError, "would not cast"),
        (writes_a_broadcast, ValueError, "read-only"),
        (lambda x: flags(x, 0, False, "l3"), ValueError, "unknown norm l3"),
    ],
)
def test_refused(function, error, words):
    with pytest.raises(error, match=words):
        cinn_jit.jit(function)(vector())


def test_a_signal_ends_a_long_loop():
    jitted = cinn_jit.jit(heat)
    jitted(matrix(), 0.1, 20)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
        jitted(matrix(), 0.1, 10**15)


def test_check_takes_a_function_that_assigns():
    cinn_jit.check(same_array, vector(), 20)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
def test_lengths_that_follow_the_index(dtype):
    def sweeps(a, x, order):
        y, most = np.zeros_like(x), np.zeros_like(x)
        for k in order:
            y[k] = a[k, :k] @ x[:k] - a[k:, k] @ x[k:]
            most[k] = (a[k, : k + 1] - x[k::-1]).max()
            a[k, :k] = (a[k, :k] + np.concatenate((x[:40], -x))[:k]) % 5
            x[k:] = (x[k:] - x[k:][::-1] + 1) % 3
        return y, most

    rng = np.random.default_rng(0)
    jitted = cinn_jit.jit(sweeps)
    for n in (150, 3000 if dtype == "float64" else 70, 150):
        a, x = rng.integers(-3, 4, (n, n)).astype(dtype), rng.integers(-3, 4, n).astype(dtype)
        order = np.concatenate((np.arange(60), rng.integers(0, n, 90), rng.integers(0, 20, 60)))
        ours, numpys = (a.copy(), x.copy()), (a, x)
        for found, wanted in zip(jitted(*ours, order) + ours, sweeps(*numpys, order) + numpys):
            assert_array_equal(found, wanted, strict=True)

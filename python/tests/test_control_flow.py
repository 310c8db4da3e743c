"""Branches, loops and recursion that depend on the call."""

import signal
import threading

import cinn_jit
import numpy as np
import pytest
from cases import Cases
from cinn_jit import jit

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0, 2.0])
K = np.array([3, 1, 4, 1, 5, 0, 2])
M = np.arange(12.0).reshape(3, 4) - 4
VECTORS = (X,), (-X,), (X[:1],), (X[:0],), (K,)
COUNTS = (0,), (1,), (7,), (-2,)
CASES = Cases()
on = CASES.on


@on((27,), (1,), (np.int32(6),))
def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, n


@on((X, 4.0), (X, 7.0), (X[:0], 1.0))
def else_of_a_for(x, wanted):
    for i, value in enumerate(x):
        if value < 0:
            continue
        if value == wanted:
            break
    else:
        return None
    return i


@on(*COUNTS)
def else_of_a_while(n):
    total = 0
    for i in range(3):
        while n > 0:
            n -= 1
            if n == 4:
                break
        else:
            total += 10
            continue
        total += i + 1
    return total, n


@on((M, 2.0), (M, 99.0), (M[:0], 0.0))
def returns_from_two_loops(m, wanted):
    for i in range(m.shape[0]):
        for j in range(m.shape[1]):
            if m[i, j] == wanted:
                return i, j
    return -1, -1


@on((X, 0), (X, 1), (X, 7), (X, -9))
def short_circuits(x, i):
    inside = 0 <= i < len(x) and x[i] > 0
    return inside, i >= len(x) or i < 0 or x[i], not inside, i and x[0]


def counted(calls, value):
    calls[0] += 1
    return value


@on(*[(np.zeros(1, int), k) for k in (-1, 2, 9)])
def a_chain_evaluates_each_once(calls, k):
    return 0 < counted(calls, k) < counted(calls, 5) <= counted(calls, k + 3)


@on(*VECTORS)
def asserts_and_raises(x):
    for i in range(len(x)):
        assert x[i] != -3, "minus three"
        if x[i] == 5:
            raise KeyError("five")
        x[i] = 0


@on((0, 7, 2), (7, 0, -3), (3, 3, 1), (0, 5, -1), (0, 5, 0), (2**63 - 3, 2**63 - 1, 5), (2**62, -(2**61), -(2**62)))
@on((np.uint8(250), np.uint8(255), np.int8(2)), (0.0, 3, 1))
def ranges(start, stop, step):
    count, last, first = 0, -1, -1
    for last in range(start, stop, step):
        count += 1
    for first in reversed(range(start, stop, step)):
        count += 1
    return count, first, last, len(range(start, stop, step))


@on((X, K), (X[:2], K), (X, K[:0]))
def iterators(x, k):
    total = 0
    for i, (a, b) in enumerate(zip(reversed(x), k), start=len(k)):
        if a > 0:
            total += i * a - b
    return total


@on((X, K), (X[:2], K), (X, K[:2]))
def strict_zip(x, k):
    for i, (a, b) in enumerate(zip(x, k, strict=True)):
        if a > 0:
            x[i] = b


@on((M,), (M[:, :0],), (M[None],), (np.array(2.0),))
def ndindex(m):
    count = 0
    for at in np.ndindex(m.shape):
        if m[at] > 0:
            m[at] = count
        count += 1
    return count


@on((M[:, :2],), (M[:, :3],), (M[:0, :3],))
def unpacks_rows(m):
    total = 0
    for a, b in m:
        if a > 0:
            total += b
    return total


@on(*VECTORS)
def sees_its_own_writes(x):
    for i, value in enumerate(x):
        if i + 1 < len(x):
            x[i + 1] += value


@on(*COUNTS)
def rebinds_the_index_and_the_count(n):
    total = 0
    for i in range(n):
        if i % 2:
            i, n = i * 10, 0
        total += i
    return total, n


@on(*VECTORS)
def unbound_after_a_loop(x):
    for value in x:
        if value > 4:
            found = value
    return found


@on(*VECTORS)
def bound_by_an_earlier_round(x):
    for i in range(len(x)):
        if i > 0:
            x[i] -= previous  # noqa: F821
        previous = x[i]  # noqa: F841


@on(*VECTORS)
def none_until_found(x):
    best = None
    for value in x:
        if best is None or value > best:
            best = value
    return best


@on(*VECTORS)
def strings_as_states(x):
    state, turns = "flat", 0
    for value in x:
        new = "up" if value > 0 else "down"
        if new != state:
            turns += 1
        state = new
    return turns, state == "up"


@on((X,), (X[:0],))
def a_shape_changes(x):
    grown = x[:0]
    while len(x) > 1:
        x = x[:-1:2] + x[1::2]
        grown = np.concatenate((grown, x))
    return x, grown


@on((X,), (-X,))
def a_rank_depends_on_the_data(x):
    y = x if x[0] > 0 else x[:, None] * x
    return y.sum(), y.ndim, y * 2


@on((np.array([2.0, 9.0]), 1e-9))
def converges(a, tolerance):
    x = a.copy()
    while True:
        new = (x + a / x) / 2
        if np.abs(new - x).max() < tolerance:
            return new
        x = new


@on(*COUNTS)
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@on((0,), (9,), (300,))
def is_even(n):
    return True if n == 0 else is_odd(n - 1)


@on(*VECTORS)
def quicksort(x):
    if len(x) < 2:
        return
    pivot, low = x[-1], 0
    for i in range(len(x)):
        if x[i] <= pivot:
            x[i], x[low] = x[low], x[i]
            low += 1
    quicksort(x[: low - 1])
    quicksort(x[low:])


@on(*VECTORS)
def sorts_by_masks(x):
    if len(x) < 2:
        return x
    rest = x[1:]
    return np.concatenate((sorts_by_masks(rest[rest < x[0]]), x[:1], sorts_by_masks(rest[rest >= x[0]])))


@on((12, 18), (7, 0), (np.int16(12), 18))
def euclid(a, b, *, depth=0):
    if b == 0:
        return a, 1, 0, depth
    g, x, y, depth = euclid(b=a % b, a=b, depth=depth + 1)
    return g, y, x - a // b * y, depth


@on((K, 0), (K, 2), (K, 6), (K, 9))
def a_closure_recurses(k, start):
    seen, scale = np.zeros(len(k), bool), start + 1

    def visit(i):
        if seen[i]:
            return 0
        seen[i] = True
        return scale + visit(k[i])

    return visit(start), seen


@on(*VECTORS)
def a_closure_sees_the_current_value(x):
    def shifted(value, by=1):
        return value + offset * by

    offset = 0
    for i in range(len(x)):
        if x[i] > 0:
            offset += 1
        x[i] = shifted(x[i], by=2)


@on(*VECTORS)
def generators(x):
    return sum(v * 2 for v in x), any(v > 8 for v in x), all(x[i] < 9 for i in range(len(x)))


@on(*VECTORS)
def builtins_over_arrays(x):
    if len(x) and x[0] > 0:
        return max(x), min(abs(v) for v in x), sum(x)
    return max(x)


@on(*VECTORS)
def a_break_in_an_unrolled_loop(x):
    for limit in (8, 4.5, 0):
        if (x > limit).sum() > 1:
            break
    return limit


@on(*VECTORS)
def a_short_list_is_carried(x):
    counts = [0, 0]
    for value in x:
        if value > 0:
            counts = [counts[0] + 1, counts[1]]
    return counts


@on((X, 0), (X, -1), (X, 3))
def a_tuple_is_indexed(x, start):
    steps = (1, -2, 3)
    for i in range(start, 3):
        if x[i] > 0:
            x[i] = steps[i]
    return steps[start]


@on((X,), (-X,))
def chooses_a_function(x):
    function = np.floor if x[0] > 0 else np.abs
    return function(x)


@on((X,), (-X,))
def division_by_zero_on_a_way_not_taken(x):
    count = 0
    if x[0] < 0:
        return 1 / count
    return 1.0


@on((X,), (-X,))
def an_empty_reduction_on_a_way_not_taken(x):
    x[1] = 7
    if x[0] < 0:
        return x[:0].max()


@on((X,), (2 * X,))
def every_type_raises_on_a_way_not_taken(x):
    if x[0] > 5:
        return (1 if x[1] > 0 else 2.5) / 0
    return 1


@on((K, 1.0), (-K, 1.0))
def every_type_raises_in_a_loop(k, p):
    s = count = 0
    for i in range(len(k)):
        count += 1
        t = k[i] // i or k[:i].sum()
        if -2 < t % s <= s:
            break
        if s >= t:
            s += (-2 if p < -2 else 4 if p > 4 else p) / 0
    return s


@on((X, 1), (X, 9))
def an_index_is_checked_though_only_a_size_is_used(x, k):
    return len(x[:, None][k])


@on(*VECTORS)
def a_slice_of_a_range(x):
    total = 0
    for i in range(len(x))[1:]:
        if x[i] > 0:
            total += i
    return total


@on((X, K), (X[:0], K[:0]))
def heap_sort(x, k):
    def sift(root, end):
        while 2 * root + 1 < end:
            child = 2 * root + 1
            if child + 1 < end and x[child] < x[child + 1]:
                child += 1
            if not x[root] < x[child]:
                return
            x[root], x[child], k[root], k[child] = x[child], x[root], k[child], k[root]
            root = child

    for start in range(len(x) // 2 - 1, -1, -1):
        sift(start, len(x))
    for end in reversed(range(1, len(x))):
        x[0], x[end], k[0], k[end] = x[end], x[0], k[end], k[0]
        sift(0, end)


@on((b"kitten", b"sitting"), (b"", b"ab"), (K, K[::-1]), ([1, 2, 3], [2, 3]))
def edit_distance(a, b):
    previous, current = np.arange(len(b) + 1), np.zeros(len(b) + 1, int)
    for i, left in enumerate(a, 1):
        current[0] = i
        for j, right in enumerate(b, 1):
            current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (left != right))
        previous, current = current, previous
    return previous[-1]


@on((0.25 + 0.5j, 30), (1 + 1j, 30), (np.complex64(1j), 9))
def escape_time(c, limit):
    z = 0
    for count in range(limit):
        z = z * z + c
        if abs(z) > 2:
            return count
    return limit


@on((M[:, :3] + np.eye(3),), (np.zeros((2, 2)),))
def eliminates_with_pivots(a):
    for column in range(len(a)):
        pivot = column + np.argmax(np.abs(a[column:, column]))
        if a[pivot, column] == 0:
            raise ValueError("singular")
        if pivot != column:
            a[[column, pivot]] = a[[pivot, column]]
        a[column] /= a[column, column]
        a[column + 1 :] -= np.outer(a[column + 1 :, column], a[column])


@pytest.mark.parametrize(("function", "calls"), CASES)
def test_behaves_as_in_python(function, calls, behaves):
    behaves(function, *calls)


def test_a_condition_of_rank_1_names_where(refuses):
    def f(x):
        while x > 0:
            x = x - 1

    refuses(Exception, "where", f, X)
    refuses(Exception, "where", lambda x: 1 if x > 0 else 2, X)


def test_an_error_has_its_message_and_line():
    def f(x):
        for i in range(len(x)):
            if x[i] < 0:
                raise ValueError("a negative weight")

    with pytest.raises(ValueError, match=rf"(?s)flow.py:{f.__code__.co_firstlineno + 3}:.*a negative weight"):
        jit(f)(X)


class NegativeWeight(ValueError):
    pass


def test_a_class_of_the_callers_own_is_raised():
    def f(x):
        if x[1] < 0:
            raise NegativeWeight("at 1")

    with pytest.raises(NegativeWeight, match="^at 1$"):
        jit(f)(X)


def test_types_that_never_settle_are_refused(refuses):
    def nests(value, n):
        return 0 if n <= 0 else nests((value, value), n - 1) + 1

    refuses((NotImplementedError, ValueError), "settle|too large", lambda k: nests(k[1], k[0]), K)


def test_a_count_of_differences_may_come_from_the_call(agrees):
    agrees(lambda x: np.diff(x, 1 if x[0] > 0 else 2), X)


def test_a_message_may_hold_values():
    def f(x):
        for i in range(len(x)):
            if x[i] < 0:
                raise ValueError(f"weight {i} is negative")
        return 1

    assert jit(f)(abs(X)) == 1
    with pytest.raises(ValueError, match="is negative"):
        jit(f)(X)


def test_prange_is_a_range():
    def f(x):
        total = 0.0
        for i in cinn_jit.prange(len(x)):
            total += x[i]
        return total

    assert jit(f)(X) == f(X) == X.sum()


def grows(n):
    x = np.zeros(1)
    for i in range(n):
        x = np.concatenate((x[-3:], x[-1:] + i))
    return x


def test_another_count_does_not_compile_again():
    jitted = jit(grows)
    for n in 2, 3, 0, 50, 3000:
        np.testing.assert_array_equal(jitted(n), grows(n))
    assert jitted.explain().count("grows(n: ") == 1


def depth(n):
    return 0 if n == 0 else 1 + depth(n - 1)


@pytest.mark.parametrize("options", [{}, {"backend": "interp"}], ids=str)
@pytest.mark.parametrize("stack", [0, 256 << 10])
def test_endless_recursion_is_a_recursion_error(options, stack):
    def work():
        with pytest.raises(RecursionError):
            jitted(-1)
        results.append(jitted(50))

    jitted, results, old = jit(depth, **options), [], threading.stack_size(stack)
    try:
        (thread := threading.Thread(target=work)).start()
    finally:
        threading.stack_size(old)
    thread.join()
    assert results == [50]


def test_recursion_goes_as_deep_as_pythons():
    assert jit(depth)(990) == 990


def spins(x):
    while True:
        pass


def spins_on_arrays(x):
    while True:
        x = x[x > -5] + 0


def spins_in_short_loops(x):
    for _ in range(2**62):
        for j in range(len(x)):
            x[j] += 1


def spins_in_calls(x):
    return fibonacci(len(x) * 20)


@pytest.mark.parametrize("options", [{}, {"backend": "interp"}], ids=str)
@pytest.mark.parametrize("function", [spins, spins_on_arrays, spins_in_short_loops, spins_in_calls])
def test_a_signal_ends_an_endless_call(function, options):
    jitted = jit(function, **options)
    jitted.explain(X)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        jitted(X.copy())


@pytest.mark.parametrize("masked", [False, True])
def test_another_thread_runs_during_a_call(masked):
    @jit
    def waits(flags, masked):
        flags[0] = 1
        for _ in range(10**6 if masked else 10**10):
            if len(flags[flags > 0]) == 2 if masked else flags[1]:
                return True
            flags[0] = 1
        return False

    def answer():
        while not flags[0] and not done.is_set():
            done.wait(0.001)
        flags[1] = 1

    flags, done = np.zeros(2, int), threading.Event()
    (thread := threading.Thread(target=answer)).start()
    try:
        assert waits(flags, masked)
    finally:
        done.set()
        thread.join()


def test_threads_share_one_procedure():
    jitted, arrays = jit(quicksort), np.random.default_rng(0).random((4, 500))
    wanted = np.sort(arrays)
    threads = [threading.Thread(target=jitted, args=(row,)) for row in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal(arrays, wanted)


@pytest.mark.parametrize(
    ("function", "args"), [(collatz, (27,)), (quicksort, (X,)), (returns_from_two_loops, (M, 2.0)), (ndindex, (M,))]
)
def test_check_takes_a_procedure(function, args):
    cinn_jit.check(function, *args)


def test_check_reports_a_procedure_that_differs():
    def f(x):
        while x[0] > 0:
            return x.astype(np.uint8)

    with pytest.raises(AssertionError, match="but in NumPy"):
        cinn_jit.check(f, np.array([300.0]))


def test_a_routine_that_calls_its_own_code(behaves, refuses):
    def descend(x, low, depth, scale):
        if depth == 0:
            return x[low] * scale if low % 2 else 0
        x[depth % len(x)] += 1
        left = descend(x, low, depth - 1, scale)
        return left + descend(x, low + 1, depth - 1, scale) if depth < 5 else left

    behaves(descend, *((np.arange(9.0), low, depth, 0.5) for low, depth in [(0, 3), (1, 33), (0, 140), (6, 70)]))
    refuses(RecursionError, "1,000", descend, np.arange(9.0), 0, 1003, 0.5)
    assert cinn_jit.jit(descend)(np.zeros(9), 0, 998, 0.5) > 0

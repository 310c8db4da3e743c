"""Many threads at once, which in a free-threaded Python nothing holds apart, and a fork among them."""

import gc
import os
import signal
import sys
import sysconfig
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import cinn_jit
import numpy as np
import pytest

THREADS = 12
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")


def together(work):
    start = threading.Barrier(THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(lambda number: (start.wait(), work(number))[1], range(THREADS)))


def smooth(x, rounds):
    for _ in range(rounds):
        x = (x + np.roll(x, 1)) // 2
    return x


def tally(x):
    counts = {}
    for value in x:
        counts[int(value) % 5] = counts.get(int(value) % 5, 0) + 1
    return [counts[key] for key in sorted(counts)], len(np.trim_zeros(x))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off():
    assert not sys._is_gil_enabled()


@pytest.mark.parametrize("function", [lambda x: np.sort(x * 3)[x > 2], lambda x: smooth(x, 3), tally])
def test_threads_share_a_function_from_its_first_call(function):
    jitted = cinn_jit.jit(function)

    def work(number):
        for size in (7, 300, 20_000):
            x = np.arange(number, number + size, dtype="ilfd"[number % 4])
            np.testing.assert_equal(jitted(x), function(x))
            gc.collect(0)

    together(work)


def test_threads_evaluate_and_register_ops():
    def work(number):
        x = np.arange(50) + number
        cinn_jit.register_op(f"def threads_add{number}(x): return x + {number}", "ElementWise")
        for step in range(10):
            found = cinn_jit.evaluate(f"threads_add{number}(x) * {step}")
            assert (found == (x + number) * step).all() and (cinn_jit.re_evaluate() == found).all()
            assert (cinn_jit.evaluate(f"x * {step}") == x * step).all()

    together(work)


def test_each_thread_gets_its_own_error_under_its_own_errstate():
    pick = cinn_jit.jit(lambda x, at: x[at])

    def work(number):
        with np.errstate(all="raise" if number % 2 else "ignore"):
            for _ in range(200):
                with pytest.raises(NotImplementedError if number % 2 else IndexError) as caught:
                    pick(np.ones(3), np.array([100 + number]))
                assert number % 2 or str(100 + number) in str(caught.value)

    together(work)


def test_threads_share_a_generator_and_lose_no_draw():
    @cinn_jit.jit
    def total(rng, count):
        result = 0
        for _ in range(count):
            result += rng.integers(1 << 20)
        return result

    rng = np.random.default_rng(1)
    wanted = np.random.default_rng(1).integers(1 << 20, size=THREADS * 5000).sum()
    assert sum(together(lambda _: sum(total(rng, 500) for _ in range(10)))) == wanted


def test_threads_that_compile_leave_the_warning_filters_as_they_were():
    before = list(warnings.filters)
    for dtype in "fdFD":
        together(lambda number, t=dtype: cinn_jit.jit(lambda x: np.fft.fft(x, 9 + number))(np.ones(9, t)))
    assert warnings.filters == before


def overlap(function, shared, *calls):
    """Each call takes its copy of `shared` before any ends, and they end in turn. Gives their errors."""
    jitted, flags = cinn_jit.jit(function), np.zeros((len(calls), 2))
    with ThreadPoolExecutor(len(calls)) as pool:
        running = [pool.submit(jitted, shared, own, *call) for own, call in zip(flags, calls)]
        while not flags[:, 0].all() and not any(own.done() for own in running):
            time.sleep(0.001)
        errors = []
        for own, call in zip(flags, running):
            own[1] = 1
            errors.append(call.exception())
    return errors


def wait(flags):
    while not np.polyval(flags, 0):
        flags[0] = 1


def test_threads_keep_each_others_changes_to_a_container():
    def put(shared, flags, key):
        shared[key] = key + 1
        wait(flags)

    def move(shared, flags, key):
        shared.remove(key)
        shared.add(key + 10)
        wait(flags)

    def append(shared, flags, key):
        shared.append(key)
        wait(flags)

    cases = [(put, {9: 9}, {9: 9, 0: 1, 1: 2, 2: 3}), (put, [0] * 4, [1, 2, 3, 0])]
    for function, shared, wanted in cases + [(move, {0, 1, 2, 3}, {3, 10, 11, 12}), (append, [9], [9, 0, 1, 2])]:
        assert overlap(function, shared, [0], [1], [2]) == [None] * 3
        assert shared == wanted


def test_threads_cannot_both_take_a_lists_last_item():
    def take(shared, flags):
        item = shared.pop()
        wait(flags)
        return item

    first, second = overlap(take, shared := [1, 2, 3], [], [])
    assert first is None and isinstance(second, RuntimeError) and "another thread" in str(second)
    assert shared == [1, 2]


def holds_in_a_child(question):
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            os._exit(42 if question() else 1)
        finally:
            os._exit(2)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_child_and_a_grandchild_have_threads_of_their_own():
    x, jitted = np.arange(1e6), cinn_jit.jit(lambda x: np.sin(x).sum(), threads=2)
    wanted = jitted(x)

    def has_threads():
        before = len(os.listdir("/proc/self/task"))
        return jitted(x) == wanted and len(os.listdir("/proc/self/task")) > before

    assert holds_in_a_child(lambda: has_threads() and holds_in_a_child(has_threads))


@forks
def test_a_fork_among_threads_that_compile_and_call():
    jitted, is_done = cinn_jit.jit(smooth), threading.Event()

    def is_right(number):
        x = np.arange(40_000 + number % 3, dtype="hil"[number % 3])[:: 1 + number % 5] % 100
        return (jitted(x, 2) == smooth(x, 2)).all() and (cinn_jit.evaluate(f"x + {number % 50}") >= x).all()

    def churn(number):
        while not is_done.is_set():
            assert is_right(number := number + 1)

    assert is_right(0)
    with ThreadPoolExecutor(3) as pool:
        others = [pool.submit(churn, 17 * number) for number in range(3)]
        try:
            assert all(holds_in_a_child(lambda: all(map(is_right, range(4)))) for _ in range(15))
        finally:
            is_done.set()
        assert [other.result() for other in others] == [None] * 3


@forks
def test_other_threads_run_while_a_fork_waits():
    """The call is one graph, and so has no pause. With no switches by time, only a wait lets the watcher run."""
    kernel = cinn_jit.compile("def k(x: f64[n], y: f64[m]): return sum(sin(x[:, None] + y), 1)", threads=1)

    def watcher_sees_the_call_unfinished():
        out, is_forking, seen = np.zeros(200), threading.Event(), []
        caller = threading.Thread(target=lambda: kernel(np.ones(len(out)), np.ones(1 << 20), out=out))
        watcher = threading.Thread(target=lambda: (is_forking.wait(), seen.append(out[-1])))
        watcher.start()
        caller.start()
        while caller.is_alive() and not out[0]:
            caller.join(0.001)
        is_forking.set()
        assert holds_in_a_child(out.all)
        watcher.join()
        return seen == [0]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        assert any(watcher_sees_the_call_unfinished() for _ in range(10))
    finally:
        sys.setswitchinterval(interval)


@forks
def test_a_fork_does_not_wait_for_an_endless_loop():
    @cinn_jit.jit
    def spin(flags):
        while not np.polyval(flags, 0):
            flags[0] = 1

    flags = np.zeros(2)
    caller = threading.Thread(target=spin, args=[flags])
    caller.start()
    try:
        while caller.is_alive() and not flags[0]:
            caller.join(0.001)
        assert holds_in_a_child(lambda: cinn_jit.evaluate("x + 1", {"x": np.ones(1 << 16)}).all())
        assert caller.is_alive()
    finally:
        flags[1] = 1
        caller.join()


needs_two_cpus = pytest.mark.skipif(cinn_jit.get_num_threads() < 2, reason="one CPU shares no loop")


@cinn_jit.jit(threads=2)
def mark_slowly(out, steps):
    for i in cinn_jit.prange(len(out)):
        x = 0.5
        for _ in range(steps):
            x = 3.9 * x * (1 - x)
        out[i] = x


def when_half_is_marked(out, act):
    """Its rounds are on threads by then, and have several polls to come."""
    for _ in range(120_000):
        if np.count_nonzero(out) >= len(out) // 2:
            return act()
        time.sleep(0.001)
    raise TimeoutError


@forks
@needs_two_cpus
def test_a_fork_waits_for_a_loop_on_threads():
    """Its helpers may be compiling, and would leave their locks shut in the child."""
    out = np.zeros(256)
    caller = threading.Thread(target=mark_slowly, args=[out, 1 << 21])
    caller.start()
    assert when_half_is_marked(out, lambda: holds_in_a_child(out.all))
    caller.join()


@forks
@needs_two_cpus
def test_a_signals_handler_may_call_and_fork_during_a_loop_on_threads():
    out, answers = np.zeros(256), []

    def handler(*_):
        def is_right():
            return cinn_jit.evaluate("x + 1", {"x": np.ones(1 << 16)}).all()

        answers.append(is_right() and holds_in_a_child(is_right))

    sender = threading.Thread(target=when_half_is_marked, args=[out, lambda: os.kill(os.getpid(), signal.SIGUSR1)])
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        sender.start()
        mark_slowly(out, 1 << 21)
        sender.join()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert answers == [True] and out.all()

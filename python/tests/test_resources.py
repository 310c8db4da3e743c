"""Small stacks, and little memory. A failure here kills its process, so each test has one of its own."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

PRELUDE = """
import contextlib, resource, threading
from concurrent.futures import ThreadPoolExecutor
import cinn_jit, numpy as np

def status(field):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))

@contextlib.contextmanager
def running_out(spare):
    old = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + spare, old[1]))
    try:
        yield
    except MemoryError:
        pass
    else:
        raise AssertionError("there was enough memory")
    finally:
        resource.setrlimit(resource.RLIMIT_AS, old)
"""


@pytest.fixture
def run(tmp_path):
    def run(text):
        (script := tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(text))
        done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr

    return run


# From 3.14, Python sets 32 KiB of each stack aside, and its parser needs more than another 32.
LEAST_STACK = 64 << 10 if sys.version_info >= (3, 14) else 32 << 10


def test_the_least_stack_is_enough_to_evaluate(run):
    run(f"""
        def work(x):
            assert np.allclose(cinn_jit.evaluate("sin(x) + x * 2"), np.sin(x) + x * 2)
            assert (cinn_jit.evaluate("x + 1", {{"x": x[::3]}}) == x[::3] + 1).all()
            assert cinn_jit.evaluate("median(x[x > 996])") == 998
            assert isinstance(cinn_jit.validate("x + missing"), cinn_jit.Error)
            assert isinstance(cinn_jit.validate("(" * 300 + "x" + ")" * 300), cinn_jit.Error)

        threading.stack_size({LEAST_STACK})
        ThreadPoolExecutor(1).submit(work, np.arange(1000.0)).result()
    """)


def test_twice_that_is_enough_for_all_else(run):
    run(f"""
        def helper(x):
            return np.sin(x) * 2

        def f(x, steps):
            for _ in range(steps):
                x = helper(x) / 2
            return np.median(x[x > 0]) + x.sum()

        def work(x):
            assert np.isclose(cinn_jit.jit(f)(x, 3), f(x, 3))
            cinn_jit.check(helper, x)
            assert (cinn_jit.compile("def k(x: f64[n]): return sort(x)")(x[::-1]) == x).all()
            cinn_jit.register_op("def thrice(x): return x * 3", "ElementWise")
            assert cinn_jit.evaluate("thrice(x[x > 998]) * 1j", out=np.empty(1, "c8")) == 2997j

        threading.stack_size({2 * LEAST_STACK})
        ThreadPoolExecutor(1).submit(work, np.arange(1000.0)).result()
    """)


def test_indexes_are_compared_on_the_threads_own_stack(run):
    pytest.importorskip("pandas")
    run(f"""
        import pandas as pd

        def work(a, b):
            assert list(cinn_jit.evaluate("a + b")) == [4, 6]

        threading.stack_size({2 * LEAST_STACK})
        ThreadPoolExecutor(1).submit(work, pd.Series([1, 2], ["p", "q"]), pd.Series([3, 4], ["p", "q"])).result()
    """)


def test_many_expressions_leave_little_behind(run):
    run("""
        x = np.arange(1 << 20)[::-1].copy()
        cinn_jit.evaluate("(x * x)[x]")
        before = status("VmRSS")
        for number in range(100):
            assert cinn_jit.evaluate(f"(x * {number} + 1)[x]")[5] == 5 * number + 1
        assert status("VmRSS") - before < 100 << 20
    """)


def test_a_long_sum_of_products_keeps_few_of_them(run):
    run("""
        x, w = np.ones((1 << 16, 16)), np.ones((16, 16))
        before = status("VmHWM")
        total = cinn_jit.evaluate(" + ".join(f"x @ (w + {number})" for number in range(50)))
        assert status("VmHWM") - before < 128 << 20
        assert (total == 16 * sum(range(1, 51))).all()
    """)


def test_running_out_is_a_memory_error(run):
    run("""
        cinn_jit.set_num_threads(1)
        x = np.broadcast_to(np.int32(1), 1 << 28)
        for text in "x + 1", "sum((x + 1)[x])", "cumsum(x)[-1]", "sort(x)[0]", "sum(bincount(x, minlength=len(x)))":
            with running_out(64 << 20):
                cinn_jit.evaluate(text)

        # There is room for the result, but not for what finds it.
        x = np.random.default_rng(0).random(1 << 24)
        narrow = x.view(np.int16)  # Wider elements may be sorted where the result is.
        sorts = "sort(narrow)", "argsort(narrow[::4])"
        for text in *sorts, "partition(x, 5)", "argpartition(x, 8000000)", "searchsorted(x, x)", "isin(x, x)":
            with running_out(x.nbytes + (32 << 20)):
                cinn_jit.evaluate(text)
        with running_out(x.nbytes + (32 << 20)):
            cinn_jit.evaluate("top_k(x, 6000000)[1]")
        assert (cinn_jit.evaluate("sort(x)", {"x": x[:99]}) == np.sort(x[:99])).all()
    """)


def test_a_size_that_overflows_is_a_value_error(run):
    run("""
        x = np.broadcast_to(1.0, 1 << 40)
        for compute in lambda: x[:, None] * x, lambda: cinn_jit.evaluate("x[:, None] * x"):
            try:
                compute()
            except ValueError:
                continue
            raise AssertionError
    """)


def test_containers_are_freed_when_a_call_fails_or_is_interrupted(run):
    run("""
        import signal, sys, threading

        @cinn_jit.jit
        def f(x, rounds, at, rng, given):
            for _ in range(rounds):
                rows = [x + rng.random() for _ in range(4)]
                table = {i: [rows[i % 4], given[i], rng.random(2)] for i in range(len(x) >> 10)}
                total = table[at][0][0] + len([0] * len(x))
            return total

        x, rng = np.zeros(1 << 17), np.random.default_rng(0)
        given = [x] * 300
        f(x, 20, 0, rng, given)
        before, counts = status("VmHWM"), [sys.getrefcount(own) for own in (x, rng, given)]
        for _ in range(30):
            with contextlib.suppress(KeyError):
                f(x, 5, -1, rng, given)
            with contextlib.suppress(KeyboardInterrupt):
                threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
                f(x, 1 << 40, 0, rng, given)
        f(x, 1, 0, rng, given)
        assert status("VmHWM") - before < 48 << 20
        assert [sys.getrefcount(own) for own in (x, rng, given)] == counts
    """)


def test_a_loops_temporaries_are_freed_on_every_way_out(run):
    run("""
        @cinn_jit.jit
        def f(x, rounds, at):
            for i in range(rounds):
                y = np.ones(len(x) + i)
                y[at] = x[i]
                if y[0] > 1:
                    return y[:1].sum()
            return y[0]

        x = np.zeros(1 << 19)
        f(x, 2, 0)
        before = status("VmHWM")
        f(x, 60, 0)
        for _ in range(40):
            f(x + 2, 5, 0)
            with contextlib.suppress(IndexError):
                f(x, 5, 1 << 30)
        assert status("VmHWM") - before < 64 << 20
    """)


def test_an_assignment_does_not_copy_its_target(run):
    run("""
        @cinn_jit.jit
        def f(h, k):
            h[k] = 1.0
            h[k] += 1.0
            h[5:9] = h[:4]

        k = np.array([0, 7, 99, 3])
        f(np.zeros(100), k)
        before = status("VmHWM")
        f(h := np.zeros(1 << 25), k)
        assert h[99] == 2 and status("VmHWM") - before < 64 << 20
    """)


def test_running_out_in_a_loop_is_a_memory_error(run):
    run("""
        @cinn_jit.jit
        def doubles(x, size):
            while len(x) < size:
                x = np.concatenate((x, x))
            return len(x)

        cinn_jit.set_num_threads(1)
        assert doubles(np.ones(1), 100) == 128
        with running_out(64 << 20):
            doubles(np.ones(1), 1 << 40)
        assert doubles(np.ones(1), 100) == 128
    """)


def test_the_thread_limit_holds_all_through_a_call(run):
    run("""
        import os

        @cinn_jit.jit(threads=1)
        def f(x):
            while x[0] < 3:
                x = np.sqrt(x * x)[x > 0] + 1
            return x

        x = np.ones(1 << 20)
        before = len(os.listdir("/proc/self/task"))
        assert f(x)[-1] == 3 and len(os.listdir("/proc/self/task")) <= before
    """)

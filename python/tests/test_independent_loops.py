"""Loops that run in vectors and on threads must leave the bits and raise the errors of plain Python's.

A debug build takes every offer, however short the loop. `CINN_PROGRAMS=2000` runs more random ones.
"""

import collections
import linecache
import math
import os
import random
import signal
import threading

import cinn_jit
import numpy as np
import pytest
from test_random_loops import targets

LENGTHS = (0, 17, 70, 531, 1100)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def verdicts(function, *args):
    lines = str(cinn_jit.jit(function).explain(*args)).splitlines()
    return [line.strip() for line in lines if "in vectors" in line or "on threads" in line]


def runs(function, args, vectors=True, threads=True):
    found = verdicts(function, *args)
    return [any(line.startswith(f"runs {way}") for line in found) for way in ("in vectors", "on threads")] == [
        vectors,
        threads,
    ]


@pytest.fixture
def holds(outcome_of):
    """Asserts that a function does what it does in Python on each target, for what each of `makers` makes."""

    def holds(function, *makers):
        for options in targets():
            jitted = cinn_jit.jit(function, threads=2, **options)
            for make in makers:
                found, error = outcome_of(jitted, make())
                assert found == outcome_of(function, make())[0], (options, error)

    return holds


def lengths(make):
    return [lambda n=n: make(n) for n in LENGTHS]


def shrink(x, out, level):
    for i in range(len(x)):
        if x[i] > level:
            out[i] = x[i] - level
        elif x[i] < -level:
            out[i] += x[i] * level


def test_maps_with_branches_at_any_stride_and_overlap(holds):
    assert runs(shrink, (floats(3), floats(3), 0.5))
    holds(shrink, *lengths(lambda n: (floats(n), floats(n, seed=1), 0.5)))
    for step in (-1, 2, 3, 7, -5):
        holds(shrink, lambda s=step: (floats(4000)[::s][:500], floats(4000, seed=1)[::s][:500], 0.5))
    for first, second in [(0, 0), (0, 1), (1, 0), (0, 40), (40, 0)]:
        holds(shrink, lambda a=first, b=second: ((x := floats(700))[a : a + 600], x[b : b + 600], 0.5))
    holds(shrink, lambda: ((x := floats(600, 2))[:, 0], x[:, 1], 0.5))
    holds(shrink, lambda: (floats(600), np.lib.stride_tricks.as_strided(floats(1), (600,), (0,)), 0.5))
    holds(shrink, lambda: (floats(600), floats(300), 0.5))


def test_indices_with_any_constant_step(holds):
    def weave(x, out, first, count):
        for i in range(count):
            out[2 * i] = max(x[first + 3 * i], 0.5) * 3 - x[i]
            out[2 * i + 1] = max(x[-7 * i], 0.5) * 3 - x[i]
        for i in range(len(out) - 1, -len(out), -5):
            out[i] += 1

    assert verdicts(weave, floats(3), floats(3), 0, 1)[0].startswith("runs in vectors")
    for first, count in (0, 100), (-200, 101), (399, 101), (400, 101), (0, 102), (0, 300):
        holds(weave, lambda f=first, c=count: (floats(700), floats(203), f, c))


def test_a_swap_loads_before_it_stores(holds):
    def swap(a, b):
        for i in range(len(a)):
            a[i], b[i] = b[i], a[i]

    assert runs(swap, (floats(3), floats(3)))
    holds(
        swap,
        *lengths(lambda n: (floats(n), floats(n, seed=1))),
        lambda: (x := floats(99), x),
        lambda: (x := floats(99), x[::-1]),
    )


def test_an_error_leaves_what_python_does(holds):
    def roots(x, out):
        own = np.zeros(len(x))
        for i in range(len(x)):
            own[i] += 1
            for _ in range(int(own[i])):
                own[i] *= 2
            out[i] += math.sqrt(x[i]) + own[i]
        return own

    def plain_roots(x, out):
        own = np.zeros(len(x))
        for i in range(len(x)):
            own[i] = out[i] = math.sqrt(x[i]) + out[i]
        return own

    def negative_at(*places):
        x = np.abs(floats(1500))
        x[list(places)] = -1
        return x, floats(1500)

    assert runs(plain_roots, negative_at()) and verdicts(roots, *negative_at())[1].startswith("runs on threads")
    for function in roots, plain_roots:
        holds(function, *(lambda p=places: negative_at(*p) for places in [(), (0,), (15,), (700, 1400), (1499,)]))


def test_the_first_error_is_raised_whichever_thread_meets_it():
    def look_up(table, places):
        out = np.empty(len(places))
        for i in range(len(places)):
            for j in range(places.shape[1]):
                out[i] = table[places[i, j]]
        return out

    places = np.zeros((400, 3), np.int64)
    places[[150, 399], 1] = 77, 88
    assert any(line.startswith("runs on threads") for line in verdicts(look_up, floats(5), places))
    with pytest.raises(IndexError, match="index 77 "):
        cinn_jit.jit(look_up, threads=2)(floats(5), places)


def test_totals_keep_their_order_and_their_types(holds):
    def totals(x, k):
        total, product, count, wrapped, last = 0, np.float32(1), 0, np.int32(0), -1.0
        for i, value in enumerate(x):
            last = value / 3
            if value > 0:
                total += value / 7 / (i + 1) / 3
                total -= 1 / (value + 2) / 5
                count += k
            product *= np.float32(1 + value / 100)
            wrapped += np.int32(i) * np.int32(123456789)
        return total, product, count, wrapped, last

    assert runs(totals, (floats(3), 1), threads=False)
    holds(totals, *lengths(lambda n: (floats(n), 3)), lambda: (floats(99), 2**50), lambda: (-np.abs(floats(99)), 1))
    with pytest.raises(OverflowError):
        cinn_jit.jit(totals)(floats(900), 2**55)


def test_extremes_and_early_exits(holds):
    def search(x, limit):
        best, where = -np.inf, -1
        for i in range(len(x)):
            if x[i] > limit:
                break
            if x[i] > best:
                best, where = x[i], i
            x[i] = 0.0
        return best, where

    assert runs(search, (floats(3), 1.0), threads=False)
    holds(search, *lengths(lambda n: (floats(n), 3.0)), lambda: (np.arange(900.0), 800.0), lambda: (floats(3000), 9.0))


def test_loops_inside_run_under_a_mask(holds):
    def escape(points, most):
        counts, ends = np.zeros(len(points), np.int32), np.zeros_like(points)
        for i, c in enumerate(points):
            z = c
            if c.real > -1.5:
                for n in range(most):
                    z = complex(z.real * z.real - z.imag * z.imag + c.real, 2 * z.real * z.imag + c.imag)
                    if abs(z.real) > 2:
                        break
                else:
                    n = -1
                counts[i] = n
            ends[i] = z
        return counts, ends

    def steps(numbers):
        total = 0
        for i in range(len(numbers)):
            n = numbers[i]
            while n > 1:
                while n % 2 == 0:
                    n //= 2
                n = 3 * n + 1 if n > 1 else n
            total += int(n) + i
        return total

    assert runs(escape, (floats(3) * 1j, 30)) and runs(steps, (np.arange(3),))
    holds(escape, *lengths(lambda n: (floats(n) + 1j * floats(n, seed=1), 30)))
    holds(steps, *lengths(lambda n: (np.arange(n),)))


def test_an_endless_round_hides_no_earlier_error():
    def spin(x, out):
        for i in range(len(x)):
            value = x[i]
            while value > 1:
                value = value * 0.5
            out[i] = math.sqrt(value)

    x = np.ones(640)
    x[[100, 101, 600]] = -1, np.inf, np.inf
    with pytest.raises(ValueError, match="domain"):
        cinn_jit.jit(spin, threads=2)(x, np.zeros(640))


def test_ctrl_c_reaches_a_loop_on_another_thread():
    def spin(x):
        out = np.empty(len(x))
        for i in range(len(x)):
            value = x[i]
            while value > 1:
                value = value * 0.5
            out[i] = value
        return out

    jitted, x = cinn_jit.jit(spin, threads=2), np.full(60_000, 1e300)
    jitted(x[:99])
    x[-100] = np.inf
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        jitted(x)


def test_rows_go_to_threads(holds):
    def smooth(image, out, first):
        for y in range(first, len(image) - 1):
            row = out[y]
            row[:] = image[y] - np.max(image[y + 1])
            for x in range(1, image.shape[1]):
                row[x] += row[x - 1]

    assert runs(smooth, (floats(3, 3), floats(3, 3), 0), vectors=False)
    holds(
        smooth,
        lambda: (floats(90, 20), floats(90, 20), 0),
        lambda: (floats(90, 20), floats(90, 20), -80),
        lambda: (floats(90, 20), floats(60, 20), 0),
        lambda: (x := floats(90, 20), x, 0),
        lambda: (floats(20, 90).T, floats(20, 90).T, 3),
    )


def test_a_round_reads_what_the_last_one_has_stored(holds):
    def recur(x, other, flags):
        for i in range(len(flags)):
            if flags[i]:
                x[i] = other[i]
            else:
                x[i] = x[i - 1] + other[i - 1]
        for i in range(len(flags) - 1, -3, -1):
            before = x[i + 1]
            other[i] = before
            x[i] = before * 2 + other[i + 1]
        for i in range(len(flags)):
            x[0] += other[i]

    for dtype in "f8", "i1":
        x, flags = (floats(99) * 9).astype(dtype), floats(60) > 0
        holds(
            recur,
            lambda x=x, flags=flags: (x.copy(), x[::-1].copy(), flags),
            lambda x=x, flags=flags: (own := x.copy(), own, flags),
            lambda x=x, flags=flags: ((own := x.copy())[1:], own, flags),
            lambda x=x, flags=flags: (x[:40].copy(), x.copy(), flags),
            lambda x=x, flags=flags: (np.lib.stride_tricks.as_strided(x.copy(), (99,), (0,)), x.copy(), flags),
        )


def test_short_rows_are_checked_each_time(holds):
    def add_rows(a, b, order):
        for i in order:
            for j in range(min(a.shape[1], b.shape[1]) - i % 3):
                a[i, j] += b[i // 2, j] * 2

    order = np.arange(40) % 11
    holds(
        add_rows,
        lambda: (floats(11, 90), floats(6, 90), order),
        lambda: (a := floats(11, 90), a, order),
        lambda: ((a := floats(11, 90))[:, 1:], a, order),
    )


def update_rows(x, y, out, starts):
    total = 0
    for row in range(len(starts)):
        a, b = starts[row]
        for j in range(17 + row):
            out[j] = x[a + j]
            x[a + j], y[b + j] = y[b + j] + x[a + j], x[a + j]
            total += out[j] > 1
    return total


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "i2", "u1"])
def test_ragged_updates_are_made_once_wherever_the_next_row_lies(dtype, holds):
    def values(seed):
        return np.random.default_rng(seed).integers(0, 4, 400).astype(dtype)

    def shared(gap):
        """Each row's two tracks touch, but for every third, which has this gap."""
        starts = [(150, 150 + gap(17 + row) if row % 3 == 2 else 167 + row) for row in range(100)]
        return (x := values(0)), x, values(2), np.array(starts)

    holds(update_rows, lambda: (values(0), values(1), values(2), np.arange(200).reshape(100, 2)))
    for gap in (lambda n: n - 1, lambda n: 1 - n, lambda n: -n, lambda n: 0, lambda n: 1):
        holds(update_rows, lambda gap=gap: shared(gap))


def sweep_rows(a, b, out, rows, shift):
    for i in range(rows):
        for j in range(out.shape[1] - 1):
            out[i + shift, j] += a[i, 2] * b[i - 2, j + 1] + j


def slide(x, taps, out):
    for k in range(len(taps)):
        for j in range(len(out)):
            out[j] = out[j] * 0.5 + taps[k] * x[j + 2 * k - 5] + x[200 - j - k]


def eliminate(a):
    for k in range(len(a) - 20):
        for i in range(k + 1, len(a)):
            for j in range(k + 1, a.shape[1]):
                a[i, j] -= a[i, k] * a[k, j] / 64


def weigh_rows(x):
    for i in range(len(x)):
        for j in range(x.shape[1]):
            x[i, j] += i


@pytest.mark.parametrize("width", [17, 40, 129])
def test_a_loop_around_vectors_keeps_the_order_of_its_rows(width, holds):
    def apart(rows, shift):
        return floats(30, 3), floats(28, width, seed=1), floats(30, width, seed=2), rows, shift

    def shared(view, shift):
        return (out := floats(30, width)), view(out), out, 25, shift

    assert "several rounds of the loop around it" in str(cinn_jit.jit(sweep_rows).explain(*apart(30, 0)))
    holds(sweep_rows, *(lambda case=case: apart(*case) for case in [(30, 0), (30, -9), (30, 3), (31, -1), (9, 0)]))
    for view in (lambda x: x, lambda x: x[::-1], lambda x: x[:, ::-1], lambda x: np.broadcast_to(x[12], x.shape)):
        holds(sweep_rows, *(lambda view=view, shift=shift: shared(view, shift) for shift in (0, -2, -3)))
    holds(slide, *(lambda n=n: (floats(201), floats(n, seed=1), floats(width)) for n in (9, 30, 100, 300)))
    holds(slide, lambda: ((x := floats(400)), floats(60, seed=1), x[230 : 230 + width]))
    holds(eliminate, lambda: (floats(35, width),))
    holds(weigh_rows, lambda: (floats(30, width),))


def test_small_statements_follow_their_operands(behaves):
    def rows(a, b, order, scale):
        total = 0.0
        for i in order:
            total += np.sum(a[i, 1:] * b[i // 2, : a.shape[1] - 1]) * scale
            a[i, : 3 + i // 4] -= b[-i % 5, 1 : 4 + i // 4] * scale
            a, b = (b, a) if i == 7 else (a, b)
        return total

    def whole(*shape):
        return (floats(*shape) * 4).round()

    order = np.array([0, 1, 2, 3, 3, 0, 4, 5, 7, 7, 7, -1, -2, 5, 5])
    behaves(
        rows,
        lambda: (whole(8, 6), whole(9, 6), order, 2.0),
        lambda: (whole(8, 6), whole(6, 9).T, order, 2.0),
        lambda: (a := whole(8, 6), a, order, 1.0),
        lambda: (whole(8, 6), whole(9, 6), np.array([1, 2, 3, 8]), 2.0),
    )


def test_explain_names_the_line_that_prevents_it():
    def running(x):
        for i in range(1, len(x)):
            step = x[i - 1] * 0.5
            x[i] += step

    line = running.__code__.co_firstlineno + 3
    assert verdicts(running, floats(3)) == [
        f"does not run {way}: a round may use an element that another one stores (line {line})"
        for way in ("in vectors", "on threads")
    ]


class Programs:
    """One loop over `i`, most often with independent rounds."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def whole(self, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.pick("i", "k", "m", "m", "3", "-7", "int(w[i])", "int(w[i - 1])", "int(small[i])")
        a, b = self.whole(depth - 1), self.whole(depth - 1)
        return self.pick(
            f"({a} + {b})",
            f"({a} - {b})",
            f"({a} * {b} % 1001)",
            f"({a} // 4)",
            f"({a} // (abs({b}) + 1))",
            f"({a} & {b})",
            f"min({a}, {b})",
            lambda: f"({a} if {self.test(depth - 1)} else {b})",
        )

    def real(self, depth=2):
        if depth == 0 or self.random.random() < 0.2:
            loads = ("x[i]", "x[i]", "y[i]", "x[i - 2]", "x[n - 1 - i]", "grid[i, 1]", "grid[0, 2]", "z[i].imag")
            return self.pick(*loads, "t", "t", "np.float64(single[i])", "x[w[i]]", "x[2 * i - n]", "grid[w[i], i % 3]")
        a, b = self.real(depth - 1), self.real(depth - 1)
        return self.pick(
            f"({a} + {b})",
            f"({a} * {b})",
            f"({a} / {b})",
            f"({a} - p)",
            f"max({a}, {b})",
            f"np.float64(math.sqrt({a} + 3))",
            f"np.float64(math.sqrt(abs({a})))",
            lambda: f"({a} * {self.whole(depth - 1)})",
            lambda: f"({a} if {self.test(depth - 1)} else {b})",
        )

    def test(self, depth=1):
        plain = (lambda: f"{self.real(depth)} < {self.real(0)}", lambda: f"{self.whole(depth)} % 3 == 0", "flags[i]")
        return self.pick(*plain, *plain, lambda: f"({self.test(0)} {self.pick('and', 'or')} not {self.test(0)})")

    def block(self, depth, is_inner):
        return [line for _ in range(self.random.randint(1, 3)) for line in self.statement(depth, is_inner)]

    def statement(self, depth, is_inner):
        def under(head, is_inner=is_inner):
            return [head, *("    " + line for line in self.block(depth - 1, is_inner))]

        local = (lambda: [f"t = {self.real()}"], lambda: [f"m = {self.whole()} % 100003"])
        seen = (
            lambda: [f"{self.pick('y[i]', 'y[i]', 'own[i]', 'grid[i, 0]')} {self.pick('=', '+=')} {self.real()}"],
            lambda: [f"{self.pick('single[i]', 'own[n - 1 - i]', 'own[i]')} = {self.real()}"],
            lambda: [f"flags[i] = {self.test()}"],
            lambda: [f"small[i] = {self.whole()} % {self.pick(100, 100, 129)}"],
            lambda: [f"z[i] = complex({self.real(1)}, {self.real(1)})"],
            lambda: [f"total {self.pick('+=', '-=')} {self.real()}"],
            lambda: [f"count += {self.whole()}"],
            lambda: [f"best = max(best, {self.real(1)})"],
            lambda: [f"if {self.real(1)} > 3.2: {self.pick('break', 'continue', 'raise KeyError')}"],
        )
        nested = (
            lambda: under(f"if {self.test()}:"),
            lambda: under(f"if {self.test()}:") + under("else:"),
            lambda: under(f"for j{depth} in range({self.whole(1)} % 4):", True),
            lambda: [
                f"fuel{depth} = 5",
                *under(f"while abs(t) > 0.5 and fuel{depth} > 0:", True),
                f"    t, fuel{depth} = t / 2, fuel{depth} - 1",
            ],
        )
        inner = (lambda: [f"if {self.test()}: break"],)
        return self.pick(*local, *(inner if is_inner else seen), *(nested if depth else ()))

    def source(self):
        body = ["t, m = x[i], i", *self.block(2, False), *self.block(1, False), self.pick("y[i] = t + m", "own[i] = t")]
        head = [
            "def f(x, y, grid, single, z, w, small, flags, k, p):",
            "    n, total, count, best = len(x), 0, 0, -np.inf",
            "    own = np.zeros(n)",
            f"    for i in range({self.pick('n', 'n', '2, n', 'k, n - 1')}):",
        ]
        return "\n".join([*head, *(" " * 8 + line for line in body), "    return own, total, count, best\n"])


def arguments(seed, n):
    draw = np.random.default_rng(seed)
    x, y, grid = draw.standard_normal(n), draw.standard_normal(2 * n), draw.standard_normal((n, 3))
    y = [y[:n], y[:n], y[::2], x, y[: n * 2 // 3]][seed % 5]
    single, z = draw.standard_normal(n).astype("f4"), draw.standard_normal(n) + 1j
    w, small = draw.integers(-n, n + (seed % 7 == 0), n), draw.integers(-9, 9, n).astype("i1")
    return x, y, grid, single, z, w, small, draw.random(n) < 0.5, seed % 5 - 1, 0.25


def test_random_independent_loops(outcome_of):
    count, seen = int(os.environ.get("CINN_PROGRAMS", 40)), collections.Counter()
    for seed in range(int(os.environ.get("CINN_FIRST", 0)), count):
        source, scope = Programs(seed).source(), {"np": np, "math": math}
        linecache.cache[f"<independent {seed}>"] = (len(source), None, source.splitlines(True), "")
        exec(compile(source, f"<independent {seed}>", "exec"), scope)
        calls = [(seed + case, n) for case, n in enumerate((37, 600, 200))]
        wanted = [outcome_of(scope["f"], arguments(*call))[0] for call in calls]
        seen.update({line.split(",")[0] for line in verdicts(scope["f"], *arguments(0, 9))})
        for options in (options for options in targets() if "backend" not in options):
            jitted = cinn_jit.jit(scope["f"], threads=2, **options)
            for call, lines in zip(calls, wanted):
                found, error = outcome_of(jitted, arguments(*call))
                assert found == lines, f"seed {seed}, {call}, {options}: {error}\n{source}"
                seen["raised" if error else "returned"] += 1
    assert seen["runs in vectors"] >= count / 3 and seen["runs on threads"] >= count / 10, seen
    assert seen["returned"] >= seen["raised"] > 0, seen

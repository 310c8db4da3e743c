"""Random programs of views, assignments and loops, under `jit` and under NumPy. Integers keep both exact.

`CINN_PROGRAMS=5000` runs more of them.
"""

import linecache
import os
import random

import cinn_jit
import numpy as np

NAMES = {"matrix": ["a", "b", "c"], "vector": ["u", "v", "w"], "number": ["s", "t"]}
OPTIONS = [{}, {"backend": "interp"}, {}, {"isa": "cranelift", "fuse": False}]
SAME_LENGTH = [[":", "::-1"], ["1:", ":-1", ":0:-1"], ["1:-1", "2:", ":-2"], [":k", ":k"], ["::2", "::-2"]]
HEAD = """
def add_to(target, value):
    target += value
    return target

def f(a, b, u, v, k, steps):
    n, s, t = len(u), k, u[0]
    c, w = a + b, np.zeros_like(u)
"""


class Writer:
    def __init__(self, seed):
        self.random, self.indices = random.Random(seed), []

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def index(self):
        own = [form.format(i) for i in self.indices for form in ("{}", "{}", "{} - 1", "n - 1 - {}")]
        return self.pick("0", "-1", "k", "k - 1", *own, *own)

    def view(self, kind):
        name = self.pick(*NAMES[kind])
        if kind == "matrix":
            return name + self.pick("", "", ".T", "[::-1]", "[:, ::-1]")
        row = lambda: self.pick("{}[{}]", "{}[:, {}]").format(self.view("matrix"), self.index())  # noqa: E731
        return self.pick(name, name, f"{name}[::-1]", row, row)

    def value(self, kind, depth=2):
        if depth and self.random.random() < 0.55:
            other = self.pick(*list(NAMES)[list(NAMES).index(kind) :])
            return f"({self.value(kind, depth - 1)} {self.pick(*'+-*^')} {self.value(other, depth - 1)})"
        if kind == "number":
            element = lambda: f"{self.view('vector')}[{self.index()}]"  # noqa: E731
            part = lambda: f"{self.view('vector')}[{self.pick(':{}', '{}:').format(self.index())}].sum()"  # noqa: E731
            return self.pick(
                "t", "np.int64(s)", "np.int64(3)", element, element, part, lambda: f"np.int64({self.index()})"
            )
        total = lambda: f"{self.view('matrix')}.sum(axis={self.pick(0, 1)})"  # noqa: E731
        own = self.view(kind)
        return self.pick(own, own, own, f"{own}.copy()", f"np.roll({own}, k)", total if kind == "vector" else own)

    def assignment(self):
        kind, operator = self.pick("matrix", "vector", "vector"), self.pick("=", "=", "+=", "-=", "^=")
        name, target, value, number = self.pick(*NAMES[kind]), self.view(kind), self.value(kind), self.value("number")
        slices = self.pick(*SAME_LENGTH, *([f":{i}"] for i in self.indices), *([f"{i} + 1:"] for i in self.indices))
        return self.pick(
            f"{target}[{self.pick(*slices)}] {operator} {value}[{self.pick(*slices)}]",
            f"{target}[{self.pick(*slices)}] {operator} {value}[{self.pick(*slices)}]",
            f"{target}[{self.pick(*slices)}] {operator} {number}",
            f"{self.view('vector')}[{self.index()}] {operator} {number}",
            f"{self.pick(*NAMES['number'])} {operator} {number}",
            f"{name} {operator} {value}",
            f"{name} = {value} + 1",
            f"{name} = {target}",
            "{0}, {1} = {1}, {0}".format(*self.random.sample(NAMES[kind], 2)),
            f"m = {value} > 0; {target}[m] {operator} {self.pick(number, lambda: f'{self.view(kind)}[m] * 2')}",
            f"np.subtract({value}, {number}, out={target})",
            self.pick(f"add_to({target}, {value})", f"{name} = add_to({name}, {value})"),
        )

    def block(self, depth, most):
        for _ in range(self.random.randint(1, most)):
            if depth < 3 and self.random.random() < 0.3:
                yield from self.compound(depth)
            else:
                yield self.assignment()

    def compound(self, depth):
        i, outer = "ijl"[depth], list(self.indices)
        counts = ["range(n)", "range(1, n)", "range(n - 1, -1, -1)", "range(0, n, 2)", "range(2)"]
        loops = [f"for {i} in {count}:" for count in counts + [f"range({j})" for j in outer]]
        loops.append(f"for {i}, _ in enumerate({self.view('matrix')}):")
        branches = [f"if {j} {self.pick('>', '==', '!=')} {self.pick('0', '1', 'k')}:" for j in outer]
        head = self.pick(*loops, *branches, *branches, "for _ in range(steps):", "for _ in range(steps):", "if k > 0:")
        self.indices += [i] if head.startswith(f"for {i}") else []
        for line in [head, *(["else:"] if head.startswith("if") and self.pick(True, False) else [])]:
            yield line
            yield from ("    " + inner for inner in list(self.block(depth + 1, 3)))
        self.indices = outer


def program(seed):
    lines = [*Writer(seed).block(0, 6), "return a + 0, b + 0, c + 0, u + 0, v + 0, w + 0, np.int64(s), t"]
    text = HEAD + "".join(f"    {line}\n" for line in lines)
    name, names = f"<program {seed}>", {"np": np}
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), names)
    return text, names["f"]


def outcome(function, seed, n):
    numbers = np.random.default_rng(seed)
    a, b, u, v = (numbers.integers(-9, 9, shape) for shape in [(n, n), (n, n), n, 2 * n])
    args = a, b.T, u, v[::2], int(numbers.integers(-1, 3)), int(numbers.integers(0, 4))
    with np.errstate(all="ignore"):
        return [np.asarray(x) for x in (*function(*args), a, b, u, v)]


def test_random_programs():
    seeds, refused = range(int(os.environ.get("CINN_PROGRAMS", 120))), set()
    for seed in seeds:
        text, function = program(seed)
        jitted = cinn_jit.jit(function, **OPTIONS[seed % len(OPTIONS)])
        for n in 3, 5, 10:
            try:
                ours = outcome(jitted, seed + n, n)
            except NotImplementedError:
                refused.add(seed)
                continue
            except Exception as error:
                raise AssertionError(f"seed {seed}, n = {n}:{text}") from error
            for found, wanted in zip(ours, outcome(function, seed + n, n), strict=True):
                np.testing.assert_array_equal(found, wanted, f"seed {seed}, n = {n}:{text}", strict=True)
    assert len(refused) < len(seeds) / 10, refused

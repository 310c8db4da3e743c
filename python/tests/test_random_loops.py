"""Random programs of branches, loops, views, containers, draws, mixed types and errors, jitted and in plain Python.

Every op here is exact or correctly rounded, so both must agree to the bit. `CINN_PROGRAMS=5000` runs more of them.
"""

import collections
import functools
import linecache
import os
import random

import cinn_jit
import numpy as np

HEAD = """
def clamp(x, low, high):
    if x < low:
        return low
    return high if x > high else x

def find(row, x):
    for i in range(len(row)):
        if row[i] > x:
            return i
    return -1

def fold(row, i):
    if i >= len(row):
        return 0
    return row[i] - fold(row, i + 1)

def spread(row, x):
    if len(row) > 0:
        row[0] += x
        spread(row[2:], x)

def f(a, u, v, x, k, p, given, rng):
    n, s, t, fuel = len(u), 0, p, 0
    w, y, items, table, seen = u + 1, x, [k], {0: 1}, set()
"""
INTEGERS, FLOATS = ["u", "v", "w"], ["x", "y"]


class Writer:
    def __init__(self, seed):
        self.random, self.indices, self.loops = random.Random(seed), [], 0
        self.has_objects = seed % 2 == 1

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def index(self):
        own = [form.format(i) for i in self.indices for form in ("{}", "{}", "{} - 1", "-{}")]
        return self.pick("0", "-1", "1", "k", "k - 1", "n - 1", "fuel", "u[0] % n", *own, *own)

    def vector(self, names=INTEGERS + FLOATS):
        name, row = self.pick(*names), lambda: self.pick("a[{}]", "a[:, {}]", "a.T[{}]").format(self.index())
        return self.pick(name, name, name, f"{name}[::-1]", row if "u" in names else name)

    def part(self):
        return self.pick("{}:", ":{}", "{}::2", "{}::-1", "1:{}").format(self.index())

    def element(self):
        return self.pick(*[f"{self.vector()}[{self.index()}]"] * 3, f"a[{self.index()}, {self.index()}]")

    def key(self):
        return self.pick(self.index, self.index, "u[0]", lambda: f"({self.index()}, k)")

    def item(self):
        name = self.pick("items", "given")
        return self.pick(
            lambda: f"{name}[{self.index()}]",
            lambda: f"table.get({self.key()}, {self.pick('0', '0.5', 't')})",
            lambda: f"({self.key()} in {self.pick('table', 'seen')})",
            lambda: f"sum(own for own in {name}[{self.part()}] if own > 0)",
            self.pick(f"len({name})", "len(table)", "len(seen)", "table[0]", f"max({name}, default=0)"),
            self.pick("rng.random()", "rng.integers(n)", "rng.integers(k, 3)", "rng.normal(0, k)"),
        )

    def change(self):
        name = self.pick("items", "given")
        return self.pick(
            *[lambda: f"len({name}) < 30 and {name}.append({self.number(1)})"] * 2,
            lambda: f"{name}[{self.index()}] {self.pick('=', '+=')} {self.number(1)}",
            lambda: f"table[{self.key()}] = {self.number(1)}",
            lambda: self.pick(f"seen.add({self.key()})", f"table.pop({self.key()}, 0)", f"seen.discard({self.key()})"),
            lambda: self.pick(f"t = {name}.pop()", f"{name}.sort()", "items, given = given, items", "rng.shuffle(u)"),
            lambda: f"items = [own + 1 for own in {self.pick(self.vector, 'given', 'table.values()')}]",
        )

    def number(self, depth=2):
        if self.has_objects and self.random.random() < 0.2:
            return self.item()
        if depth == 0 or self.random.random() < 0.4:
            constant = self.pick("2", "-3", "0", "0.5", "True", "np.int8(100)", "np.float32(1.5)", "np.uint8(3)")
            return self.pick("s", "t", "p", constant, self.index, self.element, self.element)
        inner = functools.partial(self.number, depth - 1)
        return self.pick(
            *[lambda: f"({inner()} {self.pick(*'++--**/%', '//')} {inner()})"] * 5,
            lambda: f"{self.pick('abs', 'int', 'float', 'bool', '-', 'np.float64')}({inner()})",
            lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
            lambda: f"({inner()} {self.pick('and', 'or')} {inner()})",
            lambda: f"({inner()} if {self.condition(depth - 1)} else {inner()})",
            lambda: f"({self.condition(depth - 1)})",
            lambda: f"{self.vector(INTEGERS)}[{self.part()}].{self.pick('sum', 'sum', 'max')}()",
            lambda: self.pick(f"clamp({inner()}, -2, 4)", f"find({self.vector()}, {inner()})"),
            lambda: self.pick(f"fold({self.vector()}, {self.pick('0', 'k')})", f"len({self.vector()}[{self.part()}])"),
        )

    def condition(self, depth=1):
        def compare():
            return f"{self.number(depth)} {self.pick('<', '>', '<=', '>=', '==', '!=')} {self.number(0)}"

        return self.pick(
            *[compare] * 4,
            lambda: f"{compare()} {self.pick('and', 'or', 'and not')} {compare()}",
            lambda: f"-2 < {self.number(depth)} <= {self.number(0)}",
            lambda: f"({self.vector()} > {self.number(0)}).{self.pick('any', 'all')}()",
            lambda: self.number(depth),
        )

    def simple(self):
        if self.has_objects and self.random.random() < 0.5:
            return self.change()
        names, operator = self.pick(INTEGERS, INTEGERS, FLOATS), self.pick("=", "=", "+=", "-=", "*=")
        name, target, source = self.pick(*names), self.vector(names), self.vector(names)
        whole = self.pick("2", "k", self.index, f"{source}[{self.index()}]")
        left, right = self.pick(("1:", ":-1"), (":-1", "1:"), (":", "::-1"), (":", ":1"), [self.part()] * 2)
        # NumPy's `=` reads what it has just written if two vectors overlap with different strides.
        copy = ".copy()" if operator == "=" and source != target else ""
        return self.pick(
            *[lambda: f"{self.pick('s', 't')} {operator} {self.number()}"] * 4,
            *[lambda: f"{self.element()} {operator} {self.number()}"] * 3,
            lambda: "{0}, {1} = {1}, {0}".format(self.element(), self.pick(self.element, "t")),
            lambda: "{0}, {1} = {1}, {0}".format(*self.pick(self.random.sample(names, 2), ("s", "t"))),
            f"{target}[{left}] {operator} {source}[{right}]{copy}",
            f"{target}[{left}] {operator} {source}[{right}] * 2 - {whole}",
            lambda: f"{target}[{self.part()}] {operator} {self.pick(whole, whole, self.number)}",
            f"{name} {operator} {source}",
            f"{name} = {source}{self.pick('', '.copy()', ' + ' + whole, '[1:]')}",
            f"{target}[{target} > {whole}] {operator} {whole}",
            self.pick(f"np.subtract({source}, {whole}, out={target})", f"spread({target}, {whole})"),
            self.pick(f"{target}[{source} % n] {operator} {whole}" if "u" in names else "pass", f"{target}.sort()"),
        )

    def leave(self):
        jumps = ["break", "continue"] * 3 if self.loops else []
        result = self.pick(self.number, self.vector, "", "s, t", f"{self.vector()}[{self.part()}], s")
        return self.pick(*jumps, f"return {result}", f"return {result}", "raise KeyError('no')", "assert s, 'no'")

    def block(self, depth, most):
        for _ in range(self.random.randint(1, most)):
            if depth < 2 and self.random.random() < 0.6 - 0.3 * depth:
                yield from self.pick(self.branch(depth), self.loop(depth), self.loop(depth))
            elif depth and self.random.random() < 0.25:
                yield f"if {self.condition()}: {self.leave()}"
            else:
                yield self.simple()

    def suite(self, head, depth):
        return [head, *("    " + line for line in self.block(depth + 1, 3))]

    def branch(self, depth):
        yield from self.suite(f"if {self.condition()}:", depth)
        for head in self.pick([], ["else:"], [f"elif {self.condition()}:"]):
            yield from self.suite(head, depth)

    def loop(self, depth):
        i, outer = "ij"[depth], list(self.indices)
        counts = "n", "1, n", "n - 1, -1, -1", "0, n, 2", "2", "k", f"{self.index()}, n"
        head = self.pick(
            *[f"for {i} in range({self.pick(*counts)}):"] * 3,
            f"for {i} in reversed(range({self.pick(*counts)})):",
            f"for {i}, t in enumerate({self.vector()}):",
            f"for {i}, s in zip(range(n), {self.vector()}):",
            f"for {i}, w in enumerate(a):",
            *[f"for {i}, t in enumerate(given):"] * self.has_objects,
            *[f"while fuel < 3 and ({self.condition()}):"] * 2,
        )
        self.indices, self.loops = outer + [i] * head.startswith("for"), self.loops + 1
        head, *body = self.suite(head, depth)
        yield from [head, *["    fuel += 1"] * head.startswith("while"), *body]
        self.indices, self.loops = outer, self.loops - 1
        if self.random.random() < 0.2:
            yield from self.suite("else:", depth)


def program(seed):
    return "".join(
        f"    {line}\n" for line in [*Writer(seed).block(0, 4), "return s, t, u, v, w, y, items, table, len(seen)"]
    )


def define(body):
    text, name, names = HEAD + body, f"<loops {hash(body):x}>", {"np": np}
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), names)
    return names["f"]


def arguments(seed, call):
    """Their types follow the seed alone, so that a program compiles once."""
    numbers, n = np.random.default_rng([seed, call]), (4, 5, 3, 6, 1, 4)[call]
    dtype, kind = ("i8", "i8", "i4", "i2")[seed % 4], (int, float, np.int64, np.float32, np.float64)[seed % 5]
    a, pool = numbers.integers(-4, 9, (n, n)).astype(dtype), numbers.integers(-4, 9, 2 * n).astype(dtype)
    v = (pool[n:], pool[1 : n + 1], pool[::-2], a[0], a[:, -1], pool[:n])[numbers.integers(6)]
    x = (numbers.integers(-8, 16, n) / 2).astype("f4" if seed % 3 == 0 else "f8")
    return a, pool[:n], v, x, int(numbers.integers(-1, 4)), kind(numbers.integers(-2, 5)), [4, 0, 2][: n - 1], numbers


@functools.cache
def targets():
    found = [{"backend": "interp"}]
    for isa in "cranelift", "avx2", "avx512":
        try:
            cinn_jit.jit(lambda x: x + 1, isa=isa)(np.ones(1))
        except cinn_jit.Error:
            assert isa != "cranelift"
        else:
            found.append({"isa": isa})
    return found


def compare(body, seed, options, outcome_of):
    """Yields how each call ended."""
    function = define(body)
    jitted = cinn_jit.jit(function, contract=False, **options)
    for call in range(6):
        found, error = outcome_of(jitted, arguments(seed, call))
        if isinstance(error, OverflowError) and "this int does not fit 64 bits" in str(error):
            # Python might go on squaring it for hours.
            yield "too wide"
            continue
        wanted, python_error = outcome_of(function, arguments(seed, call))
        differences = [f"{ours}, but in Python {theirs}" for ours, theirs in zip(found, wanted) if ours != theirs]
        report = "\n".join([f"seed {seed}, call {call}, {options}:", body, *differences[:3], str(error)])
        assert error is None or isinstance(error, cinn_jit.Error) or repr(error) == repr(python_error), report
        assert "not well formed" not in str(error) and "panicked" not in str(error), report
        if isinstance(error, NotImplementedError):
            yield "refused"
            return
        if error and python_error and found[:-1] == wanted[:-1]:
            # Of two errors with no write between them, either may be raised.
            yield "raised" if found == wanted else "another error"
        else:
            assert found == wanted, report
            yield "raised" if error else "returned"


def test_random_loops(outcome_of):
    count, ends = int(os.environ.get("CINN_PROGRAMS", 50)), collections.Counter()
    for seed in range(count):
        for options in targets():
            ends.update(compare(program(seed), seed, options, outcome_of))
    assert ends["refused"] <= count * len(targets()) / 10, ends
    assert ends["too wide"] + ends["another error"] <= ends.total() / 100, ends
    assert ends["returned"] >= ends.total() / 2 and ends["raised"] >= ends.total() / 10, ends

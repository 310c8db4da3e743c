"""`bench`. Nothing here depends on how long anything takes."""

import cinn_jit
import numpy as np
import pytest


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr("cinn_jit._bench._ROUND_SECONDS", 1e-4)


def names(benchmark):
    assert sum(part.share for part in benchmark.parts) == pytest.approx(1)
    return [part.name for part in benchmark.parts]


def test_a_function_is_timed_against_the_interpreter_and_numpy():
    benchmark = cinn_jit.bench(lambda x, by: np.sort(x * by), np.arange(100.0), by=np.ones(100))
    assert names(benchmark) == ["group 0: multiply", "group 1: sort", "the rest"]
    assert [line.split()[0] for line in str(benchmark).splitlines()[:3]] == ["JIT", "interpreter", "NumPy"]
    assert "group 1: sort" in str(benchmark)


def test_parts_have_the_lines_of_the_file():
    def smooth(x):
        y = np.sort(x)
        for _ in range(len(x) // 2000):
            y[1:-1] = (y[2:] + y[:-2]) / 2
        return y

    parts, first = cinn_jit.bench(smooth, np.ones(5000)).parts, smooth.__code__.co_firstlineno
    assert [part.lines for part in parts[:3]] == [[first + 1], [first + 2], [first + 3]]
    assert [part.name.split(": ")[-1] for part in parts[:2]] == ["sort", "loop"]


def test_a_kernel_with_an_op_of_ones_own_has_no_numpy():
    cinn_jit.register_op("def benched_cube(x): return x * x * x", "ElementWise")
    benchmark = cinn_jit.bench(cinn_jit.compile("def k(x: f32[n]): return sum(benched_cube(x))"), [1, 2, 3])
    assert benchmark.numpy_seconds is None and "NumPy" not in str(benchmark)
    assert len(names(benchmark)) == 2


def test_every_call_gets_the_arguments_as_they_were_given():
    def drain(x, stack):
        assert x[0] == 1 and len(stack) == 40
        while stack:
            x[0] += stack.pop()

    x, stack = np.ones(3), list(range(40))
    benchmark = cinn_jit.bench(cinn_jit.jit(drain, threads=1), x, stack)
    assert (x.tolist(), stack) == ([1, 1, 1], list(range(40)))
    assert [part.lines for part in benchmark.parts if part.name == "loop"] == [[drain.__code__.co_firstlineno + 2]]


def test_a_method_is_bound():
    class Layer:
        weight = np.ones(3)

        def forward(self, x):
            return x * self.weight

    assert names(cinn_jit.bench(Layer().forward, np.ones(3)))[0] == "group 0: multiply"


def test_what_cannot_be_timed_raises():
    with pytest.raises(IndexError):
        cinn_jit.bench(lambda x, i: x[i], np.ones(3), 7)
    with pytest.raises(ValueError, match="backend=interp"):
        cinn_jit.bench(cinn_jit.jit(lambda x: x + 1, backend="interp"), np.ones(3))
    with pytest.raises(TypeError, match="`def`"):
        cinn_jit.bench("x + 1", np.ones(3))

import multiprocessing
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cinn_jit
import numpy as np
import pytest

WEIGHTS = np.array([1.0, 2.0])
ROOT = Path(__file__).parents[2]


def weighted(x):
    return np.abs(x) * WEIGHTS


def make(shift):
    @cinn_jit.jit(threads=1)
    def f(x, scale=10):
        return weighted(x) * scale + shift

    return f


@cinn_jit.jit
def energy(x):
    return np.sin(x).sum()


def test_a_pickle_needs_no_module():
    blob = pickle.dumps((make(0.5), cinn_jit.compile("def k(x: f64[n]): return sum(x)")))
    script = "import pickle, sys; f, k = pickle.load(sys.stdin.buffer)\n"
    script += "print(k(f([-1, 1])), 'test_processes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], input=blob).split() == [b"31.0", b"False"]


def test_a_pickle_has_its_arrays_wherever_numpy_is_installed(monkeypatch):
    monkeypatch.setattr(np, "__file__", "/opt/python/numpy/__init__.py")
    cinn_jit._classes.is_installed.cache_clear()
    assert pickle.loads(pickle.dumps(make(0.5)))([-1, 1]).tolist() == [10.5, 20.5]


def test_a_pickle_has_a_version():
    restore, (version, *rest) = cinn_jit.compile("def k(x): return x").__reduce__()
    with pytest.raises(ValueError, match="format"):
        restore(version + 1, *rest)


def test_errors_pickle():
    error = pickle.loads(pickle.dumps(cinn_jit.validate("missing")))
    assert isinstance(error, KeyError) and isinstance(error, cinn_jit.Error) and "missing" in str(error)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_multiprocessing_after_threads_have_run(method):
    x = np.arange(1e6)
    expected = energy(x)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(energy, (x,)).get(120) == expected


def test_calls_from_many_threads():
    inputs = [np.arange(size, dtype=dtype) for size in (10, 100_000) for dtype in "fd"] * 5
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(energy, inputs)) == [energy(x) for x in inputs]


def test_the_gil_is_released():
    """With no switches by time, the other thread can run only while a call has let go."""
    x, start, ran = np.ones(1 << 20), threading.Event(), []
    energy(x)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=lambda: ran.append(start.wait()))
        thread.start()
        start.set()
        assert any(energy(x) and ran for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)


def test_the_dask_example():
    pytest.importorskip("distributed")
    output = subprocess.check_output([sys.executable, ROOT / "examples/dask_cluster.py"], text=True, timeout=300)
    assert "agree with NumPy" in output

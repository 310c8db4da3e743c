"""What NumPy and SciPy compute for compiled code, and random numbers."""

import platform
import signal
import threading

import numpy as np
import pytest
import scipy.special
from cases import Cases
from cinn_jit import _library, _questions, _random, jit
from scipy.special import gammaln

X = np.array([3.0, 1.0, 4.0, 1.5, 5.0])
K = np.array([3, 1, 4, 1, 5])
A = np.array([[4.0, 1, 0, 2], [1, 5, 1, 0], [0, 1, 3, 1], [2, 0, 1, 6]])
TURN = np.array([[0.0, -1], [1, 0]])
GENERATORS = [(np.random.Generator(kind(5)),) for kind in (np.random.PCG64, np.random.MT19937, np.random.Philox)]
CASES = Cases()
on = CASES.on


@on((A,), (A.astype("f4"),), (A[:2, :2] + 0j,), (np.zeros((2, 2)),))
def solvers(a):
    x = np.linalg.solve(a + 0, a[0] * 2) + 1
    return x, np.linalg.solve(a, a[:, :1]) * a, np.linalg.inv(a).T, np.linalg.det(a) * 2, np.linalg.cholesky(a)


@on((A,), (A[:3],))
def decompositions(a):
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    square = np.linalg.eigh(a.T @ a if a.shape[0] == 9 else np.diag(s))
    return u, s, vt, square, square.eigenvalues, np.linalg.lstsq(a, a[:, 0])[:3], np.linalg.matrix_rank(a)


@on((A,), (TURN,))
def real_or_complex(a):
    return np.linalg.eigvals(a) * 2, np.linalg.eig(a)


@on((X, 8), (K, 3), (A, 1))
def transforms(x, n):
    return np.fft.rfft(x, n), np.fft.ifft(np.fft.fft(x) * 2, axis=0).real + 0, np.fft.fftfreq(n)


@on((X,), (K,), (X.astype("f4"),))
def special(x):
    return gammaln(x) + 1, scipy.special.xlogy(x, 2), [scipy.special.j0(v) for v in x]


@on((K, K[:2]), (K, K), (K[:0], K))
def opaque_functions(a, b):
    return np.setdiff1d(a, b) + 1, np.lexsort((a, a % 2)), np.union1d(a, b), np.block([[a], [a]])


@on(*GENERATORS)
def scalar_draws(rng):
    drawn = []
    for i in range(40):
        drawn.append(
            (rng.random(), rng.integers(7), rng.integers(-i, 2**40), rng.uniform(-1, i), rng.normal(i, scale=2))
        )
        drawn.append((rng.standard_normal(), rng.exponential(), rng.gamma(0.5 + i, 2), rng.beta(1, 2), rng.poisson(i)))
        drawn.append((rng.binomial(50 * i, 0.3), rng.geometric(0.1), rng.laplace(), rng.lognormal(), rng.chisquare(3)))
        drawn.append((rng.weibull(2), rng.pareto(2), rng.power(2), rng.rayleigh(), rng.standard_t(4)))
        drawn.append(
            (rng.gumbel(), rng.logistic(), rng.standard_cauchy(), rng.standard_gamma(2), rng.standard_exponential())
        )
    return drawn


@on(*[(rng, K, 3) for (rng,) in GENERATORS])
def other_draws(rng, k, n):
    rng.shuffle(k)
    first = rng.random()
    weights = k / k.sum()
    drawn = rng.normal(size=(n, 2)) + first, rng.choice(k, n, replace=False), rng.choice(len(k), p=weights)
    return drawn, rng.permutation(n), rng.integers(0, 9, dtype=np.uint8), rng.integers(5, endpoint=True), rng.random()


@on((GENERATORS[0][0], -1.0), (GENERATORS[0][0], np.nan), (GENERATORS[0][0], 0.0))
def draws_with_bad_parameters(rng, scale):
    return rng.random(), rng.normal(0, scale), rng.integers(int(scale == 0))


@on((3, 100), (4, 1))
def generators_made_inside(seed, n):
    rng, legacy = np.random.default_rng(seed), np.random.RandomState(seed)
    drawn = [np.random.default_rng(seed + i).random() + rng.random() + legacy.randn() for i in range(n)]
    return drawn, rng.random(2), legacy.normal(size=3)


@on((1, 7), (2, 8))
def the_global_stream(seed, n):
    np.random.seed(seed)
    drawn = []
    for i in range(n):
        drawn.append((np.random.rand(), np.random.randn(), np.random.randint(i + 1), np.random.uniform(1, 3)))
        drawn.append(
            (np.random.normal(1, 2), np.random.exponential(3), np.random.randint(-5, LARGE), np.random.randn(1))
        )
    return drawn, np.random.permutation(n), np.random.poisson(3), np.random.random((2, 2))


LARGE = min(2**35, np.iinfo("l").max)


@on((9,), (2**31,), (2**31 + 1,), (2**35,))
def more_than_a_long_holds_on_windows(high):
    np.random.seed(1)
    return [np.random.randint(high) for _ in range(3)]


@pytest.mark.parametrize(("function", "inputs"), CASES)
def test_as_in_python(function, inputs, behaves_as_python):
    behaves_as_python(function, inputs)


def test_the_global_stream_goes_on_after_a_call():
    def draws(function):
        np.random.seed(0)
        return np.random.randn(), function(), np.random.randn(), function(), function(), np.random.rand()

    def one():
        return np.random.randn()

    assert draws(jit(one)) == draws(one)


def test_explain_shows_them_and_draws_nothing():
    rng = np.random.default_rng(0)
    text = jit(lambda a, rng: np.linalg.inv(a) * rng.random()).explain(A, rng)
    assert "host numpy.linalg.inv(" in text and "host numpy.random.Generator.random(" in text
    assert rng.random() == np.random.default_rng(0).random()


def test_nothing_else_runs_in_python(refuses):
    refuses(NotImplementedError, "left out|unknown", lambda x: np.save("never", x), X)
    refuses(NotImplementedError, "left out", lambda x, f: f(x), X, np.poly1d([1, 2]).coeffs.dot)


def test_every_name_in_the_table_has_its_rule():
    from cinn_jit._questions import resolve

    absent = {"*"} | ({"matvec", "vecmat"} if np.lib.NumpyVersion(np.__version__) < "2.2.0" else set())
    for rule, owners in _library.RULES.items():
        for owner, names in owners.items():
            for name in set(names.split()) - absent if owner not in ("numpy.ufunc", "numpy.dtype") else ():
                assert _library.rule_of(resolve(f"{owner}.{name}"))[1] is rule, (owner, name)


def total_of_draws(rng, n):
    total = 0
    for _ in range(n):
        total += int(rng.integers(1 << 20))
    return total


def test_threads_share_a_generator():
    rng, jitted, totals = np.random.default_rng(1), jit(total_of_draws), []
    threads = [threading.Thread(target=lambda: totals.append(jitted(rng, 100_000))) for _ in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert sum(totals) == np.random.default_rng(1).integers(1 << 20, size=400_000).sum()


def test_an_interrupt_lets_go_of_the_generator():
    rng, jitted = np.random.default_rng(1), jit(total_of_draws)
    jitted(rng, 1)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        jitted(rng, 1 << 40)
    other = threading.Thread(target=rng.random, daemon=True)
    other.start()
    other.join(30)
    assert not other.is_alive()


def test_the_types_of_a_call_are_found_once(monkeypatch):
    probes, probe = [], _questions._probe
    monkeypatch.setattr(_questions, "_probe", lambda name, *rest: probes.append(name) or probe(name, *rest))
    _questions._probe_once.cache_clear()
    np.testing.assert_array_equal(jit(lambda a: np.linalg.inv(a))(A), -jit(lambda a: -np.linalg.inv(a))(A))
    assert probes == ["numpy.linalg.inv"]
    assert jit(lambda a: np.linalg.inv(a))(A.astype("f4")).dtype == np.float32
    assert probes == ["numpy.linalg.inv"] * 2


def shuffles_its_own(rng, n):
    known, pairs, built = [1, 2, 3, 4, 5], [(1, 2.0), (3, 4.0), (5, 6.0)], list(range(n))
    rng.shuffle(known)
    rng.shuffle(pairs)
    rng.shuffle(built)
    return known, pairs, built, rng.random()


def shuffles_its_argument(rng, items):
    rng.shuffle(items)
    return items[0], items


def shuffles_by_the_global_stream(_, items):
    np.random.seed(3)
    np.random.shuffle(items)
    return items


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("length", [1, 5, 33, 300])
def test_a_list_is_shuffled_once(make, length):
    assert jit(shuffles_its_own)(make(0), length) == shuffles_its_own(make(0), length)
    for function in shuffles_its_argument, shuffles_by_the_global_stream:
        items = list(range(length))
        assert jit(function)(make(0), items) == function(make(0), wanted := list(range(length)))
        assert items == wanted


def test_normal_numbers_are_left_to_a_numpy_that_rounds_them_otherwise(monkeypatch):
    state = np.random.RandomState(0)
    if platform.machine().lower() in ("x86_64", "amd64"):
        assert _random.plan("normal", state.normal, 0, []) is not None
    monkeypatch.setattr(_random, "_rounds_each_step", lambda: False)
    assert _random.plan("normal", state.normal, 0, []) is None
    assert _random.plan("random", state.random, 0, []) is not None

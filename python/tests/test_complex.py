"""Complex numbers against NumPy's, and against its `clongdouble` for the accuracy."""

import re

import cinn_jit
import numpy as np
import pytest
from cinn_jit import check, evaluate, jit
from numpy.testing import assert_allclose, assert_array_equal

FUNCTIONS = """sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arccosh
    arctanh sign reciprocal square abs angle""".split()
DTYPES = (np.complex64, np.complex128)
EXPRESSIONS = """z + x; z - 1j; -z; z * x; z * (2 - 1j); x * 1j; x / (z + 9); z / 2; z**2; z**3; (z + 9) ** -2; z**0.5
    z**0; z**x
    z ** (1 + 1j); 2**z; z.real + z.imag; np.real(x); np.imag(x); z.conj(); np.conjugate(z); np.round(z); np.round(z, 1)
    np.angle(z, deg=True); np.angle(x); z == z[0]; z != 2.5; np.where(x > 0, z, 0); np.where(z, 1j, x); np.isnan(z)
    z.sum(); z.sum(0); z.mean(1); z.var(); z.std(0); z.prod(1); np.prod(z + 1); z.cumsum(1); z.cumprod(0); z.any(0)
    np.vdot(z, z); np.vdot(x, z); z @ z.T; x @ z.T; np.dot(z[0], z[1]); np.outer(z, z); z.T; z[:, ::-1]; z[:, [2, 0]]
    z[x > 0]; z[x > 0].sum(); abs(z[z != 0]); np.concatenate((z, x)); np.stack((z, z), -1); np.pad(z, 1); np.roll(z, 1)
    np.zeros_like(z); np.ones(3, z.dtype); np.full(2, 1j); np.array([1, 2j]); z.astype(np.complex64); z.astype(bool)
    x.astype(z.dtype); z.astype(complex); z.reshape(-1); z[0, 0]; np.tril(z); z[:0]; z[:0].sum(); np.add.reduce(z)
    np.inner(z, z); np.tensordot(z, x); np.tensordot(z, z, (0, 0)); np.vecdot(z, z + 1j)
    np.exp(-2j * np.pi * 0.1 * x); z * complex(1, 2); z * (1j).real; z * (2j * 3j); z * np.complex64(2)"""
Z = np.array([[1 + 2j, -0.5 - 3j, 0], [4j, 2.5, -1 + 1e-3j]])


def sample(dtype, count=20_000):
    """At every magnitude, and close to the axes and to the unit circle."""
    rng = np.random.default_rng(0)
    top = np.log10(np.finfo(dtype).max) - 1
    parts = [rng.choice([-1, 1], (2, count)) * 10 ** rng.uniform(-span, span, (2, count)) for span in (1, 3, 10, top)]
    circle = np.exp(1j * rng.uniform(-4, 4, count) + rng.normal(size=count) * 10 ** rng.uniform(-9, 0, count))
    return np.concatenate([x + 1j * y for x, y in parts] + [circle]).astype(dtype)


def errors(found, true):
    """In units of the result's modulus times `eps`, wherever that modulus is a normal number."""
    limits = np.finfo(found.dtype)
    is_normal = (abs(true) > limits.tiny / limits.eps) & (abs(true) < limits.max / 2)
    return np.where(is_normal, abs(found - true) / abs(true) / limits.eps, 0)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="there is no wider float to compare with")
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", [*sorted(set(FUNCTIONS) - {"exp2"}), "multiply", "divide"])
def test_accuracy(name, dtype):
    z = sample(dtype)
    args = {"z": z, "w": np.roll(z, 1)} if name in ("multiply", "divide") else {"z": z}
    wide = [x.astype(np.clongdouble) for x in args.values()]
    with np.errstate(all="ignore"):
        true = getattr(np, name)(*wide)
        if name == "log1p":
            # NumPy's own is `log(1 + z)`, which loses a small `z`.
            x, y = wide[0].real, wide[0].imag
            true = np.where(abs(z) < 0.5, np.log1p(x * (2 + x) + y * y) / 2 + 1j * true.imag, true)
        error = errors(evaluate(f"{name}({', '.join(args)})", args), true)
    print(f"{name} {dtype.__name__}: {error.max():.1f} at {z[error.argmax()]}")
    assert error.max() <= 4


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_sign_of_a_zero_picks_the_side_of_a_cut(name):
    parts = [-3.0, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 3.0]
    z = np.array([complex(x, y) for x in parts for y in parts])
    with np.errstate(all="ignore"):
        found, wanted = evaluate(f"{name}(z)"), getattr(np, name)(z)
    is_finite = np.isfinite(wanted)
    assert_allclose(found[is_finite], wanted[is_finite], rtol=1e-14, atol=1e-300)
    assert not np.isfinite(found[~is_finite]).any()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("text", re.split(r"; |\n    ", EXPRESSIONS))
@pytest.mark.filterwarnings("ignore:.*widens")
def test_expressions(text, dtype):
    given = {"z": Z.astype(dtype), "x": np.array([[1, 2, 0.5], [-3, 0, 7]], np.finfo(dtype).dtype)}
    found, wanted = evaluate(text, given), np.asarray(eval(text, {"np": np}, given))
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    assert_allclose(found, wanted, rtol=30 * np.finfo(dtype).eps)


def test_arguments_of_every_kind():
    @jit
    def mix(z, gain, turn=1j):
        return z * gain + turn

    for z in (Z, Z.T, Z[:, ::-2], Z.astype(">c16"), Z.astype(np.complex64), Z[0, 0], Z.real):
        for gain in (2, 2 + 1j, np.complex64(2j)):
            found, wanted = mix(z, gain), z * gain + 1j
            assert found.dtype == wanted.dtype
            assert_allclose(found, wanted, rtol=1e-6)
    check(mix, Z, 2 - 1j)
    assert_array_equal(cinn_jit.compile("def k(z: complex128[n], w: complex128): return z + w")(Z[0], 1j), Z[0] + 1j)
    z = Z.copy()
    assert_array_equal(evaluate("z * 1j", out=z), Z * 1j)
    assert_array_equal(evaluate("complex(Z.imag, 1)"), Z.imag + 1j)


@pytest.mark.parametrize("text", ["Z < 1", "Z // 2", "Z.max()", "sort(Z)", "floor(Z)", "Z & 1", "Z.argmin()", "erf(Z)"])
def test_what_needs_an_order_is_refused(text):
    with pytest.raises(TypeError, match="complex"):
        evaluate(text)


def test_dropping_the_imaginary_part_warns():
    with pytest.warns(cinn_jit.Warning, match="imaginary"):
        assert_array_equal(evaluate("Z.astype(float)"), Z.real)


def test_loops_and_assignment():
    def escape(c, steps):
        z, count, total = np.zeros_like(c), np.zeros(c.shape, np.int32), 0j
        for _ in range(steps):
            alive = np.abs(z) <= 2
            z[alive] = z[alive] ** 2 + c[alive]
            count += alive
            total = total + z[0, 1]
        return z, count, total

    def recur(z, gain):
        for i in range(1, len(z)):
            z[i] += gain * z[i - 1]
        z[:, [2, 0]] = 1j

    for found, wanted in zip(jit(escape)(Z / 4, 9), escape(Z / 4, 9)):
        assert_allclose(found, wanted, rtol=1e-13, strict=True)
    found, wanted = np.tile(Z, (4, 1)), np.tile(Z, (4, 1))
    jit(recur)(found[::-1], 0.5j), recur(wanted[::-1], 0.5j)
    assert_array_equal(found, wanted)

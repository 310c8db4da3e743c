"""Every op that has a namesake in NumPy, against it. A Rust test keeps docs/ops.md true to the registry."""

import copy
import functools
import pathlib
import re
import warnings

import cinn_jit
import numpy as np
import pytest
from cinn_jit import evaluate
from numpy.testing import assert_allclose, assert_array_equal

MANUAL = (pathlib.Path(__file__).parents[2] / "docs/ops.md").read_text()
OPS = dict(re.findall(r"^\| `([\w.]+)\((.*?)\)`", MANUAL, re.MULTILINE))
NUMPY = vars(np.lib.stride_tricks) | vars(np) | {"np": np}
DTYPES = "bool uint8 int32 float16 float32 float64 complex128".split()
SHAPES = [(3, 5), (1, 1), (7, 2), (0, 4), (4, 0), (2, 37)]

# x and y are matrices of the dtype and shape under test, u and v their first column and all their elements, and t has
# rank 3. Where x has NaNs and infinities, f has none. m is a mask, and i has a column's index for each element.
REDUCTION = "x; x, 0; x, axis=-1, keepdims=True; t, (0, 2)"
MASKED = f"{REDUCTION}; x, 1, where=m"
TOTAL = f"{MASKED}; x, 0, initial=2; f, dtype='complex128'"
EXTREME = f"{REDUCTION}; x, 1, where=m, initial=1"
SPREAD = f"{MASKED}; x, 0, ddof=1; f, dtype='float64'"
QUANTILE = """x, {0}; f, {0}, 0; f, [{1}, {0}, 0], axis=1, keepdims=True; t, [[{0}], [{1}]], (0, 2); f, {1}; f, 2 * {1}
    f, {0}, 1, method='lower'; x, {0}, 1, method='higher'; f, [{0}], method='nearest'; f, {0}, 0, method='midpoint'"""
SIGNALS = "u, g; g, u; g, u, mode='same'; u, g, 'same'; u, g, 'full'; g, u, 'valid'; g, [1, 2], 'same'"
CALLS = {
    **dict.fromkeys("sum prod nansum nanprod".split(), TOTAL),
    **dict.fromkeys("max min nanmax nanmin".split(), EXTREME),
    **dict.fromkeys("mean nanmean".split(), f"{MASKED}; f, dtype='complex128'"),
    **dict.fromkeys("var std".split(), f"{SPREAD}; x, correction=1"),
    **dict.fromkeys("nanvar nanstd".split(), SPREAD),
    **dict.fromkeys("all any".split(), MASKED),
    **dict.fromkeys("count_nonzero ptp median nanmedian".split(), REDUCTION),
    **dict.fromkeys("argmax argmin nanargmax nanargmin".split(), "x; x, 0; f, axis=-1, keepdims=True"),
    **dict.fromkeys("cumsum cumprod nancumsum nancumprod".split(), "x; x, 0; t, axis=1; f, -1, dtype='complex128'"),
    **dict.fromkeys(
        "cumulative_sum cumulative_prod".split(),
        "x; u; x, axis=0, include_initial=True; g, dtype='complex128', include_initial=True",
    ),
    **dict.fromkeys("copy real imag sinc isposinf isneginf ravel fliplr flipud matrix_transpose".split(), "x"),
    **dict.fromkeys("nonzero flatnonzero argwhere atleast_1d atleast_2d atleast_3d".split(), "x; u; t; x.sum()[None]"),
    **dict.fromkeys("zeros_like ones_like array ascontiguousarray".split(), "x; f, dtype='complex64'"),
    **dict.fromkeys("zeros ones".split(), "x.shape; 3, dtype=x.dtype"),
    **dict.fromkeys("hstack vstack".split(), "(x, y); [u, u, u]; (t, t); (f, f), dtype='complex128'"),
    **dict.fromkeys("dstack column_stack".split(), "(x, y); [u, u, u]; (t, t); (x, u)"),
    **dict.fromkeys("concatenate stack".split(), "(x, y); [x, m], axis=1; (f, f), dtype='complex128'"),
    **dict.fromkeys("tril triu".split(), "x; x, 1; t, k=-1; u"),
    **dict.fromkeys("eye tri".split(), "len(x); len(x), 3, 1; 4, M=len(x), k=-2, dtype=x.dtype"),
    **dict.fromkeys("isclose allclose".split(), "x, y; x, x; f, 2; x, x, equal_nan=True; f, y, rtol=0.3, atol=1"),
    **dict.fromkeys("convolve correlate".split(), SIGNALS),
    **dict.fromkeys("dot inner".split(), "u, u; f.T @ f, f.T @ f; f, 2"),
    **dict.fromkeys("outer vdot".split(), "f, f; g, g"),
    **dict.fromkeys("bartlett hanning hamming blackman".split(), "len(x); x.size"),
    **dict.fromkeys("tril_indices triu_indices".split(), "len(x); len(x), k=1, m=3; 4, -1"),
    **dict.fromkeys("hsplit vsplit".split(), "x, 1; t, [1, 3]; u, 1"),
    "nanquantile": "x, 0.3; f, [1, 0.3, 0], axis=1, keepdims=True; t, [0.25, 0.5], (0, 2); f, 2",
    "nanpercentile": "x, 62.5; x, [10, 90], axis=0, keepdims=True",
    "ix_": "i.ravel(), [0, 1]; m.ravel(); i",
    "choose": "i % 2, [x, y]; m, (x, f, y); i + 1, [x]",
    "array_equal": "x, y; x, x; x, x, equal_nan=True; f, f.T; f, g; f, f[:2]",
    "ediff1d": "x; u, to_end=g, to_begin=g[:1]",
    "diag_indices": "len(x); 2, ndim=3",
    "indices": "x.shape; (2, len(x), 3), dtype='int32', sparse=True",
    "vander": "u[:3]; g[:4], N=3, increasing=True",
    "array_split": "x, 2; x, 4, axis=1; v, [1, 3]; x, 0",
    "kron": "x, y; u, f; f, 2",
    "extract": "m, x; x, y",
    "unravel_index": "i, (2, x.size); i.sum(), (7, 8, 99); i + 6, (2, 3)",
    "trapezoid": "x; f, dx=0.5, axis=0; f, x=arange(f.shape[1]) ** 2; f, f, axis=0",
    "unwrap": "f * 1.0; f * 1.0, discont=4, axis=0; f * 1.0, period=2.5",
    "sort": "x; x, 0; x, axis=None, kind='stable'; x, stable=True",
    "argsort": "x, kind='stable'; x, axis=0, stable=True",
    "partition": "x, arange(x.shape[1]); x, arange(len(x)), axis=0, kind='introselect'",
    "argpartition": "arange(len(x))[::-1], arange(len(x)), axis=0, kind='introselect'",
    "quantile": QUANTILE.format(0.3, 1),
    "percentile": QUANTILE.format(62.5, 100),
    "average": """x; x, axis=0, returned=True; f, 1, weights=i + 1, keepdims=True; f, 0, arange(len(x))
        f, weights=0 * i""",
    "cov": "f; g; f, rowvar=False; f, y=f[::-1], bias=True; g, g[::-1], ddof=2; f, dtype='complex128'",
    "corrcoef": "f; g; f, rowvar=False; g, y=g[::-1]; f, dtype='complex128'",
    "linalg.norm": """x; t; x, axis=0; f, 1, 1, keepdims=True; g, inf; g, -inf; g, 0; g, ord=3; f, 'fro'; f, 1; f, -1
        t, inf, (2, 0); t, -inf, (0, 1), True""",
    "histogram": """f; f, 4, density=True; x, bins=3, range=(0, 3); x, [-1, 0, 2, 2, 5]; f, weights=i * 0.5; x, [2, 1]
        arange(101) * 0.01, 100; f, 0""",
    "bincount": "i.ravel(); i.ravel(), weights=g, minlength=6; g",
    "searchsorted": "sort(v), y; sort(v), y, side='right'; v, 2, sorter=argsort(v)",
    "digitize": "x, [0, 1, 3]; x, [3, 1, 1, 0], right=True; x, sort(g); x, [1, 3, 2]",
    "isin": "x, y; x, [1, 2], invert=True; arange(3), arange(len(x)), assume_unique=True",
    "unique": "x; f, return_index=True, return_inverse=True; x, return_counts=True",
    "interp": "x, [0, 1, 4], [2, -1, 5]; i * 0.7 - 1, arange(len(v)), v; x, [1, 2], [3, 4j], left=7, right=8",
    "polyval": "[1, -2, 3], x; u, f; [0.5], x",
    "round": "x; f * 1.37, 1; f * 37, decimals=-1",
    "clip": "x, 1, 3; x, a_min=None, a_max=y; x, min=1; x, max=1",
    "nan_to_num": "x; x, copy=True, nan=1, posinf=2, neginf=3",
    "angle": "x * 1.0; x * 1.0, deg=True",
    "reciprocal": "x + (x == 0)",
    "ldexp": "x, i; f, i * 300 - 1075; f, 1030; 1e300, -2050",
    "divmod": "x, y + (y == 0); x, 2",
    "where": "m, x, y; x, 1, y",
    "select": "[m, i > 1], [x, y]; [m], [x], default=y",
    "astype": "f, 'complex64', copy=True; x, 'bool'",
    "arange": "len(x); 1, len(x), 2; 0.1, len(x), 0.3; 5, step=2, dtype='float32'; start=1, stop=3",
    "linspace": """0, 1; 2, 5, len(x); u, 9, num=4, endpoint=False; f.sum(), 20, 7, retstep=True; 0, 1, 1
        -5, 5, 7, dtype='int32'""",
    "logspace": "0, 2; 0, 3, num=len(x), endpoint=False, base=2, dtype='float32'",
    "full": "x.shape, 2; 3, x.sum(), dtype='complex128'",
    "full_like": "x, 1; x, 2.5, dtype='float32'",
    "identity": "len(x); 2, dtype=x.dtype",
    "diag": "x; x, -1; u; u, k=2; u, -1",
    "diagonal": "x; x, 1; x, offset=-2; t, 1, axis1=2, axis2=0; x, 9",
    "trace": "x; x, offset=1; t, -1, axis1=1, axis2=2; f, dtype='complex128'",
    "meshgrid": "u, v; u, v, [1, 2], indexing='ij'; u, v, sparse=True, copy=False; u",
    "tile": "x, 2; x, (2, 1); u, (2, 0, 3); t, len(x)",
    "repeat": "x, 2; x, 3, axis=0; x, i[:, :1].sum(1), 0; v, i.ravel(); x, [2], -1; x, -1; v, i.ravel() - 1",
    "append": "x, u; x, y, axis=0; x, 1",
    "insert": "x, 0, 1; x, -1, u, axis=1; x, [1, 0, 1], 1, 0; x, [0], y, 1; v, i.ravel(), v; u, 99, 1",
    "delete": "x, 0; x, [0, -1, 0], axis=1; x, 99, 0",
    "rot90": "x; x, 2; x, k=-1; t, 4, axes=(2, 0); t, 1, (2, 1)",
    "flip": "x; t, axis=(0, 2)",
    "roll": "x, 2; x, (1, -7), axis=(0, 1)",
    "pad": """x, 1; x, ((0, 2), (1, 0)), constant_values=1; x, (2, 9), mode='edge'; x, (1, 9), 'reflect'
        x, (9, 1), 'symmetric'; x, 8, 'wrap'""",
    "split": "x, 1; x, [1, 3], axis=1; x, 2",
    "take": "x, i; x, i, axis=1; x, i * 3 - 4, 1, mode='wrap'; x, i * 3 - 4, mode='clip'",
    "take_along_axis": "x, i, axis=1; x, i.ravel(), None",
    "put_along_axis": "x, i[:, :1], 1, 1; x, i, y, axis=-1",
    "compress": "u, x, axis=0; m.ravel(), x",
    "broadcast_to": "u, (2, len(x))",
    "reshape": "x, -1; x, x.shape[::-1]",
    "expand_dims": "x, 1; x, (0, -1)",
    "squeeze": "x[None], axis=0",
    "transpose": "x; t, axes=(1, 2, 0)",
    "swapaxes": "t, 0, -1",
    "moveaxis": "t, 0, -1; t, (0, 1), (2, 0)",
    "packbits": "x; x, axis=1, bitorder='little'; t, 0",
    "unpackbits": "x; x, axis=0, bitorder='little'; x, 1, count=5; x, count=-3; x, count=100",
    "diff": "x; x, 2, axis=0; x, n=0; x, prepend=1; x, 1, 0, append=y; t, 3, 1",
    "gradient": """x; f, 0.5, axis=1; f, 2, 3, edge_order=2; g, arange(len(g)) ** 2
        g, arange(len(g)) ** 2, edge_order=2""",
    "cross": "t, t[::-1]; t, [1, 2, 3], axisc=0; t.T, t.T * t.T, axis=0; t.T, t.transpose(1, 0, 2), axisa=0, axisb=2",
    "matmul": "f, f.T; g, g; f.real.T, f.real, dtype='float64'",
    "vecdot": "f, f; f, f, axis=0",
    "tensordot": "f, f; f, f, axes=(0, 0)",
    "einsum": "'ij,kj', f, f; 'ij->j', f; 'ij,ij', f, f, dtype='complex128', optimize=True",
    "sliding_window_view": "v, 2; x, 2, axis=1",
    "ufunc.reduce": """add: x; maximum: x, axis=1, keepdims=True; multiply: f, None, dtype='complex128'; logical_or: x
        minimum: x, 1, where=m, initial=1""",
    "ufunc.accumulate": "maximum: x; minimum: x, axis=1; add: f, 1, dtype='complex128'; logical_and: x",
    "ufunc.outer": "subtract: u, x; less: x, u",
    "ufunc.at": "add: v, i, y; maximum: x, (i * 0, i), y; multiply: v, [0, 0], v[:2]",
}
# Their elements mean nothing.
UNDEFINED = {"empty", "empty_like"}


def lines(text):
    return re.split(r";\s+|\n\s+", text)


def namesake(name):
    first, _, second = name.partition(".")
    return getattr(NUMPY.get(first), second, None) if second else NUMPY.get(first)


def calls(name):
    function = namesake(name)
    if name not in CALLS and isinstance(function, np.ufunc):
        return [f"{name}(x)"] if function.nin == 1 else [f"{name}(x, {other})" for other in ("y", "2")]
    each = lines(CALLS[name])
    if name.startswith("ufunc."):
        return [call.replace(": ", f"{name.removeprefix('ufunc')}(") + ")" for call in each]
    return [f"{'np.' * hasattr(np, name)}{name}({call})" for call in each]


@functools.cache
def variables(dtype, shape):
    rng = np.random.default_rng(len(dtype) + sum(shape))

    def matrix(has_edges):
        x = rng.integers(-4, 7, shape) * (0.75 if dtype.startswith(("f", "c")) else 1)
        if has_edges and x.dtype.kind == "f":
            x = np.where(rng.random(shape) < 0.2, rng.choice([np.nan, np.nan, np.inf, -np.inf], shape), x)
        # NumPy's own treatment of a complex infinity depends on the C library.
        return (np.where(np.isinf(x), 1, x) + 1j * rng.integers(-2, 3, shape) if dtype[0] == "c" else x).astype(dtype)

    x, y, f = matrix(True), matrix(True), matrix(False)
    tensors = {"x": x, "y": y, "f": f, "u": x[:, :1].ravel(), "v": x.ravel(), "g": f.ravel(), "t": np.dstack((x, y, f))}
    return tensors | {"m": rng.random(shape) < 0.6, "i": rng.integers(0, max(shape[1], 1), shape)}


def leaves(value):
    return [np.asarray(item) for item in (value if isinstance(value, tuple | list) else [value])]


def outcome(run, text, given):
    """The results, or else the first argument as the call has left it, or the error."""
    given = copy.deepcopy(given)
    try:
        with warnings.catch_warnings(action="ignore"):
            if re.match(r"np.put_along_axis|\w+\.at\(", text):
                text = f"{text}\n    return {re.split('[(,]', text)[1]}"
            else:
                text = f"return {text}"
            used = [name for name in given if re.search(rf"(?<![\w']){name}\b(?!=)", text)]
            return leaves(run(f"def k({', '.join(used)}):\n    {text}")(*map(given.get, used)))
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        return error


def in_numpy(text):
    scope = dict(NUMPY)
    exec(text, scope)
    return scope["k"]


in_kernel = functools.lru_cache(1)(cinn_jit.compile)


def class_of(outcome):
    """Python's own class of an error, or `AxisError`. Ours and NumPy's derive from those."""
    return next(c for c in type(outcome).__mro__ if c.__module__ == "builtins" or c is np.exceptions.AxisError)


def difference(text, given):
    found, wanted = outcome(in_kernel, text, given), outcome(in_numpy, text, given)
    if isinstance(found, Exception):
        assert isinstance(found, cinn_jit.Error)
        is_other_error = isinstance(wanted, Exception) and class_of(found) in other_errors(text, given)
        if class_of(found) is class_of(wanted) or is_other_error or is_refused(text, given, str(found)):
            return None
        return f"{class_of(found).__name__}: {found}, but in NumPy {wanted!r:.200}"
    if isinstance(wanted, Exception):
        return None if is_extended(text, given, wanted) else f"NumPy raises {wanted!r}"
    types = [[(x.dtype, x.shape) for x in results] for results in (found, wanted)]
    if given["x"].size == 0 and re.match(
        r"np\.(bincount|cov|corrcoef|nanquantile|nanpercentile|unpackbits.*count)", text
    ):
        return None  # NumPy gives them a dtype or a shape of their own, or leaves the padding uninitialised.
    if types[0] != types[1]:
        return f"{types[0]}, but in NumPy {types[1]}"
    for ours, numpys in zip(found, wanted):
        dtypes = [dtype for dtype in (ours.dtype, given["x"].dtype) if dtype.kind in "fc"]
        slack = 16 * max(np.finfo(dtype).eps for dtype in dtypes) if ours.dtype.kind in "fc" else 0
        with np.errstate(all="ignore"):
            scale = abs(numpys[np.isfinite(numpys)]).max(initial=0) if slack else 0
            function = namesake(text.partition("(")[0].removeprefix("np."))
            is_elementwise = isinstance(function, np.ufunc) and function.signature is None
            if not np.allclose(ours, numpys, slack, 0 if is_elementwise else slack * scale, equal_nan=True):
                return f"{ours.ravel()[:9]}, but in NumPy {numpys.ravel()[:9]}"
    return None


def is_refused(text, given, message):
    """Whether it is one of the documented errors where NumPy has an answer."""
    of_nothing = re.search(r"median|nanquantile|nanpercentile|repeat\(x, -1\)", text)
    of_bools = "gradient" in text and "not defined for bool" in message
    return "not defined for complex numbers" in message or of_bools or of_nothing and given["x"].size == 0


def other_errors(text, given):
    """What may be raised in place of NumPy's error: the call has two faults, or NumPy trips before it checks."""
    x = given["x"]
    cases = [
        (r"np.(quantile|percentile)", x.size == 0, IndexError),
        (r"np.(quantile|percentile)", x.dtype == bool, TypeError),
        (r"np.gradient\(g, arange", x.size <= 1, ValueError),
        (r"multiply.at", x.size == 0, ValueError),
        (r"np.mgrid\[x\]", True, TypeError),
    ]
    return [error for pattern, applies, error in cases if applies and re.match(pattern, text)]


def is_extended(text, given, error):
    """Whether it is one of the documented answers where NumPy has an error."""
    is_empty = given["x"].size == 0 and re.match(r"np\.(average|median|quantile|percentile|unpackbits)", text)
    return is_empty or "negative integer powers" in str(error)


NAMESAKES = [name for name in OPS if namesake(name) and name not in UNDEFINED]


@pytest.mark.parametrize("name", NAMESAKES)
def test_against_numpy(name):
    failures = []
    for text in calls(name):
        for dtype in DTYPES:
            found = ((shape, difference(text, variables(dtype, shape))) for shape in SHAPES)
            failures += [f"{text} of {dtype}{list(shape)}: {problem}" for shape, problem in found if problem][:1]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("name", [name for name in NAMESAKES if not isinstance(namesake(name), np.ufunc)])
def test_every_keyword_is_tried(name):
    optional = re.split(r"\[|\*, |(?=\b\w+=)", OPS[name].replace("[, b, c, d, e, f, g, h]", ""), maxsplit=1)[1:]
    keywords = re.findall(r"(?:^|, )([A-Za-z]\w*)", "".join(optional))
    assert [keyword for keyword in keywords if f"{keyword}=" not in CALLS[name]] == []


@pytest.mark.parametrize(
    "text",
    lines("""mgrid[0:3, 1 : len(x)]; mgrid[-1:1:5j, :2]; mgrid[2:9:3]; ogrid[:2, 0:1:0.25]; r_[0, u, 1:4]
    r_[x, y]; c_[u, u]; c_[x, u]; mgrid[x]"""),
)
def test_grids(text):
    for dtype in ("int32", "float32"):
        assert difference(f"np.{text}", variables(dtype, (3, 5))) is None


CORNERS = {
    "tenths": (np.arange(101) / 100).astype("f4"),
    "many": np.full(50_000, 0.1, "f4"),
    "odd": np.array([np.nan, 1, np.inf, 3, -np.inf, 2, 7]),
    "m": np.arange(12.0).reshape(3, 4) ** 2,
    "big": np.array([2**62 + 1, -1, 2**63 - 1, 5]),
    "huge": np.array([2**62, 2**64 - 1, 2**63 - 1, 5], "u8"),
    "narrow": np.array([0, 255, 200, 3], "u1"),
    "z": np.array([complex(x, y) for x in (-4, -0.5, 2) for y in (-0.0, 0.0, 1)]),
    "c": np.array([1 + 2j, 0.3 - 1j, 2.1], "c8"),
    "byte": np.uint8(200),
    "k": 3,
    "back": -1,
    "half": 0.5,
}


@pytest.mark.parametrize(
    "text",
    lines("""histogram(tenths, 10); histogram(tenths, 20, (0.1, 0.7)); histogram(tenths.astype('f2'), 10)
    histogram(many, 2, weights=many); histogram(tenths[:0], 3); histogram(narrow, byte)
    gradient(odd, arange(7)); gradient(m[0], byte, edge_order=2); gradient(m[m > 3]); interp(odd, [0.0], [2.0])
    trapezoid(m, dx=m[0], axis=0); trapezoid(m, dx=m[:2, :1], axis=0)
    trapezoid(stack((m, m, m)), m[None] ** 0.5, axis=2)
    logspace(0, 1, 3, base=m[0, 1:]); logspace([0, 1, 2, 3], 2, 2, base=m); bartlett(byte); hanning(1.5); hamming(half)
    dot(c, 2); inner(2.0, c); tensordot(c, 2, 0); mean(c, dtype='c16'); cumprod(c, dtype='c16'); prod(c, dtype='c16')
    var(c, dtype='c16'); var(m, ddof=byte); z**-1; sqrt(z**back); z**k; z ** arange(9); sin(z); sinh(z * 1j)
    complex(tenths[1], tenths[2]); complex(c[0]); complex(tenths[1], 1) * tenths[:2]; angle(m > 3); real(True)
    allclose(m, m) + array_equal(m, m); array_equal(m, odd) + True; allclose(m, m) * 2 * narrow
    np.divmod(7, 2)[0] * tenths[:2]; isin(big, huge); isin(huge, big); nanquantile(odd, 1); nanmax(odd, initial=nan)
    nanmin(odd[:1], initial=nan); ldexp(k, narrow[3:].astype('i1')); ix_([], [1]); np.round(narrow, -1)
    eye(2, dtype='i8'); nansum(narrow, dtype='u8'); linspace(0, 1, 3, dtype='f2'); add(narrow, 1, dtype='u2')
    maximum.at(narrow, [2, 3], big[1::2]); interp(odd, m[m > 3], m[m > 3] ** 2); average(m[m > 3], weights=m[m > 3])
    histogram(m[m > 3], (m > 50).sum(), weights=m[m > 3]); bincount(narrow[big > 0], m[0, big > 0]); eye((m > 50).sum())
    repeat(narrow, k); repeat(narrow, (m > 50).sum()); cumulative_sum(m[m > 3], include_initial=True)"""),
)
def test_corners(text):
    found, wanted = outcome(in_kernel, text, CORNERS), outcome(in_numpy, text, CORNERS)
    for ours, numpys in zip(found, wanted, strict=True):
        slack = 4 * np.finfo(ours.dtype).eps if ours.dtype.kind in "fc" else 0
        assert_allclose(ours, numpys, slack, 1e-15, strict=True)
        if ours.dtype.kind == "c":
            # A zero's sign picks the side of a later cut.
            assert_array_equal(np.signbit(ours.imag[ours.real < 0]), np.signbit(numpys.imag[ours.real < 0]))


@pytest.mark.parametrize(
    "text",
    lines("""divide(m, half, dtype='i4'); divide(narrow, 2, dtype='i4'); add(big, 1, dtype='u8'); add(1, 2, dtype=bool)
    square(m > 1, dtype=bool); concatenate((m, m), dtype=int); stack((big, big), dtype='u8'); ediff1d(big, half)
    einsum('ij->', m, dtype='f4'); logical_or.reduce(m, dtype=int); nanmean(m, dtype=int); cov(m, dtype=int)
    cumulative_sum(m); cumulative_prod(m); eye(2.5); eye(half); eye(back); eye(2, k=half); identity(2.0)
    vander(odd, 2.0); vander(odd, -1); indices((2.0, 3)); histogram(m, 2.5); histogram(m, weights=m[:, :1])
    histogram(m, weights=m.T); histogram(1 + tenths * 1e-6, 100); arange(-2, 3, dtype='u1'); rot90(m, 1, (0, 0))
    average(m, 0, m[:, :1]); average(m, 0, m[:1, 0]); gradient(m, axis=(0, 0)); gradient(odd, [1.0])
    gradient(m[:, :3], m[0, :3]); interp(odd, [1.0], odd); cov(m, ddof=1.5); var(m, 0, ddof=m[0]); vdot(c, c[:1])
    vecdot(c, c[:1]); bincount(narrow, odd[:1]); bincount(odd); searchsorted(odd, 1, sorter=[0, 1])
    partition(odd, 1, kind='quick'); take_along_axis(m, m > 3, 1); prod(c, where=c); einsum('ij', odd)
    repeat(odd, back); unravel_index(1, 2.5); diag_indices(2, 2.5); floor(m, dtype=complex); gradient(odd[:1])"""),
)
def test_numpys_refusals(text):
    found, wanted = outcome(in_kernel, text, CORNERS), outcome(in_numpy, text, CORNERS)
    assert isinstance(found, cinn_jit.Error)
    assert class_of(found) is class_of(wanted), found


@pytest.mark.parametrize("text", ["tri(2.5)", "tril(m, half)", "np.copy(m, 'F')"])
def test_what_would_be_misread_is_refused(text):
    assert isinstance(outcome(in_kernel, text, CORNERS), cinn_jit.Error)


@pytest.mark.parametrize("z", [0j, 1j, 1 + 0j])
def test_a_complex_number_is_true_unless_both_parts_are_0(z):
    assert evaluate("1 if c[0] else 2", {"c": np.array([z])}) == evaluate(f"1 if {z} else 2", {}) == (1 if z else 2)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8"])
def test_logsumexp_keeps_small_terms(dtype):
    x = np.array([[0, -50, -100], [3, 3, -100]], dtype)
    wanted = np.array([np.exp(-50), 3 + np.log(2)], "float64" if dtype == "int8" else dtype)
    assert_allclose(evaluate("logsumexp(x, 1)", {"x": x}), wanted, 4 * np.finfo(wanted.dtype).eps, strict=True)


def test_several_tensors_of_indices():
    t, i, j = np.arange(60.0).reshape(3, 4, 5), np.array([[2], [-3]]), np.array([-4, 3, 1])
    for text in "t[i, j]; t[:, i, j]; t[i, j, j]; t[i, :, j]; t.T[j, i]; t[1:, i, None, j]; t[i, 1, j]".split("; "):
        assert_array_equal(evaluate(text, {"t": t, "i": i, "j": j}), eval(text), strict=True)
    with pytest.raises(IndexError, match="index 4 "):
        evaluate("t[i * 0, j + 1]")


def test_cinns_ops():
    x, ids = np.arange(-4, 8, dtype=np.int32).reshape(3, 4), np.array([2, 0, 2])
    gain = np.array([1.0, 2.0, 3.0, 4.0])
    sliced, assigned, added = x.copy(), x.copy(), x.copy()
    sliced[1:, 0:4:2], assigned[:, ids] = [[1, 2], [3, 4]], x[:, :3]
    np.add.at(added, ids, x)
    for text, wanted in {
        "one_hot(ids, 3)": np.eye(3, dtype=np.float32)[ids],
        "one_hot(ids, 2, on_value=5, off_value=-1, axis=0, dtype=i8)": np.int8([[-1, 5, -1], [-1, -1, -1]]),
        "relu6(x)": x.clip(0, 6),
        "scale(x, 2.0, 1.0)": x * 2 + 1,
        "scale(x, 2.0, 1.0, bias_after_scale=False)": (x + 1) * 2,
        "batch_norm(f64(x)[..., None], gain, gain, gain, gain, 0)[..., 0]": (x - gain) * gain**0.5 + gain,
        "batch_norm(f64(x), gain, gain, gain, gain, 0, data_layout='NHWC')": (x - gain) * gain**0.5 + gain,
        "lookup_table(x, ids[:, None], padding_idx=0)": x[ids] * (ids != 0)[:, None],
        "slice_assign(x, [[1, 2], [3, 4]], axes=[1, 0], starts=[0, 1], ends=[4, 3], strides=[2, 1])": sliced,
        "scatter_assign(x, x[:, :3], ids, axis=1)": assigned,
        "scatter_add(x, x, ids)": added,
        "logical_right_shift(x, 1)": (x.view(np.uint32) >> 1).view(np.int32),
        "clz(x[:2])": np.int32([[0, 0, 0, 0], [32, 31, 30, 30]]),
        "clz(u8(x[1]))": np.uint8([8, 7, 6, 6]),
    }.items():
        assert_allclose(evaluate(text, {"x": x, "ids": ids, "gain": gain}), wanted, rtol=1e-14, strict=True)


@pytest.mark.parametrize("text", ["np.fft.fft(x)", "np.linalg.solve(x, x)", "np.random.rand(3)", "np.strings.upper(x)"])
def test_what_stays_out_says_what_to_do(text):
    with pytest.raises(NotImplementedError, match="outside.*pass the result in"):
        evaluate(text, {"x": np.eye(2)})


def test_a_def_becomes_an_op():
    def root_of_squares(x, axis=None, *, floor=0.0):
        return np.sqrt(np.sum(x * x, axis) + max(floor, 1.0))

    cinn_jit.register_op(root_of_squares, "Reduction")
    cinn_jit.register_op("def f(x, slope=0.5): return where(x > 0, x, x * slope)", "ElementWise", name="leaky")
    x = np.array([[-4.0, 2.0], [1.0, -1.0]])
    assert_array_equal(evaluate("root_of_squares(leaky(x), 1, floor=8.0)"), np.sqrt([16, 9.25]))
    cinn_jit.register_op("def eight_bytes(x): return x.astype('i8')", "ElementWise")
    assert evaluate("eight_bytes(x)").dtype == np.int64
    assert cinn_jit.compile("def k(x: f32[n]): return leaky(x + 1, slope=2) * 3").explain().count("group") == 1
    with pytest.raises(TypeError, match="outer name `x`"):
        cinn_jit.register_op(lambda y: x + y, "Broadcast")
    with pytest.raises(ValueError, match="ElementWise"):
        cinn_jit.register_op("def f(x): return x", "pointwise")

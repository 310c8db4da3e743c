"""Which random draws the native part makes itself, through the C functions that NumPy exports for that.

Such a draw holds the generator's lock in place of the GIL, and lets go of it at least every 50 ms.
"""

import ctypes
import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np

_LARGEST = sys.float_info.max
_ANY, _POSITIVE = (-_LARGEST, _LARGEST), (math.ulp(0.0), _LARGEST)
_REQUIRED = math.nan
_LOCATED = {"loc": (0.0, _ANY), "scale": (1.0, _POSITIVE)}
_LONG = (np.iinfo("l").min, np.iinfo("l").max)
"""What `RandomState` draws, which on Windows has 32 bits."""
_BOUNDED = {"low": (0.0, _ANY), "high": (1.0, _ANY)}


def _positive(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, (_REQUIRED, _POSITIVE))


# The form of each method, its C function, and each parameter's default and range. NumPy itself takes any other value.
_GENERATOR: dict[str, tuple[str, str, dict[str, Any]]] = {
    "random": ("real", "standard_uniform", {}),
    "uniform": ("uniform", "uniform", _BOUNDED),
    "integers": ("integers", "bounded_uint64_fill", _BOUNDED),
    "binomial": ("binomial", "binomial", {"n": (_REQUIRED, (0, 2**62)), "p": (_REQUIRED, (0, 1))}),
    "poisson": ("count", "poisson", {"lam": (1.0, (0, 1e18))}),
    "geometric": ("count", "geometric", {"p": (_REQUIRED, (math.ulp(0.0), 1))}),
    "lognormal": ("real", "lognormal", {"mean": (0.0, _ANY), "sigma": (1.0, _POSITIVE)}),
    "gamma": ("real", "gamma", _positive("shape") | {"scale": (1.0, _POSITIVE)}),
    "beta": ("real", "beta", _positive("a", "b")),
    "standard_gamma": ("real", "standard_gamma", _positive("shape")),
    **{name: ("real", name, {}) for name in ("standard_normal", "standard_exponential", "standard_cauchy")},
    **{name: ("real", name, _LOCATED) for name in ("normal", "laplace", "logistic", "gumbel")},
    **{name: ("real", name, {"scale": (1.0, _POSITIVE)}) for name in ("exponential", "rayleigh")},
    **{name: ("real", name, _positive("df")) for name in ("chisquare", "standard_t")},
    **{name: ("real", name, _positive("a")) for name in ("weibull", "pareto", "power")},
}
_RANDOM_STATE = {
    **dict.fromkeys(("random", "rand", "random_sample"), _GENERATOR["random"]),
    **dict.fromkeys(("randn", "standard_normal"), ("legacy normal", "standard_uniform", {})),
    "uniform": _GENERATOR["uniform"],
    "randint": ("randint", "bounded_uint64_fill", {"low": (0.0, _LONG), "high": (1.0, _LONG)}),
    "normal": ("legacy normal", "standard_uniform", _LOCATED),
    "exponential": ("legacy exponential", "standard_uniform", {"scale": (1.0, _POSITIVE)}),
}


class Plan(NamedTuple):
    owner: Any
    lock: Any
    bits: int
    form: str
    function: int
    params: list[tuple[int | None, float, float, float]]


def plan(name: str, subject: Any, count: int, keywords: list[str]) -> Plan | None:
    """How to draw for a call of `subject`, or of one of its methods, that has so many arguments."""
    owner, method = getattr(subject, "__self__", subject), name.rpartition(".")[2]
    table = {np.random.Generator: _GENERATOR, np.random.RandomState: _RANDOM_STATE}.get(type(owner), {})
    if method not in table or table[method][0] == "legacy normal" and not _rounds_each_step():
        return None
    (form, symbol, params), positional = table[method], count - len(keywords)
    names = [*params][:positional] + keywords
    if len(names) != count or not params.keys() >= set(names):
        return None
    if form in ("integers", "randint") and "high" not in names:
        names = ["high" for _ in names]
    places = {own: place for place, own in enumerate(names)}
    bits = owner.bit_generator if table is _GENERATOR else owner._bit_generator
    described = [(places.get(own), default, low, high) for own, (default, (low, high)) in params.items()]
    if symbol == "standard_uniform":
        # That function only calls this one.
        state, function = bits.ctypes.state, ctypes.cast(bits.ctypes.next_double, ctypes.c_void_p).value
    else:
        state, function = bits.ctypes.bit_generator, _address(f"random_{symbol}")
    return Plan(owner, bits.lock, state.value, form, function, described) if function else None


@functools.cache
def _address(name: str) -> int | None:
    function = getattr(ctypes.CDLL(sys.modules[np.random.Generator.__module__].__file__), name, None)
    return function and ctypes.cast(function, ctypes.c_void_p).value


@functools.cache
def _rounds_each_step() -> bool:
    """The native part draws `RandomState`'s normal numbers so. For Apple silicon, NumPy's compiler fuses some steps."""
    state = np.random.RandomState(1)
    drawn = state.normal(0.1, 0.3, 64).tolist()
    state.seed(1)
    own: list[float] = []
    while len(own) < len(drawn):
        x, y = 2 * state.random() - 1, 2 * state.random() - 1
        if 0 < (square := x * x + y * y) < 1:
            factor = math.sqrt(-2 * math.log(square) / square)
            own += 0.1 + 0.3 * (factor * y), 0.1 + 0.3 * (factor * x)
    return own == drawn


def spare_normal(owner: np.random.RandomState) -> float | None:
    state = owner.get_state(legacy=False)
    return float(state["gauss"]) if state["has_gauss"] else None


def set_spare_normal(owner: np.random.RandomState, spare: float | None) -> None:
    state: Any = owner.get_state(legacy=False)
    owner.set_state(state | {"has_gauss": int(spare is not None), "gauss": spare or 0.0})

"""The one table of the functions that Python runs for compiled code, each with the rule for what it gives."""

import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _classes, _objects, _steps

LONGEST = 256
"""The items of a longer container are not looked at while compiling."""


class Rule(enum.Enum):
    OF_TYPES = "It goes by types alone, and so is answered while compiling."
    CONSTANT = "It is answered while compiling, and takes only constants."
    OF_OBJECTS = (
        "The same for the caller's objects too, of which each call asks again. On late strings it runs at run time."
    )
    TEXT = "It gives a string, or takes one apart."
    EXAMPLE = (
        "Its dtypes, its ranks and its axes of length 1 are those that it gives for small examples of its arguments."
    )
    SELECTION = "The same, but its lengths depend on values."
    ROOTS = "The same as for an example, but the values decide whether it is real or complex."
    STRIDED = "It gives a view of the `shape` that it is given."
    RANDOM = "The same as for an example, which a generator of our own draws."
    SHUFFLE = "The same, and it writes to its argument."
    EFFECT = "It gives `None`."


FOLDED = (Rule.CONSTANT, Rule.OF_OBJECTS, Rule.TEXT, Rule.EXAMPLE, Rule.SELECTION)
"""Those for which a result that is no array is a constant if the arguments are."""

RULES: dict[Rule, dict[str, str]] = {
    Rule.OF_TYPES: {
        "builtins": "callable hasattr isinstance issubclass type",
        "numpy": "can_cast common_type iscomplexobj isdtype isrealobj isscalar issubdtype promote_types",
        "numpy.ma": "isMA isMaskedArray is_masked",
    },
    Rule.CONSTANT: {
        "builtins": "bin chr getattr hex oct ord",
        "numpy": "min_scalar_type",
        "numpy.lib.array_utils": "normalize_axis_index normalize_axis_tuple",
        "numpy.dtype": "newbyteorder",
    },
    Rule.OF_OBJECTS: {"operator": "add contains eq ge gt is_ le lt mod mul ne truth", "builtins": "len"},
    Rule.TEXT: {"builtins": "format repr str", "builtins.str": "*"},
    Rule.ROOTS: {"numpy.linalg": "eig eigvals", "numpy": "poly real_if_close roots", "numpy.lib.scimath": "*"},
    Rule.SELECTION: {
        "numpy": """histogram_bin_edges intersect1d polydiv setdiff1d setxor1d tril_indices_from trim_zeros
            triu_indices_from union1d unique_all unique_counts unique_inverse unique_values""",
        "numpy.linalg": "lstsq",
    },
    Rule.EXAMPLE: {
        "cmath": "*",
        "math": "comb dist factorial frexp fsum gamma isqrt lcm ldexp lgamma modf nextafter perm remainder ulp",
        "numpy": """array_equiv block diag_indices_from frexp gcd geomspace histogram2d histogramdd i0
            kaiser lcm lexsort logaddexp2 matvec polyadd polyder polyfit polyint polymul polysub ravel_multi_index
            resize sort_complex spacing vecmat""",
        "numpy.fft": "*",
        "numpy.linalg": "*",
        "numpy.ufunc": "reduceat",
        "scipy.fft": "*",
        "scipy.linalg": """cho_solve cholesky det expm inv lu lu_factor lu_solve norm pinv qr solve solve_banded
            solve_triangular svd toeplitz""",
        "scipy.special": "*",
    },
    Rule.STRIDED: {"numpy.lib.stride_tricks": "as_strided"},
    Rule.SHUFFLE: {"numpy.random.Generator": "shuffle", "numpy.random.RandomState": "shuffle"},
    Rule.EFFECT: {"builtins": "print", "warnings": "warn", "numpy.random": "seed", "numpy.random.RandomState": "seed"},
    Rule.RANDOM: {
        "numpy.random": "RandomState default_rng",
        "numpy.random.Generator": "*",
        "numpy.random.RandomState": "*",
    },
}
"""The names in each module or class. `*` is any other public one."""

TO_TEXT = ("builtins.format", "builtins.repr", "builtins.str")


@functools.cache
def _by_name() -> dict[str, Rule]:
    owners = [(rule, owner, names) for rule, modules in RULES.items() for owner, names in modules.items()]
    return {f"{owner}.{name}": rule for rule, owner, names in owners for name in names.split()}


def rule_of(function: Any) -> tuple[str, Rule | None]:
    """Its name in the table, and its rule."""
    name = getattr(function, "__name__", "")
    if isinstance(function, types.FunctionType) and function in vars(_steps).values():
        return name.rstrip("_"), Rule.EFFECT if function is _steps.raise_ else Rule.OF_TYPES
    if isinstance(function, enum.EnumType):
        return name, Rule.CONSTANT
    owner = _owner_of(function)
    rule = _by_name().get(f"{owner}.{name}") or (None if name.startswith("_") else _by_name().get(f"{owner}.*"))
    is_class = isinstance(function, type) and f"{owner}.{name}" not in _by_name()
    return f"{owner}.{name}" if owner else "", None if is_class or not callable(function) else rule


def _owner_of(function: Any) -> str:
    subject, qualified = getattr(function, "__self__", None), getattr(function, "__qualname__", "")
    if isinstance(subject, np.ufunc | np.dtype):
        return "numpy.ufunc" if isinstance(subject, np.ufunc) else "numpy.dtype"
    if getattr(function, "__objclass__", None) is str:
        return "builtins.str"
    if (getattr(function, "__module__", None) or "").startswith("numpy.random"):
        for kind in generators():
            if qualified.startswith(f"{kind.__name__}.") or type(subject) is kind:
                return f"numpy.random.{kind.__name__}"
    return (_objects.library_path(function) or "").rpartition(".")[0]


def generators() -> tuple[type, ...]:
    random = sys.modules.get("numpy.random")
    return (random.Generator, random.RandomState) if random else ()


def stand_in(function: Any) -> Any:
    """What to try in its place, so that nobody's random numbers are used up."""
    if isinstance(subject := getattr(function, "__self__", None), generators()):
        return getattr(_generator(isinstance(subject, np.random.Generator)), function.__name__)
    return function


@functools.cache
def _generator(is_new: bool) -> Any:
    return np.random.default_rng(0) if is_new else np.random.RandomState(0)


def example_of(path: str, resolve: Callable[[str], Any]) -> Any:
    """An instance of the class at a path."""
    match path:
        case "builtins.function":
            return lambda: None
        case "builtins.iterable":
            return range(3)
        case "builtins.list":
            return [1.0, 2.0, 3.0]
        case "builtins.str":
            return "1"
    return _generator(kind is np.random.Generator) if (kind := resolve(path)) in generators() else kind()


def variants(rule: Rule, result: Any) -> list[Any]:
    """An example of each type that a function may give, which has given `result` for one."""
    if rule is Rule.SELECTION:
        return [result, _each_array(result, lambda array: np.zeros((2,) * array.ndim, array.dtype))]
    if rule is Rule.ROOTS:
        complex_ones = _each_array(result, lambda array: array.astype(np.result_type(array, np.complex64)))
        return [result, complex_ones, _each_array(result, lambda array: array.real)]
    return [result]


def _each_array(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_each_array(item, change) for item in value)
    return (
        change(value)
        if isinstance(value, np.ndarray | np.generic) and (value.ndim or value.dtype.kind in "fc")
        else value
    )


def can_tell(function: Any, values: list[Any]) -> bool:
    """Whether an operator on these runs none of the user's code."""
    methods = {"truth": ("__bool__", "__len__"), "is_": ()}.get(function.__name__, (f"__{function.__name__}__",))
    found = [_classes.method(type(value), method) for value in values for method in methods]
    is_users = (isinstance(own, types.FunctionType) and own.__module__ not in ("enum", "dataclasses") for own in found)
    return not any(is_users)

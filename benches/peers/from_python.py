"""Times the Python package against Numba's calls and numexpr's expressions.

    $(benches/peers/setup) -m pip install . && $(benches/peers/setup) benches/peers/from_python.py

Rounds alternate between the contenders, and each keeps its best. Every call allocates its result.
"""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import cinn_jit
import numba
import numexpr
import numpy as np

EXPRESSIONS = [
    "a + b",
    "2 * a + 3 * b",
    "a * b - 4.1 * a > 2.5 * b",
    "a**2 + b**2 + 2 * a * b",
    "0.25 * a**3 + 0.75 * a**2 - 1.5 * a - 2",
    "sqrt(a * a + b * b)",
    "a * b + sin(c)",
    "sin(a)**2 + cos(b)**2",
    "exp(-a * a / 2) / (1 + log(b))",
    "where(a > b, a - b, c / b)",
    "(a > 0.7) & (b < 1.2) | (c == a)",
    "sum(a * b)",
]
SIZES = [10**power for power in range(3, 8)]


def race(*contenders: Callable[[], Any], calls: int, rounds: int) -> list[float]:
    """The seconds that one call of each takes."""
    times = [[timeit.timeit(contender, number=calls) / calls for contender in contenders] for _ in range(rounds)]
    return [min(column) for column in zip(*times)]


def muladd(a: Any, b: Any, c: Any) -> Any:
    return a * b + c


def variables(size: int) -> dict[str, Any]:
    return dict(zip("abc", np.random.default_rng(0).uniform(0.5, 1.5, (3, size))))


def small_calls() -> None:
    names = variables(16)
    a, b, c = names.values()
    jitted, peer = cinn_jit.jit(muladd), numba.njit(muladd)
    ours, theirs = race(lambda: jitted(a, b, c), lambda: peer(a, b, c), calls=5000, rounds=30)
    print(f"a warm call on 16 elements: {ours * 1e9:.0f} ns, Numba {theirs * 1e9:.0f} ns")
    ours, theirs = race(
        lambda: cinn_jit.evaluate("a * b + c", names),
        lambda: numexpr.evaluate("a * b + c", names),
        calls=2000,
        rounds=20,
    )
    print(f"evaluate on 16 elements: {ours * 1e9:.0f} ns, numexpr {theirs * 1e9:.0f} ns")


def gain(text: str, names: dict[str, Any]) -> float:
    np.testing.assert_allclose(cinn_jit.evaluate(text, names), numexpr.evaluate(text, names), 1e-9, 1e-12)
    calls = max(1, 200_000 // len(names["a"]))
    ours, theirs = race(
        lambda: cinn_jit.evaluate(text, names), lambda: numexpr.evaluate(text, names), calls=calls, rounds=5
    )
    return theirs / ours


def main() -> None:
    small_calls()
    print(f"{'numexpr / ours':42}" + "".join(f"{size:>10}" for size in SIZES))
    inputs, gains = [variables(size) for size in SIZES], []
    for text in EXPRESSIONS:
        gains += (row := [gain(text, names) for names in inputs])
        print(f"{text:42}" + "".join(f"{value:10.2f}" for value in row), flush=True)
    print(f"geometric mean {statistics.geometric_mean(gains):.2f}, worst {min(gains):.2f}")


if __name__ == "__main__":
    main()

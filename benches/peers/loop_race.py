"""Times the functions of `loops.py` under `cinn_jit.jit` and under Numba, and prints a table in Markdown.

    $(benches/peers/setup) -m pip install . && $(benches/peers/setup) benches/peers/loop_race.py

Numba has its defaults, so it checks no index and no overflow. On 2 threads it gets the faster of `parallel=False` and
`parallel=True`. Rounds alternate between the contenders, and each keeps its best.
"""

import copy
import importlib.util
import inspect
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cinn_jit
import numba
import numpy as np

ROUNDS = 9
SMALL = 0.002


def load() -> dict[str, Any]:
    """A new copy of the module, since Numba finds helpers among its globals."""
    spec = importlib.util.spec_from_file_location("loops", Path(__file__).with_name("loops.py"))
    assert spec and spec.loader
    sys.modules["loops"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def under_numba(name: str, is_parallel: bool) -> Any:
    names = load()
    for key, function in list(names.items()):
        if inspect.isfunction(function):
            names[key] = numba.njit(function, parallel=is_parallel and key == name)
    return names[name]


def run(function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[float, list[Any]]:
    """The seconds, and then the results and the arrays as the call has left them."""
    args = copy.deepcopy(args)
    start = time.perf_counter()
    result = function(*args)
    seconds = time.perf_counter() - start
    results = result if isinstance(result, tuple) else () if result is None else (result,)
    return seconds, [*results, *(arg for arg in args if isinstance(arg, np.ndarray))]


def race(function: Any, make: Callable[[float], tuple[Any, ...]]) -> list[float]:
    """Numba's time over ours: on 1 thread, on 2, and for the first call."""
    small, large = make(SMALL), make(1)
    contenders = [cinn_jit.jit(function, threads=1), under_numba(function.__name__, False)]
    first = [run(contender, small)[0] for contender in contenders]
    contenders.append(cinn_jit.jit(function, threads=2))
    if "prange" in function.__code__.co_names:
        contenders.append(under_numba(function.__name__, True))
    for contender in contenders:
        for found, wanted in zip(run(contender, large)[1], run(contenders[1], large)[1], strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-7, atol=1e-7)
    ours, theirs, ours_shared, *shared = np.min([[run(own, large)[0] for own in contenders] for _ in range(ROUNDS)], 0)
    return [theirs / ours, min([theirs, *shared]) / ours_shared, first[1] / first[0]]


def main() -> None:
    numba.set_num_threads(2)
    for jit in cinn_jit.jit, numba.njit:
        jit(lambda x: np.sqrt(x) + 1)(np.ones(3))
    print("| Numba's time over ours | 1 thread | 2 threads | first call |\n|---|--:|--:|--:|")
    rows = {f"`{function.__name__}`": race(function, make) for function, make in load()["JOBS"].items()}
    rows["geometric mean"] = [statistics.geometric_mean(column) for column in zip(*rows.values())]
    for name, ratios in rows.items():
        cells = [f"**{ratio:.2f}x**" if ratio < 1 else f"{ratio:.{2 * (ratio < 20)}f}x" for ratio in ratios]
        print(f"| {' | '.join([name, *cells])} |")


if __name__ == "__main__":
    main()

"""A function against the interpreter and NumPy, and where its time goes."""

import dataclasses
import math
import pickle
import time
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ._check import copies
from ._errors import named
from ._functions import Jitted, Kernel, jit

_ROUNDS = 7
_ROUND_SECONDS = 0.02
"""A round repeats a call for about this long."""
_PATIENCE_SECONDS = 0.5
"""No round starts after this long."""

_Call = tuple[tuple[Any, ...], dict[str, Any]]


class Part(NamedTuple):
    """The time of a group, or of a loop without the groups in it."""

    name: str
    lines: list[int]
    seconds: float
    share: float


@dataclasses.dataclass(frozen=True, repr=False)
class Benchmark:
    """What `bench` has measured, for one warm call. It prints as a table."""

    jit_seconds: float
    interp_seconds: float
    numpy_seconds: float | None
    """`None` for a kernel from text, which Python cannot run."""
    parts: list[Part]
    _rows: list[str]

    def __repr__(self) -> str:
        lines = [f"{'JIT':<11}  {_duration(self.jit_seconds):>8}"]
        for name, seconds in (("interpreter", self.interp_seconds), ("NumPy", self.numpy_seconds)):
            if seconds is not None:
                lines.append(f"{name:<11}  {_duration(seconds):>8}  {seconds / self.jit_seconds:.1f}x")
        return "\n".join([*lines, "", *self._rows])


def bench(function: Any, /, *args: Any, **keywords: Any) -> Benchmark:
    """Times a function or a kernel against the interpreter and plain NumPy, and finds where its time goes.

    Each time is that of a warm call, in the best of up to 7 rounds. If the function changes its
    arguments, every call gets new copies, which are not timed.
    """
    if isinstance(function, types.MethodType):
        function, args = function.__func__, (function.__self__, *args)
    if not callable(function):
        raise named("TypeError", f"`bench` needs a `def`, a `lambda` or a kernel, not {type(function).__name__}")
    ours: Jitted[..., Any] | Kernel = function if isinstance(function, Jitted | Kernel) else jit(function)
    if "backend=interp" in ours._options.split():
        raise named("ValueError", "with `backend=interp` there is no generated code to compare with the interpreter")
    options = f"{ours._options} backend=interp".strip()
    if isinstance(ours, Kernel):
        args, keywords = ours._typed(args, keywords)
    interpreted = Kernel(ours.text, options) if isinstance(ours, Kernel) else Jitted(ours.__wrapped__, options)

    calls = _calls(ours, (args, keywords))
    jit_seconds = _best(ours, calls)
    profiles = [ours._profile(*next(calls)) for _ in range(_ROUNDS if jit_seconds < _ROUND_SECONDS else 2)]
    quickest = min(profiles, key=lambda parts: sum(part[2] for part in parts))
    with np.errstate(all="ignore"):
        numpy_seconds = None if isinstance(ours, Kernel) else _best(ours.__wrapped__, calls)
    parts, rows = [Part(*part[:4]) for part in quickest], [part[4] for part in quickest]
    return Benchmark(jit_seconds, _best(interpreted, calls), numpy_seconds, parts, rows)


def _calls(run: Callable[..., Any], call: _Call) -> Iterator[_Call]:
    """The arguments of each call. The caller's own have the strides to time, so they serve unless they change."""
    trial = copies(*call)
    before = _state(trial)
    run(*trial[0], **trial[1])
    changes = before is None or _state(trial) != before
    while True:
        yield copies(*call) if changes else call


def _state(call: _Call) -> bytes | None:
    try:
        return pickle.dumps(call)
    except Exception:  # Any object may refuse, in a way of its own.
        return None


def _best(run: Callable[..., Any], calls: Iterator[_Call]) -> float:
    def once() -> float:
        args, keywords = next(calls)
        start = time.perf_counter()
        run(*args, **keywords)
        return time.perf_counter() - start

    best, end = once(), time.perf_counter() + _PATIENCE_SECONDS
    if best > 2 * _PATIENCE_SECONDS:
        return best
    for _ in range(_ROUNDS):
        times, round_end = [once()], time.perf_counter() + _ROUND_SECONDS
        while time.perf_counter() < round_end:
            times.append(once())
        best = min(best, math.fsum(times) / len(times))
        if time.perf_counter() > end:
            break
    return best


def _duration(seconds: float) -> str:
    """Three digits and a unit."""
    units = (1.0, "s"), (1e-3, "ms"), (1e-6, "µs")
    scale, unit = next((own for own in units if seconds >= 0.9995 * own[0]), (1e-9, "ns"))
    value = seconds / scale
    return f"{value:.{(value < 99.95) + (value < 9.995)}f} {unit}"

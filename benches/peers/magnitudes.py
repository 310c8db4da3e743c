"""Times each math function against NumPy, over the magnitudes of its arguments.

Run from the project's root after `cargo build --release`:

    $(benches/peers/setup) benches/peers/magnitudes.py [--match sin] [--options isa=avx2]

A band is an array whose magnitudes lie within a factor of 2, with the signs that the function takes.
Only elements whose arguments and result are normal count. Each row gives the nanoseconds for an
element in the quickest and the slowest band, and the band in which NumPy does best against us,
for the table of docs/accuracy.md.
Functions that NumPy lacks are SciPy's, or NumPy formulas. The exit status is 1 if any band is lost.
"""

from __future__ import annotations

import argparse
import sys
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.special
from capi import Compiled
from oracle import DTYPES
from race import aligned

LENGTH = 8192
SHORT = 64  # a call on so few elements gives the fixed cost, which is taken off
# Powers of ten, which crowd where functions change their method.
DECADES = [0, 0.5, 1, 1.5, 1.7, 2, 2.5, 3, 5, 6, 7, 8, 10, 13, 16, 19, 20, 22, 30, 37, 80, 155, 160, 300, 307]
UNARY = """exp exp2 expm1 log log2 log10 log1p cbrt sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
arctanh""".split()
BINARY = "power arctan2 hypot logaddexp fmod remainder floor_divide".split()

Peer = Callable[..., Any]  # of x, y and out
PEERS: dict[str, Peer] = {
    **{f"{name}(x)": partial(lambda f, x, y, out: f(x, out=out), getattr(np, name)) for name in UNARY},
    "rsqrt(x)": lambda x, y, out: np.reciprocal(np.sqrt(x, out=out), out=out),
    "erf(x)": lambda x, y, out: scipy.special.erf(x, out=out),
    "erfc(x)": lambda x, y, out: scipy.special.erfc(x, out=out),
    "sigmoid(x)": lambda x, y, out: scipy.special.expit(x, out=out),
    "silu(x)": lambda x, y, out: np.multiply(x, scipy.special.expit(x, out=out), out=out),
    "gelu(x)": lambda x, y, out: np.multiply(x, scipy.special.ndtr(x, out=out), out=out),
    "softplus(x)": lambda x, y, out: np.logaddexp(x, 0, out=out),
    **{f"{name}(x, y)": getattr(np, name) for name in BINARY},
    "power(y, x)": lambda x, y, out: np.power(y, x, out=out),
    "x ** 2.4": lambda x, y, out: np.power(x, 2.4, out=out),
    "x % 0.7": lambda x, y, out: np.remainder(x, 0.7, out=out),
}


@dataclass
class Band:
    magnitude: float
    ours: float
    numpy: float


def is_normal(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (np.abs(values) >= np.finfo(values.dtype).tiny)


def arguments(peer: Peer, dtype: Any) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
    """Each band's magnitude, its `x`, and a `y` from 1/2 to 2."""
    random = np.random.default_rng(0)
    for decade in sorted({sign * decade for decade in DECADES for sign in (-1, 1)}):
        x = (10.0**decade * random.uniform(0.7, 1.4, LENGTH) * random.choice([-1, 1], LENGTH)).astype(dtype)
        y = random.uniform(0.5, 2, LENGTH).astype(dtype)
        kept = is_normal(x) & is_normal(peer(x, y, np.empty_like(x)))
        if kept.sum() > LENGTH // 16:
            yield 10.0**decade, np.resize(x[kept], LENGTH), np.resize(y[kept], LENGTH)


def seconds(call: Callable[[], Any]) -> float:
    """The best of five calls, or the time of one that is slow."""
    first = timeit.timeit(call, number=1)
    return first if first > 2e-4 else min(timeit.repeat(call, number=1, repeat=5))


def sweep(text: str, dtype: str, cli: argparse.Namespace) -> list[Band]:
    """Each round visits every band, so that a busy moment spoils none of them for good."""
    kernel = Compiled(f"def k(x: {dtype}[n], y: {dtype}[n]): return {text}", f"threads=1 {cli.options}")
    x, y, got, want = aligned((4, LENGTH), DTYPES[dtype])
    calls = [kernel.prepare([x[:n], y[:n], got[:n]]) for n in (LENGTH, SHORT)]
    calls += [partial(PEERS[text], x[:n], y[:n], want[:n]) for n in (LENGTH, SHORT)]
    bands = list(arguments(PEERS[text], DTYPES[dtype]))
    best = np.full((len(bands), len(calls)), np.inf)
    for _ in range(cli.rounds):
        for times, (magnitude, x[:], y[:]) in zip(best, bands):
            np.minimum(times, [seconds(call) for call in calls], out=times)
            if not np.allclose(got, want, rtol=1e-5, atol=1e-6):
                sys.exit(f"{text} differs from NumPy for {dtype} near {magnitude:.0e}")
    each = (best[:, ::2] - best[:, 1::2]) / (LENGTH - SHORT) * 1e9
    return [Band(band[0], *times) for band, times in zip(bands, each)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--match", nargs="+", default=[""], help="keep only functions whose text has one of these")
    parser.add_argument("--dtypes", nargs="+", choices=["f32", "f64"], default=["f32", "f64"])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--options", default="", help="compile options, such as isa=avx2")
    cli = parser.parse_args()
    np.seterr(all="ignore")

    print("| function |" + "".join(f" `{dtype}`, ns | NumPy / ours | at |" for dtype in cli.dtypes))
    print("|---|" + "--:|--:|--:|" * len(cli.dtypes))
    lost = False
    for text in (text for text in PEERS if any(part in text for part in cli.match)):
        row = f"| `{text}` |"
        for dtype in cli.dtypes:
            bands = sorted(sweep(text, dtype, cli), key=lambda band: band.ours)
            closest = min(bands, key=lambda band: band.numpy / band.ours)
            lost |= closest.numpy < closest.ours
            row += f" {bands[0].ours:.2f} to {bands[-1].ours:.2f} |"
            row += f" {closest.numpy / closest.ours:.2f} | {closest.magnitude:.0e} |"
        print(row, flush=True)
    return int(lost)


if __name__ == "__main__":
    sys.exit(main())

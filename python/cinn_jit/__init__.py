"""Compiles NumPy code to fused, vectorised, threaded machine code, in about a millisecond.

>>> import numpy as np, cinn_jit
>>> a = np.arange(3.0)
>>> cinn_jit.evaluate("a * a + 1")
array([1., 2., 5.])
>>> cinn_jit.jit(lambda x: x / x.sum())(a + 2)
array([0.22222222, 0.33333333, 0.44444444])
"""

import os

from . import _native
from ._bench import Benchmark, bench
from ._check import check
from ._errors import Error, Warning
from ._evaluate import evaluate, get_num_threads, re_evaluate, set_num_threads, validate
from ._explanation import Explanation
from ._functions import Jitted, Kernel, compile, jit
from ._manners import prange
from ._ops import register_op
from ._ufuncs import guvectorize, vectorize

__version__: str = _native.VERSION
njit = jit
"""Numba's name for it."""

__all__ = [
    "Benchmark",
    "Error",
    "Explanation",
    "Jitted",
    "Kernel",
    "Warning",
    "bench",
    "check",
    "compile",
    "evaluate",
    "get_num_threads",
    "guvectorize",
    "jit",
    "njit",
    "prange",
    "re_evaluate",
    "register_op",
    "set_num_threads",
    "validate",
    "vectorize",
]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )

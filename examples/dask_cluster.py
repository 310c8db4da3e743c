"""A fused kernel and a stencil on a Dask cluster.

    python examples/dask_cluster.py                       # two worker processes on this machine
    python examples/dask_cluster.py tcp://scheduler:8786  # a cluster whose workers have cinn-jit installed

The functions travel as their source, and each worker compiles them for its own CPU.
"""

import sys
from typing import Any

import cinn_jit
import dask.array as da
import numpy as np
from distributed import Client


# Dask gives each of a worker's threads a block, so a call must start no more of its own.
@cinn_jit.jit(threads=1)
def normalise(x: Any) -> Any:
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-5)


@cinn_jit.jit(threads=1)
def smooth(x: Any) -> Any:
    return (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) / 4


def connect() -> Any:
    if len(sys.argv) > 1:
        return Client(sys.argv[1])
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)


def main() -> None:
    x = np.random.default_rng(0).random((2000, 500))
    with connect():
        rows = da.from_array(x, chunks=(500, -1)).map_blocks(normalise, dtype=x.dtype)
        # The stencil uses up the halo, so Dask has nothing to trim.
        smoothed = rows.map_overlap(smooth, depth=1, boundary="periodic", trim=False, chunks=rows.chunks, dtype=x.dtype)
        result = smoothed.compute()
    expected = smooth.__wrapped__(np.pad(normalise.__wrapped__(x), 1, mode="wrap"))
    np.testing.assert_allclose(result, expected, atol=1e-12)
    print(f"{result.size} values agree with NumPy")


if __name__ == "__main__":
    main()

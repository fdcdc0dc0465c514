"""Run independent jobs on the cores that Numba may use."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Job = TypeVar("Job")
Result = TypeVar("Result")
_BULK = 1 << 22  # bytes that are worth a thread


def spread(function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """Results are in the order of the jobs, so they do not depend on the number of threads."""
    threads = min(numba.config.NUMBA_NUM_THREADS, len(jobs))
    if threads < 2:
        return [*map(function, jobs)]
    with ThreadPoolExecutor(threads) as pool:
        return [*pool.map(function, jobs)]


def runs(count: int, longest: int) -> list[slice]:
    """Even runs that cover a range. There is one even if that is empty."""
    pieces = max(1, -(-count // longest))
    return [slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]


def joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """`np.concatenate`, on all cores."""
    if len(arrays) == 1:
        return arrays[0]
    size = sum(array.nbytes for array in arrays)
    if size < 2 * _BULK:
        return np.concatenate(arrays)
    starts = np.cumsum([0, *map(len, arrays)])
    whole = np.empty((starts[-1], *arrays[0].shape[1:]), dtype=arrays[0].dtype)
    jobs = runs(len(arrays), max(1, len(arrays) * _BULK // size))
    spread(lambda run: np.concatenate(arrays[run], out=whole[starts[run.start] : starts[run.stop]]), jobs)
    return whole

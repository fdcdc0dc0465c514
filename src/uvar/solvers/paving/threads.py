"""Run independent jobs on the cores that Numba may use."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba
import numpy as np

Job = TypeVar("Job")
Result = TypeVar("Result")


def spread(function: Callable[[Job], Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """Results come in the order of the jobs, so they do not depend on the number of threads."""
    threads = min(numba.config.NUMBA_NUM_THREADS, len(jobs))
    if threads < 2:
        yield from map(function, jobs)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(np.errstate(all="ignore")(function), jobs)


def runs(count: int, longest: int) -> list[slice]:
    """Even runs that cover a range. There is one even if that is empty."""
    pieces = max(1, -(-count // longest))
    return [slice(count * k // pieces, count * (k + 1) // pieces) for k in range(pieces)]

"""Call an engine's kernel: cheaply on a short block, and in parts on a long one."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from uvar.compiled import Floats, bound
from uvar.tracking.blocks import Block

_SECONDS_A_CALL = 0.1
_MOST_AT_ONCE = 1024
_built: dict[tuple[Any, ...], Any] = {}


def call(function: Callable[..., int], own: Any, block: Block, out: Floats) -> int:
    """Finding the types of many arrays is slow, so those in `own` must be the same at every call."""
    key = function, *[(array.dtype, array.flags.c_contiguous) for array in (*block, out)]
    if key not in _built:
        _built[key] = bound(function, own, block, out).func  # type: ignore[attr-defined]
    return int(_built[key](own, block, out))


class Pace:
    """Python sees Ctrl-C only between two calls of a kernel, so each is sized by the time the last one took.

    It is for work whose result does not depend on where it is cut.
    """

    def __init__(self) -> None:
        self.size = 2

    def parts(self, total: int) -> Iterator[tuple[int, int]]:
        at = 0
        while at < total:
            stop, began = min(at + self.size, total), time.perf_counter()
            yield at, stop
            fitting = _SECONDS_A_CALL * (stop - at) / (time.perf_counter() - began + 1e-6)
            self.size, at = min(1 + int(fitting), max(self.size, 8 * (stop - at)), _MOST_AT_ONCE), stop

    def run(self, function: Callable[..., int], own: Any, block: Block, out: Floats) -> int:
        """As `call`, for a kernel that returns how many steps it did."""
        if block.steps <= self.size:
            return call(function, own, block, out)
        for at, stop in self.parts(block.steps):
            if (done := at + call(function, own, block.part(at, stop), out[at:stop])) < stop:
                break
        return done

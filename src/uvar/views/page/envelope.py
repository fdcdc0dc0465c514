"""Thin a long series without losing an extreme."""

import numpy as np

from uvar.compiled import Floats


class Envelope:
    """The least and greatest of each value, over at most `limit` runs of rows. NaN is left out."""

    def __init__(self, limit: int, *shape: int) -> None:
        self._limit, self._rows, self.width = limit, 0, 1
        self._firsts = np.zeros(0, int)
        self.time, self.values = np.zeros((2, 0)), np.zeros((2, 0, *shape))  # [least or greatest, run, ...]

    def add(self, time: Floats, values: Floats) -> None:
        firsts = np.append(self._firsts, self._rows + np.arange(len(time)))
        self._rows += len(time)
        while self._rows > self._limit * self.width:
            self.width *= 2
        starts = np.flatnonzero(firsts % self.width == 0)
        self._firsts = firsts[starts]
        self.time, self.values = (
            np.stack(
                [
                    end.reduceat(np.concatenate([old[k], new]), starts)
                    for k, end in enumerate((np.fmin, np.fmax))
                ]
            )
            for old, new in ((self.time, time), (self.values, values))
        )

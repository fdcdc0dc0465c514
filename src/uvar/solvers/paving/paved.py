"""A set, as boxes that are inside it and boxes that are undecided."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats, kernel
from uvar.interval.rounding import INF, TINY, down, most, up


@dataclasses.dataclass(frozen=True, eq=False)
class Paved:
    """Boxes are [box, output, lo or hi]. Their interiors are disjoint, and together they cover the set."""

    inner: Floats
    boundary: Floats
    complete: bool = True  # False if work ran out before the resolution was reached
    shares: Floats | None = None  # [box, at least or at most]: how much of each boundary box is inside

    def volume(self) -> tuple[float, float]:
        """At least, and at most."""
        least, greatest = volume_of(self.inner, np.ones((1, 2)))
        more = volume_of(self.boundary, np.array([[0.0, 1.0]]) if self.shares is None else self.shares)
        return _summed(least, more[0], 0.0), _summed(greatest, more[1], INF)

    def take(self, inner_index: ArrayLike, boundary_index: ArrayLike) -> "Paved":
        """Some of the boxes, chosen by position or by mask."""
        inner, boundary = (np.asarray(i) if np.size(i) else slice(0) for i in (inner_index, boundary_index))
        shares = None if self.shares is None else self.shares[boundary]
        return Paved(self.inner[inner], self.boundary[boundary], self.complete, shares)


def volume_of(boxes: Floats, shares: Floats) -> tuple[float, float]:
    """Bounds on the volume of a share of each box. One row of `shares` may stand for all."""
    return _volume(np.require(boxes, float, ["C", "W"]), np.require(shares, float, ["C", "W"]))


def _summed(a: float, b: float, towards: float) -> float:
    return float(np.nextafter(a + b, towards)) if a and b and INF not in (a, b) else a + b


@kernel
def _volume(boxes: Floats, shares: Floats) -> tuple[float, float]:
    least, greatest, endless = 0.0, 0.0, False
    for k in range(len(boxes)):
        row = min(k, len(shares) - 1)
        lo, hi = shares[row, 0], shares[row, 1]
        solid, unbounded = hi > 0, False
        for axis in range(boxes.shape[1]):
            width = boxes[k, axis, 1] - boxes[k, axis, 0]
            solid &= width > 0
            unbounded |= (boxes[k, axis, 1] == INF) | (boxes[k, axis, 0] == -INF)
            lo, hi = down(lo * down(width)), most(up(hi * up(width)), TINY * TINY)
            lo = lo if lo > TINY * TINY else 0.0
        if solid:
            least, greatest = down(least + lo), up(greatest + hi)
            endless |= unbounded and shares[row, 0] > 0
    return (INF if endless else least), greatest

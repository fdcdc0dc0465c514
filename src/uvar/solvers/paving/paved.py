"""A set, as boxes that are inside it and boxes that are undecided."""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats, kernel
from uvar.interval.rounding import EPS, INF, TINY, down, most, up
from uvar.solvers.paving.threads import runs, spread


@dataclasses.dataclass(frozen=True, eq=False)
class Paved:
    """Boxes are [box, output, lo or hi]. Their interiors are disjoint, and together they cover the set."""

    inner: Floats
    boundary: Floats
    complete: bool = True  # False if work ran out before the resolution was reached
    shares: Floats | None = None  # [box, at least or at most]: how much of each boundary box is inside

    def volume(self) -> tuple[float, float]:
        """At least, and at most."""
        shares = np.array([[0.0, 1.0]]) if self.shares is None else self.shares
        least = greatest = 0.0
        for lo, hi in _volumes(self.inner, np.ones((1, 2))) + _volumes(self.boundary, shares):
            least, greatest = _summed(least, lo, 0.0), _summed(greatest, hi, INF)
        return least, greatest

    def take(self, inner_index: ArrayLike, boundary_index: ArrayLike) -> "Paved":
        """Some of the boxes, chosen by position or by mask."""
        inner, boundary = (np.asarray(i) if np.size(i) else slice(0) for i in (inner_index, boundary_index))
        shares = None if self.shares is None else self.shares[boundary]
        return Paved(self.inner[inner], self.boundary[boundary], self.complete, shares)


def widths_of(boxes: Floats) -> Floats:
    return boxes[..., 1] - boxes[..., 0]


def middles_of(boxes: Floats) -> Floats:
    """A finite point of each box. Along an endless side it is some way from the end, if there is one."""
    lo, hi = boxes[..., 0], boxes[..., 1]
    middles = 0.5 * lo + 0.5 * hi
    if not np.isfinite(middles).all():
        inward = np.where(
            lo > -INF, lo + 1 + 0.5 * np.abs(lo), np.where(hi < INF, hi - 1 - 0.5 * np.abs(hi), 0)
        )
        middles = np.where(np.isfinite(middles), middles, np.nan_to_num(inward))
    return np.minimum(np.maximum(middles, lo), hi)


def distances_of(boxes: Floats) -> Floats:
    """How far each side is from zero."""
    return np.asarray(np.maximum(0, np.maximum(boxes[..., 0], -boxes[..., 1])))


def is_endless(boxes: Floats, resolution: Floats) -> bool:
    """Whether some box goes on for ever, from so far out that doubles are coarser than the resolution."""
    return bool(((widths_of(boxes) == INF) & (EPS * distances_of(boxes) > resolution)).any())


def scale_of(box: Floats) -> Floats:
    """The widths, with 1 for any that cannot serve as a unit."""
    widths = widths_of(box)
    return np.where((widths > 0) & (widths < INF), widths, 1.0)


def hull_of(boxes: Floats) -> Floats:
    """The smallest box round some boxes. With none, each side runs from inf down to -inf."""
    hull = np.empty(boxes.shape[1:])
    _hull(np.require(boxes, float, ["C", "W"]), hull)
    return hull


def _volumes(boxes: Floats, shares: Floats) -> list[tuple[float, float]]:
    """Bounds on the volume of a share of each box, in a few sums. One row of `shares` may stand for all."""
    boxes, shares = (np.require(array, float, ["C", "W"]) for array in (boxes, shares))
    sums = spread(
        lambda run: _volume(boxes[run], shares[run] if len(shares) > 1 else shares), runs(len(boxes), 1 << 18)
    )
    return [*sums]


def _summed(a: float, b: float, towards: float) -> float:
    return math.nextafter(a + b, towards) if a and b and INF not in (a, b) else a + b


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


@kernel
def _hull(boxes: Floats, hull: Floats) -> None:
    for axis in range(len(hull)):
        lo, hi = INF, -INF
        for k in range(len(boxes)):
            lo, hi = min(lo, boxes[k, axis, 0]), max(hi, boxes[k, axis, 1])
        hull[axis, 0], hull[axis, 1] = lo, hi

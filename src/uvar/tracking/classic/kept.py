"""The set that the `zonotope` and `ellipsoid` engines keep."""

import dataclasses
import functools
import itertools
import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from uvar.compiled import Floats
from uvar.interval.rounding import EPS
from uvar.sets.cells import Cells

if TYPE_CHECKING:
    from uvar.sets.base import Set

_FAR = 2.0**16  # an angle up to this large is moved by whole turns to well within the next number
_TURN_ERROR = 2.0**-32
_MAX_COPIES = 16
_SHARE = 2.0**-20  # of an ellipsoid, that it gives to its slack


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Enclosure(Cells):
    """An outer bound on the possible states: the part of a zonotope or an ellipsoid that is in one box."""

    centre: Floats
    matrix: Floats  # the generators, or the ellipsoid's shape
    is_round: bool

    @staticmethod
    def of(box: Cells, centre: Floats, body: Floats, slack: Floats, is_round: bool) -> "Enclosure":
        n, slack = len(centre), slack + _TURN_ERROR * box.angles
        with np.errstate(over="ignore", under="ignore"):
            if is_round:
                matrix = body * (1 + _SHARE) + np.diag(2 * n * (slack**2 / _SHARE + EPS * body.diagonal()))
            else:
                matrix = np.hstack([body, np.diag(slack * (1 + 2 * EPS))])
        return Enclosure(box.boxes, box.angles, centre=centre.copy(), matrix=matrix, is_round=is_round)

    def __repr__(self) -> str:
        return f"Enclosure({'an ellipsoid' if self.is_round else 'a zonotope'} within {self.bounds()})"

    @functools.cached_property
    def outer(self) -> "Set":
        """The `Zonotope` or `Ellipsoid` alone. Its angles count turns as `bounds()` does."""
        from uvar.sets.ellipsoid import Ellipsoid
        from uvar.sets.zonotope import Zonotope

        made: Set = (Ellipsoid if self.is_round else Zonotope)(self.centre, self.matrix)
        return made

    def contains(self, point: ArrayLike) -> bool:
        if not super().contains(point):
            return False
        x, (lo, hi) = np.asarray(point, dtype=float).ravel(), self.boxes[0].T
        if np.abs([x, lo, hi])[:, self.angles].max(initial=0) > _FAR:
            return True
        copies = [
            v + math.tau * np.arange(np.ceil((a - v) / math.tau - 1e-9), (b - v) / math.tau + 1e-9)
            if turns
            else [v]
            for v, a, b, turns in zip(x, lo, hi, self.angles, strict=True)
        ]
        return math.prod(map(len, copies)) > _MAX_COPIES or any(
            map(self.outer.contains, itertools.product(*copies))
        )

    def _sides(self, axes: list[int]) -> tuple[Floats, Floats]:
        if not all(np.isfinite(own).all() for own in (self.centre, self.matrix)):
            return super()._sides(axes)
        normals = self._round(axes)
        return normals[:, axes], self.outer.support(normals)[None]

"""Many small projections of one large set. Bounding its axes together costs far less than one at a time."""

import functools

import numpy as np

from uvar.compiled import Floats
from uvar.sets import regions
from uvar.sets.lazy import Convex, Implicit
from uvar.sets.values import Shape

_GROWTH = 16


class Marginals:
    def __init__(self, whole: Convex | Implicit) -> None:
        self._whole = whole
        self._ends: Floats | None = np.full((whole.dimension, 2), np.nan)  # None once proved empty
        # A convex set's bounds do not depend on the batch, so that can grow with the demand.
        self._batch = _GROWTH if isinstance(whole, Convex) else whole.dimension

    def of(self, axes: list[int], shape: Shape) -> Convex | Implicit:
        part = self._alone(axes, shape)
        part.bounded_by = functools.partial(self._hull, axes)
        return part

    def _alone(self, axes: list[int], shape: Shape) -> Convex | Implicit:
        if isinstance(self._whole, Convex):
            return self._whole._projected(axes, shape)
        region = self._whole.region()
        return Implicit(regions.with_outputs(region, [region.outputs[axis] for axis in axes]), shape)

    def _hull(self, axes: list[int]) -> Floats | None:
        if self._ends is not None and np.isnan(self._ends[axes]).any():
            unknown = np.flatnonzero(np.isnan(self._ends[:, 0]))
            nearest = unknown[np.argsort(np.abs(unknown - axes[0]), kind="stable")[: self._batch * len(axes)]]
            batch, self._batch = np.union1d(nearest, axes).tolist(), self._batch * _GROWTH
            if (found := self._alone(batch, (len(batch),))._hull) is None:
                self._ends = None
            else:
                self._ends[batch] = found
        return None if self._ends is None else self._ends[axes]

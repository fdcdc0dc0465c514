"""Geometry on arrays of boxes, each [axis, lo or hi]."""

import collections
import functools
import operator
from collections.abc import Sequence

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.sets.near import Near

_MAX_CUTS = 100_000
TURN = 2 * np.pi + np.array([-1e-9, 1e-9])  # with room for the rounding of an angle plus it


def hull(boxes: Floats | Sequence[Floats]) -> Floats | None:
    if not len(array := np.asarray(boxes)):
        return None
    return np.column_stack([array[..., 0].min(axis=0), array[..., 1].max(axis=0)])


def touch(a: Floats, b: Floats) -> Flags:
    return np.asarray(((a[..., 0] <= b[..., 1]) & (b[..., 0] <= a[..., 1])).all(axis=-1))


def clusters(boxes: Floats) -> Ints:
    """For each box and axis, how many gaps come before the box. Boxes whose rows differ do not touch."""
    order = np.argsort(boxes[..., 0], axis=0)
    lo, hi = (np.take_along_axis(boxes[..., side], order, axis=0) for side in (0, 1))
    found = np.zeros(lo.shape, np.int64)
    np.put_along_axis(found, order[1:], np.cumsum(lo[1:] > np.maximum.accumulate(hi)[:-1], axis=0), axis=0)
    return found


def volume(inner: Floats, outer: Floats) -> tuple[float, float]:
    """At least the volume of one union of boxes, and at most that of another. Boxes may overlap."""
    return max(_summed(_cells(inner, False), False), 0.0), _summed(_cells(outer, True), True)


def _cells(boxes: Floats, upper: bool) -> Floats:
    """Cut space in two until one box fills each cell. Out of work, a cell keeps all its boxes, or one."""
    found, cells, cuts = [boxes[:0]], collections.deque([boxes]), 0
    while cells:
        cell = cells.popleft()
        cell = cell[(cell[..., 0] < cell[..., 1]).all(axis=1)]
        if (outline := hull(cell)) is None:
            continue
        inside = cell != outline
        if not inside.any(axis=(1, 2)).all():
            found.append(outline[None])
        elif (cuts := cuts + 1 + len(cell) // 50) > _MAX_CUTS:
            found.append(cell if upper else cell[:1])
        else:
            axis = inside.sum(axis=(0, 2)).argmax()
            faces = np.sort(cell[:, axis][inside[:, axis]])
            for side, clip in enumerate((np.maximum, np.minimum)):
                cells.append(half := cell.copy())
                half[:, axis, side] = clip(half[:, axis, side], faces[len(faces) // 2])
    return np.concatenate(found)


def _summed(boxes: Floats, upper: bool) -> float:
    if np.isinf(boxes).any():
        return np.inf
    ends = Near.read(boxes, "a box")
    widths = ends[..., 1] - ends[..., 0]
    total = functools.reduce(operator.mul, (widths[:, axis] for axis in range(boxes.shape[1]))).sum()
    return float(total.hi if upper else total.lo)


def cover(own: Floats, others: Floats) -> list[Floats]:
    """A few boxes that hold all of `own` and touch none of `others`. No two of those may touch."""
    if (outline := hull(own)) is None:
        return []
    if not len(near := others[touch(others, outline)]) or len(own) == 1:
        return [outline]
    # Counting distinct faces finds the long axis without comparing units.
    axis = max(range(own.shape[1]), key=lambda k: len(np.unique(own[:: len(own) // 256 + 1, k])))
    halves = np.array_split(own[np.argsort(own[:, axis, 0], kind="stable")], 2)
    return [box for half in halves for box in cover(half, near)]

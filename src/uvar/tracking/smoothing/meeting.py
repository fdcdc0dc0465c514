"""Intersect the cells that run backwards with those that the filter had at the same step."""

import math
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, inlined, internal, kernel
from uvar.interval.arithmetic import div, sub
from uvar.interval.circular import TURN, meet_angle, turned
from uvar.interval.rounding import EMPTY, EPS, INF, TINY, ZERO, hull, is_empty, least, meet, most, up
from uvar.solvers import frames, polygons
from uvar.solvers.gaps import cover
from uvar.solvers.polygons import DX, DY, SIDES
from uvar.tape.machine import get, put
from uvar.tracking.cells.state import ANGLE, COUNT, Store, align_all, boxes_from_polygons, bury, kill, reach
from uvar.tracking.loop import ESTIMATE
from uvar.tracking.narrowing import narrow

_HALF = SIDES // 2
_IDENTITY = (1.0, 0.0, 0.0, 1.0)
_OWN, _COMMON, _HULL = 0, 1, 2  # rows of the scratch: a cell, its part in another, and the hull of such parts
SCRATCH = 3


class Snapshot(NamedTuple):
    """The filter's cells at one step."""

    boxes: Floats  # [state, lo or hi, cell]
    polygons: Floats  # [cell, plane, side]
    frames: Floats

    @staticmethod
    def of(store: Store) -> "Snapshot":
        count = store.tally[COUNT]
        return Snapshot(
            store.boxes[0, :, :, :count].copy(), store.polygons[0, :count].copy(), store.frames.copy()
        )


@inlined
def _common_box(store: Store, cell: int, theirs: Floats, other: int, box: Floats) -> bool:
    for axis in range(len(theirs)):
        a, b = get(store.boxes[0], axis, cell), get(theirs, axis, other)
        # Most pairs lie plainly apart, and dividing is slow.
        is_plain = not store.roles[axis] & ANGLE or most(a[1], b[1]) - least(a[0], b[0]) < 6
        both = meet(a, b) if is_plain else meet_angle(a, b)
        if is_empty(both):
            return False
        put(box, axis, _COMMON, both)
    return True


@inlined
def _turns(store: Store, cell: int, theirs: Floats, other: int, axis: int) -> float:
    """How many turns lie between two cells that overlap, or NaN if that is not certain."""
    if not store.roles[axis] & ANGLE:
        return 0.0
    lo, hi = div(sub(get(store.boxes[0], axis, cell), get(theirs, axis, other)), TURN)
    return float(np.ceil(lo)) if np.ceil(lo) == np.floor(hi) else math.nan


@inlined
def _common_polygons(store: Store, cell: int, theirs: Snapshot, other: int, shapes: Floats) -> bool:
    for plane in range(len(store.planes)):
        own, both, source = shapes[_OWN, plane], shapes[_COMMON, plane], theirs.polygons[other, plane]
        for k in range(SIDES):
            both[k] = source[k]
        x = _turns(store, cell, theirs.boxes, other, store.planes[plane, 0])
        y = _turns(store, cell, theirs.boxes, other, store.planes[plane, 1])
        if math.isnan(x + y):
            polygons.fill(both, INF)
        elif x != 0 or y != 0:
            frames.add_box(both, frames.load(theirs.frames[plane]), turned(ZERO, x), turned(ZERO, y))
        for k in range(SIDES):
            both[k] = least(both[k], own[k])
        apart = False
        for k in range(_HALF):
            apart |= both[k] < -both[k + _HALF]
        if apart:
            return False
    return True


@internal
def _gather(store: Store, cell: int, theirs: Snapshot, box: Floats, shapes: Floats) -> bool:
    """Find the hull of a cell's parts in the others, in their frames. False if it has none."""
    for plane in range(len(store.planes)):
        own, sizes = shapes[_OWN, plane], reach(store.boxes[0], store.planes, plane, cell)
        for k in range(SIDES):
            own[k] = store.polygons[0, cell, plane, k]
        m = frames.matrix(theirs.frames[plane], 0)
        frames.carry(own, frames.load(store.frames[plane]), m, _IDENTITY, sizes, store.work)
        polygons.fill(shapes[_HULL, plane], -INF)
    for axis in range(len(box)):
        put(box, axis, _HULL, EMPTY)
    for other in range(len(theirs.polygons)):
        if _common_box(store, cell, theirs.boxes, other, box) and _common_polygons(
            store, cell, theirs, other, shapes
        ):
            for axis in range(len(box)):
                put(box, axis, _HULL, hull(get(box, axis, _HULL), get(box, axis, _COMMON)))
            for plane in range(len(store.planes)):
                both, total = shapes[_COMMON, plane], shapes[_HULL, plane]
                for k in range(SIDES):
                    total[k] = most(both[k], total[k])
    return not is_empty(get(box, 0, _HULL))


@internal
def _cut(store: Store, cell: int, plane: int, bounds: Floats, m: frames.Matrix) -> bool:
    """Cut a cell's polygon by each pair of sides of another, whose frame is `m`."""
    h, frame = store.polygons[0, cell, plane], frames.load(store.frames[plane])
    sizes = reach(store.boxes[0], store.planes, plane, cell)
    error = 4 * EPS * ((abs(m[0]) + abs(m[2])) * sizes[0] + (abs(m[1]) + abs(m[3])) * sizes[1]) + TINY
    for k in range(_HALF):
        normal = DX[k] * m[0] + DY[k] * m[2], DX[k] * m[1] + DY[k] * m[3]
        limits = -up(bounds[k + _HALF] + error), up(bounds[k] + error)
        if error < INF and frames.confine(h, frame, normal, limits, sizes) < 0:
            return False
    return True


@kernel
def meet_cells(store: Store, theirs: Snapshot, out: Floats, box: Floats, shapes: Floats) -> bool:
    """Narrow the cells, and the step's bounds in `out`. False if nothing is left."""
    for cell in range(store.tally[COUNT]):
        alive = _gather(store, cell, theirs, box, shapes)
        for axis in range(len(box)):
            put(store.boxes[0], axis, cell, get(box, axis, _HULL))
        for plane in range(len(store.planes)):
            m = frames.matrix(theirs.frames[plane], 0)
            alive = alive and _cut(store, cell, plane, shapes[_HULL, plane], m)
        if not alive:
            kill(store.boxes[0], cell)
    for plane in range(len(store.planes)):
        boxes_from_polygons(store, plane)
    align_all(store)
    if not bury(store):
        return False
    for axis in range(len(box)):
        is_angle = store.roles[axis] & ANGLE > 0
        bounds = cover(store.boxes[0], axis, store.tally[COUNT], is_angle, store.work)
        if not narrow(out, axis, is_angle, bounds, out[axis, ESTIMATE]):
            return False
    return True

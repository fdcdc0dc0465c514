"""The cells' arrays, and keeping each cell's box and polygons in step with one another."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uvar.compiled import Floats, Ints, inlined, internal
from uvar.interval.rounding import INF, is_empty, magnitude, meet
from uvar.solvers import frames
from uvar.solvers.polygons import Vector, fill, read, size, write
from uvar.tape.machine import get, put

# Kinds of entry, beside VALUE. Here x is a plane's two states, and m, n and a are rows of slopes.
SPAN = 1  # (quantity, plane, m, m, rest): the quantity lies in m . x + rest
MAP = 2  # (plane, a, a, a, a, is the identity, sweeps, others, angle): x becomes a x, plus the next entries
IS_IDENTITY, SWEEPS, OTHERS = 6, 7, 8  # places in a MAP entry
# The first `sweeps` of these are summed. So are any `others`, and then the hull of the two sums is added.
SWEEP = 3  # (plane, m, m, along): m * along, where m may be an interval
BAND = 4  # (plane, m, m, limits): m . x lies within limits, where m may be an interval
RING = 5  # (plane, m, m, du, n, n, dv, radius): hypot(m . x + du, n . x + dv) lies within radius
BEND = 6  # (column, turn, steepest): a measure of how far a reading is from linear
# (plane, angle, dx, dy, terms): x moves by (dx, dy), and by (cos, sin) of the angle times a sum of terms
TURN = 7
TERM = 8  # (a, a, a, a, along): the matrix a * along. Like dx and dy, it is the same for all cells

# Places in `Store.tally`.
COUNT = 0
BUDGET = 1  # of the last regrid
LEVEL = 2  # the bent states share 2 ** level divisions
BENT_RUN = 3  # updates in a row whose readings were too bent
AFTER_GRID = 4  # the count after the last regrid, or 0 to ask for one
STEPS = 5  # since the last regrid
IDLE = 6  # recent steps without readings, less those with
# Rows of `Store.widths`, each with a number for every state.
GRIDDED = 0  # the cells' mean width after the last regrid; infinite for a state that is not divided
GROWTH = 1  # of that width, in a step
BEFORE = 2  # their mean width before the readings
# Bits of a state's role.
SLICED, BENT, ANGLE = 1, 2, 4

_FIRST, _SECOND = (1.0, 0.0), (0.0, 1.0)


class Store(NamedTuple):
    """The second half of `boxes` and `polygons` is room to build new cells in."""

    boxes: Floats  # [2, state, lo or hi, cell]
    polygons: Floats  # [2, cell, plane, side]
    frames: Floats  # [plane, FRAME_SIZE]
    islands: Ints  # of each cell
    tally: Ints
    widths: Floats
    planes: Ints
    roles: Ints
    work: Floats
    counters: Ints
    touched: NDArray[np.uint64]  # scratch for a regrid. Its first number stays 0


@inlined
def is_dead(boxes: Floats, cell: int) -> bool:
    return math.isnan(boxes[0, 0, cell])


@inlined
def kill(boxes: Floats, cell: int) -> None:
    boxes[0, 0, cell] = math.nan


@inlined
def reach(boxes: Floats, planes: Ints, plane: int, cell: int) -> Vector:
    return magnitude(get(boxes, planes[plane, 0], cell)), magnitude(get(boxes, planes[plane, 1], cell))


@internal
def copy_cell(boxes: Floats, polygons: Floats, half: int, source: int, target: int) -> None:
    for axis in range(boxes.shape[1]):
        put(boxes[0], axis, target, get(boxes[half], axis, source))
    for plane in range(polygons.shape[2]):
        write(polygons[0, target, plane], read(polygons[half, source, plane]))


@internal
def bury(store: Store) -> bool:
    """Close the gaps that dead cells leave. False if no cell is left."""
    count = store.tally[COUNT]
    for cell in range(count - 1, -1, -1):
        if is_dead(store.boxes[0], cell):
            count -= 1
            copy_cell(store.boxes, store.polygons, 0, count, cell)
            store.islands[cell] = store.islands[count]
    store.tally[COUNT] = count
    return bool(count > 0)


@internal
def boxes_from_polygons(store: Store, plane: int) -> None:
    boxes, frame, (i, j) = store.boxes[0], frames.load(store.frames[plane]), store.planes[plane]
    for cell in range(store.tally[COUNT]):
        x, y, h = get(boxes, i, cell), get(boxes, j, cell), store.polygons[0, cell, plane]
        sizes, dead = (magnitude(x), magnitude(y)), is_dead(boxes, cell)
        x, y = meet(x, frames.span(h, frame, _FIRST, sizes)), meet(y, frames.span(h, frame, _SECOND, sizes))
        put(boxes, i, cell, x)
        put(boxes, j, cell, y)
        if dead or is_empty(x) or is_empty(y):
            kill(boxes, cell)


@inlined
def _start_frame(store: Store, plane: int) -> None:
    """While no cell has a bounded polygon, the frame is free to suit the first bounded box."""
    boxes, (i, j) = store.boxes[0], store.planes[plane]
    for cell in range(store.tally[COUNT]):
        if size(store.polygons[0, cell, plane]) < INF:
            return
    for cell in range(store.tally[COUNT]):
        if magnitude(get(boxes, i, cell)) + magnitude(get(boxes, j, cell)) < INF:
            return frames.set_frame(
                store.frames[plane], frames.upright(get(boxes, i, cell), get(boxes, j, cell))
            )


@internal
def align(store: Store, plane: int) -> None:
    """Cut each cell's polygon down to its box, and its box down to what is left."""
    _start_frame(store, plane)
    boxes, frame, (i, j) = store.boxes[0], frames.load(store.frames[plane]), store.planes[plane]
    changed = 0
    for cell in range(store.tally[COUNT]):
        x, y, h = get(boxes, i, cell), get(boxes, j, cell), store.polygons[0, cell, plane]
        sizes = magnitude(x), magnitude(y)
        if is_dead(boxes, cell) or not sizes[0] + sizes[1] < INF:
            continue
        if not size(h) < INF:
            fill(h, 0.0)
            frames.add_box(h, frame, x, y)
            continue
        result = frames.confine(h, frame, _FIRST, x, sizes) | frames.confine(h, frame, _SECOND, y, sizes)
        changed |= result
        if result < 0:
            kill(boxes, cell)
    if changed:
        boxes_from_polygons(store, plane)


@internal
def align_all(store: Store) -> None:
    for plane in range(len(store.planes)):
        align(store, plane)


@inlined
def mean_width(boxes: Floats, axis: int, count: int) -> float:
    """Over the cells in which it is finite."""
    total = 0.0
    for cell in range(count):
        width = boxes[axis, 1, cell] - boxes[axis, 0, cell]
        total += width if width < INF else 0.0
    return total / count

"""Find the groups of cells that lie apart, and put them in one piece on each circle."""

import math

import numpy as np

from uvar.compiled import Floats, inlined, internal
from uvar.interval.circular import CIRCLE, TURN, turned
from uvar.interval.rounding import INF, ZERO, Interval, least, most
from uvar.solvers import frames, polygons
from uvar.solvers.gaps import BINS, add_to_bin, clear_bins, seam, widest_gap
from uvar.tape.machine import get, put
from uvar.tracking.cells.state import COUNT, Store, copy_cell

MAX_ISLANDS = 32
# An unbounded state is split at this distance, so that polygons can work on the part within it.
_FAR = 2.0**30


@internal
def extent(store: Store, axis: int, island: int) -> Interval:
    boxes, lo, hi = store.boxes[0], INF, -INF
    for cell in range(store.tally[COUNT]):
        if island < 0 or store.islands[cell] == island:
            lo, hi = least(boxes[axis, 0, cell], lo), most(boxes[axis, 1, cell], hi)
    return lo, hi


@internal
def _turn_cell(store: Store, cell: int, axis: int, turns: float) -> None:
    """Move a cell by whole turns, or with NaN, widen it to every angle."""
    value = CIRCLE if math.isnan(turns) else turned(get(store.boxes[0], axis, cell), turns)
    put(store.boxes[0], axis, cell, value)
    for plane in range(len(store.planes)):
        h, (first, second), shift = store.polygons[0, cell, plane], store.planes[plane], turned(ZERO, turns)
        if (axis == first or axis == second) and math.isnan(turns):
            polygons.fill(h, INF)
        elif axis == first or axis == second:
            x, y = (shift, ZERO) if axis == first else (ZERO, shift)
            frames.add_box(h, frames.load(store.frames[plane]), x, y)


@internal
def _split(store: Store, cell: int, axis: int, at: float) -> int:
    """Leave the part below `at` in the cell, and return a new one for the rest, or -1 if there is no room."""
    new = store.tally[COUNT]
    if new == len(store.islands):
        return -1
    store.tally[COUNT] += 1
    copy_cell(store.boxes, store.polygons, 0, cell, new)
    store.islands[new] = store.islands[cell]
    store.boxes[0, axis, 1, cell] = store.boxes[0, axis, 0, new] = at
    return int(new)


@internal
def gather_angle(store: Store, axis: int) -> None:
    """Bring all cells into one turn of an angle, which starts in a gap if there is one."""
    lo, hi = extent(store, axis, -1)
    if hi - lo < math.pi and most(-lo, hi) < 2 * TURN[0]:
        return
    boxes, count = store.boxes[0], store.tally[COUNT]
    start = seam(boxes, axis, count, store.work)
    start = -math.pi if math.isnan(start) else start
    end = start + TURN[0]
    for cell in range(count):
        lo, hi = get(boxes, axis, cell)
        turns = -np.floor((lo - start) / TURN[0] + 1e-12) if hi - lo < TURN[0] else math.nan
        if turns != 0:
            _turn_cell(store, cell, axis, turns)
        if boxes[axis, 1, cell] > end + 1e-9 and boxes[axis, 0, cell] < end and not math.isnan(turns):
            new = _split(store, cell, axis, end)
            if new >= 0:
                _turn_cell(store, new, axis, -1.0)


@internal
def split_off_infinity(store: Store) -> bool:
    """Split unbounded cells into a finite core and far tails, which a later reading may rule out whole."""
    boxes, before = store.boxes[0], store.tally[COUNT]
    for first in range(before):
        cell = first
        for axis in range(len(boxes)):
            lo, hi = get(boxes, axis, cell)
            if hi == INF and lo < _FAR / 2:
                _split(store, cell, axis, _FAR)
            if lo == -INF and hi > -_FAR / 2:
                cell = max(cell, _split(store, cell, axis, -_FAR))
    return bool(store.tally[COUNT] > before)


@inlined
def _unbounded_alike(boxes: Floats, a: int, b: int) -> bool:
    alike = True
    for axis in range(len(boxes)):
        for end in range(2):
            alike &= math.isinf(boxes[axis, end, a]) == math.isinf(boxes[axis, end, b])
    return alike


@internal
def label_islands(store: Store) -> int:
    """Number the islands, and return how many there are."""
    boxes, islands, work, count = store.boxes[0], store.islands, store.work, store.tally[COUNT]
    founders, found = store.counters[0], 0
    for cell in range(count):
        island = 0
        while island < found and not _unbounded_alike(boxes, cell, founders[island]):
            island += 1
        if island == found < MAX_ISLANDS:
            founders[island], found = cell, found + 1
        islands[cell] = min(island, MAX_ISLANDS - 1)
    island = axis = 0
    while island < found < min(count, MAX_ISLANDS // 2):
        lo, hi = extent(store, axis, island)
        clear_bins(work)
        for cell in range(count):
            if islands[cell] == island:
                add_to_bin(
                    work, (boxes[axis, 0, cell] - lo) / (hi - lo), boxes[axis, 0, cell], boxes[axis, 1, cell]
                )
        gap = widest_gap(work, lo)
        if gap[1] - gap[0] > (hi - lo) / BINS:
            for cell in range(count):
                if islands[cell] == island and boxes[axis, 0, cell] >= gap[1]:
                    islands[cell] = found
            found, axis = found + 1, 0
        else:
            island, axis = (island, axis + 1) if axis + 1 < len(boxes) else (island + 1, 0)
    return found

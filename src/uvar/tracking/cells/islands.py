"""Find the groups of cells that lie apart, and put them in one piece on each circle."""

import math

import numpy as np

from uvar.compiled import Floats, inlined, internal
from uvar.interval.circular import CIRCLE, TURN, turned
from uvar.interval.rounding import EMPTY, INF, ZERO, Interval, hull, least, most
from uvar.solvers import frames, polygons
from uvar.solvers.polygons import SIDES
from uvar.tape.machine import get, put
from uvar.tracking.cells.state import COUNT, Store, copy_cell

MAX_ISLANDS = 32
_BINS = SIDES  # gaps under this share of an island's length go unnoticed
# An unbounded state is split at this distance, so that polygons can work on the part within it.
_FAR = 2.0**30


@internal
def extent(store: Store, axis: int, island: int) -> Interval:
    boxes, lo, hi = store.boxes[0], INF, -INF
    for cell in range(store.tally[COUNT]):
        if island < 0 or store.islands[cell] == island:
            lo, hi = least(boxes[axis, 0, cell], lo), most(boxes[axis, 1, cell], hi)
    return lo, hi


@inlined
def _widest_gap(work: Floats, covered_to: float) -> Interval:
    """`work` has, for each bin, the least start and the greatest end of the intervals that start in it."""
    gap = (0.0, 0.0)
    for k in range(_BINS):
        if gap[1] - gap[0] < work[0, k] - covered_to < INF:
            gap = (covered_to, work[0, k])
        covered_to = most(work[1, k], covered_to)
    return gap


@inlined
def _clear_bins(work: Floats) -> None:
    for k in range(_BINS):
        work[0, k], work[1, k] = INF, -INF


@inlined
def _bin(work: Floats, share: float, lo: float, hi: float) -> None:
    k = int(least(most(share * _BINS, 0.0), _BINS - 1.0))
    work[0, k], work[1, k] = least(lo, work[0, k]), most(hi, work[1, k])


@internal
def seam(values: Floats, row: int, count: int, work: Floats) -> float:
    """An angle in the widest gap between some arcs, or NaN if they cover the circle."""
    _clear_bins(work)
    farthest = -INF
    for cell in range(count):
        shift = TURN[0] * np.floor(values[row, 0, cell] * (1 / TURN[0]))
        lo, hi = values[row, 0, cell] - shift, values[row, 1, cell] - shift
        _bin(work, lo * (1 / TURN[0]), lo, hi)
        farthest = most(hi, farthest)
    lo, hi = _widest_gap(work, farthest - TURN[0])
    return 0.5 * (lo + hi) - TURN[0] if hi - lo > 1e-6 else math.nan


@internal
def covering_arc(values: Floats, row: int, count: int, work: Floats) -> Interval:
    start, result = seam(values, row, count, work), EMPTY
    if math.isnan(start):
        return CIRCLE
    for cell in range(count):
        value = get(values, row, cell)
        result = hull(result, turned(value, -np.floor((value[0] - start) * (1 / TURN[0]))))
    return result


@internal
def _turn_cell(store: Store, cell: int, axis: int, turns: float) -> None:
    """Move a cell by whole turns, or with NaN, widen it to every angle."""
    value = CIRCLE if math.isnan(turns) else turned(get(store.boxes[0], axis, cell), turns)
    put(store.boxes[0], axis, cell, value)
    for plane in range(len(store.planes)):
        h, (first, second), shift = store.polygons[0, cell, plane], store.planes[plane], turned(ZERO, turns)
        if (axis == first or axis == second) and math.isnan(turns):
            polygons.forget(h)
        elif axis == first or axis == second:
            x, y = (shift, ZERO) if axis == first else (ZERO, shift)
            frames.add_box(h, store.frames[plane], x, y, store.work[0])


@internal
def _split(store: Store, cell: int, axis: int, at: float) -> int:
    """Leave the part below `at` in the cell, and return a new one for the rest, or -1 if there is no room."""
    new = store.tally[COUNT]
    if new == len(store.islands):
        return -1
    store.tally[COUNT] += 1
    copy_cell(store, 0, cell, new)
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
        _clear_bins(work)
        for cell in range(count):
            if islands[cell] == island:
                _bin(
                    work, (boxes[axis, 0, cell] - lo) / (hi - lo), boxes[axis, 0, cell], boxes[axis, 1, cell]
                )
        gap = _widest_gap(work, lo)
        if gap[1] - gap[0] > (hi - lo) / _BINS:
            for cell in range(count):
                if islands[cell] == island and boxes[axis, 0, cell] >= gap[1]:
                    islands[cell] = found
            found, axis = found + 1, 0
        else:
            island, axis = (island, axis + 1) if axis + 1 < len(boxes) else (island + 1, 0)
    return found

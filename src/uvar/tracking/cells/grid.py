"""Regridding: replace the cells by one for each square of a fresh grid over each island.

It restores resolution where cells have grown or died, and it is what caps their number. It also loses a
little, since a new cell takes the hull of all that touch its square, so it is done only when due.
"""

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import INF, least, most
from uvar.solvers.polygons import either, fill, read, write
from uvar.tracking.cells.islands import extent, gather_angle, label_islands
from uvar.tracking.cells.state import (
    AFTER_GRID,
    ANGLE,
    BENT,
    BUDGET,
    COUNT,
    GRIDDED,
    GROWTH,
    LEVEL,
    SLICED,
    STEPS,
    Store,
    align,
    bury,
    copy_cell,
    kill,
    mean_width,
)

# Rows of `Store.counters` and `Store.work`, each with a number for every state.
_DIVISIONS, _STRIDE = 0, 1
_START, _STEP = 2, 3
COUNTER_ROWS = 2
# Slices much finer than a step's growth only smear into one another.
_SLICES_A_STEP, _FEW = 4, 12.0


@internal
def is_due(store: Store, growth: float) -> bool:
    count, gridded = store.tally[COUNT], store.widths[GRIDDED]
    due = not count >= 0.6 * store.tally[AFTER_GRID] > 0
    for axis in range(len(store.roles)):
        due |= gridded[axis] < INF and mean_width(store.boxes[0], axis, count) > growth * gridded[axis]
    return bool(due)


@internal
def _share_out(store: Store, role: int, squares: int, allowed: int) -> int:
    """Add divisions to the states with a role, in turn, while there are at most `allowed` squares."""
    divisions, lengths, grew = store.counters[_DIVISIONS], store.work[_STEP], True
    while grew:
        grew = False
        for axis in range(len(store.roles)):
            more = squares // divisions[axis] * (divisions[axis] + 1)
            useful = divisions[axis] < most(_SLICES_A_STEP * lengths[axis] / store.widths[GROWTH, axis], _FEW)
            if store.roles[axis] & role and 0 < lengths[axis] < INF and more <= allowed and useful:
                squares, grew = more, True
                divisions[axis] += 1
    return squares


@inlined
def _lay_grid(store: Store, island: int, budget: int) -> int:
    """Choose each state's divisions, and return the number of squares."""
    for axis in range(len(store.roles)):
        lo, hi = extent(store, axis, island)
        store.counters[_DIVISIONS, axis], store.work[_START, axis] = 1, lo
        store.work[_STEP, axis] = hi - lo if hi - lo > 1e-12 * most(-lo, hi) else 0.0
    squares = _share_out(store, BENT, 1, min(1 << store.tally[LEVEL], budget))
    squares = _share_out(store, SLICED, squares, budget)
    stride = squares
    for axis in range(len(store.roles)):
        store.work[_STEP, axis] /= store.counters[_DIVISIONS, axis]
        stride = store.counters[_STRIDE, axis] = stride // store.counters[_DIVISIONS, axis]
    return squares


@inlined
def _edge(work: Floats, axis: int, k: int, divisions: int) -> float:
    return -INF if k <= 0 else INF if k >= divisions else work[_START, axis] + k * work[_STEP, axis]


@inlined
def _pour(store: Store, cell: int, offset: int) -> None:
    """Add a cell, whole, to each square that it touches."""
    old, new, work, counters = store.boxes[0], store.boxes[1], store.work, store.counters
    start, touched = offset, 1
    for axis in range(len(old)):
        divisions, lo, hi = counters[_DIVISIONS, axis], old[axis, 0, cell], old[axis, 1, cell]
        if divisions == 1:
            continue
        first = int(least(most((lo - work[_START, axis]) / work[_STEP, axis] + 1, 0.0), divisions - 1.0))
        while lo < _edge(work, axis, first, divisions):
            first -= 1
        last = first
        while hi > _edge(work, axis, last + 1, divisions):
            last += 1
        start += first * counters[_STRIDE, axis]
        # Each square so far starts a run along this axis.
        for k in range(touched * (last - first)):
            store.touched[touched + k] = store.touched[k] + counters[_STRIDE, axis]
        touched *= last - first + 1
    for axis in range(len(old)):
        lo, hi, los, his = old[axis, 0, cell], old[axis, 1, cell], new[axis, 0, start:], new[axis, 1, start:]
        for k in store.touched[:touched]:
            los[k], his[k] = least(lo, los[k]), most(hi, his[k])
    for plane in range(len(store.planes)):
        source, targets = read(store.polygons[0, cell, plane]), store.polygons[1, start:]
        for k in store.touched[:touched]:
            target = targets[k, plane]
            write(target, either(source, read(target)))


@inlined
def _trim(store: Store, axis: int, start: int, stop: int) -> None:
    """Cut what was poured into each square down to the square."""
    new, divisions, stride = store.boxes[1], store.counters[_DIVISIONS, axis], store.counters[_STRIDE, axis]
    at = left = 0
    for square in range(start, stop):
        new[axis, 0, square] = most(_edge(store.work, axis, at, divisions), new[axis, 0, square])
        new[axis, 1, square] = least(_edge(store.work, axis, at + 1, divisions), new[axis, 1, square])
        left += 1
        if left == stride:
            at, left = at + 1 if at + 1 < divisions else 0, 0


@internal
def regrid(store: Store, budget: int) -> bool:
    """False if it finds that nothing is left."""
    roles, new = store.roles, store.boxes[1]
    for axis in range(len(roles)):
        if store.tally[STEPS]:
            grown = mean_width(store.boxes[0], axis, store.tally[COUNT]) - store.widths[GRIDDED, axis]
            store.widths[GROWTH, axis] = most(grown / store.tally[STEPS], 0.0)
        store.widths[GRIDDED, axis] = 0.0 if roles[axis] & SLICED else INF
        if roles[axis] & ANGLE:
            gather_angle(store, axis)
    found, total = label_islands(store), 0
    ends = store.counters[COUNTER_ROWS]
    for island in range(found):
        squares = _lay_grid(store, island, max(budget // found, 1))
        for axis in range(len(roles)):
            for square in range(total, total + squares):
                new[axis, 0, square], new[axis, 1, square] = INF, -INF
        for plane in range(len(store.planes)):
            for square in range(total, total + squares):
                fill(store.polygons[1, square, plane], -INF)
        for cell in range(store.tally[COUNT]):
            if store.islands[cell] == island:
                _pour(store, cell, total)
        for axis in range(len(roles)):
            if store.counters[_DIVISIONS, axis] > 1:
                store.widths[GRIDDED, axis] = 0.0
                _trim(store, axis, total, total + squares)
        total = ends[island] = total + squares

    island = 0
    for square in range(total):
        copy_cell(store.boxes, store.polygons, 1, square, square)
        island += square == ends[island]
        store.islands[square] = island
        if not new[0, 0, square] < INF:
            kill(store.boxes[0], square)
    store.tally[COUNT], store.tally[BUDGET] = total, budget
    for plane in range(len(store.planes)):
        if (
            least(
                store.widths[GRIDDED, store.planes[plane, 0]], store.widths[GRIDDED, store.planes[plane, 1]]
            )
            == 0
        ):
            align(store, plane)
    if not bury(store):
        return False
    store.tally[AFTER_GRID], store.tally[STEPS] = store.tally[COUNT], 0
    for axis in range(len(roles)):
        store.widths[GRIDDED, axis] += mean_width(store.boxes[0], axis, store.tally[COUNT])
    return True

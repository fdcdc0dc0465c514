"""Regridding: replace the cells by one for each square of a fresh grid over each island.

It restores resolution where cells have grown or died, and it is what caps their number. It also loses a
little, since a new cell takes the hull of all that touch its square, so it is done only when due.
"""

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import INF, least, most
from uvar.solvers.polygons import SIDES, fill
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
_DIVISIONS, _FIRST, _LAST, _AT = 0, 1, 2, 3
_START, _STEP = 2, 3
COUNTER_ROWS = 4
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
    for axis in range(len(store.roles)):
        store.work[_STEP, axis] /= store.counters[_DIVISIONS, axis]
    return squares


@inlined
def _edge(work: Floats, axis: int, k: int, divisions: int) -> float:
    return -INF if k <= 0 else INF if k >= divisions else work[_START, axis] + k * work[_STEP, axis]


@internal
def _pour(store: Store, cell: int, offset: int) -> None:
    """Add a cell to each square that it touches."""
    old, new, work, counters = store.boxes[0], store.boxes[1], store.work, store.counters
    states, numbers = len(old), store.polygons.shape[2]
    for axis in range(states):
        divisions, lo, hi = counters[_DIVISIONS, axis], old[axis, 0, cell], old[axis, 1, cell]
        first = int(least(most((lo - work[_START, axis]) / work[_STEP, axis] + 1, 0.0), divisions - 1.0))
        while lo < _edge(work, axis, first, divisions):
            first -= 1
        last = first
        while hi > _edge(work, axis, last + 1, divisions):
            last += 1
        counters[_FIRST, axis], counters[_LAST, axis], counters[_AT, axis] = first, last, first
    while True:
        square = 0
        for axis in range(states):
            square = square * counters[_DIVISIONS, axis] + counters[_AT, axis]
        square += offset
        for axis in range(states):
            at, divisions = counters[_AT, axis], counters[_DIVISIONS, axis]
            lo = most(old[axis, 0, cell], _edge(work, axis, at, divisions))
            hi = least(old[axis, 1, cell], _edge(work, axis, at + 1, divisions))
            new[axis, 0, square], new[axis, 1, square] = (
                least(lo, new[axis, 0, square]),
                most(hi, new[axis, 1, square]),
            )
        for plane in range(numbers):
            source, target = store.polygons[0, cell, plane], store.polygons[1, square, plane]
            for k in range(SIDES):
                target[k] = most(source[k], target[k])
        axis = 0
        while axis < states and counters[_AT, axis] == counters[_LAST, axis]:
            counters[_AT, axis] = counters[_FIRST, axis]
            axis += 1
        if axis == states:
            return
        counters[_AT, axis] += 1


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
        for square in range(total, total + squares):
            for axis in range(len(roles)):
                new[axis, 0, square], new[axis, 1, square] = INF, -INF
            for plane in range(len(store.planes)):
                fill(store.polygons[1, square, plane], -INF)
        for cell in range(store.tally[COUNT]):
            if store.islands[cell] == island:
                _pour(store, cell, total)
        for axis in range(len(roles)):
            store.widths[GRIDDED, axis] = (
                0.0 if store.counters[_DIVISIONS, axis] > 1 else store.widths[GRIDDED, axis]
            )
        total = ends[island] = total + squares

    island = 0
    for square in range(total):
        copy_cell(store, 1, square, square)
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

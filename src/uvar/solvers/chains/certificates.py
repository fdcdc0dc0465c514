"""Certified bounds over a window, from the multipliers of its program.

Any multipliers give a bound: run the cost backwards through the motion, take off the multiples of the rows
on the way, and bound what is left by the first box.
"""

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import INF, Interval
from uvar.solvers.chains.rows import (
    Chain,
    accrue,
    add_multiple,
    at_most,
    widened,
)
from uvar.solvers.chains.simplex import (
    BASIC,
    COLUMNS,
    COST,
    PIVOT,
    VALUE,
    add_lanes,
    climb,
    start,
)
from uvar.solvers.chains.window import CUT, FIRST, LAST, TERMS, Window

_MAX_DEAD_ENDS = 8


@internal
def support(w: Window, chain: Chain, stage: int, goal: Floats, sign: float) -> float:
    """An upper bound on sign * (slopes @ x + [lo, hi]) for the row `goal`. -inf proves that there is no x."""
    lp, j, n = w.lp, stage - w.marks[FIRST], chain.boxes.shape[1]
    lo, hi, size = widened(goal, chain.boxes[stage], w.marks[TERMS])
    if size == INF:
        return INF
    cost, columns = lp.slots[COST], lp.counts[COLUMNS]
    for s in range(columns):
        cost[s] = 0.0
    for i in range(n):
        if goal[i] != 0:
            add_lanes(cost, sign * goal[i], w.maps[j, i], columns)
    start(lp)
    for _ in range(_MAX_DEAD_ENDS):
        item, side = climb(lp)
        if item < 0:
            break
        total = _gather(w, lp.slots[PIVOT], -side)
        if item >= columns:
            total = _lean(w, total, item - columns, side)
        if _certify(w, chain, total) < 0:
            return -INF
    add_lanes(w.mean, 1.0, lp.items[VALUE], columns)
    total = accrue(_gather(w, cost, 1.0), sign, lo, hi)
    add_multiple(w.sums[j], sign, goal, n)
    return _certify(w, chain, total)


@inlined
def _lean(w: Window, total: Interval, r: int, multiplier: float) -> Interval:
    """Take a multiple of a row off the cost."""
    if not abs(w.limits[r, int(multiplier > 0)]) < INF:
        return total
    add_multiple(w.sums[w.stages[r]], -multiplier, w.normals[r], w.sums.shape[1])
    return accrue(total, multiplier, w.limits[r, 0], w.limits[r, 1])


@internal
def _gather(w: Window, multipliers: Floats, sign: float) -> Interval:
    lp, total = w.lp, (0.0, 0.0)
    for j in range(w.marks[LAST] + 1 - w.marks[FIRST]):
        for i in range(w.sums.shape[1]):
            w.sums[j, i] = 0.0
    for b in range(lp.counts[BASIC]):
        total = _lean(w, total, lp.holders[lp.basic[b]] - lp.counts[COLUMNS], sign * multipliers[lp.basic[b]])
    return total


@internal
def _certify(w: Window, chain: Chain, total: Interval) -> float:
    first, n = w.marks[FIRST], w.sums.shape[1]
    for j in range(w.marks[LAST] - first, -1, -1):
        for i in range(n):
            left = w.sums[j, i]
            if w.noises[j, i] == CUT:
                total = accrue(total, left, chain.boxes[first + j, i, 0], chain.boxes[first + j, i, 1])
            elif left != 0:
                total = accrue(total, left, w.drifts[j, i, 0], w.drifts[j, i, 1])
                add_multiple(w.sums[j - 1], left, chain.rows[first + j, i], n)
    return at_most(total)


@inlined
def pull(w: Window, chain: Chain) -> float:
    """How far the last certificate's cost ranges over the box just inside the window."""
    total, box = 0.0, chain.boxes[w.marks[FIRST] + 1]
    for i in range(chain.states):
        total += abs(w.sums[1, i]) * (box[i, 1] - box[i, 0]) if w.sums[1, i] != 0 else 0.0
    return total

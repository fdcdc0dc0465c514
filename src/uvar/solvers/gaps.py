"""Find gaps between intervals, on the line and on the circle, without sorting them."""

import math

import numpy as np

from uvar.compiled import Floats, inlined, internal
from uvar.interval.circular import CIRCLE, TURN, turned
from uvar.interval.rounding import EMPTY, INF, Interval, hull, is_empty, least, most
from uvar.tape.machine import get

BINS = 32  # a gap within one bin goes unnoticed


@inlined
def widest_gap(work: Floats, covered_to: float) -> Interval:
    """`work` has, for each bin, the least start and the greatest end of the intervals that start in it."""
    gap = (0.0, 0.0)
    for k in range(BINS):
        if gap[1] - gap[0] < work[0, k] - covered_to < INF:
            gap = (covered_to, work[0, k])
        covered_to = most(work[1, k], covered_to)
    return gap


@inlined
def clear_bins(work: Floats) -> None:
    for k in range(BINS):
        work[0, k], work[1, k] = INF, -INF


@inlined
def add_to_bin(work: Floats, share: float, lo: float, hi: float) -> None:
    k = int(least(most(share * BINS, 0.0), BINS - 1.0))
    work[0, k], work[1, k] = least(lo, work[0, k]), most(hi, work[1, k])


@internal
def seam(values: Floats, row: int, count: int, work: Floats) -> float:
    """An angle in the widest gap between some arcs, or NaN if they cover the circle."""
    clear_bins(work)
    farthest = -INF
    for cell in range(count):
        shift = TURN[0] * np.floor(values[row, 0, cell] * (1 / TURN[0]))
        lo, hi = values[row, 0, cell] - shift, values[row, 1, cell] - shift
        add_to_bin(work, lo * (1 / TURN[0]), lo, hi)
        farthest = most(hi, farthest)
    lo, hi = widest_gap(work, farthest - TURN[0])
    return 0.5 * (lo + hi) - TURN[0] if hi - lo > 1e-6 else math.nan


@inlined
def _covering_arc(values: Floats, row: int, count: int, work: Floats) -> Interval:
    """A short arc that holds all of some arcs."""
    start, result = seam(values, row, count, work), EMPTY
    if math.isnan(start):
        return CIRCLE
    for cell in range(count):
        value = get(values, row, cell)
        result = hull(result, turned(value, -np.floor((value[0] - start) * (1 / TURN[0]))))
    return result


@internal
def cover(values: Floats, row: int, count: int, is_angle: bool, work: Floats) -> Interval:
    """The hull of one row's intervals, or of its arcs."""
    lo, hi = INF, -INF
    for column in range(count):
        lo, hi = least(values[row, 0, column], lo), most(values[row, 1, column], hi)
    if is_empty((lo, hi)):
        return EMPTY
    return _covering_arc(values, row, count, work) if is_angle and hi - lo > math.pi else (lo, hi)

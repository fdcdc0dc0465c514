"""Bounds on the share of a box that is inside the region, from its leaves' forms."""

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal
from uvar.interval.rounding import EPS, INF, TINY, Interval, least, most, up
from uvar.solvers.paving.forms import MAY, MUST, NEEDED, Leaves, States, line, part, span

_TERMS = 6
SCRATCH = _TERMS + (1 << _TERMS)
_SIGNS = np.array([(-1.0) ** i.bit_count() for i in range(1 << _TERMS)])


@internal
def share_inside(
    leaves: Leaves, box: Floats, listed: Ints, states: States, forms: Floats, scratch: Floats
) -> Interval:
    """At least what fails none of the listed leaves, and at most what passes any that is needed."""
    failing, passing = 0.0, 1.0
    for leaf in listed:
        at, slopes, axes = line(leaves, leaf, forms)
        reach, may, must = span(box, slopes, axes), part(forms, at + MAY), part(forms, at + MUST)
        whole = reach[1] - reach[0]
        if not whole < INF:
            failing = 1.0
            continue
        count, unit = _weights(box, slopes, axes, whole, scratch)
        if failing < 1:
            if must[1] < reach[1]:
                failing = up(failing + _below(up(reach[1] - must[1]) * unit, count, scratch))
            if must[0] > reach[0]:
                failing = up(failing + _below(up(must[0] - reach[0]) * unit, count, scratch))
        if states[leaf] == NEEDED:
            low = _below(up(may[1] - reach[0]) * unit, count, scratch) if may[1] < reach[1] else 1.0
            high = _below(up(reach[1] - may[0]) * unit, count, scratch) if may[0] > reach[0] else 1.0
            passing = least(passing, most(0.0, low + high - 1) + 2 * EPS)
    return most(0.0, 1 - failing - EPS), passing


@inlined
def _weights(box: Floats, slopes: Floats, axes: Ints, whole: float, weights: Floats) -> tuple[int, float]:
    """Each axis's part of the range, rounded down, in a unit that keeps their sum under 1.

    Small ones would cancel badly in `_below`. Leaving them out only raises its answer.
    """
    count, unit = 0, 1 / whole
    for k in range(len(slopes)):
        weight = abs(slopes[k]) * (box[axes[k], 1] - box[axes[k], 0]) * unit * (1 - 8 * EPS)
        if weight > 2.0**-11 and count < _TERMS:
            weights[count] = weight
            count += 1
    return count, unit


@internal
def _below(level: float, count: int, scratch: Floats) -> float:
    """At most this share of the unit cube has weights . u <= level. A fixed count unrolls the loops."""
    if not level < 1 or not count:
        return 1.0
    if count == 2:
        return _summed(level, 2, scratch)
    if count == 3:
        return _summed(level, 3, scratch)
    return _summed(level, 4, scratch) if count == 4 else _summed(level, count, scratch)


@inlined
def _summed(level: float, count: int, scratch: Floats) -> float:
    """By inclusion and exclusion of the cube's corners."""
    corners, scale = scratch[_TERMS:], 1.0
    corners[0] = most(level, TINY)  # each is what is left of the level
    for k in range(count):
        scale *= (k + 1) * scratch[k]
        for i in range(1 << k):
            corners[i + (1 << k)] = most(corners[i] - scratch[k], 0.0)
    total = 0.0
    for i in range(1 << count):
        term = _SIGNS[i]
        for _ in range(count):
            term *= corners[i]
        total += term
    return least(1.0, (total + (8 << 2 * count) * EPS) / scale)

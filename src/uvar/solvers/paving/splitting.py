"""Which axis to split a box along, and where."""

import numpy as np

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.interval.rounding import EPS, INF, MAX, least, most
from uvar.solvers.paving.forms import MUST, NEEDED, OFFSET, OPEN, Leaves, States, line, part

_SPECK = 2.0**-450  # above the allowance for underflow


@inlined
def _nearest(lo: float, hi: float) -> float:
    return most(0.0, most(lo, -hi))


@inlined
def cut_point(lo: float, hi: float) -> float:
    """Off centre, since sets often lie in a box's middle plane. An endless side is cut ever further out."""
    if lo > -INF and hi < INF:
        return least(hi, most(lo, 0.51 * lo + 0.49 * hi))
    if lo < 0 < hi:
        return 0.0
    near = _nearest(lo, hi)
    far = least(MAX, most(1.0, near * (near + 2)))
    return far if hi == INF else -far


@inlined
def divisible(lo: float, hi: float) -> bool:
    near = _nearest(lo, hi)
    return hi - lo > 8 * EPS * near + _SPECK and near < 1e300


@inlined
def _size(lo: float, hi: float, scale: float) -> float:
    """A side's length beside its scale. Endless sides come first, and take turns."""
    if not divisible(lo, hi):
        return 0.0
    if hi - lo < INF:
        return most(1e-100, least((hi - lo) / scale, 1e100))
    return float(1e150 / (1 + np.log1p(_nearest(lo, hi))))


@inlined
def heaviest(box: Floats, slopes: Floats, axes: Ints) -> tuple[int, float, float]:
    """The axis that adds most to the range of slopes . x, or -1. Then what it adds, and what they all do."""
    found, weight, whole = -1, 0.0, 0.0
    for k in range(len(slopes)):
        if slopes[k] != 0:
            here = abs(slopes[k]) * (box[axes[k], 1] - box[axes[k], 0])
            whole += here
            if here > weight:
                found, weight = axes[k], here
    return found, weight, whole


@inlined
def vote(box: Floats, slopes: Floats, axes: Ints, votes: float, peeled: bool, scores: Floats) -> None:
    """Share votes by what each axis adds to the range of slopes . x.

    If boxes are `peeled`, the heaviest axis shrinks for free as the others are split, down to their sum.
    """
    tall, weight, whole = heaviest(box, slopes, axes)
    for k in range(len(slopes)):
        lo, hi = box[axes[k], 0], box[axes[k], 1]
        if slopes[k] != 0 and divisible(lo, hi):
            here = abs(slopes[k]) * (hi - lo)
            here = most(2 * weight - whole, 0.05 * weight) if peeled and axes[k] == tall else here
            scores[axes[k]] += votes * here / whole


@internal
def score(
    leaves: Leaves,
    box: Floats,
    states: States,
    forms: Floats,
    scale: Floats,
    linear: float,
    peeled: bool,
    scores: Floats,
) -> float:
    """How much splitting each axis would help. Returns the largest share that a form leaves unexplained.

    Each open leaf has one vote. Its linear part votes by each axis's share of its range, with the weight
    `linear` if it is needed. Its offset votes for the longest of the axes that could cause it.
    """
    for axis in range(len(box)):
        scores[axis] = 0.0
    worst = 0.0
    for leaf in range(len(states)):
        if states[leaf] < OPEN:
            continue
        at, slopes, axes = line(leaves, leaf, forms)
        curved, offset = leaves.curved[leaves.places[leaf, 1] :], part(forms, at + OFFSET)
        smear, size = 0.0, abs(offset[0])
        for k in range(len(slopes)):
            if slopes[k] != 0:
                lo, hi = box[axes[k], 0], box[axes[k], 1]
                smear, size = smear + abs(slopes[k]) * (hi - lo), size + abs(slopes[k]) * most(-lo, hi)
        whole = smear + (offset[1] - offset[0])
        rough = not whole < INF or forms[at + MUST] == INF
        if not rough and whole <= 32 * EPS * size + _SPECK:
            continue  # what is left is rounding
        rest, total = 1.0 if rough else 1 - smear / whole, 0.0
        worst = most(worst, rest)
        for k in range(len(slopes)):
            if rough or curved[k]:
                total += _size(box[axes[k], 0], box[axes[k], 1], scale[axes[k]])
        for k in range(len(slopes)):
            lo, hi = box[axes[k], 0], box[axes[k], 1]
            if (rough or curved[k]) and divisible(lo, hi):
                scores[axes[k]] += rest * _size(lo, hi, scale[axes[k]]) / total
        if not rough and smear > 0:
            needed = states[leaf] == NEEDED
            vote(box, slopes, axes, (linear if needed else 1.0) * smear / whole, peeled and needed, scores)
    return worst


def halved(boxes: Floats, axes: Ints) -> Floats:
    """Two boxes in place of each."""
    halves = boxes.repeat(2, axis=0)
    _halve(halves, axes)
    return halves


@kernel
def _halve(halves: Floats, axes: Ints) -> None:
    for k in range(len(axes)):
        axis = axes[k]
        halves[2 * k, axis, 1] = halves[2 * k + 1, axis, 0] = cut_point(
            halves[2 * k, axis, 0], halves[2 * k, axis, 1]
        )

"""Peel each box, and decide what to do with the rest of it.

A resolution limits the sides of an undecided box. A grain limits its volume, in units of the resolution.
"""

from uvar.compiled import Floats, Ints, inlined, kernel
from uvar.interval.rounding import EPS, INF, least, most
from uvar.solvers.paving.examining import Batch
from uvar.solvers.paving.forms import FALSE, MAY, MUST, NEEDED, Leaves, States, line, part
from uvar.solvers.paving.peeling import Space, Yield, list_open, peel
from uvar.solvers.paving.shares import share_inside
from uvar.solvers.paving.splitting import divisible, score

# A box's fate, unless that is an axis to split. One that is READY has forms so good that they will do for all
# of its parts, which then cost a tenth as much or less.
GONE, DONE, READY = -1, -2, -3
_FINE = 0.03  # what such a form leaves in doubt, beside the range of its linear part over a finished box
_MOST_PARTS, _MOST_LEAVES = 4096, 6


@kernel
def sort_out(
    leaves: Leaves,
    batch: Batch,
    scale: Floats,
    grain: float,
    space: Space,
    found: Yield,
    fates: Ints,
    parts: Floats,
) -> None:
    """With a `grain`, the scale is a resolution, and to finish a box would make about so many `parts`."""
    for b in range(len(batch.boxes)):
        box, states, forms = batch.boxes[b], batch.states[b], batch.forms[b]
        fates[b], parts[b] = GONE, INF
        if batch.verdicts[b] == FALSE:
            continue
        listed = space.lists[0, : list_open(states, space.lists[0])]
        listed = listed[: peel(leaves, box, listed, states, forms, space.stack, found)]
        if not len(listed):
            continue
        shares = found.shares[b]
        shares[0], shares[1] = share_inside(leaves, box, listed, states, forms, space.scratch)
        fates[b], floor = DONE, 2.0**-50
        if grain:
            fates[b], volume, few = widest(box, scale), bulk(box, scale), len(listed) <= _MOST_LEAVES
            if fates[b] == DONE and volume <= 4 * grain:
                continue
            parts[b] = _parts(leaves, box, listed, states, forms, scale, grain) if few else INF
            if parts[b] <= _MOST_PARTS:
                fates[b] = READY
                continue
        blur = score(leaves, box, states, forms, scale, 1.0, grain > 0 or len(listed) == 1, space.scores)
        if grain:  # poor forms, or many, may call for splitting an axis that is narrow enough already
            poor = (blur > 0.02 or not few) and volume > 0.1 * grain
            floor = 2.0**-4 if poor or fates[b] == DONE else 1.0
        best = 0.0
        for axis in range(len(box)):
            if space.scores[axis] > best and not box[axis, 1] - box[axis, 0] <= floor * scale[axis]:
                fates[b], best = axis, space.scores[axis]


@inlined
def widest(box: Floats, resolution: Floats) -> int:
    """The axis that is furthest from the resolution, or DONE."""
    found, ratio = DONE, 1.0
    for axis in range(len(box)):
        width = box[axis, 1] - box[axis, 0]
        if width > ratio * resolution[axis] and divisible(box[axis, 0], box[axis, 1]):
            found, ratio = axis, width / resolution[axis]
    return found


@inlined
def bulk(box: Floats, resolution: Floats) -> float:
    """The volume that the grain limits: that of a part whose sides meet the resolution."""
    volume = 1.0
    for axis in range(len(box)):
        volume *= least((box[axis, 1] - box[axis, 0]) / resolution[axis], 1.0)
    return volume


@inlined
def _parts(
    leaves: Leaves, box: Floats, listed: Ints, states: States, forms: Floats, resolution: Floats, grain: float
) -> float:
    """About how many finished boxes a plane through this one meets. Infinite unless the forms are fine."""
    cells, faces, grains = 1.0, 0.0, 1 / grain
    for axis in range(len(box)):
        across = (box[axis, 1] - box[axis, 0]) / resolution[axis]
        cells, faces, grains = cells * most(1.0, across), faces + 1 / most(1.0, across), grains * across
    slices: float = most(grains, 1.0) ** (1 / len(box))  # of each side, to reach the grain
    for leaf in listed:
        at, slopes, axes = line(leaves, leaf, forms)
        smear = rounding = 0.0
        for k in range(len(slopes)):
            lo, hi = box[axes[k], 0], box[axes[k], 1]
            smear += abs(slopes[k]) * least((hi - lo) * least(1.0, 2 / slices), resolution[axes[k]])
            rounding += abs(slopes[k]) * most(-lo, hi) * (4 * EPS)
        may, must = part(forms, at + MAY), part(forms, at + MUST)
        doubt = most(must[0] - may[0] if must[0] > -INF else 0.0, may[1] - must[1] if must[1] < INF else 0.0)
        # On a face that a decimal limit leaves in doubt, all is rounding, and no form could be better.
        if states[leaf] != NEEDED or not (doubt + rounding < _FINE * smear or doubt + smear < 4 * rounding):
            return INF
    return 1.3 * most(grains / slices, cells * least(1.0, 0.6 * faces))

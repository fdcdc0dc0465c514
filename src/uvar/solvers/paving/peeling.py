"""Take from each box what its forms prove outside or inside, and decide what to do with the rest."""

from typing import NamedTuple

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.interval.rounding import EPS, INF, least, most
from uvar.solvers.paving.examining import Batch
from uvar.solvers.paving.forms import (
    FALSE,
    MAY,
    MUST,
    NEEDED,
    OPEN,
    Leaves,
    States,
    copy_box,
    cut,
    line,
    part,
    span,
)
from uvar.solvers.paving.shares import share_inside
from uvar.solvers.paving.splitting import divisible, score

# A box's fate, unless that is an axis to split. One that is READY has forms so good that they will do for all
# of its parts, which then cost a tenth as much.
GONE, DONE, READY = -1, -2, -3
_FINE = 0.04  # what such a form leaves in doubt, beside the range of its linear part over a finished box
_MOST_PARTS = 2048
_SLICE = 0.68  # of the resolution, which is what halving would leave on average
_MOST_SLICES = 24  # at once. More would make long, thin inner boxes
DEPTH = 64  # far more than so few parts need


class Yield(NamedTuple):
    """Room for results. `filled` counts the inner boxes and the boundary boxes."""

    inner: Floats
    boundary: Floats
    shares: Floats
    filled: Ints


class Space(NamedTuple):
    stack: Floats  # [DEPTH, axis, lo or hi]
    plans: Ints  # beside the stack: an axis, and into how many slices to cut it
    listed: Ints  # the open leaves of one box
    scores: Floats
    scratch: Floats


@kernel
def sort_out(
    leaves: Leaves,
    batch: Batch,
    scale: Floats,
    strict: bool,
    space: Space,
    found: Yield,
    fates: Ints,
    parts: Floats,
) -> None:
    """Peel each box once. If `strict`, the scale is a resolution, which would take so many `parts`."""
    for b in range(len(batch.boxes)):
        box, states, forms = batch.boxes[b], batch.states[b], batch.forms[b]
        fates[b] = GONE
        if batch.verdicts[b] == FALSE:
            continue
        listed = space.listed[: _list_open(states, space.listed)]
        if not _peel(leaves, box, listed, states, forms, space.stack[0], found):
            continue
        found.shares[b, 0], found.shares[b, 1] = share_inside(
            leaves, box, listed, states, forms, space.scratch
        )
        fate = _widest(box, scale) if strict else DONE
        parts[b] = (
            _parts(leaves, box, listed, states, forms, scale) if fate >= 0 and len(listed) <= 2 else INF
        )
        if parts[b] <= _MOST_PARTS:
            fate = READY
        elif fate >= 0 or not strict:
            # Poor forms, or many, may call for splitting an axis that is narrow enough already.
            poor = score(leaves, box, states, forms, scale, 1.0, space.scores) > 0.02 or len(listed) > 2
            floor, best = (2.0**-4 if poor else 1.0) if strict else 2.0**-50, 0.0
            for axis in range(len(box)):
                if space.scores[axis] > best and not box[axis, 1] - box[axis, 0] <= floor * scale[axis]:
                    fate, best = axis, space.scores[axis]
        fates[b] = fate


@kernel
def finish(leaves: Leaves, batch: Batch, first: int, resolution: Floats, space: Space, found: Yield) -> int:
    """Slice boxes down to the resolution with the forms that they have. Returns where room ran out."""
    stack, plans, filled = space.stack, space.plans, found.filled
    for b in range(first, len(batch.boxes)):
        if batch.verdicts[b] == FALSE:
            continue
        states, forms, before = batch.states[b], batch.forms[b], (filled[0], filled[1])
        listed, top = space.listed[: _list_open(states, space.listed)], 0
        copy_box(batch.boxes[b], stack[0])
        plans[0, 1] = 1
        while top >= 0:
            if filled[0] + len(resolution) >= len(found.inner) or filled[1] == len(found.boundary):
                filled[0], filled[1] = before
                return b
            # Take the next slice off the top of the stack, into the place where it stays if it is finished.
            box, source, axis, count = found.boundary[filled[1]], stack[top], plans[top, 0], plans[top, 1]
            copy_box(source, box)
            if count > 1:
                lo, hi = box[axis, 0], box[axis, 1]
                box[axis, 1] = source[axis, 0] = least(hi, lo + (hi - lo) / count)
            plans[top, 1] = count - 1
            top -= count == 1
            if not _peel(leaves, box, listed, states, forms, stack[top + 1], found):
                continue
            axis = _widest(box, resolution)
            if axis >= 0 and top + 2 < DEPTH:
                top += 1
                copy_box(box, stack[top])
                slices = (box[axis, 1] - box[axis, 0]) / (_SLICE * resolution[axis])
                plans[top, 0], plans[top, 1] = axis, int(slices) + 1 if slices < _MOST_SLICES else 2
            else:
                shares = found.shares[filled[1]]
                shares[0], shares[1] = share_inside(leaves, box, listed, states, forms, space.scratch)
                filled[1] += 1
    return len(batch.boxes)


@inlined
def _list_open(states: States, listed: Ints) -> int:
    count = 0
    for leaf in range(len(states)):
        listed[count] = leaf
        count += states[leaf] >= OPEN
    return count


@inlined
def _widest(box: Floats, resolution: Floats) -> int:
    """The axis that is furthest from the resolution, or DONE."""
    found, ratio = DONE, 1.0
    for axis in range(len(box)):
        width = box[axis, 1] - box[axis, 0]
        if width > ratio * resolution[axis] and divisible(box[axis, 0], box[axis, 1]):
            found, ratio = axis, width / resolution[axis]
    return found


@inlined
def _peel(
    leaves: Leaves, box: Floats, listed: Ints, states: States, forms: Floats, rest: Floats, found: Yield
) -> bool:
    """Narrow a box to its undecided part, with up to one inner box an axis. False if none is left."""
    doubts, doubted, reach = 0, 0, (0.0, 0.0)
    for leaf in listed:
        at, slopes, axes = line(leaves, leaf, forms)
        here = span(box, slopes, axes)
        if states[leaf] == NEEDED and not cut(box, slopes, axes, here, part(forms, at + MAY)):
            return False
        sides = int(not forms[at + MUST] <= here[0]) + int(not here[1] <= forms[at + MUST + 1])
        if sides:
            doubts, doubted, reach = doubts + sides, leaf, here
    if doubts > 1:
        return True
    if doubts:
        at, slopes, axes = line(leaves, doubted, forms)
        must = part(forms, at + MUST)
        copy_box(box, rest)
        failing = (must[1], INF) if must[0] <= reach[0] else (-INF, must[0])
        if cut(rest, slopes, axes, span(box, slopes, axes), failing):
            for axis in axes:
                side = int(rest[axis, 1] < box[axis, 1])
                # A sliver is not worth a box.
                if abs(box[axis, side] - rest[axis, side]) > 0.02 * (rest[axis, 1] - rest[axis, 0]):
                    slab = found.inner[found.filled[0]]
                    copy_box(box, slab)
                    slab[axis, 1 - side] = box[axis, side] = rest[axis, side]
                    found.filled[0] += 1
            return True
    copy_box(box, found.inner[found.filled[0]])
    found.filled[0] += 1
    return False


@internal
def _parts(
    leaves: Leaves, box: Floats, listed: Ints, states: States, forms: Floats, resolution: Floats
) -> float:
    """About how many finished boxes a plane through this one meets. Infinite unless the forms are fine."""
    for leaf in listed:
        at, slopes, axes = line(leaves, leaf, forms)
        smear = rounding = 0.0
        for k in range(len(slopes)):
            lo, hi = box[axes[k], 0], box[axes[k], 1]
            smear += abs(slopes[k]) * least(hi - lo, resolution[axes[k]])
            rounding += abs(slopes[k]) * most(-lo, hi) * (4 * EPS)
        may, must = part(forms, at + MAY), part(forms, at + MUST)
        doubt = most(must[0] - may[0] if must[0] > -INF else 0.0, may[1] - must[1] if must[1] < INF else 0.0)
        # On a face that a decimal limit leaves in doubt, all is rounding, and no form could be better.
        if states[leaf] != NEEDED or not (doubt + rounding < _FINE * smear or doubt + smear < 4 * rounding):
            return INF
    cells, faces = 1.0, 0.0
    for axis in range(len(box)):
        across = most(1.0, (box[axis, 1] - box[axis, 0]) / (_SLICE * resolution[axis]))
        cells, faces = cells * across, faces + 1 / across
    return cells * least(1.0, 0.6 * faces)

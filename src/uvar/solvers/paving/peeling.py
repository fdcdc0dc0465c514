"""Take from each box what its forms prove outside or inside, and decide what to do with the rest."""

from typing import NamedTuple

from uvar.compiled import Floats, Ints, inlined, internal, kernel
from uvar.interval.rounding import INF, least, most
from uvar.solvers.paving.examining import Batch
from uvar.solvers.paving.forms import (
    FALSE,
    MAY,
    MUST,
    NEEDED,
    OFFSET,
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
from uvar.solvers.paving.splitting import cut_point, divisible, score

# A box's fate, unless that is an axis to split. One that is READY has forms so good that they will do for all
# of its parts, which then cost a tenth as much.
GONE, DONE, READY = -1, -2, -3
_FINE = 0.04  # the offset of such a form, beside the range of its linear part over a finished box
_MOST_PARTS = 2048
DEPTH = 256


class Yield(NamedTuple):
    """Room for results. `filled` counts the inner boxes and the boundary boxes."""

    inner: Floats
    boundary: Floats
    shares: Floats
    filled: Ints


class Space(NamedTuple):
    stack: Floats  # [DEPTH, axis, lo or hi]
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
        parts[b] = _parts(leaves, box, listed, states, forms, scale) if fate >= 0 else INF
        if parts[b] <= _MOST_PARTS:
            fate = READY
        elif fate >= 0 or not strict:
            # Poor forms may call for splitting an axis that is narrow enough already.
            poor = score(leaves, box, states, forms, scale, 1.0, space.scores) > 0.1
            floor, best = (2.0**-5 if poor else 1.0) if strict else 2.0**-50, 0.0
            for axis in range(len(box)):
                if space.scores[axis] > best and not box[axis, 1] - box[axis, 0] <= floor * scale[axis]:
                    fate, best = axis, space.scores[axis]
        fates[b] = fate


@kernel
def finish(leaves: Leaves, batch: Batch, first: int, resolution: Floats, space: Space, found: Yield) -> int:
    """Split boxes down to the resolution with the forms that they have. Returns where room ran out."""
    stack, filled = space.stack, found.filled
    for b in range(first, len(batch.boxes)):
        if batch.verdicts[b] == FALSE:
            continue
        states, forms, before = batch.states[b], batch.forms[b], (filled[0], filled[1])
        listed, top = space.listed[: _list_open(states, space.listed)], 0
        copy_box(batch.boxes[b], stack[0])
        while top >= 0:
            box, spare = stack[top], stack[top + 1]
            if filled[0] + len(box) >= len(found.inner) or filled[1] == len(found.boundary):
                filled[0], filled[1] = before
                return b
            if not _peel(leaves, box, listed, states, forms, spare, found):
                top -= 1
                continue
            axis = _widest(box, resolution)
            if axis >= 0 and top + 2 < DEPTH:
                copy_box(box, spare)
                box[axis, 0] = spare[axis, 1] = cut_point(box[axis, 0], box[axis, 1])
                top += 1
            else:
                k = filled[1]
                copy_box(box, found.boundary[k])
                found.shares[k, 0], found.shares[k, 1] = share_inside(
                    leaves, box, listed, states, forms, space.scratch
                )
                filled[1], top = k + 1, top - 1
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
        here = (box[axis, 1] - box[axis, 0]) / resolution[axis]
        if here > ratio and divisible(box[axis, 0], box[axis, 1]):
            found, ratio = axis, here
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
        offset, smear = part(forms, at + OFFSET), 0.0
        for k in range(len(slopes)):
            smear += abs(slopes[k]) * least(box[axes[k], 1] - box[axes[k], 0], resolution[axes[k]])
        if states[leaf] != NEEDED or forms[at + MUST] == INF or not offset[1] - offset[0] <= _FINE * smear:
            return INF
    cells, faces = 1.0, 0.0
    for axis in range(len(box)):
        across = most(1.0, 1.4 * (box[axis, 1] - box[axis, 0]) / resolution[axis])
        cells, faces = cells * across, faces + 1 / across
    return cells * least(1.0, 0.6 * faces)

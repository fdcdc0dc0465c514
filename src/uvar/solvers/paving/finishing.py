"""Cut boxes down to the resolution with the forms that they have, until columns can take over."""

import numpy as np

from uvar.compiled import Floats, Ints, inlined, kernel
from uvar.interval.rounding import most
from uvar.solvers.paving.columns import FULL, UNFIT, build
from uvar.solvers.paving.examining import Batch
from uvar.solvers.paving.forms import FALSE, NEEDED, Leaves, copy_box, line
from uvar.solvers.paving.peeling import Space, Yield, list_open, peel
from uvar.solvers.paving.shares import share_inside
from uvar.solvers.paving.sorting import bulk, widest
from uvar.solvers.paving.splitting import vote


@kernel
def finish(
    leaves: Leaves, batch: Batch, first: int, resolution: Floats, grain: float, space: Space, found: Yield
) -> int:
    """Finish the boxes from the `first` on. Returns where room ran out."""
    stack, lists, filled = space.stack, space.lists, found.filled
    for b in range(first, len(batch.boxes)):
        states, forms, before = batch.states[b], batch.forms[b], (filled[0], filled[1])
        top, outcome = int(batch.verdicts[b] != FALSE), UNFIT
        copy_box(batch.boxes[b], stack[0])
        lists[0, -1] = list_open(states, lists[0])
        while top or outcome == FULL:
            room = min(len(found.inner) - filled[0] - len(resolution), len(found.boundary) - filled[1])
            if outcome == FULL or room < 1:
                filled[0], filled[1] = before
                return b
            top -= 1
            box, listed = stack[top], lists[top, : lists[top, -1]]
            count = peel(leaves, box, listed, states, forms, stack[top + 1 :], found)
            if not count:
                continue
            doubted, axis = listed[:count], widest(box, resolution)
            if bulk(box, resolution) > 1.5 * grain:
                axis = _favourite(leaves, box, doubted, forms, space.scores, axis)
            if axis < 0 or top + 4 > len(stack):
                copy_box(box, found.boundary[filled[1]])
                shares = found.shares[filled[1]]
                shares[0], shares[1] = share_inside(leaves, box, doubted, states, forms, space.scratch)
                filled[1] += 1
                continue
            if count == 1 and states[doubted[0]] == NEEDED:
                outcome = build(leaves, box, doubted, states, forms, resolution, grain, space, found)
                if outcome != UNFIT:
                    continue
            lo, hi = box[axis, 0], box[axis, 1]
            slices = most(2.0, np.ceil(1.01 * (hi - lo) / resolution[axis]))
            copy_box(box, stack[top + 1])
            box[axis, 0] = stack[top + 1, axis, 1] = lo + (hi - lo) * (np.floor(slices / 2) / slices)
            for k in range(count):
                lists[top + 1, k] = doubted[k]
            lists[top, -1] = lists[top + 1, -1] = count
            top += 2
    return len(batch.boxes)


@inlined
def _favourite(leaves: Leaves, box: Floats, doubted: Ints, forms: Floats, scores: Floats, axis: int) -> int:
    """The axis that the linear parts vote for, or the given one if none."""
    for k in range(len(box)):
        scores[k] = 0.0
    for leaf in doubted:
        _, slopes, axes = line(leaves, leaf, forms)
        vote(box, slopes, axes, 1.0, True, scores)
    best = 0.0
    for k in range(len(box)):
        if scores[k] > best:
            axis, best = k, scores[k]
    return axis

"""Take from a box what its forms prove outside or inside."""

from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats, Ints, inlined
from uvar.interval.rounding import INF, least, most
from uvar.solvers.paving.forms import MAY, MUST, NEEDED, OPEN, Leaves, States, copy_box, cut, line, part, span
from uvar.solvers.paving.shares import SCRATCH

_MOST_DOUBTS = 3  # with more, a slab that is clear of them all is too rare to look for
_DEPTH = 64  # far more than the parts of one box need


class Space(NamedTuple):
    """One thread's working space."""

    stack: Floats  # of boxes
    lists: Ints  # beside the stack: the leaves in doubt, and last their count
    scores: Floats
    scratch: Floats
    grid: Floats

    @staticmethod
    def sized(leaves: int, n: int) -> "Space":
        stack, lists = np.empty((_DEPTH, n, 2)), np.empty((_DEPTH, leaves + 1), np.int64)
        return Space(stack, lists, np.empty(n), np.empty(SCRATCH), np.empty((n, 4)))


class Yield(NamedTuple):
    """Room for results. `filled` counts the inner boxes and the boundary boxes."""

    inner: Floats
    boundary: Floats
    shares: Floats
    filled: Ints

    @staticmethod
    def sized(inner: int, boundary: int, n: int) -> "Yield":
        boxes = np.empty((inner + boundary, n, 2))
        return Yield(boxes[:inner], boxes[inner:], np.empty((boundary, 2)), np.zeros(2, np.int64))


@inlined
def list_open(states: States, listed: Ints) -> int:
    count = 0
    for leaf in range(len(states)):
        listed[count] = leaf
        count += states[leaf] >= OPEN
    return count


@inlined
def peel(
    leaves: Leaves, box: Floats, listed: Ints, states: States, forms: Floats, spare: Floats, found: Yield
) -> int:
    """Narrow a box to its undecided part, with up to one inner box an axis. `spare` is room for two boxes.

    Returns how many leaves are left in doubt, which it moves to the start of `listed`.
    """
    count = doubts = 0
    for leaf in listed:
        at, slopes, axes = line(leaves, leaf, forms)
        reach = span(box, slopes, axes)
        sides = int(not forms[at + MUST] <= reach[0]) + int(not reach[1] <= forms[at + MUST + 1])
        if sides:
            if states[leaf] == NEEDED and not cut(box, slopes, axes, reach, part(forms, at + MAY)):
                return 0
            listed[count], count, doubts = leaf, count + 1, doubts + sides
    if doubts > _MOST_DOUBTS:
        return count

    rest, failing = spare[0], spare[1]  # the rest is the hull of where any limit may fail
    suspects, count, doubts = listed[:count], 0, 0
    for leaf in suspects:
        at, slopes, axes = line(leaves, leaf, forms)
        reach, must = span(box, slopes, axes), part(forms, at + MUST)
        listed[count], before = leaf, doubts
        for side in range(2):
            if not (reach[1] <= must[1] if side else must[0] <= reach[0]):
                copy_box(box, failing)
                cut(failing, slopes, axes, reach, (must[1], INF) if side else (-INF, must[0]))
                for axis in range(len(box)):
                    rest[axis, 0] = least(rest[axis, 0] if doubts else INF, failing[axis, 0])
                    rest[axis, 1] = most(rest[axis, 1] if doubts else -INF, failing[axis, 1])
                doubts += 1
        count += doubts > before
    if not doubts:
        copy_box(box, found.inner[found.filled[0]])
        found.filled[0] += 1
    for axis in range(len(box) if doubts else 0):
        side = int(rest[axis, 1] < box[axis, 1])
        # A sliver is not worth a box.
        if abs(box[axis, side] - rest[axis, side]) > 0.05 * (rest[axis, 1] - rest[axis, 0]):
            slab = found.inner[found.filled[0]]
            copy_box(box, slab)
            slab[axis, 1 - side] = box[axis, side] = rest[axis, side]
            found.filled[0] += 1
    return count

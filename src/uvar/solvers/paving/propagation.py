"""Narrow one box of many variables along the graph of its leaves, without splitting it."""

from typing import NamedTuple

from uvar.compiled import Flags, Floats, Ints, call_at, internal, kernel
from uvar.interval.rounding import INF, centre, least, most
from uvar.solvers.paving.examining import Batch, Bench, Groups
from uvar.solvers.paving.forms import FALSE, NEEDED, OPEN, TRUE, Leaves, States

SLICES = 64
_SLICES_EACH = (1, 16, 6, 4)  # by the number of axes that are sliced


class Graph(NamedTuple):
    order: Ints  # of the groups, along the graph
    starts: Ints  # for each axis, into `users`
    users: Ints  # groups
    stale: Flags  # for each group
    examine: float  # that kernel's address. A call by name would compile the whole machine once more


@kernel
def propagate(
    leaves: Leaves,
    groups: Groups,
    bench: Bench,
    slices: Batch,
    graph: Graph,
    box: Floats,
    states: States,
    pins: Ints,
    budget: int,
) -> tuple[bool, int]:
    """Sweep to and fro until little changes. Then fix each of `pins` at its middle, and do so again.

    Returns whether any of the box is left, and the work done. An empty one stays as it last was.
    """
    order, stale, work = graph.order, graph.stale, 0
    for turn in range(len(pins) + 1):
        if turn:
            axis = pins[turn - 1]
            box[axis, 0] = box[axis, 1] = centre((box[axis, 0], box[axis, 1]))
            _disturb(graph, axis)
        busy = True
        while busy and work < budget:
            busy, work = False, work + 2 * len(order)
            for place in range(2 * len(order)):
                g = order[min(place, 2 * len(order) - 1 - place)]
                if stale[g]:
                    stale[g], busy = False, True
                    done = _revise(
                        leaves, groups, bench, slices, graph, g, box, states, 1e-2 if turn else 1e-7
                    )
                    if done < 0:
                        return False, work
                    work += done
    return True, work


@internal
def _disturb(graph: Graph, axis: int) -> None:
    for k in range(graph.starts[axis], graph.starts[axis + 1]):
        graph.stale[graph.users[k]] = True


@internal
def _revise(
    leaves: Leaves,
    groups: Groups,
    bench: Bench,
    slices: Batch,
    graph: Graph,
    g: int,
    box: Floats,
    states: States,
    notable: float,
) -> int:
    """Narrow slices of the box by one group, and keep their hull. Returns the work, or -1 if none is left."""
    first, size = groups.table[g, 1], groups.templates[groups.table[g, 0], 3]
    start, width = leaves.places[first, 1], leaves.places[first, 2]
    axes, curved, sliced = leaves.axes[start : start + width], leaves.curved[start:], 0
    for k in range(width):
        sliced += curved[k] and 0 < box[axes[k], 1] - box[axes[k], 0] < INF
    each, count = _SLICES_EACH[min(sliced, 3)], 1
    for _ in range(min(sliced, 3)):
        count *= each
    for b in range(count):
        slices.verdicts[b], digits, stride = OPEN, b, 1
        for leaf in range(first, first + size):
            slices.states[b, leaf] = NEEDED if states[leaf] == NEEDED else TRUE
        for k in range(width):
            lo, hi = box[axes[k], 0], box[axes[k], 1]
            if curved[k] and 0 < hi - lo < INF and stride < count:
                lo, hi = _edge(lo, hi, digits % each, each), _edge(lo, hi, digits % each + 1, each)
                digits, stride = digits // each, stride * each
            slices.boxes[b, axes[k], 0], slices.boxes[b, axes[k], 1] = lo, hi
    work: int = call_at(graph.examine, (leaves, groups, bench, slices, g, g + 1, count, True), count)
    for axis in axes:
        lo, hi = INF, -INF
        for b in range(count):
            if slices.verdicts[b] != FALSE:
                lo, hi = least(lo, slices.boxes[b, axis, 0]), most(hi, slices.boxes[b, axis, 1])
        if lo > hi:
            return -1
        step = notable * (hi - lo if hi - lo < INF else least(abs(lo), abs(hi)))
        if lo - box[axis, 0] > step or box[axis, 1] - hi > step:
            _disturb(graph, axis)
        box[axis, 0], box[axis, 1] = lo, hi
    return work


@internal
def _edge(lo: float, hi: float, k: int, count: int) -> float:
    """Slices are thinnest at the ends, where a monotonic formula takes its extremes."""
    return hi if k == count else least(hi, lo + (hi - lo) * (k**3 / (k**3 + (count - k) ** 3)))

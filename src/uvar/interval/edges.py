"""A map's edges in one flat table, and a search of them that needs no stack.

The table is a header, then a complete binary tree of boxes, then the edge in each leaf. Node k has the
children 2k and 2k + 1. Spare leaves are NaN. The map's inside is to the left of each edge.

A true vertex may be as far as the `BLUR` from the one in the table. That moves each point of an edge no
further, and rounding does the like. So the rules work in plain floating point, on a box that is wider by
a `margin`.
"""

import math

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import EPS, TINY, Interval, centre, least, most

LEAVES, BLUR, HEADER = range(3)
NODE_SIZE = 6  # x from and to, y from and to, then the axis and the value that part its children
EDGE_SIZE = 9  # start, end, outward normal, and these three:
NORMAL, DOUBT, NEXT = 6, 7, 8  # the normal's angle, how far off that may be, and the next leaf in the ring
FAR = 1e120  # the rules say nothing of a box that reaches further, so they cannot overflow

Pair = tuple[float, float]
Edge = tuple[float, ...]


@inlined
def box_at(table: Floats, node: int) -> tuple[Interval, Interval]:
    at = HEADER + NODE_SIZE * node
    return (table[at], table[at + 1]), (table[at + 2], table[at + 3])


@inlined
def edge_at(table: Floats, leaf: int) -> Edge:
    leaves = int(table[LEAVES])
    e = table[HEADER + NODE_SIZE * 2 * leaves + EDGE_SIZE * (leaf - leaves) :]
    return e[0], e[1], e[2], e[3], e[4], e[5], e[6], e[7], e[8]


@inlined
def _nearer(table: Floats, node: int, x: float, y: float) -> int:
    at = HEADER + NODE_SIZE * node
    return 2 * node + int((y if table[at + 4] else x) > table[at + 5])


@inlined
def after(table: Floats, node: int, enter: bool, top: int, x: float, y: float) -> int:
    """The next node under `top`, or 0. Of two children, the one on the side of (x, y) comes first."""
    if enter and node < table[LEAVES]:
        return _nearer(table, node, x, y)
    while node != top and node != _nearer(table, node >> 1, x, y):
        node >>= 1
    return 0 if node == top else node ^ 1


@internal
def widened(table: Floats, x: Interval, y: Interval) -> tuple[float, float, float, float, float]:
    """A box's centre, its half widths with the margin in them, and the margin."""
    cx, cy, (xs, ys) = centre(x), centre(y), box_at(table, 1)
    rx, ry = most(x[1] - cx, cx - x[0]), most(y[1] - cy, cy - y[0])
    extent = rx + ry + most(xs[1] - cx, cx - xs[0]) + most(ys[1] - cy, cy - ys[0])
    margin = 2 * table[BLUR] + 64 * EPS * extent + TINY
    return cx, cy, rx + margin, ry + margin, margin


@inlined
def clipped(share: Pair, first: float, last: float) -> Pair:
    """The part of a stretch of an edge where a linear function is at most 0. It is reversed if empty."""
    if first > 0:
        return (1.0, 0.0) if last > 0 else (most(share[0], first / (first - last)), share[1])
    return (share[0], least(share[1], first / (first - last))) if last > 0 else share


@inlined
def ordered(a: float, b: float) -> Interval:
    return least(a, b), most(a, b)


@internal
def is_inside(table: Floats, x: float, y: float) -> bool:
    """By counting the edges to the right. Within the margin of an edge, the answer may be either."""
    node, odd = 1, False
    while node:
        xs, ys = box_at(table, node)
        enter = ys[0] <= y < ys[1] and x <= xs[1]
        if enter and node >= table[LEAVES]:
            e = edge_at(table, node)
            odd ^= (y - e[1]) / (e[3] - e[1]) * (e[2] - e[0]) > x - e[0]
        node = after(table, node, enter, 1, -math.inf, -math.inf)
    return odd

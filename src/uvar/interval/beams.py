"""A beam: all the rays from a box whose directions lie in a narrow range. Which edges can they reach?"""

import math
from typing import NamedTuple

from uvar.compiled import Floats, inlined, internal
from uvar.interval.arithmetic import factor
from uvar.interval.edges import LEAVES, NEXT, Edge, Pair, after, box_at, clipped, edge_at, ordered, widened
from uvar.interval.rounding import EMPTY, INF, Interval, is_empty, least, most

_MOST_TOUCHED = 64  # a box that is crossed by more edges is not worth the work


class Beam(NamedTuple):
    """Points count from the box's centre. Each of the last three is a direction and the box's reach."""

    x: float
    y: float
    rx: float
    ry: float
    margin: float
    narrowness: float  # the cosine of half its angle
    ahead: tuple[float, float, float]
    left: tuple[float, float, float]  # at a right angle to the leftmost ray, and pointing out
    right: tuple[float, float, float]


class Portion(NamedTuple):
    """The part of an edge that lies in a beam."""

    share: Pair  # of the edge, from and to
    xs: Pair
    ys: Pair
    distance: Interval  # at which a ray may cross it
    cosine: Interval  # between such a ray and the edge's outward normal
    is_ahead: bool  # no ray's line crosses it behind the ray's start


@internal
def beam_of(table: Floats, x: Interval, y: Interval, angle: Interval) -> Beam:
    cx, cy, rx, ry, margin = widened(table, x, y)
    a, b, c, d = math.cos(angle[0]), math.sin(angle[0]), math.cos(angle[1]), math.sin(angle[1])
    length = math.sqrt((a + c) ** 2 + (b + d) ** 2)
    u, v = (a + c) / length, (b + d) / length
    left, right = (-d, c, abs(d) * rx + abs(c) * ry), (b, -a, abs(b) * rx + abs(a) * ry)
    return Beam(cx, cy, rx, ry, margin, length / 2, (u, v, abs(u) * rx + abs(v) * ry), left, right)


@inlined
def _along(way: tuple[float, float, float], xs: Pair, ys: Pair) -> Pair:
    return way[0] * xs[0] + way[1] * ys[0], way[0] * xs[1] + way[1] * ys[1]


@inlined
def _over(way: tuple[float, float, float], xs: Interval, ys: Interval) -> Interval:
    a, b = ordered(way[0] * xs[0], way[0] * xs[1]), ordered(way[1] * ys[0], way[1] * ys[1])
    return a[0] + b[0], a[1] + b[1]


@inlined
def _stretch(beam: Beam, distance: Interval) -> Interval:
    """How far ahead of the centre a ray of such a length ends."""
    return distance[0] * beam.narrowness - beam.ahead[2], distance[1] + beam.ahead[2]


@inlined
def may_reach(table: Floats, beam: Beam, node: int, distance: Interval) -> bool:
    xs, ys = box_at(table, node)
    xs, ys = (xs[0] - beam.x, xs[1] - beam.x), (ys[0] - beam.y, ys[1] - beam.y)
    ahead, (near, far) = _over(beam.ahead, xs, ys), _stretch(beam, distance)
    is_between = (_over(beam.left, xs, ys)[0] <= beam.left[2]) & (
        _over(beam.right, xs, ys)[0] <= beam.right[2]
    )
    return is_between & (ahead[0] <= far) & (ahead[1] >= near)


@internal
def portion_of(e: Edge, beam: Beam, distance: Interval) -> Portion:
    """The part that a ray of some length may end on. It reaches a margin beyond the beam's sides."""
    xs, ys, share = (e[0] - beam.x, e[2] - beam.x), (e[1] - beam.y, e[3] - beam.y), (0.0, 1.0)
    for way in (beam.left, beam.right):
        out, limit = _along(way, xs, ys), way[2] + beam.margin
        share = clipped(share, out[0] - limit, out[1] - limit)
    ahead, (near, far) = _along(beam.ahead, xs, ys), _stretch(beam, distance)
    share = clipped(clipped(share, near - ahead[0], near - ahead[1]), ahead[0] - far, ahead[1] - far)
    if share[0] > share[1]:
        return Portion(share, xs, ys, EMPTY, EMPTY, False)
    xs = xs[0] + share[0] * (xs[1] - xs[0]), xs[0] + share[1] * (xs[1] - xs[0])
    ys = ys[0] + share[0] * (ys[1] - ys[0]), ys[0] + share[1] * (ys[1] - ys[0])

    # The distance times the cosine is the gap between the start and the edge's line.
    nx, ny, left, right = e[4], e[5], beam.left, beam.right
    cosine = ordered(nx * left[1] - ny * left[0], ny * right[0] - nx * right[1])
    if (nx * left[0] + ny * left[1]) * (nx * right[0] + ny * right[1]) >= 0:  # the normal is in the beam
        cosine = (cosine[0], 1.0) if cosine[0] > 0 else (-1.0, cosine[1])
    middle, reach = nx * xs[0] + ny * ys[0], abs(nx) * beam.rx + abs(ny) * beam.ry
    gap, ahead = (middle - reach, middle + reach), _along(beam.ahead, xs, ys)
    near = least(ahead[0], ahead[1]) - beam.ahead[2]
    far = least((most(ahead[0], ahead[1]) + beam.ahead[2]) / beam.narrowness, distance[1])
    is_ahead = near > 0 or (gap[0] > 0 and cosine[0] > 0) or (gap[1] < 0 and cosine[1] < 0)
    found = factor(gap, (most(near, distance[0]), far), cosine)
    return Portion(share, xs, ys, found, cosine, is_ahead)


@inlined
def _side(beam: Beam, part: Portion, end: int) -> int:
    """1 if an end is to the left of every ray, -1 if to the right, and otherwise 0."""
    left, right = _along(beam.left, part.xs, part.ys)[end], _along(beam.right, part.xs, part.ys)[end]
    a, b = beam.left[2], beam.right[2]
    return int((left > a) & (right < -b)) - int((left < -a) & (right > b))


@internal
def _barrier(table: Floats, beam: Beam, leaf: int, part: Portion, limit: float) -> float:
    """If the edges from this one on run right across the beam, every ray stops by their far end."""
    side, far = _side(beam, part, 0), 0.0
    for _ in range(int(table[LEAVES]) if side else 0):
        far = most(part.distance[1], far)
        if not part.is_ahead or far >= limit or _side(beam, part, 1) == side:
            break
        if _side(beam, part, 1) == -side:
            return far
        is_joined, leaf = part.share[1] == 1, int(edge_at(table, leaf)[NEXT])
        part = portion_of(edge_at(table, leaf), beam, (0.0, INF))
        if not (is_joined and part.share[0] == 0):
            break
    return limit


@internal
def scout(table: Floats, beam: Beam) -> tuple[float, int, bool]:
    """A distance that no ray exceeds, the node above all the edges within it, and whether the box is clear.

    The node is 0 if there are no such edges, and -1 if they are too many.
    """
    node, limit, top, touched = 1, INF, 0, 0
    while node:
        enter = may_reach(table, beam, node, (0.0, limit))
        if enter and node >= table[LEAVES]:
            part = portion_of(edge_at(table, node), beam, (0.0, INF))
            if not is_empty(part.distance) and part.distance[0] <= limit:
                limit, touched = _barrier(table, beam, node, part, limit), touched + (part.distance[0] <= 0)
                if touched > _MOST_TOUCHED:
                    return INF, -1, False
                other, top = node, top or node
                while other != top:
                    other, top = (other >> 1, top) if other > top else (other, top >> 1)
        node = after(table, node, enter, 1, beam.x, beam.y)
    return limit, top, touched == 0

"""The rules for the distance along a ray to a map's first edge. With none, it is beyond all doubles."""

import math

import numpy as np

from uvar.compiled import Floats, inlined, internal, kernel
from uvar.interval.arithmetic import add, factor, mul, sub
from uvar.interval.beams import Beam, Portion, beam_of, may_reach, portion_of, scout
from uvar.interval.bearings import bearing_back
from uvar.interval.circular import CIRCLE, PI, cos, cos_back, meet_angle
from uvar.interval.edges import (
    BLUR,
    DOUBT,
    FAR,
    LEAVES,
    NORMAL,
    Edge,
    after,
    box_at,
    edge_at,
    is_inside,
    ordered,
)
from uvar.interval.rounding import (
    EMPTY,
    ENTIRE,
    INF,
    MAX,
    NONNEGATIVE,
    Interval,
    centre,
    hull,
    is_empty,
    least,
    magnitude,
    meet,
    middle,
    most,
)

BACK, RAY, FACING, ONE_WALL, SLANT, DEPTH = range(6)
_WIDEST = 0.5  # radians in one beam
Pose = tuple[Interval, Interval, Interval]
_NONE = (EMPTY, EMPTY, EMPTY)


@inlined
def _ends(beam: Beam, part: Portion) -> tuple[Interval, Interval]:
    """A box round a portion."""
    margin = -beam.margin, beam.margin
    xs, ys = add(ordered(part.xs[0], part.xs[1]), margin), add(ordered(part.ys[0], part.ys[1]), margin)
    return add(xs, (beam.x, beam.x)), add(ys, (beam.y, beam.y))


@internal
def _ending_on(e: Edge, beam: Beam, part: Portion, pose: Pose) -> Pose:
    """The poses whose ray ends on a portion."""
    (x, y, angle), (xs, ys), t = pose, _ends(beam, part), part.distance
    dy, dx, angle = bearing_back(sub(ys, y), sub(xs, x), angle)
    x = meet(x, sub(xs, meet(dx, mul(t, cos(angle)))))
    y = meet(y, sub(ys, meet(dy, mul(t, cos(sub(angle, (PI[0] / 2, PI[1] / 2)))))))
    # Along the edge's normal, the start plus the ray is the edge.
    cx, cy, nx, ny = (beam.x, beam.x), (beam.y, beam.y), (e[4], e[4]), (e[5], e[5])
    base = e[4] * part.xs[0] + e[5] * part.ys[0]
    depth, u, v = (base - beam.margin, base + beam.margin), sub(x, cx), sub(y, cy)
    cosine = factor(sub(depth, add(mul(nx, u), mul(ny, v))), part.cosine, t)
    if cosine != part.cosine:
        normal = e[NORMAL], e[NORMAL]
        angle = meet(angle, add(normal, cos_back(add(cosine, (-1e-14, 1e-14)), sub(angle, normal))))
    start = sub(depth, mul(t, cosine))
    x = meet(x, add(cx, factor(sub(start, mul(ny, v)), u, nx)))
    y = meet(y, add(cy, factor(sub(start, mul(nx, u)), v, ny)))
    return _NONE if is_empty(x) or is_empty(y) or is_empty(angle) else (x, y, angle)


@inlined
def _facing(e: Edge, way: float) -> Interval:
    """An edge's normal, on the side that is nearer to a direction."""
    turns = np.rint((way - e[NORMAL]) / math.pi)
    return add((e[NORMAL] - e[DOUBT], e[NORMAL] + e[DOUBT]), mul((turns, turns), PI))


@inlined
def _depth(beam: Beam, part: Portion, way: float) -> Interval:
    """How far a portion lies in a direction."""
    c, s = math.cos(way), math.sin(way)
    ends = ordered(c * part.xs[0] + s * part.ys[0], c * part.xs[1] + s * part.ys[1])
    base, slack = c * beam.x + s * beam.y, beam.margin + 2e-15 * (abs(beam.x) + abs(beam.y))
    return add((base, base), add(ends, (-slack, slack)))


@internal
def _scan(task: int, table: Floats, pose: Pose, z: Interval, way: float) -> tuple[Pose, bool]:
    """A hull over the edges that may be the first, at a distance in `z`, and whether a ray may meet none.

    For `BACK` the hull is of poses. Otherwise it is of the distance or else the facing, of the leaf, and of
    the depth in a direction. If that is NaN, it is each edge's own facing.
    """
    x, y, angle = pose
    everything = pose if task == BACK else (NONNEGATIVE if task == RAY else ENTIRE, ENTIRE, ENTIRE)
    if not magnitude(x) + magnitude(y) < FAR:
        return everything, True
    whole = angle if angle[1] - angle[0] < 7 and magnitude(angle) < 1e9 else CIRCLE
    count, found, may_miss = int((whole[1] - whole[0]) / _WIDEST) + 1, _NONE, False
    piece, side = (whole[0], whole[0]), 0  # the side is 1 inside and -1 outside, once that is known
    for k in range(1, count + 1):
        piece = piece[1], whole[1] if k == count else whole[0] + (whole[1] - whole[0]) * (k / count)
        beam = beam_of(table, x, y, piece)
        limit, top, is_clear = scout(table, beam)
        if top < 0:
            return everything, True
        if is_clear and not side and (top < table[LEAVES] or limit == INF):
            side = 1 if is_inside(table, beam.x, beam.y) else -1
        if limit == INF and side < 1 and z[1] >= MAX:
            may_miss = True
            if task == BACK:
                found = x, y, hull(found[2], piece)
        distance = meet(z, (0.0, limit))
        node = 0 if is_empty(distance) else top
        while node:
            enter = may_reach(table, beam, node, distance)
            if enter and node >= table[LEAVES]:
                e = edge_at(table, node)
                part = portion_of(e, beam, distance)
                # From inside, the first edge is one by which the ray leaves.
                if not is_empty(part.distance) and part.cosine[int(side > 0)] * side >= -e[DOUBT]:
                    if task == BACK:
                        a, b, c = _ending_on(e, beam, part, (x, y, piece))
                    else:
                        a = part.distance if task == RAY else _facing(e, centre(angle))
                        b = float(node), float(node)
                        c = (
                            _depth(beam, part, centre(a) if math.isnan(way) else way)
                            if task == DEPTH
                            else EMPTY
                        )
                    found = hull(found[0], a), hull(found[1], b), hull(found[2], c)
                    if task == BACK and found[0] == x and found[1] == y and meet(found[2], piece) == piece:
                        break
            node = after(table, node, enter, top, beam.x, beam.y)
    if task == BACK and whole != angle:
        return (found[0], found[1], meet_angle(angle, found[2])), may_miss
    return found, may_miss


@kernel
def over_boxes(task: int, table: Floats, given: tuple[Interval, ...]) -> Pose:
    x, y, angle, z = given
    z = meet(z, NONNEGATIVE) if task == BACK or task >= SLANT else NONNEGATIVE
    if task == BACK:
        (xs, ys), reach = box_at(table, 1), add((-z[1], z[1]), (-table[BLUR], table[BLUR]))
        x, y = (meet(x, add(xs, reach)), meet(y, add(ys, reach))) if z[1] < FAR else (x, y)
    if is_empty(x) or is_empty(y) or is_empty(angle) or is_empty(z):
        return _NONE
    found, may_miss = _scan(task, table, (x, y, angle), z, math.nan)
    value, is_single = found[0], found[1][0] == found[1][1]
    if task == BACK:
        return _NONE if is_empty(value) or is_empty(found[2]) else found
    facing = angle if is_empty(value) else value
    if task == RAY:
        value = hull(value, (MAX, INF)) if may_miss else value
    elif task == ONE_WALL:
        value = (1.0 if is_single and not may_miss else 0.0), 1.0
    elif task != DEPTH:
        value = facing if task == FACING else middle(facing)
    elif may_miss or is_single:
        value = ENTIRE if may_miss else found[2]
    else:
        value = _scan(DEPTH, table, (x, y, angle), z, centre(facing))[0][2]
    return value, EMPTY, EMPTY


@kernel
def at_point(task: int, table: Floats, x: float, y: float, angle: float) -> float:
    if not abs(x) + abs(y) + abs(angle) < INF:
        return math.nan
    c, s, node, best, normal = math.cos(angle), math.sin(angle), 1, INF, angle
    while node:
        xs, ys = box_at(table, node)
        xs, ys = (xs[0] - x, xs[1] - x), (ys[0] - y, ys[1] - y)
        a, b = ordered(c * ys[0], c * ys[1]), ordered(s * xs[0], s * xs[1])
        p, q = ordered(c * xs[0], c * xs[1]), ordered(s * ys[0], s * ys[1])
        enter = (a[0] <= b[1]) & (b[0] <= a[1]) & (p[0] + q[0] <= best) & (p[1] + q[1] >= 0)
        if enter and node >= table[LEAVES]:
            e = edge_at(table, node)
            xs, ys = (e[0] - x, e[2] - x), (e[1] - y, e[3] - y)
            # Two edges agree on the side of their shared vertex, so no ray slips between them.
            a = c * ys[0] - s * xs[0], c * ys[1] - s * xs[1]
            p = c * xs[0] + s * ys[0], c * xs[1] + s * ys[1]
            if least(a[0], a[1]) <= 0 <= most(a[0], a[1]):
                along = most(least(p[0], p[1]), least(most(p[0], p[1]), 0.0))
                t = along if a[0] == a[1] else p[0] + a[0] / (a[0] - a[1]) * (p[1] - p[0])
                if 0 <= t < best:
                    best, normal = t, e[NORMAL]
        node = after(table, node, enter, 1, x, y)
    return best if task == RAY else normal

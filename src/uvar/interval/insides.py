"""The rules for a point's overstep: its distance from a map's edges, which is negative inside."""

import math

from uvar.compiled import Floats, inlined, internal, kernel
from uvar.interval.arithmetic import add
from uvar.interval.edges import (
    BLUR,
    DOUBT,
    FAR,
    LEAVES,
    NORMAL,
    Edge,
    after,
    box_at,
    clipped,
    edge_at,
    is_inside,
    ordered,
    widened,
)
from uvar.interval.rounding import (
    EMPTY,
    ENTIRE,
    INF,
    Interval,
    hull,
    is_empty,
    least,
    magnitude,
    meet,
    most,
)

BACK, OVERSTEP, OUTWARD, INSIDE_X, INSIDE_Y, IS_INSIDE = range(6)


@inlined
def _offset(e: Edge, x: float, y: float) -> tuple[float, float]:
    """From an edge's nearest point to (x, y)."""
    dx, dy = x - e[0], y - e[1]
    along = least(most(dy * e[4] - dx * e[5], 0.0), (e[3] - e[1]) * e[4] - (e[2] - e[0]) * e[5])
    return dx + along * e[5], dy - along * e[4]


@internal
def _nearest(table: Floats, x: float, y: float, skipped: int) -> tuple[float, int]:
    """The distance to the nearest edge but one leaf's, and that edge's leaf."""
    node, best, leaf = 1, INF, int(table[LEAVES])
    while node:
        xs, ys = box_at(table, node)
        dx, dy = most(0.0, most(xs[0] - x, x - xs[1])), most(0.0, most(ys[0] - y, y - ys[1]))
        enter = dx * dx + dy * dy < best
        if enter and node >= table[LEAVES] and node != skipped:
            dx, dy = _offset(edge_at(table, node), x, y)
            if dx * dx + dy * dy < best:
                best, leaf = dx * dx + dy * dy, node
        node = after(table, node, enter, 1, x, y)
    return math.sqrt(best), leaf


@internal
def _crossed(table: Floats, x: Interval, y: Interval) -> tuple[Interval, Interval]:
    """The hull of the edges within a box."""
    cx, cy, rx, ry, margin = widened(table, x, y)
    node, us, vs = 1, EMPTY, EMPTY
    while node:
        xs, ys = box_at(table, node)
        u, v = meet((xs[0] - cx, xs[1] - cx), (-rx, rx)), meet((ys[0] - cy, ys[1] - cy), (-ry, ry))
        enter = not (is_empty(u) or is_empty(v) or (hull(us, u) == us and hull(vs, v) == vs))
        if enter and node >= table[LEAVES]:
            e = edge_at(table, node)
            u, v = (e[0] - cx, e[2] - cx), (e[1] - cy, e[3] - cy)
            s = clipped(clipped((0.0, 1.0), u[0] - rx, u[1] - rx), -u[0] - rx, -u[1] - rx)
            s = clipped(clipped(s, v[0] - ry, v[1] - ry), -v[0] - ry, -v[1] - ry)
            if s[0] <= s[1]:
                us = hull(us, ordered(u[0] + s[0] * (u[1] - u[0]), u[0] + s[1] * (u[1] - u[0])))
                vs = hull(vs, ordered(v[0] + s[0] * (v[1] - v[0]), v[0] + s[1] * (v[1] - v[0])))
        node = after(table, node, enter, 1, cx, cy)
    return add((cx, cx), add(us, (-margin, margin))), add((cy, cy), add(vs, (-margin, margin)))


@internal
def _part(table: Floats, x: Interval, y: Interval, inside: bool, reach: float) -> tuple[Interval, Interval]:
    """The hull of a box's points that are within some reach of the inside, or else of the outside."""
    slack, (xs, ys) = (-reach, reach), box_at(table, 1)
    u, v = add(x, slack), add(y, slack)
    if inside:
        blur = -table[BLUR], table[BLUR]
        u, v = meet(u, add(xs, blur)), meet(v, add(ys, blur))
    if is_empty(u) or is_empty(v):
        return EMPTY, EMPTY
    if not magnitude(u) + magnitude(v) < FAR:
        return x, y
    xs, ys = _crossed(table, u, v)
    if is_empty(xs):
        return (x, y) if is_inside(table, u[0], v[0]) == inside else (EMPTY, EMPTY)
    for a in u:
        for b in v:
            if (hull(xs, (a, a)) != xs or hull(ys, (b, b)) != ys) and is_inside(table, a, b) == inside:
                xs, ys = hull(xs, (a, a)), hull(ys, (b, b))
    return meet(x, add(xs, slack)), meet(y, add(ys, slack))


@internal
def _over_box(table: Floats, x: Interval, y: Interval, task: int) -> Interval:
    """The overstep, which changes no faster than the point moves, or the direction in which it rises."""
    if not magnitude(x) + magnitude(y) < FAR:
        return ENTIRE
    cx, cy, rx, ry, margin = widened(table, x, y)
    (distance, leaf), radius = _nearest(table, cx, cy, 0), math.sqrt(rx * rx + ry * ry) + margin
    if task == OUTWARD:
        e = edge_at(table, leaf)
        doubt = e[DOUBT] if _nearest(table, cx, cy, leaf)[0] > distance + 2 * radius else 4.0
        return e[NORMAL] - doubt, e[NORMAL] + doubt
    lo, hi = distance - radius, distance + radius
    if lo <= 0 and is_empty(_crossed(table, x, y)[0]):
        lo = margin / 16
    return (-hi, -lo) if is_inside(table, cx, cy) else (lo, hi)


@kernel
def over_boxes(task: int, table: Floats, given: tuple[Interval, ...]) -> tuple[Interval, Interval, Interval]:
    x, y, _, z = given
    if is_empty(x) or is_empty(y) or (task == BACK and is_empty(z)):
        return EMPTY, EMPTY, EMPTY
    if task == OVERSTEP or task == OUTWARD:
        return _over_box(table, x, y, task), EMPTY, EMPTY
    if task != BACK:
        z = -INF, 0.0
    if z[1] < FAR:
        x, y = _part(table, x, y, True, most(z[1], 0.0))
    if z[0] > -FAR:
        x, y = _part(table, x, y, False, most(-z[0], 0.0))
    return (y if task == INSIDE_Y else x), y, EMPTY


@kernel
def at_point(task: int, table: Floats, x: float, y: float, _: float) -> float:
    if not abs(x) + abs(y) < FAR:
        return 0.0 if task != OVERSTEP else abs(x) + abs(y)
    sign = -1.0 if is_inside(table, x, y) else 1.0
    if task == IS_INSIDE:
        return 1.0 if sign < 0 else 0.0
    distance, leaf = _nearest(table, x, y, 0)
    if task == OVERSTEP:
        return sign * distance
    e = edge_at(table, leaf)
    dx, dy = _offset(e, x, y)
    is_beside = abs(dy * e[4] - dx * e[5]) <= widened(table, (x, x), (y, y))[4]
    return float(e[NORMAL]) if is_beside else math.atan2(sign * dy, sign * dx)

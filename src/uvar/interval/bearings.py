"""Interval rules for atan2. The origin has the angle 0, as in NumPy, and the negative x axis has pi."""

import math

from uvar.compiled import inlined, internal
from uvar.interval.arithmetic import add, factor, hypot, mul, neg
from uvar.interval.circular import CIRCLE, PI, TURN, meet_angle, sin_cos, sin_cos_at
from uvar.interval.rounding import EMPTY, ENTIRE, INF, Interval, holds, hull, is_empty, loose, meet


@internal
def atan2(y: Interval, x: Interval) -> Interval:
    if is_empty(y) or is_empty(x):
        return EMPTY
    # Adding 0.0 turns -0.0, whose angles differ, into 0.0.
    bottom, top, left, right = y[0] + 0.0, y[1] + 0.0, x[0] + 0.0, x[1] + 0.0
    if bottom >= 0:
        lo = math.atan2(bottom if right >= 0 else top, right)
        hi = math.atan2(bottom if left < 0 else top, left)
    elif top < 0:
        lo = math.atan2(top if left < 0 else bottom, left)
        hi = math.atan2(top if right >= 0 else bottom, right)
    elif left >= 0:
        lo, hi = math.atan2(bottom, left), math.atan2(top, left)
    else:
        return CIRCLE
    return meet(loose(lo, hi), CIRCLE)


@inlined
def _turning_left(angle: float, y: Interval, x: Interval) -> tuple[Interval, Interval]:
    """Keep the half plane to the left of a ray: y cos(angle) >= x sin(angle)."""
    s, c = sin_cos_at(angle)
    y = factor((mul(x, s)[0], INF), y, c)
    return (y, factor((-INF, mul(y, c)[1]), x, s)) if not is_empty(y) else (EMPTY, EMPTY)


@internal
def _between_edges(z: Interval, seen: Interval, y: Interval, x: Interval) -> tuple[Interval, Interval]:
    """Cut a box along each edge of the wedge `z` that lies inside `seen`. `z` is under half a turn."""
    for side in (1.0, -1.0):
        edge, limit = (z[0], seen[0]) if side > 0 else (-z[1], -seen[1])
        if edge > limit and not (is_empty(y) or is_empty(x)):
            y, x = _turning_left(edge, y, x)
        y = neg(y)  # in the mirror, the second edge is like the first
    return (EMPTY, EMPTY) if is_empty(y) or is_empty(x) or is_empty(z) else (y, x)


@inlined
def _within_wedge(z: Interval, y: Interval, x: Interval) -> tuple[Interval, Interval]:
    """The part of a box that lies in a wedge of less than half a turn."""
    radius, (s, c) = hypot(y, x), sin_cos(z)
    return _between_edges(z, ENTIRE, meet(y, mul(radius, s)), meet(x, mul(radius, c)))


@internal
def _within_sector(z: Interval, y: Interval, x: Interval) -> tuple[Interval, Interval]:
    """The part of a box whose angles lie in `z`, modulo 2 pi."""
    if is_empty(z):
        return EMPTY, EMPTY
    width = z[1] - z[0]
    if width >= TURN[0]:
        return y, x
    pieces = 1 + int(width / 2.2)
    new_y, new_x, start = EMPTY, EMPTY, z[0]
    for k in range(1, pieces + 1):
        stop = z[1] if k == pieces else z[0] + width * k / pieces
        if stop - start > 3:  # only where the angles are too large to have digits to spare
            return y, x
        part_y, part_x = _within_wedge((start, stop), y, x)
        new_y, new_x, start = hull(new_y, part_y), hull(new_x, part_x), stop
    return new_y, new_x


@inlined
def atan2_back(z: Interval, y: Interval, x: Interval) -> tuple[Interval, Interval]:
    return _within_sector(meet(z, CIRCLE), y, x)


@internal
def bearing_back(y: Interval, x: Interval, angle: Interval) -> tuple[Interval, Interval, Interval]:
    """Narrow all three to where atan2(y, x) equals `angle` modulo 2 pi. The cut costs nothing here."""
    seen = add(atan2(neg(y), neg(x)), PI) if x[1] < 0 and holds(y, 0.0) else atan2(y, x)
    angle = meet_angle(angle, seen)
    if seen[1] - seen[0] < 3:
        y, x = _between_edges(meet_angle(seen, angle), seen, y, x)
    else:
        y, x = _within_sector(angle, y, x)
    return y, x, angle

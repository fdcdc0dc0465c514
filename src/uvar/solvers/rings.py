"""Cut a polygon down to the convex hull of its part within a ring, as a range reading does."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import EPS, INF, TINY, Interval, centre, least, most
from uvar.solvers import lanes
from uvar.solvers.lanes import Lanes
from uvar.solvers.polygons import DX, DY, QUARTER, SIDES, Vector, cut, read, size

_HALF, _MASK = SIDES // 2, SIDES - 1
# Where edge k meets the next, each coordinate is a blend of their two bounds.
_BLENDS = QUARTER * np.concatenate([np.roll(DY, -1), -DY, -np.roll(DX, -1), DX])
_X, _Y, _SQUARED = 0, 1, 2  # rows of the scratch array, for each vertex
_MAX_TANGENTS = 8

# The map from a point p to the ring's plane: (u . p + cu, v . p + cv).
Map = tuple[Vector, float, Vector, float]


@inlined
def _image(to: Map, x: float, y: float) -> Vector:
    return to[0][0] * x + to[0][1] * y + to[1], to[2][0] * x + to[2][1] * y + to[3]


@inlined
def _blend(own: Lanes, later: Lanes, at: int) -> Lanes:
    return lanes.fused(own, lanes.load(_BLENDS, at), lanes.multiply(later, lanes.load(_BLENDS, at + SIDES)))


@internal
def _note_vertices(h: Floats, to: Map, work: Floats) -> Interval:
    """Vertex k is where edge k meets the next. Returns the least and greatest squared radius."""
    for at in range(0, SIDES, _HALF):
        own = lanes.load(h, at)
        later = lanes.following(own, lanes.spread(h[_HALF - at]))
        x, y = _blend(own, later, at), _blend(own, later, 2 * SIDES + at)
        u = lanes.fused(x, to[0][0], lanes.fused(y, to[0][1], to[1]))
        v = lanes.fused(x, to[2][0], lanes.fused(y, to[2][1], to[3]))
        lanes.store(work[_X], at, x)
        lanes.store(work[_Y], at, y)
        lanes.store(work[_SQUARED], at, lanes.fused(u, u, lanes.multiply(v, v)))
    a, b = read(work[_SQUARED])
    return lanes.smallest(lanes.least(a, b)), lanes.largest(lanes.most(a, b))


@inlined
def _within(limit: float, work: Floats) -> int:
    """A bit for each vertex whose squared radius is under the limit."""
    a, b = read(work[_SQUARED])
    return lanes.under(a, limit) | lanes.under(b, limit) << _HALF


@internal
def cut_ring(
    h: Floats, u: Vector, du: Interval, v: Vector, dv: Interval, radius: Interval, work: Floats
) -> int:
    """Keep the points p where hypot(u . p + du, v . p + dv) can lie in `radius`. Returns as `cut` does."""
    largest, (a, b) = 2 * size(h), read(h)
    loose = lanes.largest(lanes.most(lanes.size(a), lanes.size(b))) > largest
    blur = 64 * EPS * largest + TINY  # the rounding of a vertex, or of a point between two
    cu, cv = centre(du), centre(dv)
    eu = most(du[1] - cu, cu - du[0]) + 2 * blur * (abs(u[0]) + abs(u[1])) + 16 * EPS * abs(cu)
    ev = most(dv[1] - cv, cv - dv[0]) + 2 * blur * (abs(v[0]) + abs(v[1])) + 16 * EPS * abs(cv)
    error = math.sqrt(eu * eu + ev * ev + TINY) * (1 + 8 * EPS)
    if loose or not (error < 1e100 and largest < 1e300):
        return 0
    inner, outer = radius[0] * (1 - 16 * EPS) - error, radius[1] * (1 + 16 * EPS) + error
    to, result = (u, cu, v, cv), 0
    nearest, farthest = _note_vertices(h, to, work)
    if 0 < inner < 1e100 and nearest < inner * inner:
        result = -1 if farthest < inner * inner else _cut_chords(h, to, inner * inner, blur, work)
    for tangents in range(_MAX_TANGENTS if result >= 0 else 0):
        excess, depth = math.sqrt(farthest) - outer, math.sqrt(farthest) - math.sqrt(nearest)
        if not 0 < excess < INF:
            break
        # Cut along the tangent that faces the farthest vertex.
        far = trailing_zeros(~_within(farthest, work)) & _MASK
        nu, nv = _image(to, work[_X, far], work[_Y, far])
        bound = outer * math.sqrt(nu * nu + nv * nv) - (nu * cu + nv * cv)
        result |= cut(h, nu * u[0] + nv * v[0], nu * u[1] + nv * v[1], bound)
        if result < 0 or excess < 0.1 * tangents * depth or excess < 0.05 * depth:
            break
        nearest, farthest = _note_vertices(h, to, work)
    return result


@inlined
def _exit(to: Map, limit: float, inside: int, outside: int, work: Floats) -> Vector:
    """A point on the way from one vertex to the next, up to which the way is proved to be in the disc."""
    x, y = work[_X, inside], work[_Y, inside]
    dx, dy = work[_X, outside] - x, work[_Y, outside] - y
    (u, v), (du, dv) = _image(to, x, y), _image((to[0], 0.0, to[2], 0.0), dx, dy)
    a, b, c = du * du + dv * dv, u * du + v * dv, u * u + v * v - limit * (1 - 1e-9)
    t = least(most((math.sqrt(b * b - a * c) - b) / a, 0.0), 1.0)
    return (x + t * dx, y + t * dy) if (u + t * du) ** 2 + (v + t * dv) ** 2 < limit else (x, y)


@inlined
def _cut_chords(h: Floats, to: Map, limit: float, blur: float, work: Floats) -> int:
    """Remove a disc. The extremes of the rest are vertices outside it, or points where an edge enters it."""
    result, runs = 0, 0
    ends = work[3]  # x and y of the two exits of each run of vertices that lie inside
    inside = _within(limit, work)
    starts, twice = inside & ~(inside << 1 | inside >> _MASK), inside | inside << SIDES
    while starts:
        if 4 * runs == SIDES:
            return 0
        k = trailing_zeros(starts)
        last = k + trailing_zeros(~(twice >> k)) - 1
        ends[4 * runs], ends[4 * runs + 1] = _exit(to, limit, k, (k - 1) & _MASK, work)
        ends[4 * runs + 2], ends[4 * runs + 3] = _exit(to, limit, last & _MASK, (last + 1) & _MASK, work)
        runs, starts = runs + 1, starts & (starts - 1)
    for run in range(runs):
        qx, qy = ends[4 * run + 3] - ends[4 * run + 1], ends[4 * run] - ends[4 * run + 2]
        outside = lanes.spread(-INF)
        for at in range(0, SIDES, _HALF):
            along = lanes.fused(lanes.load(work[_X], at), qx, lanes.multiply(lanes.load(work[_Y], at), qy))
            depth = lanes.subtract(limit, lanes.load(work[_SQUARED], at))
            outside = lanes.most(lanes.if_positive(depth, -INF, along), outside)
        bound = lanes.largest(outside)
        for k in range(2 * runs):
            bound = most(qx * ends[2 * k] + qy * ends[2 * k + 1], bound)
        result |= cut(h, qx, qy, bound + 2 * blur * (abs(qx) + abs(qy)) + TINY)
    return result

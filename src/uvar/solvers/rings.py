"""Cut a polygon down to the convex hull of its part within a ring, as a range reading does."""

import math

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import EPS, INF, TINY, Interval, centre, least, most
from uvar.solvers.polygons import DX, DY, QUARTER, SIDES, Vector, cut, size

_MASK = SIDES - 1
_X, _Y, _SQUARED = 0, 1, 2  # rows of the scratch array, for each vertex
_MAX_TANGENTS = 8

# The map from a point p to the ring's plane: (u . p + cu, v . p + cv).
Map = tuple[Vector, float, Vector, float]


@inlined
def _image(to: Map, x: float, y: float) -> Vector:
    return to[0][0] * x + to[0][1] * y + to[1], to[2][0] * x + to[2][1] * y + to[3]


@inlined
def _note_vertex(h: Floats, to: Map, i: int, j: int, work: Floats) -> None:
    x, y = QUARTER * (h[i] * DY[j] - h[j] * DY[i]), QUARTER * (h[j] * DX[i] - h[i] * DX[j])
    u, v = _image(to, x, y)
    work[_X, i], work[_Y, i], work[_SQUARED, i] = x, y, u * u + v * v


@inlined
def _note_vertices(h: Floats, to: Map, work: Floats) -> Interval:
    """Vertex k is where edge k meets the next. Returns the least and greatest squared radius."""
    for k in range(SIDES - 4):  # a whole number of vectors, with no wrapping round
        _note_vertex(h, to, k, k + 1, work)
    for k in range(SIDES - 4, SIDES):
        _note_vertex(h, to, k, (k + 1) & _MASK, work)
    nearest, farthest = INF, 0.0
    for k in range(SIDES):
        nearest, farthest = least(work[_SQUARED, k], nearest), most(work[_SQUARED, k], farthest)
    return nearest, farthest


@internal
def cut_ring(
    h: Floats, u: Vector, du: Interval, v: Vector, dv: Interval, radius: Interval, work: Floats
) -> int:
    """Keep the points p where hypot(u . p + du, v . p + dv) can lie in `radius`. Returns as `cut` does."""
    largest, loose = 2 * size(h), False
    for k in range(SIDES):
        loose |= abs(h[k]) > largest
    blur = 64 * EPS * largest + TINY  # the rounding of a vertex, or of a point between two
    cu, cv = centre(du), centre(dv)
    eu = most(du[1] - cu, cu - du[0]) + 2 * blur * (abs(u[0]) + abs(u[1])) + 16 * EPS * abs(cu)
    ev = most(dv[1] - cv, cv - dv[0]) + 2 * blur * (abs(v[0]) + abs(v[1])) + 16 * EPS * abs(cv)
    error = math.sqrt(eu * eu + ev * ev + TINY) * (1 + 8 * EPS)
    if loose or not error < 1e100:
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
        far = 0
        while far < _MASK and work[_SQUARED, far] != farthest:
            far += 1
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
    for k in range(SIDES):
        if work[_SQUARED, k] < limit and not work[_SQUARED, (k - 1) & _MASK] < limit:
            last = k
            while work[_SQUARED, (last + 1) & _MASK] < limit:
                last += 1
            if 4 * runs == SIDES:
                return 0
            ends[4 * runs], ends[4 * runs + 1] = _exit(to, limit, k, (k - 1) & _MASK, work)
            ends[4 * runs + 2], ends[4 * runs + 3] = _exit(to, limit, last & _MASK, (last + 1) & _MASK, work)
            runs += 1
    for run in range(runs):
        qx, qy = ends[4 * run + 3] - ends[4 * run + 1], ends[4 * run] - ends[4 * run + 2]
        bound = -INF
        for k in range(2 * runs):
            bound = most(qx * ends[2 * k] + qy * ends[2 * k + 1], bound)
        for k in range(SIDES):
            bound = most(-INF if work[_SQUARED, k] < limit else qx * work[_X, k] + qy * work[_Y, k], bound)
        result |= cut(h, qx, qy, bound + 2 * blur * (abs(qx) + abs(qy)) + TINY)
    return result

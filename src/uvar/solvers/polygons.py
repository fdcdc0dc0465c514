"""Convex polygons with fixed edge directions, and sound operations on them.

A polygon is an array `h` of SIDES numbers: the points p with d[k] . p <= h[k] for every k. The d[k] are
spaced evenly around the diamond |x| + |y| = 1, so they are exact in binary, and a direction between two
of them is a plain blend of the two. Each new bound is such a non-negative blend of old ones, plus an
allowance for rounding, so it holds even where the choice of blend was poor.
"""

import math

import numpy as np

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import EPS, INF, TINY, Interval, centre, least, magnitude, most

QUARTER = 8
SIDES = 4 * QUARTER
_MASK = SIDES - 1
SCRATCH_ROWS = 5

DX = np.abs(np.arange(SIDES) / QUARTER - 2) - 1
DY = np.roll(DX, QUARTER)

Vector = tuple[float, float]


@inlined
def size(h: Floats) -> float:
    """A bound on the size of both coordinates."""
    return most(most(abs(h[0]), abs(h[QUARTER])), most(abs(h[2 * QUARTER]), abs(h[3 * QUARTER])))


@inlined
def forget(h: Floats) -> None:
    """Make it the whole plane."""
    for k in range(SIDES):
        h[k] = INF


@inlined
def _position(qx: float, qy: float) -> float:
    """Where a direction falls among the d[k], from 0 to SIDES."""
    t = least(QUARTER * abs(qy) / (abs(qx) + abs(qy)), QUARTER)
    t = t if qx >= 0 else 2 * QUARTER - t
    return t if qy >= 0 else SIDES - t


@inlined
def support(h: Floats, qx: float, qy: float) -> float:
    """An upper bound on q . p."""
    position = _position(qx, qy)
    k = int(position)
    share, a, b = position - k, h[k & _MASK], h[(k + 1) & _MASK]
    slack = 16 * EPS * (size(h) + abs(a) + abs(b))
    return least((abs(qx) + abs(qy)) * (a + share * (b - a) + slack) + TINY, INF)


@inlined
def vertex(h: Floats, k: int) -> Vector:
    """Where edge k meets the next, to within 32 EPS times the larger of their bounds."""
    i, j = k & _MASK, (k + 1) & _MASK
    return QUARTER * (h[i] * DY[j] - h[j] * DY[i]), QUARTER * (h[j] * DX[i] - h[i] * DX[j])


@internal
def cut(h: Floats, qx: float, qy: float, bound: float) -> int:
    """Keep the part with q . p <= bound. Returns 0 for no change, 1 for a cut and -1 for nothing left."""
    if not support(h, qx, qy) > bound or not size(h) < INF:
        return 0
    if support(h, -qx, -qy) < -bound:
        return -1
    before, reach = int(_position(qx, qy)), size(h)
    for step in (1, -1):
        # Walk away from q to the edge that the line crosses. The edges before it follow from the two.
        first = before + (step > 0)
        last = first
        while abs(last - first) < 2 * QUARTER - 2:
            x, y = vertex(h, last if step > 0 else last - 1)
            if qx * x + qy * y <= bound:
                break
            last += step
        ex, ey, edge = DX[last & _MASK], DY[last & _MASK], h[last & _MASK]
        scale = 1 / (qx * ey - qy * ex)
        for n in range(abs(last - first)):
            k = (first + n * step) & _MASK
            a, b = most((DX[k] * ey - DY[k] * ex) * scale, 0.0), most((qx * DY[k] - qy * DX[k]) * scale, 0.0)
            missed = abs(DX[k] - a * qx - b * ex) + abs(DY[k] - a * qy - b * ey)
            terms = (1 + a * (abs(qx) + abs(qy)) + b) * reach + abs(a * bound) + abs(b * edge)
            h[k] = least(a * bound + b * edge + (missed * reach + 4 * EPS * terms + TINY), h[k])
    return 1


@inlined
def transform(h: Floats, row_x: Vector, row_y: Vector, error: float, scratch: Floats) -> None:
    """Map each point by a matrix, which may then move each coordinate by `error`."""
    error += 4 * EPS * size(h) * (abs(row_x[0]) + abs(row_x[1]) + abs(row_y[0]) + abs(row_y[1]))
    for k in range(SIDES):
        scratch[0, k] = support(h, DX[k] * row_x[0] + DY[k] * row_y[0], DX[k] * row_x[1] + DY[k] * row_y[1])
    for k in range(SIDES):
        h[k] = least(scratch[0, k] + (error + 2 * EPS * abs(scratch[0, k])), INF)


@inlined
def sweep(h: Floats, gx: float, gy: float, along: Interval, error: float) -> None:
    """Add the segment g * along, whose points' coordinates may be off by `error`."""
    error += 4 * EPS * (abs(gx) + abs(gy)) * magnitude(along) + TINY
    for k in range(SIDES):
        rate = DX[k] * gx + DY[k] * gy
        h[k] = least(h[k] + (most(rate * along[0], rate * along[1]) + (error + EPS * abs(h[k]))), INF)


@internal
def cut_ring(
    h: Floats, u: Vector, du: Interval, v: Vector, dv: Interval, radius: Interval, work: Floats
) -> int:
    """Keep the points p where hypot(u . p + du, v . p + dv) can lie in `radius`. Returns as `cut` does."""
    largest = 0.0
    for k in range(SIDES):
        largest = most(abs(h[k]), largest)
    blur = 64 * EPS * largest + TINY  # of a vertex, or of a point between two
    cu, cv = centre(du), centre(dv)
    eu = most(du[1] - cu, cu - du[0]) + 2 * blur * (abs(u[0]) + abs(u[1])) + 16 * EPS * abs(cu)
    ev = most(dv[1] - cv, cv - dv[0]) + 2 * blur * (abs(v[0]) + abs(v[1])) + 16 * EPS * abs(cv)
    error = (math.sqrt(eu * eu + ev * ev + TINY)) * (1 + 8 * EPS)
    if not error < INF:
        return 0
    inner, outer = radius[0] * (1 - 8 * EPS) - error, radius[1] * (1 + 8 * EPS) + error
    result, previous = 0, -1
    for attempt in range(8):
        for k in range(SIDES):
            x, y = vertex(h, k)
            work[0, k], work[1, k] = x, y
            work[2, k], work[3, k] = u[0] * x + u[1] * y + cu, v[0] * x + v[1] * y + cv
        far, farthest, nearest = 0, 0.0, INF
        for k in range(SIDES):
            squared = work[2, k] ** 2 + work[3, k] ** 2
            far, farthest = (k, squared) if squared > farthest else (far, farthest)
            nearest = least(squared, nearest)
        excess = math.sqrt(farthest) - outer
        depth = math.sqrt(farthest) - math.sqrt(nearest)
        if not excess > (0.01 * depth if attempt else 0.0) or far == previous or attempt == 7:
            break
        # Cut along the tangent that faces the farthest vertex.
        nu, nv = work[2, far] / math.sqrt(farthest), work[3, far] / math.sqrt(farthest)
        bound = outer * (1 + 8 * EPS) - (nu * cu + nv * cv)
        previous, result = far, 1
        if cut(h, nu * u[0] + nv * v[0], nu * u[1] + nv * v[1], bound) < 0:
            return -1
    if not (inner > 0 and nearest < inner * inner and farthest < INF):
        return result
    return _remove_disc(h, inner * (1 - 8 * EPS), blur, work)


@inlined
def _remove_disc(h: Floats, radius: float, blur: float, work: Floats) -> int:
    """The extremes of what is left are vertices outside the disc, or points where an edge enters it."""
    limit, kept = radius * radius, False
    for k in range(SIDES):
        work[4, k] = -INF
    for i in range(SIDES):
        au, av = work[2, i], work[3, i]
        inside = au * au + av * av < limit
        for side in range(2 if inside else 1):
            j = (i + 2 * side - 1) & _MASK
            x, y = work[0, i], work[1, i]
            if inside:
                if work[2, j] ** 2 + work[3, j] ** 2 < limit:
                    continue
                bu, bv = work[2, j] - au, work[3, j] - av
                a, b, c = bu * bu + bv * bv, au * bu + av * bv, au * au + av * av - limit * (1 - 1e-9)
                t = least(most((math.sqrt(b * b - a * c) - b) / a, 0.0), 1.0)
                if (au + t * bu) ** 2 + (av + t * bv) ** 2 < limit:
                    x, y = x + t * (work[0, j] - x), y + t * (work[1, j] - y)
            kept = True
            for k in range(SIDES):
                work[4, k] = most(DX[k] * x + DY[k] * y, work[4, k])
    for k in range(SIDES):
        h[k] = least(work[4, k] + blur, h[k])
    return 1 if kept else -1

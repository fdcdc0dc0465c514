"""Convex polygons with fixed edge directions, and sound operations on them.

A polygon is an array `h` of SIDES numbers: the points p with d[k] . p <= h[k] for every k. The d[k] are
spaced evenly around the diamond |x| + |y| = 1, so they are exact in binary, and a direction between two
of them is a plain blend of the two. Each new bound is such a non-negative blend of old ones, plus an
allowance for rounding, so it holds even where the choice of blend was poor.
"""

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import EPS, INF, TINY, least, most
from uvar.solvers import lanes
from uvar.solvers.lanes import Lanes

QUARTER = lanes.WIDTH // 2
SIDES = 4 * QUARTER
_HALF, _MASK = SIDES // 2, SIDES - 1
SCRATCH_ROWS = 4

DX = np.abs(np.arange(SIDES) / QUARTER - 2) - 1
DY = np.roll(DX, QUARTER)

Vector = tuple[float, float]
Shape = tuple[Lanes, Lanes]  # a polygon in registers


@inlined
def size(h: Floats) -> float:
    """A bound on the size of both coordinates."""
    return most(most(abs(h[0]), abs(h[QUARTER])), most(abs(h[2 * QUARTER]), abs(h[3 * QUARTER])))


@inlined
def read(h: Floats) -> Shape:
    return lanes.load(h, 0), lanes.load(h, _HALF)


@inlined
def write(h: Floats, bounds: Shape) -> None:
    """NaN becomes INF. That also keeps the compiler from using masked stores, which are far slower."""
    lanes.store(h, 0, lanes.least(bounds[0], INF))
    lanes.store(h, _HALF, lanes.least(bounds[1], INF))


@inlined
def fill(h: Floats, bound: float) -> None:
    """With INF it is the whole plane, with 0 the origin, and with -INF the start of a hull."""
    write(h, (lanes.spread(bound), lanes.spread(bound)))


@inlined
def _position(qx: float, qy: float) -> float:
    """Where a direction falls among the d[k], from 0 to SIDES."""
    t = least(QUARTER * (abs(qy) / (abs(qx) + abs(qy))), QUARTER)
    t = t if qx >= 0 else 2 * QUARTER - t
    return t if qy >= 0 else SIDES - t


@inlined
def support(h: Floats, qx: float, qy: float) -> float:
    """An upper bound on q . p."""
    position = _position(qx, qy)
    k = int(position)
    share, a, b = position - k, h[k & _MASK], h[(k + 1) & _MASK]
    slack = 16 * EPS * (size(h) + abs(a) + abs(b))
    length = abs(qx) + abs(qy)  # if it overflows, so must the result
    return least(length * (a + share * (b - a) + slack) + (length + 1) * TINY, INF)


@inlined
def cut(h: Floats, qx: float, qy: float, bound: float) -> int:
    """Keep the part with q . p <= bound. Returns 0 for no change, 1 for a cut and -1 for nothing left."""
    return _cut(h, qx, qy, bound) if support(h, qx, qy) > bound else 0


@internal
def _cut(h: Floats, qx: float, qy: float, bound: float) -> int:
    reach = size(h)
    if not (reach < INF and TINY < abs(qx) + abs(qy) < INF):
        return 0
    if support(h, -qx, -qy) < -bound:
        return -1
    # On each side of q, pass the vertices beyond the line. The edges between are bounded by its crossings.
    (a, b), before, cross = read(h), int(_position(qx, qy)) & _MASK, along_directions(-qy, qx)
    later, limit = lanes.following(cross, lanes.spread(qy)), -bound / QUARTER
    first = lanes.subtract(lanes.multiply(lanes.following(a, b), cross), lanes.multiply(a, later))
    second = lanes.subtract(lanes.multiply(b, later), lanes.multiply(lanes.following(b, a), cross))
    beyond = lanes.under(first, limit) | lanes.under(second, limit) << _HALF
    kept, stop = ~(beyond | beyond << SIDES), _HALF - 2
    ahead = trailing_zeros(kept >> (before + 1) | 1 << stop)
    behind = leading_zeros(kept << (SIDES - before) | 1 << (63 - stop))
    if ahead + behind == 0:
        return 1
    i, j = before + 1 + ahead, before - behind
    x, y, slack = _crossing(h, qx, qy, bound, (i if ahead else j) & _MASK)
    u, v, more = _crossing(h, qx, qy, bound, (j if behind else i) & _MASK)
    slack += more + 128 * EPS * reach + TINY
    passed = ((1 << (ahead + behind)) - 1) << ((j + 1) & _MASK)
    passed |= passed >> SIDES
    p, q = along_directions(x, y), along_directions(u, v)
    first = lanes.where_set(passed, lanes.add(slack, lanes.most(p, q)), INF)
    second = lanes.where_set(passed >> _HALF, lanes.subtract(slack, lanes.least(p, q)), INF)
    write(h, (lanes.least(first, a), lanes.least(second, b)))
    return 1


@inlined
def _crossing(h: Floats, qx: float, qy: float, bound: float, i: int) -> tuple[float, float, float]:
    """Where a line meets an edge, and how far off that can be. They are a side or more from parallel."""
    cross = qx * DY[i] - qy * DX[i]
    x, y = (bound * DY[i] - h[i] * qy) / cross, (h[i] * qx - bound * DX[i]) / cross
    return x, y, 128 * EPS * (abs(h[i]) + abs(x) + abs(y))


@inlined
def transform(h: Floats, row_x: Vector, row_y: Vector, error: float, scratch: Floats) -> None:
    """Map each point by a matrix, which may then move each coordinate by `error`."""
    error += 4 * EPS * size(h) * (abs(row_x[0]) + abs(row_x[1]) + abs(row_y[0]) + abs(row_y[1]))
    for k in range(SIDES):
        scratch[0, k] = support(h, DX[k] * row_x[0] + DY[k] * row_y[0], DX[k] * row_x[1] + DY[k] * row_y[1])
    for k in range(SIDES):
        h[k] = least(scratch[0, k] + (error + 2 * EPS * abs(scratch[0, k])), INF)


@inlined
def along_directions(x: float, y: float) -> Lanes:
    """d[k] . (x, y) for the first half of the directions. The second half are their opposites."""
    return lanes.fused(lanes.load(DX, 0), x, lanes.multiply(lanes.load(DY, 0), y))


@inlined
def widen(spread: Lanes, gx: float, gy: float) -> Lanes:
    """Add the segment from -g to g to a shape that is symmetric about 0, so that half its bounds suffice."""
    return lanes.add_size(spread, along_directions(gx, gy))


@inlined
def shape(spread: Lanes, x: float, y: float, error: float) -> Shape:
    """The bounds of a spread from `widen`, once centred on (x, y), if they may be off by `error`."""
    width, shift = lanes.add(spread, error), along_directions(x, y)
    return lanes.least(lanes.add(width, shift), INF), lanes.least(lanes.subtract(width, shift), INF)


@inlined
def either(a: Shape, b: Shape) -> Shape:
    """The convex hull."""
    return lanes.most(a[0], b[0]), lanes.most(a[1], b[1])


@inlined
def add_shape(h: Floats, added: Shape) -> None:
    a, b = read(h)
    more = lanes.fused(lanes.size(a), EPS, added[0]), lanes.fused(lanes.size(b), EPS, added[1])
    write(h, (lanes.add(a, more[0]), lanes.add(b, more[1])))

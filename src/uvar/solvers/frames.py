"""A polygon over two variables x, held in coordinates p = M x that make it roughly round.

Fixed edge directions suit only round shapes, and the frame M is what makes them suit any scale or slant.
A frame is an array of M, an approximate inverse, and a running estimate of the shape. Any invertible M is
sound: each use of the inverse is checked by its residual, times `reach`, which bounds each variable's size.
"""

import math

from uvar.compiled import Floats, inlined, internal
from uvar.interval.arithmetic import add
from uvar.interval.rounding import EPS, INF, ONE, TINY, ZERO, Interval, least, magnitude, most, up
from uvar.solvers import lanes, polygons
from uvar.solvers.lanes import Lanes
from uvar.solvers.polygons import QUARTER, SIDES, Shape, Vector

FRAME_SIZE = 10
Matrix = tuple[float, float, float, float]  # row by row
Frame = tuple[float, ...]  # M and its inverse
# A sum of segments: its spread, its centre, and its terms' sizes and widths in each variable.
Sum = tuple[Lanes, float, float, Vector, Vector]


@inlined
def matrix(frame: Floats, at: int) -> Matrix:
    return frame[at], frame[at + 1], frame[at + 2], frame[at + 3]


@inlined
def load(frame: Floats) -> Frame:
    """As plain numbers, so that work on it can leave a loop over polygons."""
    return matrix(frame, 0) + matrix(frame, 4)


@inlined
def product(a: Matrix, b: Matrix) -> Matrix:
    return (
        a[0] * b[0] + a[1] * b[2],
        a[0] * b[1] + a[1] * b[3],
        a[2] * b[0] + a[3] * b[2],
        a[2] * b[1] + a[3] * b[3],
    )


@inlined
def inverse(m: Matrix) -> Matrix:
    scale = 1 / (m[0] * m[3] - m[1] * m[2])
    return m[3] * scale, -m[1] * scale, -m[2] * scale, m[0] * scale


@inlined
def is_usable(m: Matrix) -> bool:
    determinant = abs(m[0] * m[3] - m[1] * m[2])
    return 1e-100 < determinant < 1e100 and determinant > 1e-7 * (abs(m[0] * m[3]) + abs(m[1] * m[2]))


@internal
def set_frame(frame: Floats, m: Matrix) -> None:
    frame[0], frame[1], frame[2], frame[3] = m
    frame[4], frame[5], frame[6], frame[7] = inverse(m)


@inlined
def upright(x: Interval, y: Interval) -> Matrix:
    """The frame in which a box is a square."""
    wide, tall = x[1] - x[0] + 1e-9 * magnitude(x), y[1] - y[0] + 1e-9 * magnitude(y)
    return 1 / least(most(wide, 1e-30), 1e30), 0.0, 0.0, 1 / least(most(tall, 1e-30), 1e30)


@inlined
def local(frame: Frame, n: Vector, reach: Vector) -> tuple[Vector, float]:
    """A vector q, and how far q . p can be from n . x."""
    qx, qy = n[0] * frame[4] + n[1] * frame[6], n[0] * frame[5] + n[1] * frame[7]
    a, b, c, d = qx * frame[0], qy * frame[2], qx * frame[1], qy * frame[3]
    error = (abs(n[0] - a - b) + 4 * EPS * (abs(n[0]) + abs(a) + abs(b))) * reach[0]
    error += (abs(n[1] - c - d) + 4 * EPS * (abs(n[1]) + abs(c) + abs(d))) * reach[1]
    return (qx, qy), least(error + TINY, INF)


@inlined
def span(h: Floats, frame: Frame, n: Vector, reach: Vector) -> Interval:
    """The range of n . x."""
    (qx, qy), error = local(frame, n, reach)
    return add((-polygons.support(h, -qx, -qy), polygons.support(h, qx, qy)), (-error, error))


@inlined
def confine(h: Floats, frame: Frame, n: Vector, limits: Interval, reach: Vector) -> int:
    """Keep the part where n . x lies within limits. Returns as `polygons.cut` does."""
    (qx, qy), error = local(frame, n, reach)
    above = polygons.cut(h, qx, qy, up(limits[1] + error)) if limits[1] < INF else 0
    below = polygons.cut(h, -qx, -qy, up(error - limits[0])) if limits[0] > -INF and above >= 0 else 0
    return above | below


@inlined
def no_segments() -> Sum:
    return lanes.add(0.0, 0.0), 0.0, 0.0, (0.0, 0.0), (0.0, 0.0)


@inlined
def gather(total: Sum, frame: Frame, gx: Interval, gy: Interval, along: Interval) -> Sum:
    """Add the segment (gx, gy) * along to a sum of segments."""
    spread, x, y, sizes, doubts = total
    mx, my, reach = 0.5 * (gx[0] + gx[1]), 0.5 * (gy[0] + gy[1]), magnitude(along) + TINY
    middle, radius = 0.5 * (along[0] + along[1]), 0.5 * (along[1] - along[0])
    u, v = frame[0] * mx + frame[1] * my, frame[2] * mx + frame[3] * my
    sizes = sizes[0] + (abs(mx) + TINY) * reach, sizes[1] + (abs(my) + TINY) * reach
    doubts = doubts[0] + (gx[1] - gx[0]) * reach, doubts[1] + (gy[1] - gy[0]) * reach
    return polygons.widen(spread, u * radius, v * radius), x + u * middle, y + v * middle, sizes, doubts


@inlined
def box(frame: Frame, x: Interval, y: Interval) -> Sum:
    return gather(gather(no_segments(), frame, ONE, ZERO, x), frame, ZERO, ONE, y)


@inlined
def errors(total: Sum, count: int) -> Vector:
    """In each variable, from rounding a sum of `count` segments and from the widths of their directions."""
    sizes, doubts, rounding = total[3], total[4], 2 * (10 + count) * EPS
    return (
        rounding * sizes[0] + (0.5 + rounding) * doubts[0],
        rounding * sizes[1] + (0.5 + rounding) * doubts[1],
    )


@inlined
def finished(total: Sum, frame: Frame, count: int) -> Shape:
    """A sum of `count` segments, with room for its errors."""
    (spread, x, y, _, _), (ex, ey) = total, errors(total, count)
    first, second = abs(frame[0]) * ex + abs(frame[1]) * ey, abs(frame[2]) * ex + abs(frame[3]) * ey
    return polygons.shape(spread, x, y, most(first, second) + TINY)


@internal
def add_box(h: Floats, frame: Frame, x: Interval, y: Interval) -> None:
    polygons.add_shape(h, finished(box(frame, x, y), frame, 2))


@internal
def carry(h: Floats, old: Frame, m: Matrix, a: Matrix, reach: Vector, scratch: Floats) -> None:
    """Map the polygon by x -> a x, into the frame `m`."""
    whole = product(m, a)
    sizes = product(
        (abs(m[0]), abs(m[1]), abs(m[2]), abs(m[3])), (abs(a[0]), abs(a[1]), abs(a[2]), abs(a[3]))
    )
    row_x, error_x = local(old, (whole[0], whole[1]), reach)
    row_y, error_y = local(old, (whole[2], whole[3]), reach)
    rounding = 2 * EPS * ((sizes[0] + sizes[2]) * reach[0] + (sizes[1] + sizes[3]) * reach[1])
    polygons.transform(h, row_x, row_y, error_x + error_y + rounding, scratch)


@internal
def rounded(frame: Floats, outline: Floats, pace: float) -> Matrix:
    """M, or a better one once the outline has stayed long and thin. Each change of frame loses a little.

    `pace` is the weight of this outline in the running estimate. Only its edges at 45 degrees are read.
    """
    half, m = SIDES // 2, matrix(frame, 0)
    xx, yy = (outline[0] + outline[half]) ** 2, (outline[QUARTER] + outline[QUARTER + half]) ** 2
    rising, falling = QUARTER // 2, 3 * QUARTER // 2
    xy = (outline[rising] + outline[rising + half]) ** 2 - (outline[falling] + outline[falling + half]) ** 2
    if not 0 < xx + yy < INF:
        return m
    # Their ellipse is I + [[a, b], [b, -a]], with axes in the ratio sqrt((1 + r) / (1 - r)).
    a, b = (xx - yy) / (xx + yy), 2 * xy / (xx + yy)
    pace = 1.0 if a * a + b * b > 0.995 else pace
    a, b = frame[8] + pace * (a - frame[8]), frame[9] + pace * (b - frame[9])
    r = math.sqrt(a * a + b * b)
    frame[8], frame[9] = a, b
    if r < 0.7:
        return m
    frame[8] = frame[9] = 0.0
    kept = least(r, 0.9999)
    pull = kept / r / (1 + math.sqrt(1 - kept * kept))
    scale = 1 / (math.sqrt(xx + yy) * (1 - pull * r))
    better = product(
        (scale * (1 - pull * a), -scale * pull * b, -scale * pull * b, scale * (1 + pull * a)), m
    )
    return better if is_usable(better) else m

"""A body that is G @ u for u in a cube. The spare row holds 1 over each generator's length."""

import math

from numba import uint64

from uvar.compiled import Floats, inlined, internal
from uvar.interval.rounding import EPS, INF, TINY, least
from uvar.solvers.lanes import (
    WIDTH,
    add,
    add_size,
    divide,
    fused,
    if_positive,
    load,
    most,
    multiply,
    spread,
    store,
    subtract,
    total,
)
from uvar.solvers.shapes.shape import OWED, ROOM, STRIDE, USED, Shape, combine, rounding

ORDER = 18  # generators for each axis, at most
KEPT = 8  # of those outlast a reduction, which so comes only every few steps
_SHORTEST = 2.0**-40
_SHARP = 1 / 16  # a strip under this share of the body's width gets nearly the whole gain


def room(axes: int, segments: int) -> int:
    """The columns for a zonotope that `widen` is given so many segments for."""
    return max(ORDER * axes, (KEPT + 2) * axes + segments)


@internal
def measure(shape: Shape) -> None:
    """Finish the last cut, and find the reach."""
    body, work, used, stride = shape.body, shape.work, shape.sizes[USED], shape.sizes[STRIDE]
    is_owed, shape.sizes[OWED] = shape.sizes[OWED], 0
    for i in range(len(shape.centre)):
        size, gain = spread(0.0), work[2 * stride + i]
        for column in range(0, used, WIDTH):
            part = load(body, i * stride + column)
            if is_owed:
                part = fused(gain, load(work, column), part)
                store(body, i * stride + column, part)
            size = add_size(size, part)
        shape.reach[i] = total(size) * (1 + rounding(used)) + TINY


@inlined
def _lengths(shape: Shape, less_longest: bool) -> None:
    """Measure the body, and leave each generator's 1-norm in the first row of the work."""
    measure(shape)
    n, stride, work = len(shape.centre), shape.sizes[STRIDE], shape.work
    for i in range(n):
        shape.units[i] = 1 / shape.reach[i]
    for column in range(0, shape.sizes[USED], WIDTH):
        length = longest = spread(0.0)
        for i in range(n):
            part = multiply(shape.units[i], load(shape.body, i * stride + column))
            length = add_size(length, part)
            if less_longest:
                longest = most(longest, add_size(0.0, part))
        store(work, column, subtract(length, longest))


@internal
def _reduce(shape: Shape) -> None:
    """Move into the slack the generators that a box holds best, by Girard's measure."""
    _lengths(shape, True)
    n, body, loss = len(shape.centre), shape.body, shape.work
    used, stride = shape.sizes[USED], shape.sizes[STRIDE]
    low, limit = _SHORTEST, float(n)
    for _ in range(10):
        middle, above = math.sqrt(low * limit), 0
        for j in range(used):
            above += loss[j] > middle
        low, limit = (middle, limit) if above > KEPT * n else (low, middle)
    for i in range(n):
        boxed = spread(0.0)
        for column in range(0, used, WIDTH):
            part = load(body, i * stride + column)
            stays = if_positive(subtract(load(loss, column), limit), part, 0.0)
            store(body, i * stride + column, stays)
            boxed = add_size(boxed, subtract(part, stays))
        shape.slack[i] = (shape.slack[i] + total(boxed)) * (1 + rounding(used))
    hole = 0
    while hole < used:  # the last generator fills each
        if loss[hole] > limit:
            hole += 1
            continue
        used -= 1
        loss[hole] = loss[used]
        for i in range(n if loss[hole] > limit else 0):
            last = uint64(i * stride + used)
            body[uint64(i * stride + hole)], body[last] = body[last], 0.0
    shape.sizes[USED] = used


@internal
def widen(shape: Shape, segments: Floats) -> None:
    """Add the slack, and the segments from minus to plus each column."""
    n, count, body, stride = len(shape.centre), segments.shape[1], shape.body, shape.sizes[STRIDE]
    if shape.sizes[USED] + count + n >= shape.sizes[ROOM]:
        _reduce(shape)
    used = shape.sizes[USED]
    for i in range(n):
        for j in range(count):
            body[i * stride + used + j] = segments[i, j]
        body[i * stride + used + count + i], shape.slack[i] = shape.slack[i], 0.0
    shape.sizes[USED] = used = used + count + n
    _lengths(shape, False)
    weights, lengths = body[n * stride :], shape.work
    for column in range(0, used, WIDTH):
        store(weights, column, divide(1.0, add(load(lengths, column), _SHORTEST)))


@internal
def extent(shape: Shape, a: Floats) -> float:
    """The body's radius along `a`, but for the rounding of a @ G, which stays in the work for `cut`."""
    body, work, stride, size = shape.body, shape.work, shape.sizes[STRIDE], spread(0.0)
    gains, is_owed, shape.sizes[OWED] = work[2 * stride :], shape.sizes[OWED], 0
    for column in range(0, shape.sizes[USED], WIDTH):
        if is_owed:  # one pass then serves two lines
            old, h = load(work, column), spread(0.0)
            for i in range(len(shape.centre)):
                part = fused(gains[i], old, load(body, i * stride + column))
                store(body, i * stride + column, part)
                h = fused(a[i], part, h)
        else:
            h = combine(shape, a, column)
        store(work, column, h)
        size = add_size(size, h)
    return total(size) * (1 + rounding(shape.sizes[USED]))


@internal
def cut(shape: Shape, whole: float, middle: float, radius: float) -> None:
    """After `extent` gave `whole`: keep the points that lie within `radius` of `middle` along that line.

    Any gain is sound. Least squares, weighted by 1 over the generators' lengths, makes the sum of those
    lengths small, and so the bounds narrow. It takes one free column. The body itself changes only in the
    next `extent` or `measure`.
    """
    n, body, work = len(shape.centre), shape.body, shape.work
    used, stride = shape.sizes[USED], shape.sizes[STRIDE]
    gains, square, length = work[2 * stride :], spread(0.0), 0.0
    for column in range(0, used, WIDTH):
        weighted = multiply(load(work, column), load(body, n * stride + column))
        store(work, stride + column, weighted)
        square = fused(weighted, load(work, column), square)
    for i in range(0, n, 2):
        j, first, second = min(i + 1, n - 1), spread(0.0), spread(0.0)
        for column in range(0, used, WIDTH):
            weighted = load(work, stride + column)
            first = fused(load(body, i * stride + column), weighted, first)
            second = fused(load(body, j * stride + column), weighted, second)
        gains[i], gains[j] = total(first), total(second)
    for i in range(n):
        length += abs(gains[i]) * shape.units[i]
    share = radius / length
    scale = (1 - share * least(share / _SHARP, 1.0)) / total(square)
    if not 0 < scale < INF:
        return
    store(work, used, spread(0.0))
    work[used], shape.sizes[OWED] = -radius, 1  # which makes the new column
    for i in range(n):
        gain = gains[i] * scale
        gains[i] = -gain
        shape.centre[i] += gain * middle
        shape.reach[i] = (shape.reach[i] + abs(gain) * (whole + radius)) * (1 + 4 * EPS)
        lost = EPS * (abs(shape.centre[i]) + 2 * shape.reach[i] + abs(gain * middle))
        shape.slack[i] = (shape.slack[i] + lost + TINY) * (1 + 4 * EPS)
    body[n * stride + used], shape.sizes[USED] = 1 / (length * scale * radius + _SHORTEST), used + 1

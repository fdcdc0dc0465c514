"""Interval rules for + - * /, squares, abs, min and max.

A forward rule encloses the operation's values at every point of its arguments where it is defined.
A backward rule takes the result `z` and the arguments, and returns the arguments less points that
cannot give a value in `z`.
"""

import math

from uvar.compiled import inlined, internal
from uvar.interval.rounding import (
    EMPTY,
    ENTIRE,
    INF,
    NONNEGATIVE,
    Interval,
    down,
    holds,
    hull,
    is_empty,
    least,
    magnitude,
    meet,
    most,
    outward,
    up,
)


@inlined
def neg(a: Interval) -> Interval:
    return -a[1], -a[0]


@inlined
def neg_back(z: Interval, a: Interval) -> Interval:
    return meet(a, neg(z))


@inlined
def add(a: Interval, b: Interval) -> Interval:
    return down(a[0] + b[0]), up(a[1] + b[1])


@inlined
def sub(a: Interval, b: Interval) -> Interval:
    return down(a[0] - b[1]), up(a[1] - b[0])


@inlined
def add_back(z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    return meet(a, sub(z, b)), meet(b, sub(z, a))


@inlined
def sub_back(z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    return meet(a, add(z, b)), meet(b, sub(a, z))


@inlined
def mul(a: Interval, b: Interval) -> Interval:
    p, q, r, s = a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]
    # The order of arguments skips the NaN of 0 * inf; another corner then gives the 0.
    lo = least(p, least(q, least(r, least(s, INF))))
    hi = most(p, most(q, most(r, most(s, -INF))))
    # With no corner left, an argument is empty, or this is 0 times the whole line.
    rest = math.nan if math.isnan(a[0]) | math.isnan(b[0]) else 0.0
    return outward(lo if lo <= hi else rest, hi if lo <= hi else rest)


@internal
def div(a: Interval, b: Interval) -> Interval:
    if is_empty(a) or is_empty(b) or (b[0] == 0 and b[1] == 0):
        return EMPTY
    if b[0] < 0 < b[1]:
        return ENTIRE
    if b[1] <= 0:
        a, b = neg(a), neg(b)
    near, far = abs(b[0]), b[1]  # abs, as dividing by -0.0 would flip the sign
    return outward(a[0] / (far if a[0] >= 0 else near), a[1] / (far if a[1] <= 0 else near))


@internal
def factor(z: Interval, a: Interval, b: Interval) -> Interval:
    """The part of `a` whose product with some point of `b` lies in `z`."""
    if not holds(b, 0.0):
        return meet(a, div(z, b))
    if holds(z, 0.0):
        return a
    return hull(meet(a, div(z, (b[0], 0.0))), meet(a, div(z, (0.0, b[1]))))


@inlined
def mul_back(z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    return factor(z, a, b), factor(z, b, a)


@inlined
def div_back(z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    return meet(a, mul(z, b)), factor(a, b, z)


@inlined
def absolute(a: Interval) -> Interval:
    return most(0.0, most(a[0], -a[1])), magnitude(a)


@inlined
def absolute_back(z: Interval, a: Interval) -> Interval:
    z = meet(z, NONNEGATIVE)
    return hull(meet(a, z), meet(a, neg(z)))


@inlined
def square(a: Interval) -> Interval:
    near, far = absolute(a)
    lo, hi = outward(near * near, far * far)
    return most(0.0, lo), hi


@inlined
def sqrt(a: Interval) -> Interval:
    hi = up(math.sqrt(a[1]))
    return (down(math.sqrt(most(0.0, a[0]))) if hi >= 0 else math.nan), hi


@inlined
def square_back(z: Interval, a: Interval) -> Interval:
    return absolute_back(sqrt(z), a)


@inlined
def sqrt_back(z: Interval, a: Interval) -> Interval:
    return meet(a, square(meet(z, NONNEGATIVE)))


@inlined
def hypot(a: Interval, b: Interval) -> Interval:
    return sqrt(add(square(a), square(b)))


@inlined
def hypot_back(z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    total = square(meet(z, NONNEGATIVE))
    return square_back(sub(total, square(b)), a), square_back(sub(total, square(a)), b)


@inlined
def minimum(a: Interval, b: Interval) -> Interval:
    return a if is_empty(a) else (least(a[0], b[0]), least(a[1], b[1]))


@inlined
def maximum(a: Interval, b: Interval) -> Interval:
    return neg(minimum(neg(a), neg(b)))


@inlined
def minimum_back(z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    # An argument must be the minimum itself only if the other is too large to be.
    return meet(a, (z[0], z[1] if b[0] > z[1] else INF)), meet(b, (z[0], z[1] if a[0] > z[1] else INF))


@inlined
def maximum_back(z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    a, b = minimum_back(neg(z), neg(a), neg(b))
    return neg(a), neg(b)

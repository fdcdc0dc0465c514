"""Intervals, and outward rounding without touching the processor's rounding mode.

An interval is a pair (lo, hi) of doubles with lo <= hi, lo < inf and hi > -inf. The empty interval is
(NaN, NaN), so it stays empty through arithmetic.

We assume that + - * / and sqrt are correctly rounded, and that the maths library's exp, log, pow, tan,
tanh, atanh, asin, acos, atan and atan2 are within 4 units in the last place. `loose` allows 8.
The processor must be in its default mode: rounding to nearest, and not flushing subnormals to zero.
"""

import math
import sys

from uvar.compiled import inlined, multiply_add

Interval = tuple[float, float]

INF = math.inf
MAX = sys.float_info.max
EPS = 2.0**-52
# Covers underflow. It is far above the subnormals because arithmetic on those is slow on many processors.
TINY = 2.0**-500

EMPTY = (math.nan, math.nan)
ENTIRE = (-INF, INF)
NONNEGATIVE = (0.0, INF)
UNIT = (-1.0, 1.0)
ZERO = (0.0, 0.0)
ONE = (1.0, 1.0)


@inlined
def least(a: float, b: float) -> float:
    """The smaller of the two, or `b` if either is NaN. One instruction, unlike `min`."""
    return a if a < b else b


@inlined
def most(a: float, b: float) -> float:
    """The larger of the two, or `b` if either is NaN."""
    return a if a > b else b


@inlined
def down(x: float) -> float:
    """A lower bound on the exact sum or square root that was rounded to `x`. These never underflow."""
    x = least(MAX, x)
    return multiply_add(abs(x), -EPS, x)


@inlined
def up(x: float) -> float:
    x = most(-MAX, x)
    return multiply_add(abs(x), EPS, x)


@inlined
def outward(lo: float, hi: float) -> Interval:
    """Enclose two results of one correctly rounded operation."""
    return down(lo) - TINY, up(hi) + TINY


@inlined
def loose(lo: float, hi: float) -> Interval:
    """Enclose two results from the maths library."""
    lo, hi = least(MAX, lo), most(-MAX, hi)
    return lo - (abs(lo) * (9 * EPS) + TINY), hi + (abs(hi) * (9 * EPS) + TINY)


@inlined
def is_empty(a: Interval) -> bool:
    return not a[0] <= a[1]


@inlined
def meet(a: Interval, b: Interval) -> Interval:
    """The intersection."""
    lo, hi = most(a[0], b[0]), least(a[1], b[1])
    keep = (lo <= hi) & (a[0] <= a[1])
    return (lo if keep else math.nan), (hi if keep else math.nan)


@inlined
def hull(a: Interval, b: Interval) -> Interval:
    """The smallest interval that holds both."""
    if is_empty(b):
        return a
    return least(a[0], b[0]), most(a[1], b[1])


@inlined
def holds(a: Interval, x: float) -> bool:
    return (a[0] <= x) & (x <= a[1])


@inlined
def magnitude(a: Interval) -> float:
    return most(-a[0], a[1])


@inlined
def centre(a: Interval) -> float:
    """A finite point of the interval: its middle where it has one."""
    middle = 0.5 * a[0] + 0.5 * a[1]
    return least(a[1], most(a[0], middle if abs(middle) < INF else 0.0))


@inlined
def middle(a: Interval) -> Interval:
    point = centre(a)
    return point, point


@inlined
def lower_end(a: Interval) -> Interval:
    point = most(-MAX, a[0])
    return point, point


@inlined
def upper_end(a: Interval) -> Interval:
    point = least(MAX, a[1])
    return point, point


@inlined
def or_entire(a: Interval) -> Interval:
    """Turn "undefined" into "could be anything"."""
    return most(a[0], -INF), least(a[1], INF)

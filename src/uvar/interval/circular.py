"""Interval rules for sin, cos and tan, their inverses, and angles modulo 2 pi."""

import math

import numpy as np

from uvar.compiled import inlined, internal, multiply_add
from uvar.interval.arithmetic import add, div, mul, neg, sub
from uvar.interval.rounding import (
    EMPTY,
    ENTIRE,
    EPS,
    INF,
    TINY,
    UNIT,
    Interval,
    hull,
    is_empty,
    least,
    loose,
    meet,
    most,
)

PI = (math.pi, math.nextafter(math.pi, INF))
HALF_PI = (PI[0] / 2, PI[1] / 2)
TURN = (2 * PI[0], 2 * PI[1])
CIRCLE = (-PI[1], PI[1])
ANY_ANGLE = (-PI[0], PI[1])  # a whole turn that starts inside [-pi, pi)

# The Taylor series of sin(pi r) / r in r^2, highest term first. On |r| <= 1/2 the rest is under 3e-18.
_SERIES = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(10, -1, -1))
# Bounds the series' rounding, relative to its value: its terms' sizes add up to at most 2.3 times that.
_SERIES_ERROR = 16 * EPS


@inlined
def half_turns(a: Interval) -> Interval:
    lo, hi = a[0] * (1 / math.pi), a[1] * (1 / math.pi)
    return lo - (abs(lo) * (3 * EPS) + TINY), hi + (abs(hi) * (3 * EPS) + TINY)


@inlined
def _horner(value: float, s: float, a: float, b: float) -> float:
    """Two steps of Horner's rule. A loop over them would not vectorise."""
    return multiply_add(multiply_add(value, s, a), s, b)


@inlined
def sin_pi(t: float) -> float:
    """sin(pi t). The reduction is exact, and unlike a call to the maths library this vectorises."""
    whole = np.rint(t)
    r: float = t - whole
    c, s = _SERIES, r * r
    value = _horner(_horner(_horner(c[0], s, c[1], c[2]), s, c[3], c[4]), s, c[5], c[6])
    value = _horner(_horner(value, s, c[7], c[8]), s, c[9], c[10]) * r
    return value if 2 * np.floor(0.5 * whole) == whole else -value


@inlined
def _wave(t: Interval) -> Interval:
    """sin(pi t) over an interval."""
    p, q = sin_pi(t[0]), sin_pi(t[1])
    lo, hi = least(p, q), most(p, q)
    lo, hi = lo - abs(lo) * _SERIES_ERROR, hi + abs(hi) * _SERIES_ERROR
    # Rounding is monotonic, so these tests can only err towards finding a peak.
    first, last = 0.5 * t[0], 0.5 * t[1]
    trough = np.ceil(first + 0.25) <= last + 0.25
    crest = np.ceil(first - 0.25) <= last - 0.25
    return (-1.0 if trough else most(-1.0, lo)), (1.0 if crest else least(1.0, hi))


@inlined
def sin(a: Interval) -> Interval:
    return _wave(half_turns(a))


@inlined
def cos(a: Interval) -> Interval:
    return _wave(add(half_turns(a), (0.5, 0.5)))


@internal
def sin_cos(a: Interval) -> tuple[Interval, Interval]:
    return sin(a), cos(a)


@inlined
def sin_cos_at(angle: float) -> tuple[Interval, Interval]:
    """Half the work of `sin_cos`. Neither changes faster than the angle."""
    t = angle * (1 / math.pi)
    s, c, error = sin_pi(t), sin_pi(t + 0.5), 6 * EPS * abs(angle) + TINY
    es, ec = error + 2 * _SERIES_ERROR * abs(s), error + 2 * EPS + 2 * _SERIES_ERROR * abs(c)
    return (most(s - es, -1.0), least(s + es, 1.0)), (most(c - ec, -1.0), least(c + ec, 1.0))


@inlined
def tan(a: Interval) -> Interval:
    t = add(half_turns(a), (0.5, 0.5))
    return ENTIRE if np.ceil(t[0]) <= t[1] else loose(math.tan(a[0]), math.tan(a[1]))


@internal
def asin(a: Interval) -> Interval:
    a = meet(a, UNIT)
    return loose(math.asin(a[0]), math.asin(a[1]))


@internal
def acos(a: Interval) -> Interval:
    a = meet(a, UNIT)
    return loose(math.acos(a[1]), math.acos(a[0]))


@inlined
def atan(a: Interval) -> Interval:
    return loose(math.atan(a[0]), math.atan(a[1]))


@internal
def meet_repeating(a: Interval, b: Interval, period: Interval) -> Interval:
    """The hull of the points of `a` that lie in `b` shifted by some whole number of periods."""
    if most(a[1], b[1]) - least(a[0], b[0]) < 0.99 * period[0]:  # no shift can help, and dividing is slow
        return meet(a, b)
    shifts = div(sub(a, b), period)
    first, last = np.ceil(shifts[0]), np.floor(shifts[1])
    if not first <= last:
        return EMPTY
    return meet(a, add(b, mul((first, last), period)))


@inlined
def meet_angle(a: Interval, b: Interval) -> Interval:
    """The hull of the points of `a` that equal a point of `b` modulo 2 pi."""
    return meet_repeating(a, b, TURN)


@inlined
def sin_back(z: Interval, a: Interval) -> Interval:
    rising = asin(z)
    return hull(meet_angle(a, rising), meet_angle(a, sub(PI, rising)))


@inlined
def cos_back(z: Interval, a: Interval) -> Interval:
    falling = acos(z)
    return hull(meet_angle(a, falling), meet_angle(a, neg(falling)))


@inlined
def tan_back(z: Interval, a: Interval) -> Interval:
    return meet_repeating(a, atan(z), PI)


@inlined
def asin_back(z: Interval, a: Interval) -> Interval:
    return meet(a, sin_cos(meet(z, (-HALF_PI[1], HALF_PI[1])))[0])


@inlined
def acos_back(z: Interval, a: Interval) -> Interval:
    return meet(a, sin_cos(meet(z, (0.0, PI[1])))[1])


@inlined
def atan_back(z: Interval, a: Interval) -> Interval:
    z = meet(z, (-HALF_PI[1], HALF_PI[1]))
    if is_empty(z):
        return EMPTY
    lo = math.tan(least(z[0], HALF_PI[0])) if z[0] >= -HALF_PI[0] else -INF
    hi = math.tan(most(z[1], -HALF_PI[0])) if z[1] <= HALF_PI[0] else INF
    return meet(a, loose(lo, hi))


@inlined
def turned(a: Interval, turns: float) -> Interval:
    """`a` plus a whole number of turns."""
    return a if turns == 0 else add(a, mul((turns, turns), TURN))


@internal
def arc(a: Interval) -> Interval:
    """The same angles, as an interval that starts in [-pi, pi) and is at most a turn wide."""
    if a[1] - a[0] >= TURN[0]:
        return ANY_ANGLE
    a = turned(a, -np.floor(a[0] / TURN[0] + 0.5))
    if a[0] < -PI[0]:
        a = turned(a, 1.0)
    a = (least(PI[0] * (1 - EPS), a[0]), a[1])
    return ANY_ANGLE if a[1] - a[0] >= TURN[0] or a[0] < -PI[0] else a


@inlined
def wrap(a: Interval) -> Interval:
    """The equal angle in [-pi, pi]."""
    a = arc(a)
    return CIRCLE if a[1] >= PI[0] else a


@inlined
def wrap_back(z: Interval, a: Interval) -> Interval:
    return meet_angle(a, meet(z, CIRCLE))

"""Interval rules for exp, log, powers and tanh."""

import math

import numpy as np

from uvar.compiled import inlined, internal
from uvar.interval.arithmetic import absolute, div, factor, neg
from uvar.interval.rounding import (
    EMPTY,
    INF,
    NONNEGATIVE,
    ONE,
    UNIT,
    Interval,
    holds,
    hull,
    is_empty,
    least,
    loose,
    meet,
    most,
)


@internal
def exp(a: Interval) -> Interval:
    return meet(loose(math.exp(a[0]), math.exp(a[1])), NONNEGATIVE)


@internal
def log(a: Interval) -> Interval:
    if not a[1] > 0:
        return EMPTY
    return loose(math.log(a[0]) if a[0] > 0 else -INF, math.log(a[1]))


@inlined
def exp_back(z: Interval, a: Interval) -> Interval:
    return meet(a, log(z))


@inlined
def log_back(z: Interval, a: Interval) -> Interval:
    return meet(a, exp(z))


@internal
def _positive_power(a: Interval, b: Interval) -> Interval:
    """a ** b over the part of `a` from zero up. It is monotonic in each argument, so corners decide."""
    a = absolute(meet(a, NONNEGATIVE))
    if is_empty(a) or is_empty(b):
        return EMPTY
    p, q = math.pow(a[0], b[0]), math.pow(a[1], b[0])
    r, s = (p, q) if b[0] == b[1] else (math.pow(a[0], b[1]), math.pow(a[1], b[1]))
    return meet(loose(least(least(p, q), least(r, s)), most(most(p, q), most(r, s))), NONNEGATIVE)


@inlined
def _mirrored(size: Interval, b: Interval) -> Interval:
    """The values of a ** b for negative a, given their size. Only whole exponents have any."""
    first, last = np.ceil(b[0]), np.floor(b[1])
    if not first <= last:
        return EMPTY
    if first < last:
        return hull(size, neg(size))
    return size if 2 * np.floor(first / 2) == first else neg(size)


@internal
def power(a: Interval, b: Interval) -> Interval:
    """As in NumPy, a negative base is legal with a whole exponent, however that is written."""
    below = _mirrored(_positive_power(neg(a), b), b) if a[0] < 0 else EMPTY
    return hull(_positive_power(a, b), below)


@internal
def power_back(z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    if not holds(b, 0.0):
        inverse = div(ONE, b)
        below = neg(_positive_power(_mirrored(z, b), inverse))
        a = hull(meet(a, _positive_power(z, inverse)), meet(a, below))
    if a[0] > 0:
        b = factor(log(z), b, log(a))
    return a, b


@inlined
def tanh(a: Interval) -> Interval:
    return meet(loose(math.tanh(a[0]), math.tanh(a[1])), UNIT)


@inlined
def tanh_back(z: Interval, a: Interval) -> Interval:
    if not (z[0] < 1 and z[1] > -1):
        return EMPTY
    return meet(a, loose(math.atanh(most(z[0], -1.0)), math.atanh(least(z[1], 1.0))))

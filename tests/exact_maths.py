"""What each function means, in mpmath and with none of uvar's rules, and awkward input to try it on.

An undefined value is `None`.
"""

import math
import operator
import sys

import mpmath
import numpy as np

from uvar.tape.expr import FUNCTIONS, Expr, interp, where
from uvar.tape.graph import Tape, Variable

mp = mpmath.mp.clone()
mp.prec = 200

MAX = sys.float_info.max
AWKWARD = [0, 0, 0, 5e-324, 2.0**-1022, 2.0**-500, 1e-160, 0.1, 0.5, 1, 1, 2, 3, 4, 709.8, 745.2]
AWKWARD += [2.0**52 + 1, 2.0**53, 1e22, 1.4e154, MAX, *(k * math.pi / 4 for k in (1, 2, 3, 4, 6, 8, 4e6))]
KNOTS, HEIGHTS = [-2.0, -0.5, 0.1, 1.0, 3.0], [1.0, -1.5, 0.3, 0.3, 2.0]


def _power(a, b):
    if (a < 0 and not mp.isint(b)) or (a == 0 and b < 0):
        return None
    if a == 0 or b == 0:
        return mp.mpf(b == 0)
    if abs(b) < 2000:
        return a**b
    return (-1 if a < 0 and not mp.isint(b / 2) else 1) * mp.exp(b * mp.log(abs(a)))  # far quicker here


def curve(a, xs, ys):
    if not xs[0] < a < xs[-1]:
        return ys[0] if a <= xs[0] else ys[-1]
    k = next(k for k in range(1, len(xs)) if a <= xs[k])
    return ys[k - 1] + (ys[k] - ys[k - 1]) * (a - xs[k - 1]) / (xs[k] - xs[k - 1])


def wrap(a):
    return a if abs(a) < 3 else mp.atan2(mp.sin(a), mp.cos(a))


UNARY = {
    "negative": operator.neg,
    "absolute": abs,
    "square": lambda a: a * a,
    "sqrt": lambda a: mp.sqrt(a) if a >= 0 else None,
    "reciprocal": lambda a: 1 / a if a else None,
    "exp": mp.exp,
    "expm1": mp.expm1,
    "log": lambda a: mp.log(a) if a > 0 else None,
    "log2": lambda a: mp.log(a, 2) if a > 0 else None,
    "log10": lambda a: mp.log10(a) if a > 0 else None,
    "log1p": lambda a: mp.log1p(a) if a > -1 else None,
    "sin": mp.sin,
    "cos": mp.cos,
    "tan": mp.tan,
    "arcsin": lambda a: mp.asin(a) if abs(a) <= 1 else None,
    "arccos": lambda a: mp.acos(a) if abs(a) <= 1 else None,
    "arctan": mp.atan,
    "sinh": mp.sinh,
    "cosh": mp.cosh,
    "tanh": mp.tanh,
    "sign": mp.sign,
    "radians": mp.radians,
    "degrees": mp.degrees,
    "wrap": wrap,
    "mod_turn": lambda a: wrap(a) + (2 * mp.pi if wrap(a) < 0 else 0),
    "interp": lambda a: curve(a, *([mp.mpf(str(v)) for v in column] for column in (KNOTS, HEIGHTS))),
}
BINARY = {
    "add": lambda a, b: mp.fadd(a, b, exact=True),
    "subtract": lambda a, b: mp.fsub(a, b, exact=True),
    "multiply": operator.mul,
    "divide": lambda a, b: a / b if b else None,
    "power": _power,
    "hypot": mp.hypot,
    "arctan2": mp.atan2,
    "minimum": min,
    "maximum": max,
}
COMPARISONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}
ARITY = {
    **dict.fromkeys([*UNARY, "logical_not"], 1),
    **dict.fromkeys([*BINARY, *COMPARISONS, "logical_and", "logical_or"], 2),
    **dict.fromkeys(["clip", "where"], 3),
}
_PLAIN = {**UNARY, **BINARY, "clip": lambda a, lo, hi: min(max(a, lo), hi)}
_LOGIC = {"logical_not": operator.not_, "logical_and": operator.and_, "logical_or": operator.or_}


def exactly(name, *args):
    """Comparisons and tests treat an undefined value as NumPy treats NaN."""
    truths = [a is None or a != 0 for a in args]
    undefined = any(a is None for a in args)
    if name == "where":
        return args[1] if truths[0] else args[2]
    if name in _LOGIC:
        return mp.mpf(_LOGIC[name](*truths))
    if name in COMPARISONS:
        return mp.mpf(name == "not_equal" if undefined else COMPARISONS[name](*args))
    return None if undefined else _PLAIN[name](*args)


RECORD = {
    **FUNCTIONS,
    "where": where,
    "wrap": lambda a: a.apply("wrap"),
    "mod_turn": lambda a: a % (2 * math.pi),
    "interp": lambda a: interp(a, KNOTS, HEIGHTS),
}


def states(names):
    """Unknowns on a new tape, one for each letter."""
    tape = Tape()
    return [Expr(tape, tape.variable(Variable("state", name))) for name in names]


def numbers(rng, shape):
    """Doubles of every size, many of them on or next to a special value."""
    awkward = rng.choice(AWKWARD, shape)
    kinds = [
        awkward,
        awkward,
        np.nextafter(awkward, rng.choice([0, MAX], shape)),
        rng.uniform(0, 1, shape),
        rng.uniform(0, 8, shape),
        10 ** rng.uniform(-20, 20, shape),
        10 ** rng.uniform(-320, 308, shape),
    ]
    return np.choose(rng.integers(len(kinds), size=shape), kinds) * rng.choice([-1.0, 1.0], shape)


def around(rng, lo, hi):
    """Intervals that hold [lo, hi], each end untouched, nudged, far off or infinite."""
    ends = []
    for end, side, outer in ((lo, -1, np.minimum), (hi, 1, np.maximum)):
        with np.errstate(over="ignore"):
            nudged = end + side * np.abs(end) * 10 ** rng.uniform(-16, 0, end.shape)
        kinds = [end, nudged, end + side * rng.uniform(0, 4, end.shape), outer(end, numbers(rng, end.shape))]
        ends.append(
            np.choose(rng.choice(5, end.shape, p=[0.4, 0.15, 0.2, 0.2, 0.05]), [*kinds, side * math.inf])
        )
    return np.stack(ends, axis=-2)


def bracket(value):
    """The nearest doubles on either side."""
    near = min(max(float(value), -MAX), MAX)
    return (
        near if near <= value else math.nextafter(near, -math.inf),
        near if near >= value else math.nextafter(near, math.inf),
    )


def holds(interval, value):
    return float(interval[0]) <= value <= float(interval[1])


def kept(boxes, points):
    """For each column, whether the box holds the point."""
    return ((boxes[:, 0] <= points) & (points <= boxes[:, 1])).all(axis=0)

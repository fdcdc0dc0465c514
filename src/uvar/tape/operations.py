"""The table of operations. Everything that a tape knows about one operation is in its entry."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from uvar.compiled import Floats, inlined
from uvar.interval import arithmetic, bearings, circular, piecewise, powers, rounding
from uvar.interval.rounding import Interval
from uvar.tape import scalars
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Curve, Number

ANYTHING = Number(0.0, -math.inf, math.inf)

Term = Expr | float
# An operation's value lies in sum(slope * argument) + offset, over the ranges of its arguments.
Line = tuple[Sequence[Term], Term]


class Operation(NamedTuple):
    """Rules written with `Expr` take the result `z` and then the arguments."""

    arity: int
    forward: Callable[..., Interval] | None
    backward: Callable[..., Any] | None = None
    point: Callable[..., Any] | None = None  # on arrays of plain numbers
    partials: Callable[..., Sequence[Term]] | None = None
    # A test that holds over a box only if the operation has no jump or pole there.
    smooth: Callable[..., Expr | None] | None = None
    # A tighter `Line` than Taylor's theorem gives, or the only one where there are corners.
    line: Callable[..., Line] | None = None
    curve: bool = False  # the compiled rules take the knots and values as well
    scalar: Callable[..., float] | None = None  # `point` on one number, if Numba cannot compile that
    quick: Callable[..., float] | None = None  # the same, to try first: NaN leaves the answer to `point`
    walls: bool = False  # its data is a map's `Walls`, which compiles the rules when they are needed


def _mid(a: Expr) -> Expr:
    return a.apply("middle")


def _positive(a: Expr) -> Expr:
    return (-a).apply("less", 0)


def _unbroken(z: Expr) -> Expr:
    """An angle whose range is under pi has not jumped."""
    return (z.apply("upper_end") - z.apply("lower_end")).apply("less", 3)


def _unit(a: Expr) -> Expr:
    return a.apply("or_entire").apply("meet", Number(0, -1, 1))


def _curve(z: Expr) -> Curve:
    curve: Curve = z.tape.nodes[z.slot].data
    return curve


def _power_smooth(z: Expr, a: Expr, b: Expr) -> Expr | None:
    exponent = z.tape.exact(b.slot)
    if exponent is None or not exponent.is_integer():
        return _positive(a)
    return None if exponent >= 0 else _positive(abs(a))


def _power_partials(z: Expr, a: Expr, b: Expr) -> Sequence[Term]:
    return (0 if z.tape.exact(b.slot) == 0 else b * a ** (b - 1)), z * a.apply("log")


def _mul_line(z: Expr, a: Expr, b: Expr) -> Line:
    p, q = _mid(a), _mid(b)
    return (q, p), (a - p) * (b - q) - p * q


def _hypot_line(z: Expr, a: Expr, b: Expr) -> Line:
    p, q = _mid(a), _mid(b)
    c, s = p / p.apply("hypot", q), q / p.apply("hypot", q)
    along, across = c * a + s * b, c * (b - q) - s * (a - p)
    gap = (across * across / (z + along)).apply("or_entire").apply("meet", z - along)
    return (c, s), gap.apply("meet", Number(0, 0, math.inf))


def _abs_line(z: Expr, a: Expr) -> Line:
    slope = _mid(_positive(a).apply("where", 1, -1))
    return (slope,), ((1 - slope) * a).apply("maximum", (-1 - slope) * a)


def _choice_line(first: Expr, a: Expr, b: Expr, pick: Callable[[Expr, Expr], Expr]) -> Line:
    share = _mid(first)
    return (share, 1 - share), pick((1 - share) * (a - b), share * (b - a))


def _where_line(z: Expr, test: Expr, a: Expr, b: Expr) -> Line:
    if z.tape.partial[a.slot] or z.tape.partial[b.slot]:
        # A branch's line says nothing where the branch is undefined, so it must get no weight there.
        return (0, test.apply("where", 1, 0), test.apply("where", 0, 1)), 0
    slopes, offset = _choice_line(test, a, b, lambda p, q: test.apply("where", p, q))
    return (0, *slopes), offset


def _interp_line(z: Expr, a: Expr, tilt: Expr) -> Line:
    slope = _mid(a.apply("slope", 0, data=_curve(z)))
    return (slope, 0), a.apply("interp", slope, data=_curve(z))


def _extreme(name: str, sign: int) -> Operation:
    def first(a: Expr, b: Expr) -> Expr:
        return (sign * a).apply("less", sign * b)

    return Operation(
        2,
        getattr(arithmetic, name),
        getattr(arithmetic, name + "_back"),
        getattr(np, name),
        lambda z, a, b: (first(a, b), 1 - first(a, b)),
        line=lambda z, a, b: _choice_line(first(a, b), a, b, lambda p, q: p.apply(name, q)),
    )


def _slope_at(x: Floats, _: Floats, xs: Floats, ys: Floats) -> Floats:
    slopes: Floats = np.concatenate([[0], np.diff(ys) / np.diff(xs), [0]])[np.searchsorted(xs, x)]
    return slopes


@inlined
def _slope(a: Interval, _: Interval, xs: Floats, ys: Floats) -> Interval:
    return piecewise.interp_slope(a, xs, ys)


@inlined
def _equal_back(_: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    return rounding.meet(a, b), rounding.meet(b, a)


@inlined
def _congruent_back(_: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    return circular.meet_angle(a, b), circular.meet_angle(b, a)


@inlined
def _bearing_back(_: Interval, y: Interval, x: Interval, angle: Interval) -> tuple[Interval, ...]:
    return bearings.bearing_back(y, x, angle)


def _of_walls(z: Expr, op: str, *others: Expr) -> Expr:
    """Another operation on the same map and arguments."""
    _, (first, *rest), walls = z.tape.nodes[z.slot]
    return z.at(first).apply(op, *map(z.at, rest), *others, data=walls)


def _ray_partials(z: Expr, x: Expr, y: Expr, angle: Expr) -> Sequence[Term]:
    normal = _of_walls(z, "facing")
    steep = -1 / (angle - normal).apply("cos")
    return steep * normal.apply("cos"), steep * normal.apply("sin"), z * (angle - normal).apply("tan")


def _ray_line(z: Expr, x: Expr, y: Expr, angle: Expr) -> Line:
    """Along any normal, the depth of the ray's end is that of its start plus z cos(angle - normal).

    That holds across jumps too, where the depths lie far apart.
    """
    normal, middle = _of_walls(z, "slant", z), _mid(angle)
    steep, swing = 1 / (middle - normal).apply("cos"), z * (angle - normal).apply("sin")
    offset = _of_walls(z, "depth", z) + (swing - _mid(swing)) * (angle - middle) - _mid(swing) * middle
    return (-steep * normal.apply("cos"), -steep * normal.apply("sin"), steep * _mid(swing)), steep * offset


def _overstep_partials(z: Expr, x: Expr, y: Expr) -> Sequence[Expr]:
    return [_of_walls(z, "outward").apply(op) for op in ("cos", "sin")]


def _overstep_line(z: Expr, x: Expr, y: Expr) -> Line:
    slopes, offset = _overstep_partials(z, x, y), _mid(x).apply("overstep", _mid(y), data=_curve(z))
    for slope, a in zip(slopes, (x, y), strict=True):
        offset += (slope - _mid(slope)) * (a - _mid(a)) - _mid(slope) * _mid(a)
    return [*map(_mid, slopes)], offset


def _on_map(name: str, arity: int, partials: Callable[..., Any], **rest: Any) -> dict[str, Operation]:
    def point(*args: Any) -> Any:
        return args[-1].at_points(name, *args[:-1])

    return {name: Operation(arity, None, None, point, partials, walls=True, **rest)}


def _entry(module: Any, name: str, point: Any, partials: Callable[..., Any], **rest: Any) -> Operation:
    arity = partials.__code__.co_argcount - 1
    return Operation(arity, getattr(module, name), getattr(module, name + "_back"), point, partials, **rest)


OPERATIONS: dict[str, Operation] = {
    "neg": _entry(arithmetic, "neg", np.negative, lambda z, a: (-1,)),
    "add": _entry(arithmetic, "add", np.add, lambda z, a, b: (1, 1)),
    "sub": _entry(arithmetic, "sub", np.subtract, lambda z, a, b: (1, -1)),
    "mul": _entry(arithmetic, "mul", np.multiply, lambda z, a, b: (b, a), line=_mul_line),
    "div": _entry(
        arithmetic,
        "div",
        np.divide,
        lambda z, a, b: (1 / b, -z / b),
        smooth=lambda z, a, b: _positive(abs(b)),
    ),
    "square": _entry(arithmetic, "square", np.square, lambda z, a: (2 * a,)),
    "sqrt": _entry(arithmetic, "sqrt", np.sqrt, lambda z, a: (0.5 / z,)),
    "hypot": _entry(
        arithmetic,
        "hypot",
        np.hypot,
        lambda z, a, b: (_unit(a / z), _unit(b / z)),
        line=_hypot_line,
        quick=scalars.hypot,
    ),
    "abs": _entry(
        arithmetic, "absolute", np.abs, lambda z, a: (_positive(a).apply("where", 1, -1),), line=_abs_line
    ),
    "minimum": _extreme("minimum", 1),
    "maximum": _extreme("maximum", -1),
    "exp": _entry(powers, "exp", np.exp, lambda z, a: (z,), quick=scalars.exp),
    "log": _entry(
        powers, "log", np.log, lambda z, a: (1 / a,), smooth=lambda z, a: _positive(a), quick=scalars.log
    ),
    "power": _entry(powers, "power", np.power, _power_partials, smooth=_power_smooth),
    "tanh": _entry(powers, "tanh", np.tanh, lambda z, a: (1 - z * z,)),
    "sin": _entry(circular, "sin", np.sin, lambda z, a: (a.apply("cos"),), quick=scalars.sin),
    "cos": _entry(circular, "cos", np.cos, lambda z, a: (-a.apply("sin"),), quick=scalars.cos),
    "tan": _entry(circular, "tan", np.tan, lambda z, a: (1 + z * z,)),
    "asin": _entry(circular, "asin", np.arcsin, lambda z, a: (1 / (1 - a * a).apply("sqrt"),)),
    "acos": _entry(circular, "acos", np.arccos, lambda z, a: (-1 / (1 - a * a).apply("sqrt"),)),
    "atan": _entry(circular, "atan", np.arctan, lambda z, a: (1 / (1 + a * a),), quick=scalars.atan),
    "atan2": _entry(
        bearings,
        "atan2",
        lambda y, x: np.arctan2(y + 0.0, x + 0.0),  # zero has no sign, as in the interval rule
        lambda z, y, x: (x / (x * x + y * y), -y / (x * x + y * y)),
        smooth=lambda z, y, x: _unbroken(z).apply("where", _positive(y.apply("hypot", x)), 0),
        quick=scalars.atan2,
    ),
    "wrap": _entry(
        circular,
        "wrap",
        lambda a: a - 2 * np.pi * np.floor(a / (2 * np.pi) + 0.5),
        lambda z, a: (1,),
        smooth=lambda z, a: _unbroken(z),
    ),
    "less": _entry(
        piecewise,
        "less",
        lambda a, b: 1.0 * (a < b),
        lambda z, a, b: (0, 0),
        line=lambda z, a, b: ((0, 0), z),
    ),
    "where": _entry(
        piecewise,
        "where",
        lambda t, a, b: np.where(t > 0, a, b),
        lambda z, t, a, b: (0, t, 1 - t),
        line=_where_line,
        scalar=scalars.where,
    ),
    # The second argument is a tilt, to subtract that multiple of the first. Only `_interp_line` sets it.
    "interp": Operation(
        2,
        piecewise.interp_less_line,
        piecewise.interp_back,
        lambda a, _, xs, ys: np.interp(a, xs, ys),
        lambda z, a, _: (a.apply("slope", 0, data=_curve(z)), 0),
        line=_interp_line,
        curve=True,
        scalar=scalars.interp,
    ),
    # The rest serve derivatives, enclosures and constraints. No user's formula holds them.
    "slope": Operation(2, _slope, None, _slope_at, lambda z, a, _: (0, 0), curve=True, scalar=scalars.slope),
    "meet": Operation(2, rounding.meet, None, lambda a, _: a, lambda z, a, _: (1, 0)),
    "or_entire": Operation(
        1, rounding.or_entire, None, np.nan_to_num, lambda z, a: (1,), scalar=scalars.finite
    ),
    "meet_angle": Operation(2, circular.meet_angle),
    "middle": Operation(1, rounding.middle),
    "lower_end": Operation(1, rounding.lower_end),
    "upper_end": Operation(1, rounding.upper_end),
    # On a map. `tape/walls.py` says what each means.
    **_on_map("ray", 3, _ray_partials, line=_ray_line, smooth=lambda z, *_: _of_walls(z, "one_wall")),
    **_on_map("facing", 3, lambda *_: (0, 0, 0)),
    **_on_map("overstep", 2, _overstep_partials, line=_overstep_line),
    **_on_map("outward", 2, lambda *_: (0, 0)),
    "one_wall": Operation(3, None, walls=True),
    **dict.fromkeys(("slant", "depth"), Operation(4, None, walls=True)),
    **dict.fromkeys(("inside_x", "inside_y"), Operation(2, None, walls=True)),
    # Constraints have no value; they only narrow their arguments.
    "equal": Operation(2, None, _equal_back),
    "congruent": Operation(2, None, _congruent_back),
    "bearing": Operation(3, None, _bearing_back),
}


def partials(z: Expr) -> list[Expr]:
    """The derivatives of a node with respect to each of its arguments."""
    op, args, _ = z.tape.nodes[z.slot]
    rule = OPERATIONS[op].partials
    assert rule is not None, op
    return [lift(z.tape, term) for term in rule(z, *map(z.at, args))]

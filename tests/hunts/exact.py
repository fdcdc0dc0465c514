"""Many points at once in decimal arithmetic, which shares nothing with the library.

Linear work is exact, and raises if it would round. Curved work has 70 digits, with mpmath for its functions.
An undefined value is NaN.
"""

import ast
import decimal
import functools
import math
from decimal import Decimal

import numpy as np
from exact_maths import exactly, mp
from mpmath.libmp import from_man_exp

LINEAR = decimal.Context(10_000, traps=[decimal.Inexact])
CURVED = decimal.Context(70, traps=[])
_WIDE = decimal.Context(10_000, traps=[])
TURN = Decimal(str(2 * mp.pi))
UNARY = "sqrt exp log log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh abs sign".split()
BINARY = ("{} + {}", "{} - {}", "{} * {}", "{} / {}", "hypot({}, {})", "arctan2({}, {})", "min({}, {})")
OTHERS = ("{}**2", "{}**3", "{}**-1", "{}**1.5", "abs({})**{}", "where({} > {}, {}, {})", "max({}, {})")


class TooLargeError(Exception):
    """The case has left the range in which the oracle works, and is not counted."""


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_formula(rng, leaves, depth):
    if not depth:
        return f"({pick(rng, *leaves) if rng.random() < 0.8 else rng.integers(-30, 31) / 10})"
    shape = pick(rng, f"{pick(rng, *UNARY)}({{}})", pick(rng, *BINARY), pick(rng, *BINARY, *OTHERS))
    return f"({shape.format(*(random_formula(rng, leaves, rng.integers(depth)) for _ in range(4)))})"


decimals = np.frompyfunc(lambda x: Decimal(repr(float(x))), 1, 1)


def floats(values):
    return np.asarray(values).astype(float)


def _above(value):
    near = float(value)
    return near if decimals(near) >= value else math.nextafter(near, math.inf)


def above(values):
    """The least floats whose shortest decimals are no less."""
    return floats(np.frompyfunc(_above, 1, 1)(values))


def below(values):
    return -above(-values)


def tenths(rng, *shape, most=20):
    return decimals(rng.integers(-most, most + 1, shape) / 10)


def turned(angles):
    """Into [0, 2 pi)."""
    rest = angles % TURN
    return np.where(rest < 0, rest + TURN, rest)


def _binary(value):
    """To 240 bits or more, and exactly if it is a double."""
    bits = 250 - 10 * (value.adjusted() if value else 0) // 3
    return mp.make_mpf(from_man_exp(int(_WIDE.multiply(value, 1 << bits)), -bits))


def _through_mpmath(name, count):
    @functools.lru_cache(10_000)  # a crowd has many copies of a state
    def one(*args):
        if any(a.is_nan() for a in args):
            return Decimal("NaN")
        if name in ("exp", "sinh", "cosh", "power") and abs(args[-1]) > 200:
            raise TooLargeError
        if any(not -300 < a.adjusted() < 40 and a for a in args):
            raise TooLargeError
        value = exactly(name, *map(_binary, args))
        if value is None:
            return Decimal("NaN")
        sign, digits, exponent, _ = mp.convert(value)._mpf_
        return CURVED.multiply(-digits if sign else digits, _two_to(exponent))

    return np.frompyfunc(one, count, 1)


def _interp(x, xs, ys):
    shares = (_FUNCTIONS["clip"]((x - a) / (b - a), Decimal(0), Decimal(1)) for a, b in zip(xs, xs[1:]))  # noqa: B905, RUF007
    return ys[0] + sum(rise * share for rise, share in zip(np.diff(ys), shares, strict=True))


def _either(choose):
    return np.frompyfunc(lambda a, b: a + b if a.is_nan() or b.is_nan() else choose(a, b), 2, 1)


_two_to = functools.cache(lambda exponent: CURVED.power(2, exponent))
_power = _through_mpmath("power", 2)
_FUNCTIONS = {
    **{name: _through_mpmath(name, 1) for name in (*UNARY, "wrap")},
    "atan": _through_mpmath("arctan", 1),
    **dict.fromkeys(["atan2", "arctan2"], _through_mpmath("arctan2", 2)),
    "abs": abs,
    "sqrt": np.frompyfunc(Decimal.sqrt, 1, 1),
    "hypot": lambda *sides: _FUNCTIONS["sqrt"](sum(side * side for side in sides)),
    "min": _either(min),
    "max": _either(max),
    "clip": lambda x, lo, hi: _FUNCTIONS["min"](_FUNCTIONS["max"](x, lo), hi),
    "where": lambda test, a, b: np.where(test, a, b)[()],
    "interp": _interp,
    "Div": np.frompyfunc(lambda a, b: a / b if b else Decimal("NaN"), 2, 1),
    "Pow": lambda a, b: a**b if np.ndim(b) == 0 and b in (2, 3) else _power(a, b),
    "number": functools.cache(Decimal),
}


class _InDecimals(ast.NodeTransformer):
    def visit_Constant(self, node):
        return ast.Call(ast.Name("number", ast.Load()), [ast.Constant(repr(node.value))], [])

    def visit_BinOp(self, node):
        name, node = type(node.op).__name__, self.generic_visit(node)
        return (
            ast.Call(ast.Name(name, ast.Load()), [node.left, node.right], []) if name in _FUNCTIONS else node
        )


@functools.lru_cache(100)
def _compiled(formula):
    return compile(
        ast.fix_missing_locations(_InDecimals().visit(ast.parse(formula, mode="eval"))), "", "eval"
    )


def evaluate(formula, values, shape):
    return np.full(shape, eval(_compiled(formula), _FUNCTIONS, values), dtype=object)


def hull(points):
    """The corners of some points in the plane, anticlockwise."""
    ordered, corners = sorted({*map(tuple, points)}), []
    for side in (ordered, ordered[::-1]):
        chain = []
        for point in side:
            while len(chain) > 1 and area(np.array([*chain[-2:], point])) <= 0:
                chain.pop()
            chain.append(point)
        corners += chain[:-1]
    return np.array(corners or ordered, object).reshape(-1, 2)


def area(ring):
    """Negative if the ring goes clockwise."""
    return sum(ring[k - 1, 0] * y - ring[k - 1, 1] * x for k, (x, y) in enumerate(ring)) / 2


def is_defined(values):
    if values.dtype == object and (abs(values) > Decimal("1e250")).any():
        raise TooLargeError
    return values == values

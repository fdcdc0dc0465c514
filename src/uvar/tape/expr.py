"""A slot of a tape that behaves like a number, and the functions that may be applied to it."""

import functools
import math
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from uvar.errors import InputError
from uvar.tape.graph import Curve, NamedCurve, Node, Number, Tape, Variable

_SCALARS = (int, float, Decimal, np.integer, np.floating, np.bool_, Number)
_MAX = sys.float_info.max
PI = Number.of(math.pi)


def _operator(name: str, reflected: bool = False) -> Callable[["Expr", Any], "Expr"]:
    def method(self: "Expr", other: Any) -> Any:
        if not isinstance(other, Expr):
            if not isinstance(other, _SCALARS):
                return NotImplemented
            other = lift(self.tape, other)
        return FUNCTIONS[name](other, self) if reflected else FUNCTIONS[name](self, other)

    return method


class Expr:
    """Arithmetic on one of these is recorded on its tape."""

    __slots__ = ("slot", "tape")

    def __init__(self, tape: Tape, slot: int) -> None:
        self.tape, self.slot = tape, slot

    def apply(self, op: str, *others: Any, data: Any = None) -> "Expr":
        """The operation `op`, with this as its first argument."""
        slots = [lift(self.tape, other).slot for other in others]
        return Expr(self.tape, self.tape.apply(op, self.slot, *slots, data=data))

    def at(self, slot: int) -> "Expr":
        return Expr(self.tape, slot)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __mod__ = _operator("remainder")
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __le__, __ge__ = _operator("less_equal"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __and__, __or__ = _operator("logical_and"), _operator("logical_or")

    def __bool__(self) -> bool:
        raise InputError("a branch depends on an unknown value; use np.where, np.minimum or np.clip")

    def __neg__(self) -> "Expr":
        return self.apply("neg")

    def __pos__(self) -> "Expr":
        return self

    def __abs__(self) -> "Expr":
        return self.apply("abs")

    def __invert__(self) -> "Expr":
        return where(self, 0, 1)


def lift(tape: Tape, value: Any) -> Expr:
    """`value` as an expression, if it is a plain number."""
    if isinstance(value, Expr):
        return value
    if not isinstance(value, _SCALARS):
        hint = "; an angle is marked last, as in uv.angle(a + noise)" * isinstance(value, dict)
        raise InputError(f"expected a number, but got {type(value).__name__}{hint}")
    is_cached = type(value) is int or (isinstance(value, float) and value != 0)  # which has two signs
    return Expr(tape, tape.record((_constant if is_cached else _constant.__wrapped__)(value)))


@functools.lru_cache(maxsize=1024, typed=True)
def _constant(value: Any) -> Node:
    number = value if isinstance(value, Number) else Number.of(value)
    if math.isnan(number.value):
        raise InputError("a constant is NaN")
    # An infinite constant, as in clip(x, 0, inf), stands for a number beyond all doubles.
    return Node("number", (), Number(number.value, min(number.lo, _MAX), max(number.hi, -_MAX)))


def where(test: Expr, a: Any, b: Any) -> Expr:
    return _truth(test).apply("where", a, b)


def interp(x: Expr, xs: Any, ys: Any) -> Expr:
    if not isinstance(xs, Expr) and not isinstance(ys, Expr):
        return x.apply("interp", 0, data=Curve.through(xs, ys))
    leaves = [x.tape.nodes[c.slot].data if isinstance(c, Expr) else None for c in (xs, ys)]
    names = [leaf.name for leaf in leaves if isinstance(leaf, Variable) and "." in leaf.name]
    if len(names) < 2:
        raise InputError("interp needs two columns of a table, as in interp(soc, ocv.soc, ocv.volts)")
    return x.apply("interp", 0, data=NamedCurve(*names))


def _truth(x: Expr) -> Expr:
    """`x` as 0 or 1. As in NumPy, an undefined value is true."""
    if is_truth(x):
        return x
    return ~_at_most(abs(x), lift(x.tape, 0)) if x.tape.partial[x.slot] else _positive(abs(x))


def is_truth(x: Expr) -> bool:
    nodes, stack, seen = x.tape.nodes, [x.slot], set()
    while stack:
        if (slot := stack.pop()) not in seen and nodes[slot].op == "where":
            stack.extend(nodes[slot].args[1:])
        elif slot not in seen and nodes[slot].op != "less" and x.tape.exact(slot) not in (0, 1):
            return False
        seen.add(slot)
    return True


def _and_defined(test: Expr, *operands: Expr) -> Expr:
    """As in NumPy, a comparison with an undefined value is false, not undefined. Poles count too."""
    tape, one = test.tape, lift(test.tape, 1)
    defined: dict[int, Expr] = {}
    for slot in tape.ancestors(x.slot for x in operands if tape.partial[x.slot]):
        op, args, _ = tape.nodes[slot]
        result = one
        if op == "where" and tape.partial[slot]:  # its test is always defined
            result = test.at(args[0]).apply("where", defined[args[1]], defined[args[2]])
        elif tape.partial[slot]:
            result = _in_domain(op, [test.at(arg) for arg in args])
            for arg in args:
                result = _both(defined[arg], result)
        defined[slot] = result
    for x in operands:
        test = _both(defined.get(x.slot, one), test)
    return test


def _both(first: Expr, second: Expr) -> Expr:
    return second if first.tape.exact(first.slot) == 1 else first.apply("where", second, 0)


def _in_domain(op: str, args: list[Expr]) -> Expr:
    a, tape = args[0], args[0].tape
    if op in ("asin", "acos"):
        return lift(tape, 1).apply("less", abs(a)).apply("where", 0, 1)
    if op == "sqrt":
        return a.apply("less", 0).apply("where", 0, 1)
    if op == "log":
        return _positive(a)
    if op == "div":
        return _positive(abs(args[1]))
    return _power_defined(*args) if op == "power" else lift(tape, 1)


def _positive(a: Expr) -> Expr:
    return lift(a.tape, 0).apply("less", a)


def _power_defined(a: Expr, b: Expr) -> Expr:
    exponent = a.tape.exact(b.slot)
    if exponent is not None and exponent.is_integer():
        return lift(a.tape, 1) if exponent >= 0 else _positive(abs(a))
    # A negative base needs a whole exponent, so sin(pi b) = 0. Plain floating point needs some slack there.
    fractional = lift(a.tape, Number(1e-9, 0, 1e-9)).apply("less", abs((b * PI).apply("sin")))
    undefined = a.apply("less", 0).apply("where", fractional, b.apply("less", 0))
    return _positive(a).apply("where", 1, ~undefined)


def _less(a: Expr, b: Expr) -> Expr:
    return _and_defined(a.apply("less", b), a, b)


def _at_most(a: Expr, b: Expr) -> Expr:
    return _and_defined(~b.apply("less", a), a, b)


def _equal(a: Expr, b: Expr) -> Expr:
    return _at_most(a, b) & _at_most(b, a)


def _remainder(a: Expr, period: Expr) -> Expr:
    turns = (lift(a.tape, 2) * PI, lift(a.tape, PI) * 2, lift(a.tape, 2 * math.pi))
    if all(period.slot != turn.slot for turn in turns):
        raise InputError("% works only as % (2 * pi)")
    return (a - PI).apply("wrap") + PI


def _direct(op: str) -> Callable[..., Expr]:
    def function(a: Expr, *others: Any) -> Expr:
        if len(others) == 1 and type(b := others[0]) is Expr:  # most of all tracing
            return Expr(a.tape, a.tape.apply(op, a.slot, b.slot))
        return a.apply(op, *others)

    return function


def fold(op: str, *args: Expr) -> Expr:
    return functools.reduce(_direct(op), args)


# Functions of expressions, by the names of NumPy's universal functions.
FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{op: _direct(op) for op in ("add", "power", "square", "sqrt", "exp", "log", "tanh", "hypot")},
    **{op: _direct(op) for op in ("sin", "cos", "tan", "minimum", "maximum")},
    **{"arc" + op[1:]: _direct(op) for op in ("asin", "acos", "atan", "atan2")},
    **dict.fromkeys(("absolute", "fabs"), _direct("abs")),
    **dict.fromkeys(("positive", "conjugate"), lambda a: a),
    **dict.fromkeys(("radians", "deg2rad"), lambda a: a * (lift(a.tape, PI) / 180)),
    **dict.fromkeys(("degrees", "rad2deg"), lambda a: a * (180 / lift(a.tape, PI))),
    **dict.fromkeys(("logical_and", "bitwise_and"), lambda a, b: where(a, _truth(b), 0)),
    **dict.fromkeys(("logical_or", "bitwise_or"), lambda a, b: where(a, 1, _truth(b))),
    **dict.fromkeys(("logical_not", "invert"), Expr.__invert__),
    "subtract": _direct("sub"),
    "multiply": _direct("mul"),
    "divide": _direct("div"),
    "negative": _direct("neg"),
    "float_power": _direct("power"),
    "reciprocal": lambda a: 1 / a,
    "remainder": _remainder,
    "log2": lambda a: a.apply("log") / lift(a.tape, 2).apply("log"),
    "log10": lambda a: a.apply("log") / lift(a.tape, 10).apply("log"),
    "log1p": lambda a: (1 + a).apply("log"),
    "expm1": lambda a: a.apply("exp") - 1,
    "sinh": lambda a: (a.apply("exp") - (-a).apply("exp")) * 0.5,
    "cosh": lambda a: (a.apply("exp") + (-a).apply("exp")) * 0.5,
    "sign": lambda a: where(a < 0, -1, (-a).apply("less", 0)),
    "clip": lambda a, lo, hi: a.apply("maximum", lo).apply("minimum", hi),
    "less": _less,
    "greater": lambda a, b: _less(b, a),
    "less_equal": _at_most,
    "greater_equal": lambda a, b: _at_most(b, a),
    "equal": _equal,
    "not_equal": lambda a, b: ~_equal(a, b),
}

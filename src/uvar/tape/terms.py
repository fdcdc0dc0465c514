"""A formula as a weighted sum of terms, with each weight enclosed."""

import heapq
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from uvar.tape.conditions import ZERO
from uvar.tape.graph import Node, Number, Tape

ONE = Number(1.0, 1.0, 1.0)


def negated(a: Number) -> Number:
    return Number(0 - a.value, 0 - a.hi, 0 - a.lo)


def plus(a: Number, b: Number) -> Number:
    if a == ZERO or b == ZERO:
        return b if a == ZERO else a
    return Number(a.value + b.value, _sum_down(a.lo, b.lo), -_sum_down(-a.hi, -b.hi))


def times(a: Number, b: Number) -> Number:
    if a == ONE or b == ZERO or b == ONE or a == ZERO:
        return b if a == ONE or b == ZERO else a
    corners = {(p, q) for p in a[1:] for q in b[1:]}
    lo, hi = min(_product_down(p, q) for p, q in corners), -min(_product_down(-p, q) for p, q in corners)
    return Number(a.value * b.value, lo, hi)


def _sum_down(a: float, b: float) -> float:
    total = a + b
    if math.isinf(a) or math.isinf(b):
        return -math.inf if math.isnan(total) else total
    big, small = (a, b) if abs(a) > abs(b) else (b, a)
    return total if math.isfinite(total) and small >= total - big else math.nextafter(total, -math.inf)


def _product_down(a: float, b: float) -> float:
    product = a * b if a and b else 0.0
    if math.isinf(a) or math.isinf(b):
        return product
    if math.isfinite(product):
        (p, q), (r, s), (t, u) = a.as_integer_ratio(), b.as_integer_ratio(), product.as_integer_ratio()
        if t * q * s <= p * r * u:
            return product
    return math.nextafter(product, -math.inf)


def reciprocal(a: Number) -> Number | None:
    if not (math.isfinite(a.lo) and math.isfinite(a.hi)) or not (a.lo > 1e-300 or a.hi < -1e-300):
        return None
    if a.lo == a.hi and Fraction(1 / a.lo) * Fraction(a.lo) == 1:
        return Number(*[1 / a.lo] * 3)
    return Number(1 / a.value, math.nextafter(1 / a.hi, -math.inf), math.nextafter(1 / a.lo, math.inf))


class Sum(NamedTuple):
    """Each term is a variable or a nonlinear formula. One of weight 0 stays if it could be undefined."""

    weights: dict[int, Number]
    constant: Number


class Terms:
    """Splits the formulas of one tape, which may grow meanwhile."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self._varies: list[bool] = []
        self._constants: dict[int, Number | None] = {}

    def varies(self, slot: int) -> bool:
        for op, args, _ in self.tape.nodes[len(self._varies) : slot + 1]:
            self._varies.append(op == "variable" or any(self._varies[arg] for arg in args))
        return self._varies[slot]

    def constant(self, slot: int) -> Number | None:
        """The value of a formula that has no variables, if it is surely defined and finite."""
        if self.varies(slot):
            return None
        for here in self.tape.ancestors([slot], stop=self._constants.keys()):
            if here not in self._constants:
                node = self.tape.nodes[here]
                value = evaluated(node, [self._constants[arg] for arg in node.args])
                self._constants[here] = value if value and all(map(math.isfinite, value)) else None
        return self._constants[slot]

    def of(self, root: int) -> Sum:
        pending, heap = {root: ONE}, [-root]
        weights, constant = dict[int, Number](), ZERO
        while heap:
            slot = -heapq.heappop(heap)
            weight = pending.pop(slot)
            if (value := self.constant(slot)) is not None:
                constant = plus(constant, times(weight, value))
            elif (shares := self._shares(slot)) is None:
                if weight != ZERO or self.tape.partial[slot]:
                    weights[slot] = weight
            else:
                for arg, share in shares:
                    if arg not in pending:
                        heapq.heappush(heap, -arg)
                    pending[arg] = plus(pending.get(arg, ZERO), times(weight, share))
        return Sum(weights, constant)

    def _shares(self, slot: int) -> list[tuple[int, Number]] | None:
        """The weight of each argument, if the operation is linear in them."""
        op, args, _ = self.tape.nodes[slot]
        if op in ("add", "sub", "neg"):
            signs = [ONE, ONE if op == "add" else negated(ONE)]
            return [*zip(args, signs[-len(args) :], strict=True)]
        if op == "mul":
            for a, b in (args, args[::-1]):
                if (factor := self.constant(b)) is not None:
                    return [(a, factor)]
        if op == "div" and (divisor := self.constant(args[1])) and (factor := reciprocal(divisor)):
            return [(args[0], factor)]
        return None


def evaluated(node: Node, arguments: Sequence[Number | None]) -> Number | None:
    """One operation, unless it may be undefined. An exact result of arithmetic is not widened."""
    (op, _, data), values = node, [value for value in arguments if value is not None]
    if op == "number":
        return Number(*data)
    if len(values) < len(arguments):
        return None
    a, b = values[0], values[-1]
    if op in ("neg", "add", "sub"):
        return plus(a if op != "neg" else ZERO, b if op == "add" else negated(b))
    if op in ("abs", "square"):
        size = Number(abs(a.value), max(a.lo, -a.hi, 0.0), max(-a.lo, a.hi))
        return size if op == "abs" else times(size, size)
    if op == "mul":
        return times(a, b)
    if op == "div" and (factor := reciprocal(b)):
        return times(a, factor)
    return _enclosed(op, values, data)


def _enclosed(op: str, values: list[Number], data: object) -> Number | None:
    """One operation, by its interval rule."""
    from uvar.tape.evaluation import at_points, over_boxes
    from uvar.tape.expr import Expr

    tape = Tape()
    value = Expr(tape, tape.apply(op, *map(tape.number, values), data=data))
    defined = (value.apply("minimum", 0) < 1) if tape.partial[value.slot] else value.at(tape.number(1))
    (lo, hi), (surely, _) = over_boxes(tape, [value.slot, defined.slot], [], np.zeros((1, 2, 1)))[..., 0]
    if op == "tan" and math.isinf(hi - lo):  # no double is a pole, but a range may hold one
        return None
    middle = float(np.clip(at_points(tape, [value.slot], {})[0], lo, hi))
    return Number(middle, float(lo), float(hi)) if surely == 1 else None

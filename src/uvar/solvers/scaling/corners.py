"""A tape rewritten for Newton's method, with parameters that round its corners and freeze its branches."""

import math
from collections.abc import Sequence

import numpy as np

from uvar.tape.conditions import fresh
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Tape

_MAX_KNOTS = 64  # a finer curve is nearly smooth as it is
_FAR = 1e100  # stands for the length of a ray that meets no wall


class Softened:
    """Copies of some roots, which equal them while every parameter is 0.

    Each of `radii` rounds the corners of one operation, over that much of its `corners`, which are the
    values that it bends in. Each of `biases`, made infinite, fixes one comparison: -inf true, and inf false.
    The comparison itself holds where its `gaps` is negative.
    """

    def __init__(self, tape: Tape, roots: Sequence[int]) -> None:
        self.radii: list[int] = []
        self.corners: list[tuple[int, int]] = []
        self.biases: list[int] = []
        self.gaps: dict[int, int] = {}  # by the comparison's slot
        self.copies: dict[int, int] = {}
        varying, self._endless = set[int](), set[int]()
        for slot in tape.ancestors(roots):
            op, args, data = tape.nodes[slot]
            self.copies[slot] = slot
            if op == "variable" or not varying.isdisjoint(args):
                varying.add(slot)
            if op == "ray" or not self._endless.isdisjoint(args):
                self._endless.add(slot)
            if args and slot in varying:
                copies = [Expr(tape, self.copies[arg]) for arg in args]
                self.copies[slot] = self._rewritten(
                    slot, copies, copies[0].apply(op, *copies[1:], data=data)
                ).slot

    def _rewritten(self, slot: int, args: list[Expr], plain: Expr) -> Expr:
        tape, a, b = plain.tape, args[0], args[-1]
        op, _, curve = tape.nodes[slot]
        if any(tape.nodes[x.slot].op == "number" and math.isinf(tape.nodes[x.slot].data.value) for x in args):
            return plain
        if slot in self._endless and op in ("less", "minimum", "maximum"):
            a, b = (x.apply("minimum", _FAR).apply("maximum", -_FAR) for x in (a, b))
        if op == "less":
            self.biases.append(fresh(tape))
            self.gaps[slot] = (a - b).slot
            return (a + a.at(self.biases[-1])).apply("less", b)
        if op == "abs":
            return a.apply("hypot", self._radius(a, a))
        if op == "hypot":
            return a.apply("hypot", b.apply("hypot", self._radius(a, b)))
        if op == "maximum":
            return plain + _fillet(a - b, self._radius(a - b, a - b))
        if op == "minimum":
            return plain - _fillet(b - a, self._radius(b - a, b - a))
        if op == "interp" and len(curve.xs) <= _MAX_KNOTS:
            radius = self._radius(a, a)
            bends = np.diff(np.diff(curve.ys) / np.diff(curve.xs), prepend=0, append=0)
            terms = (_fillet(a - x, radius) * bend for x, bend in zip(curve.xs, bends, strict=True))
            return plain + sum(terms, lift(tape, 0))
        return plain

    def _radius(self, a: Expr, b: Expr) -> Expr:
        self.corners.append((a.slot, b.slot))
        self.radii.append(fresh(a.tape))
        return a.at(self.radii[-1])


def _fillet(x: Expr, radius: Expr) -> Expr:
    """What to add to max(x, 0) to make it smooth."""
    return (x.apply("hypot", radius) - abs(x)) * 0.5


def domain(tape: Tape, slot: int) -> list[int]:
    """Values that must be at most 0 for an operation to be defined. Poles are left out."""
    op, args, _ = tape.nodes[slot]
    if op in ("asin", "acos"):
        return [(Expr(tape, args[0]) - 1).slot, (-1 - Expr(tape, args[0])).slot]
    exponent = tape.exact(args[1]) if op == "power" else None
    if op in ("sqrt", "log", "power") and (exponent is None or not exponent.is_integer()):
        return [tape.apply("neg", args[0])]
    return []

"""Which formulas are convex or concave, as far as the rules of composition prove."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from uvar.tape.evaluation import at_points
from uvar.tape.graph import Tape


class _Shape(NamedTuple):
    convex: bool = False
    concave: bool = False
    positive: bool = False  # or zero

    def times(self, factor: float) -> "_Shape":
        return self if factor >= 0 else _Shape(self.concave, self.convex)


class Curvatures:
    """The shapes of some roots and their ancestors, where the `positive` variables are at least 0."""

    def __init__(self, tape: Tape, roots: Sequence[int], positive: Iterable[int] = ()) -> None:
        self._tape, self._constants = tape, constants(tape, roots)
        self._shapes = {slot: _Shape(True, True, True) for slot in positive}
        for slot in tape.ancestors(roots):
            self._shapes.setdefault(slot, self._shape(slot))

    def convex(self, slot: int) -> bool:
        return self._shapes[slot].convex

    def affine(self, slot: int) -> bool:
        return self._shapes[slot].convex and self._shapes[slot].concave

    def _shape(self, slot: int) -> _Shape:
        op, args, _ = self._tape.nodes[slot]
        if slot in self._constants or op == "variable":
            return _Shape(True, True, self._constants.get(slot, -1) >= 0)
        a, b = self._shapes[args[0]], self._shapes[args[-1]]
        p, q = self._constants.get(args[0]), self._constants.get(args[-1])
        if op == "neg":
            return a.times(-1)
        if op in ("add", "sub"):
            return _Shape(*map(min, a, b if op == "add" else b.times(-1)))
        if op in ("mul", "div") and q is not None:
            return a.times(q)
        if op == "mul" and p is not None:
            return b.times(p)
        if op in ("square", "abs", "hypot") or (op == "power" and q and q > 0 and q % 2 == 0):
            return _Shape(all(s.convex and (s.concave or s.positive) for s in (a, b)), False, True)
        if op == "exp" or (op == "power" and q and q >= 1 and a.positive):
            return _Shape(a.convex, False, True)
        if op in ("sqrt", "log") or (op == "power" and q and 0 < q < 1):
            return _Shape(False, a.concave, op != "log")
        if op == "maximum":
            return _Shape(a.convex and b.convex, False, a.positive or b.positive)
        if op == "minimum":
            return _Shape(False, a.concave and b.concave, a.positive and b.positive)
        return _Shape()


def constants(tape: Tape, roots: Sequence[int]) -> dict[int, float]:
    """The value of each ancestor of the roots that depends on no variable."""
    fixed = set[int]()
    for slot in tape.ancestors(roots):
        if tape.nodes[slot].op != "variable" and fixed.issuperset(tape.nodes[slot].args):
            fixed.add(slot)
    return dict(zip(fixed, map(float, at_points(tape, [*fixed], {})), strict=True))

"""Formulas that are evaluated again and again, with NumPy. Nothing waits to be compiled."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from uvar.tape.graph import Tape, Variable
from uvar.tape.operations import OPERATIONS

# On single numbers, these are ten times as quick as NumPy's functions.
_OPERATORS = {name: getattr(operator, name) for name in ("neg", "add", "sub", "mul")} | {
    "div": operator.truediv
}


class Prepared:
    """What depends only on the `known` values is worked out once. The caller silences NumPy's warnings."""

    def __init__(
        self, tape: Tape, roots: Sequence[int], varying: Sequence[int], known: Mapping[Variable, Any]
    ) -> None:
        self._roots, self._varying, moves = roots, varying, {*varying}
        self._fixed: dict[int, Any] = {}
        self._steps: list[tuple[int, Callable[..., Any], tuple[int, ...]]] = []
        for slot in tape.ancestors(roots):
            op, args, data = tape.nodes[slot]
            if args:
                rule: Any = _OPERATORS.get(op) or OPERATIONS[op].point
                rule = _with(rule, data.operands) if data else rule
                if moves.isdisjoint(args):
                    self._fixed[slot] = rule(*map(self._fixed.__getitem__, args))
                else:
                    moves.add(slot)
                    self._steps.append((slot, rule, args))
            elif slot not in moves:
                self._fixed[slot] = np.float64(data.value) if op == "number" else known[data]

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        """The roots, from an array or a NumPy number for each slot that varies."""
        found = self._fixed.copy()
        found.update(zip(self._varying, inputs, strict=True))
        for slot, rule, args in self._steps:
            if len(args) == 2:
                found[slot] = rule(found[args[0]], found[args[1]])
            else:
                found[slot] = rule(*map(found.__getitem__, args))
        return [*map(found.__getitem__, self._roots)]


def _with(rule: Callable[..., Any], operands: Sequence[Any]) -> Callable[..., Any]:
    return lambda *args: rule(*args, *operands)

"""A region's conditions as one-sided formulas, each with the scale that a point needs of it."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.tape.conditions import Condition, Region, Within, flattened, leaves
from uvar.tape.curvature import Curvatures, constants
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Tape


class Side(NamedTuple):
    """One limit of a condition. Where the width from its centre is not positive, it is hard."""

    excess: int  # at most 0 where the side holds, or exactly 0 for an equation
    scale: int | None  # undefined unless the width is positive
    width: int | None
    span: float  # half the distance to the other limit
    limit: float
    equation: bool = False


class Sides:
    """The sides of a region, on a tape of their own. Arrays of values are [side] or [side, point]."""

    def __init__(self, region: Region) -> None:
        self.region = region = region.onto(Tape())
        self.tape, self.variables = region.tape, region.variables()
        self._fixed = constants(
            self.tape, [c.centre for c in leaves(region.conditions) if c.centre is not None]
        )
        self.all: list[Side] = []
        self._places: dict[Within, range] = {}
        for leaf in dict.fromkeys(leaves(region.conditions)):
            start = len(self.all)
            self.all += self._split(leaf)
            self._places[leaf] = range(start, len(self.all))
        self.equations = np.array([side.equation for side in self.all], dtype=bool)
        self.scaled = np.array([side.scale is not None for side in self.all], dtype=bool)
        self.excesses = [side.excess for side in self.all]
        self.scales = [side.excess if side.scale is None else side.scale for side in self.all]

    def by_owner(self, values: Floats) -> Floats:
        """Each owner's value, from its sides' values, which are at least 0: "and" is max, and "or" is min."""
        found = [self._value(condition, values) for condition in self.region.conditions]
        return np.array(found).reshape(-1, *values.shape[1:]) if found else values[:0]

    def choice(self, values: Floats) -> list[tuple[int, int]]:
        """The (owner, side) pairs that count, if each union takes its parts of least value."""

        def chosen(condition: Condition) -> Iterator[int]:
            if isinstance(condition, Within):
                yield from self._places[condition]
                return
            needed, parts = condition
            if needed < len(parts):
                parts = tuple(sorted(parts, key=lambda part: float(self._value(part, values))))
            for part in parts[: max(needed, 0)]:
                yield from chosen(part)

        return [(k, side) for k, c in enumerate(self.region.conditions) for side in sorted({*chosen(c)})]

    def is_convex(self) -> bool:
        if not all(isinstance(c, Within) for c in flattened(self.region.conditions)):
            return False
        shapes = Curvatures(self.tape, [*self.excesses, *self.scales])
        return not any(self.tape.partial[slot] for slot in self.region.outputs) and all(
            shapes.affine(side.excess)
            if side.equation
            else shapes.convex(side.excess) and shapes.convex(scale)
            for side, scale in zip(self.all, self.scales, strict=True)
        )

    def _value(self, condition: Condition, values: Floats) -> Floats:
        if isinstance(condition, Within):
            places = self._places[condition]
            return np.asarray(np.maximum(values[places[0]], values[places[-1]]))
        needed, parts = condition
        if not 0 < needed <= len(parts):
            return np.full(values.shape[1:], 0.0 if needed <= 0 else np.inf)
        return np.asarray(np.sort([self._value(part, values) for part in parts], axis=0)[needed - 1])

    def _split(self, leaf: Within) -> list[Side]:
        value, lo, hi = Expr(self.tape, leaf.slot), leaf.lo.value, leaf.hi.value
        span = hi / 2 - lo / 2
        if lo > hi or lo == math.inf or hi == -math.inf:
            return [Side(self.tape.number(1), None, None, math.inf, 0.0)]
        if lo == hi:
            gap = (value - leaf.hi).apply("wrap") if leaf.angle else value - leaf.hi
            return [Side(gap.slot, None, None, math.inf, hi, equation=True)]
        if (lo, hi) == (-math.inf, math.inf) or (leaf.angle and math.isinf(span)):
            return [Side((value * 0 - 1).slot, None, None, math.inf, 0.0)]  # it need only be defined
        if leaf.angle:
            # The circle is cut where both limits need the same scale.
            middle = lift(self.tape, lo + span)
            if leaf.centre is not None:
                middle = value.at(leaf.centre) + (middle - value.at(leaf.centre)) * (math.pi / span)
            value = (value - middle).apply("wrap") + middle
        sides = []
        for sign, limit in ((1, leaf.hi), (-1, leaf.lo)):
            if math.isinf(limit.value):
                continue
            side = Side(((value - limit) * sign).slot, None, None, span, limit.value)
            fixed = None if leaf.centre is None else self._fixed.get(leaf.centre)
            if leaf.centre is not None and (fixed is None or sign * (limit.value - fixed) > 0):
                width = (lift(self.tape, limit) - value.at(leaf.centre)) * sign
                positive = width.apply("sqrt").apply("square") if fixed is None else width
                scale = (value - value.at(leaf.centre)) * sign / positive
                side = side._replace(scale=scale.slot, width=width.slot)
            sides.append(side)
        return sides

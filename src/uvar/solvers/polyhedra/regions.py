"""A piecewise linear region as a union of polyhedra. Its constants are combined with no rounding."""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from uvar.compiled import Floats
from uvar.solvers.convex.bridge import region_of
from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.solvers.polyhedra.budget import budget, spend
from uvar.solvers.polyhedra.lifted import ONE, Form, Lifted, Row, added
from uvar.solvers.polyhedra.simplex import Tableau
from uvar.solvers.polyhedra.vectors import rational
from uvar.tape.conditions import AtLeast, Condition, Region, Within, all_of, flattened, leaves
from uvar.tape.graph import Number

_ZERO = Fraction(0)


class Pieces(NamedTuple):
    """They are `sure` unless some constant had already been rounded, so that its value is only near."""

    parts: list[Lifted]
    sure: bool


class _Curved(Exception):
    pass


@budget()
def exact_pieces(region: Region) -> Pieces | None:
    """Polyhedra whose union is the region, or None if it is curved."""
    reader = _Reader(region)
    try:
        for slot in region.tape.ancestors(
            [*region.outputs, *(leaf.slot for leaf in leaves(region.conditions))]
        ):
            reader.read(slot)
        outputs = [reader.forms[slot] for slot in region.outputs]
        choices = [*reader.choices(all_of(region.conditions)), *reader.corners]
    except _Curved:
        return None
    return Pieces([Lifted(rows, outputs) for rows in _combined(choices)], reader.sure)


def written_region(program: Program) -> Region:
    """The program's region, in which numbers that were never rounded are again as they were written."""

    def narrowed(value: Floats, error: Floats) -> Floats:
        # `region_of` rounds the least error out to one last place.
        return np.where(Blurred(value, error).is_written(), math.ulp(0), error)

    def blurred(numbers: Blurred) -> Blurred:
        return Blurred(numbers.value, narrowed(numbers.value, numbers.error))

    rows, outputs = (
        Affine(matrix, narrowed(matrix.data, error), blurred(offset))
        for matrix, error, offset in (program.rows, program.outputs)
    )
    lo, hi = blurred(program.lo), blurred(program.hi)
    return region_of(dataclasses.replace(program, rows=rows, lo=lo, hi=hi, outputs=outputs))


_Choice = list[list[Row]]  # one of these lists of rows holds


def _combined(choices: list[_Choice]) -> _Choice:
    found = [[row for choice in choices if len(choice) == 1 for row in choice[0]]]
    for choice in (choice for choice in choices if len(choice) != 1):
        joined = (rows + more for rows in found for more in choice)
        found = [rows for rows in joined if not Tableau(Lifted(rows, [])).is_empty]
    return found


class _Reader:
    def __init__(self, region: Region) -> None:
        self.tape, self.sure = region.tape, True
        self.forms: dict[int, Form] = {}
        self.corners: list[_Choice] = []

    def read(self, slot: int) -> None:
        op, args, data = self.tape.nodes[slot]
        match op, [self.forms[arg] for arg in args]:
            case "variable", []:
                form = {slot: Fraction(1)}
            case "number", []:
                form = added({}, {ONE: self._number(data)})
            case "neg", [a]:
                form = added({}, a, -1)
            case "add" | "sub", [a, b]:
                form = added(a, b, 1 if op == "add" else -1)
            case "mul", [a, b] if a.keys() <= {ONE} or b.keys() <= {ONE}:
                form = added({}, b, a.get(ONE, 0)) if a.keys() <= {ONE} else added({}, a, b.get(ONE, 0))
            case "div", [a, b] if b.keys() == {ONE}:
                form = added({}, a, 1 / b[ONE])
            case "square", [a] if a.keys() <= {ONE}:
                form = added({}, a, a.get(ONE, 0))
            case "abs", [a]:
                form = self._larger(slot, a, added({}, a, -1))
            case "maximum" | "minimum", [a, b]:
                larger = self._larger(slot, a, b)
                form = larger if op == "maximum" else added(added(a, b), larger, -1)
            case _:
                raise _Curved
        self.forms[slot] = form

    def choices(self, condition: Condition) -> Iterator[_Choice]:
        """All of these must be met."""
        for part in flattened([condition]):
            yield [self._rows(part)] if isinstance(part, Within) else [*self._ways(part)]

    def _ways(self, condition: AtLeast) -> Iterator[list[Row]]:
        parts = [[*self.choices(part)] for part in condition.parts]
        for chosen in itertools.combinations(parts, condition.needed):
            spend(10 * len(chosen))
            yield from _combined([*itertools.chain(*chosen)])

    def _rows(self, leaf: Within) -> list[Row]:
        if leaf.angle:
            raise _Curved
        if leaf.lo.lo == math.inf or leaf.hi.hi == -math.inf:
            return [Row({}, Fraction(1), None)]
        lo = None if leaf.lo.hi == -math.inf else self._number(leaf.lo)
        return [Row(self.forms[leaf.slot], lo, None if leaf.hi.lo == math.inf else self._number(leaf.hi))]

    def _larger(self, slot: int, a: Form, b: Form) -> Form:
        own = {slot: Fraction(1)}
        first, second = added(own, a, -1), added(own, b, -1)
        sides = ((first, second), (second, first))
        self.corners.append([[Row(on, _ZERO, _ZERO), Row(above, _ZERO, None)] for on, above in sides])
        return own

    def _number(self, number: Number) -> Fraction:
        if not all(map(math.isfinite, number)):
            raise _Curved
        if number.lo == number.hi:
            return Fraction(number.value)
        spend(50)
        self.sure &= number == Number.of(number.value)
        return rational(number.value)

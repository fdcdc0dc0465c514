"""Sets with no closed form. They hold their conditions, and solve nothing until asked."""

import dataclasses
import functools
import math

from uvar.errors import InputError
from uvar.sets.base import Set, Shape
from uvar.sets.union import union
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.bridge import pieces, region_of
from uvar.solvers.convex.program import Affine, Program
from uvar.tape.conditions import Region, leaves


class Convex(Set):
    """The set of one convex program."""

    def __init__(self, program: Program, shape: Shape) -> None:
        self.program, self.shape = program, _checked(shape, program.dimension)
        self.kind = "exact" if program.exact else "outer"

    def __repr__(self) -> str:
        p = self.program
        sizes = f"{p.variables} variables, {len(p.centres)} rows, {len(p.ball_starts) - 1} balls"
        return f"Convex({self.kind}, shape {self.shape}, {sizes})"

    def region(self) -> Region:
        return self._region

    @functools.cached_property
    def _region(self) -> Region:
        return region_of(self.program)

    def programs(self) -> list[Program]:
        return [self.program]

    def _projected(self, axes: list[int], shape: Shape) -> Set:
        rows, offset = ar.packed(self.program.outputs)[axes], self.program.outputs.offset
        outputs = Affine(ar.values(rows), ar.entries(rows).error, ar.part(offset, axes))  # type: ignore[arg-type]
        return Convex(dataclasses.replace(self.program, outputs=outputs), shape)


class Implicit(Set):
    """The set of any region, however curved or scattered."""

    def __init__(self, region: Region, shape: Shape) -> None:
        self._region, self.shape = region, _checked(shape, len(region.outputs))
        self.kind = "exact" if region.exact else "outer"

    def __repr__(self) -> str:
        sizes = (
            f"{len(self._region.variables())} variables, {len([*leaves(self._region.conditions)])} conditions"
        )
        return f"{type(self).__name__}({self.kind}, shape {self.shape}, {sizes})"

    def region(self) -> Region:
        return self._region


def set_of(region: Region, shape: Shape) -> Set:
    """A region's set, in convex pieces if it has them."""
    found = pieces(region)
    if found is None:
        return Implicit(region, shape)
    return union([Convex(program, shape) for program in found], shape)


def enclosing(values: Set) -> Set:
    """The same points, as an outer set."""
    return set_of(dataclasses.replace(values.region(), exact=False), values.shape)


def _checked(shape: Shape, dimension: int) -> Shape:
    if math.prod(shape) != dimension:
        raise InputError(f"a set of {dimension} axes cannot have the shape {shape}")
    return tuple(shape)

"""Sets with no closed form. They hold their conditions, and solve nothing until asked."""

import dataclasses
import functools
import math
from collections.abc import Callable

import numpy as np

from uvar.compiled import Floats
from uvar.errors import InputError
from uvar.sets.base import Set
from uvar.sets.text import extent
from uvar.sets.union import Union, union
from uvar.sets.values import Shape
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.bridge import pieces, region_of
from uvar.solvers.convex.program import Program
from uvar.solvers.convex.queries import projected
from uvar.tape.conditions import Region, leaves

_MAX_SHOWN_AXES, _MAX_SHOWN_SIZE = 6, 5000


class _Lazy(Set):
    bounded_by: Callable[[], Floats | None] | None = None  # work that is shared with other sets

    @functools.cached_property
    def _hull(self) -> Floats | None:
        return self.bounded_by() if self.bounded_by else super()._hull


class Convex(_Lazy):
    """The set of one convex program."""

    def __init__(self, program: Program, shape: Shape) -> None:
        self.program, self.shape = program, _checked(shape, program.dimension)
        self.kind = "exact" if program.exact else "outer"

    def __repr__(self) -> str:
        return _shown(self, self.program.variables + len(self.program.centres))

    def region(self) -> Region:
        return self._region

    @functools.cached_property
    def _region(self) -> Region:
        return region_of(self.program)

    def programs(self) -> list[Program]:
        return [self.program]

    def _meet(self, other: Set) -> Set | None:
        """Rows over the outputs themselves need only be stacked, which keeps a long chain of cuts cheap."""
        if not (a := self.program).is_direct or isinstance(other, Union):
            return None
        found = [other.program] if isinstance(other, Convex) else pieces(other.region()) or []
        if len(found) != 1 or not (b := found[0]).is_direct:
            return None
        both = dataclasses.replace(
            a,
            rows=ar.stacked(a.rows, b.rows),
            lo=ar.joined(a.lo, b.lo),
            hi=ar.joined(a.hi, b.hi),
            centres=np.concatenate([a.centres, b.centres]),
            balls=ar.stacked(a.balls, b.balls),
            ball_starts=np.concatenate([a.ball_starts, a.ball_starts[-1] + b.ball_starts[1:]]),
            exact=a.exact and b.exact,
        )
        return Convex(both, self.shape)

    def _projected(self, axes: list[int], shape: Shape) -> "Convex":
        return Convex(projected(self.program, np.array(axes, np.int64)), shape)


class Implicit(_Lazy):
    """The set of any region, however curved or scattered."""

    def __init__(self, region: Region, shape: Shape) -> None:
        self._region, self.shape = region, _checked(shape, len(region.outputs))
        self.kind = "exact" if region.exact else "outer"

    def __repr__(self) -> str:
        return _shown(self, len([*leaves(self._region.conditions)]))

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


def _shown(values: Set, size: int) -> str:
    """A small set is worth solving for its bounds."""
    is_small = 0 < values.dimension <= _MAX_SHOWN_AXES and size <= _MAX_SHOWN_SIZE
    detail = extent(values._hull) if is_small else f"shape {values.shape}"
    return f"{type(values).__name__}({values.kind}, {detail})"


def _checked(shape: Shape, dimension: int) -> Shape:
    if math.prod(shape) != dimension:
        raise InputError(f"a set of {dimension} axes cannot have the shape {shape}")
    return tuple(shape)

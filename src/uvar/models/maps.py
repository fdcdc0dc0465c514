"""A node's map from its continuous parents to a set, in the two forms that a network stores."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.sets.box import Box
from uvar.tape.conditions import ZERO, Condition, Region, Within
from uvar.tape.expr import PI, Expr
from uvar.tape.graph import Tape
from uvar.tape.relations import RelationTracer
from uvar.tape.simplify import simplified
from uvar.tape.terms import ONE, Terms, negated
from uvar.tape.tracing import Traced

if TYPE_CHECKING:
    from uvar.solvers.convex.program import Program

Shape = tuple[int, ...]
# A parent's place among the continuous parents, and its matrix, or None if it is added as it is.
Term = tuple[int, Any]


class Relation:
    """Any map. The region's outputs are variables: the node's own values, and then its parents'."""

    def __init__(self, region: Region, is_definite: bool, angles: Sequence[int] = ()) -> None:
        self.region, self.is_definite, self.angles = region, is_definite, tuple(angles)

    @staticmethod
    def of(
        tracer: RelationTracer, values: Sequence[Expr], parents: Sequence[int], angles: Sequence[int]
    ) -> "Relation":
        """The map to whatever values some traced formulas can take."""
        slots, own = [value.slot for value in values], tracer.variables((len(values),)).items
        conditions = tracer.conditions(slots)
        for k, (variable, value) in enumerate(zip(own, values, strict=True)):
            conditions += _equal(variable, value, k in angles)
        region = Region(tracer.tape, (*conditions,), (*(v.slot for v in own), *parents), tracer.exact)
        return Relation(simplified(region).onto(Tape()), tracer.is_definite(slots), angles)

    @property
    def is_convex(self) -> bool:
        return self.program is not None

    @functools.cached_property
    def program(self) -> "Program | None":
        """The map as one convex program, if it is one. Its first variables are the region's outputs."""
        from uvar.solvers.convex.bridge import program_of

        columns = dict.fromkeys([*self.region.outputs, *self.region.variables()])
        return program_of(self.region, [*columns])


def _equal(variable: Expr, value: Expr, is_angle: bool) -> list[Condition]:
    """A wrapped value is compared as an angle, so that its noise can move into the limits."""
    tape = value.tape
    weights, constant = Terms(tape).of(value.slot)
    if [(tape.nodes[term].op, weight) for term, weight in weights.items()] != [("wrap", ONE)]:
        return [Within((variable - value).slot, ZERO, ZERO, angle=is_angle)]
    (inside,) = tape.nodes[next(iter(weights))].args
    turn = [] if is_angle else [Within((variable - constant).slot, negated(PI), PI)]
    return [Within((variable - constant - value.at(inside)).slot, ZERO, ZERO, angle=True), *turn]


class Shift:
    """Matrices times parents, plus a constant, plus a box. Large linear networks need no tape for this."""

    __slots__ = ("_relation", "limits", "offset", "parents", "shape", "terms")
    is_definite, is_convex, angles = True, True, ()

    def __init__(
        self, shape: Shape, parents: tuple[Shape, ...], terms: tuple[Term, ...], offset: Any, limits: Any
    ) -> None:
        self.shape, self.parents, self.terms = shape, parents, terms
        self.offset, self.limits = offset, limits
        self._relation: Relation | None = None

    @property
    def region(self) -> Region:
        if self._relation is None:
            tracer = RelationTracer(Tape())
            parents = [tracer.variables(shape) for shape in self.parents]
            value = Traced(tracer, tracer.exprs(np.zeros(self.shape)))
            for k, matrix in self.terms:
                value = value + (parents[k] if matrix is None else np.dot(matrix, parents[k]))
            for part in (self.offset, self.limits and Box(*self.limits)):
                value = value if part is None else value + part
            slots = [item.slot for parent in parents for item in parent.items.ravel()]
            self._relation = Relation.of(tracer, value.items.ravel().tolist(), slots, ())
        return self._relation.region


Map = Relation | Shift

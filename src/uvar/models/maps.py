"""A node's map from its continuous parents to a set, in the forms that a network stores."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.compiled import Floats
from uvar.distributions.gaussian import Gaussian
from uvar.errors import InputError
from uvar.sets.box import Box
from uvar.sets.values import Shape
from uvar.tape.conditions import ZERO, Condition, Region, Within, flattened
from uvar.tape.evaluation import at_points
from uvar.tape.expr import PI, Expr
from uvar.tape.graph import Tape
from uvar.tape.laws import Mechanism
from uvar.tape.relations import Proviso, RelationTracer
from uvar.tape.simplify import simplified
from uvar.tape.terms import ONE, Terms, negated
from uvar.tape.tracing import Traced

if TYPE_CHECKING:
    from uvar.solvers.convex.program import Program

# A parent's place among the continuous parents, and its matrix, or None if it is added as it is.
Term = tuple[int, Any]


class Relation:
    """Any map. The region's outputs are variables: the node's own values, and then its parents'."""

    traced: Mechanism | None = None  # its formulas, in which a set may have no law

    def __init__(
        self, region: Region, is_definite: bool, angles: Sequence[int] = (), proviso: Proviso | None = None
    ) -> None:
        self.region, self.is_definite, self.angles, self.proviso = region, is_definite, (*angles,), proviso

    @staticmethod
    def of(
        tracer: RelationTracer, values: Sequence[Expr], parents: Sequence[int], angles: Sequence[int]
    ) -> "Relation":
        """The map to whatever values some traced formulas can take."""
        return _Formulas(tracer, tuple(value.slot for value in values), (*parents,), (*angles,))

    @property
    def mechanism(self) -> Mechanism:
        """The map as a distribution, with each `Box` and `Finite` uniform."""
        return lawful(self.traced)

    @staticmethod
    def where(tracer: RelationTracer, test: int, parents: Sequence[int]) -> "Relation":
        """The parents' values that allow one state. Only all of a node's states together are definite."""
        conditions = (*tracer.conditions([test]), Within(test, ONE, ONE))
        region = simplified(Region(tracer.tape, conditions, (*parents,), tracer.exact)).onto(Tape())
        is_definite = tracer.is_definite([test])
        return Relation(region, is_definite, (), None if is_definite else tracer.proviso([test], parents))

    def centre(self, parents: Sequence[Floats]) -> Floats | None:
        """Where the set's scale is 0, if each of its values is a formula of the parents plus a noise."""
        tape, outputs, given = (
            self.region.tape,
            self.region.outputs,
            np.concatenate([[], *parents], axis=None),
        )
        own, conditions = outputs[: len(outputs) - len(given)], [*flattened(self.region.conditions)]
        if self.angles or len(conditions) != len(own) or not {*self.region.variables()} <= {*outputs}:
            return None
        roots, terms, taken = [], Terms(tape), {*own}
        for variable, c in zip(own, conditions, strict=True):
            if not isinstance(c, Within) or c.angle or (c.centre is None and c.lo != c.hi):
                return None
            weights = terms.of(c.slot).weights
            middle = tape.number(c.lo) if c.centre is None else c.centre
            if weights.pop(variable, None) != ONE or taken & {*tape.ancestors([*weights, middle])}:
                return None
            roots += [middle, c.slot]
        point = zip((tape.nodes[slot].data for slot in outputs), [0.0] * len(own) + [*given], strict=True)
        found = np.array(at_points(tape, roots, dict(point)))
        return found[::2] - found[1::2]

    @property
    def is_convex(self) -> bool:
        return self.program is not None

    @functools.cached_property
    def program(self) -> "Program | None":
        """The map as one convex program, if it is one. Its first variables are the region's outputs."""
        from uvar.solvers.convex.bridge import program_of

        columns = dict.fromkeys([*self.region.outputs, *self.region.variables()])
        return program_of(self.region, [*columns])


class _Formulas(Relation):
    """Its region takes longer to make than its formulas did, and a distribution has no need of one."""

    traced: Mechanism

    def __init__(
        self,
        tracer: RelationTracer,
        slots: tuple[int, ...],
        parents: tuple[int, ...],
        angles: tuple[int, ...],
    ) -> None:
        self._tracer, self.angles = tracer.on(tracer.tape), angles
        self.traced = Mechanism(tracer.tape, slots, parents, tracer.laws, angles)

    @functools.cached_property
    def mechanism(self) -> Mechanism:
        return lawful(self.traced)

    @functools.cached_property
    def is_definite(self) -> bool:  # type: ignore[override]
        return self._tracer.is_definite(self.traced.values)

    @functools.cached_property
    def proviso(self) -> Proviso | None:  # type: ignore[override]
        own = self.traced
        return None if self.is_definite else self._tracer.proviso(own.values, own.arguments)

    @functools.cached_property
    def region(self) -> Region:  # type: ignore[override]
        tracer, slots = self._tracer.on(self._tracer.tape.copy()), self.traced.values
        own, tape = tracer.variables((len(slots),)).items, tracer.tape
        conditions, terms = tracer.conditions(slots), Terms(tape)
        for k, (variable, slot) in enumerate(zip(own, slots, strict=True)):
            conditions += _equal(terms, variable, variable.at(slot), k in self.angles)
        outputs = (*(variable.slot for variable in own), *self.traced.arguments)
        return simplified(Region(tape, (*conditions,), outputs, tracer.exact)).onto(Tape())


def lawful(mechanism: Mechanism | None) -> Mechanism:
    if mechanism is None or not {*mechanism.leaves()} <= {*mechanism.laws, *mechanism.arguments}:
        raise InputError("its set has no distribution; of the sets, only a Box or a Finite counts as uniform")
    return mechanism


def _equal(terms: Terms, variable: Expr, value: Expr, is_angle: bool) -> list[Condition]:
    """A wrapped value is compared as an angle, so that its noise can move into the limits."""
    tape = value.tape
    weights, constant = terms.of(value.slot)
    if [(tape.nodes[term].op, weight) for term, weight in weights.items()] != [("wrap", ONE)]:
        return [Within((variable - value).slot, ZERO, ZERO, angle=is_angle)]
    (inside,) = tape.nodes[next(iter(weights))].args
    turn = [] if is_angle else [Within((variable - constant).slot, negated(PI), PI)]
    return [Within((variable - constant - value.at(inside)).slot, ZERO, ZERO, angle=True), *turn]


class Shift:
    """Matrices times parents, plus a constant, plus a box. Large linear networks need no tape for this."""

    __slots__ = ("_relation", "limits", "offset", "parents", "shape", "terms")
    is_definite, is_convex, angles, proviso = True, True, (), None

    def __init__(
        self, shape: Shape, parents: tuple[Shape, ...], terms: tuple[Term, ...], offset: Any, limits: Any
    ) -> None:
        self.shape, self.parents, self.terms = shape, parents, terms
        self.offset, self.limits = offset, limits
        self._relation: Relation | None = None

    def centre(self, parents: Sequence[Floats]) -> Floats:
        parts = [parents[k] if matrix is None else np.dot(matrix, parents[k]) for k, matrix in self.terms]
        parts += [
            0.0 if self.offset is None else self.offset,
            *(np.divide(end, 2) for end in self.limits or ()),
        ]
        return np.ravel(sum(parts, np.zeros(self.shape)))

    @property
    def region(self) -> Region:
        return self._traced().region

    @property
    def mechanism(self) -> Mechanism:
        return self._traced().mechanism

    def _traced(self) -> Relation:
        if self._relation is None:
            self._relation = self.plus(self.limits and Box(*self.limits))
        return self._relation

    def plus(self, noise: Box | Gaussian | None) -> Relation:
        """The map on a tape, with this in place of its box."""
        tracer = RelationTracer(Tape())
        parents = [tracer.variables(shape) for shape in self.parents]
        value = Traced(tracer, tracer.exprs(np.zeros(self.shape)))
        for k, matrix in self.terms:
            value = value + (parents[k] if matrix is None else np.dot(matrix, parents[k]))
        for part in (self.offset, noise):
            value = value if part is None else value + part
        slots = [item.slot for parent in parents for item in parent.items.ravel()]
        return Relation.of(tracer, value.items.ravel().tolist(), slots, ())


class Noisy(Relation):
    """A shift that has a Gaussian in place of its box. It is traced only if a tape is asked for."""

    is_definite, angles, proviso = True, (), None

    def __init__(self, shift: Shift, noise: Gaussian) -> None:
        self.shape, self.shift, self.noise = shift.shape, shift, noise

    @property
    def region(self) -> Region:  # type: ignore[override]
        return self._relation.region

    @property
    def mechanism(self) -> Mechanism:
        return self._relation.mechanism

    @functools.cached_property
    def _relation(self) -> Relation:
        return self.shift.plus(self.noise)


Map = Relation | Shift

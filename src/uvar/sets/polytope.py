"""The polytope: all points that meet some linear inequalities."""

import functools
from typing import Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.sets import parameters, regions
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.centres import analytic_centre, is_balanced
from uvar.sets.near import Near, quiet
from uvar.sets.text import brief
from uvar.sets.values import Shape
from uvar.sets.verdicts import IN, Verdict, voted
from uvar.solvers.convex.program import Program
from uvar.tape.conditions import LOWEST, ZERO, Region, Within
from uvar.tape.graph import Number
from uvar.tape.relations import RelationTracer
from uvar.tape.terms import Terms

_MAX_CENTRED_ENTRIES = 200_000
_MAX_MIRRORED_ROWS = 200


class Polytope(Set):
    """All points x with A @ x <= b. It may be flat, empty or unbounded."""

    _normals: Near
    _limits: Near

    def __new__(cls, A: Any, b: Any) -> Any:
        if tracer := parameters.tracer_of(A, b):
            A, b = (parameters.traced(tracer, value) for value in (A, b))
            A = A.reshape(_fitted(A.shape, b.shape))
            return _traced(parameters.relating(tracer, "Polytope"), A, b.reshape(-1))
        normals, limits = Near.read(A, "a Polytope's A"), Near.read(b, "a Polytope's b", infinite=True)
        normals = normals.reshape(*_fitted(normals.shape, limits.shape))
        return Polytope._made(normals, limits.reshape(-1), normals.shape[1:])

    @staticmethod
    def _made(normals: Near, limits: Near, shape: Shape) -> "Polytope":
        self, never, kept = object.__new__(Polytope), limits.value == -np.inf, limits.value < np.inf
        normals, limits = Near.exact(0).where(never[:, None], normals), Near.exact(-1).where(never, limits)
        (self._normals, self._limits), self.shape = parameters.finite(normals[kept], limits[kept]), shape
        return self

    @property
    def A(self) -> Floats:
        return self._normals.value.copy()

    @property
    def b(self) -> Floats:
        return self._limits.value.copy()

    def __repr__(self) -> str:
        return f"Polytope({brief(self.A)}, {brief(self.b)})"

    @functools.cached_property
    def _rows(self) -> tuple[Near, Near, Near]:
        """The normals and both limits. A row and its opposite are one, so that an equation is seen as one."""
        normals, limits = self._normals, self._limits
        keys = [tuple(row) for row in normals.value.tolist()]
        unpaired, partners = dict[tuple[float, ...], int](), dict[int, int]()
        for k in np.flatnonzero(normals.given.all(axis=1)).tolist():
            if (partner := unpaired.pop(tuple(-x for x in keys[k]), None)) is None:
                unpaired[keys[k]] = k
            elif limits.value[k] != -limits.value[partner] or limits.given[[k, partner]].all():
                partners[partner] = k
        kept = sorted(set(range(len(keys))) - set(partners.values()))
        opposite = -limits[[partners.get(k, k) for k in kept]]
        return normals[kept], opposite.where([k in partners for k in kept], Near.exact(-np.inf)), limits[kept]

    @property
    def _has_equations(self) -> bool:
        """Rounding would pull an equation's two rows apart, so algebra keeps such a polytope lazy."""
        return bool((self._rows[1].value == self._rows[2].value).any())

    def region(self) -> Region:
        space, (normals, lo, hi) = regions.free(self.dimension), self._rows
        centres: list[int | None] = [None] * lo.shape[0]
        if self._centre is not None:
            centres = [space.tape.number(Number(c, c, c)) for c in (normals.value @ self._centre).tolist()]
        rows = zip(
            normals.applied(space.tape, space.outputs), lo.numbers(), hi.numbers(), centres, strict=True
        )
        return space.having(Within(slot, a, b, None if a == b else centre) for slot, a, b, centre in rows)

    @functools.cached_property
    def _pieces(self) -> list[Program]:
        return [parameters.program(*self._rows, Near.exact(np.eye(self.dimension)).affine())]

    @functools.cached_property
    def _inside(self) -> Floats | None:
        normals, lo, hi = (part.value for part in self._rows)
        return analytic_centre(normals, lo, hi) if normals.size <= _MAX_CENTRED_ENTRIES else None

    @functools.cached_property
    @quiet
    def _centre(self) -> Floats | None:
        """The centre of symmetry if there is one, and otherwise the analytic centre."""
        A, b, inside = self._normals.value, self._limits.value, self._inside
        if (
            inside is None
            or len(b) > _MAX_MIRRORED_ROWS
            or is_balanced(A, b - A @ inside)
            or self._hull is None
        ):
            return inside
        # Redundant rows pull the analytic centre aside, but not the middle of the bounds.
        middle = self._hull.mean(axis=1)
        room, behind = b - A @ middle, self._support(-self._normals) + A @ middle
        slack = 1e-7 * np.abs(room) + 1e-14 * (np.abs(A) @ np.abs(middle))
        return middle if (behind <= room + slack).all() else inside

    def emptiness(self) -> Verdict:
        inside = vars(self).get("_inside")  # a centre that is already known saves a solve
        return (
            False
            if inside is not None and self._holds(Near.exact([inside]))[0] == IN
            else super().emptiness()
        )

    def _holds(self, points: Near) -> Ints:
        normals, limits = self._normals, self._limits
        # A row that picks out one axis compares two given numbers, which needs no slack.
        single, axes = (~normals.zero).sum(axis=1) == 1, np.abs(normals.value).argmax(axis=1)
        heights = (points[:, axes] * normals[np.arange(len(axes)), axes]).where(single, points @ normals.T)
        return voted((heights.most <= limits.least).all(axis=1), (heights.least > limits.most).any(axis=1))

    def _meet(self, other: Set) -> Set | None:
        if not isinstance(other := _if_polytope(other), Polytope):
            return None
        normals, limits = (
            Near.joined([self._normals, other._normals]),
            Near.joined([self._limits, other._limits]),
        )
        return Polytope._made(normals, limits, self.shape)

    def _times(self, other: Set) -> Set | None:
        if not isinstance(other := _if_polytope(other), Polytope):
            return None
        normals = parameters.side_by_side(self._normals, other._normals)
        return Polytope._made(normals, Near.joined([self._limits, other._limits]), normals.shape[1:])

    def _mapped(self, matrix: Near, shape: Shape) -> Set:
        if (inverse := matrix.inverse()) is None or inverse.error.any() or self._has_equations:
            return super()._mapped(matrix, shape)
        return Polytope._made(self._normals @ inverse, self._limits, shape)

    def _scaled(self, factors: Near) -> Set:
        if factors.zero.any() or np.ptp(factors.value) or np.ptp(factors.error) or self._has_equations:
            return super()._scaled(factors)
        normals = self._normals if factors.value[0] > 0 else -self._normals
        return Polytope._made(normals, self._limits * abs(factors[0]), self.shape)

    def _shifted(self, offset: Near) -> Set:
        if self._has_equations:
            return super()._shifted(offset)
        return Polytope._made(self._normals, self._limits + self._normals @ offset, self.shape)

    def _sliced(self, axes: list[int], values: Near, rest: list[int]) -> Set:
        if self._has_equations:
            return super()._sliced(axes, values, rest)
        limits = self._limits - self._normals[:, axes] @ values
        return Polytope._made(self._normals[:, rest], limits, (len(rest),))


def _if_polytope(values: Set) -> Set:
    if not isinstance(values, Box) or values.emptiness() is not False:
        return values
    axes, (lo, hi) = Near.exact(np.eye(values.dimension)), values._ends
    if ((lo.value == hi.value) & ~values._flat).any():
        return values
    return Polytope._made(Near.joined([axes, -axes]), Near.joined([hi, -lo]), values.shape)


def _fitted(normals: Shape, limits: Shape) -> Shape:
    """A single row may be given as a vector and a number."""
    shape = (1, *normals) if len(normals) == 1 else normals
    if len(shape) != 2 or not shape[1] or (limits or (1,)) != shape[:1]:
        raise InputError(
            f"Polytope needs a row of A for each number in b, but got shapes {normals} and {limits}"
        )
    return shape


def _traced(tracer: RelationTracer, A: Any, b: Any) -> Any:
    """One that only slides about keeps its centre. Any other is never scaled."""
    terms, rooms = Terms(tracer.tape), [0.0] * len(b)
    normals, sums = [terms.constant(x.slot) for x in A.items.flat], [terms.of(x.slot) for x in b.items]
    if None not in normals:
        matrix = np.array([number.value for number in normals if number]).reshape(A.shape)
        moves = np.array(
            [[s.weights.get(t, ZERO).value for s in sums] for t in {t for s in sums for t in s.weights}]
        )
        if np.linalg.matrix_rank(_unit_columns(matrix, *moves)) == np.linalg.matrix_rank(
            _unit_columns(matrix)
        ):
            resting = Polytope(matrix, [s.constant.value for s in sums])
            if resting._centre is not None:
                rooms = (resting.b - matrix @ resting._centre).tolist()
    centres = [tracer.tape.number(Number(-room, -room, -room)) if room > 0 else None for room in rooms]
    return tracer.solutions(
        A.shape[1:],
        lambda x: [
            Within(gap.slot, LOWEST, ZERO, c) for gap, c in zip((A @ x - b).items, centres, strict=True)
        ],
    )


def _unit_columns(*columns: Floats) -> Floats:
    matrix = np.column_stack(columns)
    return np.asarray(matrix / np.maximum(np.abs(matrix).max(axis=0), 1e-300))

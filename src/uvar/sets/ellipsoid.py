"""The ellipsoid."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.sets import parameters, regions
from uvar.sets.base import Set, is_traced
from uvar.sets.factoring import Factors, factors, semidefinite
from uvar.sets.near import Near, quiet
from uvar.sets.text import brief
from uvar.sets.values import Shape
from uvar.sets.verdicts import Verdict, voted
from uvar.tape.conditions import LOWEST, ZERO, Region, Within
from uvar.tape.expr import Expr, lift
from uvar.tape.graph import Number
from uvar.tape.tracing import Tracer

if TYPE_CHECKING:
    from uvar.sets import queries
else:
    from uvar.sets.deferred import queries

_SHARP = 1e-11  # an image whose factors are more blurred than this is kept lazy


class Ellipsoid(Set):
    """All points x with (x - center) @ inv(Q) @ (x - center) <= level, where Q is the argument `shape`.

    A singular Q gives a flat ellipsoid. Q is kept as `matrix`, since every set's `shape` is that of a point.
    """

    _centre: Near
    _matrix: Near
    _level: Near

    def __new__(cls, center: Any, shape: Any, level: Any = 1) -> Any:
        if tracer := parameters.tracer_of(center, shape, level):
            return _traced(tracer, parameters.traced(tracer, center), shape, level)
        centre, Q = Near.read(center, "an Ellipsoid's center"), Near.read(shape, "an Ellipsoid's shape")
        height = Near.read(level, "an Ellipsoid's level")
        if height.shape or height.value < 0:
            raise InputError(f"an Ellipsoid's level must be one number, zero or more, but got {level}")
        Q = semidefinite(Q.reshape(*_fitted(centre.shape, Q.shape)))
        return Ellipsoid._made(centre.reshape(-1), Q, height, centre.shape)

    @staticmethod
    def _made(centre: Near, Q: Near, level: Near, shape: Shape) -> "Ellipsoid":
        self = object.__new__(Ellipsoid)
        (self._centre, self._matrix), self._level, self.shape = parameters.finite(centre, Q), level, shape
        return self

    @property
    def center(self) -> Floats:
        return self._centre.value.reshape(self.shape).copy()

    @property
    def matrix(self) -> Floats:
        return self._matrix.value.copy()

    @property
    def level(self) -> float:
        return float(self._level.value)

    def __repr__(self) -> str:
        return f"Ellipsoid({brief(self.center)}, {brief(self.matrix)}, level={self.level})"

    @functools.cached_property
    def _factors(self) -> Factors:
        return factors(self._matrix * Near.exact(self.level > 0))

    @property
    def _thickness(self) -> Floats:
        return (Near.exact(self._factors.thickness) * self._level.root()).hi

    def region(self) -> Region:
        space, form, centre = regions.free(self.dimension), self._factors, self._centre.numbers()
        tape = space.tape
        offsets = [(Expr(tape, x) - c).slot for x, c in zip(space.outputs, centre, strict=True)]
        terms = zip(Near.exact(form.whitening).applied(tape, offsets), form.weights.numbers(), strict=True)
        total = sum((Expr(tape, slot).apply("square") * weight for slot, weight in terms), lift(tape, 0))
        ball = Within(total.slot, LOWEST, self._level.numbers()[0], tape.number(ZERO))
        ties = zip(Near.exact(form.ties).applied(tape, offsets), self._thickness.tolist(), strict=True)
        flats = [
            Within(slot, Number(0.0, 0 - reach, reach), Number(0.0, 0 - reach, reach)) for slot, reach in ties
        ]
        return space.having([ball, *flats] if len(form.pivots) else flats)

    def emptiness(self) -> Verdict:
        return False

    def components(self) -> Sequence[Set]:
        return [self]

    @functools.cached_property
    def _hull(self) -> Floats | None:
        reach = (self._matrix.diagonal() * self._level).root()
        return np.column_stack([(self._centre - reach).least, (self._centre + reach).most])

    def volume(self) -> tuple[float, float]:
        form = self._factors
        radii = (self._level / form.weights).root() / Near.exact(form.pivots)
        # The unit ball's volume: each two more axes multiply it by 2 pi / n.
        steps = Near.read(2 * math.pi, "pi") / Near.exact(np.arange(len(form.pivots), 1, -2))
        sizes = Near.joined([radii, steps, Near.exact([2] * (len(form.pivots) % 2))])
        return queries.product_between(
            [*sizes.lo, *(0 * form.thickness)], [*sizes.hi, *(2 * self._thickness)]
        )

    def _holds(self, points: Near) -> Ints:
        if not (moving := ~(self._matrix.diagonal().zero | self._level.zero)).all():
            return parameters.holds_with_fixed_axes(self, points, self._centre, moving)
        offsets, thickness = points - self._centre, self._thickness
        heights, ties = self._heights(offsets), abs(offsets @ Near.exact(self._factors.ties.T))
        inside = (heights.hi <= self._level.lo) & (ties.zero & (thickness == 0)).all(axis=1)
        return voted(inside, (heights.lo > self._level.hi) | (ties.lo > thickness).any(axis=1))

    def _heights(self, offsets: Near) -> Near:
        white = offsets @ Near.exact(self._factors.whitening.T)
        return (white * white) @ self._factors.weights

    def _support(self, directions: Near) -> Floats:
        reach = (((directions @ self._matrix) * directions).sum() * self._level).root()
        return (directions @ self._centre + reach).hi

    @quiet
    def _members(self, n: int, rng: np.random.Generator) -> Any:
        form = self._factors
        rank = len(form.pivots)
        # Dropping two axes from a point on a sphere leaves it uniform in the ball.
        sphere = rng.normal(size=(n, rank + 2))
        white = (sphere / np.linalg.norm(sphere, axis=1, keepdims=True))[:, :rank] * math.sqrt(self.level)
        rows = np.vstack([form.whitening, form.ties])
        sizes = np.abs(rows).max(axis=0)
        points = self._centre.value + white @ np.linalg.inv(rows / sizes)[:, :rank].T / sizes
        inside = self._heights(Near.read(points, "a point") - self._centre).hi <= self._level.lo
        return points[inside] if inside.any() else self._centre.value[None]

    def _mapped(self, matrix: Near, shape: Shape) -> Set:
        Q = matrix @ self._matrix @ matrix.T
        Q = Q.where(np.tri(Q.shape[0], dtype=bool), Q.T)
        image = Ellipsoid._made(matrix @ self._centre, Q, self._level, shape)
        form = image._factors
        thin = form.thickness <= _SHARP * (np.abs(form.ties) @ np.sqrt(np.abs(np.diag(Q.value))))
        sharp = thin.all() and (form.weights.error < _SHARP).all()
        return image if sharp else super()._mapped(matrix, shape)

    def _scaled(self, factors: Near) -> Set:
        Q = self._matrix * (factors * factors[:, None])
        return Ellipsoid._made(self._centre * factors, Q, self._level, self.shape)

    def _shifted(self, offset: Near) -> Set:
        return Ellipsoid._made(self._centre + offset, self._matrix, self._level, self.shape)

    def _projected(self, axes: list[int], shape: Shape) -> Set:
        return Ellipsoid._made(self._centre[axes], self._matrix[np.ix_(axes, axes)], self._level, shape)


def _fitted(centre: Shape, matrix: Shape) -> Shape:
    size = math.prod(centre)
    if len(centre) > 1 or not size or (matrix != (size, size) and not size == math.prod(matrix) == 1):
        raise InputError(
            f"Ellipsoid needs a center of n numbers and an n by n shape, but got {centre} and {matrix}"
        )
    return size, size


def _traced(tracer: Tracer, centre: Any, Q: Any, level: Any) -> Any:
    """An unknown shape or level stretches a known ellipsoid."""
    origin, stretch = np.zeros(centre.size), 1
    if is_traced(level):
        level, stretch = 1, np.sqrt(level)
    if is_traced(Q):
        Q = parameters.traced(tracer, Q)
        offset = _cholesky(Q.reshape(_fitted(centre.shape, Q.shape))) @ Ellipsoid(
            origin, np.eye(centre.size), level
        )
    else:
        offset = parameters.traced(tracer, Ellipsoid(origin, Q, level))
    return centre + (stretch * offset).reshape(centre.shape)


def _cholesky(Q: Any) -> Any:
    """A traced factor. A column with no pivot is zero, so Q may be singular."""
    lower = np.zeros_like(Q)
    for j in range(len(Q)):
        column = Q[j:, j] - lower[j:, :j] @ lower[j, :j] if j else Q[:, 0]
        lower[j, j] = pivot = np.sqrt(np.maximum(column[0], 0))
        for i in range(1, len(column)):
            if Q.tracer.tape.exact(column.items[i].slot) != 0:
                lower[j + i, j] = np.where(pivot > 0, column[i] / pivot, 0)
    return lower

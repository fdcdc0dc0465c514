"""The zonotope: a sum of line segments."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from uvar.compiled import Floats, Ints
from uvar.errors import InputError
from uvar.sets import parameters
from uvar.sets.base import Set
from uvar.sets.box import Box
from uvar.sets.ellipsoid import Ellipsoid
from uvar.sets.near import Near, quiet
from uvar.sets.text import brief
from uvar.sets.values import Shape
from uvar.sets.verdicts import UNSURE, Verdict, voted
from uvar.solvers.convex.program import Program
from uvar.tape.conditions import Region

if TYPE_CHECKING:
    from uvar.sets import queries
else:
    from uvar.sets.deferred import queries

_MAX_MINORS = 500_000


class Zonotope(Set):
    """All points center + generators @ u, with each u[k] in [-1, 1]. Each column is one generator."""

    _centre: Near
    _generators: Near

    def __new__(cls, center: Any, generators: Any) -> Any:
        if tracer := parameters.tracer_of(center, generators):
            center, generators = (parameters.traced(tracer, value) for value in (center, generators))
            generators = generators.reshape(_fitted(center.shape, generators.shape))
            return center + (generators @ Box(-1, 1)).reshape(center.shape)
        centre, matrix = Near.read(center, "a Zonotope's center"), Near.read(generators, "its generators")
        return Zonotope._made(
            centre.reshape(-1), matrix.reshape(*_fitted(centre.shape, matrix.shape)), centre.shape
        )

    @staticmethod
    def _made(centre: Near, generators: Near, shape: Shape) -> "Zonotope":
        self = object.__new__(Zonotope)
        self._centre, self._generators = parameters.finite(
            centre, generators[:, ~generators.zero.all(axis=0)]
        )
        self.shape = shape
        return self

    @property
    def center(self) -> Floats:
        return self._centre.value.reshape(self.shape).copy()

    @property
    def generators(self) -> Floats:
        return self._generators.value.copy()

    def __repr__(self) -> str:
        return f"Zonotope({brief(self.center)}, {brief(self.generators)})"

    def region(self) -> Region:
        ones = np.ones(self._generators.shape[1])
        cube = Box(-ones, ones).region()
        return cube.having(cube.conditions, self._generators.applied(cube.tape, cube.outputs, self._centre))

    @functools.cached_property
    def _pieces(self) -> list[Program]:
        ones = Near.exact(np.ones(self._generators.shape[1]))
        return [parameters.program(ones.diagonal(), -ones, ones, self._generators.affine(self._centre))]

    def emptiness(self) -> Verdict:
        return False

    def components(self) -> Sequence[Set]:
        return [self]

    @functools.cached_property
    def _hull(self) -> Floats | None:
        reach = abs(self._generators).sum()
        return np.column_stack([(self._centre - reach).least, (self._centre + reach).most])

    def volume(self) -> tuple[float, float]:
        """The sum of the parallelotopes on each choice of generators."""
        n, m = self._generators.shape
        if m < n or self._generators.zero.all(axis=1).any():
            return 0.0, 0.0
        if sum(math.comb(m, k + 1) for k in range(n)) > _MAX_MINORS:
            return self._rough_volume()
        total = abs(_minors(self._generators * Near.exact(2))).sum()
        return max(float(total.lo), 0.0), float(total.hi)

    def _rough_volume(self) -> tuple[float, float]:
        """By Cauchy and Binet, the squares of the minors sum to det(G G'), which an ellipsoid measures."""
        (n, m), G = self._generators.shape, self._generators
        ellipsoids = (
            Ellipsoid._made(self._centre, G @ G.T, Near.exact(4), (n,)),
            Ellipsoid([0] * n, np.eye(n)),
        )
        norm = operator.truediv(*(Near.between(*np.array(each.volume())) for each in ellipsoids))
        most = queries.product_between([0], [float(norm.hi), math.isqrt(math.comb(m, n) - 1) + 1])[1]
        return max(float(norm.lo), 0.0), min(most, self.bounds().volume()[1])

    @functools.cached_property
    def _corners(self) -> tuple[Floats, Floats]:
        if self.dimension != 2:
            return super()._corners
        edges: dict[Fraction | float, Any] = {}
        for x, y in ([Fraction(str(v)) for v in column] for column in self._generators.value.T.tolist()):
            slope, edge = (y / x, np.array([x, y]) * abs(x) / x) if x else (math.inf, np.array([x, abs(y)]))
            edges[slope] = edges.get(slope, 0) + edge
        steps = [2 * edges[slope] for slope in sorted(edges)]
        start = np.array([Fraction(str(v)) for v in self._centre.value.tolist()]) - sum(edges.values())
        walk = np.cumsum([start, *steps, *(-step for step in steps)], axis=0)
        return queries.as_corners(walk, [], 2)

    def _holds(self, points: Near) -> Ints:
        """Least squares settles most points without a solver: it gives coefficients, or a direction."""
        G, offsets = self._generators, points - self._centre
        if not (moving := np.asarray(~G.zero.all(axis=1))).all():
            return parameters.holds_with_fixed_axes(self, points, self._centre, moving)
        votes = np.full(points.shape[0], UNSURE)
        if self._gram_inverse is not None:
            directions = offsets @ self._gram_inverse
            inside = (abs(directions @ G).hi <= 1).all(axis=1)
            directions = Near.exact(directions.value)
            votes = voted(inside, (directions * offsets).sum().lo > abs(directions @ G).sum().hi)
        votes[votes == UNSURE] = super()._holds(points[votes == UNSURE])
        return votes

    @functools.cached_property
    def _gram_inverse(self) -> Near | None:
        return (self._generators @ self._generators.T).inverse()

    def _support(self, directions: Near) -> Floats:
        return (directions @ self._centre + abs(directions @ self._generators).sum()).hi

    @quiet
    def _members(self, n: int, rng: np.random.Generator) -> Any:
        # Coefficients with few digits keep a point exactly on a flat zonotope whose numbers are short too.
        steps = rng.integers(1 - 2**20, 2**20, size=(n, self._generators.shape[1])) / 2**20
        return self._centre.value + steps @ self._generators.value.T

    def _plus(self, other: Set) -> Set | None:
        if not isinstance(other := _if_zonotope(other), Zonotope):
            return None
        generators = Near.joined([self._generators, other._generators], axis=1)
        return Zonotope._made(self._centre + other._centre, generators, self.shape)

    def _times(self, other: Set) -> Set | None:
        if not isinstance(other := _if_zonotope(other), Zonotope):
            return None
        centre = Near.joined([self._centre, other._centre])
        return Zonotope._made(
            centre, parameters.side_by_side(self._generators, other._generators), centre.shape
        )

    def _mapped(self, matrix: Near, shape: Shape) -> Set:
        return Zonotope._made(matrix @ self._centre, matrix @ self._generators, shape)

    def _scaled(self, factors: Near) -> Set:
        return Zonotope._made(self._centre * factors, self._generators * factors[:, None], self.shape)

    def _shifted(self, offset: Near) -> Set:
        return Zonotope._made(self._centre + offset, self._generators, self.shape)

    def _projected(self, axes: list[int], shape: Shape) -> Set:
        return Zonotope._made(self._centre[axes], self._generators[axes], shape)


def zonotope(box: Box) -> Zonotope:
    """The same set as a bounded box."""
    lo, hi = (end * Near.exact(0.5) for end in box._ends)
    centre, radius = box._ends[0].where(box._flat, lo + hi), Near.exact(0).where(box._flat, hi - lo)
    return Zonotope._made(centre, radius.diagonal(), box.shape)


def _if_zonotope(values: Set) -> Set:
    return zonotope(values) if isinstance(values, Box) and values._is_zonotope else values


def _fitted(centre: Shape, generators: Shape) -> Shape:
    if len(centre) > 1 or not math.prod(centre):
        raise InputError(f"a Zonotope's center must be a number or a vector, but has the shape {centre}")
    rows = math.prod(centre)
    if len(generators) == 2 and generators[0] == rows:
        return generators
    if generators == (0,) or (rows == 1 and len(generators) < 2):
        return rows, math.prod(generators)
    raise InputError(
        f"a Zonotope's generators must be the columns of {rows} rows, but have the shape {generators}"
    )


def _minors(matrix: Near) -> Near:
    """The determinant of each square choice of columns, by Laplace's expansion."""
    n, m = matrix.shape
    minors = Near.exact([1.0])
    for k in range(1, n + 1):
        # In this order, a choice's place is the sum of comb(column, position + 1).
        chosen = np.array([*itertools.combinations(range(m - 1, -1, -1), k)])[::-1, ::-1]
        places = np.array([[math.comb(column, j) for j in range(k + 1)] for column in range(m)])
        total = Near.exact(0)
        for j in range(k):
            rest = places[np.delete(chosen, j, axis=1), np.arange(1, k)].sum(axis=1)
            total = matrix[k - 1, chosen[:, j]] * minors[rest] - total
        minors = total
    return minors

"""A convex polyhedron in rational numbers. Any query may raise `TooLarge`."""

import functools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from uvar.solvers.convex.program import Program
from uvar.solvers.polyhedra.budget import budget, spend
from uvar.solvers.polyhedra.cones import Cone, Description, incidence
from uvar.solvers.polyhedra.lifted import ONE, Lifted, Row
from uvar.solvers.polyhedra.measure import Term, exact_sum, volume_terms
from uvar.solvers.polyhedra.simplex import Tableau
from uvar.solvers.polyhedra.vectors import Point, Vector, dot, negated, primitive, rational, whole


class Polyhedron:
    """It is held as the cone over (1, point). `rows` are not negative on that, and may be redundant."""

    def __init__(self, dimension: int, rows: Description) -> None:
        self.dimension, self.rows = dimension, rows

    @staticmethod
    @budget()
    def of(program: Program | Lifted) -> "Polyhedron":
        """The image of a program with no balls. Its errors are ignored: a float is its shortest decimal."""
        lifted = program if isinstance(program, Lifted) else Lifted.of(program)
        size, tableau = len(lifted.outputs), Tableau(lifted)
        if tableau.is_empty:
            return Polyhedron(size, Description(((-1,) + (0,) * size,)))
        if (rows := tableau.constraints()) is not None:
            return Polyhedron(size, rows)
        # Grow a hull from inside, until no point is beyond any of its facets.
        dual = Cone(size + 1)
        unchecked, sure = dual.cut(tableau.furthest([0] * size)), set[Vector]()
        while True:
            if lines := [line for line in Description((), (*dual.lines,)).signed() if line not in sure]:
                row = lines[0]
            elif not unchecked:
                return Polyhedron._spanned(size, dual)
            elif (row := unchecked.pop()) not in dual:
                continue
            if dot(row, found := tableau.furthest(negated(row[1:]))) >= 0:
                sure.add(row)
            elif lines:
                dual.cut(found)
                unchecked = [*dual.rays.values()]
            else:
                unchecked += dual.cut(found)

    @staticmethod
    @budget()
    def hull(points: Iterable[Sequence[Any]]) -> "Polyhedron":
        """The convex hull of one point or more."""
        vectors = tuple(whole([1, *map(rational, point)]) for point in points)
        return Polyhedron._spanned(len(vectors[0]) - 1, Cone.of(len(vectors[0]), Description(vectors)))

    @staticmethod
    def _spanned(dimension: int, dual: Cone) -> "Polyhedron":
        made = Polyhedron(dimension, dual.generators())
        made._both = made.rows, dual.irredundant()
        return made

    @functools.cached_property
    @budget()
    def _both(self) -> tuple[Description, Description]:
        ahead = (1,) + (0,) * self.dimension
        cone = Cone.of(self.dimension + 1, Description((ahead, *self.rows.one_sided), self.rows.two_sided))
        if not any(ray[0] for ray in cone.rays.values()):
            return Description((negated(ahead),)), Description(())
        return cone.irredundant(), cone.generators()

    @property
    def facets(self) -> Description:
        """The fewest rows."""
        rows = self._both[0]
        return rows._replace(one_sided=tuple(row for row in rows.one_sided if row[0] < 0 or any(row[1:])))

    @property
    def generators(self) -> Description:
        """The fewest vectors: (1, vertex) scaled, and (0, ray)."""
        return self._both[1]

    @functools.cached_property
    @budget()
    def is_empty(self) -> bool:
        return not self.generators.one_sided if "_both" in vars(self) else Tableau(self.lifted()).is_empty

    @property
    def vertices(self) -> list[Point]:
        """In order. Where the polyhedron holds a line, these are a point from each smallest face."""
        return sorted(tuple(Fraction(x, v[0]) for x in v[1:]) for v in self.generators.one_sided if v[0])

    @property
    def rays(self) -> list[Point]:
        """Each has a largest entry of size 1. A line gives two."""
        rays = [v[1:] for v in self.generators.signed() if not v[0]]
        return sorted(tuple(Fraction(x, max(map(abs, ray))) for x in ray) for ray in rays)

    @property
    def inequalities(self) -> list[tuple[Vector, int]]:
        """Pairs (a, b) for a @ x <= b, none implied by the rest. An empty polyhedron has 0 <= -1."""
        return [(negated(row[1:]), row[0]) for row in self.facets.one_sided]

    @property
    def equations(self) -> list[tuple[Vector, int]]:
        """Independent pairs (a, b) for a @ x == b."""
        return [(row[1:], -row[0]) for row in self.facets.two_sided]

    def lifted(self) -> Lifted:
        zero, rows = Fraction(0), []
        for vectors, hi in zip(self.rows, (None, zero), strict=True):
            spend(5 * len(vectors) * (self.dimension + 1))
            rows += [Row({j: Fraction(x) for j, x in enumerate(row, ONE) if x}, zero, hi) for row in vectors]
        return Lifted(rows, [{j: Fraction(1)} for j in range(self.dimension)])

    @budget()
    def project(self, axes: Sequence[int]) -> "Polyhedron":
        if "_both" not in vars(self) or self.is_empty:
            rows, outputs = self.lifted()
            return Polyhedron.of(Lifted(rows, [outputs[axis] for axis in axes]))
        rays, lines = (
            tuple({primitive([v[0], *(v[1:][axis] for axis in axes)]) for v in part})
            for part in self.generators
        )
        return Polyhedron._spanned(len(axes), Cone.of(len(axes) + 1, Description(rays, lines)))

    def __and__(self, other: "Polyhedron") -> "Polyhedron":
        return Polyhedron(
            self.dimension, Description(*(a + b for a, b in zip(self.rows, other.rows, strict=True)))
        )

    def contains(self, point: Sequence[Any]) -> bool:
        vector = whole([1, *map(rational, point)])
        return all(dot(row, vector) >= 0 for row in self.rows.signed())

    @budget()
    def volume(self) -> Fraction | float:
        """A fraction, which is 0 for a flat polyhedron, or else infinity."""
        terms = self.volume_terms
        return math.inf if terms is None else exact_sum(terms)

    @functools.cached_property
    @budget()
    def volume_terms(self) -> list[Term] | None:
        """Fractions that sum to the volume, unless that is infinite."""
        (facets, equations), (vertices, lines) = self.facets, self.generators
        if equations or not vertices:
            return [(0, 1)]
        if lines or not all(vertex[0] for vertex in vertices):
            return None
        return volume_terms(vertices, facets, incidence(facets, vertices))

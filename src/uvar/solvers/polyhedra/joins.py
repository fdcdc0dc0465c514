"""Whether a union of polyhedra is all that two of its projections allow together."""

import functools
import itertools
import statistics
from collections.abc import Sequence
from fractions import Fraction

from uvar.solvers.polyhedra.budget import budget, spend
from uvar.solvers.polyhedra.cones import Description
from uvar.solvers.polyhedra.difference import point_outside
from uvar.solvers.polyhedra.lifted import ONE, Lifted
from uvar.solvers.polyhedra.polyhedron import Polyhedron
from uvar.solvers.polyhedra.simplex import Tableau
from uvar.solvers.polyhedra.vectors import Point, Vector, dot, negated

_FEW_AXES = 5  # up to here, vertices are cheap


@budget()
def missing_point(parts: Sequence[Lifted], first: Sequence[int], second: Sequence[int]) -> Point | None:
    """A point outside the union that both projections allow. Between them they have every axis."""
    joint = [part for part in map(Polyhedron.of, parts) if not part.is_empty]
    if len(joint) == 1 and joint[0].dimension > _FEW_AXES:
        return _by_simplex(joint[0], first, second)
    left, right = (dict.fromkeys(_cylinder(part, axes) for part in joint) for axes in (first, second))
    for a, b in itertools.product(left, right):
        join = Polyhedron(joint[0].dimension, a) & Polyhedron(joint[0].dimension, b)
        if corners := join.generators.one_sided[:4]:
            # The parts that hold most of it go first, so that it is seldom split.
            order = sorted(joint, key=functools.partial(_misses, corners))
            if (point := point_outside(join, *order)) is not None:
                return point
    return None


def _misses(vectors: Sequence[Vector], polyhedron: Polyhedron) -> int:
    rows = polyhedron.rows.signed()
    spend((10 + 4 * len(rows)) * len(vectors))
    return sum(any(dot(row, vector) < 0 for row in rows) for vector in vectors)


def _cylinder(polyhedron: Polyhedron, axes: Sequence[int]) -> Description:
    """The rows of a projection, in the whole space."""

    def widened(row: Vector) -> Vector:
        weights = dict(zip(axes, row[1:], strict=True))
        return (row[0], *(weights.get(axis, 0) for axis in range(polyhedron.dimension)))

    return Description(*(tuple(map(widened, rows)) for rows in polyhedron.project(axes).facets))


def _by_simplex(joint: Polyhedron, first: Sequence[int], second: Sequence[int]) -> Point | None:
    """Two copies of the polyhedron, each with the axes that it does not share hidden, must meet its rows."""
    (rows, outputs), size = joint.lifted(), joint.dimension
    copies = [
        row._replace(form={j if j == ONE or j in axes else size + j: x for j, x in row.form.items()})
        for axes in (first, second)
        for row in rows
    ]
    join = Tableau(Lifted(copies, outputs))
    for row in joint.rows.signed():
        if dot(row, worst := join.furthest(negated(row[1:]))) < 0:
            # The worst point is on the edge of what is allowed, so move it towards the middle.
            ends = [
                join.furthest([side * (i == j) for j in range(size)]) for i in range(size) for side in (-1, 1)
            ]
            ends.append(base := join.furthest([0] * size))
            middle = map(statistics.mean, zip(*(_point(base, end, 1) for end in ends), strict=True))
            far = _point(base, worst, 1 + 2 * abs(dot(row, base)) // -dot(row, worst))
            return point_outside(Polyhedron.hull([[*middle], far]), joint)
    return None


def _point(base: Vector, vector: Vector, steps: int) -> Point:
    """The point that a vector stands for, or for a ray one so many steps from the base."""
    scaled = vector if vector[0] else [x + steps * y for x, y in zip(base, vector, strict=True)]
    return tuple(Fraction(x, scaled[0]) for x in scaled[1:])

"""Points that lie well inside one polyhedron and outside others."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from uvar.solvers.polyhedra.budget import budget, spend
from uvar.solvers.polyhedra.cones import Description
from uvar.solvers.polyhedra.polyhedron import Polyhedron
from uvar.solvers.polyhedra.vectors import Point, Vector, dot, echelon, length, negated, reduced, whole


@budget()
def point_outside(inside: Polyhedron, *others: Polyhedron) -> Point | None:
    """A point of the first polyhedron that is in none of the others, or None if they cover it."""
    stack = [iter([inside])]  # the pieces left by each number of the others
    while stack:
        if (piece := next(stack[-1], None)) is None:
            stack.pop()
        elif piece.generators.one_sided:
            if len(stack) > len(others):
                return centre(piece)
            stack.append(_beyond(piece, others[len(stack) - 1]))
    return None


def _beyond(inside: Polyhedron, other: Polyhedron) -> Iterator[Polyhedron]:
    # The other is closed, so if anything is left then a piece of the first one's own dimension is.
    for row in sorted(other.rows.signed(), key=lambda row: _share_kept(inside, row)):
        values = _values(inside, row)
        if min(values) < 0:
            yield _cut(inside, negated(row))
            if max(values) <= 0:
                break
            inside = _cut(inside, row)


def centre(polyhedron: Polyhedron) -> Point:
    """A point far from every facet, in short decimals as far as the equations allow."""
    vertices, axes = polyhedron.vertices, range(polyhedron.dimension)
    # A mean of all the vertices would have too many digits. These few span the same space.
    few = [end(vertices, key=lambda vertex: vertex[axis]) for axis in axes for end in (min, max)]
    basis: dict[int, Vector] = {}
    for vertex in [*few, *vertices]:
        if any(reduced(vector := whole([1, *vertex]), basis)):
            basis = echelon([*basis.values(), vector])
            few.append(vertex)
    reach = max((abs(x) for vertex in few for x in vertex), default=0) or 1
    rays = polyhedron.rays
    mean = [Fraction(sum(v[i] for v in few), len(few)) + reach * sum(ray[i] for ray in rays) for i in axes]
    spans = [max(v[i] for v in few) - min(v[i] for v in few) or abs(mean[i]) or Fraction(1) for i in axes]
    sizes = [math.floor(math.log10(span.numerator) - math.log10(span.denominator)) for span in spans]
    facets, equations = polyhedron.facets
    for digits in range(1, 17):
        point = [round(x, digits - size) for x, size in zip(mean, sizes, strict=True)]
        for row in equations:
            last = max(i for i in axes if row[i + 1])
            point[last] -= _at(row, point) / row[last + 1]
        if all(2 * _at(row, point) > _at(row, mean) for row in facets):
            return tuple(point)
    return tuple(mean)


def _at(row: Vector, point: Sequence[Fraction]) -> Fraction:
    spend(20 * len(row), length(row))
    return sum((weight * x for weight, x in zip(row[1:], point, strict=True)), Fraction(row[0]))


def _cut(polyhedron: Polyhedron, row: Vector) -> Polyhedron:
    rows = polyhedron.facets
    return Polyhedron(polyhedron.dimension, Description((*rows.one_sided, row), rows.two_sided))


def _values(polyhedron: Polyhedron, row: Vector) -> list[int]:
    vectors = polyhedron.generators.signed()
    spend(len(vectors) * (3 + len(row)), length(row))
    return [dot(row, vector) for vector in vectors]


def _share_kept(polyhedron: Polyhedron, row: Vector) -> Fraction:
    """How much of the polyhedron's width across a row is on the row's good side."""
    pairs = [*zip(_values(polyhedron, row), polyhedron.generators.signed(), strict=True)]
    if any(value < 0 and not vector[0] for value, vector in pairs):
        return Fraction(0)
    if all(value >= 0 for value, _ in pairs):
        return Fraction(1)
    spend(20 * len(pairs), length(row))
    heights = [Fraction(value, vector[0]) for value, vector in pairs if vector[0]]
    above = max(Fraction(0), *heights)
    return above / (above - min(heights))

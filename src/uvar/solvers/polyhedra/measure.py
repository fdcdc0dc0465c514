"""The volume of a bounded, solid polytope, as a sum of fractions."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from fractions import Fraction

from uvar.solvers.polyhedra.budget import spend
from uvar.solvers.polyhedra.vectors import Vector, dot, length, members

Term = tuple[int, int]  # a numerator and a denominator, not in lowest terms


def volume_terms(vertices: Sequence[Vector], facets: Sequence[Vector], on: Sequence[int]) -> list[Term]:
    """`on` holds the bitset of each facet's vertices. Vertices are (1, point), scaled."""
    size = len(vertices[0]) - 1
    if len(vertices) <= len(facets):
        return [
            (
                abs(_solve(corners, [0] * len(corners))[0]),
                math.factorial(size) * math.prod(v[0] for v in corners),
            )
            for simplex in _simplices((1 << len(vertices)) - 1, size + 1, on)
            for corners in [[vertices[i] for i in members(simplex)]]
        ]
    # Lawrence's formula has a term for each simplicial cone of normals, which is far fewer in this case.
    at = [0] * len(vertices)
    for k, bitset in enumerate(on):
        for i in members(bitset):
            at[i] |= 1 << k
    for seed in itertools.count():
        direction = random.Random(seed).choices(range(1, 1 << 24), k=size)
        terms = []
        for vertex, cone in zip(vertices, at, strict=True):
            height = (-dot(direction, vertex[1:])) ** size
            near = {i for k in members(cone) for i in members(on[k])} if cone.bit_count() > size else ()
            spend(3 * len(near))
            for simplex in _simplices(cone, size, [at[i] for i in near]):
                normals = [facets[k][1:] for k in members(simplex)]
                determinant, weights = _solve([*zip(*normals, strict=True)], direction)
                scale = math.factorial(size) * vertex[0] ** size * abs(determinant) * math.prod(weights)
                terms.append((height * determinant**size, scale))
        if all(scale for _, scale in terms):  # or else an edge is level in this direction
            break
    return terms


def exact_sum(terms: Sequence[Term]) -> Fraction:
    """Added in halves, so that few of the sums are long."""
    if len(terms) == 1:
        spend(5, length(terms[0]))
        return Fraction(*terms[0])
    a, b = exact_sum(terms[: len(terms) // 2]), exact_sum(terms[len(terms) // 2 :])
    spend(2, length([a.denominator, b.denominator]))
    return a + b


def rounded_sum(terms: Sequence[Term]) -> tuple[Fraction, Fraction]:
    """Bounds on a volume that agree to 60 bits, or exactly if its numbers are short."""
    if sum(map(length, terms)) < 20_000:
        return (exact := exact_sum(terms)), exact
    shift = max(0, 128 - max(over.bit_length() - under.bit_length() for over, under in terms))
    while (total := sum((over << shift) // under for over, under in terms)) < len(terms) << 60:
        spend(5 * len(terms), shift)
        shift = 2 * shift + 64
    return Fraction(total, 1 << shift), Fraction(total + len(terms), 1 << shift)


def _simplices(face: int, rank: int, walls: Sequence[int]) -> Iterator[int]:
    """Split a cone, as a bitset of rays, by joining one ray to each facet that does not hold it."""
    if face.bit_count() == rank:
        yield face
        return
    parts = {part for wall in walls if (part := face & wall) != face and part.bit_count() >= rank - 1}
    spend(10 + len(walls))
    facets: list[int] = []
    for part in sorted(parts, key=int.bit_count, reverse=True):
        spend(3 + len(facets) / 3)
        if not any(part & facet == part for facet in facets):
            facets.append(part)
    apex = face & -face
    for facet in facets:
        if not facet & apex:
            yield from (simplex | apex for simplex in _simplices(facet, rank - 1, facets))


def _solve(matrix: Sequence[Sequence[int]], target: Sequence[int]) -> tuple[int, list[int]]:
    """A regular matrix's determinant, up to sign, and the solution times that. Bareiss's elimination."""
    size = len(matrix)
    spend(30 + 6 * size**2 + size**3, size * length(matrix[0]) // 2)
    rows, done, last = [[*row, end] for row, end in zip(matrix, target, strict=True)], [], 1
    while rows:
        done.append(pivot := rows.pop(next(i for i, row in enumerate(rows) if row[0])))
        lead, rest = pivot[0], pivot[1:]
        rows = [[(lead * x - row[0] * y) // last for x, y in zip(row[1:], rest, strict=True)] for row in rows]
        last = lead
    solution: list[int] = []
    for row in reversed(done):
        solution.insert(0, (last * row[-1] - dot(row[1:], solution)) // row[0])
    return last, solution

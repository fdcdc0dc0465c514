"""Bounds on a volume that allow for the errors in a program's numbers."""

import dataclasses
import math
import sys
from fractions import Fraction

import numpy as np
from scipy import sparse

from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.solvers.convex.queries import bounds
from uvar.solvers.polyhedra.budget import budget, spend
from uvar.solvers.polyhedra.cones import Description
from uvar.solvers.polyhedra.difference import centre
from uvar.solvers.polyhedra.inexact import Inexact, Sizes, above
from uvar.solvers.polyhedra.measure import rounded_sum
from uvar.solvers.polyhedra.polyhedron import Polyhedron
from uvar.solvers.polyhedra.vectors import Vector, dot, length, whole

Volume = Fraction | float


@budget()
def volume_bounds(program: Program) -> tuple[float, float]:
    """At least and at most, for every choice of the blurred numbers in a program with no balls."""
    inexact = Inexact.of(program)
    # Limits that were rounded to one value may hide a thin slab.
    lo, hi = ((limit.error == 0) | limit.is_written() for limit in (program.lo, program.hi))
    if inexact.is_flat(lo & hi):
        return 0.0, 0.0
    sizes = _sizes(program, inexact.blurred_variables())
    if sizes is None:
        return math.inf if program.exact and _is_endless(inexact) else 0.0, math.inf
    outer, inner, blur = inexact.enclosures(sizes)
    image = Polyhedron.of(outer)
    most = rounded(_resized(image, blur, 1), math.inf)
    if not program.exact:
        return 0.0, most
    return rounded(_resized(image if inner == outer else Polyhedron.of(inner), blur, -1), 0.0), most


def rounded(volume: Volume, towards: float) -> float:
    """The nearest float on the side of `towards`."""
    near = math.inf if volume > sys.float_info.max else float(volume)
    return math.nextafter(near, towards) if near < volume <= towards or towards <= volume < near else near


def _sizes(program: Program, variables: list[int]) -> Sizes | None:
    """Bounds with room to spare on these variables' magnitudes, if any are proved."""
    if not variables:
        return {}
    picks, zeros = sparse.eye_array(program.variables, format="csr")[variables], np.zeros(len(variables))
    ends = bounds(dataclasses.replace(program, outputs=Affine(picks, zeros, Blurred(zeros, zeros))))
    sizes = zeros if ends is None else np.abs(ends).max(axis=1)
    if np.isinf(sizes).any():
        return None
    return {j: above(Fraction(size) * 9 / 8) for j, size in zip(variables, sizes.tolist(), strict=True)}


def _resized(polyhedron: Polyhedron, blur: list[Fraction], side: int) -> Volume:
    """A bound on the volume once a box is added (side 1, from above) or taken off (-1, from below)."""
    if (terms := polyhedron.volume_terms) is not None and not any(blur):
        return rounded_sum(terms)[side > 0]
    if polyhedron.is_empty:
        return 0.0
    rows, (unit, *radii) = polyhedron.facets.signed(), whole([1, *blur])
    spend(20 * len(rows) * len(blur), length(rows[0]) if rows else 0)
    reaches = [dot([*map(abs, row[1:])], radii) for row in rows]
    if terms is not None and not polyhedron.equations:
        # Scaling about a central point moves every facet far enough, and needs no new vertices.
        middle = whole([1, *centre(polyhedron)])
        pairs = zip(rows, reaches, strict=True)
        growth = max(Fraction(reach * middle[0], unit * dot(row, middle)) for row, reach in pairs)
        if growth < 1e-5:
            return rounded_sum(terms)[side > 0] * (1 + side * growth) ** len(blur)
    moved: list[Vector] = [
        (unit * row[0] + side * reach, *(unit * x for x in row[1:]))
        for row, reach in zip(rows, reaches, strict=True)
    ]
    terms = Polyhedron(len(blur), Description(tuple(moved))).volume_terms
    return math.inf if terms is None else rounded_sum(terms)[side > 0]


def _is_endless(inexact: Inexact) -> bool:
    """Whether the set is sure to have both a solid part and a ray."""
    vertices = Polyhedron.of(inexact.nominal).vertices
    limits = [x for row in inexact.nominal.rows for x in (row.lo, row.hi) if x]
    reach = max((abs(x) for numbers in (limits, *vertices) for x in numbers), default=0) or 1
    _, part, blur = inexact.enclosures(dict.fromkeys(inexact.variables(), 1000 * Fraction(reach)))
    if not _resized(Polyhedron.of(part), blur, -1):
        return False
    _, rays, blur = inexact.directions().enclosures(dict.fromkeys(inexact.variables(), Fraction(1)))
    return any(abs(x) > far for ray in Polyhedron.of(rays).vertices for x, far in zip(ray, blur, strict=True))

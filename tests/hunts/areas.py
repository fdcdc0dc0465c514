"""Plane sets whose areas are known."""

import itertools
from decimal import Decimal
from fractions import Fraction

import numpy as np
import set_cases
from exact_maths import mp

import uvar as uv
from hunts.algebra import random_centre, random_units
from hunts.exact import area, decimals, floats, hull, pick, tenths
from hunts.floors import Floor
from hunts.tally import Points

fractions = np.frompyfunc(Fraction, 1, 1)


def measured(rng, tally):
    held, size = pick(rng, _combined, _combined, _combined, _combined, _floor, _curved)(rng, tally)
    if size is not None:
        least, most = held.volume()
        is_sharp = min(float(size) - least, most - float(size)) <= 1e-6 * float(size)
        tally.check("set algebra", "volume", 1, least <= size <= most, (least, float(size), most), is_sharp)


def _convex(rng, centre, units):
    """A set, and its corners in those units."""
    kind, corners = pick(rng, "box", "zonotope", "polytope", "polytope", "sublevel", "polygon"), []
    if kind in ("box", "zonotope"):
        sides = tenths(rng, pick(rng, 2, 3, 5), 2) if kind == "zonotope" else np.diag(abs(tenths(rng, 2)))
        corners = hull(centre + decimals([*itertools.product([-1, 1], repeat=len(sides))]) @ sides)
        if kind == "box":
            return uv.Box(*(floats(end(corners, axis=0) * units) for end in (np.min, np.max))), corners
        return uv.Zonotope(floats(centre * units), floats(sides * units).T), corners
    while len(corners) < 3:
        corners = hull(centre + tenths(rng, pick(rng, 3, 5, 20), 2))
    normals = (np.roll(corners, -1, axis=0) - corners)[:, ::-1] * [1, -1]
    A, b = floats(normals / units), floats((normals * corners).sum(axis=1))
    if kind == "sublevel":
        domain = uv.Box(*(floats((centre + side) * units) for side in (-3, 3)))
        return uv.Sublevel(lambda x: A @ x - b, 0, domain), corners
    return uv.Polytope(A, b) if kind == "polytope" else uv.Polygon(floats(corners * units)), corners


def _overlap(corners, others):
    """The area that two convex polygons share."""
    for p, q in zip(others, np.roll(others, -1, axis=0), strict=True):
        sides = [(point, area(np.array([p, q, point]))) for point in corners]
        cuts = [(a * t - b * s) / (t - s) for a, s in sides for b, t in sides if s < 0 < t]
        corners = hull(cuts + [point for point, side in sides if side >= 0])
    return area(corners) if len(corners) > 2 and len(others) > 2 else 0


def _combined(rng, tally):
    units, way = random_units(rng, 2), pick(rng, *"=+&|o")
    centre = random_centre(rng, units) / units
    (a, p), (b, q) = (_convex(rng, own, units) for own in (centre, tenths(rng, 2) + centre * (way != "+")))
    p, q = fractions(p), fractions(q)
    if way == "o":  # Steiner's formula, to 60 digits
        radius, steps = decimals(pick(rng, 0.01, 0.7, 30)), p - np.roll(p, 1, axis=0)
        rim = sum(mp.sqrt(mp.convert(x * x + y * y)) for x, y in steps) + mp.pi * mp.mpf(str(radius))
        held = a + uv.Ellipsoid([0, 0], floats(np.diag((radius * units) ** 2)))
        size = area(p) + Fraction(radius) * Fraction(str(rim))
    elif way == "+":
        held, size = a + b, area(hull((p[:, None] + q).reshape(-1, 2)))
    elif way == "=":
        held, size = a, area(p)
    else:
        held, size = (a & b, _overlap(p, q)) if way == "&" else (a | b, area(p) + area(q) - _overlap(p, q))
    if rng.random() < 0.3:
        matrix = tenths(rng, 2, 2)
        held = floats(matrix * units[:, None] / units) @ held
        size *= Fraction(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))
    if rng.random() < 0.2:
        held, size = uv.product(uv.Box(0.1, 0.8), held), size * Fraction(7, 10)
    return held, size * Fraction(units.prod())


def _floor(rng, tally):
    unit = Decimal(10) ** int(rng.integers(-9, 10))
    floor = Floor(rng, centre := random_centre(rng, np.array([unit] * 2)), unit)
    held, spread = uv.Polygon(floor.outline, floor.holes), centre + tenths(rng, 500, 2, most=50) * unit
    points = np.concatenate([floor.on_edges(rng, 200), spread[floor.holds(*spread.T)]])
    tally.questions("maps", Points(points), held, rng)
    return held, Fraction(floor.area)


def _curved(rng, tally):
    """Their areas are known only to about 1e-6, once they are moved."""
    case = pick(rng, *(case for name, case in set_cases.CASES.items() if name != "polygon"))
    scale = 10.0 ** rng.integers(-9, 10)
    held = case.make(scale, offset := scale * pick(rng, 0, 5400123.41))
    least, most = (volume / scale**2 for volume in held.volume())
    is_held = least <= case.area * (1 + 1e-6) and case.area * (1 - 1e-6) <= most
    tally.check("set algebra", "volume", 1, is_held, (least, case.area, most))
    points = set_cases.some(set_cases.inside(case), 500, rng) * scale + offset
    tally.questions("set algebra", Points(decimals(points)), held, rng, slow=0.7)
    return held, None

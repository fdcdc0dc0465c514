"""Random sets and expressions in them, each with exact members, many of which are on its boundary."""

import decimal
from decimal import Decimal

import numpy as np

import uvar as uv
from hunts.exact import above, below, decimals, floats, pick, tenths
from hunts.tally import Points

CONVEX = ("box", "zonotope", "ellipsoid", "polytope")
_TURNS = np.array(  # exact cosines and sines
    [[Decimal(part) / 5**k for part in (z.real, z.imag)] for k in range(16) for z in [(3 + 4j) ** k]]
)


def random_units(rng, n):
    """Powers of ten from 1e-9 to 1e9, alike or mixed."""
    powers = pick(rng, [0] * n, [rng.integers(-9, 10)] * n, rng.integers(-9, 10, n))
    return np.array([Decimal(10) ** int(power) for power in powers])


def random_centre(rng, units):
    return units * (tenths(rng, len(units)) + decimals(pick(rng, 0, 0, 0, 5400123.41, 1_700_000_000.5)))


def random_matrix(rng, rows, columns):
    """From a space with these units to one with those. It may be singular."""
    sparse = tenths(rng, len(rows), len(columns)) * (rng.random((len(rows), len(columns))) < 0.75)
    return sparse * rows[:, None] / columns


def plain_set(rng, kind, centre, units, count):
    """A set and some members."""
    n, shares = len(units), decimals([-1, 1] * 100 + [0, *rng.integers(-999, 1000, 199) / 1000])
    if kind == "ellipsoid":
        factor, on_sphere = random_matrix(rng, units, decimals([1] * n)), decimals(np.eye(n)[[0] * count])
        for k in [*range(1, n)] * 2:
            cos, sin = (rng.choice(_TURNS, count) * rng.choice([-1, 1], (count, 2))).T
            a, b = on_sphere[:, 0], on_sphere[:, k]
            on_sphere[:, 0], on_sphere[:, k] = cos * a - sin * b, sin * a + cos * b
        radius = decimals(pick(rng, 1, 1, 0.3, 2))
        members = centre + (on_sphere * radius * rng.choice(shares, (count, 1))) @ factor.T
        return uv.Ellipsoid(floats(centre), floats(factor @ factor.T), float(radius**2)), members
    generators = random_matrix(rng, units, decimals([1] * rng.integers(1, n + 4)))
    members = centre + rng.choice(shares, (count, generators.shape[1])) @ generators.T
    if kind == "zonotope":
        return uv.Zonotope(floats(centre), floats(generators)), members
    if kind == "finite":
        return uv.Finite(floats(members[:4])), members[rng.integers(min(count, 4), size=count)]
    return around(rng, kind, members, units), members


def around(rng, kind, points, units):
    """A set that holds the points, and touches them on most sides."""
    n = len(units)

    def room(*shape):
        return rng.choice(decimals([0, 0, 0, 0, 0.1, 3]), shape)

    if kind == "polytope":
        rows = random_matrix(rng, decimals([1] * rng.integers(1, 2 * n + 3)), units)
        rows = np.concatenate([rows, pick(rng, -rows, -rows, -rows[:1], np.diag(-1 / units))])
        return uv.Polytope(floats(rows), above((points @ rows.T).max(axis=0) + room(len(rows))))
    lo, hi = below(points.min(axis=0) - room(n) * units), above(points.max(axis=0) + room(n) * units)
    if kind == "box":
        return uv.Box(
            *(np.where(rng.random(n) < 0.04, far, ends) for far, ends in ((-np.inf, lo), (np.inf, hi)))
        )
    if kind == "paving":
        middle = np.where(np.arange(n) == 0, floats(points[0]).clip(lo, hi), [hi, lo])
        return uv.Paving([uv.Box(lo, middle[0])], [uv.Box(middle[1], hi)])
    centre = floats(points[0] + units * tenths(rng, n))
    shear = decimals(np.eye(n)) + np.tril(tenths(rng, n, n), -1)
    seen = (points - decimals(centre)) / units
    if kind == "sublevel":
        power, sizes, view = pick(rng, 1, 2, 3), floats(units), floats(shear)
        level = float(above((abs(seen @ shear.T) ** power).sum(axis=1).max()))
        return uv.Sublevel(
            lambda x: np.sum(abs(view @ ((x - centre) / sizes)) ** power), level, uv.Box(lo, hi)
        )
    for k in range(n):  # undo the shear
        seen[:, k] -= seen[:, :k] @ shear[k, :k]
    factor = shear * units[:, None]
    if kind == "ellipsoid":
        level = float(above((seen * seen).sum(axis=1).max() or Decimal(1)))
        return uv.Ellipsoid(centre, floats(factor @ factor.T), level)
    with decimal.localcontext(decimal.Context(12, decimal.ROUND_UP)):
        reach = abs(seen).max(axis=0)
    return uv.Zonotope(centre, floats(factor * reach))


def random_set(rng, units, count, depth, kinds):
    n = len(units)
    way = pick(rng, *"&&&+-|@*sxpg") if depth else None

    def part(own=units):
        return random_set(rng, own, count, rng.integers(depth), kinds)

    if way is None or (way == "x" and n == 1) or (way == "|" and kinds == CONVEX):
        return plain_set(rng, pick(rng, *kinds), random_centre(rng, units), units, count)
    if way == "@":
        matrix = random_matrix(rng, units, other := random_units(rng, rng.integers(1, 4)))
        held, points = part(other)
        return floats(matrix) @ held, points @ matrix.T
    if way == "x":
        (a, p), (b, q) = part(units[:1]), part(units[1:])
        return uv.product(a, b), np.hstack([p, q])
    if way in "pg":
        held, points = part(np.append(random_units(rng, 1), units))
        if way == "p" or decimals(points[0, 0]) != points[0, 0]:
            return held.project([*range(1, n + 1)]), points[:, 1:]
        alike = np.flatnonzero(points[:, 0] == points[0, 0])
        return held.given({0: float(points[0, 0])}), points[rng.choice(alike, count), 1:]
    held, points = part()
    if way == "&":
        other = around(
            rng,
            pick(rng, *(k for k in kinds if k != "finite")),
            some := points[: pick(rng, 1, 2, 5, count, count, count)],
            units,
        )
        return pick(rng, held & other, other & held), np.resize(some, points.shape)
    if way == "*":
        factor = pick(rng, -1, 0.1, 3, -0.7, 0)
        return factor * held, points * decimals(factor)
    if way == "s":
        shift = floats(pick(rng, random_centre(rng, units), -points[0]))
        return held + shift, points + decimals(shift)
    other, theirs = part()
    if way == "|":
        return held | other, np.where(rng.random((count, 1)) < 0.5, points, theirs)
    return (held + other, points + theirs) if way == "+" else (held - other, points - theirs)


def expression(rng, tally):
    kinds = pick(rng, CONVEX, (*CONVEX, "finite"), (*CONVEX, "finite", "sublevel", "sublevel", "paving"))
    units = random_units(rng, pick(rng, 1, 2, 2, 2, 3, 5))
    held, points = random_set(
        rng, units, pick(rng, 1, 5, 300, 10_000, 20_000, 20_000), pick(rng, 0, 1, 2, 2, 3), kinds
    )
    tally.questions("set algebra", Points(points), held, rng)

"""Bounds on the volume of a convex set that has no closed form."""

import contextlib
import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from uvar.compiled import Floats
from uvar.sets.base import Set
from uvar.sets.near import Near, quiet
from uvar.sets.regions import is_direct
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.program import Blurred, Program
from uvar.solvers.convex.queries import solver_of
from uvar.solvers.convex.sandwich import Sandwich
from uvar.solvers.polyhedra.budget import TooLarge
from uvar.solvers.polyhedra.hulls import hull_volume, polar_volume
from uvar.solvers.polyhedra.volumes import rounded, volume_bounds

Bracket = tuple[float, float]

_DIRECTIONS = {
    1: 2,
    2: 512,
    3: 1500,
    4: 1500,
    5: 600,
    6: 200,
    7: 100,
    8: 60,
}  # as many as Qhull takes quickly
_DIRECTION_WORK = 300_000  # directions times a program's entries
_MAX_AXES = 12  # beyond this, Qhull can list few more polytopes than exact arithmetic can
_GOOD = 0.98  # a ratio of the bounds that is not worth another method


def convex_volume(values: Set, program: Program) -> Bracket:
    is_polyhedron = len(program.ball_starts) == 1
    with contextlib.suppress(TooLarge):
        if is_polyhedron:
            return volume_bounds(program)
    least, most = 0.0, values.bounds().volume()[1]
    if most == 0 or program.variables < program.dimension:
        return 0.0, 0.0
    methods: list[Callable[[], Bracket]] = [lambda: values.pave().volume()]
    if values._hull is not None and np.isfinite(values._hull).all():
        direct = is_direct(values.region())
        # A paving proves little inside a set with hidden variables.
        if program.dimension in _DIRECTIONS:
            methods = [*methods * direct, lambda: _between_polytopes(program)]
        if is_polyhedron and program.is_direct and program.dimension <= _MAX_AXES:
            methods.insert(0, lambda: _of_rows(program))
    for method in methods:
        lo, hi = method()
        if (least := max(least, lo)) >= _GOOD * (most := min(most, hi)):
            break
    return least, most


def product_between(least: Iterable[Any], most: Iterable[Any]) -> Bracket:
    """Bounds on a product of sizes."""
    return rounded(_exact_product([*least]), 0.0), rounded(_exact_product([*most]), math.inf)


def _exact_product(sizes: list[float]) -> Fraction | float:
    """A zero outweighs an infinity, and a negative size counts as zero."""
    if min(sizes, default=1) <= 0:
        return Fraction(0)
    return math.inf if math.inf in sizes else math.prod(Fraction(size) for size in sizes)


@quiet
def _of_rows(program: Program) -> Bracket:
    """For a polytope with too many vertices for exact arithmetic."""
    solver = solver_of(program)
    given, centre = solver.constraints, solver.location().frame.centre
    entries, slacks = given.matrix.toarray(), ar.joined(*given.slacks(ar.exactly(centre))[:2])
    rows, used = (
        Near.made(Blurred(entries.real, entries.imag)),
        np.isfinite([given.lo.value, given.hi.value]).ravel(),
    )
    least, most = _within(Near.joined([-rows, rows])[used], Near.made(slacks)[used])
    return least if program.exact else 0.0, most


@quiet
def _between_polytopes(program: Program) -> Bracket:
    solver, size = solver_of(program), program.dimension
    count = min(_DIRECTIONS[size], max(_DIRECTION_WORK // (1 + solver.constraints.matrix.nnz), 100))
    sandwich, even, shape = Sandwich(solver), _directions(size, count), np.eye(size)
    points = even[:0]
    for _ in range(3):  # make the directions even for the set's own shape
        points = np.vstack([points, solver.outputs_at(solver.farthest(_turned(even[: 6 * size], shape))[1])])
        if not np.isfinite(points).all():
            return 0.0, math.inf
        shape = _whitening(points - (centre := points.mean(axis=0)))
    sandwich.learn(_turned(even, shape))
    normals, limits = map(Near.exact, sandwich.planes)
    most = _within(normals, limits - normals @ Near.exact(centre))[1]
    members = Near.made(sandwich.points)
    if (count := members.shape[0]) <= size:
        return 0.0, most
    # The mean of members is a member.
    offsets = members - members[0]
    offsets -= offsets.T.sum() / Near.exact(count)
    shape = _whitening(offsets.value)
    stretch = Near.exact(1) / abs(Near.exact(np.diag(shape)))
    return product_between([hull_volume(offsets @ Near.exact(shape)), *stretch.lo], [0])[0], most


def _within(normals: Near, slacks: Near) -> Bracket:
    """The volume of all x with normals @ x <= slacks, if they are positive."""
    poles = normals / Near.exact(slacks.hi)[:, None]
    if not (slacks.lo > 0).all() or not np.isfinite(poles.error).all():
        return 0.0, math.inf
    shape = _whitening(poles.value)
    (least, most), stretch = polar_volume(poles @ Near.exact(shape)), np.abs(np.diag(shape))
    shrink = (Near.exact(slacks.lo) / Near.exact(slacks.hi)).lo.min(initial=1)
    return product_between([least, *stretch, *[shrink] * len(shape)], [most, *stretch])


def _whitening(points: Floats) -> Floats:
    """A regular triangular matrix, on the right of which these points spread evenly."""
    units, size = ar.power_of_two(np.abs(points).max(axis=0, initial=0)), points.shape[1]
    triangle = np.linalg.qr(np.vstack([points / units, 1e-14 * np.eye(size)]), mode="r")
    shape = np.triu(np.linalg.inv(triangle)) * math.sqrt(len(points) / size) / units[:, None]
    return shape if np.isfinite(shape).all() and np.diag(shape).all() else np.eye(size)


def _turned(directions: Floats, shape: Floats) -> Floats:
    turned = directions @ shape.T
    return np.asarray(turned / np.abs(turned).max(axis=1, keepdims=True))


def _directions(dimension: int, count: int) -> Floats:
    """From a fixed cloud on the sphere, keep taking the point that is farthest from all taken so far."""
    cloud = np.random.default_rng(0).normal(size=(10 * count, dimension))
    cloud /= np.linalg.norm(cloud, axis=1, keepdims=True)
    taken, nearness = [], np.full(len(cloud), -1.0)
    for _ in range(count):
        taken.append(cloud[nearness.argmin()])
        nearness = np.maximum(nearness, cloud @ taken[-1])
    return np.array(taken)

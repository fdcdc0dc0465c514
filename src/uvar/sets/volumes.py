"""Bounds on the volume of a convex set that has no closed form."""

import contextlib

import numpy as np

from uvar.compiled import Floats
from uvar.sets.base import Set
from uvar.sets.near import Near, quiet
from uvar.sets.polytope import Polytope
from uvar.sets.regions import is_direct
from uvar.solvers.convex import queries as convex
from uvar.solvers.convex.program import Program
from uvar.solvers.polyhedra.budget import TooLarge
from uvar.solvers.polyhedra.polyhedron import Polyhedron
from uvar.solvers.polyhedra.volumes import rounded, volume_bounds

_DIRECTIONS = {1: 2, 2: 128, 3: 100, 4: 50, 5: 30}  # as many as exact arithmetic can measure quickly
_INSET = 1e-5  # how far a solver's farthest point moves in, as a share of the set's size


def convex_volume(values: Set, program: Program) -> tuple[float, float]:
    with contextlib.suppress(TooLarge):
        if len(program.ball_starts) == 1:
            return volume_bounds(program)
    least, most = 0.0, values.bounds().volume()[1]
    if most == 0 or program.variables < program.dimension:
        return 0.0, 0.0
    with contextlib.suppress(TooLarge):
        if not is_direct(values.region()) and program.dimension in _DIRECTIONS and most < np.inf:
            least, outer = _between_polytopes(program)
            return least, min(most, outer)
    least, outer = values.pave().volume()
    return least, min(most, outer)


@quiet
def _between_polytopes(program: Program) -> tuple[float, float]:
    """For a set with hidden variables, inside which a paving proves little."""
    directions = _directions(program.dimension)
    for _ in range(2):  # make the directions even for the set's own shape
        points = convex.extremes(program, directions)
        if np.isfinite(points).all():
            spread = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
            _, sizes, axes = np.linalg.svd((points - points.mean(axis=0)) / spread, full_matrices=False)
            directions = _directions(program.dimension) / np.maximum(sizes, 1e-12) @ axes / spread
            directions /= np.abs(directions).max(axis=1, keepdims=True)
    limits = convex.support(program, directions)
    outer = Polytope._made(Near.exact(directions), Near.exact(limits), (program.dimension,))
    points = convex.extremes(program, directions)
    points = np.unique(points + _INSET * (points.mean(axis=0) - points), axis=0)
    inside = [point for point in points.tolist() if convex.contains(program, np.array(point))]
    least = rounded(Polyhedron.hull(inside).volume(), 0.0) if inside else 0.0
    return least, volume_bounds(outer.programs()[0])[1]


def _directions(dimension: int) -> Floats:
    count = _DIRECTIONS[dimension]
    if dimension == 2:
        angles = np.arange(count) * (2 * np.pi / count)
        return np.column_stack([np.cos(angles), np.sin(angles)])
    # From a fixed cloud on the sphere, keep taking the point that is farthest from all taken so far.
    cloud = np.random.default_rng(0).normal(size=(20 * count, dimension))
    cloud /= np.linalg.norm(cloud, axis=1, keepdims=True)
    taken = cloud[:1]
    while len(taken) < count:
        taken = np.vstack([taken, cloud[(cloud @ taken.T).max(axis=1).argmin()]])
    return taken

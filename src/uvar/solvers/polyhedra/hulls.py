"""Bounds on the volume of a large polytope, from Qhull's facets once each has been checked.

Points are rows, and are blurred. They should surround the origin, and be about 1 from it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uvar.compiled import Flags, Floats, Ints
from uvar.interval.rounding import EPS, TINY
from uvar.solvers.convex import arithmetic as ar
from uvar.solvers.convex.arithmetic import exactly
from uvar.solvers.convex.program import Blurred
from uvar.solvers.convex.squares import Squares, product

_MAX_ENTRIES = 6_000_000  # in all the facets' matrices
_BATCH = 2**19  # entries
_NUDGES = 1e-7, 1e-4  # how far points may be drawn in, to leave no more than a simplex on any plane
_INNER_NUDGES, _GRID = (1e-5, 1e-2), 1e-3
_DIRECTIONS = 4


class _Facets(NamedTuple):
    corners: Squares
    sure: Flags  # every other point is proved to be on the origin's side


@np.errstate(all="ignore")
def hull_volume(points: Blurred) -> float:
    """At least the volume of the hull of the points and the origin: cones on true facets never overlap."""
    # No facet can be proved at points that blur cannot tell apart.
    kept = np.unique(np.rint(points.value / _GRID), axis=0, return_index=True)[1]
    nudge = np.clip(1000 * points.error.max(), *_INNER_NUDGES)
    points = _nudged(Blurred(points.value[kept], points.error[kept]), nudge)
    if (found := _simplices(points.value)) is None:
        return 0.0
    cones = (np.maximum(ar.lower(f.corners.determinants()), 0)[f.sure] for f in _facets(points, found[0]))
    return math.fsum(np.concatenate([*cones])) / math.factorial(points.value.shape[1]) * (1 - 4 * EPS)


@np.errstate(all="ignore")
def polar_volume(points: Blurred) -> tuple[float, float]:
    """At least and at most the volume of all x with points @ x <= 1. Each facet of the hull is a vertex."""
    size = points.value.shape[1]
    for nudge in _NUDGES:
        nudged = _nudged(points, nudge)
        if (found := _simplices(nudged.value)) is None:
            break
        if _is_closed(*found) and (total := _lawrence(nudged, found[0])) is not None:
            # The nudged polytope holds the true one, and fits in it once shrunk.
            return max(total[0], 0.0) * (1 - 1.01 * nudge * size), total[1]
    return 0.0, math.inf


def _nudged(points: Blurred, share: float) -> Blurred:
    factors = 1 - share * np.random.default_rng(0).random((len(points.value), 1))
    scaled, lost = ar.times(points, exactly(factors))
    return ar.plus(scaled, exactly(lost))


def _simplices(points: Floats) -> tuple[Ints, Ints] | None:
    """Each facet's points, and the facet opposite each of those. None if there would be too many."""
    from scipy.spatial import ConvexHull, QhullError

    count, size = points.shape
    if not np.isfinite(points).all() or count <= size:
        return None
    if size == 1:
        return np.array([[points.argmin()], [points.argmax()]]), np.array([[1], [0]])
    # Qhull cannot be stopped, so it gets more points only while their facets are few.
    counts, order = [count], np.random.default_rng(0).permutation(count)
    while math.comb(counts[-1] - (size + 1) // 2, size // 2) * size**2 > 4 * _MAX_ENTRIES:
        counts.append(int(size + (counts[-1] - size) / (1 + 3 / size)))
    for used in reversed(counts):
        try:
            hull = ConvexHull(points[order[:used]], qhull_options="QJ")
        except QhullError:
            return None
        if len(hull.simplices) * size**2 > _MAX_ENTRIES:
            return None
    simplices = order[hull.simplices]
    distinct = len(np.unique(np.sort(simplices, axis=1), axis=0)) == len(simplices)
    return (simplices, hull.neighbors) if distinct else None


def _is_closed(simplices: Ints, neighbours: Ints) -> bool:
    """Whether each ridge has a facet on both sides. Then true facets are all the facets."""
    shared = (simplices[neighbours][..., None] == simplices[:, None, None, :]).any(axis=2)
    return bool((shared != np.eye(simplices.shape[1], dtype=bool)).all())


def _facets(points: Blurred, simplices: Ints) -> Iterator[_Facets]:
    count, size = points.value.shape
    for batch in np.array_split(simplices, len(simplices) * min(count + size**2, _BATCH) // _BATCH + 1):
        corners = Squares(Blurred(points.value[batch], points.error[batch]))
        normals = corners.solutions(exactly(np.ones((size, 1))))
        heights = product(
            Blurred(normals.value[..., 0], normals.error[..., 0]), Blurred(points.value.T, points.error.T)
        )
        below = heights.value + heights.error < 1 - 2 * EPS
        np.put_along_axis(below, batch, True, axis=1)
        yield _Facets(corners, np.asarray(below.all(axis=1) & np.isfinite(normals.error).all(axis=(1, 2))))


def _lawrence(points: Blurred, simplices: Ints) -> tuple[float, float] | None:
    """Lawrence's formula, with a term for each vertex. Its terms cancel, so several directions are tried."""
    size = points.value.shape[1]
    directions, terms, errors = exactly(np.random.default_rng(0).normal(size=(size, _DIRECTIONS))), [], []
    for corners, sure in _facets(points, simplices):
        if not sure.all():
            return None
        weights, determinants = corners.weights(directions), corners.determinants()
        heights = product(exactly(np.ones(size)), weights)
        terms.append(heights.value**size / (determinants.value[:, None] * weights.value.prod(axis=1)))
        least = np.maximum(np.abs(weights.value) - weights.error, 0).prod(axis=1)
        least *= np.maximum(ar.lower(determinants), 0)[:, None]
        most = ar.inflated((np.abs(heights.value) + heights.error) ** size / least, 8 * size + 8) + TINY
        errors.append(np.where((least > TINY) & (most < 1 / TINY), most - np.abs(terms[-1]), np.inf))
    error = ar.inflated(np.concatenate(errors).sum(axis=0), len(simplices))
    if error[best := error.argmin()] == np.inf:
        return None
    total, reach = (
        x / math.factorial(size) for x in (math.fsum(np.concatenate(terms)[:, best]), error[best])
    )
    return float(total - reach - 4 * EPS * (abs(total) + reach)), float((total + reach) * (1 + 4 * EPS))

"""Polygon operations against exact fractions, on shapes that are flat, slack, tiny, huge or far away."""

import math
from fractions import Fraction

import numba
import numpy as np
import pytest

from uvar.linking import KernelCompiler
from uvar.solvers import frames, rings
from uvar.solvers.polygons import DX, DY, SCRATCH_ROWS, SIDES

SEEDS = range(4)
CASES = 40
exact = np.vectorize(Fraction, otypes=[object])
DIRECTIONS = exact(np.stack([DX, DY], axis=1))
entry_point = numba.njit(pipeline_class=KernelCompiler)


@entry_point
def confine(h, frame, n, limits, reach):
    return frames.span(h, frame, n, reach), frames.confine(h, frame, n, limits, reach)


@entry_point
def move(h, old, new, a, reach, x, y, work):
    frames.carry(h, frames.load(old), frames.matrix(new, 0), a, reach, work)
    frames.add_box(h, frames.load(new), x, y)


@entry_point
def cut_ring(h, u, du, v, dv, radius, work):
    return rings.cut_ring(h, u, du, v, dv, radius, work)


def above(value):
    near = float(value)
    return near if near >= value else math.nextafter(near, math.inf)


def holds(h, points):
    return all(
        bound == math.inf or Fraction(bound) >= s for bound, s in zip(h, supports(points), strict=True)
    )


def supports(points):
    return (DIRECTIONS @ points.T).max(axis=1)


def clipped(corners, normal, bound):
    """The part of a convex polygon where normal . p <= bound."""
    kept, excess = [], corners @ normal - bound
    for k in range(len(corners)):
        if excess[k - 1] * excess[k] < 0:
            kept.append(
                corners[k] + (corners[k - 1] - corners[k]) * (excess[k] / (excess[k] - excess[k - 1]))
            )
        kept += [corners[k]] if excess[k] <= 0 else []
    return np.array(kept)


def random_polygon(rng):
    """Its bounds, and its exact corners."""
    points = rng.normal(size=(rng.choice([1, 2, 3, 30]), 2)) * [1, rng.choice([1, 1, 1e-9, 0])]
    points = (points + rng.normal(size=2) * rng.choice([0, 1, 1e7])) * 10.0 ** rng.choice([0, 0, -20, 20])
    h = np.array([above(s) for s in supports(exact(points))])
    h += (rng.random(SIDES) < rng.choice([0, 0, 0.3])) * rng.random(SIDES) * np.ptp(points, axis=0).max()
    corners = exact([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * Fraction(np.abs(h).max())
    for normal, bound in zip(DIRECTIONS, exact(h), strict=True):
        corners = clipped(corners, normal, bound)
    return h, corners


def random_frame(rng):
    """The frame, its exact matrix, and the exact inverse of that."""
    m = (np.eye(2) + rng.normal(size=(2, 2)) * rng.choice([0, 1, 1]) + rng.choice([0, 0, 1e5])) * 10.0 ** (
        rng.integers(-9, 10, 2) * rng.integers(2)
    )
    (a, b), (c, d) = exact(m)
    frame = np.concatenate([m.ravel(), np.linalg.inv(m).ravel(), [0, 0]])
    return frame, exact(m), np.array([[d, -b], [-c, a]]) / (a * d - b * c)


def reach_of(points):
    return tuple(map(above, np.abs(points).max(axis=0)))


def check_band(rng):
    (h, corners), (frame, m, back) = random_polygon(rng), random_frame(rng)
    edge = DIRECTIONS[rng.integers(SIDES)].astype(float) * (1 + rng.normal(size=2) * rng.choice([0, 1e-15]))
    n = (edge if rng.random() < 0.5 else rng.normal(size=2)) @ m.astype(float) * 10.0 ** rng.integers(-20, 20)
    points = corners @ back.T
    values = points @ exact(n)
    share = Fraction(rng.choice([0, 1e-15, rng.random()]))
    limit = above(values.min() + share * (values.max() - values.min()))
    (lo, hi), result = confine(h, frame, tuple(n), (-math.inf, limit), reach_of(points))
    assert lo <= values.min() and values.max() <= hi
    assert result >= 0 and holds(h, clipped(points, exact(n), Fraction(limit)) @ m.T)
    return result


def check_motion(rng):
    (h, corners), (old, _, back), (new, m, _) = random_polygon(rng), random_frame(rng), random_frame(rng)
    a = rng.normal(size=(2, 2)) * (rng.random((2, 2)) < 0.7)
    points = corners @ back.T
    reach = reach_of(points)
    x, y = np.sort(rng.normal(size=(2, 2))) * np.array(reach)[:, None] * rng.choice([0, 1e-16, 1, 1e9])
    move(h, old, new, tuple(a.ravel()), reach, tuple(x), tuple(y), np.zeros((SCRATCH_ROWS, SIDES)))
    assert np.isfinite(h).all()
    extra = supports(exact([[i, j] for i in x for j in y]) @ m.T)
    assert np.all(exact(h) >= supports(points @ exact(a).T @ m.T) + extra)


def check_ring(rng):
    h, corners = random_polygon(rng)
    spread = float(np.ptp(corners, axis=0).max()) or float(np.abs(corners).max())
    to = (np.eye(2) + rng.normal(size=(2, 2)) * rng.integers(2)) / spread
    shift = rng.normal(size=2) * rng.choice([0, 0.3, 3, 1e6]) - to @ corners.mean(axis=0).astype(float)
    # The ring just holds some points on the edges, where the extremes of what is left must lie.
    shares = exact(np.clip(rng.uniform(-0.5, 1, (len(corners), 1)), 0, 1))
    points = corners + shares * (np.roll(corners, 1, axis=0) - corners)
    squares = ((points @ exact(to).T + exact(shift)) ** 2).sum(axis=1)
    least, most = np.sort(rng.choice(squares, 2))
    radius = math.sqrt(least) * (1 - 2.0**-51), math.sqrt(most) * (1 + 2.0**-51)
    du, dv = ((value, value) for value in shift)
    result = cut_ring(h, tuple(to[0]), du, tuple(to[1]), dv, radius, np.zeros((SCRATCH_ROWS, SIDES)))
    assert result >= 0 and holds(h, points[(least <= squares) & (squares <= most)])
    return result


@pytest.mark.parametrize("seed", SEEDS)
def test_a_band_keeps_every_point_within_it(seed):
    rng = np.random.default_rng(seed)
    assert sum(check_band(rng) for _ in range(CASES)) > CASES / 4


@pytest.mark.parametrize("seed", SEEDS)
def test_a_motion_keeps_every_image(seed):
    rng = np.random.default_rng(seed)
    for _ in range(CASES):
        check_motion(rng)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_ring_keeps_every_point_within_it(seed):
    rng = np.random.default_rng(seed)
    assert sum(check_ring(rng) for _ in range(CASES)) > CASES / 4

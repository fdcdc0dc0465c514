"""Pavings of polytopes, box by box against exact arithmetic, and what the grain does."""

import itertools
import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from regions_by_hand import covered, overlap, region, unknowns, within

from uvar.solvers.paving import paver
from uvar.solvers.paving.queries import pave


def share_below(box, weights, level):
    """Of a solid box, exactly, where weights . x <= level."""
    ends = [
        sorted(Fraction(w) * Fraction(x) for x in side) for w, side in zip(weights, box, strict=True) if w
    ]
    total = sum(
        (-1) ** sum(picks) * max(0, Fraction(level) - sum(map(list.__getitem__, ends, picks))) ** len(ends)
        for picks in itertools.product((0, 1), repeat=len(ends))
    )
    return total / math.factorial(len(ends)) / math.prod(hi - lo for lo, hi in ends)


@pytest.mark.parametrize("seed", range(24))
def test_each_box_under_planes_is_right(seed):
    rng, n = np.random.default_rng(seed), 2 + seed % 4
    scale, offset = [(1.0, 0.0), (2.0**-30, 0.0), (2.0**30, 0.0), (1.0, 5400123.5), (1.0, 2.0**34)][seed % 5]
    xs, resolution = unknowns(n), scale * (0.002, 0.03, 0.1, 0.25)[n - 2] * rng.uniform(1, 2, n)
    weights = rng.integers(1, 64, (1 + seed % 3, n)) * rng.choice([-1, 1, 2.0**-10], (1 + seed % 3, n))
    weights[:, 0] *= seed % 7 > 0
    levels = [float(row.sum() * offset + abs(row).sum() * scale / 8) for row in weights]
    limits = [within(x, offset - scale / 2, offset + scale / 2) for x in xs]
    planes = [
        within(sum(map(operator.mul, xs, row.tolist())), hi=b) for row, b in zip(weights, levels, strict=True)
    ]
    paved = pave(region([*limits, *planes], *xs), resolution)
    assert paved.complete
    assert (np.diff(paved.boundary)[..., 0] <= resolution).all()
    assert not overlap(paved, rng)

    def shares(box):
        return [share_below(box.tolist(), *plane) for plane in zip(weights.tolist(), levels, strict=True)]

    for box in rng.permutation(paved.inner)[:60]:
        assert min(shares(box)) == 1
    for k in rng.permutation(len(paved.boundary))[:60]:
        exact, (least, most) = shares(paved.boundary[k]), paved.shares[k]
        assert least <= min(exact)
        assert most >= 1 - sum(1 - share for share in exact)
    # Points within a few doubles of a plane, on its inner side.
    points = offset + scale * rng.uniform(-0.5, 0.5, (300, n))
    axis = abs(weights[0]).argmax()
    points[:, axis] += (levels[0] - points @ weights[0]) / weights[0, axis]
    exact = np.vectorize(Fraction)
    kept = (exact(points) @ exact(weights.T) <= exact(levels)).all(axis=1)
    assert covered(paved, points[kept & (abs(points - offset) <= scale / 2).all(axis=1)]).all()


@pytest.mark.parametrize("n", [2, 3])
@pytest.mark.parametrize("thickness", [0.0, 2.0**-30, 2.0**-13])
def test_columns_hold_both_faces_of_a_thin_slab(n, thickness):
    rng, xs, weights = np.random.default_rng(n), unknowns(n), [0.375, -1.0, 0.25][:n]
    slab = within(sum(map(operator.mul, xs, weights)), 0, thickness)
    paved = pave(region([*(within(x, -1, 1) for x in xs), slab], *xs), 0.03)
    assert not len(paved.inner)
    for k in rng.permutation(len(paved.boundary))[:60]:
        upper, lower = (share_below(paved.boundary[k].tolist(), weights, level) for level in (thickness, 0))
        assert paved.shares[k, 0] <= upper - lower <= paved.shares[k, 1]
    points = rng.integers(-(2**20), 2**20, (300, n)) / 2**20  # so that the next line is exact
    points[:, 1] += points @ weights - rng.choice([0, thickness], 300)
    assert covered(paved, points).all()


def test_the_boxes_on_a_plane_are_nearly_the_best_for_their_number():
    xs = unknowns(3)
    limits = [within(xs[0], 0, 1), within(xs[1], 0, 1), within(xs[2], -4, 4)]
    boundary = pave(region([*limits, within(xs[2] - xs[0] / 2 - xs[1] / 8, hi=0)], *xs), 0.02).boundary
    assert np.diff(boundary).prod(axis=1).sum() < 1.1 * 2 * math.sqrt(1 / 16 / len(boundary))


def test_short_memory_takes_the_grain_before_the_resolution(monkeypatch):
    x, y, z = unknowns(3)
    needle = region(
        [within(x, 0, 1), within(y, 0, 1), within(z, 0, 2.0**-4), within(x + y - 32 * z, 0)], x, y, z
    )
    ample = pave(needle, 0.005)
    monkeypatch.setattr(paver, "MEMORY", 10**7)
    short = pave(needle, 0.005)
    assert short.complete
    assert len(short.boundary) < 0.7 * len(ample.boundary)
    assert short.volume()[0] <= 2.0**-5 <= short.volume()[1]

"""Answers that come from many solves: repeated questions about one set, and the volumes of large sets."""

import gc
import itertools
import math
import pickle
import weakref
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy.spatial import ConvexHull, HalfspaceIntersection

import uvar as uv
from uvar.solvers.convex import queries, solver
from uvar.solvers.convex.arithmetic import exactly
from uvar.solvers.convex.program import Blurred
from uvar.solvers.convex.squares import Squares
from uvar.solvers.polyhedra import hulls

PLACES = [(1.0, 0.0), (2.0**-30, 0.0), (2.0**-6, 5400123.41), (2.0**-900, 0.0), (2.0**700, 0.0)]
CROSS = uv.Polytope([*itertools.product([-1, 1], repeat=4)], np.ones(16))


def ball(size):
    return uv.Ellipsoid(np.zeros(size), np.eye(size))


@pytest.mark.parametrize(("scale", "offset"), PLACES)
def test_many_points_need_few_solves(scale, offset, monkeypatch):
    solves, locate = [], solver.locate
    monkeypatch.setattr(solver, "locate", lambda given: solves.append(given) or locate(given))
    diamond = (CROSS * scale + offset).project([0, 2])
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (300, 2))
    points[-10:] *= (1 + rng.choice([-1e-4, 1e-4], (10, 1))) / np.abs(points[-10:]).sum(axis=1, keepdims=True)
    found = [diamond.membership(point * scale + offset) for point in points]
    assert found == (np.abs(points).sum(axis=1) < 1).tolist()
    assert len(solves) < 40


def test_what_is_learnt_never_misjudges_the_boundary():
    rounded = ball(2) + uv.Box([-1, -1], [1, 1])
    rng = np.random.default_rng(1)
    for point in rng.uniform(-2.2, 2.2, (100, 2)):
        assert rounded.membership(point) is bool(np.hypot(*np.maximum(np.abs(point) - 1, 0)) < 1)
    for point in ([2, 0.5], [1.6, 1.8], [-1.8, 1.6], [0, -2]):
        assert rounded.contains(point)
        assert rounded.membership(np.array(point) * (1 + 1e-15)) is not True
    assert pickle.loads(pickle.dumps(rounded)).contains([2, 0.5])


def test_what_is_learnt_goes_with_the_set():
    shadow = CROSS.project([0, 1])
    assert shadow.contains([0.1, 0.2])
    known = weakref.ref(queries.solver_of(shadow.program))
    del shadow
    gc.collect()
    assert known() is None


@pytest.mark.parametrize("gap", [1, 1e-5, 1e-9, 0])
def test_squares_enclose_the_exact_answers(gap):
    rng = np.random.default_rng(2)
    matrices, target = rng.normal(size=(6, 4, 4)), rng.normal(size=(4, 1))
    matrices[:, 0] = matrices[:, 1] + gap * matrices[:, 0]
    with np.errstate(all="ignore"), mpmath.workdps(60):
        squares = Squares(Blurred(matrices, np.full(matrices.shape, 1e-15)))
        found = squares.determinants(), squares.solutions(exactly(target)), squares.weights(exactly(target))
        assert np.isfinite(found[0].error).tolist() == [gap > 0] * 6
        for k in range(6 if gap else 0):
            M = mpmath.matrix(matrices[k]) + mpmath.matrix(rng.choice([-1e-15, 1e-15], (4, 4)))
            truths = [abs(mpmath.det(M))], M**-1 * mpmath.matrix(target), M.T**-1 * mpmath.matrix(target)
            for each, truth in zip(found, truths, strict=True):
                ends = zip(truth, each.value[k].ravel(), each.error[k].ravel(), strict=True)
                assert all(abs(x - value) <= error for x, value, error in ends)


@pytest.mark.parametrize("size", [1, 2, 3, 5])
def test_checked_hulls_of_degenerate_polytopes(size):
    cube = exactly([*itertools.product([-1, 1], repeat=size)] * 2)
    cross, volume = exactly(np.vstack([np.eye(size), -np.eye(size)])), Fraction(2**size, math.factorial(size))
    for points, hull, polar in ((cube, 2**size, volume), (cross, volume, 2**size)):
        least, most = hulls.polar_volume(points)
        assert 0.99 * polar < least <= polar <= most < 1.01 * polar
        assert 0.99 * hull < hulls.hull_volume(points) <= hull
    assert hulls.polar_volume(exactly(cross.value[:-1] + 0.0)) == (0, math.inf)


def test_wrong_or_missing_facets_prove_nothing(monkeypatch):
    points = exactly(np.random.default_rng(3).normal(size=(30, 3)))
    fewer = ConvexHull(points.value[:15])
    monkeypatch.setattr(hulls, "_simplices", lambda _: (fewer.simplices, fewer.neighbors))
    assert hulls.polar_volume(points) == (0, math.inf)
    assert hulls.hull_volume(points) < fewer.volume
    whole = ConvexHull(points.value)
    monkeypatch.setattr(hulls, "_simplices", lambda _: (whole.simplices[1:], whole.neighbors[1:] - 1))
    assert hulls.polar_volume(points) == (0, math.inf)


@pytest.mark.parametrize(("scale", "offset"), PLACES[:3])
def test_a_polytope_beyond_exact_arithmetic(scale, offset, monkeypatch):
    monkeypatch.setattr("uvar.solvers.polyhedra.budget.WORK", 0)
    A = np.random.default_rng(4).normal(size=(40, 4)) * [1, 10, 100, 1]
    corners = HalfspaceIntersection(np.column_stack([A, -np.ones(40)]), np.zeros(4)).intersections
    least, most = (uv.Polytope(A, np.ones(40)) * scale + offset).volume()
    assert least < ConvexHull(corners).volume * scale**4 < most < 1.01 * least


@pytest.mark.parametrize(("scale", "offset"), PLACES[:3])
def test_the_volume_of_a_curved_sum(scale, offset):
    shear = scale * np.array([[1, 50, 0], [0, 1, 0], [3, 0, 1]])
    least, most = (shear @ (ball(3) + uv.Box([0, 0, 0], [1, 1, 1])) + offset).volume()
    assert least < (7 + 3 * math.pi + 4 * math.pi / 3) * scale**3 < most < 1.03 * least


def test_a_far_polygon_whose_corners_are_found_many_times(monkeypatch):
    monkeypatch.setattr("uvar.solvers.polyhedra.budget.WORK", 0)
    square = uv.Zonotope([5400123.41, 5400123.41], np.eye(2))
    least, most = (np.array([[5, 0.4], [-1.5, -2]]) @ (square & (square + 0.5))).volume()
    assert least < 9.4 * 1.5**2 < most < 1.02 * least

import dataclasses
from fractions import Fraction

import numpy as np
import pytest
from convex_programs import dot, program, vertices

from uvar.solvers.convex import hints
from uvar.solvers.convex.queries import bounds, contains, extremes, is_empty, members, support

INF = np.inf
NONE = np.zeros((0, 2))
DISC = (np.eye(2), [0, 0])
PLACES = [(1.0, 0.0), (1e-9, 0.0), (1e9, 0.0), (0.03, 5400123.41), (1e-40, 0.0), (1e40, 1e45)]


def assert_tight(found, truth, tolerance=1e-9):
    truth = np.array(truth, float)
    assert (found[:, 0] <= truth[:, 0]).all() and (found[:, 1] >= truth[:, 1]).all()
    np.testing.assert_allclose(found, truth, rtol=1e-14, atol=tolerance)


def test_a_flat_zonotope_keeps_its_side_walls():
    flat = program(np.eye(3), -1, 1, outputs=[[1, 0, 1], [0, 1, 1], [0, 0, 0]], offset=[0, 0, 2])
    points = [(1.5, 1.5, 2), (2, 2, 2), (1.5, -1.5, 2), (0, 0, 2.001)]
    assert [contains(flat, np.array(p)) for p in points] == [True, True, False, False]
    assert bounds(flat).tolist() == [[-2, 2], [-2, 2], [2, 2]]


def test_an_equality_written_as_two_inequalities():
    segment = program([[1, 1], [-1, -1], [1, 0], [-1, 0]], hi=[1, -1, 0.75, -0.25])
    assert is_empty(segment) is False
    assert_tight(bounds(segment), [[0.25, 0.75]] * 2)
    points = members(segment, 100, np.random.default_rng(0))
    assert np.abs(points.sum(axis=1) - 1).max() < 1e-15
    assert len(points) == 100 and np.ptp(points[:, 0]) > 0.45


def test_decimals_that_agree_are_not_a_conflict():
    point = program([[1, 0], [0, 1], [1, 1]], [0.1, 0.2, 0.3], [0.1, 0.2, 0.3])
    assert is_empty(point) is None
    assert_tight(bounds(point), [[0.1, 0.1], [0.2, 0.2]], 1e-15)


def test_unbounded_sets_are_bounded_where_they_can_be():
    strip = program([[1, 0], [0, 1], [1, -1]], [0, 0, -1], [INF, INF, 1])
    assert bounds(strip).tolist() == [[0, INF], [0, INF]]
    assert support(strip, np.array([[1.0, -1], [-1, -1], [1, -2], [1, 0]])) == pytest.approx([1, 0, 1, INF])
    assert np.isnan(extremes(strip, np.eye(2))).all()
    assert support(program([[3, 3, 0]], hi=1), np.array([[1.0, 1, 0]])) == pytest.approx(1 / 3)
    wedge = program([[0.1, 0.3], [-0.7, 0.2]], hi=[0.4, -0.5])
    assert_tight(bounds(wedge), [[-INF, INF], [-INF, 1]])
    cylinder = program([[1, 0, -1]], hi=0, balls=[([[0.6, 0.8, 0], [-0.8, 0.6, 0]], [0, 0])])
    assert_tight(bounds(cylinder), [[-1, 1], [-1, 1], [-1, INF]], 1e-7)
    assert len(members(cylinder, 5, np.random.default_rng(0))) == 5


@pytest.mark.parametrize("row", [[1, 0], [1, 1]])
@pytest.mark.parametrize("gap", [1e-8, 1e-13, 5])
def test_a_narrow_gap_is_proved_empty(row, gap):
    empty = program([[0, 1], row, row], [-9, -INF, 2 + gap], [9, 2, INF])
    assert is_empty(empty) is True and bounds(empty) is None
    assert support(empty, np.eye(2)).tolist() == [-INF, -INF]
    assert len(members(empty, 3, np.random.default_rng(0))) == 0


def test_balls_that_lie_apart_are_proved_empty():
    apart = program(np.eye(2), -9, 9, [(np.eye(2) / 8, [0, 0]), DISC, (np.eye(2), [-1.5, -1.5])])
    assert is_empty(apart) is True


def test_simple_sets_need_no_solver(monkeypatch):
    monkeypatch.delattr(hints, "deepest")
    assert bounds(program(NONE, balls=[DISC], outputs=np.diag([1, 0]))).tolist() == [[-1, 1], [0, 0]]
    assert_tight(bounds(program(np.eye(2), 0, [1, 1e-7])), [[0, 1], [0, 1e-7]], 0)
    mixed = program([[0, 0, -2]], -2, 4, [([[0.5, 0, 0], [0, 0.25, 0]], [-1, 0])])
    assert support(mixed, np.array([[1.5, 1, 1]])) == pytest.approx(3 + 5 + 1, rel=1e-14)
    assert [contains(mixed, np.array(p)) for p in [(4.0, 0, 1), (3.9, 3, 0)]] == [True, False]
    assert is_empty(mixed) is False


def test_programs_with_no_rows_or_no_variables():
    rng, plane = np.random.default_rng(0), program(NONE)
    assert bounds(plane).tolist() == [[-INF, INF]] * 2 and is_empty(plane) is False
    assert len(np.unique(members(plane, 4, rng))) == 8 and np.isnan(extremes(plane, np.eye(2))).all()
    point = program(np.zeros((1, 0)), -1, 1, outputs=np.zeros((1, 0)), offset=3)
    assert bounds(point).tolist() == [[3, 3]] and members(point, 2, rng).tolist() == [[3], [3]]
    assert contains(point, np.array([3.0])) and extremes(point, np.eye(1)).tolist() == [[3]]
    assert is_empty(program(np.zeros((1, 0)), 1, 2))
    assert is_empty(program(np.zeros((0, 0)), balls=[(np.zeros((2, 0)), [0.8, 0.8])]))


def test_an_enclosure_proves_no_member():
    outer = dataclasses.replace(program(np.eye(2), 0, 1), exact=False)
    assert is_empty(outer) is None and contains(outer, np.array([0.5, 0.5])) is None
    assert len(members(outer, 3, np.random.default_rng(0))) == 0


def random_polytope(rng, size, offset):
    """Some have a thin slab, a vast box around them, or axes of very different sizes."""
    width = rng.integers(2, 4)
    A = np.vstack(
        [simplex := rng.normal(size=(width, width)), -simplex.sum(axis=0), rng.normal(size=(2, width))]
    )
    b = rng.uniform(0.1, 1, len(A))
    if rng.random() < 0.3:
        A[-1], b[-2:] = -A[-2], 1e-5
    if rng.random() < 0.3:
        A, b = np.vstack([A, np.eye(width)]), np.append(b, np.full(width, 1e12))
    sizes = size * 10.0 ** rng.integers(-8, 9, width) if rng.random() < 0.5 and not offset else size
    A = A / sizes
    rows = 10.0 ** rng.integers(-9, 10, len(A))
    return A * rows[:, None], (b + A.sum(axis=1) * offset) * rows


@pytest.mark.parametrize(("size", "offset"), PLACES)
def test_polytopes_match_their_rational_vertices(size, offset):
    rng = np.random.default_rng(1)
    for _ in range(8):
        A, b = random_polytope(rng, size, offset)
        corners, polytope = np.array(vertices(A, b)), program(A, hi=b)
        spans = np.ptp(corners, axis=0).astype(float)
        directions = np.vstack(
            [rng.normal(size=(3, len(spans))) / spans, np.diag(1 / spans), A[:1] / (np.abs(A[0]) @ spans)]
        )
        for direction, found in zip(directions, support(polytope, directions), strict=True):
            truth = max(dot(direction, corner) for corner in corners)
            assert 0 <= Fraction(found) - truth < 1e-7 + 1e-13 * offset / size
        points = members(polytope, 20, rng)
        assert len(points) == 20 and (np.ptp(points, axis=0) > 0.2 * spans).all()
        assert all(dot(row, point) <= limit for point in points for row, limit in zip(A, b, strict=True))
        assert is_empty(polytope) is False


@pytest.mark.parametrize(("size", "offset"), PLACES)
def test_a_lens_at_any_scale(size, offset):
    def lens(apart):
        return program(
            NONE, balls=[(np.eye(2) / size, -offset / size + np.array([x, 0])) for x in (apart, -apart)]
        )

    tolerance = 1e-7 + 1e-14 * offset / size
    found = (bounds(lens(0.6)) - offset) / size
    np.testing.assert_allclose(found, [[-0.4, 0.4], [-0.8, 0.8]], atol=tolerance, rtol=0)
    np.testing.assert_allclose(
        (extremes(lens(0.6), np.eye(2)) - offset) / size, np.diag([0.4, 0.8]), atol=1e-4
    )
    points = (members(lens(0.6), 200, np.random.default_rng(0)) - offset) / size
    assert (np.hypot(np.abs(points[:, 0]) + 0.6, points[:, 1]) <= 1).all() and np.ptp(points[:, 1]) > 1.2
    assert is_empty(lens(0.999)) is False and is_empty(lens(1.001)) is True


@pytest.mark.parametrize(("size", "offset"), PLACES)
def test_zonotopes_that_meet_through_equations(size, offset):
    rows = np.vstack([np.eye(4), size * np.hstack([np.eye(2), -np.eye(2)])])
    both = program(
        rows, [-1] * 4 + [size] * 2, [1] * 4 + [size] * 2, outputs=size * np.eye(2, 4), offset=offset
    )
    assert_tight(bounds(both), [[offset, offset + size]] * 2, 1e-9 * size)
    assert contains(both, np.full(2, offset + size / 3)) is True
    assert contains(both, np.full(2, offset - size / 1000)) is False
    assert len(np.unique(members(both, 10, np.random.default_rng(0)), axis=0)) == 10


@pytest.mark.parametrize("fault", ["fails", "nudged", "garbage"])
def test_bad_solvers_only_widen_answers(monkeypatch, fault):
    rng = np.random.default_rng(2)

    def spoilt(point, multipliers):
        noise = {"fails": 0, "nudged": 1e-4, "garbage": 10}[fault]
        parts = (np.add(part, noise * rng.normal(size=len(part))) for part in (point, multipliers))
        return hints.Hint(*parts) if noise else None

    monkeypatch.setattr(hints, "_checked", spoilt)
    for _ in range(5):
        A, b = random_polytope(rng, 1.0, 0.0)
        corners, polytope = np.array(vertices(A, b)), program(A, hi=b)
        found = bounds(polytope)
        assert (found[:, 0] <= corners).all() and (corners <= found[:, 1]).all()
        assert not is_empty(polytope)
        assert all(
            dot(row, p) <= limit for p in members(polytope, 5, rng) for row, limit in zip(A, b, strict=True)
        )
    lens = program(NONE, balls=[(np.eye(2), [0.6, 0]), (np.eye(2), [-0.6, 0])])
    assert (np.abs(bounds(lens)) >= [[0.4], [0.8]]).all()
    assert is_empty(program([[1, 1], [1, 1]], [0, 2], [1, 3])) is not False


def test_sets_of_one_point():
    for point in (
        program([[1, 1], [-1, 2], [0, -1]], hi=0),
        program(NONE, balls=[(np.eye(2), [x, 0]) for x in (1, -1)]),
    ):
        assert members(point, 2, np.random.default_rng(0)).tolist() == [[0, 0]] * 2
        assert_tight(bounds(point), np.zeros((2, 2)), 1e-5)


def test_a_slanted_needle():
    shape = np.array([[0.6, 0.8], [-0.8e7, 0.6e7]])
    for needle in (program(shape, -1, 1), program(NONE, balls=[(shape, [0, 0])])):
        assert_tight(bounds(needle), [[-0.6, 0.6], [-0.8, 0.8]], 1e-6)
        assert np.ptp(members(needle, 50, np.random.default_rng(0))[:, 1]) > 1.2


def test_the_corner_of_a_far_unbounded_set():
    A = np.array([[-3, 0, -1], [0, 2, -2], [3, 0, 3], [-2, -2, 0], [-3, 0, 0]])
    far = A.sum(axis=1) * 5400123
    found = bounds(program(A, np.add(far, [-INF, -INF, -3, 3, 4]), np.add(far, [5, -1, INF, 6, INF])))
    assert_tight(found[2:] - 5400123, [[1 / 3, INF]], 1e-6)

from fractions import Fraction

import numpy as np
import pytest
from convex_programs import dot, program, trajectory, vertices
from scipy import optimize, sparse

from uvar.solvers.convex import active_set, clusters, hints, hubs, maxima, windows
from uvar.solvers.convex.equations import right_inverse
from uvar.solvers.convex.queries import bounds, is_empty, members

CART = np.array([[1, 0.1], [0, 1]]), np.array([[1.0, 0]])


def assert_matches_cold_solves(found, matrix, lo, hi, variables):
    for j, ends in zip(variables, found, strict=True):
        for sign, end in zip((1, -1), ends, strict=True):
            cost = sign * np.eye(matrix.shape[1])[j]
            least = optimize.milp(cost, constraints=(matrix, lo, hi), bounds=(-np.inf, np.inf)).fun
            assert -1e-7 < least - sign * end < 1e-6


@pytest.fixture
def without_highs(monkeypatch):
    monkeypatch.delattr(hints, "simplex")


def test_the_kernel_finds_the_best_vertex():
    rng = np.random.default_rng(0)
    for _ in range(20):
        A = np.vstack([np.eye(3), rng.integers(-2, 3, (3, 3))])
        lo, hi = (
            -rng.integers(0, 3, 6).astype(float),
            rng.integers(0, 3, 6).astype(float),
        )  # degenerate, or flat
        corners, costs = vertices(np.vstack([A, -A]), np.append(hi, -lo)), rng.normal(size=(10, 3))
        values, y = active_set.maximise(sparse.csr_array(A), lo, hi, sparse.csr_array(costs))
        truth = [float(max(dot(cost, corner) for corner in corners)) for cost in costs]
        np.testing.assert_allclose(values, truth, atol=1e-9)
        np.testing.assert_allclose(y @ A, costs, atol=1e-9)
        np.testing.assert_allclose(
            np.maximum(y.toarray() * lo, y.toarray() * hi).sum(axis=1), truth, atol=1e-9
        )


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-9, 0), (1, 5400123.41)])
def test_a_band_is_bounded_exactly_and_never_inside(without_highs, size, offset):
    """On a chain of differences, a pass each way in rationals gives the exact bounds."""
    rng, steps = np.random.default_rng(1), 300
    matrix, lo, hi = trajectory(rng, np.eye(1), np.eye(1), np.array([0.02]), steps)
    lo, hi = (size * limit + offset * matrix.sum(axis=1) for limit in (lo, hi))
    order = rng.permutation(steps)
    found = bounds(program(matrix[:, order], lo, hi))[np.argsort(order)]
    for ends, limits in ((-found[:, 0], -lo), (found[:, 1], hi)):
        exact, drift = [*map(Fraction, limits[steps:])], Fraction(hi[1])
        exact[0] = min(exact[0], Fraction(limits[0]))
        for k, other in [
            *((k, k - 1) for k in range(1, steps)),
            *((k - 1, k) for k in range(steps - 1, 0, -1)),
        ]:
            exact[k] = min(exact[k], exact[other] + drift)
        assert all(0 <= Fraction(end) - truth < 1e-7 * size for end, truth in zip(ends, exact, strict=True))


@pytest.mark.parametrize("form", ["plain", "pairs", "equations", "no prior", "few"])
def test_trajectories_match_cold_solves(without_highs, form):
    drift = np.array([0.0 if form == "equations" else 0.01, 0.1])
    matrix, lo, hi = trajectory(np.random.default_rng(2), *CART, drift, 250)
    if form == "no prior":
        matrix, lo, hi = matrix[2:], lo[2:], hi[2:]
    if form == "pairs":
        matrix, lo, hi = sparse.vstack([matrix, -matrix]), -np.inf, np.append(hi, -lo)
    chosen = [0, 1, 250, 251, 499]
    if form == "few":
        found = bounds(program(matrix, lo, hi, outputs=np.eye(500)[chosen]))
    else:
        found = bounds(program(matrix, lo, hi))[chosen]
    assert_matches_cold_solves(found, matrix, lo, hi, chosen)


def test_windows_widen_for_a_long_memory(without_highs):
    rng = np.random.default_rng(3)
    A = 0.95 * np.linalg.qr(rng.normal(size=(5, 5)))[0]
    matrix, lo, hi = trajectory(rng, A, rng.normal(size=(2, 5)), np.full(5, 0.03), 110)
    chosen = [3, 300, 301, 549]
    found = bounds(program(matrix, lo, hi, outputs=np.eye(550)[chosen]))
    assert_matches_cold_solves(found, matrix, lo, hi, chosen)


def test_an_unobserved_position_leaves_the_speed_bounded(without_highs):
    matrix, lo, hi = trajectory(
        np.random.default_rng(4), CART[0], np.array([[0, 1.0]]), np.array([0.01, 0.1]), 60
    )
    found = bounds(program(matrix[1:], lo[1:], hi[1:]))
    assert np.isinf(found[::2]).all()
    assert_matches_cold_solves(found[1::30], matrix[1:], lo[1:], hi[1:], range(1, 120, 30))


def test_highs_takes_over_from_a_kernel_that_is_wrong(monkeypatch):
    def wrong(*problem):
        values, y = active_set.maximise(*problem)
        return active_set.Answers(values / 2, y / 2)

    monkeypatch.setattr(windows, "maximise", wrong)
    matrix, lo, hi = trajectory(np.random.default_rng(5), *CART, np.array([0.01, 0.1]), 50)
    assert_matches_cold_solves(bounds(program(matrix, lo, hi))[::33], matrix, lo, hi, range(0, 100, 33))


def test_a_long_trajectory_has_members_until_one_reading_is_wrong():
    rng = np.random.default_rng(6)
    matrix, lo, hi = trajectory(rng, *CART, np.array([0.0, 0.1]), 250)
    rows = matrix @ members(program(matrix, lo, hi), 5, rng).T
    assert rows.shape[1] == 5 and (lo - 1e-12 <= rows.T).all() and (rows.T <= hi + 1e-12).all()
    lo[600], hi[600] = lo[600] + 3, hi[600] + 3
    assert is_empty(program(matrix, lo, hi)) is True


@pytest.mark.parametrize("height", [5, 220])
def test_a_proved_gain_is_at_least_the_true_one(height):
    rng = np.random.default_rng(7)
    matrix = sparse.diags_array(
        rng.normal(size=(3, height)), offsets=[0, 1, 5], shape=(height, height + 5)
    ).tocsr()
    least = np.linalg.svd(matrix.toarray(), compute_uv=False).min()
    assert 1 <= right_inverse(matrix).gain * least < 10
    assert right_inverse(sparse.vstack([matrix, 3 * matrix[[2]]], format="csr")) is None
    assert right_inverse(matrix + 1j * abs(matrix)) is None


def branching(rng, parent, size, biases=0, drift=(0.05, 0.05), read=1.0):
    """(matrix, lo, hi) for states in the plane that follow their parents' and some shared biases."""
    A, width = np.array([[0.97, 0.1], [-0.08, 0.95]]), 2 * size + biases
    truth, rows, radii = rng.uniform(-0.3, 0.3, width), [*np.eye(width)[[0, 1, *range(2 * size, width)]]], []
    radii += [1] * len(rows)
    for k in range(1, size):
        own = np.zeros((3, width))
        own[:, 2 * k : 2 * k + 2] = [[1, 0], [0, 1], rng.normal(size=2)]
        own[:2, 2 * parent(k) : 2 * parent(k) + 2] = -A
        own[:2, 2 * size :] = 0.1 * rng.normal(size=(2, biases))
        count = 2 + (rng.random() < read)
        rows, radii = [*rows, *own[:count]], [*radii, *[*drift, 0.3][:count]]
    matrix, radii = sparse.csr_array(np.array(rows)), np.array(radii)
    middle = matrix @ truth + radii * rng.uniform(-0.9, 0.9, len(radii))
    return matrix, middle - radii, middle + radii


SHAPES = {
    "tree": {"parent": lambda k: (k - 1) // 2},
    "star": {"parent": lambda k: 0},
    "few readings": {"parent": lambda k: (k - 1) // 3, "read": 0.05},
    "equations": {"parent": lambda k: (k - 1) // 2, "drift": (0, 0.1)},
    "a bias": {"parent": lambda k: k - 1, "biases": 1},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_clusters_match_cold_solves_with_few_of_their_own(monkeypatch, shape):
    simplex, costs = hints.simplex, []

    def counted(*problem):
        solve = simplex(*problem)
        return lambda cost: costs.append(cost) or solve(cost)

    monkeypatch.setattr(hints, "simplex", counted)
    matrix, lo, hi = branching(np.random.default_rng(8), size=150, **SHAPES[shape])
    chosen = [0, 1, 5, 70, 151, 298, matrix.shape[1] - 1]
    assert_matches_cold_solves(bounds(program(matrix, lo, hi))[chosen], matrix, lo, hi, chosen)
    assert len(costs) < 100


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-9, 0), (1, 5400123.41)])
def test_a_tree_is_bounded_exactly_and_never_inside(without_highs, size, offset):
    rng, count = np.random.default_rng(9), 400
    parents, eye = [int(rng.integers(k)) for k in range(1, count)], sparse.eye_array(count, format="csr")
    readings, drift = offset + size * rng.uniform(-0.4, 0.4, count), 0.02 * size
    lo, hi = (np.append(readings + sign * size / 2, [sign * drift] * len(parents)) for sign in (-1, 1))
    found = bounds(program(sparse.vstack([eye, eye[1:] - eye[parents]]), lo, hi))
    edges = [*enumerate(parents, 1)]
    for ends, limits in ((-found[:, 0], -lo), (found[:, 1], hi)):
        exact = [*map(Fraction, limits[:count])]
        for k, other in [*((parent, k) for k, parent in edges[::-1]), *edges]:
            exact[k] = min(exact[k], exact[other] + Fraction(drift))
        assert all(0 <= Fraction(end) - truth < 1e-7 * size for end, truth in zip(ends, exact, strict=True))


@pytest.mark.parametrize(("biases", "size"), [(1, 150), (2, 520)])
def test_windows_follow_the_hubs(monkeypatch, biases, size):
    monkeypatch.setattr(clusters, "MOST_TRIES", 0)
    matrix, lo, hi = branching(np.random.default_rng(12), lambda k: k - 1, size, biases)
    costs = sparse.eye_array(matrix.shape[1], format="csr")[140:180]
    solve, settled = hubs.HubBand.maxima, []
    monkeypatch.setattr(maxima, "SETUP_WORK", 0)
    monkeypatch.setattr(hubs.HubBand, "maxima", lambda *given: settled.extend(solve(*given)) or settled)
    found = bounds(program(matrix, lo, hi, outputs=costs))
    assert sum(len(group) for group, _ in settled) == 80
    assert_matches_cold_solves(found[::13], matrix, lo, hi, range(140, 180, 13))


def test_highs_takes_over_from_faces_that_are_wrong(monkeypatch):
    def wrong(*problem):
        values, y = active_set.maximise(*problem)
        return active_set.Answers(values, y * 0.9)

    monkeypatch.setattr(clusters, "maximise", wrong)
    matrix, lo, hi = branching(np.random.default_rng(10), lambda k: (k - 1) // 2, 120)
    assert_matches_cold_solves(bounds(program(matrix, lo, hi))[::47], matrix, lo, hi, range(0, 240, 47))


def test_a_few_costs_of_a_large_program_match_cold_solves(monkeypatch):
    monkeypatch.setattr(hints, "LARGE", 100)
    matrix, lo, hi = branching(np.random.default_rng(11), lambda k: k - 1, 100, biases=3)
    chosen = [0, 101, 202]
    assert_matches_cold_solves(
        bounds(program(matrix, lo, hi, outputs=np.eye(203)[chosen])), matrix, lo, hi, chosen
    )

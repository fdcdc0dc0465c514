from fractions import Fraction

import numpy as np
import pytest
from scaling_cases import program, squares, trajectory
from scipy import sparse
from scipy.optimize import linprog

from uvar.errors import InputError
from uvar.solvers.scaling import conic
from uvar.solvers.scaling.queries import of_program

READINGS = np.array([[0, 0], [0.2, 0.1], [1.7, 1.2]])


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 5400123.41)])
def test_the_papers_squares(size, offset):
    problem = squares(READINGS * size + offset, size)
    close = {"abs": 1e-7 if offset else 1e-8}
    printed, capped = (of_program(*problem, within=within) for within in (False, True))
    assert (printed.point - offset) / size == pytest.approx([0.2, 0.1], **close)
    assert printed.scales == pytest.approx([0.2, 0, 1.5], **close)
    x, y = (capped.point - offset) / size
    assert 0.7 < x == pytest.approx(0.7, **close) and 0.2 < y < 0.6
    assert capped.cost == pytest.approx(2.2, **close)
    assert printed.is_global and capped.is_global


def by_highs(found, owners, count, within):
    """The least cost of a program with no balls, straight from the definition."""
    rows, lo, hi = found.rows.matrix, found.lo.value, found.hi.value
    centres, blocks, limits = found.centres, [], []
    for sign, limit in ((1, hi), (-1, lo)):
        kept = np.flatnonzero(np.isfinite(limit))
        widths = np.nan_to_num(sign * (limit - centres))[kept]
        scales = sparse.csr_array((-widths, (np.arange(len(kept)), owners[kept])), shape=(len(kept), count))
        blocks.append([sign * rows[kept], scales])
        limits.append(sign * limit[kept] - widths)
    bounds = [(None, None)] * rows.shape[1] + [(0, 1 if within else None)] * count
    cost = np.repeat([0, 1], [rows.shape[1], count])
    return linprog(cost, sparse.block_array(blocks), np.concatenate(limits), bounds=bounds).fun


def random_program(rng, size, count, equations):
    """Rows of all kinds near a point, on variables in a random order. Some programs are empty."""
    reach = rng.choice([2, 6])
    columns = (rng.integers(size, size=(count, 1)) + rng.integers(reach, size=(count, 3))) % size
    entries = rng.normal(size=3 * count), (np.arange(count).repeat(3), rng.permutation(size)[columns].ravel())
    rows = sparse.csr_array(entries, shape=(count, size))
    values, (below, above) = rows @ rng.normal(size=size), rng.uniform(0.1, 2, (2, count))
    centres = values + rng.uniform(-above, below) * rng.choice([1, 1, 1, 1.2])
    lo, hi, kind = centres - below, centres + above, rng.integers(12, size=count)
    lo[kind == 0], hi[kind == 1] = -np.inf, np.inf
    centres[(kind == 2) | (rng.random(count) < 0.05)] = np.nan
    lo[:equations] = hi[:equations] = centres[:equations] = values[:equations]
    owners = 2 * columns[:, 0] + rng.integers(2, size=count)
    return rows, lo, hi, centres, owners


def check_random_program(seed, size, count, equations):
    rng = np.random.default_rng(seed)
    rows, lo, hi, centres, owners = random_program(rng, size, count, equations)
    # The same problem in other units, and far from the origin.
    units, factors = 10.0 ** rng.integers(-9, 10, size), 10.0 ** rng.integers(-9, 10, count)
    shift = rows @ rng.normal(scale=1e3, size=size)
    moved = program(rows * factors[:, None] / units, *((a + shift) * factors for a in (lo, hi, centres)))
    for within in (False, True):
        expected = by_highs(program(rows, lo, hi, centres), owners, 2 * size, within)
        found = of_program(moved, owners, [], np.ones(2 * size), within=within)
        assert found is None if expected is None else found.cost == pytest.approx(expected, 1e-6, 1e-7)
        if found and within:
            assert holds_exactly(moved, found.point)


def holds_exactly(found, point):
    """Every inequality, in rational arithmetic."""
    rows, values = found.rows.matrix.tocoo(), [Fraction(0)] * len(found.centres)
    for i, j, entry in zip(rows.row, rows.col, rows.data, strict=True):
        values[i] += Fraction(entry) * Fraction(point[j])
    limits = zip(values, found.lo.value.tolist(), found.hi.value.tolist(), strict=True)
    return all(lo < value < hi for value, lo, hi in limits if lo < hi)


@pytest.mark.parametrize("seed", range(24))
def test_small_programs_match_highs(seed):
    check_random_program(seed, 2 + seed % 7, 1 + 2 * seed, equations=seed % 3)


@pytest.mark.parametrize(("seed", "size"), [*enumerate([3, 20, 150, 300, 600])])
def test_large_programs_match_highs(seed, size):
    check_random_program(seed, size, 800, equations=0)


@pytest.mark.parametrize("within", [False, True])
def test_a_long_trajectory_needs_no_other_solver(within, monkeypatch):
    rng, A, C = np.random.default_rng(0), np.eye(4) + 0.1 * np.eye(4, k=2), np.eye(2, 4)
    w, v, states = np.array([0.01, 0.01, 0.1, 0.1]), np.full(2, 0.5), [np.ones(4)]
    for _ in range(149):
        states.append(A @ states[-1] + w * rng.uniform(-1, 1, 4))
    problem = trajectory(A, C, w, v, states @ C.T + v * rng.uniform(-1, 1, (150, 2)))
    monkeypatch.delattr(conic, "solve")
    found = of_program(*problem, within=within)
    assert found.cost == pytest.approx(by_highs(*problem[:2], 300, within), rel=1e-7)
    assert not within or holds_exactly(problem[0], found.point)


def solved(rows, lo, hi, centres=None, balls=(), **options):
    """With an owner for each row and each ball."""
    count, found = len(lo) + len(balls), program(rows, lo, hi, centres, balls)
    owners = np.arange(count)
    return of_program(found, owners[: len(lo)], owners[len(lo) :], np.ones(count), **options)


def discs(centres, radius):
    return np.empty((0, 2)), [], [], None, [(np.eye(2) / radius, -centre / radius) for centre in centres]


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (10, 5400123.41)])
def test_balls_give_least_squares_and_then_its_nearest_possible_point(size, offset):
    problem, mean = discs(READINGS * size + offset, 1.2 * size), READINGS.mean(axis=0)
    assert (solved(*problem, within=False).point - offset) / size == pytest.approx(mean, abs=1e-8)
    nearest = READINGS[2] + 1.2 * (mean - READINGS[2]) / np.linalg.norm(mean - READINGS[2])
    capped = (solved(*problem, within=True).point - offset) / size
    assert capped == pytest.approx(nearest, abs=1e-8) and np.linalg.norm(capped - READINGS[2]) < 1.2


def test_flat_and_single_point_sets():
    nan, inf = np.nan, np.inf
    segment = solved([[1, 1], [1, 1], [1, 0]], [-inf, 1, 0.25], [1, inf, 0.75], [nan, nan, 0.5], within=True)
    assert segment.point == pytest.approx([0.5, 0.5], abs=1e-8)
    decimals = solved([[1, 0], [0, 1], [1, 1]], [0.1, 0.2, 0.3], [0.1, 0.2, 0.3], within=True)
    assert decimals.point == pytest.approx([0.1, 0.2], abs=1e-12) and decimals.cost == 0
    for offset in (0, 5400123.41):
        corner = of_program(*squares(np.array([[0, 0], [0.2, 0.2]]) + offset, 0.1), within=True)
        assert corner.point - offset == pytest.approx([0.1, 0.1], abs=1e-8)
    touching = solved(*discs(np.array([[0, 0], [2, 0]]), 1), within=True)
    assert touching.point == pytest.approx([1, 0], abs=1e-7)


def test_empty_sets():
    assert solved([[1], [1]], [-np.inf, 2.00000001], [2, np.inf], [np.nan] * 2, within=False) is None
    apart = np.array([[0, 0], [2.000001, 0]])
    assert of_program(*squares(apart), within=True) is None
    assert solved(*discs(apart, 1), within=True) is None
    assert solved(*discs(apart * 1e6, 1), within=False).point == pytest.approx([1000000.5, 0], abs=1e-3)


def test_free_variables_and_no_variables():
    found = solved([[1, 0, 0], [0, 1, 0]], [1, 5], [3, np.inf], [2, np.nan], within=True)
    assert found.point[0] == pytest.approx(2) and 5 < found.point[1] < 1e3 and abs(found.point[2]) < 1
    assert solved(np.empty((0, 2)), [], [], within=True).point.tolist() == [0, 0]
    assert solved(np.empty((1, 0)), [-1], [3], within=True).scales.tolist() == [0.5]
    assert solved(np.empty((1, 0)), [1], [3], within=True) is None


@pytest.mark.parametrize("prior", [1e3, 1e6, 1e9])
def test_the_edge_of_a_wide_prior_is_found_as_finely_as_the_readings_allow(prior):
    found = solved([[1], [1]], [0, -1.5], [prior, 0.5], within=True)
    assert 0 < found.point[0] < 1e-8 + 1e-14 * prior


def test_psi():
    readings = np.array([[0.0], [1.0], [5.0]])
    squared = of_program(*squares(readings), within=False, psi=np.square)
    assert squared.point == pytest.approx([2], abs=1e-8) and squared.is_global
    cubed = of_program(*squares(readings), within=False, psi=lambda h: h**3)
    assert cubed.point == pytest.approx([40**0.5 - 4], abs=1e-8) and cubed.is_global
    for psi in (np.log1p, np.sqrt):
        robust = of_program(*squares(readings), within=False, psi=psi)
        assert robust.point == pytest.approx([1], abs=1e-8) and not robust.is_global
    # Each term is clipped at 0, so the first reading costs nothing up to a scale of 1 / 4.
    clipped = of_program(*squares([[0.0], [1.0]])[:3], np.array([4, 2]), within=True, psi=lambda h: h - 1)
    assert clipped.point == pytest.approx([0.5], abs=1e-8) and clipped.cost == pytest.approx(1 / 3)


@pytest.mark.parametrize("psi", [np.negative, np.cos, np.log, lambda h: 1, lambda h: h - 2, lambda h: [h, h]])
def test_a_bad_psi_is_refused(psi):
    with pytest.raises(InputError, match="psi"):
        of_program(*squares(READINGS), within=True, psi=psi)

from fractions import Fraction

import numpy as np
import pytest
from scaling_cases import program, squares
from scipy import sparse
from scipy.optimize import linprog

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


@pytest.mark.parametrize(("seed", "size"), enumerate([3, 20, 150, 300, 600]))
def test_large_programs_match_highs(seed, size):
    check_random_program(seed, size, 800, equations=0)

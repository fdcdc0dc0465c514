import dataclasses
import itertools
import math
from fractions import Fraction as F

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from uvar.solvers.convex.program import Affine, Blurred, Program
from uvar.solvers.polyhedra.budget import TooLarge
from uvar.solvers.polyhedra.difference import point_outside
from uvar.solvers.polyhedra.polyhedron import Polyhedron
from uvar.solvers.polyhedra.volumes import volume_bounds

INF = math.inf


def affine(matrix, offset=0.0):
    matrix = sparse.csr_array(np.asarray(matrix, float))
    return Affine(matrix, Blurred.of(matrix.data).error, Blurred.of(np.zeros(matrix.shape[0]) + offset))


def program(rows, lo, hi, outputs=None, offset=0.0):
    m, n = np.shape(rows)
    lo, hi = (Blurred.of(np.zeros(m) + end) for end in (lo, hi))
    outputs = affine(np.eye(n) if outputs is None else outputs, offset)
    return Program(
        affine(rows), lo, hi, np.full(m, np.nan), affine(np.zeros((0, n))), np.zeros(1, int), outputs
    )


def polyhedron(*args, **options):
    return Polyhedron.of(program(*args, **options))


def box(lo, hi):
    return polyhedron(np.eye(len(lo)), lo, hi)


def determinant(rows):
    if not rows:
        return 1
    return sum(
        (-1) ** j * x * determinant([r[:j] + r[j + 1 :] for r in rows[1:]]) for j, x in enumerate(rows[0])
    )


def corners(A, b):
    """Every feasible solution of a square subsystem, by Cramer's rule."""
    found, n = set(), len(A[0])
    for chosen in itertools.combinations(range(len(A)), n):
        if scale := determinant([A[i] for i in chosen]):
            x = [
                F(determinant([[*A[i][:j], b[i], *A[i][j + 1 :]] for i in chosen])) / scale for j in range(n)
            ]
            if all(np.dot(row, x) <= limit for row, limit in zip(A, b, strict=True)):
                found.add(tuple(x))
    return sorted(found)


def test_the_tetrahedron():
    made = polyhedron([[1, 1, 1], [-1, -1, 1], [-1, 1, -1], [1, -1, -1], [1, 0, 0]], -INF, [2, 0, 0, 0, 1])
    assert made.vertices == [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)]
    assert made.volume() == F(1, 3) and len(made.inequalities) == 4
    assert made.project([2, 0]).vertices == [(0, 0), (0, 1), (1, 0), (1, 1)]


def test_flat_empty_and_unbounded_sets():
    flat = polyhedron(np.eye(3), -1, 1, [[1, 0, 1], [0, 1, 1], [0, 0, 0]], [0, 0, 2])
    assert flat.contains([1.5, 1.5, 2]) and not flat.contains([1.5, -1.5, 2])
    assert flat.equations == [((0, 0, 1), 2)] and len(flat.inequalities) == 6 and flat.volume() == 0
    segment = polyhedron([[1, 1], [-1, -1], [1, 0]], [-INF, -INF, 0.25], [1, -1, 0.75])
    assert segment.vertices == [(0.25, 0.75), (0.75, 0.25)] and segment.equations == [((1, 1), 1)]
    point = polyhedron([[1, 0], [0, 1], [1, 1]], [0.1, 0.2, 0.3], [0.1, 0.2, 0.3])
    assert point.vertices == [(F(1, 10), F(1, 5))] and not point.inequalities
    strip = polyhedron([[1, 0], [0, 1], [1, -1]], [0, 0, -1], [INF, INF, 1])
    assert (strip.vertices, strip.rays, strip.volume()) == ([(0, 0), (0, 1), (1, 0)], [(1, 1)], INF)
    assert polyhedron([[1, -1]], -1, 1).rays == [(-1, -1), (1, 1)]
    nothing = polyhedron([[1], [1]], [-INF, 2.00000001], [2, INF])
    assert nothing.is_empty and not nothing.vertices and nothing.volume() == 0 and not nothing.contains([2])
    assert box([5400123.41, 0], [5400123.47, 1e-7]).volume() == F(6, 10**9)


@pytest.mark.parametrize("seed", range(60))
def test_degenerate_polytopes_against_brute_force(seed):
    rng = np.random.default_rng(seed)
    n = 2 + seed % 3
    A = np.vstack([rng.integers(-1, 2, (4, n)), np.eye(n), -np.eye(n)]).astype(int)
    b = np.r_[rng.integers(-1, 2, 4), rng.integers(0, 3, 2 * n)]
    made, expected = polyhedron(A, -INF, b), corners(A.tolist(), b.tolist())
    assert made.is_empty == (not expected) and made.vertices == expected
    if expected:
        hull = Polyhedron.hull([*expected, np.mean(expected, axis=0)])
        assert (hull.vertices, hull.inequalities, hull.equations) == (
            expected,
            made.inequalities,
            made.equations,
        )
        solid = np.linalg.matrix_rank(np.array(expected, float) - np.array(expected[0], float)) == n
        assert float(made.volume()) == pytest.approx(
            ConvexHull(np.array(expected, float)).volume if solid else 0
        )
        C = rng.integers(-2, 3, (1 + seed % 4, n))
        assert polyhedron(A, -INF, b, C).vertices == Polyhedron.hull(np.array(expected) @ C.T).vertices


@pytest.mark.parametrize("seed", range(60))
def test_both_ways_to_project_agree_on_unbounded_sets(seed):
    rng = np.random.default_rng(seed)
    A, lo = rng.integers(-2, 3, (2 + seed % 5, 4)), rng.integers(-2, 2, 2 + seed % 5)
    whole = polyhedron(A, lo, lo + rng.choice([0, 1, INF, INF], len(lo)))
    by_simplex = whole.project([0, 2])
    assert whole.is_empty == (not whole.vertices)
    by_vertices = whole.project([0, 2])
    assert (by_simplex.facets, by_simplex.generators) == (by_vertices.facets, by_vertices.generators)


@pytest.mark.parametrize(("size", "count"), [(2, 30), (3, 20)])
def test_a_zonotope_has_the_volume_of_its_parallelotopes(size, count):
    G = np.random.default_rng(0).normal(size=(size, count))
    columns = [[F(str(x)) for x in column] for column in G.T]
    truth = 2**size * sum(abs(determinant([*chosen])) for chosen in itertools.combinations(columns, size))
    zonotope = program(np.eye(count), -1, 1, G, 0.1)
    assert Polyhedron.of(zonotope).volume() == truth
    lo, hi = volume_bounds(zonotope)
    assert lo < truth < hi < lo * (1 + 1e-12)


def test_the_end_of_a_long_trajectory():
    steps, rng = 100, np.random.default_rng(0)
    moves = np.kron(np.eye(steps - 1, steps, 1), np.eye(2)) - np.kron(
        np.eye(steps - 1, steps), [[1, 0.1], [0, 1]]
    )
    rows = np.vstack([np.eye(2 * steps)[::2], moves])
    middle, reach = np.r_[rng.uniform(-0.5, 0.5, steps), np.zeros(len(moves))], np.full(len(rows), 0.1)
    reach[:steps] = 0.5
    lo, hi = middle - reach, middle + reach
    vertices = np.array(polyhedron(rows, lo, hi, np.eye(2 * steps)[-2:]).vertices, float)
    for direction in rng.normal(size=(5, 2)):
        best = linprog(
            np.r_[np.zeros(2 * steps - 2), direction], np.r_[rows, -rows], np.r_[hi, -lo], bounds=(None, None)
        )
        assert (vertices @ direction).min() == pytest.approx(best.fun)


def test_a_point_outside():
    square, diamond = box([0, 0], [5, 5]), Polyhedron.hull([(0, 2.5), (5, 2.5), (2.5, 0), (2.5, 5)])
    x, y = point_outside(square, diamond)
    assert square.contains((x, y)) and abs(x - 2.5) + abs(y - 2.5) > 3
    assert point_outside(diamond, square) is None
    assert point_outside(square, box([0, 0], [2, 5]), box([2, -1], [5, 5])) is None
    assert 2 < point_outside(square, box([0, 0], [2, 5]), box([2 + 1e-12, -1], [5, 5]))[0] < 2 + 1e-12
    x, y = point_outside(polyhedron([[1, -3]], 0, 0), polyhedron([[1, 0]], -INF, 1e9))
    assert x == 3 * y > 1e9


def shaken(given, rng):
    """One choice of the blurred numbers."""

    def choice(value, error):
        return value + 0.99 * error * rng.choice([-1, 1], len(value))

    def dense(part):
        matrix = part.matrix.copy()
        matrix.data = choice(matrix.data, part.error)
        return matrix.toarray()

    lo = choice(given.lo.value, given.lo.error)
    hi = np.where(given.lo.value == given.hi.value, lo, choice(given.hi.value, given.hi.error))
    return polyhedron(dense(given.rows), lo, hi, dense(given.outputs))


@pytest.mark.parametrize("seed", range(12))
def test_volume_bounds_hold_for_every_choice(seed):
    rng, error = np.random.default_rng(seed), 10.0 ** -(2 + seed % 4 * 3)
    lo, hi = -rng.uniform(1, 2, 7), rng.uniform(1, 2, 7)
    lo[: seed % 3] = hi[: seed % 3] = 0.1
    given = program(rng.normal(size=(7, 4)), lo, hi, rng.normal(size=(2, 4)))
    given = dataclasses.replace(
        given,
        rows=given.rows._replace(error=np.full(28, error)),
        outputs=given.outputs._replace(error=np.full(8, error)),
        lo=Blurred(lo, np.full(7, error)),
        hi=Blurred(hi, np.full(7, error)),
    )
    least, most = volume_bounds(given)
    assert all(least <= shaken(given, rng).volume() <= most for _ in range(8))
    assert error > 1e-3 or most < least * (1 + 1e4 * error)


def test_volume_bounds_of_awkward_sets():
    assert volume_bounds(program(np.eye(2), 0, [2, 3])) == (6, 6)
    assert volume_bounds(program([[0.1, 0.2]], 0.3, 0.3)) == (0, 0)
    assert volume_bounds(program([[1, 1], [-1, -1], [0.1, 0]], [-INF, -INF, 0.1], [1, -1, 0.7])) == (0, 0)
    assert volume_bounds(program([[1]], -1, 1, [[0.1], [0.3]])) == (0, 0)
    assert volume_bounds(program([[0.1, 0], [0.1, 0], [0, 1]], [1, 3, 0], [2, 4, 1])) == (0, 0)
    assert volume_bounds(program([[0.1, 1]], -INF, 1)) == (INF, INF)
    assert volume_bounds(program([[0.1, 1], [1, 0]], [-1, 0], [1, INF])) == (INF, INF)
    assert volume_bounds(dataclasses.replace(program([[1]], 0, 2), exact=False)) == (0, 2)
    lo, hi = volume_bounds(program([[1]], 0.1, math.nextafter(0.1, 1)))
    assert lo == 0 < 2e-17 < hi < 1e-15
    for scale in (1e-100, 1e-9, 1e9):
        lo, hi = volume_bounds(program([[0.1, 0.3], [0.7, -0.1]], -1.1 * scale, 1.1 * scale))
        assert lo < 22 * F(str(scale)) ** 2 < hi < lo * (1 + 1e-12)


def test_too_many_vertices_raise():
    cube = box([0] * 30, [1] * 30)
    assert not cube.is_empty and cube.project([3, 4]).volume() == 1
    with pytest.raises(TooLarge):
        cube.volume()

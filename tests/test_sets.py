"""Each kind of set on worked answers, hard inputs and bad ones."""

import itertools
import math
import subprocess
import sys
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy.spatial import ConvexHull

import uvar as uv
from uvar.tape.conditions import leaves

INF = math.inf
UNIT, SQUARE, DISC = uv.Box(-1, 1), uv.Box([-1, -1], [1, 1]), uv.Ellipsoid([0, 0], np.eye(2))
TRIANGLE = uv.Polytope([[-1, 0], [0, -1], [1, 1]], [0, 0, 3])


def spans(values, lo, hi, slack=1e-9):
    """The bounds hold these, with little to spare."""
    box = values.bounds()
    return bool(np.all((box.lo <= lo) & (hi <= box.hi))) and np.allclose([box.lo, box.hi], [lo, hi], 0, slack)


def measures(values, volume, slack=1e-12):
    least, most = values.volume()
    return least <= volume <= most and most - least <= slack * volume


def between(f, lo, hi, domain):
    return uv.Sublevel(lambda x: [-f(x), f(x)], [-lo, hi], domain)


def test_a_box_beyond_all_floats_has_no_sample():
    with pytest.raises(uv.InputError, match="no point is proved"):
        (10 * uv.Box(1e308, 1.5e308)).sample(1)


def test_a_flat_zonotope_keeps_its_side_walls():
    flat = uv.Zonotope([0, 0, 2], np.transpose([[1, 0, 0], [0, 1, 0], [1, 1, 0]]))
    assert [flat.membership(p) for p in ([1.5, 1.5, 2], [1.5, -1.5, 2], [0, 0, 2.001])] == [
        True,
        False,
        False,
    ]
    assert flat.volume() == (0, 0) and len(flat.vertices()) == 6


def test_two_inequalities_make_an_equation():
    segment = uv.Polytope([[1, 1], [-1, -1], [1, 0], [-1, 0]], [1, -1, 0.75, -0.25])
    assert segment.emptiness() is False and segment.volume() == (0, 0)
    assert sorted(segment.vertices().tolist()) == [[0.25, 0.75], [0.75, 0.25]]
    assert segment.contains([0.3, 0.7]) and segment.sample(5, 0).sum(axis=1) == pytest.approx(1)
    assert (segment + np.array([0.1, 0.2])).emptiness() is False


def test_floats_stand_for_their_decimals():
    rows = np.array([[1, 0], [0, 1], [1, 1]])
    assert not uv.Polytope([*rows, *-rows], [0.1, 0.2, 0.3, -0.1, -0.2, -0.3]).is_empty()
    for make in (
        lambda x: uv.Box(x, x),
        lambda x: uv.Finite([x]),
        lambda x: uv.Ellipsoid(x, 0),
        lambda x: uv.Zonotope(x, []),
    ):
        assert make(0.1).membership(0.1) is True and make(0.1).membership(np.nextafter(0.1, 1)) is False
        total = make(0.1) + make(0.2)
        assert total.contains(0.3) and total.contains(0.1 + 0.2) and not total.contains(0.30000001)
        assert not (total & uv.Box(0, 0.3)).is_empty() and Fraction(make(0.3).support(1)) >= Fraction(3, 10)
        assert make(np.float32(0.1)).contains(0.1)
    assert uv.Box(2**53 + 1, 2**53 + 1).hi > 2**53 < uv.Finite([2**53 + 1]).bounds().hi


def test_rounding_proves_nothing():
    assert (uv.Box(0, 1) - 1e-20).membership(1) is not True
    assert ((uv.Box(0, 1) - 1e-20) & uv.Box(1, 2)).emptiness() is not False
    assert (uv.Polytope([[1], [-1]], [0, -1e-20]) + 1e9).emptiness() is not False
    assert ((uv.Finite([1]) + 1e-20) & uv.Box(0, 1)).emptiness() is not False
    assert (((uv.Box(0, 1e-20) + 1e9) & uv.Zonotope(0, [2e9])) - 1e9).contains(1e-20)


def test_an_unbounded_set_has_rays():
    strip = uv.Polytope([[-1, 0], [0, -1], [1, -1], [-1, 1]], [0, 0, 1, 1])
    assert strip.vertices().tolist() == [[0, 1], [0, 0], [1, 0]] and strip.rays().tolist() == [[1, 1]]
    assert spans(strip, [0, 0], [INF, INF]) and strip.volume() == (INF, INF)
    quadrant = uv.Box([0.1, -INF], [INF, 2]) + np.array([0.2, 0.1])
    assert quadrant.rays().tolist() == [[0, -1], [1, 0]] and quadrant.support([-1, 1]) == pytest.approx(1.8)
    assert quadrant.support([1, 0]) == INF and all(map(quadrant.membership, quadrant.sample(9, 0)))
    assert 0 * quadrant == uv.Box([0, 0], [0, 0]) and spans([1, -1] @ quadrant, -1.8, INF)


def test_emptiness_does_not_depend_on_a_tolerance():
    assert uv.Polytope([[1], [-1]], [2, -2.00000001]).emptiness() is True


def test_an_empty_interval_stays_empty():
    empty = uv.Box(0, 1) & uv.Box(4, 5)
    results = [empty + uv.Box(10, 20), empty + 1, -empty, 0 * empty, empty + SQUARE, np.ones((2, 3)) @ empty]
    assert all(result == uv.Box.empty(result.shape) for result in results)
    assert not empty.contains(4) and empty.vertices().size == 0 and not len(empty.pave().outer)
    with pytest.raises(uv.InputError, match="it is empty"):
        empty.sample(1)


def test_small_sets_are_not_cut_off():
    a, b = (uv.Zonotope([c, c], 0.01 * np.eye(2)) for c in (0, 0.01))
    assert spans(a & b, [0, 0], [0.01, 0.01], 1e-12)
    sliver = uv.Polytope([[1, 0], [0, 1], [-1, 0], [0, -1]], [1, 1e-7, 0, 0])
    assert spans(sliver, [0, 0], [1, 1e-7], 1e-14) and len(sliver.vertices()) == 4


def test_a_drifting_state_is_not_lost():
    state = uv.Box(-5, 5) & (0.2 + UNIT)
    for reading in (0.2, 0.9, -0.9):
        state = (state + 0.1 * UNIT) & (reading + UNIT)
    assert spans(state, -0.2, 0.1) and state.kind == "exact"


def test_flat_ellipsoids():
    assert spans(np.diag([1, 0]) @ DISC, [-1, 0], [1, 0], 0)
    for line in (uv.Ellipsoid([0, 0], [[9, 3], [3, 1]]), np.array([[3, 0], [1, 0]]) @ DISC):
        assert (
            line.contains([1.5, 0.5])
            and not line.contains([1.5, 0.5 + 1e-12])
            and not line.contains([3.3, 1.1])
        )
        assert spans(line & SQUARE, [-1, -1 / 3], [1, 1 / 3], 1e-7) and line.volume()[1] < 1e-12
    assert uv.Ellipsoid([1, 2], np.eye(2), 0).sample(2).tolist() == [[1, 2]] * 2


@pytest.mark.parametrize("seed", range(12))
def test_an_ellipsoid_of_any_rank_holds_its_own_rim(seed):
    rng = np.random.default_rng(seed)
    n, rank = 2 + seed % 4, 1 + seed // 2
    L = rng.integers(-99, 99, (n, rank)) * Fraction(1, 10) * [Fraction(1, 100**k) for k in range(rank)]
    L *= np.array([[Fraction(10) ** int(k)] for k in rng.integers(-9, 9, n)])
    values = uv.Ellipsoid(np.zeros(n), (L @ L.T).astype(float))
    for k, lazy in enumerate((values, uv.Convex(values.programs()[0], (n,)))):
        assert all(lazy.contains(column) for column in L.T.astype(float)[k:])
        assert not lazy.contains(1.01 * L[:, 0].astype(float)) or rank > n


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5])
def test_volumes_in_closed_form(n):
    rng = np.random.default_rng(n)
    G = rng.integers(-9, 10, (n, n + 3))
    minors = (round(np.linalg.det(G[:, chosen])) for chosen in itertools.combinations(range(n + 3), n))
    assert measures(uv.Zonotope(np.zeros(n), G), 2**n * sum(map(abs, minors)))
    ball = mpmath.pi ** (n / 2) / mpmath.gamma(n / 2 + 1)
    volume = ball * mpmath.sqrt(round(np.linalg.det(G @ G.T)) * 3**n)
    assert measures(uv.Ellipsoid(np.zeros(n), G @ G.T, 3), volume)


def test_a_large_zonotopes_volume_is_bracketed():
    assert measures(uv.Zonotope(np.zeros(25), np.tri(25)), 2**25, 1e-9)
    least, most = uv.Zonotope(np.zeros(10), np.tile(np.tri(10), 4)).volume()
    assert 0 < least <= 8**10 <= most < INF


def test_slanted_rows_bound_a_curved_set():
    ring = between(lambda p: np.hypot(p[0], p[1]), 0.9, 1.1, 2 * SQUARE)
    assert measures(np.array([[1, 2], [-1, 1]]) @ ring, 3 * 0.4 * math.pi, 1e-2)


def test_volumes_of_unions_and_lazy_sets():
    assert measures(SQUARE | TRIANGLE | uv.Zonotope([3, 0], np.eye(2)), 4 + 4.5 + 4 - 1 - 0.5)
    assert measures(DISC | DISC + np.array([3, 0]), 2 * mpmath.pi)
    assert measures(DISC + SQUARE, 12 + math.pi, 0.01)
    assert measures(DISC | DISC + np.array([1, 0]), 4 * math.pi / 3 + math.sqrt(3) / 2, 0.01)
    assert (uv.Box([0, 0], [1, INF]) | DISC).volume() == (INF, INF)


def test_a_zonotopes_vertices_go_round():
    G = np.random.default_rng(0).normal(size=(2, 9))
    points = np.array([*itertools.product([-1, 1], repeat=9)]) @ G.T
    expected, found = points[ConvexHull(points).vertices], uv.Zonotope([0, 0], G).vertices()
    start = np.abs(expected - found[0]).sum(axis=1).argmin()
    assert found == pytest.approx(np.roll(expected, -start, axis=0))


def test_the_tetrahedron():
    solid = uv.Polytope([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], [2, 0, 0, 0])
    assert solid.vertices().tolist() == [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    assert measures(solid, Fraction(1, 3))
    assert all(measures(solid.project(pair), 1) for pair in itertools.combinations(range(3), 2))
    assert spans(solid.given({0: 0.5, 1: 0.25}), [0.25], [0.75])


def test_the_coin():
    def surprise(q):
        return 100 * (0.3 * np.log(0.3 / q) + 0.7 * np.log(0.7 / (1 - q)))

    level = math.log(2 / 0.05)
    box = uv.Sublevel(surprise, level, uv.Box(0, 1)).bounds()
    assert [box.lo, box.hi] == pytest.approx([0.187213, 0.432019], abs=1e-6)
    assert min(surprise(box.lo), surprise(box.hi)) >= level
    assert spans(uv.Sublevel(lambda q: -20 * np.log(1 - q), level, uv.Box(0, 1)), 0, 1 - 40**-0.05, 1e-6)


@pytest.mark.parametrize(
    ("lo", "hi", "least", "most"),
    [([2, 0], [3, 0], 0.5, 0.5), ([2, -INF], [3, INF], 0, 1), ([-1, -3], [0, 2], -1, 1)],
)
def test_atan2_on_flat_unbounded_and_cut_boxes(lo, hi, least, most):
    graph = between(lambda p: np.arctan2(p[0], p[1]) - p[2], 0, 0, uv.Box([*lo, -9], [*hi, 9]))
    box = graph.project(2).bounds()
    assert (
        0 <= least * mpmath.pi - float(box.lo) < 1e-3 and 0 < float(box.hi) - most * mpmath.pi + 1e-16 < 1e-3
    )


def test_a_bearing_beside_the_cut_is_kept():
    wedge = between(lambda p: np.arctan2(p[1], p[0]), -3.13, -3, uv.Box([-1.1, -0.1], [-0.9, 0.2]))
    assert wedge.emptiness() is False and wedge.contains([-1, -0.05]) and wedge.bounds().contains([-1, -0.05])


def test_roots_and_powers_at_the_edge_of_their_domain():
    assert spans(between(lambda x: np.sqrt(x - 2), 0, 0, uv.Box(-6, 9)), 2, 2)
    assert between(lambda x: np.sqrt(x - 2), -3, -1, uv.Box(-6, 9)).is_empty()
    both = between(lambda x: x**2.0, 4, 9, uv.Box(-5, 5))
    assert spans(both, -3, 3, 1e-6) and len(both.components()) == 2


def test_inner_boxes_hold_only_solutions():
    paving = uv.Sublevel(np.log, 0, uv.Box(-3, 3)).pave(0.01)
    assert paving.inner.min() > 0 and paving.inner.max() <= 1 and spans(paving, 0, 1, 1e-6)
    curve = between(lambda p: np.log(p[0]) - p[1], 0, 0, 3 * SQUARE)
    assert curve.pave(0.1).volume()[0] == 0
    assert not curve.project(0).contains(-1)


def test_a_component_within_another_is_tight():
    rings = uv.Sublevel(lambda p: np.cos(2 * np.pi * np.hypot(p[0], p[1])), 0, 2 * DISC).pave(0.1)
    small, large = sorted(rings.components(), key=lambda part: part.volume())
    assert isinstance(small, uv.Paving) and spans(small, [-0.75] * 2, [0.75] * 2, 1e-3)
    assert large.contains([1.5, 0]) and not (large & SQUARE).contains([0.5, 0])


def test_a_paving_from_boxes():
    paving = uv.Paving([uv.Box([0, 0], [2, 2]), uv.Box([1, 1], [3, 3])], [[[5, 6], [0, 1]]])
    assert paving.volume() == (7, 8) and paving.kind == "outer" and len(paving.components()) == 2
    assert [paving.membership(p) for p in ([1, 1], [5.5, 0.5], [2.5, 0.5])] == [True, None, False]
    assert paving.sample(20, 0).max() <= 3 and spans(paving + SQUARE, [-1, -1], [7, 4])
    with pytest.raises(uv.InputError, match="no point is proved"):
        uv.Paving([], [SQUARE]).sample(1)


def test_closed_forms_stay_closed():
    M, zonotope = np.array([[1, 0.3], [0.2, 1], [2, 2]]), uv.Zonotope([0, 1], np.ones((2, 1)))
    results = {
        uv.Box: [
            SQUARE & SQUARE,
            SQUARE + UNIT,
            2 * SQUARE - [1, 2],
            uv.product(UNIT, SQUARE),
            UNIT & uv.Box([0], [2]),
        ],
        uv.Zonotope: [zonotope + zonotope, SQUARE - zonotope, M @ zonotope, M @ SQUARE, zonotope.project(0)],
        uv.Ellipsoid: [M[:2] @ DISC, 0.1 * DISC + 1, DISC.project([1])],
        uv.Polytope: [TRIANGLE & SQUARE, -TRIANGLE + 0.1, TRIANGLE.given({0: 1})],
        uv.Finite: [DISC & uv.Finite([(0, 0), (3, 3)]), uv.Finite([1, 2]) + uv.Finite([0.5])],
        uv.Convex: [DISC + SQUARE, DISC.given({0: 0.1}), M @ DISC, DISC & uv.Zonotope([0, 0.1], [[1], [0]])],
    }
    for kind, sets in results.items():
        assert [type(values) for values in sets] == [kind] * len(sets)
    assert -uv.Box(0.1, 0.2) == uv.Box(-0.2, -0.1) and UNIT + np.zeros(2) == SQUARE


def test_labels():
    gears = uv.Finite(["low", "high", "low"])
    assert gears.values == ("low", "high") == tuple(gears) and len(gears) == 2 and "mid" not in gears
    assert uv.Finite(["low", 0.5, 7]) & UNIT == uv.Finite([0.5]) and uv.Finite([]) | SQUARE == SQUARE
    assert gears == uv.Finite(["high", "low"]) != gears | uv.Finite(["mid"])
    pairs = uv.product(gears, uv.Finite([1, 0])) & uv.Finite([("low", 0), ("high", 1), ("mid", 1)])
    assert pairs.values == (("low", 0), ("high", 1)) and pairs.given({1: 0}) == uv.Finite(["low"])
    assert pairs.project(1).values == (0, 1) and all(tuple(row) in pairs for row in pairs.sample(5, 0))


def test_labels_beside_numbers():
    joint = uv.product(UNIT, uv.Finite(["a", "b"])) | uv.product(uv.Box(3, 4), uv.Finite(["b"]))
    assert isinstance(joint, uv.Mixed) and joint.volume() == (5, 5) and len(joint.components()) == 3
    assert [joint.contains(p) for p in ((3.5, "b"), (3.5, "a"), (0, "c"))] == [True, False, False]
    assert joint.given({0: 3.5}) == uv.Finite(["b"]) and spans(joint.given({1: "a"}), -1, 1)
    assert joint.project(1) == uv.Finite(["a", "b"]) and spans(joint.project(0), -1, 4)
    assert joint.project([1, 0]).contains(("b", 4)) and all(map(joint.membership, joint.sample(9, 0)))
    assert (joint & uv.product(uv.Box(2, 9), uv.Finite(["a", "b"]))).project(1) == uv.Finite(["b"])
    assert joint & uv.Finite([(0, "a"), (2, "a")]) == uv.Finite([(0, "a")])
    assert uv.product(joint, joint, DISC).contains((4, "b", 0, "a", 0.5, 0.5))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 5400123.41)])
def test_a_polytope_scales_about_its_centre(scale, offset):
    def centre(A, b):
        A = np.array(A)
        region = uv.Polytope(A, np.multiply(b, scale) + A @ [offset, offset]).region()
        found = [leaf.centre for leaf in leaves(region.conditions)][:2]
        return found if None in found else [(region.tape.nodes[c].data.value - offset) / scale for c in found]

    assert centre([[1, 0], [0, 1], [-1, -1]], [0, 0, 3]) == pytest.approx([-1, -1], abs=1e-6)
    square_and_spare = [[1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [1, 0]]
    assert centre(square_and_spare, [3, 1, 1, 1, 99, 5]) == pytest.approx([1, 0], abs=1e-6)
    assert centre([[1, 0], [0, 1], [0, -1]], [1, 1, 1]) == [None, None]


@pytest.mark.parametrize(
    "values", [SQUARE, TRIANGLE, DISC + SQUARE, DISC & TRIANGLE, np.ones((2, 2)) @ DISC + 1], ids=repr
)
def test_cvxpy_finds_the_same_support(values):
    cp = pytest.importorskip("cvxpy")
    x = cp.Variable(2)
    best = cp.Problem(cp.Maximize(x[0] - 2 * x[1]), values.to_cvxpy(x)).solve()
    assert best == pytest.approx(values.support([1, -2]), abs=1e-6)


def test_arrays_are_copied():
    ends, matrix = np.ones(2), np.eye(2)
    sets = [
        uv.Box(-ends, ends),
        uv.Zonotope(0 * ends, matrix),
        uv.Ellipsoid([0, 0], matrix),
        uv.Finite([ends, -ends]),
    ]
    ends *= 5
    matrix *= 5
    assert all(spans(values, [-1, -1], [1, 1]) for values in sets)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("uv.Ellipsoid([0, 0], [[1, 2], [2, 1]])", "semidefinite"),
        ("uv.Ellipsoid([0, 0], [[1e18, 0], [0, -1e-18]])", "semidefinite"),
        ("uv.Ellipsoid([0, 0], [[1, 0.5], [0, 1]])", "symmetric"),
        ("uv.Ellipsoid([0, 0], np.eye(3))", "n by n"),
        ("uv.Ellipsoid(0, 1, -1)", "level"),
        ("uv.Polytope([[1, np.nan]], [1])", "NaN"),
        ("uv.Polytope(np.eye(2), [1, 2, 3])", "a row of A for each"),
        ("uv.Zonotope([0, 0], np.ones((3, 2)))", "columns of 2 rows"),
        ("uv.Finite('abc')", "list of values"),
        ("uv.Finite([1, np.nan])", "NaN"),
        ("uv.Finite([(1, 2), (1, 2, 3)])", "one length"),
        ("uv.Finite(['a']) + 1", "has labels"),
        ("uv.Finite(['a']) | UNIT", "labels"),
        ("uv.Finite(['a']).bounds()", "has labels"),
        ("uv.Sublevel(math.sin, 0, UNIT)", "cannot trace"),
        ("uv.Sublevel(np.sin, [0, 1, 2], SQUARE)", "its level"),
        ("uv.Paving([[[1, 0]]])", "lo <= hi"),
        ("SQUARE & UNIT", "one shape"),
        ("SQUARE + [1, 2, 3]", "shape"),
        ("np.eye(3) @ DISC", "cannot apply"),
        ("np.sin(UNIT)", "inside a model"),
        ("DISC.contains([1, 2, 3])", "shape"),
        ("DISC.contains([1, [2, 3]])", "array of numbers"),
        ("DISC.support([1, 2, 3])", "shape"),
        ("DISC.project([2])", "axes are 0 to 1"),
        ("DISC.given({0: 0, 1: 0})", "leaves no axis"),
        ("DISC.vertices()", "flat faces"),
        ("DISC.pave(0)", "positive"),
        ("DISC.sample(-1)", "count"),
    ],
)
def test_bad_input(code, message):
    with pytest.raises(uv.InputError, match=message):
        eval(code)


def test_a_box_needs_no_solver():
    code = "import sys, uvar; uvar.Box([0], [1]).lo; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "uvar.sets.box" in loaded and "uvar.solvers" not in loaded and "scipy.sparse" not in loaded


@pytest.mark.parametrize(("width", "place"), [(1e-10, 5400123.41), (1e-20, 1), (1e-30, 0.1)])
def test_a_slab_thinner_than_rounding_is_not_flat(width, place):
    for side in (uv.Box(0, width), uv.Box(-width, width)):
        slab = uv.product(side + place, uv.Box(0, 2)) & uv.Polytope([[0, 1]], [1])
        assert slab.volume()[1] >= width


def test_values_within_rounding_are_one_component():
    values = uv.Finite([0.3, 1]) | (uv.Finite([0.1]) + 0.2)
    assert [len(part) for part in values.components()] == [2, 1]
    assert [len(part) for part in uv.product(uv.Finite(["a", "b"]), values).components()] == [2, 1, 2, 1]


def test_a_paving_proves_only_what_its_boxes_do():
    computed = uv.Box(0, 0.1) + 0.2
    paving = uv.Paving([computed])
    assert paving.membership(computed.hi) is None and paving.membership(0.25) and paving.contains(0.3)
    assert uv.Paving([uv.Box(0, 1) & (uv.Box(1, 2) + 1e-30)]).emptiness() is None
    assert uv.Paving(np.float32([[0, 0.1]])).volume()[0] <= 0.1


def test_a_direction_stands_for_its_decimals():
    triangle = uv.Polytope([[1, 1], [1, -1], [-1, 0]], [20, 0, 0])
    assert 7 <= triangle.support(np.float32([0.7, 0])) < 7.0001
    assert uv.Polytope([[1, 0]], [10]).support([0.1, 0]) == pytest.approx(1)


@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e200, 1e300])
def test_a_polytope_at_the_ends_of_the_floats(scale):
    triangle = uv.Polytope([[-1, 2], [2, -1], [-1, -1]], np.array([3, 3, 0]) * scale)
    assert triangle.bounds().hi / scale == pytest.approx([3, 3])
    assert all(map(triangle.contains, triangle.sample(3, 0)))


def test_numbers_beyond_the_doubles():
    assert uv.Box(0, 1).membership(1 + np.finfo(np.longdouble).eps) is not True
    for too_large in (
        lambda: uv.Finite([10**400]),
        uv.Zonotope([1e308, 0], 1e308 * np.eye(2)).vertices,
        uv.Polytope([[1e-300]], [1e300]).vertices,
    ):
        with pytest.raises(uv.InputError, match="too large"):
            too_large()


def test_a_mixed_set_bounds_its_numbers():
    joint = uv.product(uv.Finite(["a"]), SQUARE) | uv.product(uv.Finite(["b"]), DISC + 2)
    assert joint.bounds() == uv.Box([-1, -1], [3, 3]) and joint.support([0, 1]) == 3

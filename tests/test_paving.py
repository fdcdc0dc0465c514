"""Pavings, bounds and verdicts for regions whose answers are known."""

import csv
import math
import pickle
from fractions import Fraction

import numba
import numpy as np
import pytest
from regions_by_hand import assert_encloses, covered, hypot, overlap, points_in, region, unknowns, within
from scipy.sparse.csgraph import connected_components

from uvar.solvers.paving import paver
from uvar.solvers.paving.queries import Paved, bounds, contains, is_empty, members, pave, touching
from uvar.tape.conditions import ZERO, AtLeast, Region, Within, all_of, any_of
from uvar.tape.expr import where
from uvar.tape.graph import Number


def assert_volume(paved, truth, gap):
    least, most = paved.volume()
    assert least <= truth <= most
    assert most - least <= gap * truth


def annulus(scale=1.0, offset=0.0):
    x, y = unknowns(2)
    return region([within(hypot(x - offset, y - offset), scale, 2 * scale)], x, y)


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (2.0**-30, 0), (2.0**30, 0), (1, 5400123.5)])
def test_an_annulus_with_no_prior_at_any_scale(scale, offset):
    ring = annulus(scale, offset)
    assert_volume(pave(ring), 3 * math.pi * scale**2, 1e-4)
    assert_encloses(bounds(ring), [[offset - 2 * scale, offset + 2 * scale]] * 2, 4e-6 * scale)
    assert is_empty(ring) is False
    assert contains(ring, [offset + 1.5 * scale, offset]) is True
    assert contains(ring, [offset, offset]) is False


def test_a_resolution_is_met_with_boxes_that_are_right():
    rng, resolution = np.random.default_rng(0), np.array([2e-3, 1e-3])
    paved = pave(annulus(), resolution)
    assert paved.complete
    assert (np.diff(paved.boundary)[..., 0] <= resolution).all()
    assert all(1 <= Fraction(x) ** 2 + Fraction(y) ** 2 <= 4 for x, y in points_in(paved.inner, 2000, rng))
    angles = rng.uniform(0, 7, 200)
    radii = rng.choice([1 + 1e-12, 2 - 1e-12], 200)
    assert covered(paved, np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])).all()
    assert not overlap(paved, rng)
    assert_volume(paved, 3 * math.pi, 1e-4)


@pytest.mark.parametrize(("dimension", "volume"), [(1, 2), (3, 4 * math.pi / 3), (4, math.pi**2 / 2)])
def test_the_volume_of_a_ball(dimension, volume):
    xs = unknowns(dimension)
    assert_volume(pave(region([within(sum(x * x for x in xs), hi=1)], *xs), 0.2), volume, 0.1)


def test_threads_change_nothing(monkeypatch):
    x, y, z = unknowns(3)
    shell = region([within(x * y + z.apply("sin"), 0, 0.5), within(hypot(hypot(x, y), z), hi=2)], x, y, z)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        paved = pave(shell, 0.03)
        results.append((paved.inner.tobytes(), paved.boundary.tobytes(), paved.volume()))
    assert results[0] == results[1]


@pytest.mark.parametrize("resolution", [1e-5, 1e-12])
def test_past_its_budget_a_paving_is_evenly_coarser_and_says_so(monkeypatch, resolution):
    monkeypatch.setattr(paver, "MEMORY", 10**7)
    paved = pave(annulus(), resolution)
    widths = np.diff(paved.boundary).max(axis=1)
    assert not paved.complete
    assert np.quantile(widths, 0.99) < 3 * np.median(widths)
    assert_volume(paved, 3 * math.pi, 1e-4)


def test_limits_that_are_barely_known_leave_a_band_undecided(monkeypatch):
    monkeypatch.setattr(paver, "MEMORY", 10**7)
    (x,) = unknowns(1)
    paved = pave(region([Within(x.slot, ZERO, Number(1.5, 1.0, 2.0))], x), 1e-13)
    assert not paved.complete
    assert_encloses(paved.volume(), [1, 2], 1e-6)


def test_a_resolution_below_rounding_is_not_met():
    (x,) = unknowns(1)
    assert not pave(region([within(x * x, hi=2)], x), 1e-30).complete


def test_components_keep_their_own_volumes_and_get_members():
    x, y = unknowns(2)
    discs = region([any_of([within(hypot(x, y), hi=1), within(hypot(x - 5, y), hi=2.0**-7)])], x, y)
    paved = pickle.loads(pickle.dumps(pave(discs, 1e-3)))
    labels = touching(np.concatenate([paved.inner, paved.boundary]))
    parts = [paved.take(*np.split(labels == k, [len(paved.inner)])) for k in range(labels.max() + 1)]
    for part, radius in zip(sorted(parts, key=Paved.volume), (2.0**-7, 1), strict=True):
        assert_volume(part, math.pi * radius**2, 0.02)
    points = members(discs, 5, np.random.default_rng(0))
    assert sorted(points[:, 0] > 4) == [False] * 4 + [True]


@pytest.mark.parametrize("count", [0, 1, 9, 700])
def test_touching_agrees_with_all_pairs(count):
    boxes = np.sort(np.random.default_rng(count).integers(0, 3, (count, 2, 2)), axis=2)
    boxes = boxes + np.random.default_rng(1).integers(0, 50, (count, 2, 1))
    meet = (boxes[:, None, :, 0] <= boxes[None, :, :, 1]).all(axis=2)
    assert touching(boxes).tolist() == connected_components(meet & meet.T)[1].tolist()


def test_plain_boxes_have_a_volume():
    inner, boundary = np.array([[[0, 0.5], [0, 3]]]), np.array([[[1, 2], [0, 1]], [[5, 5], [0, np.inf]]])
    assert_encloses(Paved(inner, boundary).volume(), [1.5, 2.5], 1e-14)
    assert Paved(np.array([[[0, np.inf]]]), np.empty((0, 1, 2))).volume() == (np.inf, np.inf)


def test_misra1a(shared):
    b1, b2 = unknowns(2)
    with open(shared / "fits" / "misra1a.csv") as file:
        rows = [(float(row["x"]), float(row["y"])) for row in csv.DictReader(file)]
    fits = [within(y - b1 * (1 - (-b2 * x).apply("exp")), -0.2, 0.2) for x, y in rows]
    ends = bounds(region([within(b1, 0, 1000), within(b2, 0, 0.01), *fits], b1, b2))
    assert [f"{end:.6e}" for end in ends.flat] == [
        "2.330596e+02",
        "2.485099e+02",
        "5.260009e-04",
        "5.668990e-04",
    ]


def test_the_support_of_a_disc():
    x, y = unknowns(2)
    assert_encloses(bounds(region([within(x * x + y * y, hi=1)], 3 * x - 4 * y)), [[-5, 5]], 1e-5)


def test_no_inner_box_is_where_a_formula_is_undefined():
    (x,) = unknowns(1)
    paved = pave(region([within(x, -3, 3), within(x.apply("log"), hi=0)], x))
    assert paved.inner.min() > 0
    assert_volume(paved, 1, 1e-9)
    pole = pave(region([within(x, 1, 2), within(x.apply("tan").apply("atan"), -2, 2)], x))
    assert not any(lo <= math.pi / 2 <= hi for lo, hi in pole.inner[:, 0])
    assert_volume(pole, 1, 1e-9)


def test_a_curve_has_members_but_no_inner_box():
    x, y = unknowns(2)
    curve = region([within(x, -3, 3), within(y, -3, 3), within(y - x.apply("log"), 0, 0)], x, y)
    paved, points = pave(curve, 0.01), members(curve, 20, np.random.default_rng(0))
    assert not len(paved.inner)
    assert len(points) == 20
    assert np.abs(points[:, 1] - np.log(points[:, 0])).max() < 1e-12
    assert covered(paved, points).all()
    assert is_empty(curve) is False


def test_roots_at_the_edge_of_a_domain():
    (x,) = unknowns(1)
    root, prior = (x - 2).apply("sqrt"), within(x, -6, 9)
    assert_encloses(bounds(region([prior, within(root, 0, 0)], x)), [[2, 2]], 1e-12)
    assert is_empty(region([prior, within(root, -3, -1)], x)) is True
    assert bounds(region([prior, within(root, -3, -1)], x)) is None


def test_no_root_is_proved_across_a_jump_or_where_curves_barely_miss():
    x, y = unknowns(2)
    assert is_empty(region([within(x + where(x < 0, -1e-20, 1e-20), 0, 0)], x)) is not False
    circles = [within(x * x + y * y, 1, 1), within(hypot(x - 2.000000001, y), 1, 1)]
    assert is_empty(region(circles, x, y)) is True


def test_the_cut_of_atan2_loses_nothing():
    x, y = unknowns(2)
    wedge = region(
        [within(x, -1.1, -0.9), within(y, -0.1, 0.2), within(y.apply("atan2", x), -3.13, -3)], x, y
    )
    assert is_empty(wedge) is False
    assert covered(pave(wedge), [np.array([-1, -0.05])]).all()


@pytest.mark.parametrize(
    "bearing",
    [
        lambda error: within(error, -0.25, 0.25, angle=True),
        lambda error: within(error.apply("sin").apply("atan2", error.apply("cos")), -0.25, 0.25),
        lambda error: within((error + math.pi) % (2 * math.pi) - math.pi, -0.25, 0.25),
    ],
)
def test_a_bearing_across_the_cut_however_it_is_written(bearing):
    x, y = unknowns(2)
    sector = region([within(hypot(x, y), 1, 2), bearing(3.1 - y.apply("atan2", x))], x, y)
    assert_volume(pave(sector, 0.01), 0.75, 1e-3)


def test_an_unbounded_region():
    x, y = unknowns(2)
    above = region([within(y - x * x, lo=0)], x, y)
    ends, paved = bounds(above), pave(above)
    assert ends[0].tolist() == [-np.inf, np.inf]
    assert -1e-6 < ends[1, 0] <= 0
    assert ends[1, 1] == paved.volume()[1] == np.inf
    assert covered(paved, np.array([[0, 0], [1e100, 1e201], [-3, 9]])).all()
    assert all(y >= x * x for x, y in members(above, 10, np.random.default_rng(0)))


def test_a_few_of_many_readings_may_be_wrong():
    (x,) = unknowns(1)
    readings = np.random.default_rng(0).integers(-40, 40, 300) / 64
    kept = AtLeast(290, tuple(within(x - reading, -1, 1) for reading in readings))
    ordered = np.sort(readings)
    assert_encloses(bounds(region([kept], x)), [[ordered[-11] - 1, ordered[10] + 1]], 1e-6)
    assert_volume(pave(region([kept], x)), ordered[10] - ordered[-11] + 2, 1e-9)


def test_a_simulation_with_an_outlier_that_is_undefined():
    start, rate = unknowns(2)
    x, truth, readings = start, 1.0, []
    for _ in range(25):
        x, truth = x + 0.25 * rate * x * (1 - x / 5), truth + 0.125 * truth * (1 - truth / 5)
        readings.append(within(x - truth, -0.1, 0.1))
    undefined = within((-1 - x * x).apply("sqrt"), 0, 1)
    priors = [within(start, 0, 3), within(rate, 0, 1)]
    paved = pave(region([*priors, any_of([all_of(readings), undefined]), readings[-1]], start, rate), 0.01)
    assert covered(Paved(paved.inner, paved.inner[:0]), [np.array([1, 0.5])]).all()


def test_a_region_that_only_encloses_proves_nothing_inside():
    ring = annulus()
    loose = Region(ring.tape, ring.conditions, ring.outputs, exact=False)
    paved = pave(loose, 0.01)
    assert not len(paved.inner)
    assert_encloses(paved.volume(), [0, 3 * math.pi], 0.01)
    assert (is_empty(loose), contains(loose, [1.5, 0]), contains(loose, [0, 0])) == (None, None, False)
    assert not len(members(loose, 3, np.random.default_rng(0)))


def test_regions_with_no_conditions_or_impossible_limits():
    (x,) = unknowns(1)
    assert pave(region([], x)).inner.tolist() == [[[-np.inf, np.inf]]]
    for impossible in (within(x, 1, 0), any_of([]), within(x * x, -2, -1)):
        assert pave(region([impossible], x), 0.1).volume() == (0, 0)
        assert bounds(region([impossible], x)) is None
        assert members(region([impossible], x), 3, np.random.default_rng(0)).shape == (0, 1)

"""Conditions that are repeated, and pavings and searches whose work or memory runs out."""

import math

import numpy as np
import pytest
from regions_by_hand import covered, hypot, overlap, points_in, region, unknowns, within

import uvar as uv
from uvar.solvers.paving import paver, search
from uvar.solvers.paving.problem import Problem
from uvar.solvers.paving.queries import bounds, contains, is_empty, pave
from uvar.solvers.paving.rewriting import branches, is_plain
from uvar.tape.conditions import AtLeast, all_of, any_of


def test_a_leaf_in_many_windows_is_evaluated_once():
    rng, (x, y) = np.random.default_rng(0), unknowns(2)
    beacons = rng.uniform(-3, 3, (30, 2))
    ranges = np.hypot(*beacons.T) + (np.arange(30) % 6 == 0)
    rows = [within(hypot(x - a, y - b), r - 0.3, r + 0.3) for (a, b), r in zip(beacons, ranges, strict=True)]
    whole = region([AtLeast(4, tuple(rows[k : k + 6])) for k in range(25)], x, y)

    def holds(points):
        wrong = np.abs(np.linalg.norm(points[:, None] - beacons, axis=2) - ranges) > 0.3
        return np.lib.stride_tricks.sliding_window_view(wrong, 6, axis=1).sum(axis=2).max(axis=1) <= 2

    assert len(Problem(whole, continuity=False).conditions) == 30
    paved, points = pave(whole, 0.005), rng.uniform(-0.6, 0.6, (2000, 2))
    assert holds(points).sum() > 100
    assert covered(paved, points[holds(points)]).all()
    assert holds(paved.inner.mean(axis=2)).all()
    assert paved.volume()[0] > 0.95 * paved.volume()[1]


def test_a_leaf_under_a_true_parent_and_a_false_one():
    (x,) = unknowns(1)
    shared, never, always = within(x * x, 1, 4), within(x, 9, 10), within(x, -9, 9)
    conditions = [within(x, 0, 3), any_of([shared, always]), any_of([all_of([shared, never]), shared])]
    assert pave(region(conditions, x), 1e-9).volume() == pytest.approx((1, 1))


def test_a_repeated_row_loses_its_noise_only_if_every_repeat_does():
    x, e = unknowns(2)
    noise, reading, spare = within(e, 1, 2), within(x * e, 4, 4), within(x, 7, 8)
    row = all_of([noise, reading])
    repeated = region(
        [AtLeast(2, (row, spare, within(x, 0, 9))), AtLeast(2, (row, spare, within(x, 3, 9)))], x
    )
    assert all(map(is_plain, branches(repeated)))
    np.testing.assert_allclose(bounds(repeated), [[3, 8]])
    # Here the noise's limits are repeated on their own too.
    loose = region(
        [AtLeast(2, (row, spare, within(x, 0, 9))), AtLeast(2, (noise, spare, within(x, 0, 9)))], x
    )
    assert contains(loose, [1]) is False
    assert covered(pave(loose, 0.01), np.array([[2.5], [7.5]])).all()


def test_one_wrong_row_among_hundreds_is_a_proved_contradiction():
    rng, (a, b, *noises) = np.random.default_rng(0), unknowns(302)
    times = rng.uniform(50, 800, 300)
    readings = 240 * (1 - np.exp(-5.5e-4 * times)) + 5 * (np.arange(300) == 100)
    conditions = [within(a, 0, 1000), within(b, 0, 0.01), *(within(e, 0.998, 1.002) for e in noises)]
    for t, y, e in zip(times, readings, noises, strict=True):
        conditions.append(within(a * (1 - (b * -t).apply("exp")) * e, y, y))
    assert is_empty(region(conditions, a, b)) is True


def test_a_member_is_right_even_after_a_wild_step(monkeypatch):
    monkeypatch.setattr(search, "DEFAULT_WORK", search.DEFAULT_WORK // 8)
    reading = 1.7803699890504825

    def saw(x):
        return (3 * (x / 1e9)) % (2 * np.pi) / np.hypot(x / 1e9, x / 1e9)

    net = uv.Network()
    net.add("x", uv.Box(-3e9, 3e9))
    net.add("y", saw)
    np.testing.assert_allclose(saw(uv.infer(net, {"y": reading}).set("x").sample(20, 0)), reading, rtol=1e-12)


@pytest.mark.parametrize("curved", [0, 1])
def test_an_endless_boundary_is_finished_only_where_it_is_near(monkeypatch, curved):
    monkeypatch.setattr(paver, "_NEAR_PARTS", 5000)
    rng, (x, y) = np.random.default_rng(0), unknowns(2)
    whole = region([within(curved * x * x + x - y, hi=1)], x, y)
    with np.errstate(all="ignore"):
        paved = paver.Paver(Problem(whole, continuity=False), np.full(2, 0.01), budget=10**7).paved()
    assert not paved.complete
    assert len(paved.boundary) < 50_000
    near = paved.boundary[(np.abs(paved.boundary) < 1).all(axis=(1, 2))]
    assert len(near) > 100
    assert np.diff(near).max() <= 0.01
    xs = rng.normal(size=200) * 10.0 ** rng.integers(0, 20, 200)
    assert covered(paved, np.column_stack([xs, curved * xs**2 + xs + 1e-9 * xs**2])).all()


@pytest.mark.parametrize(("resolution", "complete"), [(1e-4, True), (3e-6, False)])
def test_thin_boxes_get_the_memory_that_there_is(monkeypatch, resolution, complete):
    monkeypatch.setattr(paver, "MEMORY", 10**7)
    rng, xs = np.random.default_rng(0), unknowns(4)
    limits = [within(xs[0], 0, 1), within(xs[1], 0, 1), *(within(x, 0, 2.0**-20) for x in xs[2:])]
    paved = pave(region([*limits, within(xs[0] + xs[1], hi=1)], *xs), resolution)
    assert paved.complete == complete
    assert paved.inner.nbytes + paved.boundary.nbytes + paved.shares.nbytes < 6e6
    assert paved.volume()[0] <= 2.0**-41 <= paved.volume()[1]
    assert not overlap(paved, rng)


@pytest.mark.parametrize(("lo", "hi", "turn"), [(3, 4, math.pi - 3), (-9, -3, math.pi - 3), (4, 5, 0)])
def test_a_limit_on_a_bearing_that_goes_past_the_cut(lo, hi, turn):
    rng, (x, y) = np.random.default_rng(0), unknowns(2)
    paved = pave(region([within(hypot(x, y), 1, 2), within(y.apply("atan2", x), lo, hi)], x, y), 0.01)
    least, most = paved.volume()
    assert least <= 1.5 * turn <= most <= least + 1e-4
    assert all(lo <= math.atan2(b, a) <= hi for a, b in points_in(paved.inner, 300, rng))


@pytest.mark.parametrize("resolution", [0, -1, math.nan, [1, 1, 1]])
def test_a_bad_resolution_is_refused(resolution):
    with pytest.raises(uv.InputError, match="resolution"):
        uv.Ellipsoid([0, 0], np.eye(2)).pave(resolution)

"""Regions whose variables are not all outputs: noise, projections, images and chains."""

import itertools
import math

import numpy as np
import pytest
from regions_by_hand import assert_encloses, covered, held, hypot, points_in, region, unknowns, within
from test_paving import assert_volume

from uvar.solvers.paving.queries import bounds, contains, is_empty, members, pave
from uvar.tape.conditions import all_of, any_of
from uvar.tape.expr import where


def test_noise_that_multiplies():
    x, y, e = unknowns(3)
    ring = region([within(e, -0.25, 0.25), within(hypot(x, y) * (1 + e), 15, 15)], x, y)
    assert_volume(pave(ring), math.pi * (20**2 - 12**2), 1e-4)


def test_noise_in_the_place_of_a_beacon():
    x, y, e, f = unknowns(4)
    rounded = region([within(e, -1, 1), within(f, -1, 1), within(hypot(x - e, y - f), hi=1)], x, y)
    assert_volume(pave(rounded), 12 + math.pi, 1e-4)


def test_noise_that_can_reach_a_pole_leaves_a_gap():
    (e,) = unknowns(1)
    inverse = region([within(e, -1, 1)], 1 / e)
    assert (contains(inverse, [0.5]), contains(inverse, [2])) == (False, True)


@pytest.mark.parametrize(
    ("formula", "truth"),
    [(lambda a, b, c: a * b - c, (-1, 7)), (lambda a, b, c: a / (a + b), (0.2, 0.4))],
)
def test_a_formula_of_toleranced_parts(formula, truth):
    a, b, c = unknowns(3)
    values = region([within(a, 1, 2), within(b, 3, 4), within(c, 1, 4)], formula(a, b, c))
    assert_encloses(bounds(values), [truth], 1e-6)
    assert_volume(pave(values), truth[1] - truth[0], 1e-5)


def test_the_shadow_of_a_sheared_ball():
    x, y, z = unknowns(3)
    disc = region([within(x * x + y * y + (z - x) * (z - x), hi=1)], x, y)
    paved = pave(disc, 0.02)
    assert paved.complete
    assert_volume(paved, math.pi, 0.05)
    assert np.hypot(*points_in(paved.inner, 500, np.random.default_rng(0)).T).max() <= 1


def test_the_image_of_a_box_in_polar_coordinates():
    r, t = unknowns(2)
    sector = region([within(r, 1, 2), within(t, 0, 1.5)], r * t.apply("cos"), r * t.apply("sin"))
    paved, rng = pave(sector, 0.02), np.random.default_rng(0)
    assert_volume(paved, 2.25, 0.1)
    x, y = np.concatenate([points_in(paved.inner, 500, rng), members(sector, 50, rng)]).T
    assert np.abs(np.hypot(x, y) - 1.5).max() <= 0.5
    assert np.abs(np.arctan2(y, x) - 0.75).max() <= 0.75
    assert (contains(sector, [1, 1]), contains(sector, [0.5, 0.5])) == (True, False)


def test_a_heading_with_no_limits():
    x, y, heading = unknowns(3)
    seen = [
        within((-y).apply("atan2", b - x) - heading - a, -0.125, 0.125, angle=True)
        for b, a in [(-1, 0), (1, 1.5)]
    ]
    # The two beacons are between 1.25 and 1.75 radians apart, so the place is between two arcs.
    place = region([within(x, -5, 5), within(y, -5, 5), *seen], y)
    assert 0 <= bounds(place)[0, 1] - 1 / math.tan(0.625) < 1e-5
    assert is_empty(region([*place.conditions, within(y, lo=1.39)], y)) is True


def test_a_jump_leaves_a_gap_in_an_image():
    (x,) = unknowns(1)
    image = region([within(x, -1, 1)], x * x * x + where(x < 0, 0, 0.125))
    paved = pave(image, 1e-3)
    assert not held(paved.inner, np.linspace(1e-9, 0.125 - 1e-9, 50)[:, None]).any()
    assert_volume(paved, 2, 0.1)


def test_a_union_of_images_and_of_points():
    z, a, b = unknowns(3)
    first = all_of([within(a, 0, 1), within(z - a - a * a * a, 0, 0)])
    second = all_of([within(b, 1, 2), within(z - b * b.apply("exp") / 2, 0, 0)])
    union = region([any_of([first, second, within(z, 10, 10)])], z)
    assert_volume(pave(union), math.e**2, 1e-5)
    assert [contains(union, [point]) for point in (1.5, 9, 10)] == [True, False, True]


def test_a_fit_with_an_error_in_every_abscissa():
    gain, rate, *errors = unknowns(22)
    conditions = [within(gain, 0, 10), within(rate, 0, 1.5), *(within(e, -0.02, 0.02) for e in errors)]
    for t, e in zip(np.linspace(0.5, 5, 20), errors, strict=True):
        reading = 2 * (t + 0.015) * math.sin(0.7 * (t + 0.015))
        conditions.append(within(gain * (t + e) * (rate * (t + e)).apply("sin") - reading, -0.05, 0.05))
    paved = pave(region(conditions, gain, rate), [4e-3, 1e-3])
    assert held(paved.inner, [np.array([2, 0.7])]).all()
    assert paved.volume()[1] < 1.5 * paved.volume()[0]


def drifting(count):
    """A chain whose map rises, so that sweeping its ends to and fro gives each node's exact range."""
    xs, rng, truth = unknowns(count), np.random.default_rng(0), 1.0
    conditions, ends = [], np.tile([-np.inf, np.inf], (count, 1))
    for k in range(count):
        if k % 10 == 0:
            reading = truth + rng.uniform(-0.2, 0.2)
            conditions.append(within(reading - xs[k], -0.2, 0.2))
            ends[k] = reading - 0.2, reading + 0.2
        if k:
            conditions.append(within(xs[k] - (xs[k - 1] + 0.1 * xs[k - 1].apply("sin")), -0.05, 0.05))
            ends[k] = np.clip(ends[k - 1] + 0.1 * np.sin(ends[k - 1]) + [-0.05, 0.05], *ends[k])
        truth += 0.1 * math.sin(truth) + rng.uniform(-0.05, 0.05)
    for k in range(count - 1, 0, -1):
        before = after = np.add(ends[k], [-0.05, 0.05])
        for _ in range(20):
            before = after - 0.1 * np.sin(before)
        ends[k - 1] = np.clip(before, *ends[k - 1])
    return xs, conditions, ends


def test_a_long_chain_of_scalars():
    xs, conditions, ends = drifting(200)
    assert_encloses(bounds(region(conditions, *xs)), ends + np.array([1e-13, -1e-13]), 1e-6)
    node = region(conditions, xs[95])
    paved, points = pave(node), members(node, 3, np.random.default_rng(0))
    assert_volume(paved, ends[95, 1] - ends[95, 0], 0.1)
    assert len(points) == 3
    assert ends[95, 0] <= min(paved.inner.min(), points.min())
    assert max(paved.inner.max(), points.max()) <= ends[95, 1]
    assert is_empty(node) is False
    assert is_empty(region([*conditions, within(xs[95], lo=ends[95, 1] + 1e-4)], xs[0])) is True


def test_a_chain_that_is_too_curved_for_one_set_of_forms():
    xs, truth, (lo, hi) = unknowns(40), 0.3, (0.25, 0.35)
    conditions = [within(xs[0], lo, hi)]
    for k in range(1, 40):
        truth = 3.7 * truth * (1 - truth)
        images = [3.7 * x * (1 - x) for x in (lo, hi, np.clip(0.5, lo, hi))]
        lo, hi = max(min(images) - 0.002, truth - 0.05), min(max(images) + 0.002, truth + 0.05)
        conditions.append(within(xs[k] - 3.7 * xs[k - 1] * (1 - xs[k - 1]), -0.002, 0.002))
        conditions.append(within(xs[k] - truth, -0.05, 0.05))
    paved = pave(region(conditions, xs[-1]))
    assert_volume(paved, hi - lo - 1e-14, 0.8)
    assert lo <= paved.inner.min() <= paved.inner.max() <= hi


def test_a_chain_keeps_its_islands():
    xs = unknowns(30)
    steps = [within(b - a - 0.01 * a.apply("sin"), -0.01, 0.01) for a, b in itertools.pairwise(xs)]
    paved = pave(region([*steps, within(xs[0] * xs[0], 4, 4.5)], xs[-1]))
    assert covered(paved, np.array([[-2.3], [0], [2.3]])).tolist() == [True, False, True]
    assert held(paved.inner, np.array([[-2.3], [2.3]])).all()


def test_a_chain_of_vectors_keeps_the_link_between_their_parts():
    states, rng = np.reshape(unknowns(120), (60, 2)), np.random.default_rng(0)
    conditions, path = [within(states[0, 1], -2, 2)], [(1.0, 0.0)]
    for k, (angle, speed) in enumerate(states):
        p, v = path[-1]
        conditions += [within(p + rng.uniform(-0.05, 0.05) - angle, -0.05, 0.05)] * (k % 3 == 0)
        if k + 1 < len(states):
            conditions.append(within(states[k + 1, 0] - (angle + 0.1 * speed), -0.001, 0.001))
            conditions.append(within(states[k + 1, 1] - (speed - 0.1 * angle.apply("sin")), -0.01, 0.01))
            path.append((p + 0.1 * v, v - 0.1 * math.sin(p) + rng.uniform(-0.01, 0.01)))
    node = region(conditions, *states[30])
    paved = pave(node, 1e-3)
    assert covered(paved, [np.array(path[30])]).all()
    assert paved.volume()[1] < 1.5 * paved.volume()[0]
    assert contains(node, paved.inner[np.diff(paved.inner).prod(axis=1).argmax()].mean(axis=1)) is True

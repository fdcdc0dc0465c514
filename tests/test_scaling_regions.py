import numpy as np
import pytest
from scaling_cases import between, near, region
from scipy.optimize import brentq, least_squares

from uvar.solvers.scaling.queries import of_region
from uvar.tape.conditions import AtLeast, all_of, any_of
from uvar.tape.points import Evaluator

INF = np.inf
BEACONS = np.array([(-5, -4), (6, -3), (1, 7), (-6, 5), (8, 6)])


def box(x, centre, width):
    return all_of(near(item, c, width) for item, c in zip(x, centre, strict=True))


def distance(x, point):
    return np.hypot(x[0] - point[0], x[1] - point[1])


def test_derivatives_match_differences():
    def formulas(x):
        a, b, c = x
        bent = np.where(a < b, np.sqrt(c) * a, np.log(-c)) + np.interp(a * b, [0, 1, 2], [0, 3, 1]) ** 2
        return np.stack([np.arctan2(a, b * c) / c, np.hypot(a, b) ** c, bent, np.maximum(a, np.tanh(b)) * a])

    found, _ = region(3, lambda x: [], formulas)
    evaluator, z, weights = (
        Evaluator(found.tape, found.outputs, found.variables()),
        [0.3, 0.8, 1.7],
        [1, 2, 3, 4],
    )
    jacobian, hessian = evaluator.slopes(np.array(z))
    for k, step in enumerate(1e-6 * np.eye(3)):
        ahead, behind = (evaluator.values(z + side) for side in (step, -step))
        assert jacobian[:, k] == pytest.approx((ahead - behind) / 2e-6, abs=1e-7)
        ahead, behind = (weights @ evaluator.slopes(z + side)[0] for side in (step, -step))
        assert hessian(np.array(weights, float))[k] == pytest.approx((ahead - behind) / 2e-6, abs=1e-6)


@pytest.mark.parametrize(("size", "offset"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 5400123.41)])
def test_two_islands_give_a_point_of_one(size, offset):
    beacons = np.array([[3, 0], [-3, 0]]) * size + offset
    problem = region(2, lambda x: [near(distance(x, beacon), 5 * size, 0.1 * size) for beacon in beacons])
    found = of_region(*problem, within=True)
    assert abs(found.point - offset) / size == pytest.approx([0, 4], abs=1e-8) and found.is_global
    assert found.point.tolist() == of_region(*problem, within=True).point.tolist()
    for side in (1, -1):
        guided = of_region(*problem, within=True, starts=np.array([[np.nan, side * 2 * size + offset]]))
        assert (guided.point - offset) / size == pytest.approx([0, 4 * side], abs=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_ranges_match_a_search_of_a_grid(seed):
    rng = np.random.default_rng(seed)
    ranges = (
        distance(BEACONS.T, rng.uniform(-8, 8, 2)) + rng.uniform(-0.5, 0.5, 5) + [4 * (seed % 2), 0, 0, 0, 0]
    )
    problem = region(
        2, lambda x: [near(distance(x, b), r, 0.5) for b, r in zip(BEACONS, ranges, strict=True)]
    )

    def scales(x):
        return np.array([abs(distance(x, b) - r) / 0.5 for b, r in zip(BEACONS, ranges, strict=True)])

    grid = scales(np.meshgrid(*[np.linspace(-10, 10, 700)] * 2))
    printed, capped = (of_region(*problem, within=within) for within in (False, True))
    assert printed.cost <= grid.sum(axis=0).min() and printed.is_global
    assert printed.scales == pytest.approx(scales(printed.point))
    if seed % 2:
        assert capped is None
    else:
        assert (scales(capped.point) < 1).all()
        assert capped.cost <= grid.sum(axis=0).min(where=grid.max(axis=0) <= 1, initial=INF)


def test_a_start_finds_its_own_optimum_and_does_not_call_it_global():
    problem = region(1, lambda x: [near(x[0] ** 2, 4, 1), near(x[0], 1, 10)])
    local, best = of_region(*problem, within=True, starts=[[-1]]), of_region(*problem, within=True)
    assert local.point == pytest.approx([-2]) and not local.is_global
    assert best.point == pytest.approx([2]) and best.is_global


def test_a_pose_with_any_heading():
    def readings(x):
        for beacon in BEACONS[:3]:
            yield near(distance(x, beacon), distance([1, 2], beacon), 0.3)
            bearing = np.arctan2(beacon[1] - 2, beacon[0] - 1) - 3 + 4 * np.pi
            yield near(np.arctan2(beacon[1] - x[1], beacon[0] - x[0]) - x[2], bearing, 0.1, angle=True)

    assert of_region(*region(3, readings), within=True).point == pytest.approx([1, 2, 3], abs=1e-8)


def test_a_lopsided_arc_is_scaled_towards_its_nearer_end():
    problem = region(1, lambda x: [between(x[0], -0.1, 1, 0.0, angle=True), between(x[0], 4, 4)])
    assert of_region(*problem, within=False).cost == pytest.approx(4)


def test_a_union_takes_its_cheapest_part():
    def conditions(x):
        return [any_of(box(x, centre, 1) for centre in [(-50, 0), (3, 3), (70, 9)]), box(x, (60, 0), 100)]

    found = of_region(*region(2, conditions), within=True)
    assert found.point == pytest.approx([70, 9], abs=1e-7) and found.scales == pytest.approx(
        [0, 0.1], abs=1e-8
    )
    votes = region(1, lambda x: [AtLeast(2, tuple(near(x[0], c, 1) for c in (0, 1.5, 9, 9.4)))])
    assert of_region(*votes, within=True).point == pytest.approx([9.2], abs=1e-8)


def test_an_equation_and_a_hidden_variable():
    def conditions(x):
        return [between(x[0] ** 2 + x[1] ** 2, 25, 25), between(distance(x, (6, 8)), -INF, 10, 0.0)]

    found = of_region(*region(2, conditions, lambda x: x[:1] * x[1]), within=True)
    assert found.point == pytest.approx([12], abs=1e-7) and found.scales == pytest.approx([0, 0.5])
    wave = region(1, lambda x: [near(np.sin(x[0]), 0, 0.5)], lambda x: 2 * x + 1)
    assert of_region(*wave, within=True, starts=[[20]]).point == pytest.approx([6 * np.pi + 1])


@pytest.mark.parametrize(
    "kinked",
    [
        lambda a: abs(a),
        lambda a: np.maximum(a, -2 * a),
        lambda a: -np.minimum(a, -2 * a),
        lambda a: np.clip(a, 0, INF) - 0.5 * a,
        lambda a: np.hypot(a, 2 * a),
        lambda a: np.where(a > 0, a, -3 * a),
        lambda a: np.where(a < 0, 5 - a, a),
        lambda a: np.interp(a, [-9, -1, 0, 1, 9], [20, 2, 0, 1, 30]),
        lambda a: np.sqrt(a),
        lambda a: np.where(a >= 0, a**1.5 + a, 1 + np.log(1 - a)),
    ],
)
def test_an_optimum_on_a_kink_or_an_edge(kinked):
    def conditions(x):
        bowl = (x[0] - 1) ** 2 + (x[1] - 2) ** 2
        return [between(kinked(x[0] - x[1] - 1), -INF, 1, 0.0), between(bowl, -INF, 50, 0.0)]

    assert of_region(*region(2, conditions), within=True).point == pytest.approx([2, 1], abs=2e-8)


def test_the_diamond_has_a_centre_and_a_width_that_are_formulas():
    def conditions(x, y):
        half = 2.5 - abs(x[0] - 2.5)
        gaps = [y - (2.5 - half), 2.5 + half - y]
        return [near(x[0], 1.0, 4), all_of(between(gap, 0, INF, half) for gap in gaps)]

    found = of_region(*region(1, lambda x: conditions(x, 1)), within=True)
    assert found.point == pytest.approx([6**0.5], abs=1e-8)  # the least of (x - 1) / 4 + 1.5 / x
    assert of_region(*region(1, lambda x: conditions(x, 2.5)), within=True).point == pytest.approx([1])


def test_a_convex_problem_of_many_variables_is_global():
    centre = np.linspace(0.5, 2, 10)

    def conditions(x):
        return [between(np.sum(np.exp(x)), -INF, 30, 0.0), between(np.sum((x - centre) ** 2), -INF, 40, 0.0)]

    found = of_region(*region(10, conditions), within=True)
    expected = [brentq(lambda x, c=c: np.exp(x) / 30 + (x - c) / 20, -5, 5) for c in centre]
    assert found.point == pytest.approx(expected, abs=1e-8) and found.is_global


def test_flat_empty_and_constant_regions():
    discs = region(2, lambda x: [between(distance(x, (c, 0)), -INF, 1, 0.0) for c in (0, 2)])
    assert of_region(*discs, within=True).point == pytest.approx([1, 0], abs=1e-6)
    root = region(1, lambda x: [between(np.sqrt(x[0] - 2), 0, 0), near(x[0], 1.5, 7.5)])
    assert of_region(*root, within=True).point == pytest.approx([2], abs=1e-8)
    assert of_region(*region(1, lambda x: [between(np.sqrt(x[0]), -3, -1)]), within=False) is None
    assert of_region(*region(1, lambda x: [any_of([])]), within=False) is None
    assert of_region(*region(1, lambda x: [near(0 * x[0], 1, 2)], lambda x: 0 * x), within=True).cost == 0.5
    free = of_region(*region(2, lambda x: [between(np.exp(x[0]), 3, INF)]), within=True)
    assert np.log(3) < free.point[0] < 100 and abs(free.point[1]) < 100
    assert of_region(*region(1, lambda x: []), within=True).cost == 0


def test_a_curve_fit_by_least_squares():
    times = np.linspace(1, 800, 14)
    readings = 240 * (1 - np.exp(-5.5e-4 * times)) + 0.1 * np.cos(times)

    def conditions(b):
        return [near(b[0] * (1 - np.exp(-b[1] * t)), y, 0.2) for t, y in zip(times, readings, strict=True)]

    def best_height(rate):
        shape = 1 - np.exp(-rate * times)
        return shape @ readings / (shape @ shape), shape

    def slope(rate):
        height, shape = best_height(rate)
        return (height * shape - readings) @ (times * (1 - shape))

    rate = brentq(slope, 4e-4, 7e-4, xtol=1e-18)
    for starts in ([[500, 1e-4]], None):
        found = of_region(*region(2, conditions), within=False, psi=np.square, starts=starts)
        assert found.point == pytest.approx([best_height(rate)[0], rate], rel=1e-8)


def test_a_long_chain():
    rng, states = np.random.default_rng(0), [0.3]
    for _ in range(199):
        states.append(0.9 * states[-1] + 0.5 * np.sin(states[-1]) + rng.uniform(-0.1, 0.1))
    readings = np.array(states) ** 3 / 10 + states + rng.uniform(-0.2, 0.2, 200)

    def errors(x):
        return np.concatenate(
            [(x[1:] - 0.9 * x[:-1] - 0.5 * np.sin(x[:-1])) / 0.1, (x**3 / 10 + x - readings) / 0.2]
        )

    problem = region(200, lambda x: [near(error, 0, 1) for error in errors(x)])
    capped = of_region(*problem, within=True)
    assert abs(errors(capped.point)).max() < 1 and capped.cost < abs(errors(np.array(states))).sum()
    squared = of_region(*problem, within=False, psi=np.square)
    assert squared.point == pytest.approx(least_squares(errors, states, ftol=1e-14, xtol=1e-14).x, abs=1e-6)


def test_a_chain_whose_readings_do_not_tell_its_sign():
    rng, states = np.random.default_rng(0), [1.0]
    for _ in range(29):
        states.append(0.5 * states[-1] + 25 * states[-1] / (1 + states[-1] ** 2) + rng.uniform(-0.5, 0.5))
    readings = np.square(states) / 20 + rng.uniform(-0.5, 0.5, 30)

    def errors(x):
        return np.concatenate([x[1:] - 0.5 * x[:-1] - 25 * x[:-1] / (1 + x[:-1] ** 2), x**2 / 20 - readings])

    found = of_region(*region(30, lambda x: [near(error, 0, 0.5) for error in errors(x)]), within=True)
    assert abs(errors(found.point)).max() < 0.5

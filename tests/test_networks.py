import functools
import itertools
import math
import pickle

import numpy as np
import pytest
from scipy.optimize import linprog

import uvar as uv

PLANE = uv.Box([-np.inf] * 2, np.inf)


def network(**nodes):
    net = uv.Network()
    for name, value in nodes.items():
        net.add(name, value)
    return net


def assert_bounds(found, lo, hi, tolerance=1e-9):
    box = found.bounds()
    assert np.all(box.lo <= lo) and np.all(box.hi >= hi)
    np.testing.assert_allclose([box.lo, box.hi], [lo, hi], atol=tolerance, rtol=0)


def diamond(x):
    return uv.Box(abs(x - 2.5), 5 - abs(x - 2.5))


def test_the_diamond_and_the_laws():
    prior = uv.Box(0, 5)
    both = uv.joint(prior, diamond)
    assert_bounds(both.project([1]), [0], [5])
    assert both.volume() == pytest.approx((12.5, 12.5))
    back = uv.reverse(prior, diamond)
    for posterior in (back(1), uv.conditional(both, 1)(1), prior & uv.information(diamond, 1)):
        assert_bounds(posterior, 1.5, 3.5)
    again = uv.joint(both.project(1), back)
    for x, y in np.random.default_rng(0).uniform(0, 5, (20, 2)):
        assert again.contains([y, x]) == both.contains([x, y]) == (abs(x - 2.5) + abs(y - 2.5) <= 2.5)


def squares(readings, half=1):
    net = network(x=PLANE)
    for k in range(len(readings)):
        net.add(f"y{k}", lambda x: x + uv.Box(-half, half))
    return net, {f"y{k}": reading for k, reading in enumerate(readings)}


def test_the_squares():
    posterior = uv.infer(*squares([(0, 0), (0.2, 0.1), (1.7, 1.2)]))
    assert_bounds(posterior.set("x"), [0.7, 0.2], [1, 1])
    assert repr(posterior.set("x")) == "Convex(exact, within [0.69999, 1] x [0.19999, 1])"
    printed, capped = posterior.point_estimate(within=False), posterior.point_estimate()
    assert printed["x"] == pytest.approx([0.2, 0.1], abs=1e-7)
    assert [*printed.scales.values()] == pytest.approx([0, 0.2, 0, 1.5], abs=1e-7)
    assert capped["x"][0] == pytest.approx(0.7) and 0.2 <= capped["x"][1] <= 0.6
    assert (capped.cost, capped.optimum) == (pytest.approx(2.2), "global")
    assert posterior.set("x").contains(capped["x"]) and not posterior.set("x").contains(printed["x"])


def test_contradictory_squares():
    net, evidence = squares([(0, 0), (0.5, 0), (2.2, 0), (0, 0.3)])
    posterior = uv.infer(net, evidence)
    assert posterior.set("x").is_empty() and posterior.conflict().minimal
    assert posterior.conflict() in [("y0", "y2"), ("y2", "y3")]
    with pytest.raises(uv.InputError, match=r"y2.*within=False"):
        posterior.point_estimate()
    assert posterior.point_estimate(within=False).scales["y2"] > 1
    relaxed = uv.infer(net, evidence, outliers=1)
    assert relaxed.conflict() is None and relaxed.wrong() == ["y2"]
    assert_bounds(relaxed.set("x"), [-0.5, -0.7], [1, 1])
    assert relaxed.point_estimate().dropped == ("y2",)
    assert uv.infer(net, evidence, outliers={("y0", "y1"): 1}).set("x").is_empty()


@pytest.mark.parametrize("seed", range(8))
def test_outliers_equal_every_choice_of_wrong_readings(seed):
    rng = np.random.default_rng(seed)
    readings = rng.uniform(-1.6, 1.6, (6, 2))
    posterior = uv.infer(*squares(readings), outliers=2)
    choices = [
        kept for kept in itertools.combinations(range(6), 4) if np.ptp(readings[[*kept]], axis=0).max() <= 2
    ]
    assert posterior.set("x").is_empty() == (not choices)
    if choices:
        assert posterior.wrong() == [f"y{k}" for k in range(6) if not any(k in kept for kept in choices)]
    found = posterior.set("x")
    for point in rng.uniform(-1.5, 1.5, (15, 2)):
        assert found.contains(point) == (np.sum(np.abs(readings - point).max(axis=1) > 1) <= 2)


@pytest.mark.parametrize("wild", [(0, 39), (1, 20), (18, 19)])
def test_wrong_readings_among_many_are_those_that_no_possible_point_fits(wild):
    readings = np.random.default_rng(wild).uniform(-0.9, 0.9, (40, 2))
    readings[[*wild], 0] = 7, 1.5  # the second is wrong only if the budget cannot drop all that it meets
    lows = (readings - 1).T
    fits = [np.all(np.abs(readings - corner) <= 1 + 1e-12, axis=1) for corner in itertools.product(*lows)]
    kept = np.any([fit for fit in fits if fit.sum() >= 37], axis=0)
    assert uv.infer(*squares(readings), outliers=3).wrong() == [f"y{k}" for k in np.flatnonzero(~kept)]


def test_a_dense_prior_keeps_its_exact_bounds():
    root = np.random.default_rng(0).integers(-3, 4, (15, 15))
    shape, centre = root @ root.T + np.eye(15), np.arange(15)
    found = uv.infer(network(x=uv.Ellipsoid(centre, shape), y=lambda x: x[::-1] + uv.Box(-1, 1))).set("y")
    reach = uv.Ellipsoid(centre, shape).bounds()
    assert_bounds(found, reach.lo[::-1] - 1, reach.hi[::-1] + 1, 1e-6)


def test_a_line_with_wrong_points_needs_no_prior():
    rng, net, evidence = np.random.default_rng(0), network(p=PLANE), {}
    for k, t in enumerate(np.linspace(1, 9, 50)):
        net.add(f"y{k}", lambda p, t=t: p[0] + p[1] * t + uv.Box(-0.1, 0.1))
        evidence[f"y{k}"] = 2 - 3 * t + rng.uniform(-0.1, 0.1) + 5 * (k in (7, 30))
    net.add("square", lambda p: p[1] * p[1])
    posterior = uv.infer(net, evidence, outliers=3)
    box = posterior.set("p", "square").bounds()
    assert box.contains([2, -3, 9]) and np.all(box.hi - box.lo < 0.3)
    assert posterior.wrong() == ["y7", "y30"]
    assert {"y7", "y30"} <= {*uv.infer(net, evidence, outliers=1).conflict()}


@pytest.mark.parametrize("seed", range(4))
def test_a_spent_budget_keeps_every_corner_with_no_prior(seed):
    # Too many choices to enumerate, and each wrong reading spoils a different group of the rest.
    readings = np.random.default_rng(seed).uniform(-0.9, 0.9, (30, 2))
    readings[seed : seed + 3] += 50
    right = np.delete(readings, range(seed, seed + 3), axis=0)
    found = uv.infer(*squares(readings), outliers=3).set("x")
    assert_bounds(found, right.max(axis=0) - 1, right.min(axis=0) + 1, 1e-5)


def test_a_wrong_reading_in_the_middle_of_a_chain_leaves_its_node_in_place():
    net = network(a=uv.Box(0, 1), b=lambda a: a + uv.Box(-1, 1), c=lambda b: b + uv.Box(-1, 1))
    posterior = uv.infer(net, {"b": 9, "c": 2.5}, outliers=1)
    assert posterior.wrong() == ["b"]
    assert_bounds(posterior.set("a"), 0.5, 1)
    assert_bounds(posterior.set("b"), 1.5, 2)


@pytest.mark.parametrize("seed", range(6))
def test_linear_networks_equal_a_linear_program_however_they_are_written(seed):
    rng = np.random.default_rng(seed)
    A, B, C = rng.normal(size=(3, 2, 2))
    c, w = rng.normal(size=2), np.array([0.3, 0.6])
    spellings = [
        (
            lambda a: uv.Box(A @ a + (c - w), A @ a + (c + w)),
            lambda a, b: B @ a + C @ b + uv.Box([-1, -1], (1, 1)),
        ),
        (lambda a: A @ a + c + uv.Box(-w, w), lambda a, b: B @ a + C @ b + uv.Box(-1, 1)),
        (lambda a: uv.Box(-w, w) + (c + A @ a), lambda b, a: uv.Box(-1, 1) + C @ b + B @ a),
        (
            lambda a: 2 * (A @ a / 2) + c - uv.Box(-w, w),
            lambda a, b: uv.Box(B @ a + C @ b - 1, B @ a + C @ b + 1),
        ),
        (
            lambda a: uv.Zonotope(A @ a + c, np.diag(w)),
            lambda a, b: B @ a + C @ b + uv.Box(0, 1) + uv.Box(-1, 0),
        ),
    ]
    y = B @ [0.2, 0.1] + C @ (A @ [0.2, 0.1] + c)
    rows = np.block([[-A, np.eye(2)], [B, C]])
    limits = np.concatenate([c + w, y + 1, w - c, 1 - y])
    solve = functools.partial(
        linprog, A_ub=np.vstack([rows, -rows]), b_ub=limits, bounds=[(-2, 2)] * 2 + [(None, None)] * 2
    )
    lo, hi = ([sign * solve(sign * e).fun for e in np.eye(4)] for sign in (1, -1))
    for b, reading in spellings:
        found = uv.infer(network(a=uv.Box([-2, -2], 2), b=b, y=reading), {"y": y}).set("a", "b")
        assert found.kind == "exact"
        np.testing.assert_allclose([found.bounds().lo, found.bounds().hi], [lo, hi], atol=1e-7)


def test_differences_and_multiples_of_parents():
    net = network(a=uv.Box([0, 1], [1, 2]), b=uv.Box([0, 0], [4, 8]), c=lambda a, b: 3 * a - b + uv.Box(0, 1))
    net.add("d", lambda a: uv.Box(a[1] - 1, a[1] + 2) * 2)
    assert_bounds(uv.infer(net).set("c", "d"), [-4, -5, 0], [4, 7, 8])
    assert uv.infer(network(a=uv.Box(0, 1), b=lambda a: uv.Box(a + 1, a - 1))).set("a").is_empty()


def test_a_function_runs_once_and_its_constants_are_copied():
    calls, M = [], np.eye(2)

    def twist(x):
        calls.append(1)
        first = M @ x
        M[0, 0] = 5
        view = x[:1]
        x[0] = 100
        return first * 2 + view

    net = network(x=uv.Box([0, 0], [1, 2]), y=twist)
    assert len(calls) == 1
    assert_bounds(uv.infer(pickle.loads(pickle.dumps(net))).set("y"), [100, 100], [102, 104])


def test_one_noise_is_one_value():
    def twice(x):
        noisy = x + uv.Box(-1, 1)
        return np.stack([noisy, noisy + 1])

    found = uv.infer(network(x=uv.Box(0, 0), y=twice, z=lambda x: x + uv.Box(-1, 1) + np.zeros(2)))
    assert not found.set("y").contains([1, 0]) and found.set("z").contains([1, -1])


def test_two_ranges_leave_two_islands():
    net = network(
        x=uv.Box([-10, -10], [10, 10]),
        a=lambda x: np.hypot(x[0] - 3, x[1]) + uv.Box(-0.1, 0.1),
        b=lambda x: np.hypot(x[0] + 3, x[1]) + uv.Box(-0.1, 0.1),
    )
    posterior = uv.infer(net, {"a": 5.0, "b": 5.0})
    islands = posterior.set("x").components()
    assert sorted((i.contains([0, 4]), i.contains([0, -4])) for i in islands) == [
        (False, True),
        (True, False),
    ]
    assert np.abs(posterior.point_estimate()["x"]) == pytest.approx([0, 4], abs=1e-6)
    assert posterior.point_estimate(start={"x": [1, -3]})["x"] == pytest.approx([0, -4], abs=1e-6)
    conflict = uv.infer(net, {"a": 1.0, "b": 2.0}).conflict()
    assert conflict == ("a", "b") and conflict.minimal


def test_a_wrong_range_is_named_and_left_out_of_the_estimate():
    net, evidence = network(x=uv.Box([-10, -10], [10, 10])), {}
    for k, beacon in enumerate([(-5, -4), (6, -3), (1, 7), (-6, 5), (8, 6)]):
        net.add(f"r{k}", lambda x, b=beacon: np.linalg.norm(x - b) + uv.Box(-0.5, 0.5))
        evidence[f"r{k}"] = math.dist(beacon, (1, 2)) + 4 * (k == 2)
    posterior = uv.infer(net, evidence, outliers=1)
    found = posterior.point_estimate()
    assert posterior.wrong() == ["r2"] and found.dropped == ("r2",) and posterior.set("x").contains([1, 2])
    assert found["x"] == pytest.approx([1, 2], abs=1e-6) and found["r2"] == pytest.approx(5, abs=1e-6)


def test_an_unread_leaf_counts_if_its_map_can_be_empty():
    net = network(a=uv.Box(0, 2), b=uv.Box(1, 3), c=lambda a, b: np.sqrt(a - b))
    assert not net.is_definite()
    assert_bounds(uv.infer(net).set("a"), 1, 2, 1e-5)
    assert_bounds(uv.infer(network(x=uv.Box(-1, 1), y=lambda x: uv.Box(0, x))).set("x"), 0, 1)


def test_a_set_in_a_branch_that_is_not_taken_may_be_empty():
    net = network(
        x=uv.Box(-1, 1),
        y=lambda x: np.where(x > 0, uv.Box(0, x), uv.Box(x, 0)),
        z=lambda x: uv.Box(0, x) | uv.Box(x, 0),
    )
    for name in "yz":
        found = uv.infer(net).set("x", name)
        assert found.contains([-0.5, -0.2]) and found.contains([0.5, 0.2]) and not found.contains([0.5, -0.2])


def test_unions_and_intersections_inside_a_function():
    net = network(
        x=uv.Box(0, 10),
        echo=lambda x: (x + uv.Box(-0.5, 0.5)) | (2 * x + uv.Box(-0.5, 0.5)),
        clipped=lambda x: (x + uv.Box(-1, 1)) & uv.Box(2, 5),
    )
    parts = uv.infer(net, {"echo": 5}).set("x").components()
    assert sorted([part.bounds().lo, part.bounds().hi] for part in parts) == [
        pytest.approx([2.25, 2.75]),
        pytest.approx([4.5, 5.5]),
    ]
    assert_bounds(uv.infer(net).set("x"), 1, 6)


@pytest.mark.parametrize(
    "bearing",
    [
        lambda heading: uv.angle(heading + uv.Box(-0.25, 0.25)),
        lambda heading: (heading + uv.Box(-0.25, 0.25) + np.pi) % (2 * np.pi) - np.pi,
    ],
)
def test_angles_wrap(bearing):
    found = uv.infer(network(heading=uv.angle(), y=bearing), {"y": 3.0}).set("heading")
    assert [found.contains(h) for h in (3.1, -3.1, -3.0, 2.7)] == [True, True, False, False]
    assert found.volume() == pytest.approx((0.5, 0.5), abs=1e-3)


def test_ellipsoids_are_exact_and_scale_by_their_quadratic_form():
    net = network(x=uv.Ellipsoid([0, 0], np.eye(2), 4), y=lambda x: uv.Ellipsoid(x, np.eye(2)))
    posterior = uv.infer(net, {"y": [2, 0]})
    assert posterior.set("x").kind == "exact"
    assert_bounds(posterior.set("x"), [1, -(15**0.5) / 4], [2, 15**0.5 / 4], 1e-6)
    found = posterior.point_estimate()
    assert found["x"] == pytest.approx([1.6, 0], abs=1e-6) and found.optimum == "global"


def stuck_sensors(count, sticky):
    net = network(x=uv.Box(0, 10))
    for k in range(count):
        if sticky and k:
            net.add(
                f"m{k}", lambda m: {"ok", "stuck"} if m != "stuck" else {"stuck", "ok"}, parents=[f"m{k - 1}"]
            )
        else:
            net.add(f"m{k}", uv.Finite(["ok", "stuck"]))
        net.add(
            f"y{k}",
            lambda x, m: uv.Box(0, 0.5) if m == "stuck" else x + uv.Box(-1, 1),
            parents=["x", f"m{k}"],
        )
    return net


@pytest.mark.parametrize(("count", "sticky"), [(3, False), (3, True), (12, False), (12, True)])
def test_modes_switch_readings(count, sticky):
    evidence = {f"y{k}": 0.25 if k == 1 else 5 + k / 16 for k in range(count)}
    posterior = uv.infer(stuck_sensors(count, sticky), evidence)
    assert_bounds(posterior.set("x"), 4 + (count - 1) / 16, 6, 1e-5)
    assert (list(posterior.set("m0")), list(posterior.set("m1"))) == (["ok"], ["stuck"])
    estimate = posterior.point_estimate()
    assert estimate["m1"] == "stuck" and posterior.set("x").contains(estimate["x"])


def test_a_joint_of_a_mode_and_a_number():
    posterior = uv.infer(stuck_sensors(1, False), {"y0": 0.25})
    found = posterior.set("x", "m0")
    assert [found.contains(p) for p in [(7, "stuck"), (7, "ok"), (1, "ok")]] == [True, False, True]


def test_a_finite_node_with_a_continuous_parent():
    net = network(
        heat=uv.Box(0, 100),
        alarm=lambda heat: np.where(heat + uv.Box(-2, 2) > 80, "on", "off"),
        fan=lambda alarm: uv.Box(900, 1000) if alarm == "on" else 0,
    )
    assert_bounds(uv.infer(net, {"fan": 950}).set("heat"), 78, 100, 1e-3)
    assert set(uv.infer(net, {"heat": 81}).set("alarm")) == {"on", "off"}
    assert set(uv.infer(net, {"heat": 83}).set("alarm")) == {"on"}


def test_a_joint_root_ties_its_names():
    net = uv.Network()
    net.add({"p": 2, "q": ()}, uv.Polytope(np.vstack([np.ones(3), -np.eye(3)]), [1, 0, 0, 0]))
    assert_bounds(uv.infer(net, {"q": 0.25}).set("p"), [0, 0], [0.75, 0.75])


def test_partial_readings():
    net, _ = squares([None, None])
    assert_bounds(uv.infer(net, {"y0": [1, np.nan], "y1": uv.Box([-9, 0], [9, 1])}).set("x"), [0, -1], [2, 2])
    assert uv.infer(net, {"y0": np.float32([0.1, 0.1])}).set("x").contains([-0.9, 1.1])


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_no_hidden_scale(scale):
    offset = 5400123.41 * scale
    net, evidence = squares(np.array([(0, 0), (0.2, 0.1), (1.7, 1.2)]) * scale + offset, scale)
    posterior = uv.infer(net, evidence)
    box = posterior.set("x").bounds()
    np.testing.assert_allclose((np.array([box.lo, box.hi]) - offset) / scale, [[0.7, 0.2], [1, 1]], atol=1e-7)
    assert posterior.point_estimate().cost == pytest.approx(2.2, abs=1e-6)


def test_decimals_are_not_a_contradiction():
    net = network(x=uv.Box(0.1, 0.1), y=uv.Box(0.2, 0.2), z=lambda x, y: x + y)
    assert uv.infer(net, {"z": 0.3}).conflict() is None
    assert uv.infer(net, {"z": 0.3000001}).conflict() == ("z",)


def test_a_long_nonlinear_chain_holds_its_truth():
    rng, net, truth, evidence = np.random.default_rng(0), network(x0=uv.Box(-3, 3)), [0.5], {}
    for k in range(1, 200):
        net.add(f"x{k}", lambda x: 0.8 * x + np.sin(x) + uv.Box(-0.05, 0.05), parents=[f"x{k - 1}"])
        truth.append(0.8 * truth[-1] + math.sin(truth[-1]) + rng.uniform(-0.05, 0.05))
        if k % 10 == 0:
            net.add(f"y{k}", lambda x: x**3 + uv.Box(-0.5, 0.5), parents=[f"x{k}"])
            evidence[f"y{k}"] = truth[-1] ** 3 + rng.uniform(-0.5, 0.5)
    box = uv.infer(net, evidence).set("x105").bounds()
    assert box.lo <= truth[105] <= box.hi and box.hi - box.lo < 0.13


@pytest.mark.parametrize("bend", [0, 0.3])
def test_a_chains_marginals_equal_their_own_queries(bend):
    net, evidence = network(x0=uv.Box([-3, -3], [3, 3])), {}
    for k in range(1, 40):
        net.add(f"x{k}", lambda x: x + bend * np.sin(x) + uv.Box(-0.3, 0.3), parents=[f"x{k - 1}"])
        if k % 5 == 0:
            net.add(f"y{k}", lambda x: x + uv.Box(-0.5, 0.5), parents=[f"x{k}"])
            evidence[f"y{k}"] = [k / 100, -k / 50]
    posterior = uv.infer(net, evidence)
    marginals = pickle.loads(pickle.dumps(posterior.marginals()))
    for name in ("x33", "x2", "x17", "x39"):
        alone = uv.infer(net, evidence).set(name).bounds()
        for found in (marginals[name], posterior.set(name)):
            box = found.bounds()
            np.testing.assert_allclose([box.lo, box.hi], [alone.lo, alone.hi], atol=1e-3)
            assert not found.contains(alone.hi + 0.1)
    volume = uv.infer(net, evidence).set("x17").volume()
    assert marginals["x17"].volume() == pytest.approx(volume, rel=0.05)
    assert all(found.is_empty() for found in uv.infer(net, evidence | {"y10": [50, 0]}).marginals().values())


def test_the_marginals_under_a_switch_equal_their_own_queries():
    net, evidence = network(mode=uv.Finite([0, 1, 9]), x0=uv.Box(-3, 3)), {}
    for k in range(1, 30):
        net.add(f"x{k}", lambda x: x + uv.Box(-0.1, 0.1), parents=[f"x{k - 1}"])
        net.add(f"y{k}", lambda x, mode: x + 2 * mode + uv.Box(-0.5, 0.5), parents=[f"x{k}", "mode"])
        evidence[f"y{k}"] = np.sin(k) / 3
    marginals = pickle.loads(pickle.dumps(uv.infer(net, evidence).marginals()))
    assert {*marginals["mode"]} == {0, 1}
    for name in ("x0", "x17", "x29"):
        alone = uv.infer(net, evidence).set(name).bounds()
        assert_bounds(marginals[name], alone.lo + 1e-9, alone.hi - 1e-9, 1e-6)
        assert marginals[name].contains(-1) is False and len(marginals[name].components()) == 2


def test_later_nodes_do_not_change_a_posterior():
    net = network(x=uv.Box(-1, 1))
    posterior = uv.infer(net)
    net.add("y", lambda x: uv.Box(0, x))
    assert_bounds(posterior.set("x"), -1, 1)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("x", uv.Box(0, 1), "node 'x'.*already"),
        ("y", lambda z: z, "node 'y'.*no parent 'z'"),
        ("y", lambda x: x + uv.Box([0] * 3, 1), "node 'y'.*line.*shape"),
        ("y", lambda x: math.sin(x[0]), "node 'y'.*line.*math"),
        ("y", lambda m: uv.Finite([] if m == "b" else [1]), "node 'y'.*empty where m = 'b'"),
        ("y", lambda x, m: x if m == "a" else x[0], r"node 'y'.*shape is \(2,\) where m = 'a' but \(\)"),
        ("y", lambda x: uv.angle(x[0]) + uv.Box(0, 1), r"node 'y'.*uv.angle\(a \+ noise\)"),
        ("y", lambda x: None, "node 'y'.*returns nothing"),
        ("y", lambda x: x[0] + uv.Finite(["a"]), "node 'y'.*label"),
        (("p", "q"), uv.Box([0] * 3, 1), "node 'p', 'q'.*2 numbers"),
        (("p", "p"), uv.Box([0] * 2, 1), "repeated"),
        (3, uv.Box(0, 1), "name is a string"),
    ],
)
def test_a_bad_node_is_named_and_leaves_no_trace(name, value, message):
    net = network(x=uv.Box([0, 0], 1), m=uv.Finite(["a", "b"]))
    with pytest.raises(uv.InputError, match=message):
        net.add(name, value)
    assert [*net.nodes] == ["x", "m"]


@pytest.mark.parametrize(
    ("evidence", "outliers", "message"),
    [
        ({"z": 1}, 0, "no node 'z'"),
        ({"x": 1}, 0, "reading of 'x'.*2 numbers"),
        ({"x": ["a", "b"]}, 0, "reading of 'x'.*2 numbers"),
        ({"x": [0, np.inf]}, 0, "reading of 'x'.*infinite"),
        ({"m": "c"}, 0, "reading of 'm'.*'c' is not one of its states"),
        ({"m": "a"}, -1, "how many readings"),
        ({"m": "a"}, {"x": 1}, "'x' is not in the evidence"),
    ],
)
def test_bad_evidence_is_named(evidence, outliers, message):
    with pytest.raises(uv.InputError, match=message):
        uv.infer(network(x=uv.Box([0, 0], 1), m=uv.Finite(["a", "b"])), evidence, outliers=outliers)


def test_a_joint_root_of_labels_and_numbers():
    net = uv.Network()
    net.add(
        {"p": 2, "mode": ()}, uv.Mixed({"near": uv.Box([0, 0], [1, 1]), "far": uv.Box([5, 5], [6, 6])}, [2])
    )
    net.add("y", lambda p: p[0] + uv.Box(-1, 1))
    posterior = uv.infer(net, {"y": 4.5})
    assert list(posterior.set("mode")) == ["far"] and posterior.point_estimate()["mode"] == "far"
    assert np.allclose(posterior.set("p").bounds().hi, [5.5, 6])
    assert {*uv.infer(net, {"y": 4.5, "mode": "near"}).conflict()} == {"y", "mode"}
    assert uv.independent(net, "p", "mode").holds is False
    with pytest.raises(uv.InputError, match=r"node 'both'.*names of their own"):
        net.add("both", uv.Mixed({"near": uv.Box(0, 1)}))


def test_an_angle_keeps_to_one_turn_where_its_reading_says_nothing():
    net = uv.Network()
    net.add("t", uv.Box(0, 1))
    net.add("u", lambda t: [t + uv.Box(-0.5, 0.5), uv.angle(t + uv.Box(-0.5, 0.5))])
    for posterior in (uv.infer(net, {"u": [0.5, None]}), uv.infer(net, {"u": [0.5, 3]}, outliers=1)):
        box = posterior.set("u").bounds()
        assert np.allclose([box.lo[1], box.hi[1]], [-0.5, 1.5], atol=0.01)
    assert uv.infer(net, {"u": [0.5, 7]}, outliers=1).wrong() == []


def test_natural_spellings():
    net = uv.Network()
    net.add("k", {1, 2})
    net.add({"x": np.int64(1)}, uv.Box([-9], [9]))
    net.add(("side", "twice"), lambda k: ("left" if k == 1 else "right", 2 * k))
    net.add("sign", lambda x: np.sign(x[0]))
    assert [*map(repr, sorted(net.states["sign"]))] == ["-1", "0", "1"]
    posterior = uv.infer(net, {"k": np.nan, "x": {-1.0, 3.0}, "twice": 4})
    assert {*posterior.set(["side", "sign"])} == {("right", -1), ("right", 1)}
    assert net.d_separated("k", "x", given=None) and uv.independent(net, "k", "x", given=None)


@pytest.mark.parametrize(
    ("value", "parents"),
    [(lambda x: [], None), (lambda x: [x, x[0]], None), (np.nan, None), (abs, 3), (max, [["x"], "x"])],
)
def test_a_malformed_node_is_named(value, parents):
    net = uv.Network()
    net.add("x", uv.Box([0, 0], [1, 1]))
    with pytest.raises(uv.InputError, match="node 'w'"):
        net.add("w", value, parents)


def test_an_outer_finite_prior_gives_an_outer_posterior():
    net = uv.Network()
    net.add("k", uv.Finite._made([((1,), None), ((2,), None)], (), False))
    values = uv.infer(net).set("k")
    assert list(values) == [1, 2] and values.kind == "outer"


def test_a_mode_whose_search_failed_leaves_the_optimum_local(monkeypatch):
    net = uv.Network()
    net.add("x", uv.Box(0, 4))
    net.add("mode", {"curved", "plain"})
    net.add("y", lambda x, mode: (x * x if mode == "curved" else x) + uv.Box(-1, 1))
    monkeypatch.setattr("uvar.inference.estimates.of_region", lambda *_, **__: None)
    assert uv.infer(net, {"y": 4}).point_estimate().optimum == "local"


def test_unread_nodes_sit_at_their_centres():
    net = uv.Network()
    net.add("x", uv.Box([1, 2], [3, 6]))
    net.add("a", lambda x: [np.log(x[0]) + uv.Box(0, 1), x[0] * x[1]])
    net.add("b", lambda a: np.array([[1, 2]]) @ a + 1 + uv.Box(0, 2))
    estimate = uv.infer(net).point_estimate()
    assert np.allclose(estimate["a"], [np.log(2) + 0.5, 8]) and np.allclose(estimate["b"], [np.log(2) + 18.5])
    assert estimate.cost < 1e-9 and estimate.optimum == "global"

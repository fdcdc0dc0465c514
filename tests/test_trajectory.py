"""The point estimate of a whole trajectory follows the model, at the cost that a plain program finds."""

import numpy as np
import pytest
from random_systems import _exactly, random_case
from scipy import optimize, sparse

import uvar as uv


def cart(**more):
    return uv.System(
        {"x": {"within": [-0.75, 0.75], "always": [-5, 0.75]}},
        {"x": "x + dt * (v + w)"},
        {"s": {"y": "gain * x + e"}},
        inputs=["drive"],
        noise={"w": uv.Box(-0.25, 0.25), "e": uv.Box(-0.5, 0.5)},
        outputs={"twice": "2 * x"},
        **more,
    )


@pytest.mark.parametrize("steps", [8, 700])
def test_a_time_varying_linear_model_has_the_least_cost(steps):
    rng = np.random.default_rng(0)
    dt, x = rng.integers(1, 9, steps - 1) / 16, 0.75 * np.cos(np.arange(steps) / 3)
    v, gain = np.diff(x) / dt + rng.uniform(-0.2, 0.2, steps - 1), rng.uniform(1, 2, steps)
    time, y = np.append(0, np.cumsum(dt)), gain * x + rng.uniform(-0.4, 0.4, steps)
    log = {"drive": {"time": time, "v": [*v, 0]}, "s": {"time": time, "y": y, "gain": gain}}
    found = uv.trajectory(cart(), log)

    eye = sparse.eye(steps).tocsr()
    rows = sparse.vstack(
        [eye[:1] / 0.75, sparse.diags(4 / dt) @ (eye[1:] - eye[:-1]), sparse.diags(2 * gain)]
    )
    centres, scales = np.concatenate([[0], 4 * v, 2 * y]), sparse.eye(2 * steps)
    best = optimize.linprog(
        np.repeat([0, 1], [steps, 2 * steps]),
        sparse.bmat([[rows, -scales], [-rows, -scales]]),
        np.concatenate([centres, -centres]),
        bounds=[(-5, 0.75)] * steps + [(0, 1)] * 2 * steps,
    )
    needed = np.abs(rows @ found.estimate[:, 0] - centres)
    assert found.optimum == "global"
    assert needed.max() < 1 + 1e-6
    assert found.estimate[:, 0].max() < 0.75 + 1e-6
    assert np.allclose([found.cost, needed.sum()], best.fun, rtol=1e-5)
    assert np.array_equal(found.estimate[:, 1], 2 * found.estimate[:, 0])
    assert np.array_equal(found.time, time)


def test_it_is_the_estimate_of_the_unrolled_network():
    a = np.array([[1, 0.5], [0, 1]])
    system = uv.System(
        uv.Box([-2, -2], [2, 2]), lambda x: a @ x + uv.Box(-0.1, 0.1), {"y": lambda x: x + uv.Box(-0.3, 0.3)}
    )
    y = np.array([[0, 1], [0.7, 0.8], [np.nan, np.nan], [1.4, 1.1]])
    network = uv.infer(system.unroll(4), {f"y_{k}": row for k, row in enumerate(y)})
    assert np.isclose(uv.trajectory(system, {"y": y}).cost, network.point_estimate().cost)


def test_an_input_with_no_value_is_not_guessed():
    log = {
        "drive": {"time": [0, 1], "v": [np.nan, 0]},
        "s": {"time": [0, 1], "y": [0, -200], "gain": [100, 100]},
    }
    found = uv.trajectory(cart(files={"drive": {"unknown": {"v": [-3, 3]}}}), log)
    assert np.allclose(found.estimate[:, 0], [0, -2], atol=0.01)


def wheel():
    return uv.System(
        {"theta": uv.angle(), "speed": uv.Box(0, 1)},
        {"theta": "theta + speed + w"},
        {"s": {"c": "cos(theta) + e", "s": "sin(theta) + e"}},
        noise={"w": uv.Box(-0.02, 0.02), "e": {"within": [-0.1, 0.1], "shared": False}},
    )


def wheel_log(steps):
    theta, e = 2.5 + 0.4 * np.arange(steps), np.random.default_rng(0).uniform(-0.09, 0.09, (2, steps))
    return {"c": np.cos(theta) + e[0], "s": np.sin(theta) + e[1]}


def test_a_nonlinear_trajectory_keeps_to_every_bound():
    log = wheel_log(12)
    log["c"][3] = np.nan
    theta, speed = uv.trajectory(wheel(), {"s": log}).estimate.T
    assert np.ptp(speed) < 1e-6
    assert np.all(np.abs(np.diff(np.unwrap(theta)) - speed[0]) < 0.02 + 1e-6)
    assert np.nanmax(np.abs([np.cos(theta) - log["c"], np.sin(theta) - log["s"]])) < 0.1 + 1e-6


def test_contradictory_readings_need_the_bounds_to_grow():
    log = wheel_log(8)
    log["c"][4] += 3
    with pytest.raises(uv.InputError, match="within=False"):
        uv.trajectory(wheel(), {"s": log})
    assert np.allclose(uv.trajectory(wheel(), {"s": log}, within=False).estimate[:, 1], 0.4, atol=0.05)


def least_scale(case, formulas, known, seen):
    """How far the noises must reach for formulas to give some values, but for rounding."""
    bounds = {name: noise.within for name, noise in case.system.noises.items()}
    middle = {name: (lo + hi) / 2 for name, (lo, hi) in bounds.items()}
    rows, gaps = [], []
    for (formula, is_angle), value in zip(formulas, seen, strict=True):
        centre = _exactly(formula, known | middle)
        moves = [_exactly(formula, known | middle | {n: hi}) - centre for n, (_, hi) in bounds.items()]
        nudged = [_exactly(formula, known | middle | {n: x * (1 + 1e-13)}) - centre for n, x in known.items()]
        row = np.array([value - centre, *moves], float)
        row = (row + np.pi) % (2 * np.pi) - np.pi if is_angle else row
        blur = 1e-8 * max(np.abs(row).max(), abs(float(centre)) * 1e-4, 1e-5) + float(sum(map(abs, nudged)))
        size = max(np.abs(row[1:]).max(), blur)
        rows += [[*row[1:] / size, 0], [*-row[1:] / size, 0]]
        gaps += [(row[0] + blur) / size, (blur - row[0]) / size]
    box = np.column_stack([np.vstack([np.eye(len(bounds)), -np.eye(len(bounds))]), -np.ones(2 * len(bounds))])
    found = optimize.linprog(
        np.eye(len(bounds) + 1)[-1], [*rows, *box], [*gaps, *0 * box[:, 0]], bounds=(None, None)
    )
    return found.fun if found.success else np.inf


def scales_of(case, path):
    (motion, readings), drive, rows = case.formulas, case.log["drive"], case.log["s"]
    states = [dict(zip(path.names, row, strict=True)) for row in path.estimate]
    formulas = [(motion.get(x, x), state.angle) for x, state in case.system.states.items()]
    for k, dt in enumerate(np.diff(path.time)):
        yield least_scale(
            case, formulas, states[k] | {"dt": dt, "u": drive["u"][k]}, path.estimate[k + 1, :-1]
        )
    for j, k in enumerate(np.searchsorted(path.time, rows["time"])):
        read = [y for y in readings if not np.isnan(rows[y][j])]
        formulas = [(readings[y]["is"], "angle" in readings[y]) for y in read]
        yield least_scale(case, formulas, states[k] | {"p": rows["p"][j]}, [rows[y][j] for y in read])


@pytest.mark.parametrize(
    ("linear", "seed"),
    [
        *((True, k) for k in (*range(12), 85, 131, 232, 240)),
        *((False, k) for k in (0, 1, 4, 5, 6, 40, 58, 85)),
    ],
)
def test_noise_at_its_bounds_leaves_a_trajectory(linear, seed):
    case = random_case(seed, 12, linear)
    path = uv.trajectory(case.system, case.log)
    scales = [*scales_of(case, path)]
    assert max(scales) < 1 + 1e-6
    assert -1e-3 < path.cost - sum(scales) < 1 + 1e-2  # the rest is the start's
    assert path.optimum == "global" or not linear


@pytest.mark.parametrize("steps", [3, 2000])
@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (2.0**-30, 0), (2.0**30, 0), (1 / 64, 5400123.41)])
def test_a_linear_model_that_one_point_fits(steps, unit, offset):
    system = uv.System(
        {"x": {}, "v": {}},
        {"x": "x + v", "v": "v + w"},
        {"s": {"y": "x + e"}},
        noise={"w": uv.Box(-unit / 8, unit / 8), "e": uv.Box(-unit, unit)},
    )
    x = offset + unit * np.cumsum(np.cumsum(np.random.default_rng(0).choice([-1, 1], steps))) / 8
    path = uv.trajectory(
        system, {"s": {"time": np.arange(2 * steps) // 2, "y": (x[:, None] + [-unit, unit]).ravel()}}
    )
    assert np.abs(path.estimate[:, 0] - x).max() < 1e-5 * unit
    assert path.optimum == "global"


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_exact_readings_must_be_met(unit):
    system = uv.System({"x": {}, "v": {}}, {"x": "x + v"}, {"s": {"y": "x"}})
    path = uv.trajectory(system, {"s": {"y": unit * np.array([1, 2, 3])}})
    assert np.allclose(path.estimate / unit, [[1, 1], [2, 1], [3, 1]])
    with pytest.raises(uv.InputError, match="no trajectory"):
        uv.trajectory(system, {"s": {"y": unit * np.array([1, 2, 3.001])}}, within=False)


def test_it_keeps_to_a_map():
    room = uv.Polygon([[0, 0], [4, 0], [0, 4]])
    system = uv.System(
        uv.Box([0, 0], [4, 4]), lambda x: x + uv.Box(-1, 1), {"y": lambda x: x + uv.Box(-1, 1)}, always=room
    )
    path = uv.trajectory(system, {"y": np.full((4, 2), 2.5)})
    assert np.allclose(path.estimate, 2, atol=1e-4) and path.estimate.sum(axis=1).max() < 4 + 1e-8


def test_a_robots_log(shared):
    model, log = shared / "models" / "labyrinth.toml", shared / "logs" / "labyrinth"
    path, run = uv.trajectory(model, log), uv.track(model, log, smooth=True, truth=log / "truth.csv")
    odometry, readings, posts = (
        np.genfromtxt(log / f"{name}.csv", delimiter=",", names=True)
        for name in ("odometry", "readings", "landmarks")
    )
    (x, y, theta), dt = path.estimate.T, np.diff(path.time)
    moved = np.diff(x + 1j * y) * np.exp(-1j * theta[:-1]) / dt - odometry["v"][:-1]
    turned = np.diff(np.unwrap(theta)) / dt - odometry["omega"][:-1]
    post = posts[np.searchsorted(posts["landmark"], readings["landmark"])]
    errors = readings["range"] - 1.057 * np.hypot(post["x"] - x, post["y"] - y) - 0.011
    steps = np.abs([moved.real / 0.06, moved.imag / 0.04, turned / 0.25]).max(axis=0)
    scales = np.append(steps, np.abs(errors - 0.225) / 0.675)
    assert scales.max() < 1 + 1e-6
    assert 0 < path.cost - scales.sum() < 1  # the start's
    assert np.all(((run.lo <= path.estimate) & (path.estimate <= run.hi))[:, :2])
    assert np.sqrt(np.mean((path.estimate - run.truth)[:, :2] ** 2)) < 0.2


def test_what_it_refuses():
    with pytest.raises(uv.InputError, match="outliers"):
        uv.trajectory(cart(outliers={"s": {"at_most": 1}}), {})
    with pytest.raises(uv.InputError, match="needs bounds"):
        uv.trajectory(uv.System(uv.Gaussian(0, 1), None, {"y": lambda x: x + uv.Gaussian(0, 1)}), {"y": [0]})

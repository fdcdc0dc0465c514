"""Budgets of wrong rows in a track, against every choice of wrong rows."""

import itertools

import numpy as np
import pytest
from linear_systems import Linear, rotation
from random_systems import first_escape, random_case
from scipy.linalg import block_diag
from scipy.optimize import linprog

import uvar as uv
from uvar.models.entries import Outliers
from uvar.tracking import tracker
from uvar.tracking.outliers import engine as hypotheses
from uvar.views.summary import summary

both = pytest.mark.parametrize("engine", ["sets", "cells", "box"])
DRIFT = 0.25


@pytest.fixture(params=[None, 3, 1], ids=["roomy", "tight", "starved"])
def is_roomy(request, monkeypatch):
    if request.param:
        monkeypatch.setattr(hypotheses, "MAX_ROOM", request.param)
    return not request.param


def budget(at_most, of=None):
    return {"at_most": at_most} | ({"of": of} if of else {})


def walker(**budgets):
    sensors = {name: lambda x: x + uv.Box(-1, 1) for name in budgets}
    outliers = {name: budget(*own) for name, own in budgets.items() if own}
    return uv.System(uv.Box(-20, 20), lambda x: x + uv.Box(-DRIFT, DRIFT), sensors, outliers=outliers)


def choices(rows, at_most=0, of=None):
    """Every set of wrong rows within a budget."""
    found = [()]
    for row in range(rows):
        found += [(*c, row) for c in found if sum(row - k < (of or rows) for k in c) < at_most]
    return found


def every_walk(log, budgets):
    """The exact bounds at each step while there are any, and the rows that are wrong in all that last."""
    steps = len(log["y"])
    bounds, lasting = np.tile([np.inf, -np.inf], (steps, 1)), []
    for wrong in itertools.product(*(choices(steps, *budgets[name]) for name in log)):
        lo, hi = -20 + DRIFT, 20 - DRIFT
        for k in range(steps):
            lo, hi = lo - DRIFT, hi + DRIFT
            for y in (ys[k] for ys, own in zip(log.values(), wrong, strict=True) if k not in own):
                lo, hi = (lo, hi) if np.isnan(y) else (max(lo, y - 1), min(hi, y + 1))
            if lo > hi:
                break
            bounds[k] = min(bounds[k, 0], lo), max(bounds[k, 1], hi)
        else:
            lasting.append({(name, k) for name, own in zip(log, wrong, strict=True) for k in own})
    return bounds[bounds[:, 0] < np.inf], set.intersection(*lasting) if lasting else None


def spoil(rng, values, *own):
    """Wrong values, some slight and some wild, in one of the largest choices of rows."""
    wrong = [*max(rng.choice(np.array(choices(len(values), *own), dtype=object), 8), key=len)]
    values[wrong] += rng.choice([-9, -2.5, 1.5, 3, 30], len(wrong))
    return values


def random_walk(seed, budgets, steps):
    rng = np.random.default_rng(seed)
    x = np.cumsum(rng.uniform(-DRIFT, DRIFT, steps))
    log = {name: x + rng.uniform(-1, 1, steps) for name in budgets}
    for name, values in log.items():
        values[rng.random(steps) < 0.1] = np.nan
        log[name] = spoil(rng, values, *budgets[name]) if budgets[name] else values
    return log


def named(run):
    return {(outlier.file, outlier.line) for outlier in run.outliers}


@both
@pytest.mark.parametrize(
    ("budgets", "steps"),
    [
        ({"y": (1,)}, 12),
        ({"y": (3,)}, 10),
        ({"y": (1, 3)}, 12),
        ({"y": (2, 5)}, 11),
        ({"y": (1, 4), "z": ()}, 10),
        ({"y": (1, 3), "z": (1,)}, 7),
    ],
    ids=str,
)
def test_a_walk_against_every_choice_of_wrong_rows(engine, budgets, steps, is_roomy):
    system, found, due = walker(**budgets), 0, 0
    is_roomy = is_roomy and engine != "cells"  # which also merge whenever it is cheap
    for seed in range(8):
        log = random_walk(seed, budgets, steps)
        exact, wrong = every_walk(log, budgets)
        run = uv.track(system, log, engine)
        assert not run.conflicts and {*run.status} == {"guaranteed"} and named(run) <= wrong
        assert np.all(run.lo[:, 0] <= exact[:, 0]) and np.all(exact[:, 1] <= run.hi[:, 0])
        assert np.all((run.lo <= run.estimate) & (run.estimate <= run.hi))
        found, due = found + len(run.outliers), due + len(wrong)
        if is_roomy:
            np.testing.assert_allclose(np.hstack([run.lo, run.hi]), exact, atol=1e-9)
    assert found == due > 0 or not is_roomy


A, C = np.array([[0.875, 0.5], [-0.25, 1.0]]), np.array([1.0, 0.5])


def linear_bounds(y, wrong):
    """The last state's exact bounds, by a program over the start and every drift."""
    maps = [np.eye(2, 2 * len(y))]
    for k in range(1, len(y)):
        maps.append(A @ maps[-1] + np.eye(2, 2 * len(y), 2 * k))
    used = [k for k in range(len(y)) if k not in wrong]
    rows = np.array([C @ maps[k] for k in used]).reshape(-1, 2 * len(y))
    limits = [(-5, 5)] * 2 + [(-0.125, 0.125)] * (2 * len(y) - 2)
    sides = np.vstack([rows, -rows]), np.append(y[used], -y[used]) + 0.5
    first = linprog(maps[-1][0], *sides, bounds=limits)
    if first.status:
        return None
    rest = [linprog(goal, *sides, bounds=limits).fun for goal in (maps[-1][1], *-maps[-1])]
    return np.array([first.fun, *rest])  # the least of each state, and then of its negative


def test_a_linear_system_against_every_choice_of_wrong_rows(monkeypatch):
    system = uv.System(
        uv.Box([-5, -5], [5, 5]),
        lambda x: A @ x + uv.Box(-0.125, 0.125),
        {"y": lambda x: C @ x + uv.Box(-0.5, 0.5)},
        outliers={"y": budget(1, 4)},
    )
    y = np.array([C @ np.linalg.matrix_power(A, k) @ [2, 1] + 0.4 * (-1) ** k for k in range(7)])
    y[3] += 6
    exact = []
    for k in range(1, 8):
        each = {wrong: b for wrong in choices(k, 1, 4) if (b := linear_bounds(y[:k], wrong)) is not None}
        exact.append(np.min([*each.values()], axis=0))
    wrong = {("y", k) for k in set.intersection(*map(set, each))}
    run = uv.track(system, {"y": y})
    np.testing.assert_allclose(np.hstack([run.lo, -run.hi]), exact, atol=1e-6)
    assert named(run) == wrong == {("y", 3)}
    for room, engine in itertools.product([1, 2, 3, 32], tracker.ENGINES):
        monkeypatch.setattr(hypotheses, "MAX_ROOM", room)
        run = uv.track(system, {"y": y}, engine)
        assert np.all(np.hstack([run.lo, -run.hi]) <= np.array(exact) + 1e-9) and named(run) <= wrong


@pytest.mark.parametrize("seed", range(3))
def test_trusted_and_doubted_rows_at_one_step_against_every_choice(seed):
    """Each step has a trusted row and two in doubt. With no drift, a choice is a program in the start."""
    rng, steps = np.random.default_rng(seed), 4
    rows = {"u": C, "z": np.array([0, 0.25]), "y": np.array([1, -1])}

    def sensor(c):
        return lambda x: c @ x + uv.Box(-0.5, 0.5)

    sensors = {name: sensor(c) for name, c in rows.items()}
    outliers = {"u": budget(1), "y": budget(1, 3)}
    system = uv.System(uv.Box([-5, -5], [5, 5]), lambda x: A @ x, sensors, outliers=outliers)
    maps = np.array([np.linalg.matrix_power(A, k) for k in range(steps)])
    log = {name: c @ maps @ [2, 1] + rng.uniform(-0.5, 0.5, steps) for name, c in rows.items()}
    log["y"][seed] += 9
    log["u"][1] -= 1
    run = uv.track(system, log)
    for k in range(1, steps + 1):
        found = []
        for u, y in itertools.product(choices(k, 1), choices(k, 1, 3)):
            used = [(n, j) for n in rows for j in range(k) if j not in {"u": u, "y": y}.get(n, ())]
            a, b = np.array([rows[n] @ maps[j] for n, j in used]), np.array([log[n][j] for n, j in used])
            sides, goals = (np.vstack([a, -a]), np.append(b, -b) + 0.5), [*maps[k - 1], *-maps[k - 1]]
            if not linprog(goals[0], *sides, bounds=(-5, 5)).status:
                found.append([linprog(goal, *sides, bounds=(-5, 5)).fun for goal in goals])
        np.testing.assert_allclose([*run.lo[k - 1], *-run.hi[k - 1]], np.min(found, axis=0), atol=1e-6)
    assert ("y", seed) in named(run) and not run.conflicts


@pytest.mark.parametrize("seed", range(6))
def test_long_linear_logs_keep_the_truth(seed):
    rng = np.random.default_rng(seed)
    n = 2 + seed % 3
    a = np.linalg.qr(rng.normal(size=(n, n)))[0] if seed else np.eye(n)
    c = rng.normal(size=(n - 1, n)) if seed else np.array([[1, 0.5], [-0.5, 1]])
    x = [rng.uniform(-5, 5, n)]
    for _ in range(39):
        x.append(a @ x[-1] + rng.choice([-0.0624, 0.0624], n))
    y = np.array(x) @ c.T + rng.choice([-0.4999, 0.4999], (40, len(c)))
    y[np.arange(40) % 9 < 2] += rng.choice([1, -2, 50], (10, 1))
    system = uv.System(
        uv.Box([-5] * n, [5] * n),
        lambda x: a @ x + uv.Box(-0.0625, 0.0625),
        {"y": lambda x: c @ x + uv.Box(-0.5, 0.5)},
        outliers={"y": budget(2, 9)},
    )
    run = uv.track(system, {"y": y}, keep=True)
    assert np.all((run.lo <= x) & (x <= run.hi)) and all(run.sets[k].contains(x[k]) for k in range(40))
    assert all(outlier.line % 9 < 2 for outlier in run.outliers) and not run.conflicts
    assert np.median(run.hi - run.lo) < 10


@pytest.mark.parametrize("seed", range(20))
def test_random_nonlinear_systems_keep_the_truth(seed, is_roomy):
    case, rng = random_case(seed, steps=14), np.random.default_rng(seed)
    own = [(1, 3), (2, 6), (2, None)][seed % 3]
    case.system.outliers = {"s": Outliers(*own, "")}
    rows = case.log["s"]
    errors = spoil(rng, np.zeros(len(rows["time"])), *own)
    rows |= {name: np.array(rows[name]) + errors for name in rows if name.startswith("y")}
    for engine in ("box", "sets"):
        run = uv.track(case.system, case.log, engine, keep=True)
        assert first_escape(case, run) is None and not run.conflicts, case.text
        assert all(errors[outlier.line] for outlier in run.outliers), case.text
        assert np.all((run.lo <= run.estimate) & (run.estimate <= run.hi))
        assert np.all((-np.pi <= run.lo[:, run.angles]) & (run.lo[:, run.angles] < np.pi))


def test_every_feasible_nonlinear_trajectory_is_held(is_roomy):
    def move(x):
        return np.array([x[0] + 0.5 * np.cos(x[1]), x[1] + 0.3 * x[0]])

    system = uv.System(
        uv.Box([-2, -2], [2, 2]),
        move,
        {"y": lambda x: np.hypot(x[0] - 1, x[1]) + uv.Box(-0.3, 0.3)},
        outliers={"y": budget(2, 5)},
    )
    paths = [np.random.default_rng(0).uniform(-2, 2, (2, 20_000))]
    for _ in range(9):
        paths.append(move(paths[-1]))
    ranges = np.array([np.hypot(x[0] - 1, x[1]) for x in paths])
    y = ranges[:, 0] + [0, 1, 0, 0, 20, 0, 0, -0.8, 0, 0]
    misses = abs(ranges - y[:, None]) > 0.3
    run, feasible = uv.track(system, {"y": y}, keep=True), True
    for k, x in enumerate(paths):
        feasible &= misses[max(k - 4, 0) : k + 1].sum(axis=0) <= 2
        points = x.T[feasible]
        assert np.all((run.lo[k] <= points) & (points <= run.hi[k]))
        assert all(run.sets[k].contains(point) for point in points[:: len(points) // 15])
    assert ("y", 4) in named(run) and all(misses[k, feasible].all() for _, k in named(run))


@both
def test_a_row_is_proved_wrong_only_once_later_rows_outvote_it(engine):
    y = np.array([10.0, 0, 0, 0])
    assert not uv.track(walker(y=(2,)), {"y": y[:3]}, engine).outliers
    run = uv.track(walker(y=(2,)), {"y": y}, engine)
    (outlier,) = run.outliers
    assert (outlier.time, outlier.file, outlier.line, outlier.proved) == (0, "y", 0, True)
    assert f"1 outlier, proved wrong:\n  {outlier}\nNo conflicts" in summary(run)


@both
def test_rows_with_no_reading_keep_wrong_rows_apart(engine):
    run = uv.track(walker(y=(1, 3)), {"y": [0, 0, 0, 9, np.nan, np.nan, 9, 0, 0]}, engine)
    assert named(run) == {("y", 3), ("y", 6)} and not run.conflicts


@both
def test_beyond_the_budget_is_a_conflict(engine):
    y = np.zeros(120)
    y[[10, 60, 62, 64, 100]] = 15, 30, -30, 50, 15
    run = uv.track(walker(y=(2, 8)), {"y": y}, engine)
    (conflict,) = run.conflicts
    assert conflict.time == 64 and {60, 62, 64} <= {*conflict.rows["y"]}
    assert named(run) == {("y", 10), ("y", 100)} and np.all((run.lo <= 0) & (run.hi >= 0))


@both
def test_a_conflict_leaves_out_another_sensors_rows_in_between(engine):
    system = uv.System(
        uv.Box([-20, -20], [20, 20]),
        lambda x: x + uv.Box(-DRIFT, DRIFT),
        {"y": lambda x: x[0] + uv.Box(-1, 1), "z": lambda x: x[1] + uv.Box(-1, 1)},
        outliers={"y": budget(1, 4)},
    )
    y = np.zeros(20)
    y[[10, 13]] = 90, -90
    (conflict,) = uv.track(system, {"y": y, "z": np.zeros(20)}, engine).conflicts
    assert conflict.rows == {"y": (10, 13)}


@pytest.mark.parametrize("sensors", [1, 7])
def test_merging_does_not_wear_the_budget_away(sensors):
    budgets = {f"y{k}": (4, 20) if sensors == 1 else (1, 20) for k in range(sensors)}
    log = {name: np.random.default_rng(k).uniform(-1, 1, 400 // sensors) for k, name in enumerate(budgets)}
    run = uv.track(walker(**budgets), log, "box")
    assert np.all((run.hi - run.lo)[30:] < 2 + 12 * DRIFT)


@pytest.mark.parametrize("engine", ["zonotope", "ellipsoid"])
def test_merging_does_not_wrap_a_stable_rotation(engine):
    model = Linear(block_diag(rotation(0.7, 0.98), 0.9), 0.02 * np.eye(3), [[0, 0, 1]])
    xs, ys = model.simulate(120, extreme=0.5)
    ys[7::31] += 30
    log = {"s": {"time": np.arange(120), "y0": ys[:, 0]}}
    run = uv.track(model.system(outliers={"s": budget(2, 20)}), log, engine)
    unread = model.track(ys * np.nan, engine)
    assert np.all((run.lo <= xs) & (xs <= run.hi)) and len(run.outliers) == 4
    assert np.all((unread.lo <= run.lo) & (run.hi <= unread.hi))


@pytest.mark.parametrize("engine", tracker.ENGINES)
@pytest.mark.parametrize("motion", [lambda x: A @ x, lambda x: A @ np.tanh(x)], ids=["linear", "nonlinear"])
def test_results_do_not_depend_on_the_blocks(engine, motion, monkeypatch):
    system = uv.System(
        uv.Box([-5, -5], [5, 5]),
        lambda x: motion(x) + uv.Box(-0.125, 0.125),
        {"y": lambda x: C @ x + uv.Box(-0.5, 0.5), "z": lambda x: x[1] + uv.Box(-2, 2)},
        outliers={"y": budget(1, 5)},
    )
    y, z = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 40))
    y[[8, 21, 22, 33]], y[12:16] = 40, np.nan
    whole = uv.track(system, {"y": y, "z": z}, engine)
    monkeypatch.setattr(tracker, "STEPS_A_CALL", 1)
    cut = uv.track(system, {"y": y, "z": z}, engine)
    for name in ("lo", "hi", "estimate", "status", "outliers", "conflicts"):
        assert np.array_equal(getattr(whole, name), getattr(cut, name))
    assert len(whole.conflicts) == 1 and whole.outliers


def test_real_wild_readings_are_proved_wrong(shared):
    log = shared / "logs" / "mrclam6-robot5"
    run = uv.track(shared / "models" / "mrclam-outliers.toml", log, truth=log / "truth.csv")
    assert [outlier.line for outlier in run.outliers] == [2538, 3365, 3366, 3367, 3368]
    assert run.score.inside == 1 and not run.conflicts


@both
def test_smoothing_holds_every_choice_of_wrong_rows(engine):
    # The second reading fits, but is wrong. Believing it would cut off the true 0.
    run = uv.track(walker(y=(1, 4)), {"y": [0, 1.5, 0, 0, 0, 0, 9, 0]}, engine, smooth=True)
    assert np.all((run.lo <= 0) & (run.hi >= 0)) and named(run) == {("y", 6)} and not run.conflicts

"""Smoothed sets hold every trajectory that fits the whole log, and are narrower than the filter's."""

import numpy as np
import pytest
from random_systems import first_escape, mp, random_case

import uvar as uv

ENGINES = ["box", "sets", "cells"]


def both(system, log, engine="sets", **options):
    return uv.track(system, log, engine, **options), uv.track(system, log, engine, smooth=True, **options)


def widths(run):
    return run.hi - run.lo


def holds(run, truth):
    truth = np.where(run.angles, run.lo + (truth - run.lo) % (2 * np.pi), truth)
    return bool(np.all((run.lo <= truth) & (truth <= run.hi)))


@pytest.mark.parametrize(("seed", "steps"), [*((k, 25) for k in range(30)), (4, 150), (11, 150), (23, 150)])
def test_truth_is_inside_every_smoothed_set(seed, steps):
    case, runs = random_case(seed, steps), []
    for engine in ("box", "sets"):
        filtered = uv.track(case.system, case.log, engine)
        runs.append(run := uv.track(case.system, case.log, engine, smooth=True, keep=True))
        assert first_escape(case, run) is None, case.text
        assert not run.conflicts, case.text
        assert np.all(widths(run) <= widths(filtered))
        assert np.all(run.angles | (filtered.lo <= run.lo) & (run.hi <= filtered.hi))
        assert np.all((run.lo <= run.estimate) & (run.estimate <= run.hi))
        assert np.all((-np.pi <= run.lo[:, run.angles]) & (run.lo[:, run.angles] < np.pi))


def test_a_noise_that_turns_two_angles_apart_does_not_cancel():
    system = uv.System(
        {name: uv.angle() for name in "abc"},
        {"a": "a - w", "b": "b + w", "c": "c + a - b"},
        {"s": {name: uv.angle(f"{name} + e{name}") for name in "abc"}},
        noise={"w": {"within": [-0.25, 0.25], "shared": True}}
        | {f"e{n}": uv.Box(-0.02, 0.02) for n in "abc"},
    )
    truth = np.array([[0, 0, 0], [-0.25, 0.25, 0], [-0.5, 0.5, -0.5], [-0.75, 0.75, -1.5]])
    readings = np.vstack([np.full((3, 3), np.nan), truth[-1]])
    run = uv.track(system, {"s": dict(zip("abc", readings.T, strict=True))}, smooth=True)
    assert holds(run, truth) and not run.conflicts


def square_preimage(lo, hi):
    return mp.sqrt(max(lo, 0)), mp.sqrt(hi)


SCALARS = {  # a rising motion, and the preimage of an interval
    "tanh(x)": (mp.tanh, lambda lo, hi: (mp.atanh(max(lo, -1)), mp.atanh(min(hi, 1)))),
    "x**2": (lambda x: x * x, square_preimage),
    "max(x, 0.5)": (lambda x: max(x, 0.5), lambda lo, hi: (lo if lo > 0.5 else -mp.inf, hi)),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("motion", SCALARS)
def test_scalar_systems_get_the_exact_intervals(motion, engine):
    (move, preimage), rng, w, e = SCALARS[motion], np.random.default_rng(0), mp.mpf(1) / 64, mp.mpf(1) / 8
    system = uv.System(
        {"x": {"within": [0, 1], "always": [0, 2]}},
        {"x": f"{motion} + w"},
        {"y": {"y": "x + e"}},
        noise={"w": uv.Box(-1 / 64, 1 / 64), "e": uv.Box(-1 / 8, 1 / 8)},
    )
    x, ys, exact = mp.mpf(0.95), [], []
    for k in range(12):
        x = abs(move(x) + w * rng.uniform(-1, 1)) if k else x
        ys.append(float(x + e * rng.uniform(-1, 1)))
        lo, hi = (move(exact[-1][0]) - w, move(exact[-1][1]) + w) if k else (0, 1)
        exact.append((max(lo, ys[-1] - e, 0), min(hi, ys[-1] + e)))
    for k in range(10, -1, -1):
        lo, hi = preimage(exact[k + 1][0] - w, exact[k + 1][1] + w)
        exact[k] = max(lo, exact[k][0]), min(hi, exact[k][1])
    run = uv.track(system, {"y": ys}, engine, smooth=True)
    for (lo, hi), (found_lo,), (found_hi,) in zip(exact, run.lo, run.hi, strict=True):
        assert lo - 1e-9 < found_lo <= lo
        assert hi <= found_hi < hi + 1e-9


@pytest.mark.parametrize("engine", ENGINES)
def test_a_factor_that_may_be_zero_hides_the_past(engine):
    system = uv.System(
        {"x": uv.Box(-3, 3), "g": uv.Box(0, 1)},
        {"x": "u * g * x"},
        {"y": {"y": "x + e"}},
        noise={"e": uv.Box(0, 0.25)},
    )
    for u in (0.0, 1.0):
        run = uv.track(system, {"u": [u, u], "y": [np.nan, 0.25]}, engine, smooth=True)
        assert run.lo[0, 0] <= -3
        assert run.hi[0, 0] >= 3


def test_the_unrolled_network_has_no_member_outside():
    system = uv.System(
        {"a": uv.Box(-1, 1), "b": uv.Box(-1, 1)},
        {"a": "a + 0.5 * b + w", "b": "b - 0.25 * sin(a) + v"},
        {"y": {"y": "a + e"}},
        noise={"w": uv.Box(-0.02, 0.02), "v": uv.Box(-0.02, 0.02), "e": uv.Box(-0.1, 0.1)},
    )
    ys = [0.1, 0.35, 0.5]
    posterior = uv.infer(system.unroll(3), {f"y_{k}": y for k, y in enumerate(ys)})
    first, run = posterior.set("a_0", "b_0"), uv.track(system, {"y": ys}, smooth=True, keep=True)
    assert all(run.sets[0].contains(point) for point in first.sample(30, np.random.default_rng(0)))
    assert np.all(widths(run)[0] < 1.6 * (first.bounds().hi - first.bounds().lo))


def robot(steps, seed=0, **extra):
    """It starts lost, hears biased ranges to three beacons, and has most of its noise at the bounds."""
    system = uv.System(
        {"x": uv.Box(-9, 9), "y": uv.Box(-9, 9), "theta": uv.angle(), "bias": uv.Box(-0.5, 0.5)},
        {
            "x": "x + dt * (1 + dv) * cos(theta)",
            "y": "y + dt * (1 + dv) * sin(theta)",
            "theta": "theta + dt * (u + du)",
        },
        {"ranges": {"range": "hypot(x - bx, y - by) + bias + e"}},
        inputs=["drive"],
        noise={
            "dv": {"within": [-0.05, 0.05], "shared": True},
            "du": uv.Box(-0.03, 0.03),
            "e": uv.Box(-0.1, 0.1),
        },
        outputs={"twice": "2 * bias"},
        **extra,
    )
    rng = np.random.default_rng(seed)
    dv, du, e = np.clip(rng.normal(0, 2, (3, steps)), -1, 1) * [[0.05], [0.03], [0.1]] * (1 - 1e-9)
    theta = 2 + np.append(0, np.cumsum((0.25 + du[:-1]) / 8))
    x, y = (3 + np.append(0, np.cumsum((1 + dv[:-1]) * f(theta[:-1]) / 8)) for f in (np.cos, np.sin))
    bx, by = np.array([[-8.0, 8, 0], [-6, -6, 9]])[:, np.arange(steps) % 3]
    time, ranges = np.arange(steps) / 8, np.hypot(x - bx, y - by) + 0.2 + e
    log = {
        "drive": {"time": time, "u": np.full(steps, 0.25)},
        "ranges": {"time": time, "bx": bx, "by": by, "range": ranges},
    }
    return system, log, np.column_stack([x, y, theta, np.full(steps, 0.2), np.full(steps, 0.4)])


def test_a_lost_start_is_found_and_a_constant_keeps_its_final_bounds():
    system, log, truth = robot(600)
    filtered, run = both(system, log, keep=True)
    assert holds(filtered, truth)
    assert holds(run, truth)
    assert all(found.contains(state[:4]) for found, state in zip(run.sets[::7], truth[::7], strict=True))
    assert np.all(widths(run)[0, :3] < widths(filtered)[0, :3] / 10)
    assert np.all(run.lo[:, 3:] == run.lo[0, 3:])
    assert np.all(run.hi[:, 3:] == run.hi[0, 3:])
    assert widths(run)[0, 3] <= widths(filtered)[-1, 3] < 0.2
    assert not run.sets[0].contains(truth[0, :4] + [0, 0, 1, 0])


@pytest.mark.parametrize("engine", ENGINES)
def test_kept_sets_are_the_smoothed_ones_and_change_no_bounds(engine):
    system, log, _ = robot(600)
    plain, kept, plotted = (
        uv.track(system, log, engine, True, **o) for o in ({}, {"keep": True}, {"plot": True})
    )
    assert np.array_equal(plain.lo, kept.lo)
    assert np.array_equal(plain.hi, plotted.hi)
    for time, found in plotted.snapshots.items():
        k = int(time * 8)
        assert np.array_equal(found.boxes, kept.sets[k].boxes)
        assert np.all(found.bounds().hi[:2] <= plain.hi[k, :2])


@pytest.mark.parametrize("engine", ENGINES)
def test_dropped_rows_are_not_used(engine):
    system, log, truth = robot(200)
    log["ranges"]["range"][[70, 150]] += 25
    filtered, run = both(system, log, engine, keep=True)
    assert run.conflicts == filtered.conflicts
    assert len(run.conflicts) >= 2
    assert np.array_equal(run.status, filtered.status)
    assert holds(run, truth)
    assert all(found.contains(state[:4]) for found, state in zip(run.sets, truth, strict=True))
    assert widths(run)[0, 0] < widths(filtered)[0, 0]


@pytest.mark.parametrize("engine", ENGINES)
def test_nothing_is_smoothed_across_a_lost_history(engine):
    system = uv.System(uv.Box(-50, 50), lambda x: x + 0 * np.sin(x), {"y": lambda x: x**3 + uv.Box(-1, 1)})
    truth = np.repeat([2.0, -3.0], 100)
    run = uv.track(system, {"y": truth**3}, engine, smooth=True)
    assert {conflict.history for conflict in run.conflicts} & {"dropped", "restarted"}
    assert np.all((run.lo[:, 0] <= truth) & (truth <= run.hi[:, 0]) | (np.abs(np.arange(200) - 100) < 33))
    assert np.all(widths(run)[[0, -1]] < 0.2)


def test_a_contradiction_on_the_way_back_is_a_conflict():
    system = uv.System(
        {"a": uv.Box(-1, 1), "b": uv.Box(-1, 1)},
        {"a": "a", "b": "a"},
        {"s": {"first": "a + e", "second": "b + e"}},
        noise={"e": {"within": [-0.1, 0.1], "shared": False}},
    )
    log = {"s": {"first": [np.nan, 0.5, np.nan], "second": [np.nan, -0.5, np.nan]}}
    filtered, run = both(system, log, "box")
    assert not filtered.conflicts
    assert [conflict.time for conflict in run.conflicts] == [0]
    assert run.status.tolist() == ["conflict", "recovered", "recovered"]
    assert np.all((filtered.lo <= run.lo) & (run.lo <= run.hi) & (run.hi <= filtered.hi))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_log_of_one_step(engine):
    filtered, run = both(*robot(1)[:2], engine, keep=True)
    assert np.allclose(run.lo, filtered.lo)
    assert len(run.sets) == 1


@pytest.mark.parametrize(("name", "model"), [("labyrinth", "labyrinth"), ("plaza1", "plaza")])
def test_real_logs(shared, name, model):
    log = shared / "logs" / name
    filtered, run = both(shared / "models" / f"{model}.toml", log, truth=log / "truth.csv")
    assert run.score.inside == 1
    assert np.all(widths(run) <= widths(filtered))
    assert np.all(widths(run).mean(axis=0) < 0.95 * widths(filtered).mean(axis=0))


@pytest.mark.parametrize("engine", ENGINES)
def test_rows_that_may_be_wrong_are_not_believed(engine):
    system, log, truth = robot(60, outliers={"ranges": {"at_most": 1, "of": 10}})
    log["ranges"]["range"][[0, 12, 25, 40, 59]] += [0.3, -0.3, 25, 0.25, 0.4]
    filtered, run = both(system, log, engine, keep=True)
    assert holds(run, truth)
    assert all(found.contains(state[:4]) for found, state in zip(run.sets, truth, strict=True))
    assert run.outliers == filtered.outliers
    assert not run.conflicts
    assert np.all(widths(run) <= widths(filtered))
    assert widths(run)[0, 0] < widths(filtered)[0, 0] / 2

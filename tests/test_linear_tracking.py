"""The `sets` engine on linear models: never inside the exact bounds, and close to them."""

import dataclasses
from fractions import Fraction

import numpy as np
import pytest
from linear_fuzz import Case
from linear_systems import Linear, dense, integrator, rotation
from scipy.linalg import block_diag

import uvar as uv
from uvar.tracking import calls, tracker
from uvar.tracking.cells.engine import CellEngine
from uvar.tracking.linear import engine, strand
from uvar.tracking.program import Builder

SPEED = Linear(integrator(2, 0.1), np.diag([0.01, 0.1]), [[1, 0]])
THRUST = Linear(integrator(3, 0.1), np.diag([0.001, 0.01, 0.1]), [[1, 0, 0]])
# Each with its steps, and the steps from one reading to the next.
MODELS = {
    "speed": (SPEED, 80, 1),
    "shared noise": (Linear(integrator(2, 0.1), [[0.005], [0.1]], [[1, 0]]), 80, 1),
    "slow": (Linear(integrator(2, 0.1), np.diag([1e-4, 1e-3]), [[1, 0]]), 150, 1),
    "rare readings": (Linear(integrator(2, 0.01), np.diag([1e-4, 1e-2]), [[1, 0]]), 200, 60),
    "no noise": (Linear(integrator(3, 0.05), np.zeros((3, 1)), [[1, 0, 0]]), 150, 1),
    "bias": (Linear(np.eye(3) + 0.1 * np.eye(3, k=1), [[0.001, 0], [0, 0.01], [0, 0]], [[1, 0, 0]]), 120, 1),
    "singular": (Linear([[1, 1, 0], [0.5, 0.5, 0], [1, 0, 0]], 0.1 * np.eye(3), [[1, 0, 1]]), 25, 1),
    "exact readings": (dataclasses.replace(THRUST, error=0.0), 30, 1),
    "unstable": (dense(1, 4, 2, radius=1.2), 40, 1),
    "dense": (dense(2, 8, 3), 24, 1),
}


def assert_near(run, step, exact, share):
    slack = 1e-6 * (1 + np.abs(exact).max())  # for the tolerances of HiGHS
    assert np.all(run.lo[step] <= exact[0] + slack)
    assert np.all(run.hi[step] >= exact[1] - slack)
    assert np.all(run.hi[step] - run.lo[step] <= share * (exact[1] - exact[0]) + slack)


def assert_holds(run, truth, slack=0.0):
    assert not run.conflicts
    assert np.all((run.lo - slack <= truth) & (truth <= run.hi + slack))
    assert np.all((run.lo <= run.estimate) & (run.estimate <= run.hi))


@pytest.mark.parametrize("name", MODELS)
def test_filter_and_smoother_are_almost_exact(name):
    model, steps, every = MODELS[name]
    xs, ys = model.simulate(steps, every=every)
    filtered, smoothed, k = model.track(ys), model.track(ys, smooth=True), steps // 2
    assert_near(filtered, -1, model.exact(ys, steps - 1), 1.05)
    assert_near(filtered, k, model.exact(ys[: k + 1], k), 1.05)
    assert_near(smoothed, k, model.exact(ys, k), 1.05)
    assert_holds(smoothed, xs, slack=1e-12 * np.abs(xs).max())
    assert np.all((filtered.lo <= smoothed.lo) & (smoothed.hi <= filtered.hi))


@pytest.mark.parametrize("name", MODELS)
def test_noise_at_its_bounds_and_no_wider_than_the_cells(name, monkeypatch):
    model, steps, every = MODELS[name]
    xs, ys = model.simulate(steps, seed=1, every=every, extreme=0.9)
    run = model.track(ys)
    assert_holds(run, xs, slack=1e-12 * np.abs(xs).max())
    monkeypatch.setitem(tracker.ENGINES, "sets", CellEngine)
    cells = model.track(ys)
    assert np.all(run.hi - run.lo <= 1.01 * (cells.hi - cells.lo) + 1e-9 * np.abs(xs).max())


@pytest.mark.parametrize("decades", [0, 9, 100])
def test_random_models_hold_an_exact_trajectory(decades):
    for seed in [*range(210 + decades, 218 + decades), *[206, 2066, 3066] * (not decades)]:
        case = Case(seed, decades)
        system = case.system()
        assert isinstance(engine.tightest_engine(Builder(system, {})), engine.LinearEngine)
        for smooth in [False] if case.outliers else [False, True]:
            run = uv.track(system, case.log, smooth=smooth)
            assert not run.conflicts
            assert not case.misses(run)


@pytest.mark.parametrize("start", [np.inf, 1e30, 1e9])
def test_states_that_are_seen_only_together_become_bounded(start):
    free = dataclasses.replace(THRUST, start=np.inf)
    _, ys = free.simulate(12)
    model = dataclasses.replace(THRUST, start=start)
    run = model.track(ys)
    assert np.all(run.hi[1, 1:] > 1e7)
    for step in (2, 11):
        assert_near(run, step, free.exact(ys[: step + 1], step), 1.001)
    assert_near(model.track(ys, smooth=True), 0, free.exact(ys, 0), 1.001)


BIASED = block_diag(integrator(2, 0.1), 1)
UNSEEN = {
    "bias": Linear(BIASED, np.diag([0.01, 0.1, 0]), [[1, 0, 1]], start=np.inf),
    "drifting bias": Linear(BIASED, np.diag([0.01, 0.1, 0.02]), [[0.3, 0, 0.3]], start=np.inf),
    "two biases": Linear(block_diag(THRUST.A, 1, 1), 0.01 * np.eye(5), [[1, 0, 0, 2, -1]], start=np.inf),
    "a bias that decays": Linear(BIASED * [1, 1, 0.5], 0.01 * np.eye(3), [[1, 0, 1]], start=np.inf),
    "a gap": Linear(
        np.kron(np.eye(2), SPEED.A), 0.01 * np.eye(4), [[1, 0, -1, 0], [0, 1, 0, 0]], start=np.inf
    ),
}


@pytest.mark.parametrize("name", UNSEEN)
def test_states_that_no_reading_bounds_do_not_spoil_the_others(name):
    model = UNSEEN[name]
    xs, ys = model.simulate(14)
    run, smoothed = model.track(ys, keep=True), model.track(ys, smooth=True)
    for found, step, exact in ((run, 13, model.exact(ys, 13)), (smoothed, 3, model.exact(ys, 3))):
        assert np.isfinite(exact[:, 1]).all()
        assert np.allclose([found.lo[step], found.hi[step]], exact, rtol=0, atol=1e-3)
    assert all(kept.contains(x) for kept, x in zip(run.sets, xs, strict=True))


def test_a_sum_of_unbounded_states_is_bounded_among_outliers():
    model = UNSEEN["drifting bias"]
    xs, ys = model.simulate(60, extreme=0.8)
    xs, ys = xs + np.array([1e3, 0, -400]), ys + 180
    ys[20::15] += 50
    system = model.system(
        outputs={"sum": "x0 + x2", "gap": "x0 - x2"}, outliers={"s": {"at_most": 1, "of": 9}}
    )
    run = uv.track(system, {"s": {"time": np.arange(60), "y0": ys[:, 0]}})
    assert_holds(run, np.c_[xs, xs[:, 0] + xs[:, 2], xs[:, 0] - xs[:, 2]], slack=1e-9)
    assert ((run.hi - run.lo)[-1] < 20).tolist() == [False, True, False, True, False]
    assert [outlier.line for outlier in run.outliers] == [20, 35, 50]


def test_the_window_reaches_back_for_rare_readings():
    model = dense(4, 12, 3, radius=1.0)
    _, ys = model.simulate(51, every=10)
    assert_near(model.track(ys), -1, model.exact(ys, 50), 1.02)


def test_an_unbounded_noise_cancels():
    noise = {"clock": {"shared": True}, "e": {"within": [-0.5, 0.5], "shared": False}}
    start = {"x": {"within": [-9, 9]}, "y": {"within": [-9, 9]}}
    rows = {"a": "x + clock + e", "b": "y + clock + e", "c": "clock - x - y + e"}
    system = uv.System(start, {"x": "x"}, {"s": rows}, noise=noise)
    run = uv.track(system, {"s": {"time": [0], "a": [1e3 + 1], "b": [1e3 + 2], "c": [1e3 - 3]}})
    assert np.allclose([run.lo[0], run.hi[0]], [[1 / 3, 4 / 3], [5 / 3, 8 / 3]], rtol=0, atol=1e-9)


@pytest.mark.parametrize(("units", "offset"), [([1e-9, 1e9], 0), ([1e9, 1e-9], 0), ([1, 1], 5400123.41)])
def test_units_and_offsets_change_nothing(units, offset):
    _, ys = SPEED.simulate(100)
    plain, units, origin = SPEED.track(ys), np.array(units), np.array([offset, 0])
    A, w, v = SPEED.A * units[:, None] / units, np.diag(SPEED.G) * units, 0.5 * units[0]
    start = uv.Box(origin - 5 * units, origin + 5 * units)
    system = uv.System(start, lambda x: A @ x + uv.Box(-w, w), {"y": lambda x: x[0] + uv.Box(-v, v)})
    run = uv.track(system, {"y": ys * units[0] + offset})
    assert np.allclose((run.lo - origin) / units, plain.lo, rtol=0, atol=1e-3)
    assert np.allclose((run.hi - origin) / units, plain.hi, rtol=0, atol=1e-3)


@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("decay", [0.5, 0.98])
def test_a_rotation_is_not_wrapped(noise, decay):
    basis = np.random.default_rng(1).normal(size=(3, 3))
    A, steps = basis @ block_diag(rotation(0.77), decay) @ np.linalg.inv(basis), 2000
    run = Linear(A, noise * np.eye(3), [[1, 0, 0]]).track(np.full((steps, 1), np.nan))
    sizes = np.array([np.abs(np.linalg.matrix_power(A, k)).sum(axis=1) for k in range(steps)])
    exact = 5 * sizes + noise * (np.cumsum(sizes, axis=0) - sizes)
    assert np.all((exact * (1 - 1e-9) <= run.hi) & (run.hi <= 4 * exact))


def test_a_fast_growth_keeps_its_digits():
    A = np.array([[0, 30], [-30, 0]])
    system = uv.System(
        uv.Box([-5, -5], [5, 5]),
        lambda x: A @ x + uv.Box(-0.1, 0.1),
        {"y": lambda x: x[0] + uv.Box(-0.5, 0.5)},
    )
    run = uv.track(system, {"y": np.zeros(300)})
    assert np.allclose(run.hi[1:], [0.5, 15.1], rtol=1e-9)


@pytest.mark.parametrize("one_stamp", [False, True])
def test_constants_keep_what_every_row_taught(one_stamp):
    rng = np.random.default_rng(3)
    t = rng.integers(-64, 65, 300) / 16
    y = 1 + 2 * t + rng.integers(-2000, 2001, 300) / 4096
    system = uv.System(
        {"a": {"within": [-9, 9]}, "b": {"within": [-9, 9]}},
        {"a": "a"},
        {"s": {"y": "a + b * t + e"}},
        noise={"e": {"within": [-0.5, 0.5]}},
        outputs={"far": "a + 8 * b", "product": "a * b"},
    )
    log = {"s": {"time": np.arange(300) * (not one_stamp), "t": t, "y": y}}
    corners = [(Fraction(a), Fraction(b)) for a, b in [(-9, -9), (9, -9), (9, 9), (-9, 9)]]
    for slope, value, sign in ((*map(Fraction, row), s) for row in zip(t, y, strict=True) for s in (1, -1)):
        over = [sign * (a + b * slope - value) - Fraction(1, 2) for a, b in corners]
        edges, corners = zip(corners, corners[1:] + corners[:1], over, over[1:] + over[:1], strict=True), []
        for p, q, f, g in edges:
            corners += [p] * (f <= 0)
            corners += (
                [tuple(u + (v - u) * f / (f - g) for u, v in zip(p, q, strict=True))] if f * g < 0 else []
            )
    values = np.array([(a, b, a + 8 * b) for a, b in corners])
    for run, step in ((uv.track(system, log), -1), (uv.track(system, log, smooth=True), 0)):
        for k, exact in enumerate(values.T):
            assert 0 <= min(exact) - Fraction(run.lo[step, k]) < 1e-9
            assert 0 <= Fraction(run.hi[step, k]) - max(exact) < 1e-9
        assert run.lo[step, 3] <= 2 <= run.hi[step, 3] < 2.2


def test_an_unknown_input_is_one_value_and_always_is_a_row():
    system = uv.System(
        {"x": {"within": [0, 0]}, "v": {"within": [0, 0], "always": [-9, 1]}},
        {"x": "x + dt * v + dt**2 / 2 * a", "v": "v + dt * a"},
        {"s": {"y": "x + e"}},
        inputs=["drive"],
        noise={"e": {"within": [-9, 9]}},
        files={"drive": {"unknown": {"a": [-3, 3]}}},
    )
    run = uv.track(system, {"drive": {"time": [0], "a": [np.nan]}, "s": {"time": [0, 2], "y": [0, 5]}})
    assert np.allclose([run.lo[1], run.hi[1]], [[-4, -4], [1, 1]], rtol=0, atol=1e-9)


def test_a_kept_set_is_more_than_its_box():
    xs, ys = SPEED.simulate(40)
    run = SPEED.track(ys, keep=True)
    assert all(found.contains(x) for found, x in zip(run.sets, xs, strict=True))
    last, (lo, hi) = run.sets[-1], np.quantile([run.lo[-1], run.hi[-1]], [0.05, 0.95], axis=0)
    assert not last.contains([lo[0], hi[1]])
    assert not last.is_empty()
    assert len(last.components()) == 1
    assert np.array_equal(last.bounds().hi, run.hi[-1])
    assert np.allclose(last.outlines(0, 1)[0].max(axis=0), run.hi[-1])


@pytest.mark.parametrize("name", ["speed", "bias", "unstable"])
def test_the_blocks_do_not_matter(name, monkeypatch):
    model, steps, _ = MODELS[name]
    _, ys = model.simulate(steps)
    whole = [model.track(ys, smooth=smooth) for smooth in (False, True)]
    monkeypatch.setattr(tracker, "STEPS_A_CALL", 1)
    monkeypatch.setattr(strand, "_ENTRIES_AT_ONCE", 2000)
    for smooth, run in enumerate(whole):
        again = model.track(ys, smooth=bool(smooth))
        assert np.allclose([again.lo, again.hi], [run.lo, run.hi], rtol=0, atol=1e-3 * smooth)


@pytest.mark.parametrize("smooth", [False, True])
def test_the_pace_of_the_calls_changes_nothing(smooth, monkeypatch):
    model, steps, _ = MODELS["bias"]
    _, ys = model.simulate(steps, every=2)
    runs = []
    for most in (3, 1024):
        monkeypatch.setattr(calls.Pace, "__init__", lambda pace, most=most: setattr(pace, "size", most))
        monkeypatch.setattr(calls, "_MOST_AT_ONCE", most)
        runs.append(model.track(ys, smooth=smooth))
    assert np.array_equal([runs[0].lo, runs[0].hi], [runs[1].lo, runs[1].hi])


def test_a_conflict_that_no_box_shows_is_proved_and_dropped():
    model = Linear(np.eye(3), np.zeros((3, 1)), [[1, 1, 1], [1, -1, 1], [1, 1, -1]], error=0.1, start=50)
    ys = np.zeros((6, 3))
    ys[3, 0] = 0.2 + 1e-8
    assert not model.track(ys, "box").conflicts
    run = model.track(ys)
    assert [3 in conflict.rows["s"] for conflict in run.conflicts] == [True]
    assert np.allclose([run.lo[-1], -run.hi[-1]], -0.1, rtol=0, atol=1e-9)


@pytest.mark.parametrize("name", ["speed", "unstable"])
def test_merged_hypotheses_hold_the_truth_and_beat_the_cells(name, monkeypatch):
    model = MODELS[name][0]
    xs, ys = model.simulate(40, extreme=0.5)
    ys[[12, 25]] += [[9], [0.7]]
    log = {"s": {"time": np.arange(40), **{f"y{k}": column for k, column in enumerate(ys.T)}}}
    system = model.system(outliers={"s": {"at_most": 2, "of": 10}})
    run = uv.track(system, log)
    assert_holds(run, xs)
    assert_holds(uv.track(system, log, smooth=True), xs)
    monkeypatch.setitem(tracker.ENGINES, "sets", CellEngine)
    cells = uv.track(system, log)
    assert np.all(np.median(run.hi - run.lo, axis=0) <= np.median(cells.hi - cells.lo, axis=0))


def test_a_starved_solver_only_widens(monkeypatch):
    model, steps, _ = MODELS["unstable"]
    xs, ys = model.simulate(steps, extreme=0.9)
    full, sized = model.track(ys), strand.Sizes.work

    def starved(*args, **options):
        work = sized(*args, **options)
        return work._replace(window=work.window._replace(lp=work.window.lp._replace(patience=2)))

    monkeypatch.setattr(strand.Sizes, "work", starved)
    run = model.track(ys)
    assert_holds(run, xs)
    assert np.sum(run.hi - run.lo) > 1.5 * np.sum(full.hi - full.lo)


def test_a_small_set_is_not_made_empty():
    system = uv.System(uv.Box(-5, 5), lambda x: x + uv.Box(-0.1, 0.1), {"y": lambda x: x + uv.Box(-1, 1)})
    run = uv.track(system, {"y": [0.2, 0.2, 0.9, -0.9]})
    assert -0.2 - 1e-12 < run.lo[-1, 0] <= -0.2
    assert 0.1 <= run.hi[-1, 0] < 0.1 + 1e-12


@pytest.mark.parametrize(
    ("motion", "start", "is_linear"),
    [
        ("where(u > 0, x, -x) * sin(dt) + w / (1 + u)", {}, True),
        ("x * w", {}, False),
        ("abs(x)", {}, False),
        ("x + w", {"angle": True}, False),
    ],
)
def test_which_models_count_as_linear(motion, start, is_linear):
    system = uv.System({"x": start}, {"x": motion}, inputs=["drive"], noise={"w": {"within": [0, 1]}})
    assert isinstance(engine.tightest_engine(Builder(system, {})), engine.LinearEngine) == is_linear


def test_a_large_group_stays_with_the_cells():
    assert isinstance(engine.tightest_engine(Builder(THRUST.system(), {})), engine.LinearEngine)
    chained = Linear(np.eye(33) + np.eye(33, k=1), np.zeros((33, 1)), np.eye(1, 33))
    assert isinstance(engine.tightest_engine(Builder(chained.system(), {})), CellEngine)


def test_milk_is_the_exact_interval(shared):
    def column(name, k):
        lines = (shared / "logs" / "milk" / f"{name}.csv").read_text().split()[1:]
        return [Fraction(line.split(",")[k]) for line in lines]

    run = uv.track(shared / "models" / "milk.toml", shared / "logs" / "milk")
    times, speeds, post = column("odometry", 0), column("odometry", 1), column("landmarks", 1)[0]
    lo, hi, error, slip = Fraction(-5), Fraction(5), Fraction("0.06"), Fraction("0.25")
    for k, distance in enumerate(column("readings", 2)):
        dt, v = (times[k] - times[k - 1], speeds[k - 1]) if k else (0, 0)
        lo = max(lo + dt * (v - slip), post - distance - error)
        hi = min(hi + dt * (v + slip), post - distance + error)
        assert 0 <= lo - Fraction(run.lo[k, 0]) < 1e-9
        assert 0 <= Fraction(run.hi[k, 0]) - hi < 1e-9


@pytest.mark.parametrize("entries", [2**22, 2**12])
@pytest.mark.parametrize(("name", "rows"), [("speed", 70), ("bias", 3), ("dense", 5)])
def test_smoothing_many_rows_at_each_stamp(name, rows, entries, monkeypatch):
    monkeypatch.setattr(strand, "_ENTRIES_AT_ONCE", entries)
    model = MODELS[name][0]
    stacked = dataclasses.replace(model, C=np.tile(model.C, (rows, 1)))
    xs, ys = stacked.simulate(10)
    columns = {f"y{k}": column for k, column in enumerate(ys.reshape(10 * rows, -1).T)}
    run = uv.track(model.system(), {"s": {"time": np.arange(10).repeat(rows), **columns}}, smooth=True)
    assert_holds(run, xs, slack=1e-12)
    assert_near(run, 4, stacked.exact(ys, 4), 1.05)

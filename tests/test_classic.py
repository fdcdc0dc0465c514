"""The zonotope and ellipsoid engines, against exact rationals and linear programs."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import linprog
from test_hard_systems import Cloud

import uvar as uv

pytestmark = pytest.mark.parametrize("engine", ["zonotope", "ellipsoid"])
exactly = np.vectorize(Fraction, otypes=[object])


def dense(seed, states, steps):
    """Noise in eighths, and mostly at its bounds. The states are exact rationals."""
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(states, states))
    A, C = A * 0.95 / max(abs(np.linalg.eigvals(A))), rng.normal(size=(-(-states // 2), states))
    x, xs, ys = exactly(4.0 * rng.choice([-1, 1], states)), [], []
    for _ in range(steps):
        xs.append(x)
        ys.append((exactly(C) @ x + exactly(rng.choice([-0.5, 0.5, 0.125], len(C)))).astype(float))
        x = exactly(A) @ x + exactly(rng.choice([-0.125, 0.125], states))
    return A, C, np.array(xs), np.where(rng.random((steps, len(C))) < 0.15, np.nan, ys)


def linear(A, C, scale=1.0, offset=0.0):
    """With each state in units of its own, about an origin of its own."""
    ones = np.ones(len(A)) * scale
    return uv.System(
        uv.Box(offset - 4 * ones, offset + 4 * ones),
        lambda x: (A * ones[:, None] / ones) @ (x - offset) + offset + uv.Box(-ones / 8, ones / 8),
        {"y": lambda x: (C / ones) @ (x - offset) + uv.Box(-0.5, 0.5)},
    )


def exact_bounds(A, C, Y):
    """Of the last state, as a linear program in the start and the noises."""
    n, rows, limits = len(A), [], []
    M = np.eye(n, n * len(Y))
    for k, y in enumerate(Y):
        M = A @ M + np.eye(n, n * len(Y), n * k) if k else M
        seen = ~np.isnan(y)
        rows += [C[seen] @ M, -C[seen] @ M]
        limits += [0.5 + y[seen], 0.5 - y[seen]]
    ranges = [(-4, 4)] * n + [(-0.125, 0.125)] * (n * len(Y) - n)
    rows, limits = np.vstack(rows), np.concatenate(limits)
    return [np.array([s * linprog(s * m, rows, limits, bounds=ranges).fun for m in M]) for s in (1, -1)]


@pytest.mark.parametrize("states", [1, 2, 3, 5, 12, 17])
def test_linear_bounds_lie_between_the_exact_ones_and_the_box(engine, states):
    A, C, X, Y = dense(states, states, 20 if states > 5 else 60)
    run, box = (uv.track(linear(A, C), {"y": Y}, name) for name in (engine, "box"))
    assert not run.conflicts
    assert np.all((exactly(run.lo) <= X) & (exactly(run.hi) >= X))
    assert np.all((box.lo - 1e-12 <= run.lo) & (run.hi <= box.hi + 1e-12))
    lo, hi = exact_bounds(A, C, Y[:8])
    assert np.all((run.lo[7] <= lo + 1e-7) & (hi - 1e-7 <= run.hi[7]))
    assert np.mean((run.hi - run.lo)[-1]) < 5


@pytest.mark.parametrize("states", [3, 12])
def test_units_and_origin_cost_no_width(engine, states):
    A, C, _, Y = dense(0, states, 30)
    scale = 2.0 ** np.resize([-30, 30, 0], states)
    plain, scaled, moved = (
        uv.track(linear(A, C, *frame), {"y": Y}, engine) for frame in ((), (scale,), (1.0, 5400123.5))
    )
    np.testing.assert_allclose((scaled.hi - scaled.lo) / scale, plain.hi - plain.lo, rtol=1e-6)
    np.testing.assert_allclose(moved.hi - moved.lo, plain.hi - plain.lo, rtol=1e-2)


@pytest.mark.parametrize("offset", [0, 5400123.41])
def test_rounding_never_loses_a_corner_that_has_no_noise(engine, offset):
    A, start = np.array([[0.6, -0.8, 0], [0.8, 0.6, 0], [0.3, 0.1, 0.7]]), np.array([offset, 0.1, 0.3])
    system = uv.System(uv.Box(start, start + np.eye(3)[0]), lambda x: A @ x, {"y": lambda x: x[0]})
    run = uv.track(system, {"y": np.full(200, np.nan)}, engine)
    for x in map(exactly, (start, start + np.eye(3)[0])):
        for lo, hi in zip(exactly(run.lo), exactly(run.hi), strict=True):
            assert np.all((lo <= x) & (x <= hi))
            x = exactly(A) @ x
    assert np.all(run.hi[-1] - run.lo[-1] < 2)


def test_exact_readings_find_a_speed(engine):
    system = uv.System(uv.Box([-9, -9], [9, 9]), lambda x: [x[0] + x[1], x[1]], {"y": lambda x: x[0]})
    run = uv.track(system, {"y": 1 + 0.5 * np.arange(6)}, engine)
    assert np.all((run.lo[:, 1] <= 0.5) & (run.hi[:, 1] >= 0.5))
    assert run.hi[-1, 1] - run.lo[-1, 1] < 1e-6


def test_a_flat_image_is_not_empty(engine):
    system = uv.System(uv.Box([-1, -1], [1, 1]), lambda x: np.diag([1.0, 0]) @ x, {"y": lambda x: x[1]})
    run = uv.track(system, {"y": [np.nan, 0, 0]}, engine, keep=True)
    np.testing.assert_allclose([run.lo[-1], run.hi[-1]], [[-1, 0], [1, 0]], atol=1e-12)
    assert not run.conflicts and not run.sets[-1].is_empty() and run.sets[-1].contains([1, 0])


@pytest.mark.parametrize("limit", [1e12, 1e200, np.inf])
def test_the_set_takes_over_once_the_state_is_bounded(engine, limit):
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    system = uv.System(
        uv.Box([-limit] * 2, [limit] * 2), lambda x: turn @ x, {"y": lambda x: x + uv.Box(-1, 1)}
    )
    Y = np.full((40, 2), np.nan)
    Y[2] = 0
    run = uv.track(system, {"y": Y}, engine)
    assert np.all((run.hi[-1] >= 1) & (run.hi[-1] < 1.42))


def test_a_shared_noise_and_uneven_steps_keep_their_link(engine):
    system = uv.System(
        {"a": uv.Box(0, 0), "b": uv.Box(0, 0)},
        {"a": "a + dt * (u + w)", "b": "b + 2 * dt * w"},
        noise={"w": {"within": [0, 1], "shared": True}},
        outputs={"driven": "a - b / 2"},
    )
    run = uv.track(system, {"time": [0, 0.5, 2.5], "u": [2, 3, 0]}, engine)
    np.testing.assert_allclose([run.lo[-1], run.hi[-1]], [[7, 0, 7], [9.5, 5, 7]], atol=1e-5)


def test_a_conflict_that_the_box_misses_is_proved_and_survived(engine):
    system = uv.System(
        uv.Box([-5, 0], [5, 0]),
        lambda x: [x[0], x[0]],
        {"y": lambda x: x[0] - x[1] + uv.Box(-0.1, 0.1)},
    )
    log = {"y": [np.nan, 0, 1, 0]}
    assert not uv.track(system, log, "box").conflicts
    run = uv.track(system, log, engine, keep=True)
    assert [conflict.rows for conflict in run.conflicts] == [{"y": (2,)}]
    last = run.sets[-1]
    assert last.contains([4, 4]) and not last.contains([4, -4]) and len(last.components()) == 1
    np.testing.assert_allclose(last.bounds().hi, [5, 5])


def test_a_pendulum_that_whirls_is_followed_from_any_heading(engine, tmp_path):
    system = uv.System(
        {"theta": uv.angle(), "omega": uv.Box(-9, 9)},
        lambda theta, omega: (theta + 0.05 * omega, omega - 0.1 * np.sin(theta) + uv.Box(-0.01, 0.01)),
        {"y": lambda theta: uv.angle(theta + uv.Box(-0.02, 0.02))},
    )
    X = [(3.13, 6.0)]
    for _ in range(299):
        X.append((X[-1][0] + 0.05 * X[-1][1], X[-1][1] - 0.1 * np.sin(X[-1][0])))
    X = np.array(X)
    run = uv.track(system, {"y": X[:, 0] % (2 * np.pi)}, engine, keep=True, plot=tmp_path / "run.png")
    assert all(run.sets[k].contains(X[k]) for k in range(0, 300, 23))
    assert np.all((run.lo[:, 1] <= X[:, 1]) & (X[:, 1] <= run.hi[:, 1]))
    assert np.max((run.hi - run.lo)[50:, 1]) < 0.6
    assert (tmp_path / "run.png").stat().st_size


@pytest.mark.parametrize("seed", range(20))
def test_every_feasible_trajectory_of_a_hard_system_is_inside(engine, seed):
    cloud = Cloud(seed)
    run = cloud.track(engine)
    assert not run.conflicts
    assert [cloud.escape(run, k) for k in range(run.steps)] == [None] * len(cloud.clouds)


def test_a_live_filter_with_an_outlier_matches_the_track(engine):
    A, C, X, Y = dense(2, 2, 20)
    Y[9] = 50
    system = uv.System(
        uv.Box([-4, -4], [4, 4]),
        lambda x: A @ x + uv.Box(-0.125, 0.125),
        {"y": lambda x: C @ x + uv.Box(-0.5, 0.5)},
        outliers={"y": {"at_most": 1}},
    )
    run, live = uv.track(system, {"y": Y}, engine), uv.Filter(system, engine)
    for y in Y:
        live.add("y", y)
    assert not run.conflicts and np.all((exactly(run.lo) <= X) & (exactly(run.hi) >= X))
    np.testing.assert_array_equal([live.lo, live.hi], [run.lo[-1], run.hi[-1]])


@pytest.mark.parametrize("states", [3, 12])
def test_many_rows_at_a_stamp_and_the_size_of_a_block_change_nothing(engine, states):
    A, C, X, Y = dense(1, states, 12)
    log = {"y": {"time": np.repeat(np.arange(12), 30), "y": np.repeat(Y, 30, axis=0)}}
    run, stepwise, smoothed = (
        uv.track(linear(A, C), log, engine, **options) for options in ({}, {"keep": True}, {"smooth": True})
    )
    np.testing.assert_array_equal([run.lo, run.hi], [stepwise.lo, stepwise.hi])
    assert np.all((run.lo <= smoothed.lo) & (exactly(smoothed.lo) <= X))
    assert np.all((run.hi >= smoothed.hi) & (exactly(smoothed.hi) >= X))
    assert stepwise.sets[-1].contains(X[-1].astype(float))


@pytest.mark.parametrize("offset", [0, 5400123.5])
@pytest.mark.parametrize("states", [2, 6])
def test_sharp_readings_in_a_run_keep_the_exact_state(engine, states, offset):
    """So many cuts fill the zonotope in the middle of a row, and a conflict leaves one of them half done."""
    rng = np.random.default_rng(states)
    A, C = rng.integers(-2, 3, (states, states)) / 16, rng.integers(-8, 9, (20 * states, states)) / 4
    X = [exactly(4.0 * rng.choice([-1, 1], states))]
    for _ in range(5):
        X.append(exactly(A) @ X[-1] + exactly(rng.choice([-0.125, 0.125], states)))
    Y = (X @ exactly(C.T) + exactly(rng.choice([-0.5, 0.5], (6, len(C))))).astype(float)
    Y[3, -1] += 1000
    run, X = uv.track(linear(A, C, 1.0, offset), {"y": Y}, engine), np.array(X) + Fraction(offset)
    assert [conflict.time for conflict in run.conflicts] == [3]
    assert np.all((exactly(run.lo) <= X) & (exactly(run.hi) >= X))

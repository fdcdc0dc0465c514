"""Nonlinear models whose states are linked in more than pairs."""

import numpy as np
import pytest

import uvar as uv


def dense(n, steps=120, **more):
    """A damped, slightly bent rotation, with its noise at the bounds."""
    rng = np.random.default_rng(n)
    a, c = 0.97 * np.linalg.qr(rng.normal(size=(n, n)))[0], rng.normal(size=(n // 2, n))
    truth = [rng.uniform(-1, 1, n)]
    for _ in range(steps - 1):
        truth.append(a @ truth[-1] + 0.05 * np.sin(truth[-1]) + rng.choice([-0.019999, 0.019999], n))
    system = uv.System(
        start=uv.Box(-np.ones(n), np.ones(n)),
        motion=lambda x: a @ x + 0.05 * np.sin(x) + uv.Box(-0.02, 0.02),
        sensors={"y": lambda x: c @ x + uv.Box(-0.1, 0.1)},
        **more,
    )
    return system, truth @ c.T + rng.choice([-0.099999, 0.099999], (steps, n // 2)), np.array(truth)


def holds(run, truth):
    return np.all((run.lo <= truth) & (truth <= run.hi) & (run.lo <= run.estimate) & (run.estimate <= run.hi))


@pytest.mark.parametrize("n", [4, 6, 12])
def test_the_default_is_never_wider_than_a_zonotope(n):
    system, readings, truth = dense(n)
    run, other = (uv.track(system, {"y": readings}, engine) for engine in (None, "zonotope"))
    smoothed = uv.track(system, {"y": readings}, smooth=True)
    assert holds(run, truth) and holds(smoothed, truth) and not run.conflicts
    assert np.all(
        (other.lo <= run.lo) & (run.hi <= other.hi) & (run.lo <= smoothed.lo) & (smoothed.hi <= run.hi)
    )
    assert np.max(run.hi[-1] - run.lo[-1]) < 1


def test_the_kept_set_has_the_links():
    system, readings, truth = dense(4, steps=30)
    run = uv.track(system, {"y": readings}, keep=True)
    assert all(own.contains(point) for own, point in zip(run.sets, truth, strict=True))
    corners = np.where([*np.ndindex(2, 2, 2, 2)], run.hi[-1], run.lo[-1])
    assert not any(map(run.sets[-1].contains, 0.99 * corners + 0.01 * run.estimate[-1]))


@pytest.mark.parametrize("outliers", [{}, {"y": {"at_most": 1, "of": 10}}])
def test_a_wild_row_is_found(outliers):
    system, readings, truth = dense(4, steps=60, outliers=outliers)
    readings[3 if outliers else 40] += 50
    run = uv.track(system, {"y": readings})
    assert holds(run, truth)
    assert [own.line for own in run.outliers] == [3] if outliers else run.conflicts[0].rows == {"y": (40,)}

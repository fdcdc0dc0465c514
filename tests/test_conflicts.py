import itertools

import numpy as np
import pytest

import uvar as uv

both = pytest.mark.parametrize("engine", ["sets", "cells", "box"])
DRIFT, ERROR = 0.125, 1.0


def walker(start=(-50, 50), drift=DRIFT):
    return uv.System(
        uv.Box(*start), lambda x: x + uv.Box(-drift, drift), {"y": lambda x: x + uv.Box(-ERROR, ERROR)}
    )


def exact_bounds(readings, dropped, start=(-50, 50)):
    lo, hi, bounds = *start, []
    for k, y in enumerate(readings):
        lo, hi = (lo - DRIFT, hi + DRIFT) if k else (lo, hi)
        lo, hi = (lo, hi) if k in dropped else (max(lo, y - ERROR), min(hi, y + ERROR))
        bounds.append((lo, hi))
    return np.array(bounds)


@both
def test_a_wild_reading_is_named_and_the_log_goes_on(engine):
    readings = np.zeros(3000)
    readings[2000] = 20
    run = uv.track(walker(), {"y": readings}, engine)
    (conflict,) = run.conflicts
    assert conflict.rows == {"y": (1999, 2000)} and conflict.history == "unneeded" and not conflict.minimal
    assert [(key, len([*group])) for key, group in itertools.groupby(run.status)] == [
        ("guaranteed", 2000),
        ("conflict", 1),
        ("recovered", 999),
    ]
    np.testing.assert_allclose(
        np.hstack([run.lo, run.hi])[2000:], exact_bounds(readings, {1999, 2000})[2000:]
    )


@both
def test_the_row_that_empties_the_set_may_be_innocent(engine):
    readings = [0.0, 0.0, 1.75, 0.0, -0.75, 0.0]
    run = uv.track(walker(), {"y": readings}, engine)
    assert [conflict.rows["y"] for conflict in run.conflicts] == [(2, 4)]
    assert run.lo[2, 0] > 0  # the wrong row cut the truth off
    assert np.all((run.lo[4:] <= 0) & (run.hi[4:] >= 0))


@both
def test_a_wrong_row_from_long_ago_is_dropped_as_history(engine):
    run = uv.track(walker(drift=0), {"y": [1.75, *[0.0] * 100, -0.5, 0.0]}, engine)
    (conflict,) = run.conflicts
    assert (conflict.rows, conflict.history) == ({"y": (101,)}, "dropped")
    assert "earlier history" in str(conflict)
    assert np.all((run.lo[101:] <= 0) & (run.hi[101:] >= 0))


@both
def test_a_row_that_the_model_rules_out_alone_is_minimal(engine):
    (conflict,) = uv.track(walker(), {"y": [0, 1000, 0]}, engine).conflicts
    assert conflict.rows == {"y": (1,)} and conflict.minimal


@both
@pytest.mark.parametrize("seed", range(20))
def test_groups_are_inconsistent_and_later_bounds_hold_without_them(engine, seed):
    rng = np.random.default_rng(seed)
    readings = rng.uniform(-1, 1, 30) + rng.uniform(-4, 4, 30) * (rng.random(30) < 0.1)
    readings[rng.integers(30)] = 6
    run = uv.track(walker(), {"y": readings}, engine)
    assert run.conflicts
    for conflict in run.conflicts:
        alone = exact_bounds(readings, set(range(30)) - set(conflict.rows["y"]))
        assert conflict.history != "unneeded" or np.any(alone[:, 0] > alone[:, 1])
    for k in range(30):
        dropped = {row for conflict in run.conflicts if conflict.time <= k for row in conflict.rows["y"]}
        bounds = exact_bounds(readings[: k + 1], dropped)
        assert np.any(bounds[:, 0] > bounds[:, 1]) or run.lo[k] <= bounds[k, 0] <= bounds[k, 1] <= run.hi[k]


@both
@pytest.mark.parametrize("start", [(-50, 50), (500, 501)])
def test_a_kidnapped_or_misplaced_state_is_found_again(engine, start):
    truth = np.repeat([0.0, 30.0], 100)
    run = uv.track(walker(start), {"y": truth}, engine)
    inside = (run.lo[:, 0] <= truth) & (truth <= run.hi[:, 0])
    assert inside[20:100].all() and inside[120:].all()
    assert run.hi[-1] - run.lo[-1] < 2.01


@both
def test_a_motion_that_leaves_always_is_a_conflict(engine):
    system = uv.System(uv.Box(0, 0), lambda x: x + 1, {"y": "x"}, always=uv.Box(0, 2.5))
    run = uv.track(system, {"y": [np.nan] * 4}, engine)
    assert [*run.status] == ["guaranteed"] * 3 + ["conflict"]
    assert run.conflicts[0].rows == {} and (run.lo[3], run.hi[3]) == (0, 2.5)


def test_thinning_never_drops_a_conflict():
    readings = np.zeros(100)
    readings[37] = 20
    run = uv.track(walker(), {"y": readings}, every=25)
    assert [*run.time] == [0, 25, 37, 50, 75] and run.status[2] == "conflict"

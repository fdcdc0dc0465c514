"""Prediction past the end of a log is a log with more stamps and no more readings."""

import decimal

import numpy as np
import pytest

import uvar as uv


def cart(**files):
    return uv.System(
        {"x": {"within": [-1, 1], "mean": 0, "sigma": 0.5}},
        {"x": "x + dt * (v + w)"},
        {"s": {"y": "x + e"}},
        inputs=["drive"],
        noise={
            "w": {"within": [-0.1, 0.1], "sigma": 0.05, "over": 1},
            "e": {"within": [-0.2, 0.2], "sigma": 0.1},
        },
        files={"drive": files},
    )


def cart_log(more=(), origin=0):
    time = origin + np.array([0, 0.5, 1, 1.25, 1.75, *more])
    return {
        "drive": {"time": time, "v": [1, 1, 1, 1] + [2] * (len(more) + 1)},
        "s": {"time": time[:2], "y": [0, 0.5]},
    }


@pytest.mark.parametrize("engine", ["sets", "box", "kalman", "ekf", "ukf", "particle", "histogram"])
def test_every_engine_goes_on_at_the_usual_spacing(engine):
    for smooth in (False, True)[: 1 + (engine != "particle")]:
        run = uv.track(cart(), cart_log(), engine, smooth, ahead=1.25)
        longer = uv.track(cart(), cart_log([2.25, 2.75, 3]), engine, smooth)
        assert run.time.tolist() == longer.time.tolist()
        assert np.allclose([run.lo, run.hi], [longer.lo, longer.hi], atol=1e-9)


@pytest.mark.parametrize("origin", [0, -10, 1_700_000_000])
def test_a_list_of_times(origin):
    run = uv.track(cart(), cart_log(origin=origin), ahead=origin + np.array([3.25, 2, 2.25]))
    assert (run.time[5:] - origin).tolist() == [2, 2.25, 2.75, 3.25]


def test_the_callers_decimal_context_does_not_move_a_time():
    system, log = cart(max_age=0.6254, unknown={"v": [0, 3]}), cart_log(origin=1_700_000_000)

    def answers():
        run, live = uv.track(system, log, ahead=0.6252), uv.Filter(system)
        for time in log["drive"]["time"]:
            live.add("drive", {"v": 1}, time)
        return run.time.tolist(), run.lo.tolist(), live.predict(1_700_000_003.3).hi.tolist()

    usual = answers()
    with decimal.localcontext(prec=3, traps=[decimal.Inexact]):
        assert answers() == usual


def test_an_input_is_unknown_after_its_max_age():
    held, aged = (
        uv.track(cart(**f), cart_log(), ahead=2) for f in ({}, {"max_age": 1, "unknown": {"v": [0, 3]}})
    )
    assert np.allclose([aged.lo[-1] - held.lo[-1], aged.hi[-1] - held.hi[-1]], [[-2], [1]])
    with pytest.raises(uv.InputError, match="past max_age"):
        uv.track(cart(max_age=1), cart_log(), ahead=2)


def test_a_motion_with_no_dt_takes_whole_steps():
    system = uv.System(uv.Box(0, 1), lambda x: x + 1, {"y": lambda x: x + uv.Box(-9, 9)})
    run = uv.track(system, {"y": [0, 0]}, ahead=[1.2, 1.7, 3.5])
    assert run.time.tolist() == [0, 1, 2, 3, 4]
    assert np.allclose(run.lo[:, 0], run.time)
    assert uv.track(system, {"y": [0, 0]}, ahead=0).steps == 2


def test_finite_states():
    flip = uv.System(
        uv.Categorical({"a": 1, "b": 0}),
        lambda x: uv.Categorical({"a": 0.25, "b": 0.75} if x == "a" else {"a": 1}),
        {"y": lambda x: uv.Categorical({0: 0.5, 1: 0.5})},
    )
    assert np.allclose(uv.track(flip, {"y": [0, 1]}, ahead=1).probabilities[-1], [0.8125, 0.1875])


@pytest.mark.parametrize("ahead", [-1, np.nan, np.inf, "soon", True, [[1, 2], [3]], [1.75], 1e9])
def test_bad_times_are_refused(ahead):
    with pytest.raises(uv.InputError, match="ahead"):
        uv.track(cart(), cart_log(), ahead=ahead)

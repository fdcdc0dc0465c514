"""`Filter` on long and disorderly streams: rows that are lost, and rows that take the quickest way in."""

import pickle
from decimal import Decimal

import numpy as np
import pytest
from test_live import everything, result, row_of

import uvar as uv
from uvar.files.live.clock import float_stamp
from uvar.tracking.live import shortcut, spacing
from uvar.tracking.stamps import from_decimal


def walker(motion="x + dt * w", inputs=(), **budget):
    return uv.System(
        {"x": {"within": [-20, 20], "mean": 0, "sigma": 5}},
        {"x": motion},
        {"y": {"y": "x + e"}},
        inputs=inputs,
        noise={
            "w": {"within": [-0.01, 0.01], "sigma": 0.1} | ({"over": 1} if "dt" in motion else {}),
            "e": {"within": [-1, 1], "sigma": 0.5},
        },
        outliers={"y": budget} if budget else None,
    )


@pytest.mark.parametrize("engine", ["box", "sets"])
@pytest.mark.parametrize("reach", [2, 512])
@pytest.mark.parametrize("delay", [1, 2, 25])
def test_a_lost_row_keeps_wrong_ones_apart(engine, reach, delay, monkeypatch):
    """The truth is 0, and the rows at 3 and 6 are wrong. Without the one at 4, that is two of three."""
    monkeypatch.setattr(spacing, "REACH", reach)
    rows = [(time, {3: 9.0, 6: 1.9}.get(time, 0.95)) for time in range(5 + delay) if time != 4]
    rows += [(4, 0.0), (5 + delay, 1.9 if delay == 1 else 0.95)]
    live, resumed = (uv.Filter(walker(at_most=1, of=3), engine, window=0.5) for _ in range(2))
    for time, y in rows:
        assert live.add("y", y, time) == resumed.add("y", y, time) == (time != 4)
        resumed = pickle.loads(pickle.dumps(resumed))
    assert live.status == "guaranteed" and live.lo[0] < 0 < live.hi[0] < 2.5
    assert everything(live) == everything(resumed) and {outlier.time for outlier in live.outliers} <= {3}


def test_a_lost_row_acts_as_an_empty_one_at_the_step_before():
    rng, system = np.random.default_rng(0), walker(at_most=2, of=6)
    y = rng.uniform(-1, 1, 120) + 1.5 * (np.arange(120) % 6 < 2)
    time, lost = np.arange(120.0), np.arange(3, 110, 7)
    live = uv.Filter(system, "box", window=2)
    for k in np.argsort(time + 8.5 * np.isin(time, lost)):
        live.add("y", y[k], time[k])
    y[lost], time[lost] = np.nan, lost - 1
    run = uv.track(system, {"y": {"time": time, "y": y}}, "box")
    assert result(live) == row_of(run, -1) and live.late == len(lost) and live.lo[0] < 0 < live.hi[0]


def test_a_stale_row_from_before_all_others_costs_nothing(monkeypatch):
    monkeypatch.setattr(spacing, "REACH", 2)
    live = uv.Filter(walker(at_most=1, of=3), "box")
    for time in range(10, 50):
        live.add("y", 0.9 * (-1) ** time * (time < 20), time)
    before = result(live)
    assert not live.add("y", 0.0, 0) and result(live) == before


@pytest.mark.parametrize(
    ("motion", "time", "status"),
    [("x + 1", 2, "recovered"), ("x + 1", 1, "guaranteed"), ("x", 2, "guaranteed")],
)
def test_a_motion_with_no_dt_may_lose_a_step(motion, time, status):
    live = uv.Filter(walker(motion), "box")
    for known in (0, 1, 3, 4):
        live.add("y", None, known)
    assert not live.add("y", None, time) and live.status == status


def test_a_float_stamp_is_its_shortest_decimal():
    rng = np.random.default_rng(0)
    times = 10 ** rng.uniform(0, 11, 3000)
    ties, powers = np.floor(times) + rng.integers(256, size=3000) / 256, 2.0 ** np.arange(1, 37)
    for time in np.concatenate([times, ties, times.round(5), np.nextafter(powers, 0)]).tolist():
        assert complex(*float_stamp(time)) == from_decimal(Decimal(repr(time)))


@pytest.mark.parametrize("clock", [None, float, np.float64, repr])
def test_a_long_streak_equals_track(clock):
    """It is broken by a wild, an empty and a late row, and by one that joins a step at a checkpoint."""
    rng, system = np.random.default_rng(0), walker("x + dt * w" if clock else "x + w", at_most=1, of=9)
    y = rng.normal(0, 0.5, 4000)
    y[[700, 3990]], y[900] = 50, np.nan
    time = 1.7e9 + np.cumsum(rng.uniform(0.005, 0.02, 4000))
    time[[256, 257, 258]], time[[3900, 3950]] = time[256], time[[3950, 3900]]
    live = uv.Filter(system, "kalman")
    for k, (value, stamp) in enumerate(zip(y.tolist(), time.tolist(), strict=True)):
        live.add("y", value, clock and clock(stamp))
        live = pickle.loads(pickle.dumps(live)) if k == 3800 else live
    log, end = ({"y": {"time": time, "y": y}}, time[-1] + 1) if clock else ({"y": y}, 4002)
    run = uv.track(system, log, "kalman", ahead=[end])
    assert result(live) == row_of(run, np.searchsorted(run.time, live.time))
    assert result(live.predict(end)) == row_of(run, -1)
    assert [own.line for own in live.outliers] == [own.line for own in run.outliers] == [700, 3990]


def test_a_refused_input_leaves_no_checkpoint_behind(monkeypatch):
    """One at the newest stamp would lack the rows that join it later."""
    monkeypatch.setattr(shortcut, "SPACING", 1)
    live, clean = (uv.Filter(walker("x + dt * (u + w)", ["drive"]), "kalman") for _ in range(2))
    for own in (live, clean):
        own.add("drive", 1.0, 0.0), own.add("y", 0.0, 1.0)
        if own is live:
            with pytest.raises(uv.InputError, match="is empty"):
                own.add("drive", None, 2.0)
        own.add("y", 3.0, 1.0), own.add("y", 2.0, 2.0), own.add("y", 2.0, 1.5)
    assert result(live) == result(clean)


def test_a_streak_keeps_to_a_model_s_period():
    from scipy.signal import StateSpace

    noises = dict.fromkeys(("start", "process", "measurement"), uv.Gaussian(0, 1))
    system = uv.System.from_state_space(
        StateSpace([[0.5]], np.zeros((1, 0)), [[1]], np.zeros((1, 0)), dt=0.1), **noises
    )
    time, y, live = 1.7e9 + 0.1 * np.arange(20), np.arange(20.0), uv.Filter(system)
    for stamp, value in zip(time, y, strict=True):
        live.add("y", [float(value)], stamp)
    with pytest.raises(uv.InputError, match=r"the model's dt is 0\.1 s"):
        live.add("y", [0.0], time[-1] + 0.10001)
    assert result(live) == row_of(uv.track(system, {"y": {"time": time, "y": y[:, None]}}), -1)


def test_a_subclass_may_override_add():
    class Doubling(uv.Filter):
        def add(self, name, row=None, time=None):
            return super().add(name, 2 * row, time)

    live = Doubling(walker(), "box")
    live.add("y", 3.0, 0.0)
    assert live.estimate[0] == pytest.approx(6)

"""`Filter` against `track`, which reads whole logs by other code."""

import csv
import datetime
import gzip
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import uvar as uv
from uvar.files.live import identity
from uvar.tracking.beliefs import BeliefTracker, Collapse
from uvar.tracking.live import replay
from uvar.tracking.particles.engine import Particles

ENGINES = ["sets", "box", "ekf", "ukf", "particle", "histogram"]
POSTS = {"posts": {"post": ["a", "b", "7"], "x": [0.0, 6, 3], "y": [0.0, 1, 7]}}
SAVED = Path(__file__).parent / "saved"


def robot(outliers=None, limit=0.3):
    return uv.System(
        start={name: {"within": [1, 4], "mean": 2.5, "sigma": 0.5} for name in "xy"},
        motion={"x": "x + dt * (u + ex)", "y": "y + dt * (v + ey)"},
        inputs=["east", "north"],
        sensors={
            "radio": {"d": "hypot(posts.x - x, posts.y - y) + e"},
            "fix": {"x": "x + k * f", "y": "y + g"},
        },
        noise={name: {"within": [-limit, limit], "sigma": 0.1, "over": 1} for name in ("ex", "ey")}
        | {name: {"within": [-0.3, 0.3], "sigma": 0.1} for name in "efg"},
        tables={"posts": {"key": "post"}},
        files={"east": {"max_age": 0.3, "unknown": {"u": [-1, 1]}}},
        outliers=outliers,
    )


def drive(steps=60, wild=(), seed=0):
    """(name, time, cells), in order of time. Some stamps have several rows, and some cells are empty."""
    rng, at, rows = np.random.default_rng(seed), np.array([2.0, 3.0]), []
    speed = rng.uniform(-0.5, 0.5, 2)
    for k in range(steps):
        time = 100 + k * 0.1
        for axis, (name, column) in enumerate([("east", "u"), ("north", "v")]):
            if k == 2 or (k > 2 and rng.random() < 0.4):
                speed[axis] = rng.uniform(-0.5, 0.5)
                rows.append((name, time, {column: float(speed[axis])}))
        for post in rng.integers(3, size=rng.integers(3) + (k in wild)):
            d = np.hypot(POSTS["posts"]["x"][post] - at[0], POSTS["posts"]["y"][post] - at[1])
            d += rng.uniform(-0.1, 0.1)
            rows.append(("radio", time, {"post": ["a", "B", 7.0][post], "d": float(d)}))
        if k in wild:
            rows[-1][2]["d"] += 3
        if rng.random() < 0.3:
            x, y = np.where(rng.random(2) < 0.3, np.nan, at + rng.uniform(-0.1, 0.1, 2)).tolist()
            rows.append(("fix", time, {"x": x, "y": y, "k": np.nan if k % 7 == 0 else 1.5}))
        at += 0.1 * speed * (k >= 2)
    return rows


def troubled(engine):
    """Row 22 is beyond the budget, which would collapse the particles. A grid is slow."""
    if engine == "histogram":
        return drive(14, wild=[10])
    return drive(wild=[20, 45] if engine == "particle" else [20, 22, 45])


def as_log(rows):
    log = {}
    for name, time, cells in rows:
        for column, value in (cells | {"time": time}).items():
            log.setdefault(name, {}).setdefault(column, []).append(value)
    return log | POSTS


def options(engine):
    return {"particle": {"particles": 500}, "histogram": {"cells": 8}}.get(engine, {})


def fed(rows, engine="sets", system=None, **more):
    live = uv.Filter(system or robot(), engine, tables=POSTS, **options(engine), **more)
    for name, time, cells in rows:
        assert live.add(name, cells, time)
    return live


def result(live):
    return live.time, live.estimate.tolist(), live.lo.tolist(), live.hi.tolist(), live.status


def row_of(run, k):
    return run.time[k], run.estimate[k].tolist(), run.lo[k].tolist(), run.hi[k].tolist(), run.status[k]


def everything(live):
    return result(live), live.conflicts, live.outliers, live.skipped, live.late, live.log_likelihood


@pytest.mark.parametrize("budget", [None, {"radio": {"at_most": 1, "of": 12}}])
@pytest.mark.parametrize("engine", ENGINES)
def test_every_step_equals_track(engine, budget):
    system = robot(budget)
    rows = drive() if engine == "particle" and not budget else troubled(engine)
    run, live, found = uv.track(system, as_log(rows), engine, **options(engine)), fed([], engine, system), {}
    for name, time, cells in rows:
        live.add(name, cells, time)
        found[live.time] = result(live)
    assert found.pop(None)[-1] == "waiting"
    assert [*found.values()] == [row_of(run, k) for k in range(run.steps)]
    assert (live.conflicts, live.outliers) == (run.conflicts, run.outliers)
    assert bool(live.outliers) == bool(budget)
    assert sorted(live.skipped) == sorted(run.skipped)
    assert live.log_likelihood == pytest.approx(run.log_likelihood)


@pytest.mark.parametrize("engine", ENGINES)
def test_late_rows_give_the_same_answer(engine):
    system, rows = (
        robot({"radio": {"at_most": 1, "of": 12}}),
        troubled(engine),
    )
    rng, live = np.random.default_rng(1), fed([], engine, system, window=0.7)
    arrived = sorted(rows, key=lambda row: row[1] + 0.69 * rng.random() * (rng.random() < 0.3))
    for k, (name, time, cells) in enumerate(arrived):
        assert live.add(name, cells, time)
        if k % 3 == 0 and live.time:
            live.predict(live.time + 0.2)
    run = uv.track(system, as_log(arrived), engine, **options(engine))
    assert result(live) == row_of(run, -1)
    assert (live.conflicts, live.outliers) == (run.conflicts, run.outliers)


def walk():
    return uv.System(
        {"x": {"mean": 0, "sigma": 1}},
        {"x": "x + dt * w"},
        {"y": {"y": "x + e"}},
        noise={"w": {"sigma": 1, "over": 1}, "e": {"sigma": 1}},
    )


@pytest.mark.parametrize(("window", "mean", "variance"), [(1, 5.75, 0.625), (0.999, 6, 0.75)])
def test_a_late_reading_by_hand(window, mean, variance):
    live = uv.Filter(walk(), window=window)
    used = [live.add("y", None, 0), live.add("y", 8, 2), live.add("y", 3, 1)]
    assert (live.distribution.mean, live.distribution.cov) == pytest.approx((mean, variance))
    assert (used[-1], live.late) == (window == 1, window != 1)
    assert ("y, row 2 came more than 0.999 s late, and could not be used" in live.skipped) == live.late


def test_a_late_reading_narrows_a_set():
    live = uv.Filter(
        uv.System({"x": {}}, {"x": "x + dt"}, {"y": {"y": "x + r * e"}}, noise={"e": {"within": [-1, 1]}})
    )
    live.add("y", {"time": 2, "y": 2.5, "r": 0.5})
    live.add("y", {"time": 1, "y": 1.65, "r": 0.15})
    assert live.lo[0] <= 2.5 and live.hi[0] >= 2.8 and live.hi[0] - live.lo[0] == pytest.approx(0.3)
    assert live.set.contains([2.6]) and not live.set.contains([2.9])


def test_an_input_that_is_too_late_ends_the_guarantee():
    live = fed(drive())
    before = result(live)
    assert not live.add("north", {"v": 0.1}, 101)
    assert before[-1] == "guaranteed" and result(live) == (*before[:-1], "recovered")


A = np.array([[1, 0.1], [0, 1]])


def cart(noise):
    return uv.System(
        noise([0, 0], 9), lambda x, u: A @ x + u * A[1] + noise(0, 0.1), {"y": lambda x: x + noise(0, 1)}
    )


@pytest.mark.parametrize("noise", [uv.Gaussian, lambda mean, size: uv.Box(np.subtract(mean, size), size)])
def test_with_no_times_each_row_is_a_step(noise):
    rng, system = np.random.default_rng(0), cart(noise)
    u, Y = rng.uniform(-0.01, 0.01, 700), rng.uniform(-0.5, 0.5, (700, 2))
    Y[rng.random(Y.shape) < 0.2] = np.nan
    run, live = uv.track(system, {"u": u, "y": Y}), uv.Filter(system)
    for k in range(len(Y)):
        rows = [("u", u[k]), ("y", Y[k] if k % 3 else Y[k].tolist())]
        for name, row in rows[:: 1 if k % 2 else -1]:
            live.add(name, row)
        assert result(live) == row_of(run, k)
    longer = uv.track(system, {"u": np.append(u, [u[-1]] * 3), "y": np.vstack([Y, np.full((3, 2), np.nan)])})
    assert result(live.predict(702)) == row_of(longer, -1) and result(live) == row_of(run, -1)
    live.add("u", 0), live.add("u", 0)
    with pytest.raises(uv.InputError, match="y, row 700: with no times this is for step 700, but the filter"):
        live.add("y", Y[0])


@pytest.mark.parametrize("engine", ENGINES)
def test_predict_equals_track_ahead(engine):
    live = pickle.loads(pickle.dumps(fed(rows := drive(24), engine, window=0)))
    run = uv.track(robot(), as_log(rows), engine, ahead=[103.05], **options(engine))
    assert result(live.predict(103.05)) == row_of(run, -1)
    assert (
        result(live.predict(live.time)) == result(live) == row_of(run, np.searchsorted(run.time, live.time))
    )


def weather():
    return uv.System(
        uv.Categorical({"dry": 0.5, "wet": 0.5}),
        lambda sky: uv.Categorical({"dry": 0.9, "wet": 0.1} if sky == "dry" else {"dry": 0.3, "wet": 0.7}),
        {
            "coat": lambda sky: uv.Categorical(
                {"on": 0.2, "off": 0.8} if sky == "dry" else {"on": 0.9, "off": 0.1}
            ),
            "damp": lambda sky: uv.Gaussian(sky == "wet", 0.25),
        },
    )


def test_finite_states_and_labels():
    log = {"coat": ["on", None, "off", "on"], "damp": [0.9, 0.2, np.nan, 1.4]}
    run, live = uv.track(weather(), log, keep=True), uv.Filter(weather())
    for k in range(4):
        live.add("damp", log["damp"][k]), live.add("coat", log["coat"][k])
        live = pickle.loads(pickle.dumps(live))
        assert live.distribution.probabilities == run.distributions[k].probabilities
    with pytest.raises(uv.InputError, match="coat, row 4: 'of' in column 'coat' is not one of its labels"):
        live.add("coat", "of")


NOON = datetime.datetime(2024, 5, 1, 12)


@pytest.mark.parametrize(
    ("times", "unit"),
    [
        (
            [-0.30000000000000004, 1e-7, 0.0030000000000000005, 0.1, 0.30000000000000004, 1714564800.1234567],
            "s",
        ),
        ([1714564800_000000001, 1714564800_000000003, 1714564801_500000000], "ns"),
        ([0.5, 7.25, 1e9 + 0.1], "ms"),
        ([np.float32(0.1), np.float32(0.7)], "s"),
        (["1.5", "2e0", Decimal("2.000000000000000001")], "s"),
        ([NOON + datetime.timedelta(microseconds=k) for k in (0, 1, 2_500_007)], "s"),
        ([NOON.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=k))) for k in (2, 1)], "s"),
        ([np.datetime64(NOON, "ns") + k for k in (0, 1, 10**9)], "s"),
        (["2024-05-01T12:00:00Z", "2024-05-01T14:00:00.25+02:00"], "s"),
    ],
)
def test_stamps_mean_what_they_do_in_a_log(times, unit):
    files = {"y": {"time": {"column": "time", "unit": unit}}}
    system = uv.System({"x": {"within": [0, 0]}}, {"x": "x + dt"}, {"y": {"y": "x"}}, files=files)
    run, live = (
        uv.track(system, {"y": {"time": times, "y": [np.nan] * len(times)}}, "box"),
        uv.Filter(system, "box"),
    )
    for k, time in enumerate(times):
        live.add("y", None, time)
        assert result(live) == row_of(run, k)


def test_single_precision_is_widened_and_curves_are_read():
    system = uv.System({"x": {}}, None, {"y": {"y": "x + interp(s, c.a, c.b)"}}, tables={"c": {}})
    tables = {"c": {"a": [0.0, 1], "b": [0.0, 2]}}
    live = pickle.loads(pickle.dumps(uv.Filter(system, "box", tables=tables)))
    live.add("y", {"y": np.float32(1.1), "s": "0.5"})
    assert live.lo[0] < 0.1 < live.hi[0] < 0.100001
    with pytest.raises(uv.InputError, match="the model needs the tables c; give their folder"):
        uv.Filter(system)


@pytest.mark.parametrize("engine", ["sets", "ekf", "particle"])
def test_a_bad_row_changes_nothing(engine):
    rows = drive(30)
    live = fed(rows[:-5], engine)
    before, now, last = everything(live), live.time, [row for row in rows[:-5] if row[0] == "north"][-1]
    for name, cells, time, message in [
        ("radoi", {}, now, "did you mean 'radio'"),
        ("radio", {"post": "a"}, now, "there is no cell 'd'"),
        ("radio", {"post": "z", "d": 1}, now, "post 'z' is not in posts"),
        ("radio", {"post": "a", "d": "far"}, now, "'far' in 'd' is not a number"),
        ("radio", {"post": "a", "d": [1, 2]}, now, "is not a number"),
        ("radio", [1, 2], now, "expected a dict with d, post"),
        ("radio", {"post": "a", "d": 1}, None, "the model needs its time"),
        ("radio", {"post": "a", "d": 1}, np.nan, "a live row needs one"),
        ("radio", {"post": "a", "d": 1}, 1e15, "too large a time"),
        ("radio", {"post": "a", "d": 1}, NOON, "cannot be lined up"),
        ("north", {"v": None}, now + 1, "the input 'v' is empty"),
        ("north", {"v": 9}, last[1], "two values at one time stamp"),
        *[("radio", {"post": "a", "d": 1e6}, now + 1, "collapsed")] * (engine == "particle"),
    ]:
        with pytest.raises(uv.InputError, match=message):
            live.add(name, cells, time)
        assert everything(live) == before
    for name, time, cells in rows[-5:]:
        live.add(name, cells, time)
    assert everything(live) == everything(fed(rows, engine))


def crowd(count):
    """Two stamps with that many readings each, of two sensors in turn."""
    rng, rows = np.random.default_rng(0), []
    for time in (0.0, 0.1):
        rows += [("east", time, {"u": 0.0}), ("north", time, {"v": 0.0})]
        for x, y, e in rng.uniform(-0.1, 0.1, (count // 2, 3)).tolist():
            d = float(np.hypot(POSTS["posts"]["x"][0] - 2, POSTS["posts"]["y"][0] - 3))
            rows += [
                ("fix", time, {"x": 2 + x, "y": 3 + y, "k": 1.0}),
                ("radio", time, {"post": "a", "d": d + e}),
            ]
    return rows


@pytest.mark.parametrize("engine", ["ekf", "particle", "histogram"])
def test_a_crowded_stamp_equals_track_and_runs_each_row_a_few_times(engine, monkeypatch):
    rows, counts, run = crowd(40), [], BeliefTracker.run
    whole = uv.track(robot(), as_log(rows), engine, **options(engine))

    def counting(tracker, blocks, stride):
        counts.extend(len(block.sensors) for block in blocks)
        return run(tracker, blocks, stride)

    monkeypatch.setattr(BeliefTracker, "run", counting)
    live = fed(rows, engine)
    assert result(live) == row_of(whole, 1)
    assert sum(counts) < 3 * len(rows)


def test_a_crowded_stamp_refuses_a_wild_row_and_lists_those_that_collapse_together(monkeypatch):
    rows, weigh = crowd(12), Particles._weigh
    live = fed(rows[:-2], "particle")
    with pytest.raises(uv.InputError, match="collapsed"):
        live.add("radio", {"post": "a", "d": 1e6}, 0.1)
    assert everything(live) == everything(fed(rows[:-2], "particle"))

    def frail(engine, block, own, *rest):
        if len(own) > 10 and block.stamps[0]:
            raise Collapse("too many")
        weigh(engine, block, own, *rest)

    monkeypatch.setattr(Particles, "_weigh", frail)
    assert all(live.add(name, cells, time) for name, time, cells in rows[-2:])
    assert result(live) == result(fed(rows[:-2], "particle"))
    assert sorted(live.skipped) == [
        f"{name}, row 11 could not be used with the other rows at its time" for name in ("fix", "radio")
    ]


def test_a_fault_in_a_quick_step_changes_nothing():
    system = uv.System(uv.Gaussian(0, 1), lambda x: x, {"y": lambda x, s: x / s + uv.Gaussian(0, 1)})
    live = uv.Filter(system)
    live.add("y", {"y": 1.0, "s": 1.0})
    with pytest.raises(uv.InputError, match="has no finite value"):
        live.add("y", {"y": 1.0, "s": 0.0})
    live.add("y", {"y": 2.0, "s": 1.0})
    assert (live.time, live.estimate[0]) == (1, pytest.approx(1))


@pytest.mark.parametrize("engine", ENGINES)
def test_a_resumed_filter_goes_on_the_same(engine, tmp_path):
    budget = {"radio": {"at_most": 1, "of": 12}}
    rows, live = (
        troubled(engine),
        fed([], engine, robot(budget), window=0.3),
    )
    for k, (name, time, cells) in enumerate(rows):
        if k % 25 == 0:
            uv.save(live, tmp_path / "f")
            live = pickle.loads(pickle.dumps(uv.load(tmp_path / "f", system=robot(budget))))
        live.add(name, cells, time)
    straight = fed(rows, engine, robot(budget), window=0.3)
    late = {"x": None, "y": straight.estimate[1], "k": 1}
    assert live.add("fix", late, straight.time - 0.25) and straight.add("fix", late, straight.time - 0.25)
    assert everything(live) == everything(straight) and live.resumed == "exactly"


@pytest.mark.parametrize("engine", ["sets", "ekf", "particle", "histogram"])
def test_files_from_the_first_release_still_open(engine):
    """Each was saved after `drive(60)` with a window of 0.3. Never write them again."""
    rows, live = drive(80), uv.load(SAVED / f"{engine}-1.uvar", system=robot())
    for name, time, cells in rows[len(drive(60)) :]:
        live.add(name, cells, time)
    straight = fed(rows, engine)
    assert live.estimate == pytest.approx(straight.estimate, abs=0.05)
    assert live.hi - live.lo == pytest.approx(straight.hi - straight.lo, rel=0.3)
    with pytest.raises(uv.InputError, match="saved with another model"):
        uv.load(SAVED / f"{engine}-1.uvar", system=robot(limit=0.31))


def test_another_build_resumes_a_set_from_its_bounds(tmp_path, monkeypatch):
    live = fed(drive(wild=[10]), window=0.2)
    uv.save(live, tmp_path / "f")
    monkeypatch.setattr("uvar.files.digests.build", lambda: "another")
    monkeypatch.setattr(identity, "_INCIDENTAL", {"tape"})  # so that the digests differ
    later = uv.load(tmp_path / "f", system=robot())
    assert (later.resumed, later.status, later.conflicts) == ("from bounds", "recovered", live.conflicts)
    assert later.lo == pytest.approx(live.lo, abs=0.1) and later.set.contains(live.estimate)


def test_bad_files_are_refused(tmp_path):
    uv.save(fed(drive(10)), path := tmp_path / "f")
    whole, head = path.read_bytes(), b"uvar filter 1\n"
    for system, message in [
        (None, "pass system="),
        (robot(limit=0.3000001), "another model"),
        (3, "needs a System"),
    ]:
        with pytest.raises(uv.InputError, match=message):
            uv.load(path, system=system)
    flipped = whole[:300] + bytes([whole[300] ^ 1]) + whole[301:]
    for data in (whole[:-3], flipped, head, head + gzip.compress(b'{"dict":[]}'), head[:-2]):
        path.write_bytes(data)
        with pytest.raises(uv.InputError, match="damaged"):
            uv.load(path, system=robot())
    path.write_bytes(whole.replace(b"1", b"2", 1))
    with pytest.raises(uv.InputError, match="a later uvar"):
        uv.load(path, system=robot())


@pytest.mark.parametrize("engine", ["box", "kalman"])
def test_memory_is_flat_and_lists_are_capped(engine, monkeypatch, tmp_path):
    monkeypatch.setattr(replay, "LISTED", 5)
    noise = {"within": [-1, 1], "sigma": 0.3}
    system = uv.System(
        {"x": noise | {"mean": 0}},
        {"x": "x / 2 + w"},
        {"y": {"y": "x + e"}},
        noise={"w": noise, "e": noise},
        outliers={"y": {"at_most": 1, "of": 5}} if engine == "kalman" else None,
    )
    live, sizes = uv.Filter(system, engine), []
    for _ in range(3):
        for k in range(600):
            live.add("y", 50.0 * (k % 50 == 49))
        uv.save(live, tmp_path / "f")
        sizes.append(len(gzip.decompress((tmp_path / "f").read_bytes().partition(b"\n")[2])))
    assert live.conflict_count + live.outlier_count == 36 and len(live.conflicts + live.outliers) < 12
    assert max(sizes) < 60_000


def test_a_real_log_from_a_csv_reader(shared, tmp_path):
    model, log, rows = shared / "models/woods.toml", shared / "logs/woods", []
    for name in ("readings", "odometry"):
        with open(log / f"{name}.csv", encoding="utf-8") as file:
            rows += [(name, row) for row in csv.DictReader(file) if float(row["time"]) < 40]
    live = uv.Filter(model, tables=log)
    for name, row in sorted(rows, key=lambda pair: float(pair[1]["time"])):
        live.add(name, row)
    uv.save(live, tmp_path / "robot.uvar")
    run = uv.track(model, log)
    assert result(uv.load(tmp_path / "robot.uvar")) == row_of(run, np.searchsorted(run.time, 40) - 1)

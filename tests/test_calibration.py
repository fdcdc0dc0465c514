"""Calibration, on simulated logs whose constants and noises are known, and on real ones."""

import functools
import os
import re
import runpy
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import simulate
from click.testing import CliRunner

import uvar as uv
from uvar.cli.main import app

ROOT = Path(__file__).parents[1]
RAIL = """\
# A cart on a rail.

[constants]
gain   = 1  # of the wheels
offset = 0
g = 9.81

[state]
x = { within = [-5, 5] }

[noise]
w = { within = [-2, 2] } # wheel slip

[noise.e]
within = [-5, 5]

[motion.wheels]
x = "x + dt * (gain * v + w)"

[sensors.laser]
y = "g / 9.81 * x + offset + e"
"""


def rail(seed, count=1200, unit=1.0, origin=0.0, gaussian=False, memory=0.0):
    """The gain is 1.2 and the offset 0.7. Unless Gaussian, w is within 0.2 and e within 0.5."""
    rng, time = np.random.default_rng(seed), np.arange(count) / 10
    w, e = rng.normal(0, 1, (2, count)) if gaussian else rng.uniform(-1, 1, (2, count))
    for k in range(1, count):
        e[k] = memory * e[k - 1] + np.sqrt(1 - memory**2) * e[k]
    v = np.sin(time / 3)
    moves = (1.2 * v + 0.2 * w) / 10
    x = np.cumsum(moves) - moves
    log = {
        "wheels": {"time": time, "v": unit * v},
        "laser": {"time": time, "y": origin + unit * (x + 0.7 + e / 2)},
    }
    return log, {"time": time, "x": origin + unit * x}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "rail.toml").write_text(RAIL)
    return tmp_path / "rail.toml"


@pytest.fixture
def quick(model):
    """Calibrate with the constants right, since fitting them takes most of the time."""

    def run(log, truth, settings=(), output=None):
        right = {"constants.gain": 1.2, "constants.offset": 0.7}
        return uv.calibrate(uv.load(model, set=right | dict(settings)), log, truth, fit=[], output=output)

    return run


def covers(noise, bound, slack=1.15):
    return -slack * bound < noise.within[0] < -0.95 * bound and 0.95 * bound < noise.within[1] < slack * bound


def test_wrong_constants_and_noises_are_fitted_and_the_file_keeps_its_comments(model, tmp_path):
    result = uv.calibrate(model, *rail(0), output=tmp_path / "fitted.toml")
    assert result.constants == pytest.approx({"gain": 1.2, "offset": 0.7}, abs=0.03)
    w, e = result.noises["w"], result.noises["e"]
    assert covers(w, 0.2) and covers(e, 0.5)
    assert (w.over, e.over) == (1, None)
    assert (w.sigma, e.sigma) == pytest.approx((0.2 / 30**0.5, 0.5 / 3**0.5), rel=0.3)
    assert "The bounds held" in result.summary and result.held_out.start == 80

    old, new = RAIL.splitlines(), (tmp_path / "fitted.toml").read_text().splitlines()
    assert [line.split()[0] for line in old if line not in new] == ["gain", "offset", "w", "within"]
    assert f"gain   = {result.constants['gain']}  # of the wheels" in new
    assert any(line.endswith("over = 1.0 } # wheel slip") for line in new)
    assert uv.load(tmp_path / "fitted.toml").noises == result.system.noises
    log, truth = rail(1)
    assert uv.track(result.system, log, truth=truth).score.inside >= 0.999


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 5400123.41)])
def test_no_scale_is_hidden(model, unit, origin):
    start = {"state.x.within": [origin - unit, origin + unit], "sensors.laser.y": "x + offset + e"}
    result = uv.calibrate(uv.load(model, set=start), *rail(0, unit=unit, origin=origin))
    assert result.constants == pytest.approx({"gain": 1.2, "offset": 0.7 * unit}, rel=0.04)
    assert covers(result.noises["w"], 0.2 * unit) and covers(result.noises["e"], 0.5 * unit)


def test_the_noises_may_have_no_bounds_at_first(quick):
    result = quick(*rail(0), {"noise.w": {}, "noise.e": {}})
    assert covers(result.noises["w"], 0.2) and covers(result.noises["e"], 0.5)


def test_a_fitted_file_finds_its_map(model, tmp_path):
    (tmp_path / "out").mkdir()
    walls = '{"type": "Polygon", "coordinates": [[[-9, -1], [9, -1], [9, 1], [-9, 1], [-9, -1]]]}'
    (tmp_path / "hall.geojson").write_text(walls)
    hall = {"state.z.within": [0, 0], "maps.hall": {"path": "hall.geojson", "always": ["x", "z"]}}
    uv.calibrate(uv.load(model, set=hall), rail(0, 20)[0], output=tmp_path / "out" / "fitted.toml")
    assert uv.load(tmp_path / "out" / "fitted.toml").map_paths == [str(tmp_path / "hall.geojson")]


def test_constants_can_be_chosen(model):
    assert [*uv.calibrate(model, *rail(0), fit=["g"]).constants] == ["g"]
    result = uv.calibrate(model, *rail(0), fit=[])
    assert not result.constants and result.noises["e"].mean == pytest.approx(0.7, abs=0.05)


def test_constants_that_the_log_cannot_settle_are_kept(model):
    twins = {
        "motion.wheels.x": "x + dt * (gain * g / 9.81 * v + w)",
        "sensors.laser.y": "x + 0.7 + (1 + offset) * e",
    }
    result = uv.calibrate(uv.load(model, set=twins), *rail(0))
    assert not result.constants
    assert "Kept gain, as the log cannot tell it from g" in result.summary
    assert "Kept offset, as the log says nothing of it" in result.summary


def test_the_truths_jitter_gaps_and_spikes_do_not_widen_the_motion(quick):
    log, truth = rail(2, 3000)
    truth["x"] += np.random.default_rng(0).normal(0, 0.02, 3000)  # from step to step, speeds of 1
    truth["x"][700] += 30
    result = quick(log, {key: np.delete(a, np.s_[1000:1200]) for key, a in truth.items()})
    assert np.abs(result.noises["w"].within).max() < 0.25 and covers(result.noises["e"], 0.5, 1.3)
    assert "Spikes in the truth, left out: line 700." in result.summary
    log, truth = rail(3)
    assert uv.track(result.system, log, truth=truth).score.inside >= 0.999


def test_sigmas_allow_for_correlated_errors(model, quick):
    result = quick(*rail(0, 3000, gaussian=True, memory=0.95))
    log, truth = rail(1, 3000, gaussian=True, memory=0.95)
    plain = {"noise.e.sigma": 0.5, "noise.w.sigma": 0.2, "noise.w.over": "step"}
    plain = uv.load(model, set=plain | {"constants.gain": 1.2, "constants.offset": 0.7})
    fitted, plain = (uv.track(system, log, "ekf", truth=truth).score for system in (result.system, plain))
    assert plain.inside < 0.7 and fitted.inside >= 0.95
    assert fitted.rms_error["x"] <= 1.2 * plain.rms_error["x"]


def test_wild_rows_get_a_budget_and_a_calm_log_takes_none_away(quick, tmp_path):
    log, truth = rail(0, 600)
    log["laser"]["y"][[100, 103, 500]] += [9, -20, 6]
    result = quick(log, truth, output=tmp_path / "fitted.toml")
    assert result.wild == {"laser": [100, 103, 500]} and covers(result.noises["e"], 0.5)
    budget = tomllib.loads((tmp_path / "fitted.toml").read_text())["outliers"]["laser"]
    assert budget["at_most"] in (2, 3) and budget["of"] == 20
    calm = uv.calibrate(tmp_path / "fitted.toml", *rail(1, 100), fit=[])
    assert calm.system.outliers["laser"].at_most == budget["at_most"]


def test_a_heavy_tail_gets_a_budget(quick):
    log, truth = rail(0, 300)
    log["laser"]["y"][10:100:10] += np.geomspace(0.6, 4.5, 9)  # with no gap
    assert quick(log, truth).wild == {"laser": [90]}


def test_validation_says_when_the_end_broke_the_bounds(quick):
    log, truth = rail(0)
    log["laser"]["y"][900:] += np.random.default_rng(0).uniform(-0.4, 0.4, 300)
    result = quick(log, truth)
    assert result.held_out.inside < 0.999 and "The bounds did not hold" in result.summary
    assert result.whole.inside == 1 and result.noises["e"].within[1] > 0.8
    assert result.summary.splitlines()[-1].startswith("Validation failed")


def test_a_failed_fit_says_why_and_does_not_replace_the_model(quick, model):
    with pytest.raises(uv.InputError, match=r"(?s)not written over.*truth starts at x = 0,.*Do not trust"):
        quick(*rail(0, 100), {"state.x.within": [50, 51]}, output=model)
    assert model.read_text() == RAIL


def test_a_model_that_has_changed_is_not_replaced(model):
    system = uv.load(model)
    model.write_text(RAIL + "# a new thought")
    with pytest.raises(uv.InputError, match="has changed"):
        uv.calibrate(system, rail(0, 20)[0], output=model)
    assert model.read_text().endswith("thought")


def test_a_read_only_output_is_refused(model, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # as root may write anything
    with pytest.raises(uv.InputError, match="read-only"):
        uv.calibrate(model, rail(0, 20)[0], output=model)


def test_a_model_in_any_layout_is_written_back_with_all_its_comments(model):
    text = """\
state.x.within = [-5, 5] # 5 \N{MICRO SIGN}m
[noise.w] # one
within = [ # two
  -2, # three
  2,
] # four

# five
[noise]
e.within = [-5, 5] # six
[outliers.laser] # seven
at_most = 1 # eight
[motion.wheels]
x = "x + dt * (1.2 * v + w)"
[sensors.laser]
y = "x + 0.7 + e"
"""
    model.write_text(text, "cp1252", newline="\r\n")
    log, truth = rail(0, 200)
    log["laser"]["y"][[50, 120]] += 20
    result = uv.calibrate(model, log, truth, output=model)
    made = model.read_bytes().decode("cp1252")
    assert re.findall("#[^\r]*", made) == re.findall("#.*", text) and "# five\r\n[noise]" in made
    assert made.count("\n") == made.count("\r\n")
    assert uv.load(model).noises == result.system.noises and uv.load(model).outliers["laser"].of == 20


def test_a_sensor_that_is_the_truths_source_is_kept(quick):
    log, truth = rail(0, 200)
    log["laser"]["y"] = truth["x"]
    assert [*quick(log, truth, {"sensors.laser.y": "x + e"}).noises] == ["w"]


def test_a_static_model_needs_one_row_of_truth():
    system = uv.System(start={"m": {"within": [0, 99]}}, noise={"e": {}}, sensors={"y": "m + e"})
    noise = uv.calibrate(system, {"y": np.random.default_rng(0).uniform(39, 41, 600)}, {"m": [40]}).noises[
        "e"
    ]
    assert covers(noise, 1) and 0.55 < noise.sigma < 1


def test_the_ekf_holds_through_an_input_with_no_value(tmp_path):
    for seed in (0, 1):
        log = simulate.car(np.random.default_rng(seed + 1))
        log["gnss"]["time"] = [np.datetime64(t[:-1]).astype(int) / 1000 for t in log["gnss"]["time"]]
        for name in ("wheels", "truth"):
            log[name]["time"] = np.array(log[name]["time"], float)
        if not seed:
            uv.calibrate(ROOT / "examples" / "car.toml", log, log["truth"], output=tmp_path / "car.toml")
    start = {"state.heading.mean": 2.8, "state.heading.sigma": 0.01}
    score = uv.track(uv.load(tmp_path / "car.toml", set=start), log, "ekf", truth=log["truth"]).score
    assert score.inside >= 0.95


def test_noises_may_be_nonlinear_and_several_in_a_formula_and_the_truth_an_output(quick):
    log, truth = rail(0)
    rng = np.random.default_rng(5)
    log["laser"]["y"] = (truth["x"] + 20) * np.exp(rng.uniform(-0.5, 0.5, 1200))
    changes = {"sensors.laser.y": "(x + 20) * exp(e)", "outputs.far": "2 * x + 1", "noise.k.within": [-1, 1]}
    changes["motion.wheels.x"] = "x + dt * ((1.2 + k) * v + w)"
    changes["noise.e.within"] = [-1, 1]
    result = quick(log, {"time": truth["time"], "far": 2 * truth["x"] + 1}, changes)
    assert covers(result.noises["e"], 0.5) and np.abs(result.noises["k"].within).max() < 0.2
    assert uv.track(result.system, log, truth=truth).score.inside >= 0.999


def test_an_ekf_that_strays_does_not_cost_the_bounds():
    rng = np.random.default_rng(0)
    x = 0.5 + 0.49 * np.sin(np.arange(200) / 10)
    system = uv.System(
        start={"x": {"within": [0, 1], "mean": 0.5, "sigma": 0.3}},
        noise={"w": {"sigma": 0.035}, "e": {"sigma": 0.17}},
        motion={"x": "x + w"},
        sensors={"y": "sqrt(x) + e"},
    )
    log = {"y": np.sqrt(x) + rng.uniform(-0.3, 0.3, 200)}
    with pytest.raises(uv.InputError, match="no finite value"):
        uv.track(system, log, "ekf")
    assert covers(uv.calibrate(system, log, {"x": x}).noises["e"], 0.3, 1.5)


def test_a_state_that_the_truth_lacks_is_estimated():
    log, other = (simulate.pendulum(np.random.default_rng(seed)) for seed in (0, 1))
    wrong = {"constants.length": 1.3, "noise.gust.within": [-3, 3], "noise.e.within": [-0.2, 0.2]}
    truth = {name: log["truth"][name] for name in ("time", "theta")}
    result = uv.calibrate(uv.load(ROOT / "examples" / "pendulum.toml", set=wrong), log, truth)
    assert result.constants == pytest.approx({"length": 1.2}, abs=0.002)
    assert covers(result.noises["gust"], 0.3) and "The truth has no omega" in result.summary
    assert uv.track(result.system, other, truth=other["truth"]).score.inside >= 0.999


def test_a_system_from_python():
    system = uv.System(
        start=uv.Box(-5, 5),
        motion=lambda x, v, dt: x + dt * (1.2 * v + uv.Box(-2, 2)),
        sensors={"laser": lambda x: {"y": x + 0.7 + uv.Gaussian(0, 1)}},
        inputs=["wheels"],
    )
    result = uv.calibrate(system, *rail(0))
    log, truth = rail(1)
    run = uv.track(result.system, log, truth=truth)
    assert run.score.inside >= 0.999 and np.median(run.hi - run.lo) < 0.5
    with pytest.raises(uv.InputError, match="only a model from a file"):
        uv.calibrate(system, log, truth, output="nowhere.toml")


def test_without_truth_the_least_scaling_widens_and_never_narrows(model, tmp_path):
    # With no motion error, readings of 0 and 3 need bounds of 1.5.
    log = {"wheels": {"time": range(9), "v": np.zeros(9)}, "laser": {"time": range(9), "y": [0] * 8 + [3]}}
    result = uv.calibrate(uv.load(model, set={"noise.w.within": [0, 0]}), log)
    assert 0.299 <= result.scaling <= 0.31 and not result.noises and "lower limit" in result.summary
    result = uv.calibrate(uv.load(model, set={"noise.w.within": [0, 0], "noise.e.within": [-1, 1]}), log)
    assert 1.5 <= result.scaling <= 1.55 and result.held_out.conflicts
    assert not uv.track(result.system, log).conflicts
    assert uv.calibrate(model, rail(0, 200)[0], output=tmp_path / "same.toml").scaling < 1
    assert (tmp_path / "same.toml").read_text() == RAIL


def test_without_truth_a_curved_static_model_has_its_exact_scaling():
    # Readings of a * exp(b * t) at t = -1, 0, 1 need (2 - s)**2 <= (1 + s)**2, so s is 1/2.
    system = uv.System(
        start={"a": {"within": [0, 9]}, "b": {"within": [-3, 3]}},
        noise={"e": {"within": [-1, 1]}},
        sensors={"y": "a * exp(b * t) + e"},
    )
    assert 0.49 <= uv.calibrate(system, {"t": [-1, 0, 1], "y": [1, 2, 1]}).scaling <= 0.52


@pytest.mark.parametrize("is_taken", [False, True])
def test_the_command_writes_a_file_that_finds_its_tables(tmp_path, monkeypatch, is_taken):
    monkeypatch.chdir(tmp_path)
    simulate.write("battery", Path("log"))
    for folder in ("models", "out"):
        Path(folder).mkdir()
    shutil.copy(ROOT / "examples" / "battery.toml", "models")
    shutil.move("log/ocv.csv", "models")
    if is_taken:
        Path("out/ocv.csv").write_text("something else")
    command = "calibrate models/battery.toml log --truth log/truth.csv -o out/fitted.toml"
    more = "--set constants.resistance=0.05 --fit=" if is_taken else "--set constants.resistance=0.08"
    done = CliRunner().invoke(app, f"{command} {more}".split())
    assert done.exit_code == 0 and "The bounds held" in done.stderr and not done.stdout
    assert tomllib.loads(Path("out/fitted.toml").read_text())["constants"]["resistance"] == pytest.approx(
        0.05, 0.02
    )
    assert uv.track("out/fitted.toml", "log", truth="log/truth.csv").score.inside >= 0.999
    assert (Path("out/ocv.csv").read_text() == "something else") == is_taken


def test_bad_input_is_refused_and_nothing_is_written(model, tmp_path):
    (log, truth), output = rail(0), tmp_path / "fitted.toml"
    (tmp_path / "truth.csv").write_text("time,x\n0,0\n")
    for arguments, message in [
        ({"truth": truth | {"time": truth["time"] + 1e6}}, "same clock"),
        ({"truth": truth, "fit": ["gian"]}, "gain"),
        ({"fit": ["gain"]}, "only against the truth"),
        ({"truth": tmp_path / "truth.csv", "output": tmp_path / "truth.csv"}, "will not write over"),
    ]:
        with pytest.raises(uv.InputError, match=message):
            uv.calibrate(model, log, **{"output": output} | arguments)
    assert len([*tmp_path.iterdir()]) == 2 and model.read_text() == RAIL


@pytest.mark.parametrize("name", ["milk", "labyrinth"])
def test_half_a_real_log_gives_bounds_for_the_other(shared, tmp_path, name):
    benchmark, model = (
        runpy.run_path(ROOT / "benchmarks" / "calibration.py"),
        shared / "models" / f"{name}.toml",
    )
    seen, unseen = (benchmark["cut"](shared / "logs" / name, tmp_path / f"{k}", k, k + 0.5) for k in (0, 0.5))
    wide = uv.load(model, set=benchmark["too_wide"](model))
    uv.calibrate(wide, seen, seen / "truth.csv", output=tmp_path / "fitted.toml")
    fitted, given = (
        uv.track(m, unseen, truth=unseen / "truth.csv") for m in (tmp_path / "fitted.toml", model)
    )
    assert fitted.score.inside >= 0.999
    assert np.median((fitted.hi - fitted.lo)[:, :2]) <= np.median((given.hi - given.lo)[:, :2])
    ekf = functools.partial(benchmark["ekf"], log=unseen, heading=benchmark["best_heading"](model, unseen))
    inside, error = ekf(tmp_path / "fitted.toml")
    assert inside >= 0.95 and error <= 1.2 * ekf(model, settings=benchmark["residual_sigmas"](model, seen))[1]

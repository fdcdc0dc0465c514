import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from nist_fits import Fit
from scipy import stats

import uvar as uv
from uvar.cli.main import app

LINE = """
[state]
a = { mean = 0, sigma = 10 }
b = { mean = 1, sigma = 2 }
[noise]
e = { sigma = 0.5 }
[sensors.d]
y = "a + b * x + e"
[outputs]
total = "a + b"
"""
X, Y = np.array([0.0, 1, 2, 3]), np.array([1.1, 2.9, 5.2, 6.8])


@pytest.fixture
def run(tmp_path):
    def infer(model, *options):
        (tmp_path / "m.toml").write_text(model)
        (tmp_path / "d.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in zip(X, Y, strict=True)))
        return CliRunner().invoke(app, ["infer", str(tmp_path / "m.toml"), str(tmp_path / "d.csv"), *options])

    return infer


def test_a_line_with_sigmas_is_exact_by_default(run, tmp_path):
    H, prior = np.column_stack([X**0, X]), np.diag([100.0, 4])
    cov = np.linalg.inv(np.linalg.inv(prior) + H.T @ H / 0.25)
    mean = cov @ (H.T @ Y / 0.25 + [0, 0.25])
    found = json.loads(run(LINE, "--json", "--plot", str(tmp_path / "p.png")).stdout)
    assert (found["kind"], found["optimum"], found["ess"]) == ("exact", "global", None)
    assert [*found["estimate"].values()] == pytest.approx([*mean, mean.sum()])
    assert found["bounds"]["total"] == pytest.approx(stats.norm.interval(0.99, mean.sum(), cov.sum() ** 0.5))
    evidence = stats.multivariate_normal.logpdf(Y, X, H @ prior @ H.T + 0.25 * np.eye(4))
    assert found["log_evidence"] == pytest.approx(evidence)
    assert (tmp_path / "p.png").stat().st_size > 1000
    assert "99% intervals, from 4 rows: exact" in run(LINE).stdout


def test_given_states_always_bounds_and_undefined_outputs(run):
    found = json.loads(run(LINE, "--json", "--given", "b=2").stdout)
    assert found["bounds"]["b"] == [2, 2]
    assert found["estimate"]["a"] == pytest.approx((Y - 2 * X).sum() / 4.0025)
    found = json.loads(run(LINE + 'root = "sqrt(-b)"', "--json", "--set", "state.b.always=[0,1.9]").stdout)
    assert found["kind"] == "approximate"
    assert found["bounds"]["b"][1] <= 1.9 == pytest.approx(found["estimate"]["b"])
    assert (found["estimate"]["root"], found["bounds"]["root"]) == (None, [None, None])


def test_refusals(run):
    result = run(LINE + "[outliers]\nd = { at_most = 1 }")
    assert result.exit_code == 2
    assert "needs the sets engine" in result.stderr


@pytest.mark.parametrize("prior", ["{ mean = 1, sigma = 2 }", "{}"])
def test_impossible_rows_are_dropped_and_named(run, prior):
    model = f'[state]\nb = {prior}\n[noise]\ne = {{ within = [-0.1, 0.1] }}\n[sensors.d]\ny = "1 + b * x + e"'
    result = run(model.replace("0.1, 0.1", "0.11, 0.11"), "--engine", "probable", "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["status"], found["rows"]) == (3, "conflict", 2)
    assert "cannot all fit the model" in result.stderr
    kept = [
        k
        for k in range(4)
        if not any(name.endswith(str(k + 2)) for name in found["conflicts"][0]["readings"])
    ]
    assert abs(Y - 1 - found["estimate"]["b"] * X)[kept].max() <= 0.11 + 1e-9


def test_a_conflict_that_leaves_no_distribution(run):
    model = '[state]\nb = {}\n[noise]\ne = { within = [-0.1, 0.1] }\n[sensors.d]\ny = "b + e"'
    result = run(model, "--engine", "probable", "--json")
    assert (result.exit_code, json.loads(result.stdout)["bounds"]) == (3, {"b": [None, None]})


def test_unbounded_states_of_a_nonlinear_model(run):
    model = '[state]\nb = {}\n[noise]\ne = { sigma = 0.5 }\n[sensors.d]\ny = "1 + b**3 * x + e"'
    found, b = json.loads(run(model, "--json").stdout), np.linspace(0.5, 2, 30001)
    heights = stats.norm.pdf(Y, 1 + b[:, None] ** 3 * X, 0.5).prod(axis=1)
    ends = np.interp([0.005, 0.995], heights.cumsum() / heights.sum(), b)
    assert found["bounds"]["b"] == pytest.approx(ends, abs=0.003)
    assert found["log_evidence"] == pytest.approx(np.log(np.trapezoid(heights, b)), abs=0.01)


def test_a_correlated_start_and_an_angle():
    system = uv.System(
        uv.Gaussian([0, 0], [[2, 1], [1, 2]]), sensors={"y": lambda x: x[0] + uv.Gaussian(0, 1)}
    )
    posterior = uv.infer(system, {"y": [3.0]})
    assert [*posterior.point_estimate().values()] == pytest.approx([2, 1])
    assert posterior.log_evidence == pytest.approx(-2.9682447)
    system = uv.System({"t": uv.angle()}, sensors={"y": lambda t: uv.angle(t + uv.Gaussian(0, 0.02))})
    report = uv.infer(system, {"y": [3.1, -3.1]}).report()
    assert abs(report.estimate["t"]) == pytest.approx(math.pi)
    assert np.subtract(report.bounds["t"], report.estimate["t"]) == pytest.approx([-0.2576, 0.2576], abs=0.02)


def test_misra1a(shared):
    report = uv.infer(
        shared / "models" / "misra1a.toml", shared / "fits" / "misra1a.csv", "probable"
    ).report()
    assert [*report.estimate.values()] == pytest.approx([238.94212918, 5.5015643181e-4], rel=1e-9)
    assert report.kind == "approximate"
    assert report.ess > 1000
    assert np.diff(report.bounds["b1"]) == pytest.approx(2 * 2.576 * 2.707 * 0.1 / 0.10188, rel=0.05)


def test_nist_fits_from_both_starts(shared):
    fits = {path.stem: Fit.read(path) for path in (shared / "fits" / "nist").glob("*.dat")}
    assert len(fits) == 27
    for name, fit in fits.items():
        assert min(fit.digits(fit.as_system(start)()) for start in fit.starts) > 8, name
    for fit in (fits["BoxBOD"], fits["Thurber"]):
        assert fit.digits(fit.as_vectors(fit.starts[0])()) > 8
        for prior in (uv.Box(-1e7, 1e7), uv.Gaussian(0, 1e30)):
            assert fit.digits(fit.as_scalars(fit.starts[0], prior)()) > 8

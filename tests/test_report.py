"""The HTML report: what it holds, and what a browser makes of it."""

import base64
import html
import json
import math
import re
import zlib

import numpy as np
import pytest
from browsing import Tab, chromium, draw_all, find_chromium, slide
from click.testing import CliRunner
from scipy import stats
from test_finite_systems import door

import uvar as uv
from uvar.cli.main import app
from uvar.sets.outlines import pressed
from uvar.views.page import recorder
from uvar.views.page.envelope import Envelope

NORTH, EPOCH = 5400123.41, 1_700_000_000
NASTY = "<b>{{x}}$title$$a^2$$%{y}&amp;<!--<script>"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if not find_chromium():
        pytest.skip("there is no chromium on PATH")
    with chromium() as browser, Tab(browser, tmp_path_factory.mktemp("tab") / "r.html") as found:
        yield found


def data_of(path):
    """What the page's scripts are given."""
    layout, block = re.findall(r'id="(?:layout|block)">(.*?)</script>', path.read_text(encoding="utf-8"))
    block = zlib.decompress(base64.b64decode(block))

    def array(own):
        kind = "u1" if own.get("isBytes") else "<f8"
        return np.frombuffer(block, kind, own["length"], own["start"]) if "isBytes" in own else own

    return json.loads(layout, object_hook=array)


def walk(steps, wild=(), **more):
    """A slanted sensor, far from the origin and at epoch times. Returns the system, the log and the truth."""
    rng, time = np.random.default_rng(0), EPOCH + np.arange(steps) / 4
    x, y = np.cumsum(rng.uniform(-0.01, 0.01, (2, steps)), axis=1)
    y += NORTH
    errors = rng.uniform(-0.9, 0.9, (2, steps)) * [[0.02], [0.2]]
    errors[0, [*wild]] = 5
    system = uv.System(
        {"x": {"within": [-1, 1]}, "y": {"within": [NORTH - 1, NORTH + 1]}},
        {"x": "x + w", "y": "y + w"},
        {"gauge": {"a": "x + y + narrow", "b": "y + wide"}},
        noise={
            "w": {"within": [-0.01, 0.01], "shared": False},
            "narrow": {"within": [-0.02, 0.02], "sigma": 0.01},
            "wide": {"within": [-0.2, 0.2], "sigma": 0.1},
        },
        **more,
    )
    log = {"gauge": {"time": time, "a": x + y + errors[0], "b": y + errors[1]}}
    return system, log, {"time": time, "x": x, "y": y}


def drawn_set(page):
    """The polygons on the map."""
    points = np.array(
        page.evaluate("(({x, y}) => [x, y])(document.getElementById('close').data[0])"), float
    ).T
    ends = np.flatnonzero(np.isnan(points[:, 0]))
    return [points[start + 1 : stop] for start, stop in zip([-1, *ends], ends, strict=False)]


def are_inside(points, polygons):
    def inside(ring):
        (dx, dy), offsets = np.diff(ring, axis=0).T, points[:, None] - ring[:-1]
        return (dx * offsets[..., 1] - dy * offsets[..., 0] >= -2e-9 * np.hypot(dx, dy)).all(axis=1)

    return np.any([*map(inside, polygons)], axis=0)


@pytest.mark.parametrize("limit", [1, 7, 64])
def test_an_envelope_has_each_runs_extremes_however_the_rows_arrive(limit):
    rng, envelope = np.random.default_rng(limit), Envelope(limit, 2)
    time, values = np.arange(500.0), rng.normal(size=(500, 2))
    for rows in np.split(np.arange(500), [0, 1, 30, 30, 31, 400]):
        envelope.add(time[rows], values[rows])
    runs = [values[int(first) : int(last) + 1] for first, last in envelope.time.T]
    assert len(runs) <= limit and sum(map(len, runs)) == 500
    assert np.array_equal(envelope.values, [[run.min(0) for run in runs], [run.max(0) for run in runs]])


@pytest.mark.parametrize("smooth", [False, True])
def test_thinning_hides_no_conflict_and_narrows_no_bound(tmp_path, monkeypatch, smooth):
    monkeypatch.setattr(recorder, "LAG", 500)
    system, log, truth = walk(5000, wild := range(101, 5000, 23))
    run = uv.track(system, log, "box", smooth, truth=truth, report=tmp_path / "r.html")
    plain, data = uv.track(system, log, "box", smooth), data_of(tmp_path / "r.html")
    assert np.array_equal(run.lo, plain.lo) and run.conflicts == plain.conflicts and len(run.conflicts) > 200
    assert data["thinned"] > 1 and len(data["frames"]["step"]) < 2500
    for k, own in enumerate(data["quantities"]):
        at = np.searchsorted(own["time"][0], run.time, "right") - 1
        assert (own["lo"][0][at] <= run.lo[:, k]).all() and (own["hi"][1][at] >= run.hi[:, k]).all()
        steps = data["frames"]["step"].astype(int)
        assert np.array_equal(own["frames"], [x[steps, k] for x in (run.estimate, run.lo, run.hi, run.truth)])
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert all(html.escape(str(c)) in text and c.time in data["frames"]["time"] for c in run.conflicts)
    at_truth = data["residuals"][0][1]
    assert at_truth["wrongTime"][np.isclose(at_truth["wrong"], 5)].tolist() == run.time[wild].tolist()
    assert "at the truth: 0 of" in at_truth["note"]


@pytest.mark.parametrize(("engine", "limit"), [("box", 0.2), ("kalman", 0.1 * stats.norm.ppf(0.995))])
def test_residuals_and_their_limits(tmp_path, engine, limit):
    system, log, truth = walk(50)
    run = uv.track(system, log, engine, truth=truth, report=tmp_path / "r.html")
    charts = data_of(tmp_path / "r.html")["residuals"][1]
    for chart, states in zip(charts, (run.estimate, run.truth), strict=True):
        np.testing.assert_allclose(chart["residual"][0], log["gauge"]["b"] - states[:, 1], atol=1e-8)
        np.testing.assert_allclose([-chart["lo"][0], chart["hi"][1]], limit, atol=1e-8)


def test_residuals_of_an_angle_with_a_limit_from_the_log_and_an_empty_cell(tmp_path):
    system = uv.System(
        {"theta": uv.angle()},
        {"theta": "theta + w"},
        {"compass": {"heading": uv.angle("theta + doubt * e"), "east": "cos(theta) * gain"}},
        noise={"w": {"within": [-1, 1]}, "e": {"within": [-1, 2]}, "gain": {"within": [0.5, 1.5]}},
    )
    log = {"heading": [-3.1, 3.0, math.nan], "doubt": [0.1, 0.2, 0.1], "east": [-1, -0.9, -1.2]}
    uv.track(system, log, "box", truth={"theta": [3.1] * 3}, report=tmp_path / "r.html")
    (_, heading), (_, east) = data_of(tmp_path / "r.html")["residuals"]
    found = [heading[name][0] for name in ("residual", "lo", "hi")]
    expected = [[math.tau - 6.2, -0.1, math.nan], [-0.1, -0.2, math.nan], [0.2, 0.4, math.nan]]
    np.testing.assert_allclose(found, expected, atol=1e-12)
    np.testing.assert_allclose(east["residual"][0], np.subtract(log["east"], math.cos(3.1)))
    np.testing.assert_allclose(east["hi"][0], -0.5 * math.cos(3.1))


@pytest.mark.parametrize("engine", ["kalman", "ekf", "ukf", "particle", "histogram"])
def test_a_distribution_has_a_region_at_each_step_and_is_not_changed(tmp_path, engine):
    system, log, _ = walk(40, [30], outliers={"gauge": {"at_most": 1}})
    run, plain = uv.track(system, log, engine, report=tmp_path / "r.html"), uv.track(system, log, engine)
    assert np.array_equal(run.estimate, plain.estimate)
    assert (np.diff(data_of(tmp_path / "r.html")["frames"]["starts"]) > 0).tolist() == [True] * 40
    text = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "no guarantee" in text and "sigma 0.01" in text and "at most 1 of all rows" in text
    assert "gauge, row 30" in text


def test_an_outline_holds_a_set_that_crosses_its_box():
    triangle, box = np.array([[-10, 0.5], [0.9, -5], [0.9, 2]]), np.array([[0.0, 1], [0, 1]])
    assert {(0, 0), (0.9, 0), (0.9, 1), (0, 1)} == {*map(tuple, pressed(triangle, box).round(12))} - {
        (0, 0.5)
    }


def test_a_truth_outside_the_bounds_is_not_called_guaranteed(tmp_path):
    system, log, truth = walk(5000)
    truth["x"] = truth["x"] + 9 * (np.arange(5000) == 3333)
    uv.track(system, log, "box", truth=truth, report=tmp_path / "r.html")
    assert "<h2>No conflicts, but the truth leaves" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert np.isfinite(data_of(tmp_path / "r.html")["quantities"][0]["escaped"][1]).sum() == 1


def test_a_failed_run_leaves_the_old_report(tmp_path):
    (system, log, _), path = walk(5), tmp_path / "r.html"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError):
        uv.track(system, log, "box", report=path, progress=lambda _: 1 / 0)
    with pytest.raises(uv.InputError, match="both the rows and the report"):
        uv.track(system, log, "box", report=path, output=path)
    with pytest.raises(uv.InputError, match=r"must end in \.html"):
        uv.track(system, log, "box", report=tmp_path / "r.csv")
    with pytest.raises(uv.InputError, match="cannot write"):
        uv.track(system, log, "box", report=tmp_path / "absent" / "r.html")
    assert [*tmp_path.iterdir()] == [path] and path.read_text() == "old"


@pytest.mark.parametrize(("engine", "smooth"), [("sets", True), ("ellipsoid", False)])
def test_the_slider_shows_each_steps_own_set(tab, engine, smooth):
    system, log, truth = walk(12)
    sets = uv.track(system, log, engine, smooth, keep=True).sets
    run = uv.track(system, log, engine, smooth, truth=truth, report=tab.path)
    with tab.loaded() as page:
        for step in (3, 11):
            slide(page, step)
            assert page.inner_text("#clock").startswith(f"time {run.time[step]} ")
            points = np.random.default_rng(step).uniform(run.lo[step], run.hi[step], (150, 2))
            possible, shown = (
                np.array([*map(sets[step].contains, points)]),
                are_inside(points, drawn_set(page)),
            )
            assert possible.any() and shown[possible].all() and shown.mean() < min(possible.mean() + 0.2, 0.9)


def test_islands_are_drawn_apart_on_a_floor_plan(tab):
    noise = {"e": {"within": [-0.1, 0.1], "shared": False}}
    ranges = {"left": "hypot(x + 3, y) + e", "right": "hypot(x - 3, y) + e"}
    start = {"x": {"within": [-9, 9]}, "y": {"within": [-9, 9]}}
    floor = uv.Polygon(rim := [[-8, -8], [8, -8], [0, 8]])
    system = uv.System(start, {"x": "x + e", "y": "y + e"}, {"radio": ranges}, noise=noise, always=floor)
    uv.track(system, {"left": [5.0] * 3, "right": [5.0] * 3}, report=tab.path)
    x, y = np.random.default_rng(0).uniform([-0.3, 3.8], [0.3, 4.2], (5000, 2)).T
    fits = (abs(np.hypot(x + 3, y) - 5) < 0.1) & (abs(np.hypot(x - 3, y) - 5) < 0.1)
    with tab.loaded() as page:
        polygons = drawn_set(page)
        walls = page.evaluate("document.getElementById('map').data.find((own) => own.name == 'map').x")
        assert {*walls[:-1]} == {x for x, _ in rim} and "always in the map" in page.inner_text("body")
    assert are_inside(np.r_[np.c_[x, y][fits], np.c_[x, -y][fits]], polygons).all()
    assert not are_inside(np.zeros((1, 2)), polygons).any()


def test_the_command_reports_a_conflict_and_names_stay_text(tab, tmp_path):
    log, model, path = tmp_path / NASTY, tmp_path / "model.toml", tab.path
    log.mkdir()
    name = f"</script>{NASTY}"
    model.write_text(
        f"# {name}\n[state]\nx = {{}}\n[noise]\ne = {{ within = [-1, 1] }}\nw = {{ within = [-0.1, 0.1] }}\n"
        f'[tables]\nposts = {{ key = "post" }}\n[motion]\nx = "x + w"\n'
        f'[sensors.radio]\n"{name}" = "posts.x - x + e"\n'
    )
    (log / "posts.csv").write_text(f"post,x\n{name},3\n")
    rows = "".join(f"{k},{name},{50 if k in (4, 20) else 2}\n" for k in range(30))
    (log / "radio.csv").write_text(f"time,post,{name}\n{rows}")
    arguments = [model, log, "--engine", "box", "--report", path, "--set", "noise.e.within=[-0.5,0.5]"]
    assert CliRunner().invoke(app, ["track", *map(str, arguments)]).exit_code == 3
    with tab.loaded() as page:
        draw_all(page)
        assert page.inner_text("h1") == NASTY and name in page.text_content("pre")
        assert f"radio: {name}" in page.inner_text("#residuals") and page.locator("script").count() == 4
        assert "noise.e.within = [-0.5, 0.5]" in page.inner_text("body")
        assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")
        page.evaluate("Plotly.Fx.hover('map', [{curveNumber: 1, pointNumber: 0}])")
        assert name in page.text_content("#map .hovertext")
        last = page.locator("#findings button").last
        assert re.search(rf"{re.escape(str(log))}/radio.csv, lines? .*22", last.inner_text())
        last.click()
        assert page.inner_text("#clock").startswith("time 20 ")


def test_twelve_states_that_start_unbounded_and_tiny(tab):
    names = [f"s{k}" for k in range(12)]
    system = uv.System(
        {name: {} for name in names},
        {name: f"{name} + e" for name in names},
        {"gauge": {"a": "s0 + e"}},
        noise={"e": {"within": [-1e-9, 1e-9], "shared": False}},
    )
    uv.track(system, {"a": [2e-9, 3e-9]}, "box", report=tab.path)
    with tab.loaded() as page:
        draw_all(page)
        assert page.locator("#bounds .js-plotly-plot").count() == 24
        assert page.inner_text("#now").split()[4:11] == "3e-9 1.999e-9 4.001e-9 s1 0 -inf inf".split()
        bottom, top = page.evaluate("document.getElementById('close').layout.yaxis.range")
        assert are_inside(np.array([[3e-9, bottom], [3e-9, top]]), drawn_set(page)).all()


def test_finite_states(tab):
    system = door(outputs={"said": lambda door: NASTY if door == "open" else "no"})
    run = uv.track(system, {"push": [0, 1, 0], "seen": ["shut", "open", "open"]}, report=tab.path)
    with tab.loaded() as page:
        draw_all(page)
        assert NASTY in page.locator("#bounds .ytick").all_text_contents()
        for step in range(2):
            slide(page, step)
            bars = page.evaluate("document.getElementById('map').data[0].y")
            np.testing.assert_allclose(bars, run.probabilities[step], rtol=1e-6)


def test_a_finite_states_residual_is_at_the_likeliest(tmp_path):
    system = uv.System(
        uv.Categorical({"low": 0.5, "high": 0.5}),
        lambda mode: uv.Categorical({"low": 0.5, "high": 0.5}),
        {"volts": lambda mode: uv.Gaussian(10 if mode == "high" else 0, 1)},
    )
    uv.track(system, {"volts": [0.5, 9.0, 13.0]}, report=tmp_path / "r.html")
    ((chart,),) = data_of(tmp_path / "r.html")["residuals"]
    np.testing.assert_allclose(chart["residual"][0], [0.5, -1, 3])
    assert "1 of 3 outside" in chart["note"]

"""Each script's answers, against the paper's or an independent calculation."""

import itertools
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq, linprog
from scipy.special import rel_entr


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def script(name):
        monkeypatch.chdir(tmp_path)
        found = runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG") and capsys.readouterr().out
        return SimpleNamespace(**found)

    return script


def assert_holds(box, lo, hi, slack=1e-6):
    """The reference may be off by its own rounding."""
    excess = np.array([lo - box.lo, box.hi - hi])
    assert excess.min() > -1e-10 and excess.max() < slack, excess


def test_coin(run):
    found = run("coin").found
    ends = [
        brentq(lambda q: 100 * (rel_entr(0.3, q) + rel_entr(0.7, 1 - q)) - np.log(40), 0.3, end)
        for end in (0.01, 0.99)
    ]
    assert ends == pytest.approx([0.187213, 0.432019], abs=1e-6)
    assert_holds(found[30, 100], *ends)
    assert_holds(found[0, 20], 0, 1 - 40 ** (-1 / 20))


def test_diamond(run):
    found = run("diamond")
    assert_holds(found.y, 0, 5)
    assert_holds(found.x, 1.5, 3.5)
    assert found.area == pytest.approx((12.5, 12.5)) and not found.verdict
    offsets = np.abs(np.array([*found.verdict.counterexample.values()]) - 2.5)
    assert offsets.max() <= 2.5 < offsets.sum()


def test_tetrahedron(run):
    found = run("tetrahedron")
    assert sorted(found.vertices.tolist()) == [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    assert found.volume == pytest.approx((1 / 3, 1 / 3)) and found.in_pairs and not found.together


def test_squares(run):
    found = run("squares")
    assert_holds(found.box, [0.7, 0.2], [1, 1])
    assert found.printed["x1"] == pytest.approx([0.2, 0.1], abs=1e-6)
    assert [found.printed.scales[name] for name in found.readings] == pytest.approx([0.2, 0, 1.5], abs=1e-6)
    x, y = found.capped["x1"]
    assert (x, found.capped.cost) == pytest.approx((0.7, 2.2)) and 0.2 <= y <= 0.6


def test_naive_bayes(run):
    found = run("naive_bayes")

    def width(y):
        left = max(np.sqrt(max(4.7**2 - y**2, 0)), y / np.tan(0.77) - 2)
        return max(min(np.sqrt(5.7**2 - y**2), y / np.tan(0.47) - 2) - left, 0)

    area, error = quad(width, 3.7, 4.9, limit=200)
    for values in (found.posterior, found.intersection):
        least, most = values.volume()
        assert least - error <= area <= most + error and most - least < 0.01


def test_curve_fit(run):
    found = run("curve_fit")
    # The logarithm of the curve is linear in the rate and the logarithm of the height.
    rows = np.column_stack([np.ones(len(found.times)), -found.times])
    limits = np.concatenate([np.log(found.readings + 0.25), -np.log(found.readings - 0.25)])

    def extremes(costs):
        return np.array(
            [[s * linprog(s * c, np.vstack([rows, -rows]), limits).fun for c in costs] for s in (1, -1)]
        )

    ends = extremes(np.eye(2))
    assert_holds(found.box, *np.column_stack([np.exp(ends[:, 0]), ends[:, 1]]), slack=1e-3)
    assert_holds(found.band, *np.exp(extremes([np.array([1, -t]) for t in found.grid])), slack=1e-3)
    fitted = found.curve(found.best["height"], found.best["rate"], found.times)
    assert np.abs(fitted - found.readings).max() <= 0.25 and [5, 0.6] in found.box


def test_tolerances(run):
    (gap, tilt), (measured_gap, measured_tilt) = run("tolerances").found.values()
    assert_holds(tilt, 29, 31)
    assert_holds(gap, 34.85 - 40.05 * np.cos(np.radians(29)), 35.15 - 39.95 * np.cos(np.radians(31)), 1e-4)
    link, rise = np.array([*itertools.product([39.95, 40.05], [20.18, 20.22])]).T
    angles, lengths = np.degrees(np.arcsin(rise / link)), np.sqrt(link**2 - rise**2)
    assert_holds(measured_tilt, angles.min(), angles.max(), 1e-4)
    assert_holds(measured_gap, 34.85 - lengths.max(), 35.15 - lengths.min(), 1e-4)
    assert gap.lo < 0 < measured_gap.lo


def test_stuck_sensor(run):
    found = run("stuck_sensor").found
    # Two falls of 3 or more do not fit within one reading's 4, so the last reading is stuck.
    assert [{*found[f"mode{k}"]} for k in range(5)] == [{"ok"}] * 3 + [{"ok", "stuck"}, {"stuck"}]
    for k, ends in enumerate([(78.4, 82.4), (72.1, 76.1), (67.8, 71.8), (60.8, 68.8), (53.8, 65.8)]):
        assert_holds(found[f"level{k}"].bounds(), *ends)


def test_tunnel(run):
    """Half a turn about its middle maps the tunnel onto itself, and the true pose onto the other answer."""
    found, poses = run("tunnel"), [[1.6, 1.4, 0.05], [10.4, 1.6, 0.05 - np.pi]]
    whole = found.posterior.set("place", "heading", resolution=0.05).components()
    for parts, size in ((found.regions, 2), (sorted(whole, key=lambda part: part.bounds().lo[0]), 3)):
        assert [[part.contains(pose[:size]) for pose in poses] for part in parts] == [
            [True, False],
            [False, True],
        ]

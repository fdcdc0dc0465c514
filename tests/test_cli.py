"""The command line: what goes where, and the exit codes."""

import csv
import io
import math
import os
from fractions import Fraction
from pathlib import Path

import pytest
from click.testing import CliRunner

import uvar as uv
from uvar.cli.main import app

MODEL = """\
[state]
north = { within = [5400123.41, 5400123.47] }

[noise]
w = { within = [-0.01, 0.01] }
e = { within = [-0.5, 0.5] }

[motion]
north = "north + dt * w"

[sensors.gnss]
y = "north + e"
"""
LOG = "time,y\n" + "".join(f"{k / 10},5400123.4\n" for k in range(10))
WILD = LOG.replace("0.4,5400123.4", "0.4,17")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.toml").write_text(MODEL)
    Path("log.csv").write_text(LOG)


def track(*options):
    return CliRunner().invoke(app, ["track", "m.toml", "log.csv", *options], catch_exceptions=False)


def column(result, name):
    return [row[name] for row in csv.DictReader(io.StringIO(result.stdout))]


def test_rows_go_to_standard_output_and_the_summary_to_standard_error():
    result = track()
    assert result.exit_code == 0
    assert result.stdout.startswith("time,north,north_lo,north_hi,status\n")
    assert column(result, "status") == ["guaranteed"] * 10
    assert "Tracked 10 steps with the sets engine" in result.stderr
    assert track("-o", "-").stdout == result.stdout
    assert track("-o", "out.csv").stdout == "" and Path("out.csv").read_text() == result.stdout


def test_numbers_read_back_as_the_same_doubles():
    result, run = track(), uv.track("m.toml", "log.csv")
    for name, values in {"north": run.estimate, "north_lo": run.lo, "north_hi": run.hi}.items():
        assert [*map(float, column(result, name))] == values[:, 0].tolist()
    assert Fraction(column(result, "north_lo")[0]) <= Fraction("5400123.41")
    assert Fraction(column(result, "north_hi")[0]) >= Fraction("5400123.47")


def test_a_conflict_exits_with_3_and_whole_output():
    Path("log.csv").write_text(WILD)
    result = track()
    assert result.exit_code == 3
    assert column(result, "status") == ["guaranteed"] * 4 + ["conflict"] + ["recovered"] * 5
    assert "log.csv, line 6" in result.stderr and "suspect" in result.stderr


def test_every_thins_the_output_only_and_keeps_conflicts():
    Path("log.csv").write_text(WILD)
    thinned = track("--every", "0.3")
    assert column(thinned, "time") == ["0", "0.3", "0.4", "0.6", "0.9"]
    assert set(thinned.stdout.split()) < set(track().stdout.split())


def test_set_takes_values_and_formulas():
    result = track("--set", "state.north.within=[0, 9]", "--set", "sensors.gnss.y=north + e + 5400120")
    assert float(column(result, "north_lo")[0]) == pytest.approx(2.9)


def test_truth_is_scored_where_it_is_known():
    Path("truth.csv").write_text("time,north\n0,5400123.44\n0.2,5400123.44\n0.3,5400124.44\n")
    result = track("--truth", "truth.csv")
    assert result.exit_code == 0 and "inside the bounds at 75% of the 4 steps" in result.stderr


def test_a_true_angle_is_compared_modulo_a_turn():
    system = uv.System({"a": {"angle": True, "within": [3, 3.3]}})
    truth = {"time": [0, 2], "a": [3.1, 3.2 - 2 * math.pi]}
    score = uv.track(system, {"time": [0, 1, 2]}, "box", truth=truth).score
    assert (score.steps, score.inside) == (3, 1) and score.max_error["a"] == pytest.approx(0.05)


def test_plot():
    assert track("--plot", "out.png").exit_code == 0
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--engine", "bx"], "unknown engine 'bx'; did you mean 'box'?"),
        (["--every", "0"], "every must be a number of seconds above zero"),
        (["--set", "north"], "expected KEY=VALUE"),
        (["--set", "noise.ee.within=[0,1]"], "cannot set noise.ee"),
        (["--set", "state.north.within.lo=1"], "within is not a table"),
        (["--set", "sensors.gnss.y=nort"], "did you mean 'north'?"),
        (["--truth", "absent.csv"], "absent.csv: No such file"),
        (["--truth", "log.csv"], "the truth needs a column for one of north"),
        (["--plot", "out.doc"], "a plot's name must end in"),
        (["-o", "absent/out.csv"], "absent/out.csv: cannot write it"),
        (["-o", "log.csv"], "this run reads that file"),
        (["-o", "m.toml"], "this run reads that file"),
        (["-o", "out.png", "--plot", "out.png"], "cannot be both"),
    ],
)
def test_bad_input_exits_with_2_and_one_message(options, message):
    result = track(*options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert sorted(os.listdir()) == ["log.csv", "m.toml"] and Path("log.csv").read_text() == LOG


def test_a_failed_run_leaves_the_old_output(monkeypatch):
    monkeypatch.setattr("uvar.files.csv_table.CHUNK_BYTES", 64)
    monkeypatch.setattr("uvar.files.csv_table.WHOLE_UP_TO", 1)
    Path("log.csv").write_text(LOG + "1,far\n")
    Path("out.csv").write_text("old")
    result = track("-o", "out.csv")
    assert result.exit_code == 2 and "log.csv, line 12" in result.stderr
    assert Path("out.csv").read_text() == "old" and sorted(os.listdir()) == ["log.csv", "m.toml", "out.csv"]

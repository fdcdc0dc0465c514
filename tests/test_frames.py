"""Parquet files, data frames and TUM files, in and out, and text in CSV output."""

import csv
import io
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from evo.tools import file_interface

import uvar as uv
from uvar.cli.main import app
from uvar.files import parquet_table, writers
from uvar.files.spreadsheet import cell

MODEL = """
[state]
east = { within = [5400000, 5400200] }
north = { within = [-1, 1] }
psi = { angle = true, within = [2, 2.5] }
[noise]
e = { within = [-0.5, 0.5] }
w = { within = [-1, 1] }
[tables]
posts = { key = "post" }
[motion]
east = "east + dt * w"
[sensors.laser]
range = "east - posts.x + e"
"""
STAMPS = [1_700_000_000_000_000_001 + 1_000_000_007 * k for k in range(4)]
RANGES, POSTS = [123.41, None, 23.5, 124.0], ["a", "a", "b", None]
POSE = {"x": "east", "y": "north"}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "posts.csv").write_text("post,x\na,5400000\nb,5400100\n")
    (tmp_path / "m.toml").write_text(MODEL)
    rows = (
        f"{Decimal(t).scaleb(-9)},{r or ''},{p or ''}" for t, r, p in zip(STAMPS, RANGES, POSTS, strict=True)
    )
    (tmp_path / "log.csv").write_text("\n".join(["time,range,post", *rows]))
    return tmp_path / "m.toml"


def text_of(model, log, **options):
    uv.track(model, log, "box", output=(file := io.BytesIO()), **options)
    return file.getvalue().decode()


def frame(**kinds):
    return pd.DataFrame({"range": RANGES, "post": POSTS}).astype(kinds)


def times(zone=None):
    return pd.to_datetime(STAMPS, utc=True).tz_convert(zone)


def polars(zone=None):
    table = pl.DataFrame({"time": STAMPS, "range": RANGES, "post": POSTS, "other": [[1], [], [2, 3], None]})
    return table.cast({"time": pl.Datetime("ns", zone), "post": pl.Categorical})


FRAMES = {
    "index": lambda: frame().set_index(times()),
    "zoned index": lambda: frame(post="category").set_index(times("Asia/Tokyo").rename("stamp")),
    "named index": lambda: frame().set_index(pd.Index([Decimal(t).scaleb(-9) for t in STAMPS], name="time")),
    "two levels": lambda: frame().assign(time=times()).set_index(["time", "post"]),
    "nullable": lambda: frame(range="Float64", post="string").assign(time=times("Europe/Paris")),
    "arrow": lambda: frame(range="double[pyarrow]", post=object).assign(time=pd.to_timedelta(STAMPS)),
    "polars": polars,
    "zoned polars": lambda: polars("Asia/Tokyo").cast({"range": pl.Decimal(9, 2)}),
    "lazy": lambda: polars().lazy(),
}


@pytest.mark.parametrize("name", FRAMES)
def test_frames_and_their_parquet_give_what_csv_does(model, tmp_path, monkeypatch, name):
    monkeypatch.setattr(parquet_table, "CHUNK_ROWS", 3)
    table, path = FRAMES[name](), tmp_path / "laser.parquet"
    table.to_parquet(path) if isinstance(table, pd.DataFrame) else table.lazy().collect().write_parquet(path)
    expected = text_of(model, tmp_path / "log.csv")
    assert [text_of(model, log) for log in (table, {"laser": table}, path, tmp_path)] == [expected] * 4


def test_whole_numbers_with_gaps_keep_every_digit(model):
    system = uv.load(model, set={"files.laser.time.unit": "ns"})
    columns = {"time": [*STAMPS[:3], None], "range": RANGES, "post": POSTS}
    for table in (pl.DataFrame(columns), frame().assign(time=pd.array(columns["time"], "Int64"))):
        assert text_of(system, table) == text_of(system, columns)
        assert "1700000002.000000015," in text_of(system, table)


def test_only_zoned_times_line_up_with_numbers(model):
    truth = {"time": [1.7e9, 1.7e9 + 9], "north": [0, 0]}
    assert uv.track(model, polars("Asia/Tokyo"), "box", truth=truth).score.steps == 4
    with pytest.raises(uv.InputError, match="cannot be lined up"):
        uv.track(model, polars(), "box", truth=truth)


def test_structs_nulls_and_damage_in_parquet(model, tmp_path):
    path, echo = tmp_path / "a.parquet", [{"r": r, "other": 1} for r in RANGES]
    pq.write_table(pa.table({"time": times(), "echo": echo, "range": pa.nulls(4), "post": POSTS}), path)
    system = uv.load(model, set={"files.laser.columns.range": "echo.r"})
    assert text_of(system, path) == text_of(model, tmp_path / "log.csv")
    assert uv.track(model, path, "box").skipped == [f"{path}, row 0 and 3 more had no reading"]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(uv.InputError, match="not one whole Parquet file"):
        text_of(model, path)


def test_results_as_frames_and_parquet(model, tmp_path, monkeypatch):
    monkeypatch.setattr(writers, "GROUP_ROWS", 2)
    text = text_of(model, tmp_path / "log.csv")
    expected = pd.read_csv(io.StringIO(text), dtype=str)
    expected[expected.columns[:-1]] = expected.iloc[:, :-1].map(float)
    run = uv.track(model, tmp_path / "log.csv", "box", output=tmp_path / "out.parquet", plot=True)
    for table in (run.to_pandas(), run.to_polars().to_pandas(), pd.read_parquet(tmp_path / "out.parquet")):
        pd.testing.assert_frame_equal(table, expected, check_dtype=False, check_exact=True)


def test_evo_reads_tum(model, tmp_path):
    path = tmp_path / "out.tum"
    arguments = ["track", str(model), str(tmp_path / "log.csv"), "--engine", "box", "-o", str(path)]
    refused = CliRunner().invoke(app, arguments)
    assert refused.exit_code == 2 and "--pose x=" in refused.output and not path.exists()
    assert "did you mean 'east'" in CliRunner().invoke(app, [*arguments, "--pose", "x=eats"]).output
    assert CliRunner().invoke(app, [*arguments, "--pose", "x=east,y=north"]).exit_code == 0
    run = uv.track(model, tmp_path / "log.csv", "box", truth=path, pose=POSE)
    poses = file_interface.read_tum_trajectory_file(path)
    assert poses.check()[0] and np.array_equal(poses.timestamps, run.time)
    assert np.array_equal(poses.positions_xyz, run.estimate * [1, 1, 0])
    np.testing.assert_allclose(poses.get_orientations_euler(), [[0, 0, 2.25]] * 4, atol=1e-14)
    np.testing.assert_allclose(run.truth, run.estimate, rtol=1e-14)


def test_tum_as_people_save_it(model, tmp_path):
    path, log = tmp_path / "groundtruth.txt", tmp_path / "log.csv"
    rows = [f"{1.7e9 + 9 * k:.18e}  5400123.4\t0.5 0 0 0 {math.sin(1.1)} {math.cos(1.1)} " for k in range(2)]
    path.write_text(
        "\r\n".join(["# ground truth", "# timestamp tx ty tz qx qy qz qw", *rows, ""]), "utf-8-sig"
    )
    run = uv.track(model, log, "box", truth=path, pose=POSE)
    np.testing.assert_allclose(run.truth, [[5400123.4, 0.5, 2.2]] * 4)
    path.write_text("\n".join([*rows, "1700000010 5400"]))
    with pytest.raises(uv.InputError, match="line 3: the row has 2 values, but TUM format has 8"):
        uv.track(model, log, "box", truth=path, pose=POSE)


@pytest.mark.parametrize("text", ["=cmd|a", "@x", "+a", "-2+3", " =1", "\t1", "\r1", '=a,"b"\n=c'])
def test_a_spreadsheet_runs_no_cell(text):
    assert [*csv.reader(io.StringIO(cell(text), newline=""))] == [["'" + text]]


@pytest.mark.parametrize("separator", ",;\t")
def test_no_separator_frees_a_formula(separator):
    for text in ("a;=b", "a,=b", "a\t=b", "a\r=b", 'a"=b', "-1.5"):
        assert [*csv.reader(io.StringIO(cell(text), newline=""), delimiter=separator)] == [[text]]


@pytest.mark.parametrize("name", ["=cmd", "@x", "a,b", 'a"b', "a\nb"])
def test_names_that_are_not_plain_never_reach_a_header(name):
    with pytest.raises(uv.InputError, match="name"):
        uv.System({name: {"within": [0, 1]}})

"""Logs: inputs that are never guessed, files as people save them, and long files."""

import os
import re
import tracemalloc

import numpy as np
import pytest

import uvar as uv
from uvar.files import csv_table

WHEELS = "time,v\n0,1.5\n1,2.5\n3,0\n"
LASER = "time,post,range\n0,1,9.5\n2,2,15.25\n"
POSTS = "post,x\n1,10\n2,20\n"
# Time, lo and hi, worked out from the three files above.
ROWS = [[0, 0, 1], [1, 1.5, 2.5], [2, 4.25, 5], [3, 6.75, 7.5]]


def rail(**wheels):
    return uv.System(
        start={"x": uv.Box(-5, 5)},
        inputs=["wheels"],
        motion={"x": "x + dt * v"},
        noise={"e": uv.Box(-0.5, 0.5)},
        tables={"posts": {"key": "post"}},
        sensors={"laser": {"range": "posts.x - x + e"}},
        files={"wheels": wheels},
    )


@pytest.fixture
def track(tmp_path):
    def track(system=None, engine="box", **files):
        for name, text in {"wheels": WHEELS, "laser": LASER, "posts": POSTS, **files}.items():
            (tmp_path / f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return uv.track(system or rail(), tmp_path, engine)

    return track


def rows(run):
    return pytest.approx(np.column_stack([run.time, run.lo, run.hi]), abs=1e-9)


def skipped(run):
    return [os.path.basename(message) for message in run.skipped]


@pytest.mark.parametrize("engine", ["box", "sets"])
def test_one_row_for_each_stamp_of_any_file(track, engine):
    run = track(engine=engine)
    assert rows(run) == np.array(ROWS) and not run.skipped


def each_file(change):
    return {"wheels": change(WHEELS), "laser": change(LASER), "posts": change(POSTS)}


SAVED = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "savetxt": lambda text: "# " + text.replace(",", " "),
    "padded": lambda text: text.replace(",", " , "),
    "quoted": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "capitals": str.upper,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "returns": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "title": lambda text: 'Run 7, "Zürich\n\n' + text,
    "empty rows": lambda text: text.replace("\n", "\n\n,,\n \n"),
    "comments": lambda text: text.replace("\n", "\n# paused\n"),
    "trailing commas": lambda text: text.replace("\n", ",\n"),
    "index column": lambda text: re.sub(r"(?m)^(?=\d)", "7,", "," + text),
    "reversed": lambda text: "\n".join(text.split()[:1] + text.split()[:0:-1]),
    "exponents": lambda text: re.sub(r"[\d.]+", lambda number: f"{float(number[0]):+.6E}", text),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(track, form):
    run = track(**each_file(SAVED[form]))
    assert rows(run) == np.array(ROWS) and not run.skipped


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("laser", LASER + "3,1,far\n", "laser.csv, line 4: 'far' in column 'range' is not a number"),
        ("laser", LASER + "3,7,1\n", "laser.csv, line 4: post '7' is not in"),
        ("laser", LASER + "3,1,2,5\n", "laser.csv, line 4: the row has 4 cells, but the header has 3"),
        ("laser", LASER + '3,1,"2\n4,1,2\n5,1,2\n', "laser.csv, line 4: a quote opens here"),
        ("laser", LASER + '3,"1,2\n4,1,2\n5,1,2\n', "laser.csv, line 4: a quote opens here"),
        ("laser", LASER.replace("9.5", "9.5,7") + "3,1,2\n", "laser.csv, line 2: the row has 4 cells"),
        ("laser", LASER + LASER, "laser.csv, line 4: the header is repeated, and the times"),
        ("laser", "0,1,2\n" + LASER, "laser.csv, line 1: a row of numbers is above the header"),
        ("laser", "time,post,rng\n", "laser.csv, line 1: there is no column 'range'"),
        ("laser", "t,post,range\n", "laser.csv, line 1: there is no column 'time'"),
        ("laser", "time,post,range,range\n", "laser.csv, line 1: there are 2 columns named 'range'"),
        ("laser", "time,post,range,e\n", "'e' is a noise and also a column of"),
        (
            "laser",
            'time,post,range\n0,1,"1,234"\n',
            "line 2: '1,234' in column 'range' has a comma that could",
        ),
        ("laser", "time;post;range\n0;1;1.234\n1;1;9,5\n", "line 2: '1.234' in column 'range' has a point"),
        ("laser", "", "laser.csv: the file is empty"),
        ("laser", "x" * 200_000, "laser.csv, line 1: a line must be under 100,000 characters"),
        ("laser", LASER.encode("utf-16-le"), "laser.csv, line 1: this is not UTF-8"),
        ("laser", (LASER + "3,1,2\n" * 5000).encode() + b"3,1,\xb0\n", "'°' in column 'range' is not a"),
        ("posts", POSTS + "1,11\n", "posts.csv, line 4: post '1' is also at 2"),
        ("wheels", "time,v\n0,1\n1,\n3,0\n", "wheels.csv, line 3: the input 'v' is empty"),
        (
            "wheels",
            "time,v\n0,1\n0,1\n0,2\n",
            "line 4: the input 'v' has two values at one time stamp (see 2",
        ),
        ("wheels", "time,v\n0,1\n,2\n", "wheels.csv, line 3: the row had no time"),
        ("wheels", "time,v\n0,1\n1\n", "wheels.csv, line 3: the row had too few cells"),
        ("wheels", "time,v\n", "wheels.csv never gives every input a value"),
    ],
    ids=lambda value: ascii(value[-40:]),
)
@pytest.mark.filterwarnings("error")
def test_a_bad_file_is_placed_and_explained(track, name, text, message):
    with pytest.raises(uv.InputError, match=re.escape(message)):
        track(**{name: text})


def test_rows_that_cannot_be_used_are_reported(track):
    run = track(laser=LASER + "2,1,\n2,1,NaN\n2,,4\n,1,4\n2,1")
    assert rows(run) == np.array(ROWS)
    assert sorted(skipped(run)) == [
        "laser.csv, line 4 and 1 more had no reading",
        "laser.csv, line 6 had an empty cell that a formula needs",
        "laser.csv, line 7 had no time",
        "laser.csv, line 8 had too few cells",
    ]


def test_tracking_starts_once_every_input_has_a_value(track):
    run = track(wheels="time,v\n0.5,\n1,2.5\n3,0\n")
    assert rows(run) == np.array([[1, -5, 5], [2, 4.25, 5.25], [3, 6.75, 7.75]])
    assert skipped(run) == [
        f"{name}.csv, line 2 came before every input had a value" for name in ("wheels", "laser")
    ]


@pytest.mark.parametrize(
    ("wheels", "max_age", "moved"),
    [
        ("1,2\n", None, [[-1, 4], [1, 6]]),  # before the first row
        ("0,2\n1,\n", None, [[2, 2], [1, 6]]),  # an empty cell
        ("0,2\n1,2\n1,7\n", None, [[2, 2], [1, 9]]),  # two values
        ("0,2\n0,2\n1,2\n", 1, [[2, 2], [4, 4]]),  # one value twice, and just young enough
        ("0,9\n1,2\n", 0.5, [[-1, 9], [-2, 13]]),  # too old for a part of each step
        ("0,9\n", 1, [[9, 9], [8, 13]]),  # too old for all of the second
    ],
)
def test_an_input_with_no_value_lies_in_its_unknown_range(track, wheels, max_age, moved):
    system = rail(unknown={"v": [-1, 4]}, max_age=max_age)
    run = track(system, wheels="time,v\n" + wheels, laser="time,post,range\n0,1,\n1,1,\n2,1,\n")
    assert rows(run) == np.array([[k, lo - 5, hi + 5] for k, (lo, hi) in enumerate([[0, 0], *moved])])


def test_an_old_input_with_no_range_is_an_error(track):
    with pytest.raises(uv.InputError, match=r"wheels\.csv, line 3: the input 'v' is past max_age by time 3"):
        track(rail(max_age=1))


def test_a_column_of_two_input_files_must_name_its_file(track):
    def system(formula):
        return uv.System({"x": uv.Box(0, 0)}, {"x": formula}, inputs=["wheels", "other"])

    with pytest.raises(uv.InputError, match=r"wheels\.v or other\.v"):
        track(system("x + v"), other="time,v\n0,1\n")
    assert track(system("x + wheels.v - other.v")).hi[-1] == pytest.approx([2])


def test_names_that_differ_in_case_never_share_a_column(track):
    system = uv.System({"x": uv.Box(0, 0)}, {"x": "x + v * V"}, inputs=["wheels"])
    with pytest.raises(uv.InputError, match="unknown name 'V'"):
        track(system)
    assert track(system, wheels="time,V,v\n0,2,3\n1,0,0\n").hi[-1] == pytest.approx([6])


def test_one_file_can_be_the_whole_log(tmp_path):
    (tmp_path / "all.csv").write_text("time,v,x\n0,1,2\n1,1,\n")
    system = uv.System(
        {"x": {}},
        {"x": "x + dt * v"},
        {"gps": {"x": "x"}},
        inputs=["wheels"],
        files={name: {"path": "all.csv"} for name in ("wheels", "gps")},
    )
    assert rows(uv.track(system, tmp_path / "all.csv", "box")) == np.array([[0, 2, 2], [1, 3, 3]])
    with pytest.raises(uv.InputError, match="give their folder"):
        uv.track(rail(), tmp_path / "all.csv")


def test_a_row_of_both_an_input_and_a_sensor_is_counted_once():
    system = uv.System(uv.Box(-9, 9), lambda x, u: x + u, {"y": lambda x: x})
    run = uv.track(system, {"u": [np.nan, 1, 1], "y": [0, 1, 2]}, "box")
    assert run.skipped == ["the log, row 0 came before every input had a value"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(uv.InputError, match="expected a plain file"):
        uv.track(uv.System({"x": {}}, sensors={"y": "x"}), tmp_path / "pipe")


@pytest.mark.parametrize("engine", ["box", "sets"])
def test_one_missing_component_leaves_the_other(engine):
    system = uv.System(uv.Box([-9, -9], [9, 9]), sensors={"y": lambda x: x + uv.Box(-1, 1)})
    assert rows(uv.track(system, {"y": [[3, np.nan]]}, engine)) == np.array([[0, 2, -9, 4, 9]])


@pytest.mark.parametrize("engine", ["box", "sets"])
def test_a_late_row_is_applied_at_its_stamp(engine):
    system = uv.System(uv.Box(-9, 9), lambda x: x + 1, {"y": lambda x, r: x + uv.Box(-r, r)})
    run = uv.track(system, {"time": [2, 1], "y": [2.5, 1.65], "r": [0.5, 0.15]}, engine)
    assert rows(run) == np.array([[1, 1.5, 1.8], [2, 2.5, 2.8]])


@pytest.mark.parametrize("engine", ["box", "sets"])
def test_rows_at_one_stamp_have_no_motion_between_them(engine):
    system = uv.System(uv.Box(-9, 9), lambda x, dt: x + 1 / dt, {"y": lambda x: x + uv.Box(-1, 1)})
    run = uv.track(system, {"time": [5, 5, 5], "y": [3, 3, 3.5]}, engine)
    assert rows(run) == np.array([[5, 2.5, 4]])


def messy_log(rng, shuffled):
    """A robot at 1 m/s, with one wild reading. Also gives the line of that, and of the one short row."""
    wheels = "time,v\n" + "".join(f"{k / 4},1\n" for k in range(8, 400))
    stamps = rng.integers(0, 200, 300) / 2
    entries = [f"{t},1,{10 - t}," + rng.choice(["", "ok", '"two\nlines"']) for t in np.sort(stamps)]
    entries[200] = f"{np.sort(stamps)[200]},1,500,wild"
    for extra in ("short", *["", "# note"] * 20):
        entries.insert(rng.integers(len(entries)), extra)
    laser = "Title\ntime,post,range,note\n" + "\n".join(rng.permutation(entries) if shuffled else entries)
    wild, short = (laser[: laser.index(word)].count("\n") + 1 for word in ("wild", "short"))
    return {"wheels": wheels, "laser": laser}, wild, short


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("chunk_bytes", [64, 150, 333])
def test_chunks_change_neither_the_result_nor_the_line_numbers(track, monkeypatch, chunk_bytes, shuffled):
    files, wild, short = messy_log(np.random.default_rng(chunk_bytes), shuffled)
    whole = track(**files)
    monkeypatch.setattr(csv_table, "CHUNK_BYTES", chunk_bytes)
    run = track(**files)
    assert np.array_equal([run.lo, run.hi], [whole.lo, whole.hi]) and set(run.skipped) == set(whole.skipped)
    assert run.time.tolist() == [k / 4 for k in range(8, 400)]
    assert len(run.conflicts) == 1 and wild in run.conflicts[0].rows["laser"]
    assert f"laser.csv, line {short} had too few cells" in skipped(run)


def test_a_long_sorted_log_takes_flat_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_table, "CHUNK_BYTES", 1 << 16)
    system = uv.System(uv.Box(-9, 9), lambda x: x + uv.Box(-1, 1), {"y": lambda x: x + uv.Box(-1, 1)})

    def peak(count):
        (tmp_path / "y.csv").write_text("time,y\n" + "".join(f"{k:07},0.5\n" for k in range(count)))
        tracemalloc.start()
        try:
            assert uv.track(system, tmp_path, "box", overview=True).steps == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert 1.15 * peak(200_000) > peak(800_000)  # each fills all that is kept up to a limit

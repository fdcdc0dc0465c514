"""Logs and models as other programs save them give what the clean ones do, or a message with the cause."""

import bz2
import datetime
import gzip
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import uvar as uv
from uvar.files import csv_table
from uvar.files.model_editor import rewritten

TIMES, VALUES = [0, 0.5, 2, 3.25], [1234.5, -0.25, 1000, -1234567.125]
FRAME = pd.DataFrame({"time": TIMES, "y": VALUES})
CLEAN = FRAME.to_csv(index=False)
MINUS, NBSP = "\N{MINUS SIGN}", "\N{NO-BREAK SPACE}"


@pytest.fixture
def read(tmp_path):
    def read(content, name="y.csv", **file):
        """The times and the values that were read."""
        if content is not None:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        system = uv.System({"x": {}}, {"x": "e"}, {"y": {"y": "x"}}, noise={"e": {}}, files={"y": file})
        run = uv.track(system, tmp_path, "box")
        assert not run.skipped
        return run.time.tolist(), pytest.approx(run.lo[:, 0].tolist(), rel=1e-14)

    return read


def table(row, header, marks=",."):
    swapped = dict(zip(b",.", marks, strict=True))
    return header + "".join(row.format(t, y).translate(swapped) for t, y in zip(TIMES, VALUES, strict=True))


SAVED = {
    "Excel, United States": table('{}|"{:,.3f}"\r\n', "Time,Y\r\n").replace("|", ","),
    "Excel, Germany": table("{};{:,.3f}\r\n", "sep=;\r\ntime;y\r\n", ".,"),
    "Excel, France": table("{};{:,.3f}\r\n", "time;y\r\n", NBSP + ","),
    "Excel, Switzerland": table("{};{:,}\r\n", "time;y\r\n", "'."),
    "Excel, Sweden": table("{};{:,}\r\n", "time;y\r\n", " ,").replace("-", MINUS),
    "Excel, India": 'time,y\n0,"1,234.5"\n0.5,-0.25\n2,"1,000"\n3.25,"-12,34,567.125"\n',
    "Excel, Unicode text": table("{}\t{}\r\n", "time\ty\r\n").encode("utf-16"),
    "Excel, Windows-1252": table("{};{};é\r\n", "Zürich;;\r\ntime;y;°C\r\n", ".,").encode("cp1252"),
    "Google Sheets, Germany": table('"{}"|"{:,}"\n', "time,y\n", ".,").replace("|", ","),
    "PowerShell": table('"{}"|"{}"\r\n', '#TYPE Object\r\n"time","y"\r\n').replace("|", ",").encode("utf-16"),
    "PowerShell's table": table("{:4} {:12}\r\n", "\r\ntime            y\r\n----            -\r\n"),
    "Notepad, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "MATLAB": table("   {:.7e}  {: .12e}\n", "% time y\n"),
    "Fortran": table(" {:.4E} {:.12E}\n", " TIME Y\n").replace("E+", "D+"),
    "pandas": FRAME.to_csv(sep=";", decimal=","),
    "pandas, printed": FRAME.to_string(),
    "pandas, two headers": FRAME.set_axis([["time", "y"], ["s", "m"]], axis=1).to_csv(),
    "R": '"time" "y"\n' + "".join(f'"{k + 1}" {TIMES[k]} {VALUES[k]}\n' for k in range(4)),
    "Markdown": table("| {:5} | {:12} |\n", "| time | y |\n|---|---|\n"),
    "PlotJuggler": CLEAN.replace("time", "__time"),
    "phyphox": CLEAN.replace("time", '"Time (s)"'),
    "units": CLEAN.replace("y\n", "y\n[s],[m/s]\n"),
    "milliseconds": "time,y\nms,m\n" + "".join(f"{1000 * t},{y}\n" for t, y in FRAME.values),
    "Campbell": CLEAN.replace("time,y\n", '"TOA5","CR1000"\n"time","y"\n"sec","m"\n"","Avg"\n'),
    "spaced names": table("{:8} {:12}  7\n", "Time (s)  y     wind speed\n"),
    "a space before quotes": table('{}| "{}"\n', 'time, "y"\n').replace("|", ","),
    "mixed marks": "time\ty\n0\t1234,5\n0.5\t-0,25\n2\t1000\n3.25\t-1234567,125\n",
    "no-break spaces": CLEAN.replace(",", f"{NBSP},{NBSP}"),
    "quotes, and a comma at the end": table('"{}"|"{}"|\n', '"time","y"\n').replace("|", ","),
    "joined": "\ufeff" + FRAME[2:].to_csv() + "\ufeff" + FRAME[:2].to_csv(),
    "joined, with units": table("sep=;\ntime;y\ns;m\n{};{}\n", "", ".,"),
    "comments": table('{},{}\n#9,9\n % a, "b"\n// c\n', "time,y\n"),
    "a footer": CLEAN + ",\nEnd of log,\n(4 rows)",
    "some rows end in commas": CLEAN.replace("25\n", "25,,\n"),
    "savetxt, with a header of spaces": CLEAN.replace("time,y", "# time y"),
    "savetxt, with a header of commas": table("{} {}\n", "# time, y\n"),
    "R, with commas": '"time","y"\n' + "".join(f'"{k + 1}",{TIMES[k]},{VALUES[k]}\n' for k in range(4)),
    "MATLAB's timetable": table("{} sec,{}\n", "Time,y\n"),
    "a wrapped header": CLEAN.replace("time", '"Time\n(s)"'),
    "typeset quotes": table("\u201c{}\u201d,'{}\u200b\n", "\u201ctime\u201d,'y'\n"),
    "a unit in the name": "time_ms,y\n" + "".join(f"{1000 * t},{y}\n" for t, y in FRAME.values),
    "lost power": CLEAN + "\0" * 200_000,
}


@pytest.mark.parametrize("program", SAVED)
def test_a_log_as_it_is_saved(read, program):
    assert read(SAVED[program]) == (TIMES, VALUES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("y.csv.gz", gzip.compress(CLEAN.encode("utf-16"))),
        ("y.csv.bz2", bz2.compress(CLEAN.encode())),
        *((name, CLEAN.replace(",", "\t")) for name in ("y.tsv", "Y.TXT", "y.dat", "y.xls")),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_other_names(read, name, content):
    assert read(content, name) == (TIMES, VALUES)


def test_a_name_in_another_alphabet_needs_its_encoding(read):
    assert read(CLEAN.replace("y", "y (°)").encode("cp1252"), columns={"y": "y (°)"}) == (TIMES, VALUES)
    content = CLEAN.replace("y", "длина").encode("cp1251")
    assert read(content, columns={"y": "длина"}, encoding="windows-1251") == (TIMES, VALUES)
    with pytest.raises(uv.InputError, match="the file is not UTF-8"):
        read(content, columns={"y": "длина"})


def test_a_spreadsheet_is_a_folder_of_sheets(tmp_path):
    book, start = openpyxl.Workbook(), datetime.datetime(2023, 11, 14, 23, 59, 59, 500_000)
    rows = [[None, start + datetime.timedelta(seconds=t), y, 7] for t, y in FRAME.values]
    for name, own in {"Laser": [[], ["Run 1"], [None, "Time", "y", "post"], *rows], "posts": []}.items():
        sheet = book.create_sheet(name)
        for row in own or [["post", "x"], [7, 0.1]]:
            sheet.append(row)
    book.save(path := tmp_path / "log.xlsx")
    parts = {"noise": {"e": {}}, "tables": {"posts": {"key": "post"}}}
    system = uv.System({"x": {}}, {"x": "e"}, {"laser": {"y": "x + posts.x"}}, **parts)
    run = uv.track(system, path, "box")
    assert (run.time - 1700006399.5).tolist() == TIMES and run.lo[:, 0] + 0.1 == pytest.approx(VALUES, 1e-14)
    book["Laser"]["C5"] = "far"
    book.save(path)
    with pytest.raises(uv.InputError, match="laser, row 5: 'far'"):
        uv.track(system, path, "box")
    with pytest.raises(uv.InputError, match="no sheet is named 'y'"):
        uv.track(uv.System({"x": {}}, sensors={"y": "x"}), path, "box")


@pytest.mark.parametrize(
    "spelling",
    [
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%y %I:%M:%S\N{NARROW NO-BREAK SPACE}%p",
        "%d-%m-%Y %H:%M:%S,%f",
        "%d.%m.%Y, %H:%M",
        "%d-%b-%Y %H:%M:%S",
        "%d-%b-%y %H:%M",
        "%A, %B %d, %Y %I:%M %p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S %Y",
        "%Y-%m-%d_%H:%M:%S:000",
        "%Y%m%d%H%M%S",
        "%Y-%m-%d_%H-%M-%S",
        "%Y:%m:%d %H:%M:%S",
        "[%d.%m.%Y %H.%M.%S]",
        "%H:%M:%S %d/%m/%Y",
        "%Y-%m-%dT%H:%M:%S+00:00[Europe/London]",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Greenwich Mean Time)",
        "%Y年%m月%d日 %H:%M",
        "%Y/%m/%d;%H:%M:%S",
        "%m/%d/%Y;%I:%M:%S %p",
    ],
)
@pytest.mark.parametrize("chunk_bytes", [64, 1 << 20])
def test_dates_that_the_file_settles(read, monkeypatch, spelling, chunk_bytes):
    monkeypatch.setattr(csv_table, "CHUNK_BYTES", chunk_bytes)
    moments = [
        datetime.datetime(2024, 3, 9, tzinfo=datetime.UTC) + datetime.timedelta(hours=6 * k)
        for k in range(20)
    ]
    header = "Date;" * (";" in spelling) + "Time;y\n"
    assert read(header + "".join(f"{own:{spelling}};1\n" for own in moments))[0] == [
        m.timestamp() for m in moments
    ]


@pytest.mark.parametrize(
    ("cells", "time", "seconds"),
    [
        (["9:59:59,5", "10:00:00"], {}, [35999.5, 36000]),
        (["12:00:01 AM", "12:00:01 p.m."], {}, [1, 43201]),
        (["0 days 00:00:01.5", "1 days 00:00:00"], {}, [1.5, 86400]),
        (["2. März 1970 0:00", "1 avril 1970"], {}, [60 * 86400, 90 * 86400]),
        (["02/01/70"], {"order": "dmy"}, [86400]),
        (["02/01/1970"], {"order": "mdy"}, [31 * 86400]),
        (["01/01/1970 0:01"], {}, [60]),
        (["45356.4166782407", "-1.5e-7"], {"unit": "days"}, [-0.01296, Decimal("45356.4166782407") * 86400]),
        (["1,5"], {"unit": "min"}, [90]),
        ([f"{45356 + k / 100:.2f}" for k in range(9)], {}, [45356 + Decimal(k) / 100 for k in range(9)]),
    ],
)
def test_other_times(read, cells, time, seconds):
    assert read("time;y\n" + "".join(f"{cell};1\n" for cell in cells), time=time)[0] == [*map(float, seconds)]


def test_rostopic_counts_nanoseconds(read):
    content = "%time,field.header.seq,field.range\n1700000000500000000,1,2.5\n"
    assert read(content, columns={"y": "field.range"}) == ([1700000000.5], [2.5])
    simulated = "%time,field.header.stamp,y\n5500000000,5250000000,2.5\n"
    assert read(simulated) == ([5.5], [2.5]) and read(simulated, time="field.header.stamp")[0] == [5.25]


def test_px4_needs_its_unit(read):
    content, path = "timestamp,y\n61500000,2.5\n", "log_distance_sensor_0.csv"
    with pytest.raises(uv.InputError, match="like PX4's"):
        read(content, path, path=path, time="timestamp")
    assert read(content, path, path=path, time={"column": "timestamp", "unit": "us"}) == ([61.5], [2.5])


@pytest.mark.parametrize(("separator", "end"), [(";", "\n"), ("\t", "\r\n")])
def test_three_decimals_are_settled_by_any_cell_or_by_the_model(read, monkeypatch, separator, end):
    monkeypatch.setattr(csv_table, "CHUNK_BYTES", 64)
    content = "time;y;z\n" + "".join(f"{k};12.500;\n" for k in range(99))

    def values(last, **file):
        return read((content + f"99;12.500;{last}\n").replace(";", separator).replace("\n", end), **file)[1]

    for last in ("0.125", "-1234.125", "1.5", "1.2500", "1.250e3", "2024-03-05 10:00:00.125"):
        assert values(last) == [12.5] * 100
    with pytest.raises(uv.InputError, match='or decimal = ","'):
        values("05.03.2024")
    assert values("", decimal=".") == [12.5] * 100 and values("", decimal=",") == [12500] * 100


@pytest.mark.parametrize("separator", ",\t |")
def test_three_decimals_from_a_program_need_no_proof(read, separator):
    assert read("time,y\n0,1.234\n1,12.500\n".replace(",", separator)) == ([0, 1], [1.234, 12.5])


@pytest.mark.parametrize("decimals", [2, 3, 4, 5, 6, 8, 10])
@pytest.mark.parametrize("minutes", [30, 60, 360, 1440])
def test_days_are_not_taken_for_seconds(read, decimals, minutes):
    with pytest.raises(uv.InputError, match="looks like a count of days"):
        read("time,y\n" + "".join(f"{45292.26 + k * minutes / 1440:.{decimals}f},1\n" for k in range(30)))


@pytest.mark.parametrize("step", [0.001, 0.005, 0.01, 0.02, 0.04, 0.05, 0.1, 0.2, 10])
@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_seconds_are_not_taken_for_days(read, step, jitter):
    stamps = (45292.123 + step * np.arange(200) + np.random.default_rng(0).uniform(0, jitter, 200)).round(6)
    assert read("time,y\n" + "".join(f"{stamp:.6f},1\n" for stamp in stamps))[0] == stamps.tolist()


@pytest.mark.parametrize("cut", ["12\0\0", "1.2e-", '"1.2', "1", "1.25"])
def test_a_last_cell_that_was_cut_short_is_missing(tmp_path, cut):
    (tmp_path / "y.csv").write_text("time,y\n" + "".join(f"{k},1.2500\n" for k in range(5)) + f"5,{cut}")
    run = uv.track(uv.System({"x": {}}, sensors={"y": "x"}), tmp_path, "box")
    assert "line 7 had no reading" in str(run.skipped)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,5;1.234\n1;1,5\n", "line 2: '1.234' in column 'y' has a point that could"),
        ("0,5;1.234\n", "has a point that could mark decimals or thousands"),
        ("0;1.234\n1;1.234.567\n", "has a point that could mark decimals or thousands"),
        ("0.5;1,234\n", "has a comma that could mark decimals or thousands"),
        ("0;1.5\n1;1,5\n", "line 3 has '1,5', but line 2 has '1.5'"),
        ("0;1,23,4.5\n", "is not a number"),
        ("0;999\n1;1.000\n", "line 3: '1.000' in column 'y' has a point that could"),
        ("0;1.234\n1;12.500\n", "has a point that could"),
        ("0;999\n1;1,000\n", "has a comma that could"),
        ("0;####\n", "too narrow"),
        ("0;1\n1;1\ntime;y\n0;1\n1;1\n", "line 4: the header is repeated"),
        ("105958;1\n105959;1\n110000;1\n110001;1\n", "looks like HHMMSS"),
        ("59:58.5;1\n", "has lost its hour"),
        ("2024-10-27 02:59:59;1\n2024-10-27 02:00:00;1\n", "as when summer time ends"),
        ("2024-03-05 12:59:59;1\n2024-03-05 01:00:00;1\n", "as on a 12-hour clock"),
        ("20240229;1\n20240301;1\n", "looks like a date"),
        ("5 marraskuuta 2024;1\n", "is not an ISO 8601 time"),
        ("0;45%\n", "is not a number"),
        ("03/05/2024 10:00;1\n03/06/2024 10:00;1\n", "could have its day or its month first"),
        ("25/03/24 10:00;1\n", "or its year"),
        ("13/03/2024;1\n03/14/2024;1\n", "line 3: '03/14/2024'"),
        ("2024-03-05 10:00 EST;1\n", "names its zone"),
        ("13:00:00 PM;1\n", "is not an ISO 8601 time"),
        ("23:59:59;1\n00:00:01;1\n", "line 3: '00:00:01' in column 'time' goes back"),
        ("10:05;1\n", "could be hours and minutes, or minutes and seconds"),
        ("ticks;m\n1;1\n", "the times are marked 'ticks'"),
        ("1,70964E+12;1\n" * 3, "too large a time"),
        ("1.7096e+09;1\n" * 3, "was rounded when it was saved"),
        ("".join(f"{45356.41 + k / 86400:.10f};1\n" for k in range(9)), "looks like a count of days"),
        ("".join(f"{739316.41 + k / 1440:.10f};1\n" for k in range(9)), "looks like a count of days"),
        ("0;1\n1;1\n2;1\nTotal;3\n", "line 5: the row 'Total' sums up the others"),
    ],
)
def test_what_is_ambiguous_is_refused(read, rows, message):
    with pytest.raises(uv.InputError, match=re.escape(message)):
        read("time;y\n" + rows)


@pytest.mark.parametrize(
    ("content", "file", "message"),
    [
        ('"time","y"\n"0",1,5\n"1",2,5\n', {}, "the row has 3 cells"),
        ("Time (ticks),y\n1,1\n", {}, "marked 'ticks'"),
        ("t (ms),y\n1,1\n", {"time": "t (ms)"}, "marked 'ms'"),
        ("millis,y\n1,1\n", {"time": "millis"}, "marked 'millis'"),
        ("0,1\n1,1\n", {}, "there is no header"),
    ],
)
def test_a_header_that_is_in_doubt_is_refused(read, content, file, message):
    with pytest.raises(uv.InputError, match=message):
        read(content, **file)


def test_early_cells_settle_a_mark_for_the_whole_file(read, monkeypatch):
    monkeypatch.setattr(csv_table, "CHUNK_BYTES", 64)
    rows = "".join(f"{k},5;1.234\n" for k in range(1, 99))
    assert read("time;y\n0,5;999\n" + rows)[1] == [999] + [1234] * 98


def test_a_late_cell_cannot_change_what_a_mark_meant(read, monkeypatch):
    monkeypatch.setattr(csv_table, "CHUNK_BYTES", 64)
    with pytest.raises(uv.InputError, match="could mark decimals or thousands"):
        read("time;y\n" + "".join(f"{k};1.234\n" for k in range(99)) + "99;1.234,5\n")


MODEL = """# Kühler: 20 °C, "it's on"
[state]
x = { within = [-1, 0.5], angle = false }
[motion]
x = "x - abs(x) * 0.5"
[sensors.Gauge]
Y = { is = "x" }
"""


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("cp1252"),
        lambda text: re.sub(
            r'"(.*?)"', "\N{LEFT DOUBLE QUOTATION MARK}\\1\N{RIGHT DOUBLE QUOTATION MARK}", text
        ),
        lambda text: re.sub(
            r'"(.*?)"', "\N{LEFT SINGLE QUOTATION MARK}\\1\N{RIGHT SINGLE QUOTATION MARK}", text
        ),
        lambda text: text.replace(" ", NBSP).replace("-", MINUS).replace("*", "\N{MULTIPLICATION SIGN}"),
        lambda text: re.sub(
            r"state|within|angle|false|motion|abs|sensors|is", lambda word: word[0].title(), text
        ),
        lambda text: text.replace("-1,", "-1.,").replace("\n", "\u200b\n") + "\x1a",
        lambda text: text.replace("0.5", ".5").replace("\n", "\r"),
    ],
)
def test_a_model_as_it_is_saved(tmp_path, saved):
    content = saved(MODEL)
    (tmp_path / "m.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    run = uv.track(uv.load(tmp_path / "m.toml"), {"Gauge": {"Y": [np.nan, 0.125]}}, "box")
    assert np.c_[run.lo, run.hi] == pytest.approx(np.array([[-1, 0.5], [0.125, 0.125]]))
    fitted = rewritten(uv.load(tmp_path / "m.toml"), {"state.x.within": [1, 2]})
    (tmp_path / "m.toml").write_bytes(fitted)
    assert uv.load(tmp_path / "m.toml").states["x"].within == (1, 2)


def test_tracking_a_csv_file_does_not_import_pandas(tmp_path):
    (tmp_path / "m.toml").write_text(MODEL)
    (tmp_path / "Gauge.csv").write_text("time;Y\n25.03.2024 10:00;0,25\n25.03.2024 10:01;NA\n")
    code = (
        "import sys, uvar; uvar.track('m.toml', '.', 'box', output='o.csv'); print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "False\n"


@pytest.mark.parametrize(
    "posts",
    [
        "post,x\n# a, b\n#1,2\nB,0\n% c\nEnd of file\n",
        "post, x\n\u201c#1\u201d, 2\n",
        "post,x\nB,0\npost,x\n#1,2\n",
    ],
)
def test_a_lookup_table_as_it_is_saved(tmp_path, posts):
    (tmp_path / "posts.csv").write_text(posts, "utf-8")
    (tmp_path / "y.csv").write_text("post,y\n#1,5\n")
    system = uv.System({"x": {}}, sensors={"y": {"y": "x + posts.x"}}, tables={"posts": {"key": "post"}})
    assert uv.track(system, tmp_path, "box").lo[0] == pytest.approx(3)


def test_cases_as_they_are_saved(tmp_path):
    net = uv.fit({"Größe": []}, {"Größe": ["groß", "groß", "klein"]}, prior=0)
    (path := tmp_path / "cases.csv").write_text("id,Größe\n1,groß\n# a, b\nid,Größe\n2,'klein'\n", "cp1252")
    assert np.exp(uv.infer_rows(net, path).log_evidence) == pytest.approx([2 / 3, 1 / 3])
    path.write_text("длина,x\n", "cp1251")
    with pytest.raises(uv.InputError, match="not UTF-8"):
        uv.infer_rows(net, path)


@pytest.mark.parametrize(
    "content", ["y\n1\n# a\nNA\ny\n3\nNA\n", "y,z\n1,0\n# a, b\n,\ny,z\n3,0\n,\nThe end\n"]
)
def test_rows_with_no_times_keep_their_numbers(tmp_path, content):
    (tmp_path / "y.csv").write_text(content)
    run = uv.track(uv.System({"x": {}}, sensors={"y": "x"}), tmp_path, "box")
    assert run.time.tolist() == [0, 1, 2, 3]


def test_unusual_frames():
    system = uv.System({"x": {}}, sensors={"y": "x"})
    clock = pa.array([1, 10**9], pa.time64("ns"))
    assert uv.track(system, pa.table({"time": clock, "y": [1, 1]}), "box").time.tolist() == [1e-9, 1]
    assert uv.track(system, pl.DataFrame({"y": pl.Series([3], dtype=pl.Int128)}), "box").lo[
        0
    ] == pytest.approx(3)
    with pytest.raises(uv.InputError, match="two columns are named 'y'"):
        uv.track(system, pa.table([[1], [2]], ["y", "y"]), "box")
    with pytest.raises(uv.InputError, match="lacks its date; join it with the column 'Date'"):
        uv.track(system, pa.table({"Date": ["2024-03-05", "2024-03-06"], "time": clock, "y": [1, 1]}), "box")

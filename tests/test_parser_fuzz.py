"""Any input gives a result or an InputError. UVAR_FUZZ=100 runs a hundred times as many."""

import gzip
import io
import os
import random
import re
import tracemalloc

import openpyxl
import pytest
from test_network_files import TEXTS
from test_saved_files import FRAME, MODEL, SAVED

import uvar as uv
from uvar.tape.formulas import CALLS

pytestmark = pytest.mark.filterwarnings("error")
SCALE = int(os.environ.get("UVAR_FUZZ", 1))
NUMBERS = "0 1 -1 2 0.5 1e308 1e-320 1e999 1e99999999999999999999 99999999999999999999 1_0 0x1".split()
WORDS = [*NUMBERS, *"\"'\\#%,;.:=|{}[]()<>-+ \t\r\n\0\xa0é\ufeff٣²"]
WORDS += "true nan inf 1,234 Total 13/13/13 10:00:00 May".split()
TABLES = """
[constants]
k = 2
[noise]
e = { within = [-1, 1], sigma = 0.1, over = 1, shared = true }
[define]
d = "k * x + e"
[outputs]
o = { is = "x", angle = true }
[maps.room]
polygon = [[0, 0], [1, 0], [0, 1]]
[files.Gauge]
time = { column = "time", unit = "min", order = "dmy" }
columns = { Y = "Y" }
[outliers]
Gauge = { at_most = 1, of = 3 }
"""
DATED = [
    "time,y\n2024-03-05T10:00:00Z,1\n2024-03-05T10:00:01.5+01:00,2\n",
    "Date;Time;y\n13/03/24;1:00:00 PM;1,5\n3/4/24;2:00:00 AM;2\n",
    'time,y\n"Mar 5, 2024 10:00",1\n6 May 2024,2\n',
    "time,y\n10:00:00.5,1\n10:00:01,2\n",
]


def mutated(rng, content):
    tokens = re.findall(rb"[\w.]+|.", content if isinstance(content, bytes) else content.encode(), re.DOTALL)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(tokens) + 1)
        copied = tokens[(start := rng.randrange(len(tokens) + 1)) : start + rng.choice([1, 1, 8])]
        options = [[], copied, copied * 300, [rng.choice(WORDS).encode()], [rng.randbytes(1)]]
        tokens[at : at + rng.choice([0, 1, 1, 3])] = rng.choices(options, [3, 4, 1, 6, 1])[0]
    return b"".join(tokens)


def formula(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice([*NUMBERS, *["x", "x", "u", "pi", "dt"] * 3, "a.b", "[0, 1]", "1j", "()"])
    a, b, c = (formula(rng, depth - 1) for _ in range(3))
    name, operator = rng.choice([*CALLS]), rng.choice("+ - * / ** ** % < == and or & if//@".split())
    arguments = ", ".join([a, b, c][: CALLS[name][1]])
    return rng.choice([f"({a} {operator} {b})", f"{name}({arguments})", f"-{a}", f"({a} if {b} else {c})"])


def check(inputs, use):
    """Some must be accepted and some refused, or else the inputs say little."""
    outcomes = set()
    for content in inputs:
        try:
            use(content)
            outcomes.add("result")
        except uv.InputError:
            outcomes.add("refusal")
        except BaseException as error:
            error.add_note(f"{content!r:.2000}")
            raise
    assert outcomes == {"result", "refusal"}


def test_formulas():
    rng, log = random.Random(0), {"time": [0, 1], "u": [1, 2]}
    texts = (formula(rng, rng.randint(1, 4)) for _ in range(150 * SCALE))
    check(
        (mutated(rng, text).decode(errors="replace") if rng.random() < 0.3 else text for text in texts),
        lambda text: uv.track(uv.System({"x": uv.Box(-1, 2)}, {"x": text}), log, "box"),
    )


def test_models(tmp_path):
    def use(content):
        (tmp_path / "m.toml").write_bytes(content)
        uv.track(uv.load(tmp_path / "m.toml"), {"Gauge": {"time": [0], "Y": [0]}}, "box")

    rng = random.Random(1)
    check((mutated(rng, MODEL + TABLES) for _ in range(300 * SCALE)), use)


def other_logs():
    book, sheet = openpyxl.Workbook(), io.BytesIO()
    for row in [["time", "y"], *FRAME.values.tolist()]:
        book.active.append(row)
    book.save(sheet)
    zipped = gzip.compress(DATED[0].encode(), mtime=0)
    tum = "0 1 2 3 0 0 0 1\n1 1 2 3 0 0 1 0\n"
    return {"xlsx": sheet.getvalue(), "parquet": FRAME.to_parquet(), "csv.gz": zipped, "tum": tum}


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "csv.gz", "tum"])
def test_logs(tmp_path, kind):
    def use(content):
        (tmp_path / f"y.{kind}").write_bytes(content)
        uv.track(system, tmp_path / f"y.{kind}", "box")

    rng, system = random.Random(kind), uv.System({"s": {}}, {"s": "s + dt"}, {"y": {"y": "s"}})
    seeds = [text[:999] for text in (*SAVED.values(), *DATED * 5)] if kind == "csv" else [other_logs()[kind]]
    whole = seeds[0] if isinstance(seeds[0], bytes) else seeds[0].encode()
    check(
        [whole, *(mutated(rng, rng.choice(seeds)) for _ in range((300 if kind == "csv" else 30) * SCALE))],
        use,
    )


@pytest.mark.parametrize("kind", TEXTS)
def test_networks(tmp_path, kind):
    def use(content):
        (tmp_path / f"n.{kind}").write_bytes(content)
        uv.load(tmp_path / f"n.{kind}")

    rng = random.Random(kind)
    check([TEXTS[kind].encode(), *(mutated(rng, TEXTS[kind]) for _ in range(100 * SCALE))], use)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"", "a line must be under"),
        (b"time,y\n" + b"1,2\n" * 200, "a row is longer than"),
        (b"time,y\n" + b"1,2\n" * 200 + b'1,"\n', "a quote is never closed"),
    ],
    ids=["header", "row", "quote"],
)
def test_a_gigabyte_in_one_row_is_refused_in_little_memory(tmp_path, start, message):
    (tmp_path / "y.csv.gz").write_bytes(gzip.compress(start) + gzip.compress(b"1" * 10**7) * 100)
    system = uv.System({"x": {}}, sensors={"y": "x"})
    tracemalloc.start()
    try:
        with pytest.raises(uv.InputError, match=message):
            uv.track(system, tmp_path, "box")
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()

"""Evidence from text and files, on the command line and in Python."""

import csv
import io
import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import uvar as uv
from uvar.cli.main import app

# P(Alarm = on) = 0.7 * 0 + 0.2 * 0.5 + 0.1 * 1 = 0.2
NETWORK = """\
variable Fault { type discrete [ 3 ] { None, NA, slip }; }
variable Alarm { type discrete [ 2 ] { on, off }; }
variable =Level { type discrete [ 2 ] { <7.5, >=7.5 }; }
probability ( Fault ) { table 0.7, 0.2, 0.1; }
probability ( Alarm | Fault ) { (None) 0, 1; (NA) 0.5, 0.5; (slip) 1, 0; }
probability ( =Level ) { table 0.25, 0.75; }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("n.bif").write_text(NETWORK)


def run(*given, data=None, name="d.csv", options=()):
    if data is not None:
        Path(name).write_bytes(data.encode())
    readings = [word for text in given for word in ("--given", text)]
    return CliRunner().invoke(app, ["infer", "n.bif", *[name] * (data is not None), *readings, *options])


def answers(*given, **others):
    result = run(*given, options=["--json"], **others)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_the_table():
    result = run("Fault=NA,slip", "=Level=>=7.5")
    assert result.exit_code == 0
    assert result.stdout.splitlines()[:6] == [
        "        state   probability",
        "Fault   None    0",
        "        NA      0.666667      *",
        "        slip    0.333333",
        "Alarm   on      0.666667      *",
        "        off     0.333333",
    ]
    assert f"{math.log(0.3 * 0.75):.6g}" in result.stdout


def test_json_has_exactly_the_promised_form():
    assert answers("Alarm=off") == {
        "kind": "exact",
        "marginals": {
            "Fault": pytest.approx({"None": 0.875, "NA": 0.125, "slip": 0}),
            "=Level": {"<7.5": 0.25, ">=7.5": 0.75},
        },
        "estimate": {"Fault": "None", "=Level": ">=7.5"},
        "log_evidence": pytest.approx(math.log(0.8)),
    }
    assert answers("Alarm=off", "Fault=NA", "=Level=<7.5")["marginals"] == {}


def test_marginals_are_given_where_the_explanation_is_too_large():
    net = uv.Network()
    for k in range(34):
        net.add_table(f"r{k}", ["on", "off"], [], [0.2, 0.8])
    for a, b in itertools.combinations([*net.nodes], 2):
        net.add_table(a + b, ["on", "off"], [a, b], [[[1, 0], [0, 1]], [[0, 1], [0.3, 0.7]]])
    uv.save(net, "n.bif")
    found = answers("r0=on")
    assert found["estimate"] is None and found["marginals"]["r0r1"]["on"] == pytest.approx(0.2)
    assert "explanation is left out" in (text := run().stdout) and "*" not in text


def test_soft_evidence_is_a_likelihood():
    assert answers("Alarm=on:0.8, off:0.2")["marginals"]["Alarm"]["on"] == pytest.approx(0.5)


@pytest.mark.parametrize("reading", ["Alarm=on", "Alarm=on:1,off:0", "Alarm={on}"])
def test_sets_give_the_possible_states(reading):
    found = json.loads(run(reading, options=["--engine", "sets", "--json"]).stdout)
    assert found == {"kind": "exact", "states": {"Fault": ["NA", "slip"], "=Level": ["<7.5", ">=7.5"]}}
    assert "Fault    NA, slip\n" in run(reading, options=["--engine", "sets"]).stdout


@pytest.mark.parametrize("engine", ["sets", "probable"])
def test_impossible_evidence_names_the_conflict(engine):
    given = "Fault=None", "=Level=<7.5", "Alarm=on"
    result = run(*given, options=["--engine", engine])
    assert (result.exit_code, result.stdout) == (3, "")
    assert "Fault and Alarm cannot all hold" in result.stderr
    result = run(*given, options=["--engine", engine, "--json"])
    assert result.exit_code == 3
    assert json.loads(result.stdout)["conflicts"] == [{"readings": ["Fault", "Alarm"], "minimal": True}]


@pytest.mark.parametrize(
    ("given", "data", "message"),
    [
        (["Alram=on"], None, "did you mean 'Alarm'?"),
        (["Alarm=of"], None, "did you mean 'off'?"),
        (["Alarm"], None, "expected NAME=STATE"),
        (["Alarm=on:-1"], None, "0 or more"),
        (["Alarm=on:x"], None, "'x' is not a number"),
        (["Alarm=on", "Alarm=off"], None, "given twice"),
        (["Alarm=on"], "Alarm\noff\n", "has readings of 'Alarm' too"),
        (["Alarm=on,off"], "Fault\nNA\nNA\n", "needs one state"),
        (
            [],
            "Fault,Alarm\nNA,on\nslop,on\n",
            "d.csv, line 3: 'Fault' has no state 'slop'; did you mean 'slip'?",
        ),
        ([], "Fault,Alram\nNA,on\n", "line 1: there is no node 'Alram'; did you mean 'Alarm'?"),
        ([], "Fault,Alarm\nNA\nNA,on\nNA,on\n", "line 2: the row has too few cells"),
        ([], "a,b\n1,2\n", "no column is a node's name"),
        ([], "Fault\n", "no rows"),
    ],
)
def test_bad_evidence(given, data, message):
    result = run(*given, data=data)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_declared_states_win_over_missing_value_words():
    result = run(data="t,fault\n0,None\n1,NA\n2,\n3,slip\n4,None\n5,null\n")
    rows = [*csv.DictReader(io.StringIO(result.stdout))]
    assert [row["t"] for row in rows] == [*"012345"]
    assert [float(row["Alarm=on"]) for row in rows] == pytest.approx([0, 0.5, 0.2, 1, 0, 0.2])
    assert np.exp(uv.infer_rows("n.bif", "d.csv").log_evidence) == pytest.approx([0.7, 0.2, 1, 0.1, 0.7, 1])


def test_rows_as_a_spreadsheet_saves_them():
    data = "\ufeffField notes;;\r\n;;\r\nwho;ALARM;Fault\r\n=1+1;ON ;\r\n\r\n;;\r\n-2.5;on;None\r\n;;\r\n"
    result = run("=Level=<7.5", data=data)
    header, good, bad = csv.reader(io.StringIO(result.stdout))
    assert header[:5] == ["line", "who", "status", "log_evidence", "Fault=None"]
    assert header[-1] == "'=Level=>=7.5"
    assert good[:3] == ["4", "'=1+1", "exact"]
    assert [*map(float, good[3:])] == pytest.approx([math.log(0.05), 0, 0.5, 0.5, 1, 0, 1, 0])
    assert bad == ["7", "-2.5", "conflict", *[""] * 8]
    assert result.exit_code == 3 and "d.csv, line 7: the readings of" in result.stderr


def test_a_row_of_gaps_is_a_case_but_a_blank_line_is_not():
    data = "Alarm,Fault\non,\n\n,\noff,\n,\n"
    assert [math.exp(case["log_evidence"]) for case in answers(data=data)] == pytest.approx([0.2, 1, 0.8])
    assert run(data=data, options=["--engine", "sets"]).stdout.splitlines()[1] == "2,exact,0,1,1,1,0,1,1"


@pytest.mark.parametrize(
    ("text", "chances"),
    [
        ("1 1 0", [0.2]),
        ("2\n0 1\n2 0\n", [0.05]),
        ("1\n2 0 1 2 0\n", [0.05]),
        ("2\n1 1 1\n0\n", [0.8, 1]),
        ("0", [1]),
        ("1\n0\n", [1]),
    ],
)
def test_both_forms_of_evid_file(text, chances):
    found = answers(data=text, name="d.evid")
    cases = found if chances[1:] else [found]
    assert [math.exp(case["log_evidence"]) for case in cases] == pytest.approx(chances)


def test_an_evid_file_numbers_variables_as_its_uai_file_does(shared):
    folder = shared / "networks" / "formats"
    posterior = uv.infer(folder / "ChestClinic.uai", folder / "ChestClinic.evid")
    assert math.exp(posterior.log_evidence) == pytest.approx(0.11029004)  # a positive X-ray


def test_paths_in_python():
    assert uv.infer("n.bif", {"Alarm": "on"}).distribution("Fault")["slip"] == pytest.approx(0.5)
    Path("d.csv").write_text("Alarm\non\noff\n")
    with pytest.raises(uv.InputError, match="infer_rows takes many"):
        uv.infer("n.bif", "d.csv")


def test_the_plot_shows_the_network():
    assert run("Alarm=on", options=["--plot", "n.svg"]).exit_code == 0
    assert "finite, read" in Path("n.svg").read_text()


@pytest.mark.parametrize("kind", ["bif", "xmlbif", "net", "xdsl"])
def test_integer_labels_are_not_positions(kind):
    net = uv.Network()
    net.add("Gear", uv.Categorical({1: 0.2, 0: 0.8}))
    net.add("loud", lambda Gear: uv.Categorical({True: 0.3 + 0.6 * Gear, False: 0.7 - 0.6 * Gear}))
    uv.save(net, path := f"gear.{kind}")
    assert uv.infer(path).distribution("loud")[True] == pytest.approx(0.42)
    assert uv.infer(path, {"Gear": 1}).distribution("loud")[True] == pytest.approx(0.9)
    Path("d.csv").write_text("Gear\n1.0\n0\n")
    assert uv.infer_rows(path, "d.csv").marginals["loud"][:, 0] == pytest.approx([0.9, 0.3])

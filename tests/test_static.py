"""Models with no motion, through `uv.infer` and `uvar infer`."""

import itertools
import json
import math
import pickle
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.optimize import linprog

import uvar as uv
from uvar.cli.main import app

EXAMPLES = Path(__file__).parents[1] / "examples"
LEVEL = """\
[state]
a = { within = [-100, 100] }
[noise]
e = { within = [-1, 1] }
[sensors.d]
y = "a + e"
"""
LINE = LEVEL.replace("[noise]", "b = {}\n[noise]").replace("a + e", "a + b * x + e")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(model, data=None, *options):
    Path("m.toml").write_text(model)
    Path("d.csv").write_text(data or "")
    return CliRunner().invoke(app, ["infer", "m.toml", *["d.csv"] * (data is not None), *options])


def answer(model, data=None, *options, code=0):
    result = run(model, data, "--json", *options)
    assert result.exit_code == code, (result.stderr, result.exception)
    found = json.loads(result.stdout, parse_constant=pytest.fail)
    assert found["kind"] == "outer" and [*found["bounds"]] == [*found["estimate"]]
    for name, (lo, hi) in found["bounds"].items():
        assert None in (lo, hi) or lo <= found["estimate"][name] <= hi
    return found


def assert_encloses(bounds, lo, hi, slack=1e-9):
    assert lo - slack <= bounds[0] <= Fraction(str(lo)) and Fraction(str(hi)) <= bounds[1] <= hi + slack


def column(values):
    return "y\n" + "".join(f"{value}\n" for value in values)


def test_misra1a(shared):
    report = uv.infer(shared / "models/misra1a.toml", shared / "fits/misra1a.csv").report()
    assert report.bounds["b1"] == pytest.approx((233.0596, 248.5099), rel=1e-3)
    assert report.bounds["b2"] == pytest.approx((5.260009e-4, 5.668990e-4), rel=1e-3)
    assert report.bounds["b1"][0] <= 233.05965 and report.bounds["b1"][1] >= 248.50985
    y, x = np.loadtxt(shared / "fits/misra1a.csv", delimiter=",", skiprows=1).T
    assert np.abs(report.estimate["b1"] * (1 - np.exp(-report.estimate["b2"] * x)) - y).max() <= 0.2 + 1e-9


def test_the_curve_fit_example_holds_its_truth_and_is_drawn():
    files = (str(EXAMPLES / f"curve_fit.{kind}") for kind in ("toml", "csv"))
    result = CliRunner().invoke(app, ["infer", *files, "--json", "--plot", "fit.png"])
    assert result.exit_code == 0 and Path("fit.png").read_bytes().startswith(b"\x89PNG")
    bounds = json.loads(result.stdout)["bounds"]
    for name, true in {"room": 21.5, "rise": 63, "tau": 17, "half_life": 17 * math.log(2)}.items():
        assert true - 2 < bounds[name][0] < true < bounds[name][1] < true + 2


def test_the_stack_up_example():
    model = (EXAMPLES / "stack_up.toml").read_text()
    assert_encloses(answer(model)["bounds"]["gap"], 0.15, 0.64)
    assert_encloses(answer(model, None, "--given", "housing=50")["bounds"]["gap"], 0.2, 0.54)
    assert_encloses(answer(model, None, "--given", "gap=[0,0.2]")["bounds"]["housing"], 49.95, 50)
    assert answer(model, None, "--given", "gap=.1", code=3)["conflicts"][0]["readings"] == ["gap"]


@pytest.mark.parametrize("seed", range(3))
def test_a_line_equals_linear_programs(seed):
    rng = np.random.default_rng(seed)
    x, size = rng.uniform(-3, 3, 30), rng.uniform(0.1, 1, 30)
    y = 2 - x**2 + size * rng.uniform(-1, 1, 30)
    system = uv.System(
        {"a": {}, "b": {}},
        sensors={"y": "a + b * x**2 + size * e"},
        noise={"e": uv.Box(-1, 1)},
        outputs={"c": "a + 4 * b"},
    )
    posterior = pickle.loads(pickle.dumps(uv.infer(system, {"x": x, "y": y, "size": size})))
    report, rows = posterior.report(), np.c_[np.ones(30), x**2]
    for name, d in {"a": np.array([1, 0]), "b": np.array([0, 1]), "c": np.array([1, 4])}.items():
        ends = [
            s * linprog(s * d, np.r_[rows, -rows], np.r_[y + size, size - y], bounds=(None, None)).fun
            for s in (1, -1)
        ]
        assert report.bounds[name] == pytest.approx(ends, abs=1e-7)
    assert report.optimum == "global" and posterior.names == ["a", "b", "c"]
    assert posterior.set("a", "b").contains([2, -1])
    assert posterior.point_estimate(start=report.estimate)["c"] == pytest.approx(report.estimate["c"])


def test_many_linear_rows_with_gaps_and_a_large_offset():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 900)
    y, z = rng.uniform(-1, 1, (2, 900)) + np.array([2 - np.log(x), 1 / x])
    z[::2] = np.nan
    sensor = {"y": "a + b * log(x) + e", "z": "(a - 5400123 + b) / x + f"}
    system = uv.System({"a": {}, "b": {}}, None, {"d": sensor}, noise=dict.fromkeys("ef", uv.Box(-1, 1)))
    report = uv.infer(system, {"x": x, "y": y + 5400123, "z": z}).report()
    rows = np.r_[np.c_[np.ones(900), np.log(x)], np.c_[1 / x, 1 / x][1::2]]
    read = np.r_[y, z[1::2]]
    for name, d, offset in (("a", np.array([1, 0]), 5400123), ("b", np.array([0, 1]), 0)):
        limits = np.r_[rows, -rows], np.r_[read + 1, 1 - read]
        ends = [offset + s * linprog(s * d, *limits, bounds=(None, None)).fun for s in (1, -1)]
        assert report.bounds[name] == pytest.approx(ends, abs=1e-6, rel=0)


@pytest.mark.parametrize(
    ("states", "data", "given"),
    [
        ("x = { within = [0.1, 0.1] }\ny = { within = [0.2, 0.2] }", "total\n0.3\n", []),
        ("x = {}\ny = {}", "total\n0.3\n", ["x=0.1", "y=0.2"]),
        ("x = {}\ny = {}", None, ["x=0.1", "y=0.2", "total=0.3"]),
    ],
)
def test_decimals_that_add_up_are_no_contradiction(states, data, given):
    model = f'[state]\n{states}\n[sensors.d]\ntotal = "x + y"\n[outputs]\ns = "x + y"'
    found = answer(model, data, *(f"--given={text}" for text in given))
    assert_encloses(found["bounds"]["s"], 0.3, 0.3)
    assert_encloses(found["bounds"]["x"], 0.1, 0.1)


def test_every_value_is_widened_even_if_its_double_is_short():
    long, model = "0.50000000000000000001", '[state]\na = {}\nb = {}\n[sensors.d]\ny = "a"\nz = "b - x"'
    for found in (
        answer(model, f"y,z,x\n{long},0,{long}\n"),
        answer(model, None, f"--given=a={long}", "--given=z=0", f"--given=x={long}"),
    ):
        assert all(lo <= Fraction(long) <= hi < 0.51 for lo, hi in found["bounds"].values())
    report = uv.infer(uv.System({"a": {}}, sensors={"y": "a"}), {"y": np.float32([0.1])}).report()
    assert_encloses(report.bounds["a"], 0.1, 0.1, 1e-7)


def test_a_map_coordinate_survives_json_and_the_table():
    model = "[state]\nnorth = { within = [5400123.41, 5400123.47] }"
    bounds = answer(model)["bounds"]["north"]
    assert_encloses(bounds, 5400123.41, 5400123.47, 1e-8)
    assert tuple(bounds) == uv.infer("m.toml").report().bounds["north"]
    name, *cells = run(model).stdout.splitlines()[1].split()
    assert name == "north" and cells[0] == "5400123.44"
    assert_encloses([*map(Fraction, cells[1:])], 5400123.41, 5400123.47, 1e-5)


def test_printed_bounds_are_rounded_outward():
    rng = np.random.default_rng(0)
    middles = rng.normal(size=60) * 10.0 ** rng.integers(-12, 13, 60)
    ends = np.c_[middles, middles + np.abs(middles) * 10.0 ** rng.uniform(-17, 2, 60)]
    report = uv.infer(uv.System(uv.Box(*ends.T))).report()
    for line, (lo, hi) in zip(report.table().splitlines()[1:], report.bounds.values(), strict=True):
        _, estimate, lower, upper = line.split()
        assert Decimal(lower) <= Decimal(lo) and Decimal(hi) <= Decimal(upper)
        assert Decimal(lower) <= Decimal(estimate) <= Decimal(upper)
        assert float(upper) - float(lower) <= 1.001 * (hi - lo) + 3e-14 * abs(lo)


def test_an_infinite_bound_is_null():
    model = "[state]\nx = { always = [0, inf] }"
    assert answer(model)["bounds"] == {"x": [0, None]}
    assert run(model).stdout.splitlines()[1].split()[2:] == ["0", "inf"]


def test_an_output_that_may_be_undefined_restricts_nothing():
    model = '[state]\nx = { within = [-4, 1] }\n[outputs]\nr = "sqrt(x)"\nnever = "log(x - 2)"\ns = "x**2"'
    Path("m.toml").write_text(model)
    report = uv.infer("m.toml").report()
    assert report.bounds["x"] == (-4, 1) and report.estimate["x"] == pytest.approx(-1.5)
    assert_encloses(report.bounds["r"], 0, 1, 1e-2)
    assert_encloses(report.bounds["s"], 0, 16, 1e-2)
    assert report.bounds["never"] == (-math.inf, math.inf) and "undefined" in report.table()


def test_a_conflict_names_its_rows_and_the_output_is_whole():
    data = column([0.5, -0.25, 2, 0.25])
    found = answer(LEVEL, data, code=3)
    ((rows, minimal),) = (conflict.values() for conflict in found["conflicts"])
    assert found["status"] == "conflict" and minimal and rows == ["d.csv, line 3", "d.csv, line 4"]
    assert_encloses(found["bounds"]["a"], -0.5, 1.25)
    result = run(LEVEL, data)
    assert result.exit_code == 3 and "  d.csv, line 3\n  d.csv, line 4\n" in result.stdout
    assert uv.infer("m.toml", "d.csv").set("a").is_empty()


def test_endless_conflicts_leave_the_models_own_bounds():
    found = answer(LEVEL, column(range(0, 90, 3)), code=3)
    assert found["bounds"] == {"a": [-100, 100]} and found["rows"] == 0


@pytest.mark.parametrize(("at_most", "of"), [(2, None), (3, None), (1, 4), (2, 50)])
def test_outliers_equal_every_choice_of_wrong_rows(at_most, of):
    ys = [0.5, 9, 0, -0.25, 0.75, -8, 0.25]
    span, ends, always = min(of or 7, 7), [], set(range(7))
    for wrong in itertools.product([0, 1], repeat=7):
        kept = [y for y, is_wrong in zip(ys, wrong, strict=True) if not is_wrong]
        if all(sum(wrong[k : k + span]) <= at_most for k in range(7)) and max(kept) - min(kept) <= 2:
            ends += [max(kept) - 1, min(kept) + 1]
            always &= {*np.flatnonzero(wrong)}
    table = f"[outliers]\nd = {{ at_most = {at_most}{f', of = {of}' if of else ''} }}"
    found = answer(LEVEL + table, column(ys))
    assert_encloses(found["bounds"]["a"], min(ends), max(ends), 1e-2)
    assert found["wrong"] == [f"d.csv, line {k + 2}" for k in sorted(always)]


def test_windows_of_outliers_go_by_time():
    model, rows = LEVEL + "[outliers]\nd = { at_most = 1, of = 3 }", ["0,9", "4,-9", "1,0", "2,0", "3,0"]
    assert answer(model, "\n".join(["time,y", *rows]))["wrong"] == ["d.csv, line 2", "d.csv, line 3"]
    assert run(model, "\n".join(["other,y", *rows])).exit_code == 3
    assert uv.infer("m.toml", "d.csv", outliers=2).wrong() == ["d.csv, line 2", "d.csv, line 3"]


def test_a_wrong_row_may_hold_anything_in_its_other_columns_too():
    model, data = LEVEL.replace("a + e", "a + log(x) + e"), "x,y\n1,0\n-1,0\n1,0.5\n"
    found = answer(model, data + "1,0\n" * 300, code=3)
    assert found["conflicts"][0]["readings"] == ["d.csv, line 3"] and found["optimum"] == "global"
    found = answer(model, data, "--set", "outliers.d.at_most=1")
    assert found["wrong"] == ["d.csv, line 3"] and found["optimum"] == "global"


def test_a_curve_with_a_wrong_row():
    found = answer(LEVEL.replace("a + e", "a**3 + e"), column([8, 50, 8.5]), "--set=outliers.d.at_most=1")
    assert_encloses(found["bounds"]["a"], 7.5 ** (1 / 3), 9 ** (1 / 3), 1e-3)
    assert found["wrong"] == ["d.csv, line 3"] and 8 - 1e-6 <= found["estimate"]["a"] ** 3 <= 8.5


@pytest.mark.parametrize(("shared_noise", "width"), [("true", 0), ("false", 2)])
def test_shared_noise_and_missing_cells(shared_noise, width):
    model = (
        f"[state]\na = {{}}\nb = {{}}\n[noise]\ne = {{ within = [-1, 1], shared = {shared_noise} }}\n"
        '[sensors.d]\ny = "a + e"\nz = "b + x + e"\n[outputs]\ngap = "b - a"'
    )
    found = answer(model, "y,z,x\n1,5,1\n,,3\n1,50,\n,4,0\n")
    assert_encloses(found["bounds"]["gap"], 3 - width, 3 + width)
    assert found["rows"] == 3 and len(found["unused"]) == 2


def test_a_folder_with_keyed_tables_curves_and_two_sensors_on_one_file():
    Path("marks.csv").write_text("mark,x\nA,10\nB,20\n")
    Path("law.csv").write_text("a,volts\n0,0\n10,100\n")
    Path("other.csv").write_text("time,v,w\n12:00,33,3.5\n")
    model = LEVEL.replace("a + e", "marks.x - a + e") + (
        '[sensors.other]\nv = "interp(a, law.a, law.volts) + e"\n[sensors.again]\nw = "a + e"\n'
        '[files.again]\npath = "other.csv"\n[tables]\nmarks = { key = "mark" }\nlaw = {}'
    )
    model = model.replace("[-1, 1]", "[-1, 1], shared = false")
    assert_encloses(answer(model, None, "--given=mark=B", "--given=y=17")["bounds"]["a"], 2, 4)
    Path("d.csv").write_text("mark,y\nA,7\nB,17.65\n")
    assert_encloses(uv.infer("m.toml", ".").report().bounds["a"], 3.2, 3.35, 1e-3)
    assert "other.csv, line 2 (again)" in uv.infer("m.toml", ".", given={"a": 3.3}).point_estimate().scales


def test_angles_go_round():
    model = (
        "[state]\nt = { angle = true }\n[noise]\ne = { within = [-0.2, 0.2] }\n"
        '[sensors.d]\ny = { is = "t + e", angle = true }\n[outputs]\nback = { is = "t + 3", angle = true }'
    )
    data = column([3.1, 3.2 - 4 * math.pi])
    found = answer(model, data)
    assert found["bounds"]["t"] == pytest.approx([3, 3.3], abs=1e-3)
    assert found["bounds"]["back"] == pytest.approx([6 - math.tau, 6.3 - math.tau], abs=1e-3)
    assert answer(model, data, "--given=t=9.4")["bounds"]["t"] == pytest.approx([9.4, 9.4])
    assert answer(model, data, "--given=back=6.1")["bounds"]["t"] == pytest.approx([3.1, 3.1], abs=1e-3)
    assert answer(model, data, "--set=state.t.always=[-3.1,-2]")["bounds"]["t"][0] == pytest.approx(-3.1)
    assert run(model, data, "--given=t=0").exit_code == 3


@pytest.mark.parametrize(
    ("model", "data", "options", "message"),
    [
        (
            LEVEL + '[motion]\na = "a"',
            "y\n1\n",
            [],
            "m.toml, line 8, motion.a: infer is for a model with no m",
        ),
        (LEVEL, "y\n1\n[red]\n", [], "d.csv, line 3: '[red]' in column 'y' is not a number"),
        (LINE, "y\n1\n", [], "m.toml, line 7, sensors.d.y: unknown name 'x'"),
        ("[state]\na = {}", "y\n1\n", [], "has no sensors"),
        (LEVEL, None, ["--engine", "box"], "unknown engine 'box'"),
        (LEVEL, None, ["--plot", "a.txt"], "a.txt: a plot's name must end in"),
        (LEVEL, None, ["--given", "a"], "--given a: expected NAME=VALUE"),
        (
            LEVEL,
            None,
            ["--given", "aa=1"],
            "given aa: there is no such state, output or column; did you mean",
        ),
        (LEVEL, None, ["--given", "a=big"], "given a: expected a finite number, but got 'big'"),
        (LEVEL, None, ["--given", "a=[2,1]"], "given a: the bounds are reversed"),
        (LEVEL, None, ["--given", "a=1", "--given", "a=2"], "'a' is given twice"),
        (LEVEL, None, ["--given", "a=1", "--given", "state.a=2"], "'a' is given twice"),
        (LEVEL, "y\n1\n", ["--given", "y=1"], "only where there is no data"),
        (LEVEL.replace("y =", "a ="), None, ["--given", "a=1"], "write state.a or d.a"),
        (LINE, None, ["--given", "y=1"], "given y: its formula needs 'x'"),
        (LINE, None, ["--given", "x=1"], "given x: this column says nothing alone"),
        (LEVEL + "[outliers]\nd = 2", None, [], "line 8, outliers.d: expected a table"),
        (
            LEVEL + "[outliers]\nd = { at_most = 1.5 }",
            None,
            [],
            "at_most: expected a whole number, 0 or more",
        ),
        (
            LEVEL + "[outliers]\nd = { at_most = 4, of = 4 }",
            None,
            [],
            "of: expected a whole number, 5 or more",
        ),
    ],
)
def test_bad_input_is_one_message(model, data, options, message):
    result = run(model, data, *options)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_network_needs_no_reader_and_no_tracker():
    code = (
        "import sys, uvar as uv; net = uv.Network(); net.add('x', uv.Box(0, 1)); uv.infer(net).set('x');"
        "print(*{'pyarrow', 'uvar.tracking', 'uvar.files'} & {*sys.modules})"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"\n"


FREE_LINE = LINE.replace("{ within = [-100, 100] }", "{}")
HEADING = LEVEL.replace("within = [-100, 100]", "angle = true").replace(
    '"a + e"', '{ is = "a + e / 10", angle = true }'
)


def line_data(values):
    return "x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(values))


def test_a_curved_output_of_unbounded_states_is_bounded():
    found = answer(FREE_LINE + '[outputs]\nsquare = "b * b"\n', line_data([0, 5, 10]))
    assert_encloses(found["bounds"]["square"], 16, 36, slack=0.01)


@pytest.mark.parametrize("budget", ["at_most = 3", "at_most = 1, of = 5"])
def test_outliers_need_no_bounds_on_the_states(budget):
    values = 2 + 3 * np.arange(40) + np.random.default_rng(0).uniform(-1, 1, 40)
    values[[3, 9]] += 50
    data, outliers = line_data(values), f"[outliers]\nd = {{ {budget} }}\n"
    free = answer(FREE_LINE + outliers, data)
    boxed = answer(FREE_LINE.replace("{}", "{ within = [-100, 100] }") + outliers, data)
    assert free["wrong"] == ["d.csv, line 5", "d.csv, line 11"]
    for name, truth in (("a", 2), ("b", 3)):
        assert free["bounds"][name][0] <= truth <= free["bounds"][name][1]
        assert free["bounds"][name] == pytest.approx(boxed["bounds"][name], abs=0.01)


def test_every_explanation_of_an_unbounded_state_is_kept():
    model = LEVEL.replace("{ within = [-100, 100] }", "{}") + "[outliers]\nd = { at_most = 2 }\n"
    assert_encloses(answer(model, column([0, 1000, 0.5, 1000.5]))["bounds"]["a"], -0.5, 1001, slack=1e-3)
    assert answer(model, column([0, 10, 20, 30, 40, 50]), code=3)["conflicts"]


def test_an_arc_across_the_ends_of_a_states_own_turn_is_narrow():
    found = answer(HEADING, column([0.02]), "--set", f"state.a.within=[0,{math.tau}]")
    assert found["bounds"]["a"] == pytest.approx([math.tau - 0.08, math.tau + 0.12], abs=1e-4)


def test_a_report_is_drawn_in_the_turn_of_its_table_and_marks_a_conflict():
    Path("m.toml").write_text(HEADING)
    report = uv.infer("m.toml", {"y": np.array([3.2, 3.2, 1, 3.2])}).report()
    figure = uv.plot(report)
    (left, right), (lo, hi) = figure.axes[0].get_xlim(), report.bounds["a"]
    assert 3 < left < lo < math.pi < hi < right < 3.5
    assert figure.get_suptitle().startswith("Conflict")
